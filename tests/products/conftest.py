"""Runs kernels of products on the simulator, and compares them with the interpreter."""

import subprocess

import numpy as np
import pytest


@pytest.fixture
def integers():
    """Small whole numbers, whose sums are exact in any order."""
    generator = np.random.default_rng(0)
    return lambda *shape: generator.integers(-2, 3, shape).astype(np.float32)


@pytest.fixture
def checked(tilec, ptxas, tmp_path):
    """Checks that a kernel's `out c` is the interpreter's, holds no NaN, and that ptxas keeps its products
    asynchronous. Gives the fast variant's PTX."""

    def check(source, *flags, **tensors):
        (tmp_path / "k.tile").write_text(source)
        for name, tensor in tensors.items():
            np.save(tmp_path / f"{name}.npy", tensor)
        arguments = [f"{name}={name}.npy" for name in tensors]
        for device in "sim", "cpu":
            tilec("run", "k.tile", f"--device={device}", *flags, *arguments, "--save", f"c={device}.npy")
        got, wanted = np.load(tmp_path / "sim.npy"), np.load(tmp_path / "cpu.npy")
        assert np.array_equal(got, wanted) and wanted.any()

        tilec("k.tile", "--variant=fast", *flags, "-o", "k.ptx")
        words = [ptxas, "-arch=sm_90a", "k.ptx", "-o", "k.cubin"]
        assert "(C75" not in subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
        return (tmp_path / "k.ptx").read_text()

    return check
