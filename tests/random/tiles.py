"""Rules that move a tile's elements about, or fold them."""

import math
from dataclasses import replace

from grammar import MAX_ELEMENTS, Site, expression_rule, statement_rule
from values import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    UNBOUNDED,
    Shape,
    Value,
    bits,
    broadcast,
    convert,
    derive,
    exact_limit,
    firm,
    reshape,
    tame,
)

MAX_RANK = 5

# What `sum`, `prod` and `cumsum` take, by what they give.
SUMMED = {"i32": ("i32", "i32", "bool", "i8", "u8", "i16"), "f32": ("f32", "f32", "f16", "bf16")}
SUMMED |= {elem: (elem,) for elem in ("i64", "u32", "u64", "f64")}

# All are associative, and none commutes.
COMBINERS = {
    "first_set": "fn first_set(a, b) {\n    return where(a != 0, a, b);\n}\n",
    "last_set": "fn last_set(a, b) {\n    return where(b != 0, b, a);\n}\n",
    "compose": "fn compose(f, g) {\n    let (a, b) = f;\n    let (c, d) = g;\n    return (a * c, b * c + d);\n}\n",
}


def resized(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def combiner(site: Site, name: str) -> str:
    site.program.functions[name] = COMBINERS[name]
    return name


@expression_rule(1.5)
def reshaping(site: Site, elem: str, shape: Shape) -> Value | None:
    if not shape:
        return None
    left, extents = math.prod(shape), []
    for _ in range(site.dice.randint(0, 3)):
        extents.append(site.dice.choice([n for n in range(1, min(left, 128) + 1) if left % n == 0]))
        left //= extents[-1]
    return reshape(site.expression(elem, (*extents, left)), shape)


@expression_rule(2)
def permutation(site: Site, elem: str, shape: Shape) -> Value | None:
    if len(shape) < 2:
        return None
    if site.dice.chance(0.5):
        x = site.expression(elem, (*shape[:-2], shape[-1], shape[-2]))
        return replace(x, text=f"{x}.T", shape=shape)
    axes = site.dice.sample(range(len(shape)), len(shape))
    x = site.expression(elem, tuple(shape[axes.index(axis)] for axis in range(len(shape))))
    return replace(x, text=f"permute({x.bare()}, {axes})", shape=shape)


@expression_rule(1)
def broadcasting(site: Site, elem: str, shape: Shape) -> Value | None:
    return broadcast(site.operand(elem, shape), shape) if shape else None


@expression_rule(1)
def concatenation(site: Site, elem: str, shape: Shape) -> Value | None:
    axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    if not axes:
        return None
    axis = site.dice.choice(axes)
    cut = site.dice.choice([shape[axis] // 2, site.dice.randrange(1, shape[axis])])
    x, y = (
        site.expression(elem, resized(shape, axis, cut)),
        site.expression(elem, resized(shape, axis, shape[axis] - cut)),
    )
    return derive(f"concat({x.bare()}, {y.bare()}, {axis})", elem, shape, max(x.bound, y.bound), x, y)


@expression_rule(1.2)
def bitcast(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in INTEGERS:
        return None
    source = site.elem()
    width = (shape[-1] if shape else 1) * bits(elem)
    if source == "bool" or width % bits(source) or (bits(source) != bits(elem) and not shape):
        return None
    if math.prod(shape) * bits(elem) // bits(source) > 2 * MAX_ELEMENTS:
        return None
    x = firm(site.expression(source, (*shape[:-1], width // bits(source)) if shape else ()))
    return derive(f"bitcast({x.bare()}, {elem})", elem, shape, UNBOUNDED)


@expression_rule(4)
def unpacking(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in ("i8", "u8") or not shape or shape[-1] % 2:
        return None
    return derive(f"unpack4({site.expression(elem, (*shape[:-1], shape[-1] // 2)).bare()})", elem, shape, 15)


@expression_rule(0.8)
def taking(site: Site, elem: str, shape: Shape) -> Value | None:
    if not shape or math.prod(shape) > MAX_ELEMENTS:
        return None
    axis = site.dice.randrange(len(shape))
    (extent,) = site.shape(1, MAX_ELEMENTS * shape[axis] // math.prod(shape))
    x, indices = site.expression(elem, resized(shape, axis, extent)), site.expression("i32", shape, 1)
    return replace(x, text=f"take({x.bare()}, {indices} % {extent + 2} - 1, {axis})", shape=shape)


def unfolded(site: Site, shape: Shape) -> tuple[Shape, int, str]:
    """A shape that a reduction turns into this one, how many elements each result takes in, and the arguments."""
    known = [each for each in site.scope.variables if len(each.value.shape) == len(shape) + 1]
    chosen = site.dice.pick(e for e in known if shape in (e.value.shape[1:], e.value.shape[:-1]))
    if chosen and site.dice.chance(0.7):
        axis = len(shape) if chosen.value.shape[:-1] == shape else 0
        return chosen.value.shape, chosen.value.shape[axis], f", axis = {axis}"
    (extent,) = site.shape(1, MAX_ELEMENTS // math.prod(shape))
    if 1 in shape and (len(shape) == MAX_RANK or site.dice.chance(0.7)):
        return resized(shape, shape.index(1), extent), extent, f", axis = {shape.index(1)}, keep = true"
    axis = site.dice.randint(0, len(shape))
    return (*shape[:axis], extent, *shape[axis:]), extent, f", axis = {axis - site.dice.choice([0, len(shape) + 1])}"


def summed(site: Site, function: str, elem: str, source: Shape, count: int, arguments: str, shape: Shape) -> Value:
    x = site.expression(site.dice.choice(SUMMED[elem]), source)
    if elem in FLOATS:
        x = tame(x, 1 if function == "prod" else exact_limit(elem) // count)
    bound = x.bound * count if function != "prod" else 1 if elem in FLOATS else UNBOUNDED
    return replace(derive(f"{function}({x.bare()}{arguments})", elem, shape, bound), loose=elem in FLOATS)


@expression_rule(4)
def reduction(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in (*NUMBERS, "bool") or math.prod(shape) > MAX_ELEMENTS or len(shape) == MAX_RANK:
        return None
    functions = ["any", "all"] if elem == "bool" else ["max", "min", "reduce"]
    functions += ["sum"] * 4 + ["prod"] if elem in SUMMED else []
    function = site.dice.choice(functions + (["argmax", "argmin"] if elem == "i32" else []))
    source, count, arguments = unfolded(site, shape)
    if not shape and function != "reduce" and site.dice.chance(0.4):
        source = site.shape(site.dice.randint(1, 3))
        count, arguments = math.prod(source), ""

    if function in ("sum", "prod"):
        return summed(site, function, elem, source, count, arguments, shape)
    if function in ("argmax", "argmin"):
        x = firm(site.expression(site.dice.choice(NUMBERS), source))
        return derive(f"{function}({x.bare()}{arguments})", elem, shape, count)
    widened = elem == "f32" and site.dice.chance(0.4)
    x = convert(site.expression(site.dice.choice(["f16", "bf16"]) if widened else elem, source), elem)
    first = combiner(site, site.dice.choice(["first_set", "last_set"])) + ", " if function == "reduce" else ""
    return replace(x, text=f"{function}({first}{x.bare()}{arguments})", shape=shape)


@expression_rule(1.5)
def scanning(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in NUMBERS or not shape or math.prod(shape) > MAX_ELEMENTS:
        return None
    axis = site.dice.randrange(len(shape))
    if elem in SUMMED and site.dice.chance(0.6):
        return summed(site, "cumsum", elem, shape, shape[axis], f", axis = {axis}", shape)
    x, function = site.expression(elem, shape), combiner(site, site.dice.choice(["first_set", "last_set"]))
    return replace(x, text=f"scan({function}, {x.bare()}, {axis}{site.dice.choice(['', ', reverse = true'])})")


@expression_rule(0.4)
def sorting(site: Site, elem: str, shape: Shape) -> Value | None:
    if not shape or math.prod(shape) > MAX_ELEMENTS:
        return None
    axis = site.dice.randrange(len(shape))
    how = f"{axis}{site.dice.choice(['', ', descending = true'])}"
    if elem in NUMBERS and site.dice.chance(0.4):
        x = firm(site.expression(elem, shape))
        return replace(x, text=f"sort({x.bare()}, {how})")
    keys = firm(site.expression(site.dice.choice(NUMBERS), shape)).bare()
    if elem == "i32" and site.dice.chance(0.7):
        return Value(f"argsort({keys}, {how})", elem, shape, shape[axis])
    values = firm(site.expression(elem, shape))
    return replace(values, text=f"sort(({keys}, {values.bare()}), {how})[1]")


@expression_rule(0.8)
def counting(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem != "i32" or not shape or math.prod(shape) > MAX_ELEMENTS:
        return None
    axis = site.dice.randrange(len(shape))
    if len(shape) == 1 and site.dice.chance(0.7):
        given, along = site.shape(site.dice.randint(0, 3)), ""
    else:
        length = site.shape(1, MAX_ELEMENTS * shape[axis] // math.prod(shape))[0]
        given, along = resized(shape, axis, length), f", axis = {axis}"
    keys = site.expression(site.dice.choice(INTEGERS), given).bare()
    mask = f", mask = {site.operand('bool', given).bare()}" if site.dice.extra(0.5) else ""
    return Value(f"histogram({keys}, {shape[axis]}{mask}{along})", elem, shape, math.prod(given))


def destructured(site: Site, text: str, results: list[Value]) -> list[str]:
    names = [site.scope.define(f"{site.dice.path}.{i}", value).value.text for i, value in enumerate(results)]
    return [f"let ({', '.join(names)}) = {text};"]


@statement_rule(0.7)
def fold_of_pairs(site: Site) -> list[str]:
    elem, shape = site.dice.choice(INTEGERS), site.shape(site.dice.randint(1, 3), MAX_ELEMENTS // 2)
    axis = site.dice.randrange(len(shape))
    pair = f"({site.expression(elem, shape)} | 1, {site.expression(elem, shape).bare()})"
    if site.dice.chance(0.5):
        text, shape = f"reduce({combiner(site, 'compose')}, {pair}, {axis})", shape[:axis] + shape[axis + 1 :]
    else:
        text = f"scan({combiner(site, 'compose')}, {pair}, {axis}, reverse = {site.dice.choice(['true', 'false'])})"
    return destructured(site, text, [Value("", elem, shape, UNBOUNDED)] * 2)


@statement_rule(0.1)
def random_bits(site: Site) -> list[str]:
    shape = site.shape(site.dice.randint(1, 2), 256)
    text = f"philox({site.expression('u64', ()).bare()}, {site.expression('u64', shape).bare()})"
    return destructured(site, text, [Value("", "u32", shape, UNBOUNDED)] * 4)


@statement_rule(0.4)
def selecting(site: Site) -> list[str]:
    length = site.dice.choice([5, 33, 100, 256, 300, 700])
    others = site.shape(site.dice.randint(0, 2), MAX_ELEMENTS // length)
    axis, k = site.dice.randint(0, len(others)), min(length, site.dice.choice([1, 3, 9, 16, 40]))
    shape = (*others[:axis], length, *others[axis:])
    x, top = firm(site.expression(site.dice.choice(NUMBERS), shape)), resized(shape, axis, k)
    return destructured(site, f"topk({x.bare()}, {k}, {axis})", [replace(x, shape=top), Value("", "i32", top, length)])
