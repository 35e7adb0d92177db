"""A tile that is longer than its rows is cut short, and reductions still see all of its pad."""

import numpy as np
import pytest

KERNEL = """
fn mix(a, b) {{ return (a[0] * b[0], a[0] * b[1] + a[1]); }}
kernel k(x: f32[M, N], out y: f32[M, N]) {{
    grid m in 0..M {{ let row = load(x[m, 0 +: 128], pad = 1); let at = arange(128); y[m, 0 +: 128] = row + {}; }}
}}"""
columns = np.arange(128)

# What is added to each row, the same in NumPy, and whether the tile can be trimmed.
CASES = {
    "sum": ("sum(row)", lambda row, n: row.sum(), True),
    "dependent sums": ("sum(row - max(row))", lambda row, n: (row - row.max()).sum(), True),
    "mask": ("sum(where(at < N, row, 3))", lambda row, n: np.where(columns < n, row, 3).sum(), True),
    "opposite mask": ("sum(where(at >= N, row, 3))", lambda row, n: np.where(columns >= n, row, 3).sum(), True),
    "mask with its bound": ("sum(where(at <= N, row, 3))", lambda row, n: np.where(columns <= n, row, 3).sum(), False),
    "in order": (
        "reduce(mix, (where(row == 0, -1.0, 1.0), row), axis = 0)[1]",
        lambda row, n: (row * np.cumprod(np.r_[1, np.where(row == 0, -1, 1)[:-1]])).sum(),
        True,
    ),
    "positions": ("sum(row * f32(at))", lambda row, n: (row * columns).sum(), False),
    "scan": ("max(cumsum(row, axis = 0))", lambda row, n: np.cumsum(row).max(), False),
}


def explained(tilec, source, *arguments):
    (tilec.folder / "k.tile").write_text(source)
    tilec("run", "k.tile", "--device=sim", "--check", *arguments)
    return " ".join(tilec("k.tile", "--explain", "--no-fallback", "--no-alternatives", *arguments).stdout.split())


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("length", [65, 80])
def test_reductions_see_the_pad(device, name, length):
    added, reference, _ = CASES[name]
    x = np.random.default_rng(length).integers(-4, 5, (70, length)).astype(np.float32)
    padded = np.pad(x, [(0, 0), (0, 128 - length)], constant_values=1)
    want = x + np.array([reference(row, length) for row in padded])[:, None]
    np.testing.assert_array_equal(device.run(KERNEL.format(added), {"x": x}, "y"), want)


@pytest.mark.parametrize("name", CASES)
def test_which_tiles_are_trimmed(tilec, name):
    added, _, is_trimmed = CASES[name]
    text = explained(tilec, KERNEL.format(added), "M=3", "N=77")
    assert "N: from 65 to 80" in text
    assert (", 80]" in text, ", 128]" in text) == (is_trimmed, not is_trimmed)


def test_the_rows_of_a_flat_tensor_are_trimmed(tilec):
    source = """kernel k(x: f32[L], rows: i32, n: i32, out y: f32[L]) {
        grid m in 0..rows {
            let at = arange(1024);
            let row = load(x[m * n + at], mask = at < n, pad = -inf);
            store(y[m * n + at], row - max(row), mask = at < n);
        }
    }"""
    assert "f32[320]" in explained(tilec, source, "L=3000", "rows=10", "n=300")


def test_sums_that_a_loop_carries_are_trimmed(tilec):
    source = """kernel k(x: i32[M, N], out y: i32[N]) {
        grid one in 0..1 {
            var total = zeros([512], i32);
            for m in 0..M { total += x[m, 0 +: 512] - max(x[m, 0 +: 512]); }
            y[0 +: 512] = total;
        }
    }"""
    assert "i32[320]" in explained(tilec, source, "M=5", "N=300")


def test_a_longer_tensor_keeps_the_tile_whole(tilec):
    source = (
        """kernel k(x: f32[M, N], out y: f32[M, 128]) { grid m in 0..M { y[m, 0 +: 128] = x[m, 0 +: 128] + 1; } }"""
    )
    assert ", 80]" not in explained(tilec, source, "M=3", "N=77")


@pytest.mark.parametrize("length, tile", [(104, 128), (105, 112), (96, 96)])
def test_aligned_rows_are_trimmed_only_where_lanes_gain(tilec, length, tile):
    assert f", {tile}] in" in explained(tilec, KERNEL.format("sum(row)"), "M=3", f"N={length}")
