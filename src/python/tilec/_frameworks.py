"""What DLPack leaves to each framework: its current stream, and how it allocates.

A caller that passes a framework's tensors has imported it already, so this only looks in `sys.modules`.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from ._errors import LaunchError
from ._types import DTYPE_NAMES, TYPES

HOST = -1  # in place of a GPU's ordinal


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return tuple(strides)


class Framework:
    array_class: str
    is_immutable = False

    def __init__(self, module: Any) -> None:
        self.module = module

    def stream(self, device: int) -> int | None:
        """The stream that it queues work on now, or None if it does not tell."""
        return None

    def dtype(self, name: str) -> Any:
        return self.module.dtype(name)

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Callable[[], Any]:
        raise NotImplementedError

    def allocator(self, parameter: str, element: int, shape: tuple[int, ...], device: int) -> Callable[[], Any]:
        """A function that makes a new row-major tensor each time."""
        try:
            dtype = self.dtype(DTYPE_NAMES[element])
        except (AttributeError, TypeError):
            name = type(self).__name__
            raise LaunchError(f"this {name} has no dtype for '{parameter}', which holds {TYPES[element][0]}") from None
        return self.empty(shape, dtype, device)

    def list_allocator(
        self, parameter: str, element: int, shapes: list[tuple[int, ...]], device: int
    ) -> Callable[[], Any]:
        return lambda: [self.allocator(parameter, element, shape, device)() for shape in shapes]


class PyTorch(Framework):
    array_class = "Tensor"

    @functools.cached_property
    def state(self) -> Any:
        return importlib.import_module("._torch.state", __package__)

    def stream(self, device: int) -> int:
        if hasattr(self.module._C, "_cuda_getCurrentRawStream"):  # several times cheaper than making a Stream
            return int(self.module._C._cuda_getCurrentRawStream(device))
        return int(self.module.cuda.current_stream(device).cuda_stream)

    def dtype(self, name: str) -> Any:
        return getattr(self.module, name)

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Callable[[], Any]:
        """Inductor's allocator skips PyTorch's dispatcher, which costs as much as a launch. It takes the current
        device, so a shortcut that finds its result on another one declines."""
        guards = getattr(getattr(self.module._C, "_dynamo", None), "guards", None)
        direct = getattr(guards, "_empty_strided_cuda", None)
        if direct and device != HOST and device == self.module.cuda.current_device():
            return functools.partial(direct, shape, row_major(shape), dtype)
        place = self.module.device("cpu") if device == HOST else self.module.device("cuda", device)
        return functools.partial(self.module.empty, shape, dtype=dtype, device=place)


class CuPy(Framework):
    array_class = "ndarray"

    def stream(self, device: int) -> int:
        return int(self.module.cuda.get_current_stream(device).ptr)

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Callable[[], Any]:
        def allocate() -> Any:
            with self.module.cuda.Device(device):
                return self.module.empty(shape, dtype)

        return allocate


class JAX(Framework):
    array_class = "Array"
    is_immutable = True

    def dtype(self, name: str) -> Any:
        return self.module.numpy.dtype(name)

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Callable[[], Any]:
        """The kernel writes the array before anything else has seen it."""
        devices = self.module.local_devices(backend="cpu" if device == HOST else "cuda")
        place = next((each for each in devices if each.local_hardware_id == device), devices[0])
        return functools.partial(self.module.numpy.zeros, shape, dtype, device=place)


class NumPy(Framework):
    array_class = "ndarray"

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Callable[[], Any]:
        return functools.partial(self.module.empty, shape, dtype)


FRAMEWORKS = {"torch": PyTorch, "cupy": CuPy, "jax": JAX, "numpy": NumPy}


@functools.lru_cache(maxsize=64)
def framework_of(kind: type) -> Framework | None:
    for name, framework in FRAMEWORKS.items():
        module = sys.modules.get(name)
        if module and issubclass(kind, getattr(module, framework.array_class)):
            return framework(module)
    return None


@functools.lru_cache(maxsize=64)
def exchange_api(kind: type) -> object:
    """The capsule through which the extension may read this class of tensors, or None.

    A class that overrides `__torch_dispatch__` inherits the capsule, but may have no memory to describe.
    """
    if any("__torch_dispatch__" in vars(base) for base in kind.__mro__ if base.__module__ != "torch"):
        return None
    return getattr(kind, "__dlpack_c_exchange_api__", None)
