"""A program under construction: its parameters and their arguments, and what is in scope at a place in it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from dice import Dice
from values import EXACT_FLOATS, INTEGERS, SIGNED, UNBOUNDED, UNSIGNED, Shape, Value, bits, exact_limit

NUMPY_TYPES = {"bool": "?", "f16": "f2", "bf16": "f4", "f32": "f4", "f64": "f8", "e4m3": "f4", "e5m2": "f4"}
NUMPY_TYPES |= {"e2m1": "f4"}
NUMPY_TYPES |= {elem: f"{elem[0]}{bits(elem) // 8}" for elem in INTEGERS}


@dataclass(frozen=True)
class Tensor:
    """A tensor or a view, as one grid point may use it."""

    key: str
    name: str
    elem: str
    extents: Shape  # of the axes that any subscript may follow; for a view, a guess
    constant: tuple[bool, ...]  # which of those the compiler knows
    bound: int
    writable: bool = False
    own: tuple[str, ...] = ()  # subscripts ahead of those axes, which keep the point to its own elements
    window: Shape = ()  # the tile that `own` selects, when it leaves no axis free


@dataclass
class Variable:
    key: str
    value: Value
    assignable: bool = False
    used: bool = False


@dataclass(frozen=True)
class Axis:
    """One axis of a grid."""

    variable: str
    index: str  # counts its points from 0
    points: int
    step: int

    def start(self, length: int) -> str:
        """Where this point's piece begins, when each point has one of this length."""
        return (
            self.variable
            if length == self.step and self.index == f"({self.variable} / {length})"
            else (f"{self.index} * {length}")
        )


@dataclass
class Program:
    functions: dict[str, str] = field(default_factory=dict)
    knobs: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    options: str = ""
    prologue: list[str] = field(default_factory=list)
    grids: list[str] = field(default_factory=list)

    arrays: dict[str, np.ndarray[Any, Any]] = field(default_factory=dict)
    scalars: dict[str, str] = field(default_factory=dict)  # extents too, where no input binds them
    outputs: list[str] = field(default_factory=list)

    needs_exact_division: bool = False

    readable: list[Tensor] = field(default_factory=list)  # inputs, and what earlier grids wrote
    written: list[Tensor] = field(default_factory=list)  # by the grid at hand, as later ones will see them
    names: int = 0

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def scalar(self, elem: str, text: str) -> str:
        name = self.name("s")
        self.parameters.append(f"{name}: {elem}")
        self.scalars[name] = text
        return name

    def knob(self, value: object) -> str:
        name = self.name("K")
        self.knobs.append(f"{name} = {value}")
        return name

    def tensor(
        self, dice: Dice, access: str, elem: str, extents: Shape, bound: int, names: list[str] | None = None
    ) -> Tensor:
        """A parameter that is "in", "out" or "inout". An input holds random integers within the bound.

        `names` are those of the extents, in place of new ones."""
        name = self.name("x" if access == "in" else "y")
        constant = tuple(name.isdigit() for name in names) if names else tuple(dice.chance(0.3) for _ in extents)
        entries = names or [
            (self.knob(extent) if dice.extra(0.2) else str(extent)) if known else self.name("E")
            for extent, known in zip(extents, constant, strict=True)
        ]
        self.parameters.append(f"{access} {name}: {elem}[{', '.join(entries)}]".removeprefix("in "))
        if access == "out":
            self.scalars |= {e: str(n) for e, n, known in zip(entries, extents, constant, strict=True) if not known}
        else:
            array = random_array(dice, elem, extents, bound)
            self.arrays[name] = np.asfortranarray(array) if dice.extra(0.15) else array
        tensor = Tensor(dice.path, name, elem, extents, constant, bound)
        if access == "in":
            self.readable.append(tensor)
        else:
            self.outputs.append(name)
        return tensor

    def tensor_list(
        self, dice: Dice, access: str, elem: str, shapes: list[Shape], bound: int, entries: list[str]
    ) -> str:
        """A parameter that is "in" or "inout". `entries` spell its length, and then its items' extents."""
        name = self.name("x" if access == "in" else "y")
        self.parameters.append(f"{access} {name}: [{entries[0]}] {elem}[{', '.join(entries[1:])}]".removeprefix("in "))
        for i, shape in enumerate(shapes):
            array = random_array(dice, elem, shape, bound)
            self.arrays[f"{name}.{i}"] = np.asfortranarray(array) if dice.extra(0.05) else array
            self.outputs += [f"{name}.{i}"] * (access != "in")
        return name

    def tensor_or_item(self, dice: Dice, access: str, elem: str, extents: Shape, bound: int) -> Tensor:
        """As `tensor`, but now and then an item of a list, among others of other sizes."""
        own = dice.fork("item")
        if access == "out" or elem == "e2m1" or not own.extra(0.08):
            return self.tensor(dice, access, elem, extents, bound)
        ragged = [own.chance(0.6) for _ in extents]
        shapes = [
            tuple(own.choice([0, n, 2 * n, n + 1]) if varies else n for n, varies in zip(extents, ragged, strict=True))
            for _ in range(own.randint(1, 3))
        ]
        shapes[at := own.randrange(len(shapes))] = extents
        entries = [self.name("E"), *("each " * varies + self.name("E") for varies in ragged)]
        name = f"{self.tensor_list(own, access, elem, shapes, bound, entries)}[{at}]"
        item = Tensor(dice.path, name, elem, extents, (False,) * len(extents), bound)
        self.readable += [item] * (access == "in")
        return item

    def scratch(self, dice: Dice, elem: str, extents: Shape, bound: int, fill: str) -> Tensor:
        name = self.name("t")
        entries = [self.scalar("i64", str(extent)) if dice.extra(0.2) else str(extent) for extent in extents]
        self.prologue.append(f"let {name} = scratch([{', '.join(entries)}], {elem}, fill = {fill});")
        return Tensor(dice.path, name, elem, extents, (False,) * len(extents), bound)

    def source(self) -> str:
        knobs = f"<{', '.join(self.knobs)}>" if self.knobs else ""
        parameters = ",\n    ".join(self.parameters)
        body = indent(self.prologue + self.grids)
        kernel = [f"kernel random{knobs}(\n    {parameters}\n){self.options} {{", *body, "}"]
        return "\n".join([*self.functions.values(), *kernel]) + "\n"


@dataclass(frozen=True)
class Scope:
    """A place in a grid's body."""

    program: Program
    axes: tuple[Axis, ...]
    warps: int | None  # when the grid says
    tensor_cores: bool  # whether the grid's tiles are large, for products
    has_successor: bool  # whether another grid follows
    variables: list[Variable]
    tensors: list[Tensor]  # views, and what the point writes
    runs: int = 1  # at most, for each point
    nesting: int = 0
    in_loop: bool = False

    def inner(self, trips: int = 1, in_loop: bool | None = None) -> "Scope":
        return replace(
            self,
            variables=self.variables.copy(),
            tensors=self.tensors.copy(),
            runs=self.runs * trips,
            nesting=self.nesting + 1,
            in_loop=self.in_loop if in_loop is None else in_loop,
        )

    def points(self) -> int:
        return math.prod(axis.points for axis in self.axes)

    def point(self) -> str:
        """The point's row-major number."""
        text = self.axes[0].index
        for axis in self.axes[1:]:
            text = f"({text} * {axis.points} + {axis.index})"
        return text

    def define(self, key: str, value: Value, assignable: bool = False, used: bool = False) -> Variable:
        variable = Variable(key, replace(value, text=self.program.name("v")), assignable, used)
        self.variables.append(variable)
        return variable


def input_bound(dice: Dice, elem: str) -> int:
    return UNBOUNDED if elem in INTEGERS and dice.chance(0.3) else min(dice.choice([2, 4, 8]), exact_limit(elem))


def random_array(dice: Dice, elem: str, shape: Shape, bound: int) -> np.ndarray[Any, Any]:
    generator = np.random.default_rng(dice.getrandbits(64))
    most = min(bound, 8 if elem in EXACT_FLOATS else exact_limit(elem))
    least = -most - (bound == UNBOUNDED) if elem in SIGNED else 0 if elem in UNSIGNED or elem == "bool" else -most
    drawn = generator.integers(least, most, shape, np.uint64 if elem == "u64" else np.int64, endpoint=True)
    return np.asarray(drawn).astype(NUMPY_TYPES[elem])


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def with_options(options: dict[str, object]) -> str:
    return " with " + ", ".join(f"{name} = {value}" for name, value in options.items()) if options else ""
