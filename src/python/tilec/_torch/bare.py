"""Calls a bare kernel through PyTorch's dispatcher, by an operator that is made for the form of the call.

torch.compile traces `call`, so that keeps to plain Python, and leaves the rest to a function whose result is constant.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from .._frameworks import row_major
from .._kernel import KERNELS, Kernel
from .._source import Knobs
from .operator import Operator
from .shapes import STAND_IN, element_of
from .signature import Signature, as_result, as_tuple

if TYPE_CHECKING:
    from .._binding import Given
    from .._native import _Argument
    from .._tensors import Label

    # Each argument's label, and its dtype and rank, or "list" and its first item's, or else "number", or None.
    Form = tuple[tuple[Label, Any], ...]

    # An operator's name, the labels of its arguments, and the label of each `out` tensor, or None if it is a result.
    Route = tuple[str, tuple[Label, ...], tuple[Label | None, ...]]

OPERATORS: dict[str, Operator] = {}
ROUTES: dict[tuple[str, Form, tuple[tuple[str, str], ...]], Route] = {}


def call(kernel: Kernel, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    named = {name: pin(value) if name in kernel._binder.knob_names else value for name, value in named.items()}
    objects, knobs = kernel._binder.split(positional, named)
    objects = {label: as_operand(label, value) for label, value in objects.items()}
    form = tuple([(label, kind_of(value)) for label, value in objects.items()])
    name, labels, outputs = find_route(kernel._digest, form, tuple(knobs.items()))
    results = list(as_tuple(getattr(torch.ops.tilec, name).default(*[objects[label] for label in labels])))
    return as_result([results.pop(0) if label is None else objects[label] for label in outputs])


def pin(knob: Any) -> Any:
    """torch.compile makes a symbol of a number that has changed, but each value of a knob needs its own graph."""
    if isinstance(knob, (list, tuple)):
        return [pin(item) for item in knob]
    return guard_scalar(knob) if isinstance(knob, (int, float)) else knob


def as_operand(label: Label, value: Any) -> Any:
    if value is None or isinstance(value, (torch.Tensor, int, float, torch.SymInt, torch.SymFloat)):
        return value
    if isinstance(value, (list, tuple)):
        if not all(isinstance(item, torch.Tensor) for item in value):
            raise TypeError(f"the items of argument {label!r} must be torch.Tensors, as PyTorch is recording this call")
        return list(value)
    if getattr(value, "shape", None) != ():
        raise TypeError(f"argument {label!r} must be a number or a torch.Tensor, as PyTorch is recording this call")
    return value.item()


def kind_of(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.dim()
    if isinstance(value, list):
        return "list", *[kind_of(item) for item in value[:1]]
    return None if value is None else "number"


@torch.compiler.assume_constant_result
def find_route(digest: str, form: Form, knobs: tuple[tuple[str, str], ...]) -> Route:
    """Kernels with the same digest are interchangeable."""
    if (digest, form, knobs) not in ROUTES:
        kernel = next(each for each in list(KERNELS) if each._digest == digest)
        ROUTES[digest, form, knobs] = make_route(kernel, form, dict(knobs))
    return ROUTES[digest, form, knobs]


def stand_in(label: Label, kind: Any) -> _Argument:
    if not isinstance(kind, tuple):
        return None if kind is None else 0
    if kind[0] == "list":
        return [stand_in(label, item) for item in kind[1:]]
    shape = (1,) * (kind[1] - 1) + (STAND_IN,) * min(kind[1], 1)
    return element_of(label, kind[0]), shape, row_major(shape), 0


def make_route(kernel: Kernel, form: Form, knobs: Knobs) -> Route:
    given: Given = {label: stand_in(label, kind) for label, kind in form}
    labels, knobs, parameters = kernel._binder.bind(given, knobs)
    roles = {name: "inout" if role == "out" else role for name, role in parameters}
    outputs = [name for name, role in parameters if role == "out"]
    signature = Signature(
        {name: roles.get(name, "extent") for name in labels},
        [name for name in outputs if name not in labels],
        lists=frozenset(name for name, label in labels.items() if isinstance(given[label], list)),
    )

    operator = Operator(kernel, kernel.name, signature, knobs=knobs)
    name = f"{kernel.name}_{operator.digest[:16]}"
    if name not in OPERATORS:
        OPERATORS[name] = operator.register(f"tilec::{name}", autocasts=False)
    return name, tuple(labels.values()), tuple(labels.get(output) for output in outputs)
