"""Calls that C repeats by itself, through DLPack's exchange API."""

import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

RAMP = np.arange(8, dtype=np.float32)


def test_takes_new_addresses_and_numbers(package, path, fake_torch, simulated, slow_calls):
    torch, kernels = fake_torch(simulated), package.load(path)
    for alpha in 1, 2.5, True:
        z = kernels.axpy(torch.put(RAMP), torch.put(alpha * RAMP), alpha)
        low, high = kernels.bounds(torch.put(alpha * RAMP.reshape(2, 4)), high=torch.put(np.zeros(2, np.float32)))
        assert z.array.fetch().tolist() == (2 * alpha * RAMP).tolist()
        assert [low.array.fetch().tolist(), high.array.fetch().tolist()] == [[0, 4 * alpha], [3 * alpha, 7 * alpha]]
    assert slow_calls == ["axpy", "bounds"]


def test_tells_keywords_shapes_and_strides_apart(package, path, fake_torch, simulated):
    torch, axpy = fake_torch(simulated), package.load(path).axpy
    a, b = torch.put(RAMP), torch.put(np.ones(8, np.float32))
    for _ in range(2):
        assert axpy(x=a, y=b, alpha=2).array.fetch().tolist() == (2 * RAMP + 1).tolist()
        assert axpy(y=a, x=b, alpha=2).array.fetch().tolist() == (RAMP + 2).tolist()
        assert axpy(x=torch.put(RAMP[::-1]), y=b, alpha=2).array.fetch().tolist() == (2 * RAMP[::-1] + 1).tolist()
        assert axpy(x=torch.put(RAMP[:4]), y=torch.put(RAMP[4:]), alpha=1).array.fetch().tolist() == [4, 6, 8, 10]


def test_follows_a_shape_that_a_number_sets(package, fake_torch, simulated):
    source = "kernel head(x: f32[N], n: i64, out y: f32[n]) { grid i in 0..n { y[i] = x[i]; } }"
    head, x = package.loads(source).head, fake_torch(simulated).put(RAMP)
    for n in 4, 4, 3, 4:
        assert head(x, n).array.fetch().tolist() == list(range(n))


def test_uses_the_current_stream_and_device(package, path, fake_torch, recorded, slow_calls):
    torch, bump = fake_torch(recorded), package.load(path).bump
    for device, stream in (0, 5), (1, 6), (0, 7), (1, 8):
        torch.streams[device] = stream
        bump(torch.put(RAMP, device))
        assert re.search(rf"bump\S* \S+ on {stream}\b", recorded.log())
    assert len(slow_calls) == 2


def test_allocates_on_the_tensors_device_when_another_becomes_current(package, path, fake_torch, recorded):
    torch, axpy = fake_torch(recorded), package.load(path).axpy
    guards = SimpleNamespace(_empty_strided_cuda=lambda shape, _, dtype: torch.empty(shape, dtype, torch.current))
    torch._C = SimpleNamespace(_dynamo=SimpleNamespace(guards=guards))
    x = torch.put(RAMP)
    for torch.current in 0, 0, 1, 1:
        assert axpy(x, x, 1).device == "cuda:0"


def test_still_refuses(package, path, fake_torch, recorded):
    torch, axpy = fake_torch(recorded), package.load(path).axpy
    x, z = torch.put(RAMP), torch.put(RAMP)
    axpy(x, x, 1, z=z)
    for arguments, message in [
        ((x, z, 1), "overlaps"),
        ((x, x, 2**64), "64 bits"),
        ((x, torch.put(RAMP, device=1), 1), "is on GPU 1"),
    ]:
        with pytest.raises(package.LaunchError, match=message):
            axpy(*arguments, z=z)


def test_a_refused_call_compiles_nothing(package, path, fake_torch, recorded, compilations):
    torch, axpy = fake_torch(recorded), package.load(path).axpy
    x, z = torch.put(RAMP), torch.put(RAMP)
    axpy(x, x, 1, z=z)
    with pytest.raises(package.LaunchError, match="overlaps"):
        axpy(x, z, 1, z=z)
    assert len(compilations) == 1


def test_does_not_retry_what_the_driver_refuses(package, path, fake_torch, recorded, slow_calls):
    x, bump = fake_torch(recorded).put(RAMP), package.load(path).bump
    bump(x)
    recorded.mock_fail(b"cuLaunchKernelEx", 0)
    try:
        with pytest.raises(package.LaunchError, match="planted fault"):
            bump(x)
    finally:
        recorded.mock_fail(None, 0)
    assert slow_calls == ["bump"]


def test_an_interrupt_while_arguments_are_read_ends_the_call(package, fake_torch, recorded):
    class Interrupted(int):
        def __repr__(self):
            raise KeyboardInterrupt

    source = "kernel clear<B = 8>(out x: f32[N]) { grid i in 0..N by B { x[i +: B] = 0; } }"
    with pytest.raises(KeyboardInterrupt):
        package.loads(source).clear(x=fake_torch(recorded).put(RAMP), B=Interrupted(4))


def test_keeps_no_references(package, path, fake_torch, recorded):
    x, axpy = fake_torch(recorded).put(RAMP), package.load(path).axpy
    first = axpy(x, x, 1)
    before = sys.getrefcount(x)
    second = axpy(x, x, 1)
    assert (sys.getrefcount(x), sys.getrefcount(second)) == (before, sys.getrefcount(first))
