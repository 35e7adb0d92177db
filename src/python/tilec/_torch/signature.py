"""A kernel's parameters as an operator has them: arguments, and `out` tensors as results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .._kernel import Kernel

SCHEMA_TYPES = {"in": "Tensor", "inout": "Tensor(a{}!)", "scalar": "Scalar", "extent": "SymInt"}


class Signature(NamedTuple):
    inputs: dict[str, str]  # the role of each; "inout" for all that are written
    outputs: list[str]

    @staticmethod
    def of(kernel: Kernel, extents: Sequence[str] = ()) -> Signature:
        _, declared = kernel._match({}, kernel._source.flags_for(kernel.name, None))
        inputs = {name: role for name, role in declared if role != "out"} | dict.fromkeys(extents, "extent")
        return Signature(inputs, [name for name, role in declared if role == "out"])

    def having(self, *roles: str) -> list[str]:
        return [name for name, role in self.inputs.items() if role in roles]

    def bind(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.inputs, arguments, strict=True))

    def schema(self) -> str:
        inputs = (f"{SCHEMA_TYPES[role].format(i)} {name}" for i, (name, role) in enumerate(self.inputs.items()))
        results = "Tensor" if len(self.outputs) == 1 else f"({', '.join(['Tensor'] * len(self.outputs))})"
        return f"({', '.join(inputs)}) -> {results}"


def as_tuple(results: Any) -> tuple[Any, ...]:
    return () if results is None else tuple(results) if isinstance(results, tuple | list) else (results,)


def as_result(outputs: Sequence[Any]) -> Any:
    """The one output, a tuple of several, or None."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
