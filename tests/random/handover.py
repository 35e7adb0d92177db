"""A rule by which points hand tiles to one another: each releases its own, and the last to do so acquires them all."""

from dataclasses import replace

from grammar import Site, statement_rule
from program import indent
from schedule import loop_options
from values import firm, tame


@statement_rule(0.8)
def last_point_sums(site: Site) -> list[str] | None:
    """Which point is last is a matter of chance, so nothing of its own may go into the sum."""
    scope, dice, program = site.scope, site.dice, site.program
    if scope.nesting or not scope.points():
        return None
    multiplies = scope.tensor_cores and dice.chance(0.6)
    elem = "f16" if multiplies else dice.choice(["i32", "f32", "bf16", "u8"])
    shape = (64, 64) if multiplies else site.shape(dice.randint(0, 2), 512)
    parts = program.scratch(dice.fork(), elem, (scope.points(), *shape), 4, "0" if elem[0] in "iu" else "0.0").name
    arrived = program.scratch(dice.fork(), "i32", (1,), 0, "0").name
    total = program.tensor(dice.fork(), "inout", "f32", (1, *shape), 2).name
    window = "".join(f", 0 +: {extent}" for extent in shape)

    def part(point: str) -> str:
        return f"{parts}[{point}{window}]"

    mine = firm(tame(replace(site, depth=2).expression(elem, shape), 4))
    lines = [f"{part(scope.point())} = {mine.bare()};"]
    if dice.extra(0.3):  # a load that a later one must not be taken to repeat
        lines.append(f"{part(scope.point())} = -{part(scope.point())};")

    turn, running = program.name("j"), program.name("v")
    term = f"{part(turn)} @ {part(turn)}.T" if multiplies else f"f32({part(turn)})"
    body = [
        f"var {running} = {total}[0{window}];",
        f"for {turn} in 0..{scope.points()}{loop_options(site, 2 * 64 * 64 * 2)} {{ {running} += {term}; }}",
        f"{total}[0{window}] = {running} + 0.0;",
    ]
    order = dice.choice(["acq_rel", "acq_rel", "release"])
    if order == "release":
        body.insert(0, f"atomic_or({arrived}[0], 0, order = acquire);")
    is_last = f"atomic_add({arrived}[0], 1, order = {order}) == {scope.points() - 1}"
    return [*lines, f"if {is_last} {{", *indent(body), "}"]
