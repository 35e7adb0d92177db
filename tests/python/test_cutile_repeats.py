"""Repeated launches of a cuTile kernel, with the simulator as the driver."""

import importlib
import re
from types import SimpleNamespace

import numpy as np
import pytest

ct = pytest.importorskip("cuda.tile", reason="needs cuda-tile, which tests/setup.sh installs")


@ct.kernel
def scale(x, y, factor):
    ct.store(y, ct.bid(0), ct.load(x, ct.bid(0), 32) * factor)


@pytest.fixture
def preparations(package, monkeypatch):
    """Installs the hook, and lists the grid of each launch that was no repetition."""
    hook, seen = importlib.import_module("tilec.cutile"), []
    prepare = hook.launcher.prepare
    monkeypatch.setattr(hook.launcher, "prepare", lambda *launch: seen.append(launch[1]) or prepare(*launch))
    hook.install()
    yield seen
    hook.uninstall()


def test_new_addresses_and_numbers_repeat_a_launch(simulated, preparations):
    for blocks, factor in (2, 3.0), (2, 5.0), (1, 7.0), (np.int64(2), 9.0):
        x, y = (simulated.array(np.full(64, value, "f4")) for value in (1, 0))
        ct.launch(0, (blocks,), scale, (x, y, factor))
        assert list(y.fetch()) == [factor] * 32 * blocks + [0] * 32 * (2 - blocks)
    assert preparations == [(2, 1, 1), (1, 1, 1)]


def test_a_launch_in_place_is_repeated_too(simulated, preparations):
    x = simulated.array(np.ones(64, "f4"))
    for _ in range(3):
        ct.launch(0, (2,), scale, (x, x, 2.0))
    assert (x.fetch() == 8).all() and len(preparations) == 1


def test_arrays_on_a_gpu_need_a_stream(simulated, preparations):
    x = simulated.array(np.ones(64, "f4"))
    with pytest.raises(TypeError, match="Stream is required"):
        ct.launch(None, (2,), scale, (x, x, 2.0))
    with pytest.raises(TypeError, match="Unsupported stream type 'str'"):
        ct.launch("default", (2,), scale, (x, x, 2.0))


@ct.kernel
def gather_rows(x, y, shift, WIDTH: ct.Constant[int], FACTOR: ct.Constant[float]):
    row = ct.gather(x, (ct.bid(0), ct.arange(WIDTH, dtype=ct.int32)))
    ct.store(y, ct.bid(0), row * FACTOR + shift * x.shape[1])


@pytest.fixture
def read_in_python(preparations, monkeypatch):
    """The arguments of each launch that took no template."""
    module, seen = importlib.import_module("tilec.cutile._launcher"), []
    call = module.Call
    monkeypatch.setattr(module, "Call", lambda kernel, arguments: seen.append(arguments) or call(kernel, arguments))
    return seen


def test_a_template_serves_only_launches_of_its_form(simulated, fake_torch, read_in_python):
    torch, whole = fake_torch(simulated), np.arange(256, dtype="f4").reshape(4, 64).copy()
    first = {"view": whole[:2, :32], "blocks": 2, "shift": 1, "width": 32, "factor": 0.0}
    changes = [{}, {"view": whole[::2, :32]}, {"view": whole[:2, 1:33]}, {"view": whole[:2, :48]}]
    changes += [{"blocks": 1}, {"shift": 0.5}, {"width": 16}, {"factor": -0.0}, {"factor": 2.0}]
    for repeat in 1, 2:
        whole += 1
        for change in changes:
            view, blocks, shift, width, factor = (first | change).values()
            y, wanted = torch.put(np.zeros(64, "f4")), np.zeros(64, "f4")
            ct.launch(0, (blocks,), gather_rows, (torch.put(view), y, shift * repeat, width, factor))
            wanted[: blocks * width] = view[:blocks, :width].ravel() * factor + shift * repeat * view.shape[1]
            assert y.array.fetch().tolist() == wanted.tolist()
        assert len(read_in_python) == len(changes)


def test_a_template_takes_the_stream_and_keeps_the_checks(package, recorded, fake_torch, read_in_python):
    torch = fake_torch(recorded)
    x, y = torch.put(np.ones((2, 32), "f4")), torch.put(np.ones(64, "f4"))
    for stream in 5, 6:
        ct.launch(SimpleNamespace(cuda_stream=stream), (2,), gather_rows, (x, y, 1, 32, 1.0))
        assert re.search(rf"gather_rows\S* \S+ on {stream}\b", recorded.log())
    assert len(read_in_python) == 1
    with pytest.raises(package.LaunchError, match="cannot hold"):
        ct.launch(0, (2,), gather_rows, (x, y, 2**40, 32, 1.0))
    x.is_neg = lambda: True
    ct.launch(0, (2,), gather_rows, (x, y, 1, 32, 1.0))
    assert len(read_in_python) == 3
