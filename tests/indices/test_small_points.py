"""Points that are too small for a block of their own share one, and compute what they would alone."""

import numpy as np
import pytest

ROWS = "kernel k(x: f32[M, N], at: i32[M], w: f32[N], inout y: f32[M, N], out s: f32[M]) {{ grid m in 0..M {{ {} }} }}"
ROW = "x[m, 0 +: 64]"

PACKED = {
    "reduction": f"y[m, 0 +: 64] = {ROW} * w[0 +: 64] - max({ROW});",
    "scan": f"y[m, 0 +: 64] = cumsum({ROW}, axis = 0);",
    "gathered row": "y[m, 0 +: 64] = x[i64(at[m]) % M, 0 +: 64];",
    "own element": f"s[m] = {ROW}[i64(at[m]) % 64];",
    "shared table": "s[m] = w[0 +: 64][i64(at[m]) % 64];",
    "shapes": f"y[m, 0 +: 64] = reshape(reshape(concat({ROW}[32 +: 32], {ROW}[0 +: 32], axis = 0), [8, 8]).T, [64]);",
    "divergent branch": f"var v = {ROW}; if at[m] % 2 == 0 {{ v = -v; s[m] = 1; }} y[m, 0 +: 64] = v;",
    "early return": f"if at[m] % 3 == 0 {{ return; }} y[m, 0 +: 64] += {ROW};",
    "loop": "var top = f32(-inf); for n in 0..N by 16 { top = maximum(top, max(x[m, n +: 16])); } s[m] = top;",
    "own store": f"y[m, 0 +: 64] = {ROW}; s[m] = y[m, 3];",
}
ALONE = {
    "divergent loop": "var t = f32(0); for n in 0..i64(at[m]) % N { t = maximum(t, x[m, n]); } s[m] = t;",
    "large tile": "y[m, 0 +: 1024] = x[m, 0 +: 1024];",
}


@pytest.mark.parametrize("name", PACKED)
def test_points_share_a_block(check, name):
    assert "points together" in check(ROWS.format(PACKED[name]), "M=301", "N=52")


@pytest.mark.parametrize("name", ALONE)
def test_points_that_keep_their_blocks(check, name):
    assert "each runs one point" in check(ROWS.format(ALONE[name]), "M=9", "N=52")


def test_the_author_s_warps_are_for_one_point(check):
    source = ROWS.format(PACKED["reduction"]).replace("0..M {", "0..M with warps = 1 {")
    assert "each runs one point" in check(source, "M=9", "N=52")


def test_a_point_of_scalars_is_an_element_of_a_vector(check):
    explained = check("kernel k(x: f32[N], out y: f32[N]) { grid i in 0..N { y[i] = 2 * x[i]; } }", "N=2500")
    assert explained.count("in vectors of 16 bytes") == 2


def test_each_point_of_a_pack_makes_its_own_update(check):
    source = "kernel k(x: i32[N], inout count: i32[1]) { grid i in 0..N { atomic_add(count[0], 1); } }"
    assert "points together" in check(source, "N=2500")


def test_a_pack_crosses_the_ends_of_axes(check):
    source = """kernel k(x: bf16[B, H, D], out y: bf16[H, B, D]) {
        grid b in 1..B by 2, h in 0..H, d in 0..D by 32 { y[h, b, d +: 32] = x[b, h, d +: 32]; }
    }"""
    explained = check(source, "B=14", "H=5", "D=80")
    assert "points together" in explained and explained.count("in vectors of 16 bytes") == 2


@pytest.mark.parametrize("elem", [np.int8, np.float16, np.float32])
@pytest.mark.parametrize(
    "rows, length", [(1, 1), (145, 3), (137, 50), (70, 100), (37, 197), (35, 257), (21, 601)], ids=str
)
def test_short_rows_that_start_between_vectors(device, elem, rows, length):
    """The last points of a call, and rows that are longer than the tile, move piece by piece."""
    source = """kernel k<T = f32>(x: T[M, N], inout y: T[M, N]) {
        grid m in 0..M { y[m, 0 +: 512] += x[m, 0 +: 512] - min(load(x[m, 0 +: 512], pad = 3)); }
    }"""
    x, y = np.random.default_rng(length).integers(1, 50, (2, rows, length)).astype(elem)
    want = y.copy()
    want[:, :512] += x[:, :512] - x[:, :512].min(axis=1, keepdims=True, initial=3 if length < 512 else 50)
    np.testing.assert_array_equal(device.run(source, {"x": x, "y": y}, "y"), want)
