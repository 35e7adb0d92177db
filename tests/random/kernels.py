"""Whole grids in the shape of real kernels, whose tensors and bounds share their extents by name.

Some optimisations depend on that, or on sizes that the other rules cannot afford."""

from dataclasses import dataclass

from dice import Dice
from magnitudes import STEEP_SCALES
from program import Program, indent, with_options
from schedule import RING_BYTES, grid_options, some
from values import bits


@dataclass(frozen=True)
class Extent:
    name: str
    value: int
    variable: str
    step: int

    def piece(self) -> str:
        return f"{self.variable} +: {self.step}"

    def range(self) -> str:
        return f"{self.variable} in 0..{self.name} by {self.step}"


def some_extent(dice: Dice, program: Program, step: int, most: int) -> Extent:
    """Up to so many steps, of which the last may be cut anywhere; mostly to a multiple of 16."""
    cut = dice.choice([0, dice.randrange(step), *(dice.randrange(step) // 16 * 16 for _ in range(5))])
    value = dice.randint(1, most) * step - cut if dice.fork().kept() else step
    return Extent(program.name("E"), value, program.name("g"), step)


def tensor_of(dice: Dice, program: Program, access: str, elem: str, *extents: Extent) -> str:
    values, names = tuple(each.value for each in extents), [each.name for each in extents]
    return program.tensor(dice.fork(), access, elem, values, 2, names).name


def tile_of(dice: Dice, program: Program, elem: str, rows: Extent, columns: Extent) -> str:
    """From a new input, which may be stored either way round."""
    if dice.extra(0.25):
        return f"{tensor_of(dice, program, 'in', elem, columns, rows)}[{columns.piece()}, {rows.piece()}].T"
    return f"{tensor_of(dice, program, 'in', elem, rows, columns)}[{rows.piece()}, {columns.piece()}]"


def stacked_tile(dice: Dice, program: Program, elem: str, rows: Extent, columns: Extent) -> str:
    """Half of its rows come from each of two matrices."""
    two = Extent("2", 2, "0", 2)
    half = Extent(program.name("E"), rows.value // 2 + 1, f"{rows.variable} / 2", rows.step // 2)
    name = tensor_of(dice, program, "in", elem, two, half, columns)
    return f"reshape({name}[:, {half.piece()}, {columns.piece()}], [{rows.step}, {columns.step}])"


def product_grid(dice: Dice, program: Program) -> list[str]:
    elem = dice.choice(["bf16", "f16", "bf16", "f16", "e4m3", "i8"])
    total = "i32" if elem == "i8" else "f32"
    m = some_extent(dice.fork(), program, dice.choice([64, 128, 128]), 3)
    n = some_extent(dice.fork(), program, dice.choice([64, 128, 128, 192, 256][: 3 if elem == "e4m3" else 5]), 3)
    k = some_extent(dice.fork(), program, dice.choice([32, 64]) * 16 // bits(elem), 5)
    right = (stacked_tile if dice.extra(0.2) else tile_of)(dice.fork(), program, elem, n, k)
    product = f"{tile_of(dice.fork(), program, elem, m, k)} @ {right}.T"

    value = acc = program.name("v")
    if dice.extra(0.3):
        value = f"maximum({value} + {tensor_of(dice, program, 'in', total, n)}[none, {n.piece()}], 0)"
    if dice.extra(0.15):
        value = f"({value} + {tile_of(dice.fork(), program, total, m, n)})"
    result = dice.choice([total, "f16", "bf16"])
    output = tensor_of(dice, program, dice.choice(["out", "inout"]), result, m, n)

    deepest = max(RING_BYTES // ((m.step + n.step) * k.step * 2), 1)  # some targets widen 8-bit floats
    stages = some(dice.fork(), 0.2, {"stages": [min(each, deepest) for each in (1, 2, 3, 4)]})
    options = grid_options(dice.fork(), 2, True) if dice.extra(0.5) else {}
    options = {name: each for name, each in options.items() if name != "warps" or m.step * n.step <= 64 * 128}
    body = [
        f"var {acc} = zeros([{m.step}, {n.step}], {total});",
        f"for {k.range()}{with_options(stages)} {{",
        f"    {acc} += {product};",
        "}",
        f"{output}[{m.piece()}, {n.piece()}] = {result}({value}{' + 0.0' * (total == 'f32')});",
    ]
    return [f"grid {m.range()}, {n.range()}{with_options(options)} {{", *indent(body), "}"]


def attention_grid(dice: Dice, program: Program) -> list[str]:
    """Flash attention under a scale so steep that each weight is 0 or 1."""
    elem, size = dice.choice(["bf16", "f16"]), dice.choice([64, 128])
    m = some_extent(dice.fork(), program, dice.choice([64, 128]), 2)
    n = some_extent(dice.fork(), program, dice.choice([64, 128]), 4)
    head, scale = Extent(str(size), size, "0", size), program.scalar("f32", dice.choice(STEEP_SCALES))
    query, top, acc, key, scores, higher, weights, shrink = (program.name("v") for _ in range(8))
    seen = f"{key} <= {m.variable} + arange({m.step})[:, none]" if dice.extra(0.4) else f"{key} < {n.name}"
    product = f"{query} @ {tile_of(dice.fork(), program, elem, n, head)}.T"
    step = [
        f"let {key} = {n.variable} + arange({n.step})[none, :];",
        f"let {scores} = where({seen}, {product}, {dice.choice(['-inf', '-1e30'])});",
        f"let {higher} = maximum({top}, max({scores}, axis = 1, keep = true) * {scale});",
        f"let {weights} = exp2({scores} * {scale} - {higher});",
        f"let {shrink} = exp2({top} - {higher});",
        f"{top} = {higher};",
        f"{acc} = {acc} * {shrink} + {elem}({weights}) @ {tile_of(dice.fork(), program, elem, n, head)};",
    ]
    body = [
        f"let {query} = {tile_of(dice.fork(), program, elem, m, head)};",
        f"var {top} = full([{m.step}, 1], f32.min, f32);",
        f"var {acc} = zeros([{m.step}, {size}], f32);",
        f"for {n.range()} {{",
        *indent(step),
        "}",
        f"{tensor_of(dice, program, 'out', elem, m, head)}[{m.piece()}, {head.piece()}] = {elem}({acc} + 0.0);",
    ]
    return [f"grid {m.range()} {{", *indent(body), "}"]


def row_grid(dice: Dice, program: Program) -> list[str]:
    """Each point holds a whole row across its reductions, as softmax does. The longest take a cluster."""
    elem = dice.choice(["bf16", "f16", "f32"])
    m = some_extent(dice.fork(), program, 1, 4)
    n = some_extent(dice.fork(), program, dice.choice([1024, 3072, 4096, 8192, 20480, 32768, 51200]), 1)
    place = f"[{m.variable}, 0 +: {n.step}]"
    value = row = program.name("v")
    body = [f"let {row} = f32(load({tensor_of(dice, program, 'in', elem, m, n)}{place}, pad = -3.0));"]
    for _ in range(dice.randint(1, 3)):
        step = dice.fork()
        if step.kept():
            folds = [f"max({value})", f"min({value})", f"f32(i32(sum({value})) % 3)", f"f32(argmax({value} + 0.0) % 3)"]
            name = program.name("v")
            body.append(f"let {name} = clamp({step.choice([row, value])} - {step.choice(folds)}, -8.0, 8.0);")
            value = name
    body.append(f"{tensor_of(dice, program, 'out', elem, m, n)}{place} = {elem}({value} + 0.0);")
    options = some(dice.fork(), 0.2, {"persistent": ["true", "dynamic"]})
    options |= some(dice.fork(), 0.3 * (n.step <= 8192), {"blocks": [2, 4, 8]})
    return [f"grid {m.range()}{with_options(options)} {{", *indent(body), "}"]


def short_rows_grid(dice: Dice, program: Program) -> list[str]:
    """Many rows that end anywhere in their tile. What lies past their ends shows through pads, masks and positions."""
    elem, length = dice.choice(["bf16", "f16", "f32", "i8"]), dice.choice([16, 32, 64, 128, 200, 256, 512, 1024])
    m = some_extent(dice.fork(), program, dice.choice([1, 1, 1, 4, 16]), dice.choice([3, 70]))
    width = dice.choice([dice.randint(1, length), length // 2 + 1, dice.randint(1, length // 4) * 4, length + 3])
    n = Extent(program.name("E") if dice.chance(0.8) else str(width), width, "0", length)
    place, column = f"[{m.piece()}, {n.piece()}]", f"arange({length})[none, :]"
    value = row = program.name("v")
    loaded = f"load({tensor_of(dice, program, 'in', elem, m, n)}{place}, pad = {dice.choice([0, -3, 5])})"
    body = [f"let {row} = f32({loaded});"]
    for _ in range(dice.randint(1, 4)):
        step = dice.fork()
        if not step.kept():
            continue
        bound = f"{n.name} + {step.choice([0, 0, 0, -1, 1, 9])}".removesuffix(" + 0")
        test = step.choice([f"{column} {relation} {bound}" for relation in ("<", "<", "<=", ">", ">=")])
        term = step.choice([value, value, f"where({test}, {value}, 7.0)", f"({value} + f32({column} % 3))"])
        if step.chance(0.3):
            term = f"({term} + f32({tensor_of(step, program, 'in', elem, n)}[none, {n.piece()}]))"
        fold = step.choice(
            ["max({})", "min({})", "f32(i32(sum({})) % 5)", "f32(i32(sum({})) % 5)", "f32(argmax({}) % 3)"]
        )
        folded = fold.format(f"{term} + 0.0, axis = {step.choice([1, 1, 1, 0])}, keep = true")
        body.append(f"let {(name := program.name('v'))} = clamp({step.choice([row, term])} - {folded}, -8.0, 8.0);")
        value = name
    body.append(f"{tensor_of(dice, program, 'out', elem, m, n)}{place} = {elem}({value} + 0.0);")
    options = some(dice.fork(), 0.15, {"persistent": ["true", "dynamic"], "warps": [1, 2, 3, 8]})
    return [f"grid {m.range()}{with_options(options)} {{", *indent(body), "}"]


def list_grid(dice: Dice, program: Program) -> list[str]:
    """Updates each item of a list from another list's, and counts the points that ran, so that a spare one shows."""
    elem, step = dice.choice(["bf16", "f32", "i8", "i32"]), dice.choice([1, 24, 128, 1024])
    unit = dice.choice([1, 16, step])
    shapes = [(dice.randint(0, 3 * step // unit + 1) * unit,) for _ in range(dice.randint(1, 9))]
    length, extent, item, start = program.name("E"), program.name("E"), program.name("g"), program.name("g")
    x, y = (program.tensor_list(dice.fork(), a, elem, shapes, 4, [length, f"each {extent}"]) for a in ("in", "inout"))
    points = program.tensor(dice.fork(), "inout", "i64", (len(shapes),), 4, [length]).name
    place = f"[{item}][{start} +: {step}]"
    body = [
        f"{y}{place} += {x}{place};",
        f"atomic_add({points}[{item}], 1 + 1000 * ({start} + item_start({extent}, {item})));",
    ]
    options = some(dice.fork(), 0.3, {"persistent": ["true", "dynamic"]})
    ranges = f"{item} in 0..{length}, {start} in 0..{extent}[{item}] by {step}"
    return [f"grid {ranges}{with_options(options)} {{", *indent(body), "}"]
