"""Rules for variables and control flow, and the making of whole programs."""

import math
from dataclasses import replace

import arithmetic  # noqa: F401 (for its rules)
import handover  # noqa: F401
import magnitudes  # noqa: F401
import tiles  # noqa: F401
from attention import attention_loop
from dice import Dice
from grammar import Site, plain_input, statement, statement_rule
from kernels import attention_grid, list_grid, product_grid, row_grid, short_rows_grid
from memory import load_from, shape_within, store_anew
from narrow import narrow_loop
from products import k_loop
from program import Axis, Program, Scope, Variable, indent, with_options
from schedule import grid_options, loop_options, value_options
from values import FLOAT8S, FLOATS, INTEGERS, UNBOUNDED, Shape, Value, convert, exact_limit, firm, tame

MAX_NESTING = 3
OPERATORS = ("+", "+", "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>")


def some_shape(site: Site) -> Shape:
    """Often one that a variable can flow into."""
    known = site.dice.pick(each for each in site.scope.variables if each.value.shape)
    if known and site.dice.chance(0.6):
        shape = known.value.shape
        return site.dice.choice([shape, shape, shape, shape[:-1], shape[1:], shape[::-1]])
    return site.shape(site.dice.choice([0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5]))


@statement_rule(8)
def definition(site: Site) -> list[str]:
    shape = some_shape(site.fork())
    value = site.expression(site.elem(), shape, 2 if math.prod(shape) > 4096 else 9)
    options = value_options(site, value)
    if site.dice.chance(0.6):
        return [f"let {site.scope.define(site.dice.path, value).value} = {value.bare()}{options};"]
    bound = UNBOUNDED if value.elem in INTEGERS else max(value.bound, exact_limit(value.elem) // 4)
    held = replace(value, bound=bound, loose=value.elem in FLOATS)
    return [f"var {site.scope.define(site.dice.path, held, assignable=True).value} = {value.bare()}{options};"]


def assign(site: Site, target: Value) -> list[str]:
    value = site.operand(target.elem, target.shape, 2)
    if target.elem in INTEGERS and site.dice.chance(0.7):
        return [f"{target} {site.dice.choice(OPERATORS)}= {value.bare()};"]
    if target.elem in FLOATS and site.dice.chance(0.7):
        half = min(target.bound, exact_limit(target.elem)) // 2
        return [f"{target} = {tame(target, half)} + {tame(value, half)};"]
    return [f"{target} = {tame(value, target.bound).bare()};"]


@statement_rule(5)
def assignment(site: Site) -> list[str] | None:
    assignable = [each for each in site.scope.variables if each.assignable]
    first = site.dice.pick(assignable)
    if not first:
        return None
    first.used = False
    twin = site.dice.pick(
        e for e in assignable if e is not first and replace(e.value, text=first.value.text) == first.value
    )
    if twin and site.dice.chance(0.3):
        return [f"({first.value}, {twin.value}) = ({twin.value}, {first.value});"]
    lines = assign(site, first.value)
    first.used = False
    return lines


@statement_rule(1.5)
def storing(site: Site) -> list[str]:
    return store_anew(site.fork(), site.expression(site.elem(), some_shape(site.fork())))


def store_unused(site: Site, variables: list[Variable]) -> list[str]:
    lines = []
    for each in [each for each in variables if not each.used]:
        store = replace(site, dice=Dice(f"{each.key}.store", site.dice.omitted, site.dice.parts))
        value = each.value
        if store.dice.kept():
            if value.elem == "f32" and store.dice.chance(0.4):
                value = convert(firm(value), store.dice.choice(["f16", "bf16", "bf16", *FLOAT8S]))
            lines += store_anew(store, value)
    return lines


def block(site: Site, scope: Scope, counter: Value | None = None) -> list[str]:
    """The indented statements of a block, after which every variable made in it has been stored or used."""
    site = replace(site.fork(), scope=scope, depth=3)
    if counter:
        scope.variables.append(Variable(site.dice.path, counter, used=True))
    known = len(scope.variables)
    lines = [line for _ in range(site.dice.randint(1, 3)) for line in statement(site)]
    return indent(lines + store_unused(site, scope.variables[known:]))


def with_carried(site: Site) -> list[str]:
    """A variable for the control flow that follows to assign to, unless there is one."""
    if any(each.assignable for each in site.scope.variables) or not site.dice.fork("var").kept():
        return []
    made = site.fork("carried")
    elem = made.dice.choice(["i32", "i64", "u8", "f32", "f16"])
    value = made.expression(elem, some_shape(made), 1)
    held = replace(value, bound=UNBOUNDED if elem in INTEGERS else max(value.bound, 512), loose=elem in FLOATS)
    return [f"var {site.scope.define(made.dice.path, held, assignable=True).value} = {value.bare()};"]


@statement_rule(2)
def branch(site: Site) -> list[str] | None:
    if site.scope.nesting >= MAX_NESTING:
        return None
    lines = [*with_carried(site), f"if {site.expression('bool', (), 2).bare()} {{", *block(site, site.scope.inner())]
    if site.dice.extra(0.15):
        arm = site.fork("else if")
        lines += [f"}} else if {arm.expression('bool', (), 2).bare()} {{", *block(arm, site.scope.inner())]
    if site.dice.extra(0.4):
        lines += ["} else {", *block(site.fork("else"), site.scope.inner())]
    return [*lines, "}"]


@statement_rule(2.5)
def for_loop(site: Site) -> list[str] | None:
    if site.scope.nesting >= MAX_NESTING - 1:
        return None
    dice, before, name = site.dice, with_carried(site), site.program.name("j")
    kind, step, low = dice.random(), dice.choice([1, 1, 1, 2, 16, -1, -3]), dice.choice([0, 0, 0, -2, 5])
    trips, static = dice.choice([0, 1, 2, 2, 3, 3]), kind < 0.15
    if kind < 0.4:
        head = f"{low}..{low + step * trips}" + f" by {step}" * (step != 1)
    elif kind < 0.8:
        head, trips = f"{low}..{low} + ({site.small(2)} + 2) * {step} by {step}", 4
    else:
        head, trips = f"{site.small(2)}..{site.small(2)} by {site.small(2)}", 4
    body = block(site, site.scope.inner(max(trips, 1), in_loop=not static), Value(f"i64({name})", "i64", (), 70))
    options = "" if static else loop_options(site)
    return [*before, f"{'static ' * static}for {name} in {head}{options} {{", *body, "}"]


@statement_rule(0.8)
def while_loop(site: Site) -> list[str] | None:
    if site.scope.nesting >= MAX_NESTING - 1:
        return None
    before, fuel = with_carried(site), site.program.name("n")
    condition = f"{fuel} < {site.dice.randint(1, 4)}"
    if site.dice.extra(0.6):
        condition += f" && ({fuel} == 0 || {site.fork('condition').expression('bool', (), 2)})"
    body = block(site.fork("body"), site.scope.inner(4, in_loop=True), Value(fuel, "i64", (), 4))
    return [*before, f"var {fuel} = 0;", f"while {condition} {{", f"    {fuel} += 1;", *body, "}"]


@statement_rule(4)
def jump(site: Site) -> list[str] | None:
    if not site.scope.in_loop and site.dice.chance(0.93):
        return None
    word = site.dice.choice(["break", "break", "continue", "continue", "return"]) if site.scope.in_loop else "return"
    condition = f"{site.expression('i64', (), 2)} % 3 == 1"
    return [f"if {condition} {{", f"    {word};", "}"]


def grid_axis(dice: Dice, program: Program, step: int, most: int) -> tuple[Axis, str]:
    points = (0 if dice.chance(0.02) else dice.randint(1, most)) if dice.extra(0.9) else 1
    name, low = program.name("g"), dice.choice([-3, 1, 8]) if dice.extra(0.1) else 0
    high = str(low + points * step - dice.randrange(step))
    high = program.scalar("i64", high) if dice.extra(0.7) else high
    index = f"(({name} - {low}) / {step})" if low else f"({name} / {step})" if step > 1 else name
    by = program.knob(step) if dice.extra(0.2) else step
    return Axis(name, index, points, step), f"{name} in {low}..{high}" + f" by {by}" * (by != 1)


def grid(dice: Dice, program: Program, has_successor: bool) -> list[str]:
    tensor_cores = dice.chance(0.35)
    if tensor_cores:
        steps = [1] * dice.chance(0.15) + [
            dice.choice([16, 64, 64, 128, 128, 40, 96]),
            dice.choice([8, 32, 64, 64, 80, 128, 20, 72]),
        ]
    else:
        steps = [dice.choice([1, 1, 2, 3, 8, 16, 32]) for _ in range(dice.choice([1, 1, 2, 2, 3]))]
    axes, ranges = zip(*(grid_axis(dice.fork(), program, s, (7, 3, 2)[len(steps) - 1]) for s in steps), strict=True)
    options = grid_options(dice.fork(), len(axes), tensor_cores)
    warps = int(str(options["warps"])) if "warps" in options else None
    variables = [Variable(f"{dice.path}.{i}", Value(a.variable, "i64", (), 400), used=True) for i, a in enumerate(axes)]
    site = Site(dice.fork(), Scope(program, axes, warps, tensor_cores, has_successor, variables, []), 4)

    if dice.extra(0.3):
        host = plain_input(site.fork("host"), "i64", ())
        name = site.scope.define(f"{dice.path}.host", replace(host, bound=40), used=True).value
        program.prologue.append(
            f"let {name} = {dice.choice(['cdiv({0}, 2) * 8', 'maximum({0}, 1) + 3']).format(host)};"
        )

    lines = []
    for tensor in [each for each in program.readable if each.name[0] == "t"]:
        reader = replace(site, dice=dice.fork(f"reads {tensor.key}"), depth=2)
        if reader.dice.chance(0.7) and reader.dice.kept():
            value = load_from(reader, tensor, shape_within(reader, tensor))
            lines.append(f"let {site.scope.define(reader.dice.path, value).value} = {value.bare()};")
    for i in range(dice.choice([1, 1, 1, 2]) if tensor_cores else 0):
        loop = site.fork(f"product {i}")
        rule = attention_loop if loop.dice.chance(0.35) else narrow_loop if loop.dice.extra(0.2) else k_loop
        lines += (loop.dice.kept() and rule(loop)) or []
    for _ in range(dice.randint(0, 2) if tensor_cores else dice.randint(1, 5)):
        lines += statement(site)
    lines += store_unused(site, site.scope.variables.copy())

    program.readable += program.written
    program.written.clear()
    return [f"grid {', '.join(ranges)}{with_options(options)} {{", *indent(lines), "}"]


def under_control(dice: Dice, program: Program, lines: list[str]) -> list[str]:
    """Has the launcher reach a grid exactly once. The comments keep the rewrites away from these loops."""
    name, turn = program.name("p"), program.scalar("i64", "2")
    head, tail = dice.choice(
        [
            (f"if {turn} > 0 {{", "}"),
            (f"if {turn} < 0 {{ grid g in 0..1 {{ }} }} else {{", "}"),
            (f"for {name} in 0..{turn} + 2 {{ if {name} == {turn} {{", "} }"),
            (f"for {name} in {turn}..0 by -1 {{ if {name} > 1 {{ continue; }}", "}"),
            (f"var {name} = 1; while {name} < {turn} {{ {name} *= 3;", "}"),
        ]
    )
    return [f"{head} // the launcher's", *lines, f"{tail} // the launcher's"]


def generate(seed: int, omitted: frozenset[str] = frozenset(), kernels: bool = False) -> tuple[Program, list[str]]:
    """The seed's program without the omitted parts, and the parts that could still be left out, outermost first.

    With `kernels` it is one grid in the shape of a real kernel."""
    program, dice = Program(), Dice(str(seed), omitted, [])
    count = 1 if kernels else dice.choice([1, 1, 1, 1, 2, 2, 3])
    for i in range(count):
        own = dice.fork()
        if own.kept():
            whole = own.fork("whole")
            make = whole.choices([product_grid, attention_grid, row_grid, None], [8, 4, 2, 86 * (not kernels)])[0]
            make = short_rows_grid if own.fork("short").extra(0.2 if kernels else 0.04) else make
            make = list_grid if not kernels and own.fork("list").extra(0.03) else make
            lines = make(whole, program) if make else grid(own, program, i + 1 < count)
            control = own.fork("control")
            program.grids += under_control(control, program, lines) if control.extra(0.15) else lines
    if not program.grids:
        program.grids = ["grid g in 0..1 {", "}"]
    if not program.parameters:
        program.scalar("i32", "0")
    options = {"fast_math": "true", "persistent": dice.choice(["true", "false"])}
    chosen: dict[str, object] = {name: value for name, value in options.items() if dice.extra(0.05)}
    if program.needs_exact_division:
        chosen.pop("fast_math", None)
    program.options = with_options(chosen)
    return program, sorted(set(dice.parts), key=lambda path: (path.count("."), path))
