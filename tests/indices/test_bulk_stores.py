"""TMA stores in the company of other accesses. The simulator finds any that are left unordered."""

import pytest

KERNEL = """
kernel k(a: f16[M, K], b: f16[N, K], at: i64, inout c: f32[M, N], inout d: f32[M / 16, 16, N]) {{
    grid m in 0..M by 64 {{
        {loop} {{
            var acc = zeros([64, 64], f32);
            for k in 0..K by 32 {{ acc += a[m +: 64, k +: 32] @ b[n +: 64, k +: 32].T; }}
            {store}
        }}
    }}
}}
"""
COLUMNS = "for n in 0..N by 64"

# The loop, the store, and whether a store must wait for those before it.
CASES = {
    "in a loop": (COLUMNS, "c[m +: 64, n +: 64] = acc;", False),
    "in a falling loop": ("for n in 128..-1 by -64", "c[m +: 64, n +: 64] = acc;", False),
    "after a load": (COLUMNS, "c[m +: 64, n +: 64] += acc;", False),
    "after a load by other warps": (COLUMNS, "c[m +: 64, n +: 64] = acc + c[m +: 64, n +: 64].T;", False),
    "after another store": ("for n in 0..1", "c[m, 3] = 7; c[m +: 64, n +: 64] = acc;", False),
    "side by side": ("for n in 0..N by 128", "c[m +: 64, n +: 64] = acc; c[m +: 64, n + 64 +: 64] = -acc;", False),
    "in either arm": (COLUMNS, "if n == at { c[m +: 64, n +: 64] = acc; } else { c[m +: 64, n +: 64] = -acc; }", False),
    "reshaped": (COLUMNS, "d[m / 16 +: 4, :, n +: 64] = reshape(acc, [4, 16, 64]);", False),
    "under a bound": (COLUMNS, "store(c[m +: 64, n +: 64], acc, mask = m + arange(64)[:, none] < at);", False),
    "at a negative index": (COLUMNS, "c[m - at +: 64, n +: 64] = acc;", False),
    "overlapping": ("for n in 0..N by 32", "c[m +: 64, n +: 64] += acc;", True),
    "again and again": (COLUMNS, "c[m +: 64, n % 128 +: 64] = acc;", True),
}


@pytest.mark.parametrize("name", CASES)
def test_a_store_stays_on_tma(check, tilec, name):
    loop, store, waits = CASES[name]
    explained = check(KERNEL.format(loop=loop, store=store), "M=112", "N=200", "K=64", "at=70")
    assert "by TMA, from each warp's staging space" in explained and "! not TMA" not in explained
    assert ("await_stores" in tilec("k.tile", "--emit-ir=sync").stdout) == waits


def test_a_store_that_is_read_back_at_once_is_left_to_threads(check):
    store = "c[m +: 64, n +: 64] = acc; d[m / 16, 0, n] = c[m + 5, n + 9];"
    assert "! not TMA: c[m + 5, n + 9] may touch" in check(
        KERNEL.format(loop=COLUMNS, store=store), "M=112", "N=200", "K=64", "at=0"
    )
