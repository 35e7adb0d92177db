"""Reads the arguments of one call: numbers, and tensors through DLPack or an array interface."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._devices import driver
from ._errors import LaunchError
from ._frameworks import HOST, Framework, NumPy, PyTorch, framework_of, row_major
from ._types import TYPE_BY_CODE, TYPES, dtype_number

if TYPE_CHECKING:
    from ._native import _Argument, _Tensor
    from ._source import Source

Label = str | int  # an argument's keyword, or its position from 1

LEGACY_STREAM = 1  # the array interface's name for the default stream, which is 0 here
NO_STREAM = -1  # asks a DLPack producer not to synchronise
DLPACK_CPU, DLPACK_CUDA, DLPACK_CUDA_MANAGED = 1, 2, 13

torch_type = functools.cache(dtype_number)


class Reader:
    """Turns objects into the extension's arguments, and notes where they live."""

    def __init__(self) -> None:
        self.device: int | None = None
        self.frameworks: list[Framework | None] = []  # of each tensor
        self.streams: list[int] = []  # on which the tensors are being produced, the preferred one first
        self.must_finish = False  # since some producer's later work follows no stream that it names
        self.read_only: list[Label] = []
        self.capsules: list[object] = []  # which keep exported tensors alive

    def read_all(self, objects: dict[Label, Any]) -> dict[Label, _Argument]:
        return {label: self.read(label, value) for label, value in objects.items()}

    def read(self, label: Label, value: Any) -> _Argument:
        if value is None or isinstance(value, (int, float)):
            return value
        if isinstance(value, (list, tuple)):
            return self.read_list(label, value)
        framework = framework_of(value.__class__)
        if isinstance(framework, PyTorch):
            tensor = self.read_torch(label, value, framework)
        elif getattr(value, "shape", None) == () and isinstance(number := value.item(), (int, float)):
            return number
        elif isinstance(framework, NumPy):  # whose DLPack knows no bfloat16
            tensor = self.read_interface(label, value, value.__array_interface__)
            self.place(label, HOST)
        elif hasattr(value, "__dlpack__"):
            tensor = self.read_dlpack(label, value, framework)
        elif hasattr(value, "__cuda_array_interface__"):
            tensor = self.read_interface(label, value, value.__cuda_array_interface__)
            if tensor[3]:
                self.place(label, _native.device_of(driver(), tensor[3]))
        else:
            may_hold_tensors = isinstance(value, Iterable) and not isinstance(value, str | bytes | dict)
            hint = "; for a list of tensors, pass list(...)" if may_hold_tensors else ""
            raise TypeError(f"argument {label!r} must be a tensor or a number, not {type(value).__name__}{hint}")
        self.frameworks.append(framework)
        return tensor

    def read_list(self, label: Label, values: Sequence[Any]) -> list[Any]:
        """Of tensors, or of the values of an extent."""
        read_only = len(self.read_only)
        items = [self.read(f"{label}[{i}]", value) for i, value in enumerate(values)]
        if not all(isinstance(item, tuple) for item in items) and not all(isinstance(item, int) for item in items):
            i = next(i for i, item in enumerate(items) if not isinstance(item, tuple))
            raise TypeError(f"item {i} of argument {label!r} must be a tensor, not {type(values[i]).__name__}")
        if len(self.read_only) > read_only:
            self.read_only.append(label)
        return items

    def read_torch(self, label: Label, tensor: Any, torch: PyTorch) -> _Tensor:
        """Its `__dlpack__` refuses a tensor that has a gradient, and is slow."""
        if not tensor.is_cuda and str(tensor.device) != "cpu":
            raise LaunchError(f"argument {label!r} is on {tensor.device}, but must be on a CUDA device or the CPU")
        if fault := torch.state.why_unreadable(tensor):
            raise LaunchError(f"argument {label!r} {fault}")
        element = torch_type(tensor.dtype)
        if element is None:
            raise LaunchError(f"argument {label!r} holds {tensor.dtype}, which tilec has no type for")
        device = tensor.get_device() if tensor.is_cuda else HOST
        self.place(label, device)
        if device != HOST:
            self.streams.insert(0, torch.stream(device))
        return element, tensor.shape, tensor.stride(), tensor.data_ptr()

    def read_dlpack(self, label: Label, array: Any, framework: Framework | None) -> _Tensor:
        kind, device = array.__dlpack_device__()
        if kind not in (DLPACK_CPU, DLPACK_CUDA, DLPACK_CUDA_MANAGED):
            raise LaunchError(f"argument {label!r} is on a device of DLPack's type {kind}, not CUDA's or the CPU")
        self.place(label, HOST if kind == DLPACK_CPU else device)
        own_stream = framework.stream(device) if framework else None
        self.streams.append(own_stream or 0)
        self.must_finish |= own_stream is None

        stream = None if own_stream is None else NO_STREAM
        try:
            capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = array.__dlpack__(stream=stream)
        self.capsules.append(capsule)
        described = _native.read_dlpack(capsule)
        if described is None:
            dtype, shape = getattr(array, "dtype", "?"), getattr(array, "shape", "?")
            raise LaunchError(f"argument {label!r} holds {dtype} in the shape {shape}, which tilec has no type for")
        tensor, read_only = described
        if read_only or (framework and framework.is_immutable):
            self.read_only.append(label)
        return tensor

    def read_interface(self, label: Label, array: Any, interface: dict[str, Any]) -> _Tensor:
        code = interface["typestr"]
        element = TYPE_BY_CODE.get(code[1:], dtype_number(getattr(array, "dtype", None)))
        if element is None or code[0] == ">":
            raise LaunchError(f"argument {label!r} holds '{code}', which tilec has no type for")
        if interface.get("mask") is not None or hasattr(array, "mask"):
            raise LaunchError(f"argument {label!r} is a masked array")

        address, read_only = interface["data"]
        if read_only:
            self.read_only.append(label)
        if stream := interface.get("stream"):
            self.streams.append(0 if stream == LEGACY_STREAM else stream)
        shape = tuple(interface["shape"])
        return element, shape, element_strides(label, shape, interface.get("strides"), TYPES[element][1]), address

    def place(self, label: Label, device: int) -> None:
        if self.device is not None and self.device != device:
            here, there = ("the CPU" if each == HOST else f"GPU {each}" for each in (device, self.device))
            raise LaunchError(f"argument {label!r} is on {here}, but an earlier one is on {there}")
        self.device = device

    def allocating_framework(self, parameter: str) -> Framework:
        """The first tensor's that is known, or else PyTorch."""
        known = next(filter(None, self.frameworks), None)
        try:
            return known or PyTorch(importlib.import_module("torch"))
        except ImportError as error:
            raise LaunchError(f"allocating '{parameter}' needs PyTorch ({error}); pass {parameter}=...") from error

    def ordinal(self, source: Source) -> int:
        """The tensors' device. Without one, PyTorch's current device, or else the first."""
        if self.device is None and source.is_simulated:
            self.device = HOST
        if self.device is None:
            torch = sys.modules.get("torch")
            self.device = torch.cuda.current_device() if torch and torch.cuda.is_available() else 0
        return self.device

    def has_one_framework(self) -> bool:
        """Whether the tensors are all of one framework, which orders its work on a stream that it names."""
        kinds = {type(framework) for framework in self.frameworks}
        return len(kinds) == 1 and self.frameworks[0] is not None and not self.must_finish


def flattened(values: Iterable[Any]) -> list[Any]:
    """The values, with each list's items in its place."""
    return [item for value in values for item in (value if isinstance(value, (list, tuple)) else (value,))]


def torch_state(values: Iterable[Any]) -> tuple[Any, list[Any]]:
    """The module `_torch.state` and PyTorch's tensors among the values, or None if there are none."""
    tensors = [value for value in flattened(values) if isinstance(framework_of(value.__class__), PyTorch)]
    return getattr(framework_of(tensors[0].__class__), "state", None) if tensors else None, tensors


def element_strides(label: Label, shape: tuple[int, ...], in_bytes: Any, size: int) -> tuple[int, ...]:
    """The array interface counts bytes, and gives None for row-major."""
    if in_bytes is None:
        return row_major(shape)
    if any(extent > 1 and stride % size for extent, stride in zip(shape, in_bytes, strict=True)):
        raise LaunchError(f"argument {label!r} has strides of {in_bytes} bytes, but its elements take {size}")
    return tuple(stride // size for stride in in_bytes)
