"""A `gpu` that runs PTX on the simulator through ctypes, once ptxas (where it is installed) has accepted it."""

import ctypes as c
import functools
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

PTXAS = shutil.which("ptxas", path=os.pathsep.join([os.environ["PATH"], "/usr/local/cuda/bin", ".deps/cuda/bin"]))
HEADER = ".version 8.8\n.target {}\n.address_size 64\n.extern .shared .align 1024 .b8 smem[];\n"
# Every kernel starts with its pointers in %a0, %a1, ..., and with these.
PROLOGUE = """
.reg .pred %p<16>, %first; .reg .b16 %h<16>; .reg .b32 %r<64>, %t, %w, %lane, %s; .reg .b64 %d<16>, %a<8>;
mov.u32 %t, %tid.x; shr.u32 %w, %t, 5; and.b32 %lane, %t, 31; mov.u32 %s, smem; setp.eq.u32 %first, %t, 0;
"""
MAP_TYPES = {"uint8": 0, "int8": 0, "uint16": 1, "uint32": 2, "int32": 3, "float16": 6, "float32": 7}


class Fault(Exception):
    """A call to the driver failed. The text is the error's name, and what the simulator printed."""


class Attribute(c.Structure):
    _fields_ = [("id", c.c_uint64), ("value", c.c_uint * 16)]


class Config(c.Structure):
    _fields_ = [
        ("shape", c.c_uint * 7),
        ("stream", c.c_void_p),
        ("attributes", c.POINTER(Attribute)),
        ("count", c.c_uint),
    ]


class Tiled:
    """An array to be passed as a tensor map. `box` is in the array's own order of axes, and `swizzle` in bytes."""

    def __init__(self, array, box, swizzle=0, shape=None):
        self.array, self.box, self.swizzle, self.shape = array, box, swizzle, shape or array.shape


@functools.cache
def assemble(ptx):
    arch = re.search(r"\.target (\w+)", ptx)[1]
    done = subprocess.run(
        [PTXAS, f"-arch={arch}", "-O1", "-o", os.devnull, "-ias", ptx], capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()


class Gpu:
    Fault = Fault
    Tiled = Tiled
    target = "sm_90a"

    def __init__(self, path, capfd, monkeypatch):
        self.library, self.capfd, self.monkeypatch = c.CDLL(str(path)), capfd, monkeypatch
        self.allocations = []
        for name in [name for name in os.environ if name.startswith("TILEC_SIM_")]:
            monkeypatch.delenv(name)
        self.set()
        context = c.c_void_p()
        self.call("cuDevicePrimaryCtxRetain", c.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        if result := getattr(self.library, name)(*arguments):
            text = c.c_char_p()
            self.library.cuGetErrorName(result, c.byref(text))
            raise Fault(f"{text.value.decode()}\n{self.capfd.readouterr().err}")

    def set(self, **settings):
        for name, value in settings.items():
            self.monkeypatch.setenv(f"TILEC_SIM_{name.upper()}", str(value))
        self.call("cuInit", 0)

    def upload(self, array):
        address = c.c_uint64()
        self.call("cuMemAlloc_v2", c.byref(address), c.c_size_t(array.nbytes))
        self.call("cuMemcpyHtoD_v2", address, c.c_void_p(array.ctypes.data), c.c_size_t(array.nbytes))
        self.allocations.append(address)
        return address

    def download(self, array, address):
        self.call("cuMemcpyDtoH_v2", c.c_void_p(array.ctypes.data), address, c.c_size_t(array.nbytes))

    def encode(self, tiled, address):
        room = (c.c_char * 192)()
        encoded = (c.c_char * 128).from_buffer(room, -c.addressof(room) % 64)
        array, rank = tiled.array, tiled.array.ndim
        extents, strides = (c.c_uint64 * rank)(*tiled.shape[::-1]), (c.c_uint64 * rank)(*array.strides[-2::-1])
        box, steps = (c.c_uint * rank)(*tiled.box[::-1]), (c.c_uint * rank)(*[1] * rank)
        swizzle = [0, 32, 64, 128].index(tiled.swizzle)
        kind = MAP_TYPES[array.dtype.name]
        self.call(
            "cuTensorMapEncodeTiled", encoded, kind, rank, address, extents, strides, box, steps, 0, swizzle, 0, 0
        )
        return encoded

    def load(self, ptx, legal=True):
        """The module's kernel `k`."""
        if legal and PTXAS:
            assemble(ptx)
        module, kernel = c.c_void_p(), c.c_void_p()
        self.call("cuModuleLoadData", c.byref(module), ptx.encode())
        self.call("cuModuleGetFunction", c.byref(kernel), module, b"k")
        return kernel

    def launch(self, kernel, arguments, threads=32, blocks=1, shared=4096, cluster=1, dependent=False):
        attributes = (Attribute * 2)(Attribute(4, (cluster, 1, 1)), Attribute(6, (dependent,)))
        config = Config((blocks, 1, 1, threads, 1, 1, shared), None, attributes, 2)
        pointers = (c.c_void_p * len(arguments))(*map(c.addressof, arguments))
        self.call("cuFuncSetAttribute", kernel, 8, shared)
        self.call("cuLaunchKernelEx", c.byref(config), kernel, pointers, None)

    def kernel(self, body, *arguments, before="", directives="", legal=True):
        """Wraps statements in a kernel whose parameters suit the arguments."""
        parameters, loads = [], ""
        for i, argument in enumerate(arguments):
            tiled = isinstance(argument, Tiled)
            parameters.append(f".param .align 64 .b8 a{i}[128]" if tiled else f".param .u64 a{i}")
            loads += f"cvta.param.u64 %a{i}, a{i};" if tiled else f"ld.param.u64 %a{i}, [a{i}];"
        entry = f".visible .entry k({', '.join(parameters)}) {directives}"
        return self.load(f"{HEADER.format(self.target)}{before}\n{entry}\n{{{PROLOGUE}{loads}\n{body}\n}}\n", legal)

    def run_kernel(self, kernel, *arguments, **shape):
        """Launches on copies of arrays, and copies them back."""
        arrays = [getattr(argument, "array", argument) for argument in arguments]
        addresses = [self.upload(array) for array in arrays]
        pairs = zip(arguments, addresses, strict=True)
        self.launch(kernel, [self.encode(x, at) if isinstance(x, Tiled) else at for x, at in pairs], **shape)
        for array, address in zip(arrays, addresses, strict=True):
            self.download(array, address)

    def run(self, body, *arguments, before="", directives="", legal=True, **shape):
        kernel = self.kernel(body, *arguments, before=before, directives=directives, legal=legal)
        self.run_kernel(kernel, *arguments, **shape)

    def fails(self, message, *arguments, **options):
        """Runs a kernel that must fail with a message that matches, and returns the message."""
        with pytest.raises(Fault, match=message) as caught:
            self.run(*arguments, **options)
        return str(caught.value)


@pytest.fixture
def gpu(simulator, capfd, monkeypatch):
    device = Gpu(simulator, capfd, monkeypatch)
    yield device
    for address in device.allocations:
        device.call("cuMemFree_v2", address)


@pytest.fixture(params=["earliest", "latest", 1, 2])
def scheduled(gpu, request):
    """The `gpu`, under each kind of schedule."""
    gpu.set(schedule=request.param)
    return gpu


@pytest.fixture
def rng():
    return np.random.default_rng(1)
