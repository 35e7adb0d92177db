"""Expressions as text, with what it takes to keep their results exact.

Every float holds an integer, and every value has a bound on its magnitude. An operation whose result might round
first tames its operands, so neither the order of a sum nor a fused multiply can change a bit. Integers simply wrap.
"""

from dataclasses import dataclass, replace

Shape = tuple[int, ...]

SIGNED = ("i8", "i16", "i32", "i64")
UNSIGNED = ("u8", "u16", "u32", "u64")
FLOATS = ("f16", "bf16", "f32", "f64")
FLOAT8S = ("e4m3", "e5m2")
INTEGERS = SIGNED + UNSIGNED
NUMBERS = INTEGERS + FLOATS
ELEMS = ("bool", *NUMBERS, *FLOAT8S)

UNBOUNDED = 2**64

# Tensor Cores align a sum's terms before adding them, so f32 is held a few bits short of its 24.
EXACT_FLOATS = {"f16": 2**11, "bf16": 2**8, "f32": 2**20, "f64": 2**40, "e4m3": 16, "e5m2": 8, "e2m1": 4}


@dataclass(frozen=True)
class Value:
    text: str  # binds as tightly as a name does
    elem: str
    shape: Shape
    bound: int
    loose: bool = False  # the sign of its zeros depends on the order of a sum

    def __str__(self) -> str:
        return self.text

    def bare(self) -> str:
        """Without outer brackets. Text that starts with one also ends with its partner, or else with a subscript."""
        depth = 0
        for position, character in enumerate(self.text):
            depth += (character == "(") - (character == ")")
            if depth == 0:
                return self.text[1:-1] if 0 < position == len(self.text) - 1 else self.text
        return self.text


def bits(elem: str) -> int:
    return 8 if elem == "bool" or elem in FLOAT8S else int(elem.lstrip("biuf"))


def exact_limit(elem: str) -> int:
    """Every integer up to this magnitude is one of the type's values."""
    return EXACT_FLOATS.get(elem) or (1 if elem == "bool" else (1 << (bits(elem) - (elem in SIGNED))) - 1)


def derive(text: str, elem: str, shape: Shape, bound: int, *operands: Value) -> Value:
    if elem in INTEGERS and bound > exact_limit(elem):
        bound = UNBOUNDED
    loose = elem in FLOATS and any(each.loose for each in operands)
    return Value(text, elem, shape, 1 if elem == "bool" else max(bound, 1), loose)


def number(elem: str, value: int) -> str:
    """A literal with no type, which suits `elem`."""
    if elem == "bool":
        return "true" if value else "false"
    return str(value) if elem in INTEGERS else f"{value}.0"


def listed(shape: Shape) -> str:
    return str(list(shape))


def constant(elem: str, shape: Shape, value: int) -> Value:
    text = f"{elem}({number(elem, value)})"
    if shape:
        text = f"full({listed(shape)}, {number(elem, value)}, {elem})" if value else f"zeros({listed(shape)}, {elem})"
    return derive(text, elem, shape, abs(value))


def firm(x: Value) -> Value:
    """`x` with the sign of its zeros settled."""
    return replace(x, text=f"({x} + 0.0)", loose=False) if x.loose else x


def tame(x: Value, bound: int) -> Value:
    """`x`, or if it may exceed the bound, a remainder of it that cannot."""
    if x.bound <= bound:
        return x
    most = max(1, min(bound, 20, exact_limit(x.elem)))
    if x.elem in UNSIGNED:
        return derive(f"({x} % {most + 1})", x.elem, x.shape, most)
    if x.elem in SIGNED:
        return derive(f"({x} % {2 * most + 1} - {most})", x.elem, x.shape, most)
    return convert(tame(convert(x, "i32"), most), x.elem)


def convert(x: Value, elem: str) -> Value:
    if x.elem == elem:
        return x
    if elem == "f16":
        x = tame(x, 30_000)
    if elem in FLOAT8S:
        x = firm(x)
    bound = x.bound
    if elem in EXACT_FLOATS and bound > exact_limit(elem):
        bound *= 2
    if elem in UNSIGNED and x.elem in SIGNED:
        bound = UNBOUNDED
    return derive(f"{elem}({x.bare()})", elem, x.shape, bound, x)


def broadcasts_to(small: Shape, shape: Shape) -> bool:
    return len(small) <= len(shape) and all(a in (1, b) for a, b in zip(small[::-1], shape[::-1], strict=False))


def broadcast(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else replace(x, text=f"broadcast({x.bare()}, {listed(shape)})", shape=shape)


def reshape(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else replace(x, text=f"reshape({x.bare()}, {listed(shape)})", shape=shape)
