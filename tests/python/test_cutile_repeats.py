"""Repeated launches of a cuTile kernel, with the simulator as the driver."""

import importlib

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
