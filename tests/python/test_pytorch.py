"""The real PyTorch on a real GPU."""

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.delenv("TILEC_CUDA_DRIVER", raising=False)
    return pytest.importorskip("torch")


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
