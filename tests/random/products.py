"""Rules for matrix products: anywhere in an expression, and summed over a K loop as real kernels do."""

import math
from dataclasses import replace

from grammar import Site, expression_rule, statement, statement_rule
from memory import gather, ragged
from positions import Piece, flat_load, spelled_load
from program import Variable, indent
from schedule import loop_options, value_options
from values import FLOAT8S, UNBOUNDED, Shape, Value, bits, constant, convert, derive, exact_limit, number, tame

# The operands' types, by the result's.
OPERANDS = {
    "f32": [("f16", "f16"), ("bf16", "bf16")] * 4 + [("f32", "f32")] * 2 + [(a, b) for a in FLOAT8S for b in FLOAT8S],
    "i32": [("i8", "i8"), ("i8", "u8"), ("u8", "i8"), ("u8", "u8")],
    "f64": [("f64", "f64")],
}


def operand_bound(elem: str, terms: int) -> int:
    """Sums of 8-bit floats keep few bits, and those of 8-bit integers cannot overflow."""
    if elem in ("i8", "u8"):
        return 2**64
    return 2 if elem in FLOAT8S else min(16, math.isqrt(exact_limit("f32") // 4 // terms))


def term_bound(a: Value, b: Value) -> int:
    return min(a.bound, 256) * min(b.bound, 256)


def accumulator_registers(elem: str, shape: Shape) -> int:
    """Of each thread in one warp, after padding to whole fragments."""
    return math.prod(shape[:-2]) * math.ceil(shape[-2] / 16) * math.ceil(shape[-1] / 8) * bits(elem) // 8


@expression_rule(3)
def product(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in OPERANDS or len(shape) not in (2, 3) or max(shape) > 256:
        return None
    if site.scope.warps and accumulator_registers(elem, shape) > 200 * site.scope.warps:
        return None
    left, right = site.dice.choice(OPERANDS[elem])
    most = min(2048 * 4 // math.prod(shape[:-2]) // max(shape[-2:]) // (1 + (elem == "f64")), 128)
    feeding = site.dice.pick(e for e in site.scope.variables if e.value.shape[:-1] == shape[:-1])
    (k,) = feeding.value.shape[-1:] if feeding and feeding.value.shape[-1] <= most else site.shape(1, most)
    a = tame(site.expression(left, (*shape[:-1], k)), operand_bound(left, k))
    b = tame(site.expression(right, (*shape[:-2], k, shape[-1])), operand_bound(right, k))
    text, bound = f"({a} @ {b})", term_bound(a, b) * k
    if site.dice.chance(0.3):
        c = tame(site.expression(elem, shape), 1024)
        fast = ", fast = true" if site.dice.chance(0.4) else ""
        text, bound = f"mma({a.bare()}, {b.bare()}, {c.bare()}{fast})", bound + c.bound
    return replace(derive(text, elem, shape, bound), loose=elem != "i32")


def grid_piece(site: Site, axis_from_end: int, length: int, elem: str) -> Piece:
    if axis_from_end > len(site.scope.axes):
        return Piece("0", length, ragged(site, length, elem))
    axis = site.scope.axes[-axis_from_end]
    return Piece(axis.start(length), length, ragged(site, length * max(axis.points, 1), elem))


def loaded_operand(
    site: Site, elem: str, rows: Piece, columns: Piece, bound: int, before: list[str], transposing: float = 0.5
) -> Value:
    """A tile of a new tensor, which may be stored either way round, batched, gathered, seen through a view, or cut
    from a larger tile."""
    dice, shape = site.dice, (rows.length, columns.length)
    transposed = dice.chance(transposing)
    pieces = [columns, rows] if transposed else [rows, columns]
    entries = [f"{piece.start} +: {piece.length}" for piece in pieces]
    if dice.extra(0.08):
        flat = site.program.tensor(dice.fork(), "in", elem, (pieces[0].extent * pieces[1].extent,), bound)
        return derive(f"{flat_load(site.fork(), flat.name, pieces)}{'.T' * transposed}", elem, shape, bound)
    batch = [2] if dice.extra(0.15) else []
    tensor = site.program.tensor(dice.fork(), "in", elem, (*batch, *(each.extent for each in pieces)), bound)
    name, lead = tensor.name, [f"{site.scope.point()} % 2"] if batch else []
    if dice.extra(0.15):
        name = site.program.name("w")
        low = dice.choice([0, 1, 8])
        before.append(f"let {name} = &{tensor.name}[{', '.join([*lead, f'{low}..{pieces[0].extent - 3}', ':'])}];")
        lead = []
    if dice.extra(0.3):
        text = spelled_load(site.fork(), name, lead, pieces, number(elem, int(dice.chance(0.2))))
        return derive(f"{text}{'.T' * transposed}", elem, shape, max(bound, 1))
    if dice.extra(0.15):
        starts = [dice.choice([0, 0, 8, 16, 64, 3]) for _ in pieces]
        for axis, (piece, start) in enumerate(zip(pieces, starts, strict=True)):
            entries[axis] = f"{piece.start} - {start} +: {piece.length + start + dice.choice([0, 0, 8, 16])}"
        window = ", ".join(f"{start} +: {piece.length}" for piece, start in zip(pieces, starts, strict=True))
        return derive(f"{name}[{', '.join(lead + entries)}][{window}]{'.T' * transposed}", elem, shape, bound)
    if dice.extra(0.1):
        entries[0] = gather(replace(site, depth=2), pieces[0].extent, (pieces[0].length,), distinct=False)
    return derive(f"{name}[{', '.join(lead + entries)}]{'.T' * transposed}", elem, shape, bound)


def decoded_operand(site: Site, elem: str, depth: Piece, columns: Piece, before: list[str]) -> Value:
    """A right operand of 4-bit weights, within 16."""
    dice, stored = site.dice, site.dice.choice(["u8", "u8", "i8"])
    halves = Piece(f"{depth.start} / 2", depth.length // 2, (depth.extent + 1) // 2)
    packed = loaded_operand(site.fork(), stored, columns, halves, UNBOUNDED, before, 0.1)
    text = f"({elem}(unpack4({packed})){' - 8' * (stored == 'u8')})"
    if dice.extra(0.7):
        text = f"({text} * {step_scales(site.fork(), elem, columns, depth, 2, before)})"
    return Value(f"{text}.T", elem, (depth.length, columns.length), 16, loose=True)


def step_scales(site: Site, elem: str, rows: Piece, depth: Piece, bound: int, before: list[str]) -> Value:
    """A column with a number for each row, and another at each step of the loop."""
    steps = Piece(f"{depth.start} / {depth.length}", 1, depth.extent // depth.length + 1)
    return loaded_operand(site, elem, rows, steps, bound, before)


def loop_operand(site: Site, elem: str, rows: Piece, columns: Piece, bound: int, before: list[str]) -> Value:
    """Mostly a plain load; otherwise converted from another type, or computed."""
    dice = site.dice
    if dice.extra(0.12):
        stored = dice.choice(["i8", "f32", "f16", "e4m3"])
        return tame(convert(loaded_operand(site.fork(), stored, rows, columns, 2, before), elem), bound)
    x = loaded_operand(site.fork(), elem, rows, columns, min(bound, 3) if bits(elem) > 8 else bound, before)
    if dice.extra(0.12):
        other = tame(site.operand(elem, x.shape, 1), bound)
        return derive(f"where({site.operand('bool', x.shape, 1).bare()}, {x}, {other})", elem, x.shape, bound, other)
    return x


def tile_sizes(site: Site, elem: str) -> tuple[int, int, int]:
    dice, axes = site.dice, site.scope.axes
    if not site.scope.tensor_cores:
        m, n = site.shape(2, 1024)
        return min(m, 128), min(n, 128), site.shape(1, 32)[0]
    m, n = (axes[-2].step if len(axes) > 1 else 64), axes[-1].step
    if bits(elem) > 16:
        return min(m, 64), min(n, 64), dice.choice([8, 16, 32, 12])
    return m, n, dice.choice([16, 32, 32, 64, 64, 48, 40, 72]) * 16 // bits(elem)


def accumulate(site: Site, total: Value, a: Value, b: Value, scales: Value | None) -> tuple[str, bool]:
    """The statement that adds a product to the total, and whether it may leave zeros of either sign."""
    if scales:
        scaled = site.dice.choice([f"{a} @ {b} * {scales}", f"{scales} * ({a} @ {b})"])
        return site.dice.choice([f"{total} += {scaled};", f"{total} = {scaled} + {total};"]), True
    if site.dice.extra(0.15):
        scale = tame(site.expression(total.elem, (total.shape[0], 1), 1), 1)
        return f"{total} = {total} * {scale} + {a} @ {b};", True
    forms = [f"{total} += {a} @ {b};"] * 4 + [f"{total} = {a} @ {b} + {total};", f"{total} = mma({a}, {b}, {total});"]
    return site.dice.choice([*forms, f"{total} = mma({a}, {b}, {total}, fast = true);"]), False


def fed_operand(site: Site, elem: str, m: int, depth: Piece, before: list[str], body: list[str]) -> Value:
    """A left operand that is itself a product, of a tile loaded ahead of the loop, as in attention."""
    size = site.dice.choice([16, 32, 64]) if site.scope.tensor_cores else site.shape(1, 32)[0]
    inner = Piece("0", size, size)
    q = loaded_operand(site.fork(), "bf16", grid_piece(site, 2, m, "bf16"), inner, 1, before)
    keys = loaded_operand(site.fork(), "bf16", inner, depth, 1, before)
    first, scores = site.program.name("v"), site.program.name("v")
    body += [f"let {first} = {q};", f"let {scores} = {first} @ {keys};"]
    value = Value(scores, "f32", (m, depth.length), size, loose=True)
    if site.dice.extra(0.5):
        value = replace(value, text=f"({scores} - max({scores}, axis = 1, keep = true))", bound=2 * size)
    return convert(value, elem)


def loop_range(site: Site, depth: Piece, sloping: float) -> str:
    """With this probability, one of its ends moves with an axis of the grid, as under a causal mask."""
    dice = site.dice
    low, high = "0", str(depth.extent) if dice.chance(0.2) else site.program.scalar("i64", str(depth.extent))
    if dice.extra(sloping):
        reach = f"({dice.choice(site.scope.axes).index} + {dice.choice([0, 0, 1, 2])}) * {depth.length}"
        low, high = (reach, high) if dice.chance(0.35) else (low, f"minimum({high}, {reach})")
    return f"{depth.start} in {low}..{high} by {depth.length}"


@statement_rule(0.8)
def k_loop(site: Site) -> list[str] | None:
    if site.scope.nesting > 1:
        return None
    dice, program = site.dice, site.program
    elem = dice.choice(["f32"] * 8 + ["i32", "i32", "f64"])
    left, right = dice.choice(OPERANDS[elem])
    m, n, k = tile_sizes(site, left)
    trips = dice.choice([0, 1, 2, 3, 3, 4, 5, 7]) if dice.extra(0.9) else 2
    depth = Piece(program.name("k"), k, ragged(site, k * trips, left))
    trips = max(trips, 1)  # an extent of 0 may have become 1
    bound = operand_bound(left, k * trips)

    before: list[str] = []
    body: list[str] = []
    inner = replace(site.fork(), scope=site.scope.inner(trips, in_loop=True), depth=2)
    inner.scope.variables.append(Variable(dice.path, Value(depth.start, "i64", (), k * trips + 1), used=True))
    if dice.extra(0.15):
        body += statement(inner.fork("first"))
    rows, columns = grid_piece(site.fork("m"), 2, m, left), grid_piece(site.fork("n"), 1, n, right)
    if dice.extra(0.15):
        a = tame(fed_operand(inner.fork("fed"), left, m, depth, before, body), bound)
    else:
        a = loop_operand(inner.fork("a"), left, rows, depth, bound, before)
    if dice.extra(0.25) and bits(right) == 16 and k % 2 == 0:
        b = tame(decoded_operand(inner.fork("decoded"), right, depth, columns, before), bound)
    else:
        b = loop_operand(inner.fork("b"), right, depth, columns, bound, before)
    scales = None
    if dice.extra(0.6 if left in FLOAT8S else 0.08):
        by_rows = dice.chance(0.7)
        scales = step_scales(inner.fork("scales"), elem, rows if by_rows else columns, depth, 1, before)
        scales = scales if by_rows else replace(scales, text=f"{scales}.T")

    zeros = constant(elem, (m, n), 0)
    total = site.scope.define(dice.path, derive("", elem, (m, n), term_bound(a, b) * k * trips))
    line, loose = accumulate(inner.fork("sum"), total.value, a, b, scales)
    total.value = replace(total.value, loose=loose and elem != "i32")
    stage_bytes = (m + n) * k * max(bits(left) // 8, 2)
    return [
        *before,
        f"var {total.value} = {zeros}{value_options(site, zeros)};",
        f"for {loop_range(site.fork('range'), depth, 0.2)}{loop_options(site, stage_bytes)} {{",
        *indent([*body, line]),
        "}",
    ]
