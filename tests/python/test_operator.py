"""Kernels as operators of the real PyTorch: on the interpreter with CPU tensors, and on a GPU."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest

SHAPES = """
kernel pool<W = 4>(x: f32[M, W], extra: i32, out y: f32[cdiv(M, 3) + extra, 2 * W]) {
    grid m in 0..y.shape[0] { y[m, :] = concat(x[3 * m, :], x[3 * m + 1, :], 0); }
}

kernel pad<BN = next_pow2(N)>(x: f32[M, N], out y: f32[M, BN]) {
    grid m in 0..M { y[m, :] = x[m, 0 +: BN]; }
}
"""


@pytest.fixture
def torch(real_torch):
    real_torch.compiler.reset()
    real_torch.manual_seed(0)
    return real_torch


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def randn(request, torch):
    return functools.partial(torch.randn, device=request.param)


@pytest.fixture
def layernorm(package, examples, torch):
    kernels = package.load(examples / "layernorm.tile", GROUPS=4)
    return package.torch_op(kernels.layernorm, "test::layernorm", backward=kernels.layernorm_backward)


def counting_compile(torch, function):
    """Also returns the graphs that were traced."""
    graphs = []
    backend = lambda graph, _: graphs.append(graph) or graph  # noqa: E731
    return torch.compile(function, fullgraph=True, dynamic=True, backend=backend), graphs


def test_passes_pytorchs_own_checks(torch, package, path, layernorm, randn):
    torch.library.opcheck(layernorm, (*(randn(shape, requires_grad=True) for shape in ((5, 24), 24, 24)), 1e-5))
    torch.library.opcheck(package.torch_op(package.load(path).bump, "test::bump"), (randn(7),))


def test_differentiates_eagerly_and_compiled(torch, layernorm, randn):
    inputs = [randn(shape, requires_grad=True) for shape in ((9, 40), 40, 40)]

    def gradients(norm):
        return torch.autograd.grad(norm(*inputs).square().sum(), inputs)

    def ours(x, weight, bias):
        return layernorm(2 * x, weight, bias, 1e-5)[0] + x

    wanted = gradients(lambda x, weight, bias: torch.layer_norm(2 * x, [40], weight, bias, 1e-5) + x)
    for function in ours, torch.compile(ours, fullgraph=True, backend="inductor" if inputs[0].is_cuda else "aot_eager"):
        torch.testing.assert_close(gradients(function), wanted, rtol=1e-4, atol=1e-4)
    assert not layernorm(*inputs, 1e-5)[1].requires_grad


def test_takes_a_function_as_the_backward_pass(torch, package, path, randn):
    axpy = package.torch_op(package.load(path).axpy, "test::axpy", backward=lambda dz, alpha: (alpha * dz, dz))
    x, y = (randn(5, requires_grad=True) for _ in range(2))
    axpy(x, y, alpha=3).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([3] * 5, [1] * 5)


def test_refuses_a_backward_pass_that_does_not_fit(torch, package, path):
    kernels = package.load(path)
    with pytest.raises(TypeError, match="takes 'grad', none of x, y, alpha, z, dz"):
        package.torch_op(kernels.axpy, "test::axpy", backward=lambda grad: grad)
    with pytest.raises(TypeError, match="writes 'x' in place"):
        package.torch_op(kernels.bump, "test::bump", backward=lambda x: x)
    half = package.loads("kernel k(dz: f32[N], out dx: f32[N]) { grid i in 0..N { dx[i] = dz[i]; } }").k
    axpy = package.torch_op(kernels.axpy, "test::axpy", backward=half)
    with pytest.raises(package.Error, match="'y' requires a gradient"):
        axpy(torch.ones(2), torch.ones(2, requires_grad=True), 1).sum().backward()


def test_keeps_sizes_symbolic(torch, package, randn):
    kernel = package.loads(SHAPES).pool
    pool = package.torch_op(kernel, "test::pool")
    compiled, graphs = counting_compile(torch, lambda x, extra: torch.ones(pool(x, extra).shape).sum())
    for rows, width, extra, traces in (7, 4, 2, 1), (20, 4, 5, 1), (20, 6, 5, 2):
        x = randn(rows, width)
        assert (compiled(x, extra), len(graphs)) == (kernel(x, extra).numel(), traces)


def test_traces_again_when_a_knob_changes_a_shape(torch, package, randn):
    pad = package.torch_op(package.loads(SHAPES).pad, "test::pad")
    compiled, graphs = counting_compile(torch, lambda x: torch.ones(pad(x).shape))
    assert [compiled(randn(shape)).shape for shape in ((3, 5), (6, 5), (6, 9))] == [(3, 8), (6, 8), (6, 16)]
    assert len(graphs) == 2


@pytest.mark.filterwarnings("error:Dynamo")
def test_a_bare_kernel_only_breaks_the_graph(torch, package, path, randn):
    axpy, x = package.load(path).axpy, randn(6)
    compiled = torch.compile(lambda x: axpy(2 * x, x, 3) + 1, backend="eager")
    for factor in 1, 2:
        torch.testing.assert_close(compiled(factor * x), 7 * factor * x + 1)


def test_infers_on_the_meta_device(torch, package, path, examples):
    matmul = package.torch_op(package.load(examples / "matmul.tile").matmul, "test::matmul")
    a, b = (torch.empty(rows, 8, dtype=torch.float16, device="meta") for rows in (3, 5))
    assert (matmul(a, b).shape, matmul(a, b).dtype) == ((3, 5), torch.float16)
    with pytest.raises(package.LaunchError, match="axis 1 must be K = 8"):
        matmul(a, b[:, 1:])


@pytest.mark.gpu
def test_takes_extents_that_no_input_binds(torch, package, path):
    count = package.torch_op(package.load(path).count, "test::count", extents=["N"])
    compiled, graphs = counting_compile(torch, lambda n: count(5, n))
    assert (compiled(2).tolist(), compiled(3).tolist(), len(graphs)) == ([5, 6], [5, 6, 7], 1)


@pytest.mark.gpu
def test_runs_in_graphs_streams_and_threads(torch, layernorm):
    x, weight, bias = (torch.randn(shape, device="cuda", requires_grad=True) for shape in ((64, 512), 512, 512))
    wanted = torch.layer_norm(x, [512], weight, bias)
    (wanted_dx,) = torch.autograd.grad(wanted.square().sum(), x)

    def check(norm):
        y = norm(x, weight, bias, 1e-5)[0]
        (dx,) = torch.autograd.grad(y.square().sum(), x)
        torch.testing.assert_close((y, dx), (wanted, wanted_dx), rtol=1e-3, atol=1e-3)

    def on_a_side_stream(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            check(layernorm)

    graphed = torch.compile(lambda *arguments: layernorm(*arguments), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        check(graphed)
    torch.cuda.synchronize()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(on_a_side_stream, range(8)))


def test_keeps_its_kernel_when_its_name_is_taken(torch, package, path):
    first, second = (package.torch_op(package.load(path, BY=[0, by]).bump, "test::bump") for by in (1, 10))
    x = torch.zeros(1)
    for bump in first, second, torch.ops.test.bump:
        bump(x)
    assert x.item() == 21
