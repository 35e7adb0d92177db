"""Other spellings of a program, which mean the same.

Each rewrite takes the lines of a program's grids, in which a block's lines are indented between its head and its `}`,
and changes every place where it applies. It may add parameters.
"""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from program import Program, indent

Rewrite = Callable[[Program, list[str]], list[str]]
REWRITES: dict[str, Rewrite] = {}

INPUT = re.compile(r"(?<![&\w])x\d+(?=\[)")
ANY_TENSOR = re.compile(r"(?<![&\w])[xyt]\d+(?=\[)")
LOOP = re.compile(r"for (\w+) in (.*?)(?: by (\d+))?( with .*)? \{$")
NAME = re.compile(r"\b[a-z]\d+\w*")


def rewrite(function: Rewrite) -> Rewrite:
    REWRITES[function.__name__.replace("_", "-")] = function
    return function


def rewritten(program: Program, names: tuple[str, ...]) -> Program:
    program = copy.deepcopy(program)
    for name in names:
        program.grids = REWRITES[name](program, program.grids)
    return program


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Stops at a closing bracket that has no partner."""
    pieces, depth, start = [], 0, 0
    for at, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            return [*pieces, text[start:at]]
        if depth == 0 and at >= start and text.startswith(separator, at):
            pieces.append(text[start:at])
            start = at + len(separator)
    return [*pieces, text[start:]]


@dataclass(frozen=True)
class Box:
    """A subscript whose entries are slices, after any that are plainly scalars."""

    tensor: str
    entries: list[str]
    slices: list[list[str]]  # the start and length of each

    def __str__(self) -> str:
        return f"{self.tensor}[{', '.join(self.entries)}]"

    def positions(self, axis: int) -> str:
        start, length = self.slices[axis]
        spread = ", ".join(":" if each == axis else "none" for each in range(len(self.slices)))
        return f"(i64({start}) + arange({length}))" + f"[{spread}]" * (len(self.slices) > 1)


def change_boxes(line: str, tensors: re.Pattern[str], change: Callable[[Box], str]) -> str:
    """Leaves alone those that `load` takes, and those within another's subscript."""
    found = tensors.search(line)
    if not found:
        return line
    entries = split_outside_brackets(line[found.end() + 1 :], ", ")
    pieces = [split_outside_brackets(entry, " +: ") for entry in entries]
    points = next((i for i, entry in enumerate(entries) if not re.fullmatch(r"g?\d+", entry)), len(entries))
    box, before = Box(found[0], entries, pieces[points:]), line[: found.start()]
    suits = box.slices and all(len(each) == 2 for each in box.slices) and not before.endswith("load(")
    return before + (change if suits else str)(box) + change_boxes(line[len(before + str(box)) :], tensors, change)


@rewrite
def index_tiles(_: Program, lines: list[str]) -> list[str]:
    def gathered(box: Box) -> str:
        points = box.entries[: -len(box.slices)]
        return f"{box.tensor}[{', '.join(points + [box.positions(axis) for axis in range(len(box.slices))])}]"

    return [change_boxes(line, ANY_TENSOR, gathered) for line in lines]


@rewrite
def redundant_masks(_: Program, lines: list[str]) -> list[str]:
    def masked(box: Box) -> str:
        count = len(box.slices)
        bounds = [f"{box.positions(axis)} < {box.tensor}.shape[{axis - count}]" for axis in range(count)]
        return f"load({box}, mask = {' && '.join(bounds)})"

    return [change_boxes(line, INPUT, masked) for line in lines]


@dataclass(frozen=True)
class Loop:
    """A `for` that counts up by a literal step."""

    variable: str
    low: str
    high: str
    step: str
    options: str
    body: list[str]

    def around(self, body: list[str], high: str = "") -> list[str]:
        head = f"for {self.variable} in {self.low}..{high or self.high} by {self.step}{self.options} {{"
        return [head, *indent(body), "}"]


def statements(lines: list[str]) -> Iterator[list[str]]:
    starts = [at for at, line in enumerate(lines) if line[0] not in " }"]
    return (lines[start:end] for start, end in zip(starts, [*starts[1:], len(lines)], strict=False))


def change_blocks(lines: list[str], change: Callable[[list[str]], list[str]]) -> list[str]:
    """From the innermost out."""
    done: list[str] = []
    inner: list[str] = []
    for line in lines:
        if line.startswith(" "):
            inner.append(line.removeprefix("    "))
        else:
            done += [*indent(change_blocks(inner, change)), line]
            inner = []
    return change(done)


def change_loops(lines: list[str], change: Callable[[Loop], list[str]]) -> list[str]:
    def changed(statement: list[str]) -> list[str]:
        head = LOOP.match(statement[0])
        if not head or " by " in head[2]:
            return statement
        low, high = split_outside_brackets(head[2], "..")
        body = [line.removeprefix("    ") for line in statement[1:-1]]
        return change(Loop(head[1], low, high, head[3] or "1", head[4] or "", body))

    return change_blocks(lines, lambda block: [line for each in statements(block) for line in changed(each)])


@rewrite
def while_loops(program: Program, lines: list[str]) -> list[str]:
    def change(loop: Loop) -> list[str]:
        if loop.options or any("continue" in line for line in loop.body):
            return loop.around(loop.body)
        end, body = program.name("v"), [*loop.body, f"{loop.variable} += {loop.step};"]
        start = [f"var {loop.variable} = i64({loop.low});", f"let {end} = i64({loop.high});"]
        return [*start, f"while {loop.variable} < {end} {{", *indent(body), "}"]

    return change_loops(lines, change)


@rewrite
def leading_breaks(program: Program, lines: list[str]) -> list[str]:
    def change(loop: Loop) -> list[str]:
        end = program.name("v")
        body = [f"if {loop.variable} >= {end} {{", "    break;", "}", *loop.body]
        return [f"let {end} = i64({loop.high});", *loop.around(body, "1 << 20")]

    return change_loops(lines, change)


def never(program: Program) -> str:
    """A number that no loop reaches, though the compiler cannot know."""
    return program.scalar("i64", "1000001")


@rewrite
def true_conditions(program: Program, lines: list[str]) -> list[str]:
    def change(loop: Loop) -> list[str]:
        return loop.around([f"if {loop.variable} != {never(program)} {{", *indent(loop.body), "}"])

    return change_loops(lines, change)


@rewrite
def spare_counters(program: Program, lines: list[str]) -> list[str]:
    def change(loop: Loop) -> list[str]:
        counter, sink = program.name("v"), program.name("y")
        program.parameters.append(f"inout {sink}: i64[1]")
        program.arrays[sink] = np.zeros(1, np.int64)
        use = f"store({sink}[0], {counter}, mask = {counter} == {never(program)});"
        return [f"var {counter} = 0;", *loop.around([*loop.body, f"{counter} += 1;"]), use]

    return change_loops(lines, change)


def names_set(lines: list[str]) -> set[str]:
    """Perhaps more."""
    return {name for line in lines for name in NAME.findall(re.split(r" in |(?<![=!])= ", line)[0])}


@rewrite
def early_loads(program: Program, lines: list[str]) -> list[str]:
    """To the top of their loop, and the last one first."""

    def change(loop: Loop) -> list[str]:
        changing, loads = names_set([line for line in loop.body if "= " in line or " in " in line]), list[str]()

        def named(box: Box) -> str:
            if changing & set(NAME.findall(str(box))) or re.search(r"\b[ytw]\d", str(box)):
                return str(box)
            name = program.name("v")
            loads.insert(0, f"let {name} = {box};")
            return name

        rest = [change_boxes(line, INPUT, named) for line in loop.body]
        return loop.around(loads + rest)

    return change_loops(lines, change)


@rewrite
def reordered(_: Program, lines: list[str]) -> list[str]:
    """Swaps neighbours that only compute, unless one sets what the other names."""

    def commute(first: list[str], second: list[str]) -> bool:
        if len(first + second) > 2 or re.search(r"\b[ytw]\d|[{}]|\b(break|continue|return)", first[0] + second[0]):
            return False
        return not any(names_set(a) & set(NAME.findall(b[0])) for a, b in [(first, second), (second, first)])

    def change(block: list[str]) -> list[str]:
        order, at = list(statements(block)), 0
        while at + 1 < len(order):
            swaps = commute(order[at], order[at + 1])
            if swaps:
                order[at], order[at + 1] = order[at + 1], order[at]
            at += 1 + swaps
        return [line for each in order for line in each]

    return change_blocks(lines, change)
