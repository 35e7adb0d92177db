"""What the compiled code may assume about a launch's arguments. These are the facts that cuTile's launcher finds."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import cuda.tile as ct
from cuda.tile import compilation
from cuda.tile._cext import foreign_dtype_object_to_native

from .._types import DTYPE_NAMES, TYPES
from ._call import ARRAY, CONSTANT, Form, item_annotations

DIVISOR = 16  # of addresses and strides in bytes, and of extents
SCALARS = {bool: ct.bool_, int: ct.int32, float: ct.float32}
SCALAR_NAMES = {ct.bool_: "bool", ct.int32: "i32", ct.int64: "i64", ct.float32: "f32"}
MADE_NAME = re.compile(r"grid_[xyz]|.*_(shape\d+|stride\d+|memory|length)")  # as the reader names what it adds


class ArrayFacts(NamedTuple):
    element: int
    index_dtype: Any
    shape: tuple[int | None, ...]  # where it is constant
    strides: tuple[int | None, ...]
    shape_divisors: tuple[int, ...]
    stride_divisors: tuple[int, ...]
    address_divisor: int
    overlaps_itself: bool

    def spell(self) -> str:
        shape, strides = (", ".join("?" if n is None else str(n) for n in axes) for axes in (self.shape, self.strides))
        return f"{TYPES[self.element][0]}[{shape}]" + f":[{strides}]" * bool(strides)


def may_overlap_itself(shape: Sequence[int], strides: Sequence[int]) -> bool:
    reach = 1
    for stride, extent in sorted((stride, extent) for stride, extent in zip(strides, shape, strict=True) if extent > 1):
        if stride < reach:
            return True
        reach = stride * extent
    return False


def static_values(arrays: Sequence[Sequence[int]], axes: Sequence[int], what: str) -> tuple[int | None, ...]:
    """On the axes that an annotation names; without one, wherever the value is 1."""
    columns = list(zip(*arrays, strict=True))
    if not axes:
        return tuple(1 if set(column) == {1} else None for column in columns)
    values: list[int | None] = [None] * len(columns)
    for axis in axes:
        if not -len(columns) <= axis < len(columns):
            raise ValueError(f"static_{what}_dims contains axis {axis} but array rank is {len(columns)}")
        if values[axis] is not None:
            raise ValueError(f"static_{what}_dims contains duplicate axis {axis}")
        if len(set(columns[axis])) > 1:
            raise ValueError(f"Arrays in list vary in static {what} at axis {axis}")
        values[axis] = columns[axis][0]
    return tuple(values)


def divisors(arrays: Sequence[Sequence[int]], divisor: int) -> tuple[int, ...]:
    return tuple(1 if math.gcd(*column) % divisor else divisor for column in zip(*arrays, strict=True))


def array_facts(forms: Sequence[Form], annotation: Any) -> ArrayFacts:
    """What holds for all of these arrays."""
    if not forms or any(type(form) is not tuple or form[0] != ARRAY for form in forms):
        raise TypeError("A list argument must hold one or more arrays, and nothing else")
    _, elements, shapes, strides, misalignments, *_ = zip(*forms, strict=True)
    if len(set(elements)) > 1 or len(set(map(len, shapes))) > 1:
        raise TypeError("Arrays in list vary in data type or rank")
    annotation = annotation or ct.ArrayAnnotation()
    if min(itertools.chain([0], *strides)) < 0:
        raise ValueError("cuTile kernels take no array with a negative stride; pass a copy")
    if annotation.index_dtype == ct.int32 and max(itertools.chain([0], *shapes, *strides)) >= 2**31:
        raise OverflowError("an array's shape or stride is too big for int32; annotate it as ct.IndexedWithInt64")
    return ArrayFacts(
        elements[0],
        annotation.index_dtype,
        static_values(shapes, annotation.static_shape_dims, "shape"),
        static_values(strides, annotation.static_stride_dims, "stride"),
        divisors(shapes, DIVISOR),
        divisors(strides, DIVISOR // TYPES[elements[0]][1]),
        1 if any(misalignments) else DIVISOR,
        any(map(may_overlap_itself, shapes, strides)),
    )


@functools.lru_cache(maxsize=1024)
def array_constraint(facts: ArrayFacts) -> Any:
    name = DTYPE_NAMES[facts.element]
    if (dtype := getattr(ct, "bool_" if name == "bool" else name, None)) is None:
        raise TypeError(f"cuTile takes no array of {name}")
    return compilation.ArrayConstraint(
        dtype,
        len(facts.shape),
        index_dtype=facts.index_dtype,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=facts.overlaps_itself,
        shape_constant=facts.shape,
        stride_constant=facts.strides,
        shape_divisible_by=facts.shape_divisors,
        stride_divisible_by=facts.stride_divisors,
        base_addr_divisible_by=facts.address_divisor,
    )


class Signature:
    """The constraints for cuTile, and the items of `--signature`, one for each value of the call."""

    def __init__(self, kernel: Any, forms: tuple[Form, ...]) -> None:
        function = kernel._annotated_function
        self.items: dict[str, str] = {}
        self.read_only: set[str] = set()
        self.key: list[object] = []  # equal for equal constraints
        self.constraints = list(map(self.constrain, forms, function.parameter_annotations, function.pysig.parameters))

    def spell(self, aliased: frozenset[str]) -> str:
        return ", ".join(f"{name}: {item}" + " aliased" * (name in aliased) for name, item in self.items.items())

    def add_item(self, name: str, item: str, key: object) -> str:
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        while name in self.items or MADE_NAME.fullmatch(name):
            name += "_"
        self.items[name] = item
        self.key.append(key)
        return name

    def constrain(self, form: Form, annotation: Any, name: str) -> Any:
        if form in SCALARS:
            dtype = annotation.scalar.dtype if annotation.scalar and form is int else SCALARS[form]
            self.add_item(name, SCALAR_NAMES[dtype], dtype)
            return compilation.ScalarConstraint(dtype)
        if form[0] == CONSTANT:
            self.key.append(form)
            value = float.fromhex(form[2]) if form[1] is float else form[2]
            return compilation.ConstantConstraint(foreign_dtype_object_to_native(value) or value)
        if form[0] == ARRAY:
            facts = array_facts([form], annotation.array)
            name = self.add_item(name, facts.spell(), facts)
            self.read_only.update([name] * form[-1])
            return array_constraint(facts)
        _, kind, items = form
        if kind is list:
            facts = array_facts(items, annotation.list and annotation.list.element)
            self.add_item(name, f"list {facts.spell()}", (list, facts))
            return compilation.ListConstraint(array_constraint(facts), alias_groups=(), elements_may_alias=True)
        self.key.append((kind, len(items)))
        names = (f"{name}_{i}" for i in itertools.count())
        constraints = list(map(self.constrain, items, item_annotations(annotation, len(items)), names))
        if kind is tuple:
            return compilation.TupleConstraint(constraints)
        return compilation._signature.DataclassConstraint(kind, constraints)
