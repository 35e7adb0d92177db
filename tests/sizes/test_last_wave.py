"""The points that whole waves leave over are shared out among all blocks. The simulated GPU has 4 SMs."""

import numpy as np
import pytest

PRODUCT = """
kernel k(a: f32[M, K], b: f32[N, K], inout y: f32[M, N]) {
    grid m in 0..M by 64, n in 8..N by 64 {
        var acc = y[m +: 64, n +: 64];
        for k in 0..K by 16 { acc += a[m +: 64, k +: 16] @ b[n +: 64, k +: 16].T; }
        y[m +: 64, n +: 64] = acc;
    }
}
"""
SHARED = "with the last wave shared out"


def title(tilec, m, n, k):
    (tilec.folder / "k.tile").write_text(PRODUCT)
    words = "--sm-count=4", f"M={m}", f"N={n}", f"K={k}"
    return tilec("k.tile", "--explain", *words, env={"TILEC_PTXAS": ""}).stdout.split("\n")[0]


@pytest.mark.parametrize("m, n", [(180, 120), (100, 180)], ids=["cut between rows", "cut between columns"])
def test_each_point_is_computed_once(run, tilec, m, n):
    assert SHARED in title(tilec, m, n, 1024)
    a, b, y = (np.random.default_rng(s).integers(-2, 3, s).astype("f4") for s in [(m, 1024), (n, 1024), (m, n)])
    want = y.copy()
    want[:, 8:] += (a @ b.T)[:, 8:]
    assert np.array_equal(run(PRODUCT, a=a, b=b, y=y, sms=4), want)


def test_whole_waves_and_short_loops_are_left_alone(tilec):
    assert SHARED not in title(tilec, 256, 136, 1024)
    assert SHARED not in title(tilec, 180, 120, 64)
