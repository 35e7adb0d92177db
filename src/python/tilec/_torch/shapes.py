"""The shape function of an operator, for PyTorch's tracing, where a size may be a symbol with an example value.

The examples choose the knobs and go through the launcher's checks. The formulas in the kernel's description then give
each output's shape in terms of the symbols. Where a formula cannot be followed, the symbols in it are pinned to their
examples, so PyTorch traces again when they change.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from .. import _native
from .._devices import Device, device_for
from .._errors import LaunchError
from .._frameworks import HOST, row_major
from .._tensors import flattened
from .._types import DTYPE_NAMES, dtype_number

if TYPE_CHECKING:
    from .._binding import Given
    from .._kernel import Kernel
    from .._native import _Argument
    from .._source import Knobs

STAND_IN = 64  # for a size that depends on data, and so has no example

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "div": lambda a, b: a // b if b != 0 else 0,
    "mod": lambda a, b: a % b if b != 0 else 0,
    "shr": lambda a, b: a // 2**b if 0 <= b < 64 else -int(a < 0),
    "cdiv": lambda a, b: (a + b - 1) // b if b > 0 else -(-a // b) if b != 0 else 0,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "select": lambda condition, a, b: a if condition else b,
}


class Formulas:
    """The shapes, choices and formulas of a description, in the form that docs/reference/runtime.md gives."""

    def __init__(self, description: str, sm_count: int) -> None:
        self.extents: set[str] = set()
        self.ragged: set[str] = set()
        self.shapes: dict[str, list[str]] = {}
        self.choices: list[list[str]] = []
        self.lets: dict[str, list[str]] = {}
        self.values: dict[str, Any] = {}  # of the scalars and extents
        self.sm_count = sm_count
        for line in description.splitlines():
            match line.replace(",", " ").replace("[", " ").partition("]")[0].split()[1:]:
                case ["extent", name]:
                    self.extents.add(name)
                case ["extent", name, "list"]:
                    self.extents.add(name)
                    self.ragged.add(name)
                case ["shape", name, *shape]:
                    self.shapes[name] = shape
                case ["choice", *choice]:
                    self.choices.append(choice)
                case ["let", name, "=", *formula]:
                    self.lets[name] = formula

    def evaluate(self, name: str) -> Any:
        """None for a formula that cannot be followed."""
        if name not in self.lets:
            value = self.values[name] if name in self.values else int(name)
            return None if isinstance(value, float | torch.SymFloat) else value
        operation, element, *names = self.lets[name]
        if operation == "sm_count":
            return self.sm_count
        if operation == "convert" and element == "i64":
            return self.evaluate(names[0]) if names[0] in self.values else None
        if operation not in ARITHMETIC or element not in ("i64", "bool"):
            return None
        operands = [self.evaluate(each) for each in names]
        return None if any(each is None for each in operands) else ARITHMETIC[operation](*operands)

    def pin(self, name: str) -> None:
        pending, seen = [name], set()
        while pending:
            name = pending.pop()
            if name in self.values:
                bool(self.values[name] == example(self.values[name]))  # which leaves a guard
            elif name in self.lets and name not in seen:
                seen.add(name)
                pending += self.lets[name][2:]

    def size(self, name: str, for_examples: int) -> Any:
        value = self.evaluate(name)
        if value is None:
            self.pin(name)
        return for_examples if value is None else value

    def bind(self, shapes: dict[str, list[Any]], numbers: dict[str, Any]) -> None:
        """Gives each extent the first size that names it, and ties all other sizes to their formulas."""
        self.values = dict(numbers)
        axes = [axis for name, shape in shapes.items() for axis in zip(self.shapes[name], shape, strict=True)]
        unknown = [entry for entry, size in axes if size is None and entry in self.extents]  # of an empty list
        axes = [(entry, size) for entry, size in axes if size is not None]
        for entry, size in axes:
            if entry in self.extents:
                self.values.setdefault(entry, size)
        self.values = dict.fromkeys(unknown, 0) | self.values
        for entry, size in axes:
            match self.lets.get(entry):
                case ["shr", _, extent, "1"] if extent in self.extents:  # an axis that counts pairs
                    self.values.setdefault(extent, 2 * size)
        for entry, size in axes:
            torch._check(size == self.size(entry, example(size)))

    def list_shape(self, name: str, items: list[list[Any]]) -> list[Any]:
        """A list's length, and then for each axis the sum of its items' sizes, or the size that they share."""
        sizes = [[item[axis] for item in items] for axis in range(len(self.shapes[name]) - 1)]
        axes = zip(self.shapes[name][1:], sizes, strict=True)
        return [len(items), *(sum(each) if entry in self.ragged else next(iter(each), None) for entry, each in axes)]

    def hold_choices(self) -> None:
        for _, wanted, compiled in self.choices:
            torch._check(self.size(wanted, int(compiled)) == int(compiled))


def example(number: Any) -> Any:
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    return STAND_IN if number.node.hint is None else number.node.hint


def element_of(label: str | int, dtype: torch.dtype) -> int:
    element = dtype_number(dtype)
    if element is None:
        raise LaunchError(f"argument {label!r} holds {dtype}, which tilec has no type for")
    return element


def example_argument(name: str, value: Any, dtype: torch.dtype | None = None) -> _Argument:
    if isinstance(value, list):
        return [example_argument(name, item, dtype) for item in value]
    if not isinstance(value, torch.Tensor):
        return example(value)
    shape = tuple(map(example, value.shape))
    return element_of(name, dtype or value.dtype), shape, row_major(shape), 0


def device_of(kernel: Kernel, arguments: dict[str, Any]) -> tuple[torch.device, Device]:
    """A model can be traced for a GPU on a machine without one."""
    default = torch.device("cpu" if kernel._source.is_simulated else "cuda")
    places = [
        (name, each.device)
        for name, value in arguments.items()
        for each in flattened([value])
        if isinstance(each, torch.Tensor)
    ]
    place = places[0][1] if places else default
    for name, other in places:
        if other != place:  # one meta tensor brings a real call here, which would then do nothing
            raise LaunchError(f"{kernel.name}: argument '{name}' is on {other}, but an earlier one is on {place}")
    is_on_gpu = place.type == "cuda" and torch.cuda.is_available()
    return place, device_for(kernel._source, (place.index or 0) if is_on_gpu else HOST)


def empty_outputs(kernel: Kernel, arguments: dict[str, Any], knobs: Knobs) -> dict[str, torch.Tensor]:
    """What a call with these arguments would allocate."""
    (place, device), binder = device_of(kernel, arguments), kernel._binder
    given: Given = {name: example_argument(name, value) for name, value in arguments.items()}
    plan, absent = kernel._planner.find(given, knobs, device)

    shapes = {name: list(value.shape) for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    merged = binder.leading_axes(shapes)

    def folded(name: str, shape: Sequence[Any]) -> list[Any]:
        extra = binder.extra_axes(name, len(shape))
        return [math.prod(shape[: extra + 1]), *shape[extra + 1 :]]

    shapes = {name: folded(name, shape) for name, shape in shapes.items()}
    formulas = Formulas(_native.description(plan.specialization.interface), device.sm_count)
    for name, value in arguments.items():
        if isinstance(value, list):
            shapes[name] = formulas.list_shape(name, [folded(name, item.shape) for item in value])
    formulas.bind(shapes, {name: value for name, value in arguments.items() if name not in shapes})

    outputs = {}
    for i, element, examples in absent:
        name = plan.specialization.names[i]
        assert isinstance(examples, tuple), "an operator has no list among its results"
        if any(entry not in formulas.extents for entry in formulas.shapes[name]):  # a knob may have set that entry
            formulas.hold_choices()
        sizes = binder.unfold(name, list(map(formulas.size, formulas.shapes[name], examples)), merged)
        outputs[name] = torch.empty(sizes, dtype=getattr(torch, DTYPE_NAMES[element]), device=place)
    return outputs
