"""Reads the arguments of one call: numbers, PyTorch tensors, and objects with __cuda_array_interface__.

PyTorch is imported only to allocate. A caller that passes its tensors has imported it already.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import LaunchError

if TYPE_CHECKING:
    from ._native import _Argument, _Tensor

# Each element type's name in PyTorch and NumPy, and its code in the array interface.
FOREIGN_TYPES = {
    "bool": ("bool", "b1"),
    "i8": ("int8", "i1"),
    "i16": ("int16", "i2"),
    "i32": ("int32", "i4"),
    "i64": ("int64", "i8"),
    "u8": ("uint8", "u1"),
    "u16": ("uint16", "u2"),
    "u32": ("uint32", "u4"),
    "u64": ("uint64", "u8"),
    "f16": ("float16", "f2"),
    "bf16": ("bfloat16", None),
    "f32": ("float32", "f4"),
    "f64": ("float64", "f8"),
    "e4m3": ("float8_e4m3fn", None),
    "e5m2": ("float8_e5m2", None),
}
TYPES = _native.types()
TYPE_BY_DTYPE = {FOREIGN_TYPES[name][0]: number for number, (name, _) in enumerate(TYPES)}
TYPE_BY_CODE = {FOREIGN_TYPES[name][1]: number for number, (name, _) in enumerate(TYPES)}

# The array interface names the default stream 1, and PyTorch names it 0.
LEGACY_STREAM = 1


def dtype_number(dtype: object) -> int | None:
    """The number of a PyTorch or NumPy dtype, or of a NumPy scalar class."""
    return TYPE_BY_DTYPE.get(dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch."))


def type_named(dtype: object) -> str | None:
    """The language's name for a dtype."""
    number = dtype_number(dtype)
    return None if number is None else TYPES[number][0]


class Torch:
    """What a call needs of PyTorch, looked up once."""

    def __init__(self, torch: Any) -> None:
        self.module = torch
        self.dtypes = {number: getattr(torch, name) for name, number in TYPE_BY_DTYPE.items() if hasattr(torch, name)}
        self.numbers = {dtype: number for number, dtype in self.dtypes.items()}
        # The private function is several times cheaper than making a Stream object.
        self.stream: Callable[[int], int] = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
        )

    def empty(self, name: str, element: int, shape: list[int], device: int) -> Any:
        if element not in self.dtypes:
            raise LaunchError(f"this PyTorch has no dtype for '{name}', which holds {TYPES[element][0]}")
        return self.module.empty(shape, dtype=self.dtypes[element], device=self.module.device("cuda", device))


@functools.cache
def pytorch() -> Torch:
    return Torch(importlib.import_module("torch"))


driver = functools.cache(_native.open_driver)


class Reader:
    """Turns objects into the extension's arguments, and notes where they live."""

    __slots__ = ("device", "read_only", "streams", "torch")

    def __init__(self) -> None:
        self.device: int | None = None
        self.torch: Torch | None = None  # once a tensor is PyTorch's
        self.streams: tuple[int, ...] = ()  # on which the other tensors are being produced
        self.read_only: tuple[str | int, ...] = ()

    def read(self, label: str | int, value: Any) -> _Argument:
        """`label` is the argument's keyword, or its position from 1."""
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            return self.read_torch(label, value)
        if value is None or isinstance(value, (int, float)):
            return value
        if hasattr(value, "__cuda_array_interface__"):
            return self.read_interface(label, value)
        if getattr(value, "shape", None) == () and isinstance(number := value.item(), (int, float)):
            return number
        raise TypeError(f"argument {label!r} must be a CUDA tensor or a number, not {type(value).__name__}")

    def read_torch(self, label: str | int, tensor: Any) -> _Tensor:
        torch = self.torch = self.torch or pytorch()
        if not tensor.is_cuda:
            raise LaunchError(f"argument {label!r} is on {tensor.device}, but must be on a CUDA device")
        element = torch.numbers.get(tensor.dtype)
        if element is None:
            raise LaunchError(f"argument {label!r} holds {tensor.dtype}, which tilec has no type for")
        self.place(label, tensor.get_device())
        return element, tensor.shape, tensor.stride(), tensor.data_ptr()

    def read_interface(self, label: str | int, array: Any) -> _Tensor:
        interface = array.__cuda_array_interface__
        code = interface["typestr"]
        element = dtype_number(getattr(array, "dtype", None)) if code[1] == "V" else TYPE_BY_CODE.get(code[1:])
        if element is None or code[0] == ">":
            raise LaunchError(f"argument {label!r} holds '{code}', which tilec has no type for")
        if interface.get("mask") is not None:
            raise LaunchError(f"argument {label!r} is a masked array")

        address, read_only = interface["data"]
        if address:
            self.place(label, _native.device_of(driver(), address))
        if read_only:
            self.read_only += (label,)
        if stream := interface.get("stream"):
            self.streams += (0 if stream == LEGACY_STREAM else stream,)
        shape = tuple(interface["shape"])
        return element, shape, element_strides(label, shape, interface.get("strides"), TYPES[element][1]), address

    def place(self, label: str | int, device: int) -> None:
        if self.device not in (None, device):
            raise LaunchError(f"argument {label!r} is on GPU {device}, but an earlier one is on GPU {self.device}")
        self.device = device

    def use_torch(self, name: str) -> Torch:
        """PyTorch, for allocating the parameter of this name."""
        try:
            self.torch = self.torch or pytorch()
        except ImportError as error:
            raise LaunchError(f"allocating '{name}' needs PyTorch ({error}); pass it as {name}=...") from error
        return self.torch

    def ordinal(self) -> int:
        """The tensors' device. Without one, PyTorch's current device, or else the first."""
        if self.device is None:
            self.device = self.torch.module.cuda.current_device() if self.torch else 0
        return self.device

    def stream(self) -> int:
        """PyTorch's current stream if a tensor is PyTorch's, and otherwise the first that an array names."""
        if self.torch:
            return self.torch.stream(self.ordinal())
        return self.streams[0] if self.streams else 0


def element_strides(label: str | int, shape: tuple[int, ...], in_bytes: Any, size: int) -> tuple[int, ...]:
    """The array interface counts bytes, and gives None for row-major."""
    if in_bytes is None:
        strides = [1] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * shape[axis]
        return tuple(strides)
    if any(extent > 1 and stride % size for extent, stride in zip(shape, in_bytes, strict=True)):
        raise LaunchError(f"argument {label!r} has strides of {in_bytes} bytes, but its elements take {size}")
    return tuple(stride // size for stride in in_bytes)
