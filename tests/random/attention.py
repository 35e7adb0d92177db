"""A loop in the manner of flash attention, with a ramp in place of the exponential, so that it stays exact."""

from dataclasses import replace

from arithmetic import edge
from grammar import Site, statement
from memory import add_window, ragged
from positions import Piece
from products import grid_piece, loaded_operand, loop_range
from program import Variable, indent
from schedule import loop_options
from values import Value

RAMP = 4  # the largest weight


def masked(site: Site, scores: str, rows: Piece, keys: Piece) -> str:
    dice = site.dice
    mask = edge(site, (rows.length, keys.length), [f"i64({rows.start})", keys.start])
    fill = dice.choice(["-inf", "-inf", "-1e30", "0.0", "-2.0"])
    return f"where({mask}, {scores}, {fill})" if dice.chance(0.8) else f"where({mask}, {fill}, {scores})"


def attention_loop(site: Site) -> list[str]:
    dice, program, axes = site.dice, site.program, site.scope.axes
    elem = dice.choice(["bf16", "f16"])
    m, n, size = axes[-2].step, dice.choice([16, 32, 64, 64, 80, 128]), dice.choice([16, 32, 64, 64])
    width = axes[-1].step
    trips = dice.choice([0, 1, 2, 3, 3, 4, 5]) if dice.extra(0.9) else 2
    rows, head = grid_piece(site.fork("m"), 2, m, elem), Piece("0", size, size)
    keys = Piece(program.name("k"), n, ragged(site, n * trips, elem))
    trips = max(trips, 1)  # an extent of 0 may have become 1

    before: list[str] = []
    inner = replace(site.fork(), scope=site.scope.inner(trips, in_loop=True), depth=2)
    inner.scope.variables.append(Variable(dice.path, Value(keys.start, "i64", (), n * trips + 1), used=True))
    query, scores, weights, higher, shrink = (program.name("v") for _ in range(5))
    before.append(f"let {query} = {loaded_operand(site.fork('q'), elem, rows, head, 1, before, 0.15)};")
    product = f"{query} @ {loaded_operand(inner.fork('k'), elem, head, keys, 1, before, 0.85)}"
    values = loaded_operand(inner.fork("v"), elem, keys, grid_piece(site.fork("n"), 1, width, elem), 2, before, 0.15)
    body = [f"let {scores} = {masked(inner.fork('mask'), product, rows, keys) if dice.extra(0.7) else product};"]
    if dice.extra(0.25):
        early = inner.scope.define(f"{dice.path}.values", values, used=True).value
        body.insert(0, f"let {early} = {values};")
        values = early

    def carried(label: str, columns: int, start: int, bound: int) -> Value:
        value = Value("", "f32", (m, columns), bound, loose=True)
        value = site.scope.define(f"{dice.path}.{label}", value).value
        before.append(f"var {value} = full([{m}, {columns}], {start}.0, f32);")
        return value

    acc = carried("acc", width, 0, 2 * RAMP * n * trips)
    if dice.extra(0.7):
        top, total = carried("top", 1, -size, size), carried("total", 1, 0, RAMP * n * trips)
        body += [
            f"let {higher} = maximum({top}, max({scores}, axis = 1, keep = true));",
            f"let {weights} = maximum({scores} - {higher} + {RAMP}.0, 0.0);",
            f"let {shrink} = where({higher} > {top}, -1.0, 1.0);",
            f"({top}, {total}) = ({higher}, {total} * {shrink} + sum({weights}, axis = 1, keep = true));",
        ]
        update = f"{acc} = {acc} * {shrink} + {elem}({weights}) @ {values};"
    else:
        body.append(f"let {weights} = clamp({scores}, -{RAMP}.0, {RAMP}.0);")
        update = f"{acc} += {elem}({weights}) @ {values};"
    if dice.extra(0.15):
        inner.scope.variables.append(Variable(f"{dice.path}.sum", acc, used=True))
        body += statement(inner.fork("between"))
    if dice.extra(0.1):
        rest = loaded_operand(inner.fork("picked"), elem, keys, Piece("0", width, width), 2, before, 0.15)
        picked, tile = carried("picked", width, 0, 2 * trips), program.name("v")
        body += [f"let {tile} = {rest};", f"{picked} += f32({tile}[i32(max({acc})) % {n}, none, :]);"]
    body.append(update)
    if dice.extra(0.2):
        gradient = Value(f"({elem}({weights}).T @ {query})", "f32", (n, size), RAMP * m, loose=True)
        body += add_window(inner.fork("gradient"), gradient, keys.start)
    options = loop_options(site, 2 * n * (size + width))
    return [*before, f"for {loop_range(site.fork('range'), keys, 0.5)}{options} {{", *indent(body), "}"]
