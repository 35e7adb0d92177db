"""Every derivative is right or refused."""

import pytest


@pytest.fixture
def torch(real_torch):
    real_torch.compiler.reset()
    return real_torch


@pytest.fixture
def x(torch):
    return torch.tensor([1.0, 2.0, 3.0], requires_grad=True)


@pytest.fixture(params=["kernel", "function"])
def square(request, package, squares):
    backward = squares.square_backward if request.param == "kernel" else lambda dy, x: squares.square_backward(dy, x)
    return package.torch_op(squares.square, "test::square", backward=backward)


def second_derivative(torch, function, x):
    """The cube keeps the first derivative in the graph, so that a dropped term would go unnoticed."""
    (slope,) = torch.autograd.grad((function(x) + x**3).sum(), x, create_graph=True)
    return torch.autograd.grad(slope.sum(), x)[0] - 6 * x


def test_a_bare_kernel_refuses_to_drop_a_gradient(torch, package, squares, x):
    y = squares.square(x)
    assert y.tolist() == [1, 4, 9]
    with pytest.raises(package.GradientError, match="square has no backward pass; tilec.torch_op"):
        (y + x).sum().backward()
    assert not squares.square(x.detach()).requires_grad


def test_a_written_tensor_loses_its_history(torch, package, squares, x):
    for total, addend in (2 * x, torch.ones(3)), (torch.zeros(3), x), ((2 * x)[1:], torch.ones(2)):
        squares.accumulate(total, addend)
        with pytest.raises(package.GradientError, match="written 'total' in place"):
            total.sum().backward()
    squares.accumulate(x, torch.ones(3))
    assert x.is_leaf and x.tolist() == [2, 3, 4]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_refuses_forward_mode(torch, package, squares, square, x):
    x, forward_ad = x.detach(), torch.autograd.forward_ad
    for function in square, squares.square:
        for transform in torch.func.jacfwd, torch.func.hessian:
            with pytest.raises(package.GradientError, match="no forward-mode derivative"):
                transform(function)(x)
        with forward_ad.dual_level():
            assert function(x).tolist() == [1, 4, 9]
            with pytest.raises(package.GradientError, match="no forward-mode derivative"):
                function(forward_ad.make_dual(x, x))


def test_refuses_a_second_derivative_through_a_kernel(torch, package, square, x):
    with pytest.raises(package.GradientError, match="no second derivative|no backward pass"):
        second_derivative(torch, square, x)
    with pytest.raises(package.GradientError):
        torch.func.jacrev(torch.func.grad(lambda x: square(x).sum()))(x.detach())


def test_differentiates_a_backward_function_again(torch, package, squares, x):
    square = package.torch_op(squares.square, "test::square", backward=lambda dy, x: 2 * dy * x)
    assert second_derivative(torch, square, x).tolist() == [2, 2, 2]
    assert torch.func.jacrev(torch.func.grad(lambda x: square(x).sum()))(x).equal(2 * torch.eye(3))


def test_refuses_a_second_derivative_through_an_output_without_a_gradient(torch, package, squares, x):
    both = package.torch_op(squares.square_and_slope, "test::both", backward=lambda dy, slope: dy * slope)
    assert torch.autograd.grad(both(x)[0].sum(), x)[0].tolist() == [2, 4, 6]
    with pytest.raises(package.GradientError, match="needs 'dslope'"):
        second_derivative(torch, lambda x: both(x)[0], x)


def test_an_unused_output_has_a_gradient_of_zero(torch, package, squares, x):
    backward = lambda dy, dslope, slope: dy * slope + 2 * dslope  # noqa: E731
    both = package.torch_op(squares.square_and_slope, "test::both", backward=backward)
    assert second_derivative(torch, lambda x: both(x)[0], x).tolist() == [2, 2, 2]


def test_takes_a_formula_from_torch_library(torch, package, squares, x):
    square = package.torch_op(squares.square, "test::square")
    torch.library.register_autograd("test::square", lambda ctx, dy: 7 * dy)
    assert torch.autograd.grad(square(x).sum(), x)[0].tolist() == [7, 7, 7]


def test_works_under_torch_func(torch, square, x):
    gradient, rows = torch.func.grad(lambda x: square(x).sum()), torch.arange(6.0).view(2, 3)
    assert gradient(x).tolist() == [2, 4, 6]
    assert torch.func.jacrev(square)(x).equal(torch.diag(2 * x))
    assert torch.func.vmap(square, in_dims=1)(rows).equal(rows.T**2)
    assert torch.func.vmap(square)(rows[:0]).shape == (0, 3)
    assert torch.func.vmap(gradient)(rows).equal(2 * rows)
    assert torch.func.grad(lambda rows: torch.func.vmap(square)(rows).sum())(rows).equal(2 * rows)
    assert torch.compile(gradient, fullgraph=True, backend="aot_eager")(x.detach()).tolist() == [2, 4, 6]


def test_vmap_writes_only_batched_tensors(torch, package, squares):
    totals, accumulate = torch.zeros(2, 3), lambda total, x: squares.accumulate(total, x) or total
    torch.func.vmap(accumulate, in_dims=(0, None))(totals, torch.ones(3))
    assert totals.tolist() == [[1] * 3] * 2
    with pytest.raises(package.LaunchError, match="must be batched too"):
        torch.func.vmap(accumulate, in_dims=(None, 0))(torch.ones(3), totals)


def test_compiles_a_backward_pass(torch, package, path, square, x):
    torch.compile(square, fullgraph=True, backend="aot_eager")(x).sum().backward()
    assert x.grad.tolist() == [2, 4, 6]
    add = package.torch_op(package.load(path).axpy, "test::add", backward=lambda dz, alpha: (dz, dz))
    torch.library.opcheck(add, (x.detach().requires_grad_(), torch.ones(3, requires_grad=True), 1))
