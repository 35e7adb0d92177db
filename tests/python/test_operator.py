"""Kernels as operators of the real PyTorch: on the interpreter with CPU tensors, and on a GPU."""

import copy
import functools
import gc
import pickle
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


@pytest.fixture(scope="module")
def package(import_afresh, tmp_path_factory):
    """One import for all of these tests, since torch.compile remembers the modules that it has traced."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield import_afresh(monkeypatch, tmp_path_factory.mktemp("cache"))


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
def test_compiles_a_bare_kernel_into_the_graph(torch, package, path, randn):
    kernels = package.load(path)

    def function(x, alpha):
        z = kernels.axpy(2 * x, y=x, alpha=alpha, B=32)
        kernels.bump(z, None, BY=[0, 1])
        return kernels.axpy(z, x, 1, z=torch.empty_like(z))

    counted, graphs = counting_compile(torch, function)
    for compiled in counted, torch.compile(function, fullgraph=True, backend="aot_eager"):
        for x, alpha in (randn(6), 3), (randn(70), 4):
            torch.testing.assert_close(compiled(x, alpha), (2 * alpha + 2) * x + 1)
    assert len(graphs) == 1


def test_compiled_code_follows_the_kernel_and_its_knobs(torch, package, randn):
    source = "kernel k<BY = 2>(x: f32[N], out y: f32[N]) { grid i in 0..N { y[i] = BY * x[i]; } }"
    double, triple, x = package.loads(source).k, package.loads(source, BY=3).k, randn(4)
    compiled = torch.compile(lambda kernel, **knobs: kernel(x, **knobs), fullgraph=True, backend="aot_eager")
    results = compiled(double), compiled(triple), compiled(double, BY=4), compiled(double, BY=5), compiled(double, BY=6)
    torch.testing.assert_close(results, tuple(by * x for by in (2, 3, 4, 5, 6)))
    torch.testing.assert_close(torch.compile(double, fullgraph=True, backend="eager")(x), 2 * x)


def test_a_compiled_bare_kernel_fails_only_when_a_gradient_reaches_it(torch, package, squares):
    x = torch.full([2], 3.0, requires_grad=True)
    y = torch.compile(lambda x: squares.square(x) + x, fullgraph=True, backend="aot_eager")(x)
    assert y.tolist() == [12, 12]
    with pytest.raises(package.GradientError, match="no backward pass"):
        y.sum().backward()


def test_folds_leading_axes(torch, layernorm, randn):
    x, weight, bias = (randn(shape, requires_grad=True) for shape in ((3, 2, 8), 8, 8))
    dy = randn(3, 2, 8).transpose(0, 1)

    def run(norm):
        y = norm(x.transpose(0, 1), weight, bias)
        return y, *torch.autograd.grad(y, (x, weight), dy)

    def ours(*inputs):
        return layernorm(*inputs, 1e-5)[0]

    wanted = run(lambda x, *rest: torch.layer_norm(x, [8], *rest))
    for norm in ours, torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager"):
        torch.testing.assert_close(run(norm), wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("default", ["true", "false"])
def test_takes_none_for_an_optional_input(torch, package, randn, default):
    kernels = package.loads(f"""
        kernel scale<SCALED = {default}>(x: f32[N], w: f32[N] if SCALED, out y: f32[N]) {{
            grid i in 0..N {{ if SCALED {{ y[i] = x[i] * w[i]; }} else {{ y[i] = x[i]; }} }}
        }}
        kernel backward<SCALED = true>(dy: f32[N], x: f32[N], w: f32[N] if SCALED, out dw: f32[N] if SCALED,
                                       out dx: f32[N]) {{
            grid i in 0..N {{ if SCALED {{ dx[i] = dy[i] * w[i]; dw[i] = dy[i] * x[i]; }} else {{ dx[i] = dy[i]; }} }}
        }}
    """)
    scale = package.torch_op(kernels.scale, "test::scale", backward=kernels.backward)
    x, w = (randn(3, requires_grad=True) for _ in range(2))
    for function in scale, torch.compile(scale, fullgraph=True, backend="aot_eager"):
        torch.testing.assert_close(torch.autograd.grad(function(x, w).sum(), (x, w)), (w, x))
        assert torch.autograd.grad(function(x, None).sum(), x)[0].tolist() == [1, 1, 1]
    assert default == "true" or scale(x).equal(x)


def test_follows_autocast(torch, package, path, examples, squares, randn):
    matmul, axpy, square = (
        package.torch_op(kernel, f"test::{kernel.name}", backward=backward)
        for kernel, backward in [
            (package.load(examples / "matmul.tile", BM=16, BN=16).matmul, lambda dc, a, b: (dc @ b, dc.T @ a)),
            (package.load(path).axpy, None),
            (squares.square, None),
        ]
    )
    wide = randn(2, 8).fill_(1).requires_grad_()
    for dtype in torch.bfloat16, torch.float16:
        narrow = wide.detach().to(dtype)
        with torch.autocast(wide.device.type, dtype):
            products = matmul(narrow, wide), matmul(wide, wide)
            others = axpy(narrow, narrow, 1), axpy(narrow, wide, 1), square(narrow + 1)
            compiled = torch.compile(matmul, fullgraph=True, backend="aot_eager")(narrow, wide)
        assert [(each.dtype, each[0, 0].item()) for each in (*products, compiled)] == [(dtype, 8)] * 3
        assert [(each.dtype, each[0, 0].item()) for each in others] == [(dtype, 2), (wide.dtype, 2), (wide.dtype, 4)]
        assert torch.autograd.grad(products[0].sum(), wide)[0].equal(2 * wide)


def test_autocast_never_converts_a_written_tensor(torch, package):
    source = "kernel add<T = f32>(x: T[N], inout total: T[N]) { grid i in 0..N { total[i] += x[i]; } }"
    add, total = package.torch_op(package.loads(source).add, "test::add"), torch.ones(2, dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        add(torch.ones(2), total)
    assert total.tolist() == [2, 2]


def test_is_copied_and_pickled(torch, package, path, squares):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    for backward in squares.square_backward, lambda dy, x: 2 * dy * x:
        square = package.torch_op(squares.square, "test::square", backward=backward)
        for duplicate in copy.deepcopy(square), pickle.loads(pickle.dumps(square)):
            assert torch.autograd.grad(duplicate(x).sum(), x)[0].tolist() == [2, 4]


def test_unpickling_leaves_a_name_to_the_operator_that_has_it(torch, package, path):
    saved = pickle.dumps(package.torch_op(package.load(path, BY=[0, 100]).bump, "test::bump"))
    package.torch_op(package.load(path, BY=[0, 1]).bump, "test::bump")
    gc.collect()
    x = torch.zeros(1)
    pickle.loads(saved)(x)
    torch.ops.test.bump(x)
    assert x.item() == 101


def test_infers_on_the_meta_device(torch, package, path, examples):
    matmul = package.torch_op(package.load(examples / "matmul.tile").matmul, "test::matmul")
    a, b = (torch.empty(rows, 8, dtype=torch.float16, device="meta") for rows in (3, 5))
    assert (matmul(a, b).shape, matmul(a, b).dtype) == ((3, 5), torch.float16)
    with pytest.raises(package.LaunchError, match="axis 1 must be K = 8"):
        matmul(a, b[:, 1:])
    with pytest.raises(package.LaunchError, match="'b' is on meta, but an earlier one is on cpu"):
        matmul(torch.ones(3, 8, dtype=torch.float16), b)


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
