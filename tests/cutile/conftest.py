"""cuTile, with tilec's hook installed."""

import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from support.project import import_tilec  # noqa: E402
from support.worker import load  # noqa: E402


@pytest.fixture
def ct(build):
    if not (build / "python/tilec/_native.abi3.so").exists():
        pytest.skip("this build has no Python package")
    return pytest.importorskip("cuda.tile", reason="needs cuda-tile, which tests/setup.sh installs")


@pytest.fixture
def hook(ct, monkeypatch):
    monkeypatch.setenv("TILEC_CACHE_DIR", "")
    import_tilec()
    import tilec.cutile

    tilec.cutile.install()
    yield tilec.cutile
    tilec.cutile.uninstall()


@pytest.fixture
def kernels(ct):
    return load(HERE / "cutile_kernels.py")


@pytest.fixture(params=["interpreter", "simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def launch(request, ct, hook):
    """`launch(grid, kernel, *arguments)`, with views of the NumPy arrays that `launch.array(values, dtype)` makes."""

    def run(grid, kernel, *arguments):
        if request.param != "gpu":
            return ct.launch(None, grid, kernel, arguments)
        torch = pytest.importorskip("torch", reason="needs PyTorch")
        mirror = torch.from_numpy(pool).cuda()

        def on_gpu(x):
            if type(x) in (tuple, list):
                return type(x)(map(on_gpu, x))
            if not isinstance(x, np.ndarray):
                return x
            typed = mirror[x.ctypes.data - pool.ctypes.data :].view(getattr(torch, x.dtype.name))
            return typed.as_strided(x.shape, [stride // x.itemsize for stride in x.strides])

        for _ in "compiled", "repeated":
            mirror.copy_(torch.from_numpy(pool))
            ct.launch(torch.cuda.current_stream(), grid, kernel, on_gpu(arguments))
        pool[:] = mirror.cpu().numpy()

    def array(values, dtype):
        values = np.asarray(values, dtype)
        start, used[0] = used[0], used[0] + (values.nbytes + 255) // 256 * 256
        placed = pool[start : start + values.nbytes].view(dtype).reshape(values.shape)
        placed[...] = values
        return placed

    pool, used, run.array = np.zeros(2**20, "u1"), [0], array
    hook.install(device="sim" if request.param == "simulator" else None)
    return run
