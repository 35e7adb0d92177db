"""Rules whose steps round, overflow easily or are subnormal, though their results are exact.

They rest on what the language promises: `/` is correctly rounded, and a product has one rounding wherever it is used.
"""

from dataclasses import replace

from grammar import Site, expression_rule
from values import FLOATS, Shape, Value, convert, derive, exact_limit, firm, tame

# Powers of two that take the small integers close to the largest number, and among the subnormals.
EXPONENTS = {"f16": (5, -14, -22), "bf16": (100, -100, -130), "f32": (100, -100, -140), "f64": (900, -1000, -1060)}

# Each sets whole scores so far apart that the exponential of their difference is 0, and no product with it is exact.
STEEP_SCALES = ("1234.567", "70001.3", "3.3e7")


def factor(site: Site, elem: str, text: str) -> str:
    """A literal, or a parameter."""
    return site.program.scalar(elem, text) if site.dice.chance(0.6) else f"{elem}({text})"


@expression_rule(1.5)
def rescaled(site: Site, elem: str, shape: Shape) -> Value | None:
    """Works on huge or tiny multiples of its operands, and scales the result back."""
    if elem not in FLOATS:
        return None
    site.program.needs_exact_division = True
    unit = factor(site, elem, repr(2.0 ** site.dice.choice(EXPONENTS[elem])))
    x, y = tame(site.expression(elem, shape), 15), tame(site.operand(elem, shape), 15)
    forms = [f"{x} * {unit} + {y} * {unit}", f"{x} * {unit} * {y}", f"maximum({x} * {unit}, {y} * {unit})"]
    return derive(f"(({site.dice.choice(forms)}) / {unit})", elem, shape, 225, x, y)


@expression_rule(2)
def quotient(site: Site, elem: str, shape: Shape) -> Value | None:
    """One that is exact, or else the last bits of any."""
    if elem not in FLOATS:
        return None
    site.program.needs_exact_division = True
    dice = site.dice
    x = tame(site.expression(elem, shape), exact_limit(elem) // 64)
    divisor = factor(site, elem, f"{dice.choice([3, 7, 41, 47, 55, -61])}.0")
    if dice.extra(0.5):
        divisor = f"({tame(site.operand(elem, shape), 20)} * 2.0 + 1.0)"
    if dice.chance(0.5):
        return replace(x, text=f"({x} * {divisor} / {divisor})")
    scale = factor(site, elem, repr(2.0 ** dice.choice([0, 0, *EXPONENTS[elem]])))
    word = {"f32": "u32", "f64": "u64"}.get(elem, "u16")
    return convert(Value(f"(bitcast({firm(x)} * {scale} / {divisor}, {word}) % 13)", word, shape, 12), elem)


@expression_rule(2)
def at_the_top(site: Site, elem: str, shape: Shape) -> Value | None:
    """1 where a row of scaled scores is largest, and 0 elsewhere, as the steps of a softmax find it."""
    if elem != "f32" or not shape:
        return None
    dice, scores = site.dice, tame(site.expression(elem, shape), 1000).text
    if dice.extra(0.5):
        scores = f"where({site.operand('bool', shape, 2).bare()}, {scores}, -1e30)"
    c, axis = factor(site, elem, dice.choice(STEEP_SCALES)), dice.choice([-1, -1, -1, 0])
    top = dice.choice(["max(s * c, axis = axis, keep = true)", "max(s, axis = axis, keep = true) * c"])
    forms = [f"exp2(s * c - {top})", f"exp(c * s - {top})", f"f32({top} - s * c == 0)", "ceil(softmax(s * c, axis))"]
    name = site.program.name("top")
    site.program.functions[name] = f"fn {name}(s, c, axis) {{ return {dice.choice(forms)}; }}\n"
    return Value(f"{name}({scores}, {c}, {axis})", elem, shape, 1)
