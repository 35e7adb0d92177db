"""Which device and stream a call uses, as the recording driver sees it."""

import ctypes
import gc
import re

import numpy as np
import pytest

ZEROS = np.zeros(4, np.float32)


def test_uses_the_current_stream_of_the_tensors_device(package, path, recorded, fake_torch):
    torch = fake_torch(recorded)
    torch.streams = {0: 5, 1: 6}
    recorded.log()
    x = torch.put(ZEROS, device=1)
    assert package.load(path).axpy(x, x, 1).device == "cuda:1"
    assert re.search(r"(?s)load in 2\n.*axpy\S* \S+ on 6\b", recorded.log())
    context = ctypes.c_void_p()
    recorded.cuCtxGetCurrent(ctypes.byref(context))
    assert context.value == 1


def test_without_tensors_uses_the_current_device(package, path, recorded, fake_torch):
    fake_torch(recorded).current = 1
    assert package.load(path).count(0, N=4).device == "cuda:1"


def test_a_later_call_only_launches(package, path, recorded, fake_torch):
    x = fake_torch(recorded).put(ZEROS)
    kernels = package.load(path)
    kernels.bump(x)
    recorded.log()
    kernels.bump(x)
    del kernels
    gc.collect()
    assert re.fullmatch(r"bump.* on 0\b.*\n", recorded.log())


def test_orders_arrays_of_other_streams(package, path, recorded):
    x, y, z = (recorded.array(ZEROS, stream=stream) for stream in (8, 1, None))
    axpy = package.load(path).axpy
    axpy(x, y, 1, z=z)
    recorded.log()
    axpy(x, x, 1, z=z)
    assert re.fullmatch(r"axpy.* on 8\b.*\n", recorded.log())
    axpy(x, y, 1, z=z)
    assert re.fullmatch(r"wait for 0\naxpy.* on 8\b.*\nwait for 8\n", recorded.log())
    with pytest.raises(package.LaunchError, match="overlaps"):
        axpy(x, y, 1, z=x)


def test_waits_for_a_producer_that_names_no_stream(package, path, recorded, producers):
    package.load(path).bump(producers[1](recorded.array(ZEROS)))
    assert re.search(r"bump.* on 0\b.*\nwait for 0\n$", recorded.log())


def test_passes_flags_and_the_target(package, path, recorded, compilations):
    package.load(path, "--warps=2").bump(recorded.array(ZEROS))
    assert "--arch=sm_90a" in compilations[0]
    assert re.search(r"bump\S* \d+x64 ", recorded.log())
    package.load(path, arch="sm_80").bump(recorded.array(ZEROS))
    assert [flag for flag in compilations[1] if flag.startswith("--arch")] == ["--arch=sm_80"]
