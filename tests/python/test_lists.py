"""Lists of tensors, on the interpreter, on the simulator, and with PyTorch."""

import subprocess
import sys

import numpy as np
import pytest

LENGTHS = [130, 0, 1, 64, 0, 7, 192]


@pytest.fixture(params=[{}, {"device": "sim"}, {"device": "sim", "arch": "sm_80"}], ids=["interpreter", "sim", "sm_80"])
def anywhere(request, package, path):
    return package.load(path.with_name("lists.tile"), **request.param)


@pytest.fixture
def lists(package, path):
    return package.load(path.with_name("lists.tile"))


def vectors(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(-4, 5, length).astype("f4") for length in lengths]


def assert_equal(got, want):
    assert len(got) == len(want)
    for one, other in zip(got, want, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("lengths", [LENGTHS, [64, 128], [0], [0, 0, 0], [3] * 70], ids=len)
def test_each_element_is_updated_once(anywhere, lengths):
    x, y = vectors(lengths), vectors(lengths, 1)
    want = [3 * a + b for a, b in zip(x, y, strict=True)]
    anywhere.axpy(3, tuple(x), y)
    assert_equal(y, want)


def test_each_item_has_its_own_strides_and_alignment(anywhere):
    x = [each[::step] for each, step in zip(vectors([200, 100, 90]), [2, 1, -1], strict=True)]
    y = [each[start:] for each, start in zip(vectors([100, 101, 93]), [0, 1, 3], strict=True)]
    want = [a + b for a, b in zip(x, y, strict=True)]
    anywhere.axpy(1, x, y)
    assert_equal(y, want)


def test_an_out_list_is_allocated_with_the_inputs_axes(anywhere):
    x = vectors([(2, 3, 20), 5, (7, 10)])
    assert_equal(anywhere.doubled(x), [2 * each for each in x])


def test_a_ragged_extent_alone_is_the_sum(anywhere):
    x = vectors(LENGTHS)
    joined = anywhere.join(x)
    np.testing.assert_array_equal(joined, np.concatenate(x))
    assert_equal(anywhere.split(joined, N=LENGTHS), x)
    assert anywhere.split(joined[:0], N=[]) == []


def test_products_of_items(anywhere):
    a = [each.astype("f2") for each in vectors([(70, 96), (0, 96), (5, 96)])]
    b = [each.astype("f2") for each in vectors([(72, 96)] * 3, 1)]
    assert_equal(anywhere.products(a, b), [x.astype("f4") @ y.astype("f4").T for x, y in zip(a, b, strict=True)])


def test_an_item_out_of_range_is_empty(anywhere):
    x = [np.ones(3, "f4"), np.ones(20, "f4")]
    seen = anywhere.peek(x, np.array([0, 1, 2, -1, 2**63 - 1, -(2**63)]))
    assert seen.tolist() == [[3, 3, 0], [8, 20, 3], [0, 0, 23], [0, 0, 0], [0, 0, 23], [0, 0, 0]]


def test_items_that_are_written_share_nothing(package, lists):
    whole = np.zeros(400, "f4")
    pieces = [whole[i : i + 4] for i in range(396, -1, -4)]
    lists.axpy(1, vectors([4] * 100), pieces)
    lists.axpy(1, [pieces[0]] * 2, [whole[0:8:2], whole[1:8:2]])
    with pytest.raises(
        package.LaunchError, match=r"'y\[(0|100)\]' is written, but overlaps 'y\[.*list each tensor once"
    ):
        lists.axpy(1, vectors([4] * 101), [*pieces, whole[-4:]])
    with pytest.raises(package.LaunchError, match=r"'y\[97\]' is written, but overlaps 'x\[3\]'"):
        lists.axpy(1, [*vectors([4] * 3), whole[8:12], *vectors([4] * 96)], pieces)


def test_refusals(package, lists):
    x, y = vectors([3, 4]), vectors([3, 4])
    frozen = [y[0], np.broadcast_to(y[1], 4)]
    matrices = [np.zeros((2, 8), "f2"), np.zeros((2, 16), "f2")]
    for call, error, message in [
        (lambda: lists.axpy(1, x, y[:1]), package.LaunchError, "'y' has 1 items, but must have L = 2"),
        (lambda: lists.axpy(1, x, y[::-1]), package.LaunchError, "axis 0 must be N[0] = 3, as in 'x[0]'"),
        (lambda: lists.axpy(1, x, [y[0], y[1].astype("f2")]), package.LaunchError, "'y[1]' holds f16, but must"),
        (lambda: lists.axpy(1, x, y[0]), package.LaunchError, "'y' must be a list of tensors, not a tensor"),
        (lambda: lists.axpy(x, x, y), TypeError, "argument 1 must be a tensor or a number, not list"),
        (lambda: lists.axpy(2, dict(enumerate(x)).values(), y), TypeError, "for a list of tensors, pass list"),
        (lambda: lists.axpy(1, x, [y[0], None]), TypeError, "item 1 of argument 3 must be a tensor, not NoneType"),
        (lambda: lists.axpy(1, iter(x), y), TypeError, "for a list of tensors, pass list(...)"),
        (lambda: lists.axpy(1, x, frozen), package.LaunchError, "'y' is written, but its array is read-only"),
        (lambda: lists.doubled([np.zeros((3, 4), "f4").T]), package.LaunchError, "'x[0]' has rank 2, not 1"),
        (lambda: lists.doubled(x[:1] * 65537), package.LaunchError, "'x' has 65537 items, and a list has from 0 to"),
        (lambda: lists.products(matrices, matrices), package.LaunchError, "must be K = 8 in every item; 'each K'"),
        (lambda: lists.split(x[0], L=1), package.LaunchError, "the extent 'N' needs a value for each item"),
        (lambda: lists.split(x[0], N=[4, -1]), package.LaunchError, "'N[1]' is -1, but cannot be negative"),
        (lambda: lists.split(x[0], N=[1, 1]), package.LaunchError, "axis 0 must be N = 2, as given"),
        (lambda: lists.axpy.tune(1, x, y), package.Error, "'x' is a list, which the tuner cannot pass"),
    ]:
        with pytest.raises(error) as raised:
            call()
        assert message in str(raised.value)


def test_a_repeated_call_stays_in_c(lists, simulated, fake_torch, slow_calls):
    torch = fake_torch(simulated)
    for seed in range(3):
        x, y = vectors([(5, 20), 8], seed), vectors([(5, 20), 8], seed + 5)
        want, on_device = [2 * a + b for a, b in zip(x, y, strict=True)], list(map(torch.put, y))
        lists.axpy(2, list(map(torch.put, x)), on_device)
        assert_equal([each.array.fetch() for each in on_device], want)
    assert slow_calls == ["axpy"]


def test_a_repeated_call_returns_the_list_that_it_was_given(lists, recorded, fake_torch, slow_calls):
    torch = fake_torch(recorded)
    x, y = (list(map(torch.put, vectors([5, 8]))) for _ in range(2))
    assert lists.doubled(x, y=y) is y and lists.doubled(x, y=y) is y
    assert slow_calls == ["doubled"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request, real_torch):
    if request.param == "cuda" and not real_torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


def test_writes_count_as_in_place_operations(lists, real_torch, place):
    torch = real_torch
    x, y = ([torch.ones(shape, device=place) for shape in ((), (3, 4), (5,))] for _ in range(2))
    for calls in range(1, 4):
        lists.axpy(2, x, y)
        assert [each._version for each in x + y] == [0] * 3 + [calls] * 3
    assert all((each == 7).all() for each in y)
    lists.axpy(1, [x[0], x[1], torch._neg_view(x[2])], y)
    assert y[2].tolist() == [6] * 5


def test_no_gradient_is_lost_silently(package, lists, real_torch):
    x = [real_torch.ones(3, requires_grad=True), real_torch.ones(2)]
    y = [real_torch.zeros(3), real_torch.zeros(2)]
    lists.axpy(1, x, y)
    for result in lists.join(x), y[0]:
        with pytest.raises(package.GradientError):
            (result.sum() + x[0].sum()).backward()
    with pytest.raises(ValueError, match="takes a list of tensors, so it cannot have a backward pass"):
        package.torch_op(lists.join, "lists::join", backward=lambda dy: dy)
    with pytest.raises(package.LaunchError, match="an operator cannot allocate the list 'y'"):
        lists.doubled(x)


def test_an_operator_writes_an_out_list_that_is_passed(lists, real_torch):
    x, y = [real_torch.ones(3, requires_grad=True), real_torch.ones(2)], [real_torch.zeros(3), real_torch.zeros(2)]
    assert [each.tolist() for each in lists.doubled(x, y=y)] == [each.tolist() for each in y] == [[2, 2, 2], [2, 2]]


COMPILED = """
import sys, tilec, torch
lists = tilec.load(sys.argv[1])

@torch.compile(fullgraph=True, backend="aot_eager")
def step(x, y):
    lists.axpy(2, x, y)
    return lists.join(y) + 1

x, y = ([torch.ones(2, 3), torch.ones(4)] for _ in range(2))
print(step(x, y).tolist(), y[1].tolist())
"""


def test_under_torch_compile(package, real_torch, path):
    """In a process of its own, since torch.compile keeps the first import of the package that it has traced."""
    printed = subprocess.check_output([sys.executable, "-c", COMPILED, path.with_name("lists.tile")], text=True)
    assert printed == f"{[4.0] * 10} {[3.0] * 4}\n"


@pytest.mark.gpu
def test_in_a_cuda_graph(lists, real_torch):
    torch = real_torch
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    x, y, z = ([torch.ones(length, device="cuda") for length in LENGTHS * 40] for _ in range(3))
    lists.axpy(1, x, y)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        lists.axpy(1, x, y)
        lists.axpy(1, y, z)
    lists.axpy(1, x[::-1], z[::-1])
    graph.replay()
    graph.replay()
    assert (torch.cat(y) == 4).all() and (torch.cat(z) == 9).all()
