"""Rules for subscripts, loads, views, stores and atomics.

A point reads anywhere in what no point of its grid writes. It writes only to elements that are its own: its slab of a
tensor's first axis, or its window of a tensor cut into tiles. The one exception is a tensor that only atomics
update, by an operation that commutes and whose results go unused.
"""

import math
from dataclasses import replace

from grammar import MAX_ELEMENTS, Site, expression_rule, statement_rule
from positions import Piece, flat_load, spelled_load, spelled_store
from program import Tensor, input_bound
from values import (
    FLOATS,
    INTEGERS,
    UNBOUNDED,
    Shape,
    Value,
    bits,
    convert,
    derive,
    exact_limit,
    firm,
    number,
    reshape,
    tame,
)

WIDE_INTEGERS = ("i32", "i64", "u32", "u64")
ATOMICS: dict[str, tuple[str, ...]] = {elem: ("add", "min", "max", "and", "or", "xor") for elem in WIDE_INTEGERS}
ATOMICS |= {"f32": ("add", "min", "max"), "f16": ("add",), "bf16": ("add",), "f64": ("add",)}


def ragged(site: Site, extent: int, elem: str) -> int:
    """An extent at or a little below this one, more often than not in whole 16 bytes."""
    piece = 128 // bits(elem)
    kind, cut = site.dice.random(), site.dice.randint(1, 9)
    if kind < 0.45 or not site.dice.fork().kept():
        return extent
    return max(extent - cut, 1) if kind < 0.7 or extent <= piece else (extent - 1) // piece * piece


def extents_around(site: Site, elem: str, shape: Shape) -> Shape:
    """Those of a tensor in which tiles of this shape mostly lie."""
    growth = [site.dice.choice([1, 1, 2, 3]) if axis + 2 >= len(shape) else 1 for axis in range(len(shape))]
    extents = [ragged(site, extent * times, elem) for extent, times in zip(shape, growth, strict=True)]
    if not shape or site.dice.chance(0.25):
        extents.insert(site.dice.randint(0, len(shape)), 0 if site.dice.chance(0.03) else site.dice.randint(1, 5))
    return tuple(extents)


def offset(site: Site, extent: int, length: int) -> str:
    """Where a piece of this length might begin."""
    site = site.fork()
    room, kind = max(extent - length, 0), site.dice.random()
    if kind < 0.25 or not site.dice.kept():
        return "0"
    if kind < 0.45:
        return str(site.dice.randint(-2, room + 2))
    if kind < 0.6 and room > 0:
        return site.dice.choice(site.scope.axes).start(length)
    if kind < 0.8:
        return f"{site.expression('i64', (), 1)} % {room // length + 1} * {length}"
    if kind < 0.97:
        return f"{site.expression(site.dice.choice(['i32', 'i64']), (), 1)} % {room + 3} - 1"
    return site.expression(site.dice.choice(INTEGERS), (), 1).bare()


def gather(site: Site, extent: int, shape: Shape, distinct: bool) -> str:
    if distinct:
        count = math.prod(shape)
        modulus = max(count, extent)
        stride = site.dice.choice([n for n in (1, 2, 3, 5, 7, 11) if math.gcd(n, modulus) == 1])
        text = f"((arange({count}) * {stride} + {site.small(9)}) % {modulus} - {site.dice.choice([0, 0, 1])})"
        return reshape(Value(text, "i64", (count,), modulus), shape).bare()
    if site.dice.chance(0.15):
        return site.expression(site.dice.choice(INTEGERS), shape, 1).bare()
    return f"{site.expression(site.dice.choice(['i32', 'i64']), shape, 2)} % {extent + 2} - 1"


def subscripts(site: Site, tensor: Tensor, shape: Shape, distinct: bool = False) -> str:
    """Selects a tile of this shape. With `distinct`, no element is named twice."""
    dice, rank = site.dice, len(tensor.extents)
    if tensor.window:
        return f"{tensor.name}[{', '.join(tensor.own)}]"

    # The tile's axes from `first` to `last` come from gathers, and each other one from a slice or `none`.
    first = last = gathers = 0
    added = [extent == 1 and dice.chance(0.4) for extent in shape]
    if shape and (dice.chance(0.2) or added.count(False) > rank):
        width = max(dice.choice([1, 1, 1, 2]), len(shape) - rank + 1)
        first = dice.randint(0, max(len(shape) - width, 0))
        last, gathers = min(first + width, len(shape)), 1
    slices = sum(not added[axis] for axis in range(len(shape)) if not first <= axis < last)
    gathers += gathers and rank > slices + 1 and dice.chance(0.5)
    points = sorted(range(rank), key=lambda axis: tensor.extents[axis])[: rank - slices - gathers]

    entries, sources = list(tensor.own), iter(range(rank))

    def next_axis() -> int:
        """Passes over the axes that take a scalar. Past the last axis, gives the rank."""
        for axis in sources:
            if axis not in points:
                return axis
            entries.append(offset(site, tensor.extents[axis], 1))
        return rank

    for position, length in enumerate(shape):
        if first <= position < last:
            for i in range(gathers if position == first else 0):
                extent = tensor.extents[next_axis()]
                entries.append(gather(site, extent, shape[first:last][-i:], distinct and i == 0))
        elif added[position]:
            entries.append("none")
        else:
            axis = next_axis()
            whole = tensor.constant[axis] and tensor.extents[axis] == length and dice.chance(0.8)
            entries.append(":" if whole else f"{offset(site, tensor.extents[axis], length)} +: {length}")
    next_axis()
    return f"{tensor.name}[{', '.join(entries)}]"


def mask(site: Site, shape: Shape, probability: float) -> str:
    return f", mask = {site.operand('bool', shape, 2).bare()}" if site.dice.extra(probability) else ""


def load_from(site: Site, tensor: Tensor, shape: Shape) -> Value:
    text, options = subscripts(site, tensor, shape), mask(site, shape, 0.2)
    value = derive(text, tensor.elem, shape, tensor.bound)
    if site.dice.extra(0.15):
        pad = site.operand(tensor.elem, shape, 1)
        value, options = derive(text, tensor.elem, shape, max(tensor.bound, pad.bound), pad), f", pad = {pad}{options}"
    return replace(value, text=f"load({text}{options})") if options else value


def can_give(tensor: Tensor, shape: Shape) -> bool:
    return tensor.window == shape if tensor.window else len(tensor.extents) >= min(len(shape), 2)


@expression_rule(7)
def loading(site: Site, elem: str, shape: Shape) -> Value:
    known = site.program.readable + site.scope.tensors
    tensor = site.dice.pick(each for each in known if each.elem == elem and can_give(each, shape))
    if site.dice.chance(0.6) or not tensor:
        extents = extents_around(site.fork("extents"), elem, shape)
        tensor = site.program.tensor_or_item(site.dice.fork("new"), "in", elem, extents, input_bound(site.dice, elem))
    return load_from(site.fork("load"), tensor, shape)


@expression_rule(2)
def loading_positions(site: Site, elem: str, shape: Shape) -> Value | None:
    if not shape:
        return None
    extents = [ragged(site, length * site.dice.choice([1, 2]), elem) for length in shape]
    tensor = site.program.tensor(site.dice.fork(), "in", elem, tuple(extents), input_bound(site.dice, elem))
    pieces = [Piece(f"i64({offset(site, extent, n)})", n, extent) for extent, n in zip(extents, shape, strict=True)]
    text = spelled_load(site.fork(), tensor.name, [], pieces, number(elem, int(site.dice.chance(0.3))))
    return derive(text, elem, shape, max(tensor.bound, 1))


@expression_rule(0.7)
def loading_flat(site: Site, elem: str, shape: Shape) -> Value | None:
    if len(shape) != 2:
        return None
    pitch = ragged(site, shape[1] * site.dice.choice([1, 2]), elem)
    extent = ragged(site, pitch * shape[0], elem)
    tensor = site.program.tensor(site.dice.fork(), "in", elem, (extent,), input_bound(site.dice, elem))
    pieces = [
        Piece(f"i64({offset(site, shape[0], 1)})", shape[0], shape[0]),
        Piece(f"i64({offset(site, pitch, shape[1])})", shape[1], pitch),
    ]
    return derive(flat_load(site.fork(), tensor.name, pieces), elem, shape, tensor.bound)


@expression_rule(1.5)
def subscripting(site: Site, elem: str, shape: Shape) -> Value | None:
    extents = extents_around(site, elem, shape)
    if not 0 < math.prod(extents) <= MAX_ELEMENTS or len(extents) > 5:
        return None
    x = site.expression(elem, extents)
    tile = Tensor("", x.text, elem, extents, (True,) * len(extents), x.bound)
    return replace(x, text=subscripts(site, tile, shape), shape=shape)


def shape_within(site: Site, tensor: Tensor) -> Shape:
    shape = [site.dice.choice([max(n, 1), site.dice.randint(1, n + 1)]) for n in tensor.extents][-4:]
    while math.prod(shape) > MAX_ELEMENTS:
        shape[shape.index(max(shape))] //= 2
    return tensor.window or tuple(shape[site.dice.chance(0.2) :])


@statement_rule(2.5)
def reading_back(site: Site) -> list[str] | None:
    """From a view, or from what this point or an earlier grid wrote."""
    tensor = site.dice.pick(site.scope.tensors + [each for each in site.program.readable if each.name[0] != "x"])
    if not tensor:
        return None
    value = load_from(site, tensor, shape_within(site, tensor))
    return [f"let {site.scope.define(site.dice.path, value).value} = {value.bare()};"]


@statement_rule(1.2)
def viewing(site: Site) -> list[str] | None:
    tensor = site.dice.pick(each for each in site.program.readable + site.scope.tensors if each.extents)
    if not tensor:
        return None
    entries = list(tensor.own)
    kept: list[tuple[int, bool]] = []
    for axis, (extent, constant) in enumerate(zip(tensor.extents, tensor.constant, strict=True)):
        kind = site.dice.random()
        if kind < 0.2 and (kept or axis + 1 < len(tensor.extents)):
            entries.append(offset(site, extent, 1))
        elif kind < 0.5:
            entries.append(":")
            kept.append((extent, constant))
        else:
            entries.append(f"{site.small(2)}..{site.small(3)} + {extent - 1}")
            kept.append((extent, False))
    name = site.program.name("w")
    extents, constant_axes = zip(*kept, strict=True)
    view = replace(tensor, key=site.dice.path, name=name, extents=extents, constant=constant_axes, own=())
    site.scope.tensors.append(view)
    lines = [f"let {name} = &{tensor.name}[{', '.join(entries)}];"]
    value = load_from(site, view, shape_within(site, view))
    return [*lines, f"let {site.scope.define(site.dice.path, value).value} = {value.bare()};"]


def new_output(site: Site, elem: str, shape: Shape, bound: int, access: str = "inout") -> Tensor:
    """A tensor in which each point owns room for a tile of this shape. An `out` one is never read back."""
    scope, dice = site.scope, site.dice
    windowed = len(shape) >= len(scope.axes) and dice.chance(0.6)
    if windowed:
        axes = [None] * (len(shape) - len(scope.axes)) + list(scope.axes)
        own = tuple(f"{axis.start(n) if axis else 0} +: {n}" for axis, n in zip(axes, shape, strict=True))
        extents = tuple(
            ragged(site, n * (axis.points if axis else 1), elem) for axis, n in zip(axes, shape, strict=True)
        )
    elif shape and dice.chance(0.5):
        windowed, own, extents = True, (scope.point(), *(f"0 +: {n}" for n in shape)), (scope.points(), *shape)
    else:
        own, extents = (scope.point(),), (scope.points(), *extents_around(site, elem, shape))

    if access == "inout" and scope.has_successor and dice.extra(0.4):
        whole = site.program.scratch(dice, elem, extents, bound, number(elem, dice.randint(0, 1)))
    else:
        whole = site.program.tensor_or_item(dice, access, elem, extents, bound)
    mine = replace(whole, extents=extents[len(own) :], constant=whole.constant[len(own) :], writable=True, own=own)
    mine = replace(mine, window=shape if windowed else ())
    if access == "inout":
        site.program.written.append(whole)
        scope.tensors.append(mine)
    return mine


def store_to(site: Site, tensor: Tensor, shape: Shape, value: Value) -> list[str]:
    place, options = subscripts(site, tensor, shape, distinct=True), mask(site, shape, 0.15)
    text = firm(tame(value, tensor.bound)).bare()
    return [f"store({place}, {text}{options});" if options else f"{place} = {text};"]


def window_of(site: Site, tensor: Tensor, starts: list[str], shape: Shape, before: list[str]) -> str:
    """Selects a tile at these starts, or through a view only some of its elements, or the tile a fixed way on."""
    entries = [f"{start} +: {length}" for start, length in zip(starts, shape, strict=True)]
    if not site.dice.extra(0.5):
        return f"{tensor.name}[{', '.join(entries)}]"
    axis, ranges = site.dice.choice([0, 0, len(shape) - 1]), [":"] * len(shape)
    if site.dice.chance(0.5):
        ranges[axis] = f"{starts[axis]}..{starts[axis]} + {shape[axis]} - {site.scope.point()} * 7 % {shape[axis] + 1}"
        entries[axis] = f"0 +: {shape[axis]}"
    else:
        ranges[axis] = f"{site.dice.choice([0, 1, 8])}..{tensor.extents[axis] - site.dice.choice([0, 3, 8])}"
    name = site.program.name("w")
    before.append(f"let {name} = &{tensor.name}[{', '.join(ranges)}];")
    return f"{name}[{', '.join(entries)}]"


def store_window(site: Site, value: Value) -> list[str]:
    """As an epilogue does, to a tensor with a tile for each point, which this grid never reads."""
    scope, shape, lines = site.scope, value.shape, list[str]()
    extents = (shape[0] * scope.points(), *shape[1:])
    tensor = site.program.tensor(site.dice.fork(), "inout", value.elem, extents, value.bound)
    starts = [f"{scope.point()} * {shape[0]}", *["0"] * (len(shape) - 1)]
    site.program.written.append(tensor)
    if site.dice.extra(0.4):
        pieces = [Piece(*each) for each in zip(starts, shape, extents, strict=True)]
        return [spelled_store(site.fork(), tensor.name, pieces, firm(value).bare())]
    place = window_of(site.fork(), tensor, starts, shape, lines)
    return [*lines, f"{place} = {firm(value).bare()};"]


def add_window(site: Site, value: Value, row: str) -> list[str]:
    """Adds an f32 tile, from this row on, to sums that all points share, as a split product does."""
    dice, shape, lines = site.dice, value.shape, list[str]()
    updates = 2 * max(site.scope.points(), 1) * site.scope.runs
    elem = dice.choice([each for each in ("f32", "f32", "f16", "bf16") if exact_limit(each) >= 4 * updates] or ["f64"])
    value = convert(tame(firm(value), exact_limit(elem) // 2 // updates), elem)
    extents = tuple(ragged(site, length * dice.choice([1, 2, 3]), elem) for length in shape)
    tensor = site.program.tensor(dice.fork(), "inout", elem, extents, 8)
    site.program.written.append(replace(tensor, bound=exact_limit(elem)))
    for _ in range(1 + dice.extra(0.2)):
        place = window_of(site.fork(), tensor, [row, *["0"] * (len(shape) - 1)], shape, lines)
        lines.append(f"atomic_add({place}, {value.bare()}{mask(site, shape, 0.1)});")
    return lines


def store_anew(site: Site, value: Value) -> list[str]:
    site = replace(site, depth=2)
    if site.scope.tensor_cores and len(value.shape) == 2:
        if value.elem == "f32" and site.dice.extra(0.2):
            return add_window(site.fork("add"), value, site.dice.choice(site.scope.axes).start(value.shape[0]))
        if site.dice.extra(0.25):
            return store_window(site.fork("window"), value)
    access = "out" if site.dice.extra(0.25) else "inout"
    return store_to(site, new_output(site.fork(), value.elem, value.shape, value.bound, access), value.shape, value)


@statement_rule(2.5)
def storing_again(site: Site) -> list[str] | None:
    tensor = site.dice.pick(each for each in site.scope.tensors if each.writable)
    if not tensor:
        return None
    shape = shape_within(site, tensor)
    return store_to(site, tensor, shape, site.operand(tensor.elem, shape))


def atomic_options(site: Site, shape: Shape) -> str:
    order = site.dice.choice(["acquire", "release", "acq_rel"])
    options = mask(site, shape, 0.3) + (f", order = {order}" if site.dice.extra(0.2) else "")
    return options + (", scope = system" if site.dice.extra(0.1) else "")


@statement_rule(1.2)
def shared_atomic(site: Site) -> list[str]:
    elem = site.dice.choice(list(ATOMICS))
    update, updates = site.dice.choice(ATOMICS[elem]), max(site.scope.points(), 1) * site.scope.runs
    if elem in FLOATS and updates > exact_limit(elem) // 4:
        elem = "f64"
        update = "add"
    room = exact_limit(elem) // 2 // updates if elem in FLOATS else UNBOUNDED
    shape = site.shape(site.dice.randint(0, 2), min(room, 512))
    value = firm(tame(site.operand(elem, shape), room // math.prod(shape) if elem in FLOATS else UNBOUNDED))
    tensor = site.program.tensor(site.dice.fork(), "inout", elem, extents_around(site, elem, shape), 8)
    site.program.written.append(replace(tensor, bound=exact_limit(elem) if elem in FLOATS else UNBOUNDED))
    return [f"atomic_{update}({subscripts(site, tensor, shape)}, {value.bare()}{atomic_options(site, shape)});"]


@statement_rule(0.8)
def private_atomic(site: Site) -> list[str]:
    """On the point's own elements, so the old values are certain."""
    elem = site.dice.choice(WIDE_INTEGERS)
    usable = (e for e in site.scope.tensors if e.writable and e.elem in WIDE_INTEGERS and e.bound == UNBOUNDED)
    tensor = site.dice.pick(usable) or new_output(
        site.fork("new"), elem, site.shape(site.dice.randint(0, 2)), UNBOUNDED
    )
    site = site.fork("update")
    shape, update = shape_within(site, tensor), site.dice.choice([*ATOMICS[elem], "xchg", "cas", "cas"])
    place = subscripts(site, tensor, shape, distinct=True)
    if site.dice.chance(0.2):
        return [f"atomic_store({place}, atomic_load({place}, order = acquire) ^ 1, order = release);"]
    expected = f"{place} ^ ({site.operand(tensor.elem, shape, 1)} & 1), " if update == "cas" else ""
    text = f"atomic_{update}({place}, {expected}{site.operand(tensor.elem, shape).bare()}{atomic_options(site, shape)})"
    return [f"let {site.scope.define(site.dice.path, Value(text, tensor.elem, shape, UNBOUNDED)).value} = {text};"]
