"""PTX that an earlier release wrote still loads and runs. The files in the folders here are never edited."""

from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent


@pytest.fixture
def run(tilec, simulator):
    def run(file, output, *words, **tensors):
        for name, values in tensors.items():
            np.save(tilec.folder / f"{name}.npy", values)
        words += (*(f"{name}={name}.npy" for name in tensors), f"--save={output}=result.npy")
        tilec("run", HERE / file, "--no-guards", *words, env={"TILEC_CUDA_DRIVER": simulator})
        return np.load(tilec.folder / "result.npy")

    return run


def integers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype("f4")


def test_tma_matmul(run):
    """c = a · bᵀ in f16, by a persistent kernel with tensor maps. It has only the fast variant."""
    a, b = integers(200, 456), integers(72, 456)
    assert np.array_equal(run("v1/matmul.ptx", "c", a=a, b=b), a @ b.T)


@pytest.mark.parametrize("columns", [64, 37], ids=["fast", "general"])
def test_grids_with_scratch(run, columns):
    """y = gain · x - (each column's sum, begun at 1). One grid adds the rows into a filled scratch tensor."""
    x = integers(7, columns)
    assert np.array_equal(run("v1/centre.ptx", "y", "gain=3", x=x), 3 * x - (1 + x.sum(0)))
