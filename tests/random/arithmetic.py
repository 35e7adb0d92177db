"""Rules for constants and elementwise operations."""

import math
from dataclasses import replace

from grammar import Site, expression_rule
from values import (
    FLOAT8S,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    UNBOUNDED,
    UNSIGNED,
    Shape,
    Value,
    bits,
    broadcast,
    constant,
    convert,
    derive,
    exact_limit,
    number,
    tame,
)

NARROWER = {"i16": "i8", "i32": "u8", "i64": "i32", "u16": "u8", "u64": "u32", "f32": "bf16", "f64": "f32"}


def some_number(site: Site, elem: str) -> int:
    if elem in INTEGERS and site.dice.chance(0.1):
        return site.dice.choice([exact_limit(elem), exact_limit(elem) // 2 + 1, bits(elem), bits(elem) - 1])
    value = site.dice.choice([0, 1, 1, 2, 3, 4, 5, 7, 8])
    return -value if site.dice.chance(0.25) and elem not in UNSIGNED else value


def operands(site: Site, elem: str, shape: Shape, bound: int = UNBOUNDED**2) -> tuple[Value, Value]:
    """Two operands within the bound, which together have this type and shape. One may be a literal, or narrower."""
    x = tame(site.expression(elem, shape), bound)
    literal, kind = some_number(site, elem), site.dice.random()
    if kind < 0.3 and abs(literal) <= bound:
        y = derive(f"({number(elem, literal)})" if literal < 0 else number(elem, literal), elem, (), abs(literal))
    elif kind < 0.35:
        y = x
    else:
        y = tame(site.operand(NARROWER.get(elem, elem) if kind < 0.45 else elem, shape), bound)
    return (x, y) if site.dice.chance(0.75) else (y, x)


@expression_rule(1)
def literal(site: Site, elem: str, shape: Shape) -> Value:
    return constant(elem, shape, some_number(site, elem))


def along(shape: Shape, axis: int) -> Value:
    """Each position's number on this axis."""
    subscripts = ", ".join(":" if i == axis else "none" for i in range(len(shape)))
    text = f"arange({shape[axis]})" + f"[{subscripts}]" * (len(shape) > 1)
    return derive(text, "i32", tuple(n if i == axis else 1 for i, n in enumerate(shape)), shape[axis])


def edge(site: Site, shape: Shape, starts: list[str]) -> str:
    """Compares positions, as causal masks and windows do. Each axis counts from its entry of `starts`."""
    dice = site.dice

    def side(axis: int) -> str:
        if dice.chance(0.15):
            return starts[axis]
        return f"{starts[axis]} {dice.choice('++++-')} {along(shape, axis)}"

    # Those next to a tile's extent put the edge at its very corner.
    near = [extent * sign + by for extent in shape for sign in (1, -1) for by in (-2, -1, 0, 1)]
    distance = dice.choice([0, 0, 0, 1, -1, 5, 2**31, 5 - 2**32, *dice.sample(near, 5)])
    shift = site.program.scalar(dice.choice(["i32", "i64"]), str(distance)) if abs(distance) < 2**31 else distance
    operator = dice.choice(["<", "<", "<=", "<=", ">", ">=", "==", "!="])
    text = f"({side(-1 % len(shape))} {operator} {side(0)} + {shift if dice.chance(0.6) else distance})"
    if dice.extra(0.3):
        text = f"({text} {dice.choice(['&&', '&&', '||'])} {edge(site.fork(), shape, starts)})"
    return f"(!{text})" if dice.extra(0.1) else text


@expression_rule(6)
def edges(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem != "bool" or not shape:
        return None
    starts = [convert(site.expression(site.dice.choice(["i32", "i32", "i64"]), (), 1), "i64").text for _ in shape]
    return derive(f"broadcast({edge(site, shape, starts)}, {list(shape)})", elem, shape, 1)


@expression_rule(2)
def positions(site: Site, elem: str, shape: Shape) -> Value | None:
    if not shape:
        return None
    axis = site.dice.randrange(len(shape))
    line = along(shape, axis)
    if site.dice.chance(0.6):
        base = site.expression("i64", (), 1)
        line = derive(f"({base} + {line})", "i64", line.shape, base.bound + line.bound)
    if elem == "bool":
        limit = site.small(20)
        line = derive(f"({line} < {limit} + {shape[axis] // 2})", "bool", line.shape, 1)
    return broadcast(convert(line, elem), shape)


@expression_rule(3)
def conversion(site: Site, elem: str, shape: Shape) -> Value:
    return convert(site.expression(site.elem(), shape), elem)


@expression_rule(4)
def sum_or_difference(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in NUMBERS:
        return None
    x, y = operands(site, elem, shape, exact_limit(elem) // 2 if elem in FLOATS else UNBOUNDED)
    operator = site.dice.choice("++-")
    bound = UNBOUNDED if operator == "-" and elem in UNSIGNED else x.bound + y.bound
    return derive(f"({x} {operator} {y})", elem, shape, bound, x, y)


@expression_rule(3)
def multiplication(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in NUMBERS:
        return None
    half = exact_limit(elem) // 2
    x, y = operands(site, elem, shape, math.isqrt(half) if elem in FLOATS else UNBOUNDED)
    if elem in FLOATS and site.dice.chance(0.2):
        z = tame(site.operand(elem, shape), half)
        return derive(f"fma({x}, {y}, {z})", elem, shape, x.bound * y.bound + z.bound, x, y, z)
    return derive(f"({x} * {y})", elem, shape, x.bound * y.bound, x, y)


@expression_rule(4)
def integer_operation(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in INTEGERS:
        return None
    x, y = operands(site, elem, shape)
    widest = 2 * max(x.bound, y.bound)
    forms = {f"({x} / {y})": x.bound, f"({x} % {y})": y.bound, f"cdiv({x}, {y})": x.bound, f"({x} >> {y})": x.bound}
    forms |= {f"({x} & {y})": widest, f"({x} | {y})": widest, f"({x} ^ {y})": widest}
    forms |= {f"({x} << {y})": UNBOUNDED, f"mulhi({x}, {y})": UNBOUNDED}
    forms |= {f"popcount({x} ^ {y})": 64, f"clz({x} & {y})": 64}
    text = site.dice.choice(list(forms))
    return derive(text, elem, shape, forms[text])


@expression_rule(2)
def extreme(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in NUMBERS:
        return None
    if site.dice.chance(0.3):
        x, low = site.expression(elem, shape), site.dice.randint(0 if elem in UNSIGNED else -6, 2)
        return derive(f"clamp({x}, {number(elem, low)}, {number(elem, 7)})", elem, shape, 7, x)
    x, y = operands(site, elem, shape)
    names = ["minimum", "maximum", *["fmin", "fmax"] * (elem in FLOATS)]
    return derive(f"{site.dice.choice(names)}({x}, {y})", elem, shape, max(x.bound, y.bound), x, y)


@expression_rule(2)
def unary(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem in FLOAT8S:
        return None
    x = site.expression(elem, shape)
    if elem == "bool":
        return replace(x, text=f"(!{x})")
    forms = [f"(-{x})", f"abs({x})"]
    if elem in INTEGERS:
        return derive(site.dice.choice([*forms, f"(~{x})"]), elem, shape, x.bound + 1 if elem in SIGNED else UNBOUNDED)
    exact = tame(x, exact_limit(elem))
    forms += [f"floor({exact} / 4.0)", f"ceil({exact} * 0.25)", f"round({exact} * 0.5)", f"({exact} % 4.0)"]
    return derive(site.dice.choice(forms), elem, shape, max(x.bound, 4), x)


@expression_rule(10)
def comparison(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem != "bool":
        return None
    if site.dice.chance(0.3):
        x, y = site.expression(elem, shape), site.operand(elem, shape)
        return derive(f"({x} {site.dice.choice(['&&', '||', '&', '|', '^', '==', '!='])} {y})", elem, shape, 1)
    x, y = operands(site, site.dice.choice([*NUMBERS, "i32", "i64", "i64"]), shape)
    return derive(f"({x} {site.dice.choice(['<', '<=', '>', '>=', '==', '!='])} {y})", elem, shape, 1)


@expression_rule(2)
def selection(site: Site, elem: str, shape: Shape) -> Value:
    condition, x, y = site.operand("bool", shape), site.expression(elem, shape), site.operand(elem, shape)
    x, y = (x, y) if site.dice.chance(0.5) else (y, x)
    return derive(f"where({condition.bare()}, {x.bare()}, {y.bare()})", elem, shape, max(x.bound, y.bound), x, y)


@expression_rule(0.7)
def call(site: Site, elem: str, shape: Shape) -> Value:
    site.program.functions["either"] = "fn either(c, a, b) {\n    if c {\n        return a;\n    }\n    return b;\n}\n"
    condition, x, y = site.expression("bool", ()), site.expression(elem, shape), site.expression(elem, shape)
    return derive(f"either({condition.bare()}, {x.bare()}, {y.bare()})", elem, shape, max(x.bound, y.bound), x, y)
