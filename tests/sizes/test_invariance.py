"""Under `invariant = true`, a point's bits depend on neither the batch nor the tensors' alignment."""

import re
import shutil

import numpy as np
import pytest

SUM = """
kernel k(x: f32[M, N], out y: f32[M]) with invariant = true {
    grid m in 0..M {
        var total = zeros([1024], f32);
        for n in 0..N by 1024 { total += x[m, n +: 1024]; }
        y[m] = sum(total);
    }
}
"""
NORM = """
kernel k(x: f32[M, N], out y: f32[M, N]) {
    grid m in 0..M with invariant = true {
        let row = x[m, 0 +: 2048];
        y[m, 0 +: 2048] = row * rsqrt(sum(row * row));
    }
}
"""


@pytest.mark.parametrize("source, length", [(SUM, 1001), (SUM, 30001), (NORM, 1001)], ids=["sum", "long sum", "norm"])
def test_a_row_alone_and_in_a_batch(run, described, source, length):
    x = np.random.default_rng(0).standard_normal((4, length), np.float32)
    batch = run(source, x=x)
    assert np.array_equal(batch, np.concatenate([run(source, x=x[i : i + 1]) for i in range(4)]))
    described(source)
    assert np.array_equal(batch[3:], run("k.ptx", x=x[3:]))


@pytest.mark.parametrize("example", ["matmul.tile", "attention.tile"])
def test_products_keep_their_fast_path(described, examples, tmp_path, example):
    shutil.copytree(examples / "lib", tmp_path / "lib")
    source = re.sub(r"(grid .*) \{", r"\1 with invariant = true {", (examples / example).read_text())
    assert "invariant" in source
    assert [" map " in variant for variant in described(source)] == [True, False]


def test_a_tuning_file_does_not_choose_by_shape(tilec, described):
    (tilec.folder / "k.tuning").write_text(
        "tilec tuning 1\nkernel k on sm_90a for M = 1, N = 9\n    grids with warps = 2\n"
    )
    assert described(SUM, "--tuning=k.tuning") == described(SUM)
    assert "'k' is invariant" in tilec("k.tile", "--tuning=k.tuning").stderr
