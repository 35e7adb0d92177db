"""Calls a bare kernel through PyTorch's dispatcher, by an operator that is made for the form of the call.

torch.compile traces `call`, so that keeps to plain Python, and leaves the rest to a function whose result is constant.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from .. import _cache
from .._kernel import KERNELS, Kernel
from .operator import Operator
from .shapes import STAND_IN, element_of
from .signature import Signature, as_result, as_tuple

if TYPE_CHECKING:
    from .._kernel import Given
    from .._tensors import Label

    # Each argument's label, and its dtype and rank, or else "number", or None.
    Form = tuple[tuple[Label, Any], ...]

    # An operator's name, the labels of its arguments, and the label of each `out` tensor, or None if it is a result.
    Route = tuple[str, tuple[Label, ...], tuple[Label | None, ...]]

OPERATORS: dict[str, Operator] = {}
ROUTES: dict[tuple[str, Form], Route] = {}


def call(kernel: Kernel, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    objects: dict[Label, Any] = {i + 1: value for i, value in enumerate(positional)}
    objects.update(named)
    form = tuple([(label, kind_of(label, value)) for label, value in objects.items()])
    name, labels, outputs = find_route(kernel._digest, form)
    results = list(as_tuple(getattr(torch.ops.tilec, name).default(*[objects[label] for label in labels])))
    return as_result([results.pop(0) if label is None else objects[label] for label in outputs])


def kind_of(label: Label, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.dim()
    if getattr(value, "shape", ()) != ():
        raise TypeError(f"argument {label!r} must be PyTorch's, since PyTorch traces or differentiates this call")
    return None if value is None else "number"


@torch.compiler.assume_constant_result
def find_route(digest: str, form: Form) -> Route:
    """Kernels with the same digest are interchangeable."""
    if (digest, form) not in ROUTES:
        ROUTES[digest, form] = make_route(next(each for each in list(KERNELS) if each._digest == digest), form)
    return ROUTES[digest, form]


def make_route(kernel: Kernel, form: Form) -> Route:
    given: Given = {
        label: (element_of(label, kind[0]), (STAND_IN,) * kind[1], (1,) * kind[1], 0)
        if isinstance(kind, tuple)
        else kind and 0
        for label, kind in form
    }
    labels, declared = kernel._match(given, kernel._source.flags_for(kernel.name, None))
    roles = {name: "inout" if role == "out" else role for name, role in declared}
    outputs = [name for name, role in declared if role == "out"]
    signature = Signature({name: roles.get(name, "extent") for name in labels}, [n for n in outputs if n not in labels])

    name = f"{kernel.name}_{_cache.key(kernel._digest, signature.schema())[:16]}"
    if name not in OPERATORS:
        OPERATORS[name] = Operator(kernel, kernel.name, signature).register(f"tilec::{name}")
    return name, tuple(labels.values()), tuple(labels.get(output) for output in outputs)
