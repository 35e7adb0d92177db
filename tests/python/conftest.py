"""The package, arrays on a stand-in driver, and as much of DLPack and PyTorch as the package uses."""

import ctypes
import importlib
import sys
import types
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def import_afresh(build):
    if not (build / "python/tilec/_native.abi3.so").exists():
        pytest.skip("this build has no Python package")

    def run(monkeypatch, cache):
        monkeypatch.syspath_prepend(build / "python")
        monkeypatch.setenv("PYTHONPATH", str(build / "python"))
        monkeypatch.setenv("TILEC_CACHE_DIR", str(cache))
        for name in [name for name in sys.modules if name.partition(".")[0] == "tilec"]:
            monkeypatch.delitem(sys.modules, name)
        return importlib.import_module("tilec")

    return run


@pytest.fixture
def package(import_afresh, monkeypatch, tmp_path):
    """A fresh import of `tilec`, with empty caches."""
    return import_afresh(monkeypatch, tmp_path / "cache")


@pytest.fixture
def path():
    """The kernels of these tests."""
    return Path(__file__).with_name("kernels.tile")


@pytest.fixture
def compilations(package, monkeypatch):
    """The flags of each compilation to PTX so far."""
    seen = []
    real = package._native.compile

    def record(instance, flags, *arguments):
        if arguments:
            seen.append(flags)
        return real(instance, flags, *arguments)

    monkeypatch.setattr(package._native, "compile", record)
    return seen


class Array:
    """A view of a NumPy array that owns its memory, mirrored on the device."""

    def __init__(self, driver, view, **interface):
        self.driver, self.view = driver, view
        self.whole = view if view.base is None else view.base
        self.base = ctypes.c_uint64()
        self.size = ctypes.c_size_t(self.whole.nbytes)
        self.host = ctypes.c_void_p(self.whole.ctypes.data)
        if self.whole.nbytes:
            assert driver.cuMemAlloc_v2(ctypes.byref(self.base), self.size) == 0
            assert driver.cuMemcpyHtoD_v2(self.base, self.host, self.size) == 0
        self.address = self.base.value + view.ctypes.data - self.whole.ctypes.data
        self.__cuda_array_interface__ = view.__array_interface__ | {"data": (self.address, False)} | interface

    def fetch(self):
        assert self.driver.cuCtxSynchronize() == 0
        assert not self.whole.nbytes or self.driver.cuMemcpyDtoH_v2(self.host, self.base, self.size) == 0
        return self.view.copy()


def open_driver(library, monkeypatch):
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(library))
    driver = ctypes.CDLL(str(library))
    context = ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    driver.array = lambda view, **interface: Array(driver, view, **interface)
    return driver


@pytest.fixture
def simulated(simulator, monkeypatch):
    """The simulator as the driver. `simulated.array(x)` puts an array on it."""
    return open_driver(simulator, monkeypatch)


@pytest.fixture
def recorded(build, monkeypatch):
    """The recording driver of the runtime's tests, on which GPU n has the context n + 1."""
    driver = open_driver(build / "lib/libtilec-mock-driver.so", monkeypatch)
    driver.mock_log.restype = ctypes.c_char_p
    driver.log = lambda: driver.mock_log().decode()
    return driver


class DlTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    ]


class DlVersioned(ctypes.Structure):
    _fields_ = [("head", ctypes.c_uint64 * 4), ("tensor", DlTensor)]  # version, manager, deleter, flags


def describe(array, device):
    """Negative strides come out as CuPy gives them."""
    view, axes = array.view, ctypes.c_int64 * array.view.ndim
    dtype = "iuf..c".index(view.dtype.kind), 8 * view.itemsize, 1, 0
    strides = None if view.flags.c_contiguous else axes(*(stride % 2**64 // view.itemsize for stride in view.strides))
    place = (2, device) if device >= 0 else (1, 0)
    return DlTensor(
        array.base.value, place, view.ndim, dtype, axes(*view.shape), strides, array.address - array.base.value
    )


def capsule(structure, name):
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    return signature(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(structure), name, None)


class OldProducer:
    """An array that has only DLPack, as it was before 1.0."""

    def __init__(self, array, read_only=False):
        self.array, self.versioned = array, DlVersioned((1, 0, 0, read_only), describe(array, 0))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        return capsule(self.versioned.tensor, b"dltensor")


class Producer(OldProducer):
    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        return capsule(self.versioned, b"dltensor_versioned")


@pytest.fixture
def producers():
    return OldProducer, Producer


def add_exchange_api(torch):
    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(DlTensor))
    def view(tensor, described):
        described[0] = tensor.described = describe(tensor.array, tensor.index)
        return 0

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_uint64))
    def current_stream(kind, device, stream):
        stream[0] = torch.streams.get(device, 0)
        return 0

    functions = [ctypes.cast(function, ctypes.c_void_p).value for function in (view, current_stream)]
    torch.kept = view, current_stream, (ctypes.c_uint64 * 7)(1, 0, 0, 0, 0, *functions)
    torch.Tensor.__dlpack_c_exchange_api__ = capsule(torch.kept[-1], b"dlpack_exchange_api")


class Tensor:
    __dlpack__ = None  # which marks it as an array, and is never called

    def __init__(self, array, index):
        self.array, self.index = array, index
        self.shape, self.dtype = array.view.shape, f"torch.{array.view.dtype}"
        self.is_cuda, self.device = index >= 0, f"cuda:{index}" if index >= 0 else "cpu"

    def stride(self):
        return tuple(stride // self.array.view.itemsize for stride in self.array.view.strides)

    def data_ptr(self):
        return self.array.address

    def get_device(self):
        return self.index

    def storage_offset(self):
        return (self.array.address - self.array.base.value) // self.array.view.itemsize

    def is_neg(self):
        return False


# The stand-in's tensors are nothing but memory.
PLAIN_MEMORY = types.SimpleNamespace(
    **dict.fromkeys(["needs_dispatcher", "why_unreadable", "note_writes"], lambda _: None),
    guards=lambda _: (),
    conditions=lambda _: (),
)


@pytest.fixture
def fake_torch(monkeypatch):
    """Installs a stand-in for PyTorch on the given driver. Its dtypes are strings."""

    def install(driver, has_exchange_api=True):
        torch = types.SimpleNamespace(_C=None, device=lambda kind, index: index, streams={}, current=0)
        torch.Tensor = type("Tensor", (Tensor,), {})
        torch.nn = types.SimpleNamespace(Parameter=None)
        if has_exchange_api:
            add_exchange_api(torch)
        vars(torch).update({name: f"torch.{name}" for name in ("float16", "float32", "float64", "uint64")})
        torch.put = lambda view, device=0: torch.Tensor(driver.array(view), device)
        torch.empty = lambda shape, dtype, device: torch.put(np.full(shape, 77, dtype.removeprefix("torch.")), device)
        torch.cuda = types.SimpleNamespace(
            is_available=lambda: True,
            current_device=lambda: torch.current,
            current_stream=lambda device: types.SimpleNamespace(cuda_stream=torch.streams.get(device, 0)),
        )
        monkeypatch.setitem(sys.modules, "torch", torch)
        monkeypatch.setitem(sys.modules, "tilec._torch.state", PLAIN_MEMORY)
        return torch

    return install


@pytest.fixture
def real_torch(monkeypatch):
    monkeypatch.delenv("TILEC_CUDA_DRIVER", raising=False)
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def slow_calls(package, monkeypatch):
    """The kernel's name for each call that reached Python."""
    seen, real = [], package.Kernel._call
    monkeypatch.setattr(package.Kernel, "_call", lambda self, *call: seen.append(self.name) or real(self, *call))
    return seen


@pytest.fixture
def squares(package, path):
    return package.load(path.with_name("square.tile"))
