"""Flattens a launch's arguments. This runs on every launch that has no template, so it asks as little as it can.

A form is a tuple that starts with one of the tags below, or the type of a run-time number. Launches with equal forms
differ only in those numbers and in their tensors' addresses.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from .._errors import LaunchError
from .._frameworks import HOST, exchange_api
from .._tensors import Reader
from .._types import TYPES

ARRAY = "array"  # type, shape, strides, address % 16, the first array with that address, whether it is read-only
CONSTANT = "constant"  # type, and value; a float's is in hexadecimal, so that -0 and NaN compare as they should
GROUP = "group"  # the type of a tuple, list or dataclass, and its items' forms

Form = Any
NUMBERS = bool, int, float

# The number of each dtype of PyTorch's that a Reader has seen, and the C exchange API of each class of plain tensors.
torch_types: dict[object, int] = {}
torch_classes: dict[type, object] = {}


class ArgumentError(Exception):
    """Gathers its argument's place on the way out."""

    def __init__(self, kind: type[Exception], reason: str) -> None:
        self.kind, self.reason, self.place = kind, reason, ""


def item_annotations(annotation: Any, count: int) -> Sequence[Any]:
    if annotation.KIND == "leaf":
        return [annotation] * count
    items: Sequence[Any] = [annotation.each] * count if annotation.KIND == "homogeneous_tuple" else annotation.items
    if len(items) != count:
        reason = f"Received a tuple of length {count} for a parameter annotated as a tuple of length {len(items)}"
        raise ArgumentError(TypeError, reason)
    return items


class Call:
    __slots__ = "addresses", "device", "forms", "kept_alive", "values"

    def __init__(self, kernel: Any, arguments: tuple[Any, ...]) -> None:
        self.values: list[Any] = []  # each tensor, list and run-time number, as the extension takes it
        self.addresses: list[int] = []
        self.device: int | None = None
        self.kept_alive: list[object] = []
        annotations = kernel._annotated_function.parameter_annotations
        if len(arguments) != len(annotations):
            wanted = f"{len(annotations)} argument{'s' * (len(annotations) != 1)}"
            given = f"{len(arguments)} {'was' if len(arguments) == 1 else 'were'}"
            raise TypeError(f"Kernel expects {wanted} but {given} given")
        try:
            self.forms = self.read_items(arguments, annotations, "kernel argument #{}")
        except ArgumentError as error:
            raise error.kind(f"Invalid {error.place}: {error.reason}") from None

    def read_items(self, items: Sequence[Any], annotations: Sequence[Any], place: str) -> tuple[Form, ...]:
        forms: list[Form] = []
        try:
            for value, annotation in zip(items, annotations, strict=True):
                kind = type(value)
                if annotation.KIND != "leaf" or not (kind in torch_classes or kind in NUMBERS):
                    forms.append(self.read_other(value, annotation))
                elif annotation.constant:
                    forms.append(constant_form(value))
                elif kind in NUMBERS:
                    self.values.append(value)
                    forms.append(kind)
                else:
                    forms.append(self.read_torch(value))
        except ArgumentError as error:
            error.place += " of " * bool(error.place) + place.format(len(forms))
            raise
        return tuple(forms)

    def read_other(self, value: Any, annotation: Any) -> Form:
        kind = type(value)
        if kind is tuple:
            return GROUP, kind, self.read_items(value, item_annotations(annotation, len(value)), "item #{}")
        if isinstance(value, tuple):
            raise ArgumentError(
                TypeError, f"'{kind.__name__}' is a subclass of 'tuple'. Only plain tuples are accepted."
            )
        if annotation.KIND != "leaf":
            raise ArgumentError(TypeError, "Received a non-tuple argument for a parameter annotated as a tuple")
        if dataclasses.is_dataclass(kind):
            fields = [getattr(value, field.name) for field in dataclasses.fields(kind)]
            return GROUP, kind, self.read_items(fields, [annotation] * len(fields), "field #{}")
        if annotation.constant:
            return constant_form(value)
        if kind is list:
            first = len(self.values)
            forms = self.read_items(value, [annotation] * len(value), "item #{}")
            self.values[first:] = [self.values[first:]]
            return GROUP, kind, forms
        if number := next((each for each in NUMBERS if isinstance(value, each)), None):
            self.values.append(number(value))
            return number
        if not hasattr(value, "__dlpack__") and not hasattr(value, "__cuda_array_interface__"):
            reason = f"Objects of type '{kind.__name__}' are only accepted for parameters annotated as Constant."
            raise ArgumentError(TypeError, reason)
        return self.read_array(value)

    def read_torch(self, tensor: Any) -> Form:
        element = torch_types.get(tensor.dtype)
        if element is None or not tensor.is_cuda or tensor.is_neg():
            return self.read_array(tensor)
        if (address := tensor.data_ptr()) == tensor.storage_offset() * TYPES[element][1]:  # it has no memory
            return self.read_array(tensor)
        return self.add_array((element, tensor.shape, tensor.stride(), address), tensor.get_device(), False)

    def read_array(self, array: Any) -> Form:
        reader, has_axes = Reader(), getattr(array, "shape", None) != ()
        try:
            tensor: Any = reader.read(len(self.values) + 1, array if has_axes else array.reshape(1))
        except LaunchError as error:
            raise ArgumentError(LaunchError, "it " + str(error).split(" ", 2)[2]) from None
        self.kept_alive += reader.capsules
        torch = sys.modules.get("torch")
        if torch and type(array) in (torch.Tensor, torch.nn.Parameter):
            torch_classes[type(array)] = exchange_api(array.__class__)
            torch_types[array.dtype] = tensor[0]
        tensor = tensor if has_axes else (tensor[0], (), (), tensor[3])
        return self.add_array(tensor, reader.device, bool(reader.read_only))

    def add_array(self, tensor: Any, device: int | None, read_only: bool) -> Form:
        if device != self.device and device is not None:
            if self.device is not None:
                here, there = ("the CPU" if each == HOST else f"GPU {each}" for each in (device, self.device))
                raise ArgumentError(LaunchError, f"it is on {here}, but an earlier array is on {there}")
            self.device = device
        element, shape, strides, address = tensor
        self.values.append(tensor)
        self.addresses.append(address)
        return ARRAY, element, shape, strides, address % 16, self.addresses.index(address), read_only


def constant_form(value: Any) -> Form:
    if isinstance(value, float):
        return CONSTANT, float, value.hex()
    if hasattr(value, "__dlpack__") and not isinstance(value, type) or type(value).__hash__ is None:
        raise ArgumentError(TypeError, f"Could not interpret object of type '{type(value).__name__}' as a constant.")
    return CONSTANT, type(value), value
