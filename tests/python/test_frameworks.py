"""The real PyTorch, CuPy and JAX on a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch(real_torch):
    return real_torch


@pytest.fixture
def matmul(package, examples):
    return package.load(examples / "matmul.tile").matmul


def operands(torch, dtype):
    """Small enough that every sum is exact."""
    return (torch.randint(-1, 2, (rows, 136), device="cuda").to(dtype) for rows in (200, 264))


def test_follows_types_and_strides(torch, matmul):
    for dtype in torch.bfloat16, torch.float16:
        a, b = operands(torch, dtype)
        assert torch.equal(matmul(a, b), a @ b.T)
        assert torch.equal(matmul(a[1:], b.T.contiguous().T), a[1:] @ b.T)
        assert matmul(a[:0], b).shape == (0, 264)


def test_runs_on_the_current_stream(torch, matmul):
    a, b = operands(torch, torch.bfloat16)
    wanted = -matmul(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert torch.equal(matmul(a.neg_(), b), wanted)


def test_replays_in_a_graph(torch, matmul):
    a, b = operands(torch, torch.bfloat16)
    wanted = -matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = matmul(a, b)
    a.neg_()
    graph.replay()
    assert torch.equal(c, wanted)


def test_repeats_a_call_in_c(torch, matmul, monkeypatch):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch lacks DLPack's C exchange API")
    a, b = operands(torch, torch.bfloat16)
    with torch.no_grad():
        matmul(a, torch.nn.Parameter(b))
        monkeypatch.setattr(matmul, "_call", None)
        assert torch.equal(matmul(-a, torch.nn.Parameter(b.clone())), -a @ b.T)


def test_serves_threads_on_their_own_streams(torch, matmul):
    a, b = operands(torch, torch.bfloat16)
    torch.cuda.synchronize()

    def work(factor):
        with torch.cuda.stream(torch.cuda.Stream()):
            return all(torch.equal(matmul(factor * a, b), factor * a @ b.T) for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [1, -1, 2, -2]))


def test_takes_cupy(torch, package, path):
    cupy = pytest.importorskip("cupy")
    axpy, ramp = package.load(path).axpy, np.arange(1000, dtype=np.float32)
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(ramp)
        for _ in range(2):
            z = axpy(x, x[::-1], 2)
            assert isinstance(z, cupy.ndarray)
            np.testing.assert_array_equal(z.get(), ramp + 999)
        assert axpy(torch.ones(1000, device="cuda"), x, 2).tolist() == (ramp + 2).tolist()


def test_takes_jax(torch, package, path, matmul, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    a, b = (jax.numpy.asarray(x.cpu().numpy(), "bfloat16") for x in operands(torch, torch.float32))
    results = [matmul(sign * a, b) for sign in (1, -1)]
    assert isinstance(results[0], jax.Array)
    np.testing.assert_array_equal(results, [a @ b.T, -a @ b.T])
    with pytest.raises(package.LaunchError, match="read-only"):
        package.load(path).bump(jax.numpy.ones(4))


@pytest.mark.parametrize(
    "m, n, k, dtype",
    [
        (160, 8192, 1024, "bfloat16"),
        (300, 7168, 1024, "float16"),
        (300, 7161, 1024, "float16"),
        (16, 16, 65536, "bfloat16"),
        (3, 4096, 1024, "float32"),
        (1000, 1000, 1000, "float64"),
    ],
)
def test_transposed_divided_and_wide_products(torch, matmul, m, n, k, dtype):
    a, b = (torch.randint(-1, 2, (rows, k), device="cuda").to(getattr(torch, dtype)) for rows in (m, n))
    assert torch.equal(matmul(a, b), (a.double() @ b.double().T).to(a.dtype))
