"""The host's time for one call from C, with its checks and tensor maps, against the driver's own launch.

The bare launches are of the same kernel, with arguments that were packed and encoded beforehand. The runtime uses
cuLaunchKernelEx, for a dependent launch, so the difference from that contender is the runtime's own work.
"""

import ctypes
import os
import random
import subprocess
import tempfile
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
from host_times import summarize
from support.project import BUILD, EXAMPLES, ROOT, find_cuda_tool

CALLS = 256  # in one round: too few to fill the driver's queue
MANY_SETS = 4096  # far more than the runtime remembers
BUFFER_WORDS = 1 << 19  # enough for that many tensors, each starting 256 bytes after the last


class Work(ctypes.Structure):
    _fields_ = [("addresses", c_uint64 * 3), ("side", c_int64), ("sets", c_int), ("turn", c_int)]


@cache
def open_libraries():
    """The driver, and launch_c.c, through which the runtime's functions are found too."""
    name = os.environ.get("TILEC_CUDA_DRIVER") or "libcuda.so.1"
    driver = ctypes.CDLL(name)
    path = next(word for word in Path("/proc/self/maps").read_text().split() if "libcuda.so" in word or word == name)
    toolkit = Path(find_cuda_tool("nvcc") or find_cuda_tool("ptxas")).resolve().parents[1]
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", f"{folder}/launch_c.so"]
        command += [f"-I{ROOT}/include", f"-I{toolkit}/include", "-I/usr/local/cuda/include"]
        subprocess.run([*command, path, f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ltilec-runtime"], check=True)
        loops = ctypes.CDLL(f"{folder}/launch_c.so")
    loops.tilec_module_load.restype = loops.tilec_module_kernel.restype = c_void_p
    loops.time_runtime.restype = loops.time_bare.restype = c_double
    return driver, loops


def succeed(result):
    if result:
        raise RuntimeError(f"CUDA error {result}")


def load(loops, ptx, error):
    module = c_void_p(loops.tilec_module_load(ptx, c_size_t(len(ptx)), error))
    if not module or not loops.tilec_module_prepare(module, error) & 0xFF:
        raise RuntimeError(error.value.decode())
    return c_void_p(loops.tilec_module_kernel(module, 0))


def measure(case, quick, extras, rounds, calls=CALLS):
    source, side, sets, (input_word, output_word, output_words) = case
    driver, loops = open_libraries()
    capability = [c_int(), c_int()]
    succeed(driver.cuInit(0))
    for part, attribute in zip(capability, [75, 76], strict=True):
        succeed(driver.cuDeviceGetAttribute(byref(part), attribute, 0))
    arch = "sm_90a" if [part.value for part in capability] == [9, 0] else "sm_80"
    ptx = subprocess.check_output([BUILD / "bin/tilec", EXAMPLES / source, f"--arch={arch}"])

    error = ctypes.create_string_buffer(2048)
    kernel = load(loops, ptx, error)
    with mock.patch.dict(os.environ, TILEC_CUDA_DRIVER=loops._name):
        spied = load(loops, ptx, error)
    work = Work(side=side, sets=sets)
    contenders = {
        "tilec": partial(loops.time_runtime, kernel, byref(work), calls, error),
        "cuLaunchKernel": partial(loops.time_bare, spied, byref(work), calls, error, None),
        "...Ex": partial(loops.time_bare, spied, byref(work), calls, error, driver.cuLaunchKernelEx),
    }

    def fill(index, word):
        succeed(driver.cuMemsetD32Async(c_uint64(work.addresses[index]), word, c_size_t(BUFFER_WORDS), None))

    def run(name):
        microseconds = contenders[name]()
        if microseconds < 0:
            raise RuntimeError(error.value.decode())
        succeed(driver.cuCtxSynchronize())
        return microseconds

    for index in range(3):
        succeed(driver.cuMemAlloc_v2(byref(work.addresses, 8 * index), c_size_t(4 * BUFFER_WORDS)))
        fill(index, input_word)
    for name in contenders:
        fill(2, 0)
        work.turn, got = 0, np.zeros(output_words, np.uint32)
        run(name)
        succeed(driver.cuMemcpyDtoH_v2(c_void_p(got.ctypes.data), c_uint64(work.addresses[2]), c_size_t(got.nbytes)))
        if (got != output_word).any():
            raise ValueError(f"{name} gave a wrong result")

    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            times[name].append(run(name))
    for address in work.addresses:
        succeed(driver.cuMemFree_v2(c_uint64(address)))
    return summarize(times)


def add(sets):
    """1 + 1 = 2, in f32."""
    return "vector_add.tile", 4096, sets, (0x3F800000, 0x40000000, 4096)


def matmul(sets):
    """64 products of ones add up to 64, in pairs of bf16."""
    return "matmul.tile", 64, sets, (0x3F803F80, 0x42804280, 64 * 64 // 2)


SUITES = {
    "launch-c": {
        "plain": partial(add, sets=1),
        "plain, changing tensors": partial(add, sets=MANY_SETS),
        "TMA": partial(matmul, sets=1),
        "TMA, changing tensors": partial(matmul, sets=MANY_SETS),
    }
}
