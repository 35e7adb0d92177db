"""A kernel's parameters as an operator has them: arguments, and `out` tensors as results."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .._binding import Binder

SCHEMA_TYPES = {"in": "Tensor", "inout": "Tensor(a{}!)", "scalar": "Scalar", "extent": "SymInt"}


class Signature(NamedTuple):
    inputs: dict[str, str]  # the role of each; "inout" for all that are written
    outputs: list[str]
    optional: frozenset[str] = frozenset()  # the inputs that may be None
    off_by_default: int = 0  # how many of those come last, and may be left out
    lists: frozenset[str] = frozenset()  # the inputs that are lists of tensors

    @staticmethod
    def of(binder: Binder, extents: Sequence[str] = ()) -> Signature:
        """The results are those that exist by default, so an input that would add one is not optional."""
        existing, switched = dict(binder.existing({})), binder.optional({}).values()
        fixed = {each.condition for each in switched if each.role == "out" and each.name not in existing}
        optional = {each.name: each.role for each in switched if each.role != "out" and each.condition not in fixed}
        inputs = {name: role for name, role in existing.items() if role != "out"} | dict.fromkeys(extents, "extent")
        outputs = [name for name, role in existing.items() if role == "out"]
        lists = frozenset(
            name for name in inputs | optional if name in binder.parameters and binder.parameters[name].is_list
        )
        return Signature(inputs | optional, outputs, frozenset(optional), len(optional.keys() - inputs.keys()), lists)

    def having(self, *roles: str) -> list[str]:
        return [name for name, role in self.inputs.items() if role in roles]

    def off_inputs(self) -> list[str]:
        return list(self.inputs)[len(self.inputs) - self.off_by_default :]

    def bind(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """The dispatcher leaves out last arguments that have their defaults."""
        return dict(itertools.zip_longest(self.inputs, arguments))

    def schema(self) -> str:
        inputs = [
            f"{SCHEMA_TYPES[role].format(i)}{'[]' * (name in self.lists)}{'?' * (name in self.optional)} {name}"
            + "=None" * (name in self.off_inputs())
            for i, (name, role) in enumerate(self.inputs.items())
        ]
        results = "Tensor" if len(self.outputs) == 1 else f"({', '.join(['Tensor'] * len(self.outputs))})"
        return f"({', '.join(inputs)}) -> {results}"


def as_tuple(results: Any) -> tuple[Any, ...]:
    return () if results is None else tuple(results) if isinstance(results, tuple | list) else (results,)


def as_result(outputs: Sequence[Any]) -> Any:
    """The one output, a tuple of several, or None."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
