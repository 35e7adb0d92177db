"""An operator's types under torch.autocast, by the three rules that PyTorch has for its own.

Tensors whose type is a knob take autocast's type if the kernel has a matrix product, as with `linear`, and otherwise
the widest type among those that share the knob, as with `addcmul`. A tensor of a fixed type is converted to it, as the
input of `softmax` is. A list, or a tensor that is written, is never converted, and decides its knob.
"""

from __future__ import annotations

import contextlib
import functools
import re
from typing import TYPE_CHECKING, Any

import torch

from .. import _native
from .._errors import CompileError
from .._types import DTYPE_NAMES
from .shapes import device_of, example_argument

if TYPE_CHECKING:
    from .._binding import Given
    from .._plans import Specialization
    from .operator import Operator

CONVERTIBLE = torch.float16, torch.bfloat16, torch.float32


def dtype_of(value: Any) -> Any:
    """Of a tensor, or of a list's first. For anything else, whether it is None."""
    return getattr(value[0] if isinstance(value, list) and value else value, "dtype", value is None)


class Autocast:
    """The operator's kernel for the autocast key of one kind of device."""

    def __init__(self, operator: Operator, device_type: str) -> None:
        self.operator, self.device_type = operator, device_type
        self.choices: dict[tuple[Any, ...], dict[str, torch.dtype]] = {}

    def __call__(self, *arguments: Any) -> Any:
        named, narrow = self.operator.signature.bind(arguments), torch.get_autocast_dtype(self.device_type)
        form = narrow, *map(dtype_of, named.values())
        if form not in self.choices:
            self.choices[form] = self.choose_types(named, narrow)
        types = self.choices[form]
        with torch.autocast(self.device_type, enabled=False):
            return self.operator(*(value.to(types[name]) if name in types else value for name, value in named.items()))

    def choose_types(self, named: dict[str, Any], narrow: torch.dtype) -> dict[str, torch.dtype]:
        declared = self.operator.kernel._binder.parameters
        floats = {name: dtype_of(value) for name, value in named.items() if dtype_of(value) in CONVERTIBLE}
        converted = set(self.operator.signature.having("in")) - self.operator.signature.lists
        written, widest = {}, {}
        for name in floats:
            peers = [each for each in floats if name in declared and declared[each].type == declared[name].type]
            for each in peers:
                if each not in converted:
                    written[name] = floats[each]
            widest[name] = functools.reduce(torch.promote_types, (floats[each] for each in peers), floats[name])

        chosen = None
        with contextlib.suppress(CompileError):  # the kernel may have no narrow form
            chosen = self.specialize(named, dict.fromkeys(floats, narrow) | written)
        if not chosen or not re.search(rb"= mma", chosen.ir):
            chosen = self.specialize(named, widest | written)
        elements = zip(chosen.names, _native.parameter_types(chosen.interface), strict=True)
        wanted = {name: getattr(torch, DTYPE_NAMES[element]) for name, element in elements if name in floats}
        return {name: dtype for name, dtype in wanted.items() if dtype in CONVERTIBLE and name in converted}

    def specialize(self, named: dict[str, Any], types: dict[str, torch.dtype]) -> Specialization:
        kernel = self.operator.kernel
        given: Given = {name: example_argument(name, value, types.get(name)) for name, value in named.items()}
        return kernel._planner.make(given, self.operator.knobs, device_of(kernel, named)[1]).specialization
