"""Tensors of the real PyTorch that are more than their memory, on each path that a call can take."""

import gc
import importlib
import weakref

import pytest


@pytest.fixture
def torch(real_torch):
    return real_torch


@pytest.fixture(params=["bare", "operator"])
def wrap(request, package):
    return lambda kernel: kernel if request.param == "bare" else package.torch_op(kernel, f"test::{kernel.name}")


@pytest.fixture
def wrapper(torch):
    class Wrapper(torch.Tensor):
        def __new__(cls, inner):
            self = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), inner.storage_offset())
            self.inner = inner
            return self

        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            return function(*(each.inner if isinstance(each, Wrapper) else each for each in args), **(kwargs or {}))

    return Wrapper


def test_a_write_stops_autograd_from_using_what_it_saved(torch, squares, wrap):
    accumulate, ones = wrap(squares.accumulate), torch.ones(2)
    for write in lambda x: accumulate(x[1:], ones), lambda x: squares.square(ones, y=x[:2]):
        weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
        loss = (weight * x).sum()
        write(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    assert ones._version == 0


def test_writes_inference_tensors(torch, squares, wrap):
    with torch.inference_mode():
        total = torch.ones(2)
        wrap(squares.accumulate)(total, torch.ones(2))
    assert total.tolist() == [2, 2]


def test_reads_and_writes_lazy_tensors(torch, squares, wrap, wrapper):
    accumulate, z = wrap(squares.accumulate), torch.tensor([1 + 2j, 3 + 4j])
    for x, wanted in [
        (z.conj().imag, [-1, -3]),
        (torch._efficientzerotensor(2), [1, 1]),
        (wrapper(torch.arange(3.0)[1:]), [2, 3]),
    ]:
        total = torch.ones(2)
        accumulate(total, x)
        assert total.tolist() == wanted
    accumulate(z.conj().imag, torch.ones(2))
    assert z.tolist() == [1 + 1j, 3 + 3j]


def test_refuses_tensors_without_strided_memory(torch, package, squares, wrap):
    square, freed = wrap(squares.square), torch.ones(4)[1:]
    freed.untyped_storage().resize_(0)
    for x, message in [
        (torch.ones(3).to_sparse(), "layout torch.sparse_coo"),
        (torch.ones(3).to_mkldnn(), "layout torch._mkldnn"),
        (freed, "no memory of its own"),
        (torch.ones(2, dtype=torch.complex64).conj(), "holds torch.complex64"),
    ]:
        with pytest.raises(package.LaunchError, match=message):
            square(x)
    with pytest.raises((package.LaunchError, NotImplementedError), match="(?i)nested|square"):
        square(torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged))


def test_refuses_a_distributed_tensor_without_a_sharding_rule(torch, squares, wrap):
    distributed = importlib.import_module("torch.distributed.tensor")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        x = distributed.distribute_tensor(torch.ones(4), distributed.init_device_mesh("cpu", (1,)))
        with pytest.raises(NotImplementedError, match="sharding strategy"):
            wrap(squares.square)(x[1:])
    finally:
        torch.distributed.destroy_process_group()


def test_tracers_see_the_call(torch, squares, wrap):
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx
    square, x = wrap(squares.square), torch.tensor([2.0, 3.0])
    for options in {}, {"pre_dispatch": True}, {"tracing_mode": "symbolic"}:
        assert make_fx(lambda x: square(x), **options)(torch.ones(2))(x).tolist() == [4, 9]
    assert torch.func.functionalize(square)(x).tolist() == [4, 9]
    assert square(torch.empty(5, device="meta")).shape == (5,)


@pytest.fixture
def on_mock_gpu(torch, package, recorded, monkeypatch):
    """CPU tensors pass for GPU 0's, so that calls leave shortcuts. Nothing is computed."""
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch lacks DLPack's C exchange API")
    device = package._devices.open_device(0)
    monkeypatch.setattr(package._kernel, "device_for", lambda *_: device)
    return recorded


def test_a_shortcut_counts_its_writes(torch, squares, on_mock_gpu, slow_calls):
    x, y = torch.ones(4), torch.ones(4)
    for _ in range(3):
        squares.square(x, y=y)
        squares.accumulate(y, x)
    assert (x._version, y._version, slow_calls) == (0, 6, ["square", "accumulate"])


def test_a_shortcut_keeps_no_tensor_alive(torch, squares, on_mock_gpu, slow_calls):
    for _ in range(3):
        x, y = torch.ones(4), torch.ones(4)
        squares.square(x, y=y)
        references = [weakref.ref(x), weakref.ref(y)]
        del x, y
        gc.collect()
        assert [each() for each in references] == [None, None]
    assert slow_calls == ["square"]


def test_a_shortcut_serves_only_plain_memory(torch, package, squares, wrapper, on_mock_gpu, slow_calls):
    square, x = squares.square, torch.ones(4)

    def takes_shortcut(x):
        before = len(slow_calls)
        square(x)
        return len(slow_calls) == before

    parameter = torch.nn.Parameter(x)
    with torch.no_grad():
        assert [takes_shortcut(each) for each in (x, parameter, x, parameter)] == [False, False, True, True]
    for other in parameter, torch._neg_view(x), wrapper(x), torch._efficientzerotensor(4):
        assert not takes_shortcut(other) and not takes_shortcut(other)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(package.GradientError):
        square(torch.autograd.forward_ad.make_dual(x, x))
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx
    assert "tilec.square" in make_fx(lambda x: square(x))(x).code
    assert takes_shortcut(x)


def test_a_shortcut_refuses_a_tensor_whose_storage_was_freed(torch, package, squares, on_mock_gpu):
    for offset in 0, 4:
        x = torch.ones(8)[offset : offset + 4]
        squares.square(x)
        x.untyped_storage().resize_(0)
        with pytest.raises(package.LaunchError, match="no memory of its own"):
            squares.square(x)


def test_a_shortcut_guards_every_argument(torch, package, path, on_mock_gpu, slow_calls):
    axpy, (x, y, z) = package.load(path).axpy, (torch.ones(4) for _ in range(3))
    for _ in range(2):
        axpy(x, x, 1, z=z)
        axpy(x, y, 1, z=z)
    assert len(slow_calls) == 1
    for name in "xyz":
        tensors, before = {"x": x, "y": y, "z": z}, len(slow_calls)
        tensors[name] = torch._neg_view(tensors[name])
        axpy(tensors["x"], tensors["y"], 1, z=tensors["z"])
        assert len(slow_calls) > before
