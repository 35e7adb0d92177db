"""Matches a call's arguments with a kernel's parameters and knobs."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import LaunchError
from ._source import Knobs, Source, expression

if TYPE_CHECKING:
    from ._native import _Argument, _Known, _Parameters, _Tensor
    from ._tensors import Label

    Given = dict[Label, _Argument]


class Declaration(NamedTuple):
    """A knob or a parameter, as the source spells it."""

    name: str
    role: str  # "knob", or a parameter's
    rank: int
    type: str
    first_axis: str
    other_axes: str
    condition: str | None  # NAME in `if NAME` or `if !NAME`
    negated: bool
    is_list: bool


class Binding(NamedTuple):
    labels: dict[str, Label]  # of each name's argument
    knobs: Knobs  # those of the call, and those that its optional arguments have set
    parameters: _Parameters  # that exist with these knobs


class Binder:
    """What is known of a kernel before any knob has a value."""

    def __init__(self, source: Source, name: str) -> None:
        self.source, self.name = source, name
        index = _native.kernel_names(source.program).index(name)
        declarations = [Declaration(*fields) for fields in _native.declarations(source.program, index)]
        self.parameters = {each.name: each for each in declarations if each.role != "knob"}
        self.knob_names = frozenset(each.name for each in declarations if each.role == "knob")
        self.open_knobs = self.knob_names - source.defined_knobs()

    def split(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[dict[Label, Any], Knobs]:
        """A call's arguments by their labels, and its knobs."""
        objects: dict[Label, Any] = {position + 1: value for position, value in enumerate(positional)}
        knobs = {}
        for name, value in named.items():
            if name not in self.knob_names:
                objects[name] = value
            elif value is not None:
                knobs[name] = expression(name, value)
        return objects, knobs

    def optional(self, knobs: Knobs) -> dict[str, Declaration]:
        """The parameters whose condition is a knob that nothing has set, so that it follows their arguments."""
        undecided = self.open_knobs - knobs.keys()
        return {name: each for name, each in self.parameters.items() if each.condition in undecided}

    def existing(self, knobs: Knobs, known: _Known = ()) -> _Parameters:
        tensors = tuple((name, argument) for name, argument in known if isinstance(argument, tuple | list))
        return _native.declared_parameters(self.source.program, self.source.flags_for(self.name, None, knobs), tensors)

    def known(self, labels: dict[str, Label], given: Given) -> _Known:
        return tuple((name, self.fold(name, given[label])) for name, label in labels.items())

    def bind(self, given: Given, knobs: Knobs) -> Binding:
        optional, labels = self.optional(knobs), self.place(given, knobs)
        passed = {name: label for name, label in labels.items() if given[label] is not None}
        for name, label in passed.items():
            if isinstance(given[label], list) and name in self.parameters and not self.parameters[name].is_list:
                raise TypeError(f"argument {label!r} must be a tensor or a number, not list")
        knobs = dict(knobs)
        for name, each in optional.items():
            if name in passed:
                knobs[str(each.condition)] = "false" if each.negated else "true"
            elif name in labels and each.role != "out":
                knobs.setdefault(str(each.condition), "true" if each.negated else "false")

        parameters = self.existing(knobs, self.known(passed, given))
        for name, role in parameters:
            if role != "out" and name not in passed:
                hint = "; pass None to switch it off" if name in optional and name not in labels else ""
                raise TypeError(f"{self.name}() is missing the argument '{name}'{hint}")
        return Binding(passed, knobs, parameters)

    def place(self, given: Given, knobs: Knobs) -> dict[str, Label]:
        """The label of each name's argument, even if that is None.

        A parameter's `if` may rest on a knob that follows an earlier argument, so they are listed anew for each. An
        optional one that is off by default has a position only in a call that has too many arguments otherwise.
        """
        optional = self.optional(knobs)
        labels: dict[str, Label] = {
            k: k for k, value in given.items() if isinstance(k, str) and (value is not None or k in optional)
        }
        by_name = optional.keys() & labels.keys()

        def list_inputs(with_optional: bool) -> list[str]:
            names = [name for name, role in self.existing(knobs, self.known(labels, given)) if role != "out"]
            if with_optional and optional:
                every = self.parameters.items()
                names = [name for name, each in every if name in names or (name in optional and each.role != "out")]
            return [name for name in names if name not in by_name]

        count = sum(isinstance(label, int) for label in given)
        with_optional = bool(optional) and count > sum(name not in labels for name in list_inputs(False))
        for position in range(1, count + 1):
            inputs = list_inputs(with_optional)
            if position > len(inputs):
                raise TypeError(
                    f"{self.name}() takes {len(inputs)} positional arguments ({', '.join(inputs)}), but got {count};"
                    " an out tensor is passed by name"
                )
            if inputs[position - 1] in labels:
                raise TypeError(f"{self.name}() got two values for '{inputs[position - 1]}'")
            labels[inputs[position - 1]] = position
        return labels

    def extra_axes(self, name: str, rank: int) -> int:
        """How many more axes an argument has than its parameter. Only an extent that always comes first is a batch."""
        declared = self.parameters.get(name)
        if not declared or not 0 < declared.rank < rank:
            return 0
        for other in self.parameters.values():
            if declared.first_axis in re.findall(r"\w+", other.other_axes):
                raise LaunchError(
                    f"{self.name}: '{name}' has rank {rank}, not {declared.rank}, and its leading axes cannot be merged"
                    f" into {declared.first_axis}, since that is a later axis of '{other.name}'. Reshape it first"
                )
        return rank - declared.rank

    def fold(self, name: str, argument: _Argument) -> _Argument:
        """Merges a tensor's extra leading axes into its first one."""
        if isinstance(argument, list):
            return [
                self.fold_item(name, i, item) if isinstance(item, tuple) else item for i, item in enumerate(argument)
            ]
        return self.fold_tensor(name, name, argument) if isinstance(argument, tuple) else argument

    def fold_item(self, name: str, index: int, item: _Tensor) -> _Tensor | None:
        """A model's parameters may have any rank, so one without axes counts as a vector."""
        if not item[1] and name in self.parameters and self.parameters[name].rank == 1:
            return _native.fold(item, 1)
        return self.fold_tensor(name, f"{name}[{index}]", item)

    def fold_tensor(self, name: str, title: str, tensor: _Tensor) -> _Tensor:
        _, shape, strides, _ = tensor
        if not (extra := self.extra_axes(name, len(shape))):
            return tensor
        folded = _native.fold(tensor, len(shape) - extra)
        if folded is None:
            raise LaunchError(
                f"{self.name}: '{title}' has rank {len(shape)}, not {len(shape) - extra}, and its first {extra + 1}"
                f" axes cannot be merged: the shape is {list(shape)} and the strides are {list(strides)}."
                " Reshape it first"
            )
        return folded

    def leading_axes(self, shapes: Mapping[str, Sequence[Any]]) -> dict[str, tuple[Any, ...]]:
        """The axes that were merged into each first axis, by its spelling. Sizes may be symbols."""
        merged: dict[str, tuple[Any, ...]] = {}
        for name, shape in shapes.items():
            if extra := self.extra_axes(name, len(shape)):
                axis, sizes = self.parameters[name].first_axis, tuple(shape[: extra + 1])
                if merged.setdefault(axis, sizes)[:-1] != sizes[:-1]:  # the last may count pairs of e2m1
                    raise LaunchError(
                        f"{self.name}: '{name}' splits {axis} into {list(sizes)}, but an earlier tensor into"
                        f" {list(merged[axis])}"
                    )
        return merged

    def unfold(self, name: str, shape: Sequence[Any], merged: dict[str, tuple[Any, ...]]) -> tuple[Any, ...]:
        """The shape in which an output is allocated. It or the input may count pairs of e2m1 along the merged axis."""
        sizes = merged.get(self.parameters[name].first_axis) if merged else None
        if sizes is None:
            return tuple(shape)
        if math.prod(sizes) == shape[0]:
            return (*sizes, *shape[1:])
        rows = math.prod(sizes[:-1])
        return (*sizes[:-1], shape[0] // rows, *shape[1:]) if rows and shape[0] % rows == 0 else tuple(shape)

    def unfold_items(
        self, name: str, shapes: list[tuple[int, ...]], passed: Mapping[str, _Argument]
    ) -> list[tuple[int, ...]]:
        """Likewise for a list, whose items follow those of the first passed list with the same first axis."""
        for other, items in passed.items():
            if isinstance(items, list) and len(items) == len(shapes) and name in self.parameters:
                declared = self.parameters.get(other)
                if declared and declared.first_axis == self.parameters[name].first_axis:
                    leading = (item[1][: len(item[1]) - declared.rank + 1] for item in items)
                    return [(*first, *shape[1:]) for first, shape in zip(leading, shapes, strict=True)]
        return shapes
