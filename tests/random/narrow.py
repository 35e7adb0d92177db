"""Rules for e2m1 and e8m0, and for block-scaled and sparse products."""

import math
from dataclasses import replace

from grammar import Site, expression_rule, statement_rule
from memory import ragged
from positions import Piece
from products import OPERANDS, accumulator_registers, grid_piece, loaded_operand, loop_range, tile_sizes
from program import indent
from schedule import loop_options
from values import FLOATS, UNBOUNDED, Shape, Value, bits, constant, convert, derive, firm, tame

SPARSE_OPERANDS = {elem: [pair for pair in OPERANDS[elem] if bits(pair[0]) <= 16] for elem in ("f32", "i32")}
SCALED = ["e2m1", "e2m1", "e4m3", "e5m2"]
# What Blackwell's Tensor Cores take whole: the operands, the block, and scales from a u8.
NATIVE_FORMATS = [
    ("e4m3", "e5m2", 32, "bitcast({} + 127, e8m0)"),
    ("e2m1", "e2m1", 32, "bitcast({} + 127, e8m0)"),
    ("e2m1", "e2m1", 16, "abs(e4m3(f32({}) - 1.0))"),
]
TERM_BOUND = 64  # operands are within 2, and scales within 4


@expression_rule(0.5)
def through_a_narrow_type(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in FLOATS:
        return None
    x = firm(tame(site.expression(elem, shape), 20))
    if site.dice.chance(0.4):
        return derive(f"{elem}(e8m0(abs({x}) + 1.0))", elem, shape, 32)
    halves = f"e2m1({x} * 0.25)"
    if shape and shape[-1] % 2 == 0 and site.dice.chance(0.5):
        halves = f"bitcast(~bitcast({halves}, u8), e2m1)"
    return derive(f"({elem}({halves}) * 2.0)", elem, shape, 12)


def as_scales(site: Site, exponents: Value) -> str:
    """From u8 within 2."""
    return site.dice.choice([f"bitcast({exponents} + 127, e8m0)", f"e4m3({exponents} + 1)"])


def as_positions(words: Value) -> str:
    """The first of each pair is 0 or 1, and the second 2 or 3; or both stay in one half."""
    return f"where({words} % 8 == 0, u16(0xe4e4), {words} & 0x5555 | 0x8888)"


def scaled_types(site: Site) -> list[str]:
    pair = [site.dice.choice(SCALED), site.dice.choice([*SCALED, "bf16", "bf16", "bf16", "f16"])]
    return pair[::-1] if site.dice.chance(0.7) else pair


def scaled_call(a: Value, b: Value, total: str, scales: list[str]) -> str:
    named = [f"{name}_scale = {text}" for name, x, text in zip("ab", (a, b), scales, strict=True) if x.elem in SCALED]
    return f"mma_scaled({a}, {b}, {total}, {', '.join(named)})"


@expression_rule(0.7)
def narrow_product(site: Site, elem: str, shape: Shape) -> Value | None:
    if elem not in SPARSE_OPERANDS or len(shape) not in (2, 3) or math.prod(shape) > 4096 or max(shape) > 128:
        return None
    if site.scope.warps and accumulator_registers(elem, shape) > 200 * site.scope.warps:
        return None
    batch, (m, n) = shape[:-2], shape[-2:]
    if math.prod(batch) * max(m, n) > 128:
        return None
    k = site.dice.choice([16, 32, 48, 64])

    def operand(elem: str, rows: int, columns: int) -> Value:
        x = tame(site.expression("bf16" if elem == "e2m1" else elem, (*batch, rows, columns)), 2)
        return convert(firm(x), elem)

    if elem == "f32" and site.dice.chance(0.5):
        (left, right), blocks = scaled_types(site), site.dice.choice([1, 2, 4, k // 2])
        scales = [as_scales(site, operand("u8", m, blocks)), as_scales(site, operand("u8", blocks, n))]
        text = scaled_call(operand(left, m, k), operand(right, k, n), "0", scales)
    else:
        left, right = site.dice.choice(SPARSE_OPERANDS[elem])
        positions = as_positions(site.expression("u16", (*batch, m, k // 16)))
        text = f"mma_sparse({operand(left, m, k // 2)}, {positions}, {operand(right, k, n)}, 0)"
    return replace(derive(text, elem, shape, TERM_BOUND * k), loose=elem != "i32")


def shorter(depth: Piece, factor: int) -> Piece:
    return Piece(f"{depth.start} / {factor}", depth.length // factor, -(-depth.extent // factor))


def stored_operand(site: Site, elem: str, rows: Piece, depth: Piece, before: list[str]) -> Value:
    """Other rules know nothing of e2m1, so they are not shown its tensors."""
    if elem != "e2m1":
        return loaded_operand(site, elem, rows, depth, 2, before, 0.2)
    tensor = site.program.tensor(site.dice.fork(), "in", elem, (rows.extent, depth.extent + depth.extent % 2), 2)
    site.program.readable.remove(tensor)
    start = f"{depth.start} + 1" if site.dice.extra(0.1) else depth.start
    text = f"{tensor.name}[{rows.start} +: {rows.length}, {start} +: {depth.length}]"
    return Value(text, elem, (rows.length, depth.length), 2)


@statement_rule(0.2)
def narrow_loop(site: Site) -> list[str] | None:
    if site.scope.nesting > 1:
        return None
    dice, is_sparse = site.dice, site.dice.chance(0.5)
    elem = dice.choice(["f32", "f32", "i32"]) if is_sparse else "f32"
    left, right = dice.choice(SPARSE_OPERANDS[elem]) if is_sparse else scaled_types(site)
    m, n, _ = tile_sizes(site, "f32" if "f16" in (left, right) and not is_sparse else "bf16")
    k, trips = dice.choice([32, 64, 64, 96, 128]), dice.choice([1, 2, 3, 5])
    native = None if is_sparse or not dice.extra(0.5) else site.fork("format").dice.choice(NATIVE_FORMATS)
    if native:
        left, right, k = native[0], native[1], -(-k // 64) * 64
        m, n = site.fork("rows").dice.choice([m, 128, 128]), min(n, 128)
    depth = Piece(site.program.name("k"), k, ragged(site, k * trips, "bf16"))

    before: list[str] = []
    inner = replace(site.fork(), scope=site.scope.inner(trips, in_loop=True), depth=2)
    rows, columns = grid_piece(site.fork("m"), 2, m, "bf16"), grid_piece(site.fork("n"), 1, n, "bf16")
    a = stored_operand(inner.fork("a"), left, rows, shorter(depth, 2) if is_sparse else depth, before)
    b = stored_operand(inner.fork("b"), right, columns, depth, before)
    b = replace(b, text=f"{b}.T")
    total = site.scope.define(dice.path, derive("", elem, (m, n), TERM_BOUND * k * trips))
    total.value = replace(total.value, loose=elem != "i32")
    if is_sparse:
        words = loaded_operand(inner.fork("at"), "u16", rows, shorter(depth, 16), UNBOUNDED, before)
        call = f"mma_sparse({a}, {as_positions(words)}, {b}, {total.value})"
    else:
        blocks = shorter(depth, native[2] if native else dice.choice([16, 32]))
        exponents = [loaded_operand(inner.fork(), "u8", lines, blocks, 2, before, 0.2) for lines in (rows, columns)]
        scales = [native[3].format(x) if native else as_scales(site, x) for x in exponents]
        call = scaled_call(a, b, total.value.text, [scales[0], scales[1] + ".T"])
    return [
        *before,
        f"var {total.value} = {constant(elem, (m, n), 0)};",
        f"for {loop_range(site.fork('range'), depth, 0.1)}{loop_options(site, (m + n) * k * 2)} {{",
        *indent([f"{total.value} = {call};"]),
        "}",
    ]
