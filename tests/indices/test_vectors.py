"""Loads and stores by threads that stay 16 bytes wide."""

import pytest

KERNEL = """
kernel k(x: {T}[M, N], flat: {T}[M * N], at: i64, out y: {T}[M, N], inout z: {T}[M * N]) {{
    grid m in 0..M by 16, n in 0..N by 128 {{
        let (rows, columns) = (m + arange(16)[:, none], n + arange(128));
        {statement}
    }}
}}
"""
TO_Y = "y[m +: 16, n +: 128] = "


@pytest.mark.parametrize("elem", ["i8", "bf16", "f32"])
@pytest.mark.parametrize("shift, at", [("1", 0), ("-1", 0), ("at", -19), ("at", 6), ("at", 16), ("at", 2**63 - 1)])
def test_a_shifted_load(check, elem, shift, at):
    statement = f"{TO_Y}load(x[m +: 16, n + {shift} +: 128], pad = 3, mask = columns != 9);"
    explained = check(KERNEL.format(T=elem, statement=statement), "M=20", "N=176", f"at={at}", fallback=True)
    assert "in vectors of 16 bytes, each shifted out of two aligned ones" in explained


@pytest.mark.parametrize(
    "statement",
    [
        f"{TO_Y}flat[rows * N + columns];",
        f"{TO_Y}load(flat[(rows * 7 % M) * N + columns % N], mask = columns < N, pad = 1);",
        "store(z[rows * N + columns], x[rows, columns], mask = rows < M && columns < N);",
    ],
)
def test_flat_positions(check, statement):
    explained = check(KERNEL.format(T="bf16", statement=statement), "M=20", "N=176", "at=0")
    assert explained.count("in vectors of 16 bytes") == 2 and "!" not in explained
    assert "global.b16" not in explained and "global.nc.b16" not in explained


@pytest.mark.parametrize("value", ["x[rows, 2 * columns] - x[rows, 2 * columns + 1]", "x[rows, columns / 2]"])
def test_interleaved_and_repeated_columns(check, value):
    explained = check(KERNEL.format(T="f32", statement=f"{TO_Y}{value};"), "M=20", "N=176", "at=0")
    assert explained.count(" load ") == 1 and "single elements" not in explained and "shared none" in explained


EPILOGUE = """
kernel k(a: f16[M, K], b: f16[N, K], r: {T}[M, N], inout c: {T}[M, N]) with specialize = false {{
    grid m in 0..M by 64, n in 0..N by 64 {{
        var acc = zeros([64, 64], f32);
        for k in 0..K by 32 {{ acc += a[m +: 64, k +: 32] @ b[n +: 64, k +: 32].T; }}
        let rows = m + 63 - arange(64);
        store(c[rows, n +: 64], {T}(acc + r[m +: 64, n +: 64]), mask = rows[:, none] % 5 > 0);
    }}
}}
"""


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("elem", ["f16", "f32"])
def test_an_epilogue_is_wide(check, elem, arch):
    explained = check(EPILOGUE.format(T=elem), "M=100", "N=200", "K=64", arch=arch)
    assert explained.count("in vectors of 16 bytes, which lanes make up by shuffles") == 2
