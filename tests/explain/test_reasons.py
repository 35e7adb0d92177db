"""Each obstacle is named where it stands, and goes away when its remedy is applied."""

import pytest

PRODUCT = """
kernel k(a: {T}[M, K], b: {T}[N, K], w: {T}[K, N], ids: i32[M], at: i64, inout c: f32[M, N]) {{
    grid m in 0..M by {BM}, n in 0..N by {BN} {options} {{
        var acc = zeros([{BM}, {BN}], f32);
        for k in 0..K by {BK} {{
            let left = {left};
            acc = mma(left, {right}, acc, fast = {fast});
        }}
        {store}
    }}
}}
"""
ROWS = """
kernel k(x: f16[M, {N}], at: i64, out y: f16[M, 1024]) {{
    grid m in 0..M by 32 {{ y[m +: 32, 0 +: {B}] = {tile}; }}
}}
"""


def product(**changes):
    sizes = {"BM": 128, "BN": 128, "BK": 64} | changes
    parts = {
        "T": "f16",
        "options": "",
        "fast": "false",
        "left": "a[m +: {BM}, k +: {BK}]",
        "right": "b[n +: {BN}, k +: {BK}].T",
        "store": "c[m +: {BM}, n +: {BN}] = acc;",
    } | sizes
    return PRODUCT.format(**{key: str(value).format(**sizes) for key, value in parts.items()})


def rows(tile="x[m +: 32, 0 +: 64]", N="N", B=64):
    return ROWS.format(tile=tile, N=N, B=B)


# The kernel, the line of the remark, its start, and the kernel after the remedy.
CASES = {
    "rows": (product(BM=32), 7, "not wgmma: it takes rows in 64s", product()),
    "columns": (product(BN=124), 7, "not all useful work: the warps' fragments cover [128, 128]", product()),
    "terms": (product(BK=24), 7, "not TMA: its product pads the summed axis with zeros", product(BK=32)),
    "warps": (product(options="with warps = 6"), 7, "not wgmma: the warps do not divide it", product()),
    "padding": (product(BM=24), 7, "not all useful work: the warps' fragments cover [32, 128]", product(BM=32)),
    "f32": (product(T="f32", BK=16), 7, "not Tensor Cores: f32 operands", product(T="f32", BK=16, fast="true")),
    "fp8 sums": (product(T="e4m3"), 7, "not one running sum: a sum of 8-bit", product(T="e4m3", fast="true")),
    "fp8 axis": (
        product(T="e4m3", right="w[k +: 64, n +: 128]"),
        7,
        "not operands in place: Tensor Cores take those of 8 or 32 bits",
        product(T="e4m3"),
    ),
    "gather": (product(left="a[ids[m +: 128], k +: 64]"), 6, "not TMA: it cannot gather", product()),
    "mask": (
        product(left="load(a[m +: 128, k +: 64], mask = arange(64) != at)"),
        6,
        "not a direct copy: its mask is not a bound",
        product(left="load(a[m +: 128, k +: 64], mask = arange(64) < at)"),
    ),
    "row mask": (
        product(left="load(a[m +: 128, k +: 64], mask = ids[m +: 128, none] > 0)"),
        6,
        "not TMA: its mask is not a bound",
        product(left="load(a[m +: 128, k +: 64], mask = arange(128)[:, none] < ids[m])"),
    ),
    "run-time step": (
        product(left="a[m + arange(128) * at, k +: 64]"),
        6,
        "not TMA: it cannot gather, and the positions on axis 0 of 'a' are a run-time distance apart",
        product(left="a[m + arange(128) * 2, k +: 64]"),
    ),
    "long step": (
        product(left="a[m + arange(128) * 4, k +: 64]"),
        6,
        "not TMA: it takes steps of up to 8, over up to 256 positions",
        product(left="a[m + arange(64) * 4, k +: 64]", BM=64),
    ),
    "pad": (product(left="load(a[m +: 128, k +: 64], pad = 1)"), 6, "not a direct copy: a copy pads", product()),
    "feedback": (
        product(left="a[i64(max(acc)) +: 128, k +: 64]"),
        6,
        "not running ahead: its address depends on the loop's own results",
        product(left="a[k +: 128, k +: 64]"),
    ),
    "dynamic": (
        product(options="with persistent = dynamic"),
        3,
        "not a producer: it cannot foresee",
        product(options="with persistent = true"),
    ),
    "update": (
        product(store="c[m +: 128, n +: 128] = acc; c[m, n] += 1;"),
        9,
        "not TMA: c[m, n]",
        product(store="c[m +: 128, n +: 128] += acc;"),
    ),
    "negative": (
        product(store="atomic_add(c[at +: 128, n +: 128], acc);"),
        9,
        "not TMA: it refuses negative",
        product(store="atomic_add(c[maximum(at, 0) +: 128, n +: 128], acc);"),
    ),
    "store mask": (
        product(store="store(c[m +: 128, n +: 128], acc, mask = m + arange(128)[:, none] != at);"),
        9,
        "not TMA: its mask is not a bound",
        product(store="store(c[m +: 128, n +: 128], acc, mask = m + arange(128)[:, none] < at);"),
    ),
    "stages": (product(BN=256, BK=128), 5, "not another stage: shared memory has no room", product(BN=256)),
    "declined": (product(BN=256, BK=144), 3, "not the first plan: kernel needs", product(BN=256)),
    "index": (
        rows("x[m +: 32, at + 1 +: 64]"),
        3,
        "not aligned: its index on axis 1 is not known to be a multiple of 8",
        rows("x[m +: 32, at / 8 * 8 +: 64]"),
    ),
    "view": (
        rows("(&x[:, at + 1..N])[m +: 32, 0 +: 64]"),
        3,
        "not 16 bytes at a time: its view's start on axis 1",
        rows("(&x[:, at / 8 * 8..N])[m +: 32, 0 +: 64]"),
    ),
    "pitch": (rows(N=66), 3, "not 16 bytes at a time: the rows of 'x' are not known to start", rows(N=72)),
    "length": (rows("x[m +: 32, 0 +: 60]", B=60), 3, "not 16 bytes at a time: it has 60 elements", rows()),
    "positions": (rows("x[m +: 32, arange(64) * at]"), 3, "not 16 bytes at a time: the positions on axis 1", rows()),
    "step": (
        rows("x[m +: 32, arange(64) * 8]"),
        3,
        "not 16 bytes at a time: it takes one position in 8",
        rows("reshape(x[m +: 32, 0 +: 512], [32, 64, 8])[:, :, 0]"),
    ),
    "shifted rows": (
        rows("(x[m +: 32, 0 +: 64] * 2)[1 +: 32, :]"),
        3,
        "not free: warps divide axis 0 of f16[32, 64] among them",
        rows("(x[m +: 32, 0 +: 64] * 2)[:, 1 +: 64]"),
    ),
    "run-time subscript": (
        rows("(x[m +: 32, 0 +: 128] * 2)[:, at +: 64]"),
        3,
        "not in registers: where it starts is known only at run time",
        rows("(x[m +: 32, 0 +: 128] * 2)[:, 64 +: 64]"),
    ),
    "irregular gather": (
        rows("x[m +: 32, 0 +: 64][:, arange(64) * arange(64) % 61]"),
        3,
        "not in registers: its positions are not a regular pattern",
        rows("x[m +: 32, arange(64) * arange(64) % 61]"),
    ),
    "column": (
        rows("reshape(x[m +: 2048, 3], [32, 64])"),
        3,
        "not 16 bytes at a time: it takes one position on axis 1 of 'x'",
        rows("reshape(x[3, 0 +: 2048], [32, 64])"),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_obstacle_and_its_remedy(explain, name):
    slow, line, remark, mended = CASES[name]
    under_line = explain(slow).partition(f"\nk.tile:{line}: ")[2].partition("\nk.tile:")[0]
    assert f"! {remark}" in under_line
    assert f"! {remark.partition(':')[0]}" not in explain(mended)


def test_a_plain_product_draws_no_remark(explain):
    assert "!" not in explain(product())


def test_an_older_gpu_is_not_blamed_for_what_it_lacks(explain):
    text = explain(product(), "--arch=sm_80")
    assert "by mma.sync" in text and "by cp.async, 16 bytes at a time, ahead of its iteration" in text
    assert "!" not in text


@pytest.mark.parametrize("flag, missed", [("--no-tma", "TMA"), ("--no-wgmma", "wgmma")])
def test_a_flag_is_named(explain, flag, missed):
    assert f"! not {missed}: {flag} forbids it" in explain(product(), flag)


def test_a_function_gets_its_own_reasons_at_each_call(explain):
    text = explain("""
        fn square(x, n) { return x[0 +: n, 0 +: 64] @ x[0 +: 64, 0 +: 64]; }
        kernel k(x: f16[64, 64], out y: f32[64, 64], out z: f32[16, 64]) {
            grid i in 0..1 { y[:, :] = square(x, 64); }
            grid i in 0..1 { z[:, :] = square(x, 16); }
        }""")
    _, first, second = text.split("\n\n")
    assert "not wgmma" not in first and "not wgmma" in second
