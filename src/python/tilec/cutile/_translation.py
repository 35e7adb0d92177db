"""One kernel's bytecode for one signature, compiled."""

from __future__ import annotations

import io
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from cuda.tile import compilation
from cuda.tile._compile import _SUPPORTED_VERSIONS

from .. import _native
from .._launch import byte_range, tensors_of
from .._plans import Specialization
from .._source import Source
from .._types import TYPES
from ._signature import Signature, may_overlap_itself

if TYPE_CHECKING:
    from .._native import _Arguments, _Tensor

NEWEST_VERSION = 13, 5
EVERY_TYPE = "sm_100"  # cuTile refuses the types that a GPU lacks, but tilec has them everywhere


def write_bytecode(kernel: Any, signature: Signature) -> bytes:
    conventions = compilation.CallingConvention
    convention = getattr(conventions, "cutile_python_v3", conventions.cutile_python_v2)()
    version = max(v for each in _SUPPORTED_VERSIONS if (v := (each.major(), each.minor())) <= NEWEST_VERSION)
    name = "".join(c if c.isascii() and c.isalnum() else "_" for c in kernel._pyfunc.__name__)
    file = io.BytesIO()
    compilation.export_kernel(
        kernel,
        [compilation.KernelSignature(signature.constraints, convention, symbol=name)],
        file,
        gpu_code=EVERY_TYPE,
        output_format="tileir_bytecode",
        bytecode_version="{}.{}".format(*version),
    )
    return file.getvalue()


def may_overlap(a: _Tensor, b: _Tensor) -> bool:
    x, y = byte_range(a), byte_range(b)
    return max(x.start, y.start) < min(x.stop, y.stop)


class Arrangement(NamedTuple):
    """How to make a kernel's arguments from the values of any call with one form and grid."""

    reshaped: list[tuple[int, tuple[int, ...], tuple[int, ...]]]  # a tensor's position, and another shape and strides
    constants: list[Any]
    pick: Callable[[list[Any]], Any]  # from the values, then the constants, then the reshaped tensors
    sources: tuple[int, ...]  # of each argument: the position of its value, or -1 for a constant

    def arguments(self, values: list[Any]) -> _Arguments:
        pool = values + self.constants
        for at, shape, strides in self.reshaped:
            pool.append((values[at][0], shape, strides, values[at][3]))
        return self.pick(pool)[1:]  # type: ignore[no-any-return]


class Translation:
    def __init__(self, source: Source, target: str | None, names: Sequence[str]) -> None:
        [kernel] = _native.kernel_names(source.program)
        flags = source.flags_for(kernel, target, {})
        self.names = names  # of the call's values
        self.is_explained = False
        self.specialization = Specialization(source, _native.instantiate(source.program, flags, None), flags, b"")
        parameters = _native.parameters(self.specialization.interface)
        self.parameters = [name for name, role in parameters if role != "extent"]
        self.written = {self.parameters[i].removesuffix("_memory") for i in self.specialization.written}

    def arrange(self, values: list[Any], grid: tuple[int, ...]) -> Arrangement:
        constants = dict(zip(("grid_x", "grid_y", "grid_z"), grid, strict=True))
        reshaped = {}
        for at, (name, value) in enumerate(zip(self.names, values, strict=True)):
            if isinstance(value, tuple):
                constants |= {f"{name}_shape{axis}": extent for axis, extent in enumerate(value[1])}
                constants |= {f"{name}_stride{axis}": stride for axis, stride in enumerate(value[2])}
                reshaped[f"{name}_memory"] = at, (len(byte_range(value)) // TYPES[value[0]][1],), (1,)
                reshaped |= {} if value[1] else {name: (at, (1,), (1,))}
        constants = {name: constants[name] for name in self.parameters if name in constants}
        reshaped = {name: reshaped[name] for name in self.parameters if name in reshaped}
        positions = {name: at for at, name in enumerate([*self.names, *constants, *reshaped])}
        pick = operator.itemgetter(0, *(positions[name] for name in self.parameters))  # one item would be no tuple
        origins = [*range(len(values)), *[-1] * len(constants), *(at for at, _, _ in reshaped.values())]
        sources = tuple(origins[positions[name]] for name in self.parameters)
        return Arrangement(list(reshaped.values()), list(constants.values()), pick, sources)

    def aliased(self, values: list[Any]) -> frozenset[str]:
        """The tensors that may share an element with one that is written."""
        named = zip(self.names, values, strict=True)
        tensors = [(name, each) for name, value in named for each in tensors_of(value) if isinstance(each, tuple)]
        found = {name for name, each in tensors if name in self.written and may_overlap_itself(*each[1:3])}
        for (name, a), (other, b) in itertools.combinations(tensors, 2):
            if self.written & {name, other} and may_overlap(a, b):
                found |= {name, other}
        return frozenset(found)
