"""A tensor of one axis that is indexed by pitches moves as the matrix that it holds, wherever the two agree."""

import numpy as np
import pytest

PRODUCT = """
kernel k(a: f16[LA], b: f16[LB], inout c: f32[LC], M: i32, N: i32, K: i32,
         am: i32, ak: i32, bk: i32, bn: i32, cm: i32, cn: i32) {
    grid p in 0..cdiv(M, 64) * cdiv(N, 64) {
        let (pid, across) = (i32(p), cdiv(N, 64));
        let first = pid / (2 * across) * 2;
        let size = minimum(cdiv(M, 64) - first, 2);
        let rows = (first + pid % (2 * across) % size) * 64 + arange(64);
        let columns = pid % (2 * across) / size * 64 + arange(64);
        var pa = (rows % M)[:, none] * am + arange(32) * ak;
        var pb = arange(32)[:, none] * bk + columns % N * bn;
        var acc = zeros([64, 64], f32);
        for k in 0..cdiv(K, 32) {
            let left = arange(32) < K - i32(k) * 32;
            acc += load(a[pa], mask = left) @ load(b[pb], mask = left[:, none]);
            (pa, pb) = (pa + 32 * ak, pb + 32 * bk);
        }
        store(c[rows[:, none] * cm + columns * cn], acc, mask = rows[:, none] < M && columns < N);
    }
}
"""
SIZES = {"M": 136, "N": 72, "K": 40, "LA": 136 * 48, "LB": 72 * 48, "LC": 136 * 80}
BY_ROWS = {"am": 48, "ak": 1, "bk": 72, "bn": 1, "cm": 80, "cn": 1}

# The strides, and how many of the three tensors become aligned matrices.
STRIDES = {
    "by rows": (BY_ROWS, 3),
    "by columns": ({"am": 1, "ak": 136, "bk": 1, "bn": 48, "cm": 1, "cn": 136}, 3),
    "an odd pitch": (BY_ROWS | {"am": 41}, 2),
    "rows that overlap": (BY_ROWS | {"am": 8}, 3),
    "rows past the end": (BY_ROWS | {"am": 56}, 2),
    "a pitch that wraps": (BY_ROWS | {"am": 2**30}, 2),
    "a pitch of 0": (BY_ROWS | {"am": 0}, 2),
    "a negative pitch": (BY_ROWS | {"am": -48}, 2),
}


def words(values):
    return [f"{name}={value}" for name, value in values.items()]


@pytest.fixture
def run(tilec, simulator):
    """Checks a call on the simulator, and gives the IR that served it."""

    def run(source, values, arch="sm_90a"):
        (tilec.folder / "k.tile").write_text(source)
        flags = "--check", f"--arch={arch}", "--print-after=sync"
        dumps = tilec("run", "k.tile", *flags, *words(values), env={"TILEC_CUDA_DRIVER": simulator}).stderr
        return dumps[dumps.rindex("kernel k") :]

    return run


@pytest.mark.parametrize("name", STRIDES)
def test_a_product_with_strides_for_parameters(run, name):
    strides, aligned = STRIDES[name]
    lines = run(PRODUCT, SIZES | strides).splitlines()
    assert sum("= strided " in line and "aligned = 16" in line for line in lines) == aligned
    assert aligned < 3 or len({line.split()[1] for line in lines if "via = tma" in line}) == 3


def test_without_tma_it_is_copied_in_vectors(run):
    assert run(PRODUCT, SIZES | BY_ROWS, arch="sm_80").count("via = cp_async, vector = 8") >= 2


def test_code_compiled_ahead_serves_any_strides(tilec, simulator):
    (tilec.folder / "k.tile").write_text(PRODUCT)
    tilec("k.tile", "-o", "k.ptx")
    text = (tilec.folder / "k.ptx").read_text()
    assert "relies ak from 1 to 1" in text and "map a from 0 shape [" in text
    for name in "by rows", "by columns", "rows past the end":
        arguments = words(SIZES | STRIDES[name][0])
        tilec("run", "k.ptx", *arguments, "--save=c=got.npy", env={"TILEC_CUDA_DRIVER": simulator})
        tilec("run", "k.tile", "--device=cpu", *arguments, "--save=c=want.npy")
        np.testing.assert_allclose(np.load(tilec.folder / "got.npy"), np.load(tilec.folder / "want.npy"), atol=1e-3)


def test_without_a_fallback_other_strides_are_refused(tilec, simulator):
    (tilec.folder / "k.tile").write_text(PRODUCT)
    tilec("k.tile", "--variant=fast", "--no-fallback", "-o", "k.ptx")
    arguments = words(SIZES | STRIDES["an odd pitch"][0])
    done = tilec("run", "k.ptx", *arguments, env={"TILEC_CUDA_DRIVER": simulator}, status=1)
    assert "relies on other pitches" in done.stderr


COPY = """
kernel k(x: f32[L], ids: i32[8], inout y: f32[L], out z: f32[3, 24, 32], pitch: i64, start: i64, R: i64, C: i64) {{
    grid b in 0..3, r in 0..24 by 8, c in 0..32 by 16 {{
        let (rows, columns) = ((r + arange(8))[:, none], c + arange(16));
        let inside = rows < R && columns < C;
        {statement}
    }}
}}
"""
TO_Z = "z[b, r +: 8, c +: 16] = "
USUAL = {"L": 2400, "pitch": 40, "start": 0, "R": 20, "C": 28}

# A statement, its arguments, and whether it goes through a tensor of several axes.
CASES = {
    "rows end with the tensor": (f"{TO_Z}x[rows * pitch + columns];", {"L": 800}, True),
    "the last row is cut short": (f"{TO_Z}x[rows * pitch + columns];", {"L": 780}, False),
    "columns run on into the next row": (f"{TO_Z}x[rows * pitch + columns];", {"pitch": 8}, True),
    "and past the end": (f"{TO_Z}x[rows * pitch + columns];", {"pitch": 8, "L": 160}, False),
    "an offset": (f"{TO_Z}x[start + rows * pitch + columns];", {"start": 44}, True),
    "an odd offset": (f"{TO_Z}x[start + rows * pitch + columns];", {"start": 3}, True),
    "a negative offset": (f"{TO_Z}x[start + rows * pitch + columns];", {"start": -44}, False),
    "a column before the first": (f"{TO_Z}x[rows * pitch + columns - 1];", {}, False),
    "a batch": (f"{TO_Z}load(x[(b * R + rows) * pitch + columns], mask = inside, pad = 2);", {}, True),
    "a batch past the end": (f"{TO_Z}load(x[(b * R + rows) * pitch + columns], mask = inside);", {"L": 2360}, False),
    "a view of the rest": (
        f"{TO_Z}load((&x[b * start..L])[rows * pitch + columns], mask = inside);",
        {"start": 800},
        True,
    ),
    "a view that ends early": (
        f"{TO_Z}load((&x[b * start..900])[rows * pitch + columns], mask = inside);",
        {"start": 400},
        False,
    ),
    "rows before a view": (f"{TO_Z}(&x[(b + 1) * pitch..L])[(rows - 1) * pitch + columns];", {}, False),
    "a halo": (f"{TO_Z}load(x[(rows + b - 1) * pitch + columns], mask = rows + b >= 1 && rows + b <= R);", {}, True),
    "a step and taps": (f"{TO_Z}load(x[(2 * rows + b) * pitch + columns], mask = 2 * rows + b < R);", {}, True),
    "a mask that is no bound": (f"{TO_Z}load(x[rows * pitch + columns], mask = rows < R || columns < C);", {}, True),
    "loaded rows": (f"{TO_Z}x[(i64(ids[:]) - 3)[:, none] * pitch + columns];", {}, True),
    "loaded rows, which an offset brings in range": (
        f"{TO_Z}x[start + (i64(ids[:]) - 9)[:, none] * pitch + columns];",
        {"start": 400},
        False,
    ),
    "loaded rows that may wrap": (f"{TO_Z}x[(ids[:] << 27)[:, none] * i32(pitch) + i32(columns)];", {}, False),
    "an update": ("let at = (b * R + rows) * pitch + columns; store(y[at], y[at] * 2, mask = inside);", {}, False),
    "a masked update": (
        "let at = (b * R + rows) * pitch + columns; store(y[at], load(y[at], mask = inside) * 2, mask = inside);",
        {},
        True,
    ),
    "sums into rows that overlap": ("atomic_add(y[rows * pitch + columns], 1, mask = inside);", {"pitch": 8}, False),
}


@pytest.mark.parametrize("name", CASES)
def test_the_edges_are_those_of_the_flat_tensor(run, name):
    statement, values, is_strided = CASES[name]
    statement += "" if TO_Z in statement else f"{TO_Z}0;"
    assert ("= strided " in run(COPY.format(statement=statement), USUAL | values)) == is_strided


ROWS = """
kernel k(x: bf16[L], table: bf16[5, 600], out y: bf16[5, 256], pitch: i32, length: i32) {
    grid r in 0..5 { y[r, :] = load(x[r * pitch + arange(256)], mask = arange(256) < length) + table[r, pitch +: 256]; }
}
"""


@pytest.mark.parametrize("pitch", [264, 263])
def test_an_offset_that_is_a_parameter(check, pitch):
    explained = check(ROWS, "L=1400", f"pitch={pitch}", "length=200")
    assert "pitch: a multiple of 8" in explained and "!" not in explained
