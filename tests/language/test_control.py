"""Random nests of branches, loops and jumps, each written both as tile source and as Python."""

import random

import numpy as np
import pytest

SEEDS = np.arange(-3, 13)


class Writer:
    """Writes one function in both languages. Values stay small, and every loop ends."""

    def __init__(self, rng, result, callees):
        self.rng, self.result, self.callees = rng, result, callees
        self.tile, self.python = [], []
        self.names = 0

    def emit(self, depth, tile, python):
        self.tile.append("    " * depth + tile)
        self.python.append("    " * depth + python)

    def fresh(self):
        self.names += 1
        return f"v{self.names}"

    def number(self, known):
        a, b = self.rng.choice(known), self.rng.choice(known)
        forms = [a, f"({a} * 3 + {b} + 1) % 101", f"({a} - {b}) % 7", str(self.rng.randrange(5))]
        return self.rng.choice(forms + [f"{callee}({a})" for callee in self.callees])

    def condition(self, known):
        return f"{self.number(known)} % {self.rng.randint(2, 4)} {self.rng.choice(['==', '!=', '>'])} 0"

    def block(self, depth, known, variables, in_loop):
        known, variables = list(known), list(variables)
        for _ in range(self.rng.randint(1, 4)):
            kinds = [self.assign, self.assign, self.declare] + [self.branch, self.branch, self.loop] * (depth < 4)
            self.rng.choice(kinds)(depth, known, variables, in_loop)
        if depth > 1 and self.rng.random() < 0.4:
            jump = self.rng.choice(["break", "continue"] * 2 * in_loop + [self.result(self.number(known))])
            self.emit(depth, f"{jump};", jump)

    def nested(self, depth, *context):
        self.block(depth + 1, *context)
        self.emit(depth, "}", "")

    def assign(self, depth, known, variables, _):
        line = f"{self.rng.choice(variables)} = {self.number(known)}"
        self.emit(depth, f"{line};", line)
        self.emit(depth, *(f"trace = (trace * 5 + {line.split()[0]} + 1) % 100003{end}" for end in (";", "")))
        if not self.result("0").endswith("0"):
            self.emit(depth, "y[p] = trace;", "y[p] = trace")

    def declare(self, depth, known, variables, _):
        name, word, value = self.fresh(), self.rng.choice(["let", "var"]), self.number(known)
        self.emit(depth, f"{word} {name} = {value};", f"{name} = {value}")
        known.append(name)
        variables += [name] * (word == "var")

    def branch(self, depth, known, *context):
        for tile, python in [("if", "if")] + [("else if", "elif")] * self.rng.choice([0, 0, 1]):
            condition = self.condition(known)
            self.emit(depth, f"{tile} {condition} {{", f"{python} {condition}:")
            self.nested(depth, known, *context)
        if self.rng.random() < 0.4:
            self.emit(depth, "else {", "else:")
            self.nested(depth, known, *context)

    def loop(self, depth, known, variables, _):
        name, end = self.fresh(), f"{self.number(known)} % 4"
        kind = self.rng.choice(["up", "down", "static", "while"])
        if kind == "while":
            self.emit(depth, f"var {name} = {end};", f"{name} = {end}")
            self.emit(depth, f"while {name} > 0 {{ {name} -= 1;", f"while ({name} := {name} - 1) >= 0:")
        else:
            low, high, step = {"up": (0, end, 1), "down": (end, -2, -2), "static": (0, 3, 1)}[kind]
            head = f"{'static ' * (kind == 'static')}for {name} in {low}..{high} by {step} {{"
            self.emit(depth, head, f"for {name} in range({low}, {high}, {step}):")
        self.nested(depth, [*known, name], variables, True)

    def body(self):
        self.emit(1, "var (a, b, trace) = (x, 1, 0);", "a, b, trace = x, 1, 0")
        self.block(1, ["x", "a", "b", "trace"], ["a", "b"], False)
        return "\n".join(self.tile), "\n".join(self.python)


def program(seed):
    rng = random.Random(seed)
    tile, python = Writer(rng, lambda value: f"return trace + {value}", []).body()
    source = f"fn f(x) {{\n{tile}\n    return trace + a;\n}}\n"
    model = f"def f(x):\n{python}\n    return trace + a\n"
    tile, python = Writer(rng, lambda _: "return", ["f"] * (seed % 2)).body()
    source += f"""kernel k(xs: i64[P], out y: i64[P]) {{ grid p in 0..P {{
    let x = xs[p];
    y[p] = f(x);
{tile}
    y[p] += f(b);
}} }}"""
    model += f"def point(y, p, x):\n    y[p] = f(x)\n{python}\n    y[p] += f(b)\n"
    return source, model


@pytest.mark.parametrize("seed", range(60))
def test_random_control_flow_agrees_with_python(language, seed):
    source, model = program(seed)
    names = {}
    exec(model, names)
    expected = [0] * len(SEEDS)
    for p, x in enumerate(SEEDS.tolist()):
        names["point"](expected, p, x)
    assert language.run(source, xs=SEEDS).tolist() == expected, source


def test_a_loop_that_can_break_stops_at_the_ends_of_i64(language):
    source = """
kernel k(spans: i64[P, 3], out y: i64[P]) {
    grid p in 0..P {
        var trips = 0;
        for i in spans[p, 0]..spans[p, 1] by spans[p, 2] {
            trips += 1;
            if trips == 9 { break; }
        }
        y[p] = trips;
    }
}"""
    top = 2**63 - 1
    spans = [(top - 5, top, 4), (-top + 4, -top - 1, -3), (-top, top, top), (0, 5, 0), (5, 0, 1), (0, 99, 1)]
    assert language.run(source, spans=np.array(spans)).tolist() == [2, 2, 2, 0, 0, 9]


def test_a_condition_is_not_evaluated_after_a_break(language):
    source = """
kernel k(inout y: i32[1]) {
    grid _ in 0..1 {
        while atomic_add(y[0], 1) < 100 { if y[0] == 3 { break; } }
    }
}"""
    assert language.run(source, y=np.zeros(1, "i4")).tolist() == [3]


def test_tiles_tuples_and_views_come_out_of_loops(language):
    source = """
fn first_positive(x) {
    var r = 0;
    while true {
        let row = x[r, :];
        if all(row > 0) { return (row, &x[r + 1..x.shape[0], :]); }
        r += 1;
    }
}
kernel k(x: i32[R, 2], out y: i32[3, 2]) {
    grid _ in 0..1 {
        let (row, rest) = first_positive(x);
        y[0, :] = row;
        var v = rest;
        var total = zeros([2], i32);
        while v.shape[0] > 0 { total += v[0, :]; v = &v[2..R, :]; }
        y[1, :] = total;
        y[2, :] = i32(rest.shape[0]);
    }
}"""
    x = np.array([[0, 1], [2, 3], [10, 20], [5, 5], [100, 200]], "i4")
    assert language.run(source, x=x).tolist() == [[2, 3], [110, 220], [3, 3]]


def test_a_branch_chooses_between_views_of_one_tensor(language):
    source = """
fn half(x, upper) {
    if upper { return &x[1, 2..4]; }
    return &x[0, :];
}
kernel k(x: i32[2, 4], out y: i32[2, 4]) { grid p in 0..2 { y[p, :] = half(x, p == 1)[0 +: 4]; } }"""
    assert language.run(source, x=np.arange(8, dtype="i4").reshape(2, 4)).tolist() == [[0, 1, 2, 3], [6, 7, 0, 0]]


def test_branches_outside_a_grid_can_size_tensors(language):
    source = """
fn parts(n) { if n < 4 { return 1; } return n / 2; }
kernel k(x: i32[N], out y: i64[parts(N)]) {
    var size = 3;
    if N > 4 { size = N; }
    let s = scratch([size], i32);
    grid i in 0..parts(N) { y[i] = s.shape[0]; }
}"""
    assert language.run(source, N=2).tolist() == [3]
    assert language.run(source, N=6).tolist() == [6, 6, 6]


def loops_of(language, body):
    source = f"kernel k(out y: i64[N]) {{ grid _ in 0..1 {{ var (a, b) = (0, 1); {body} y[0] = a + b; }} }}"
    return [line for line in language.lower(source).stdout.splitlines() if " for " in line or " while " in line]


def test_only_a_break_that_is_reached_makes_a_while(language):
    for jump, kind in (
        ("if i > 2 { continue; }", "for"),
        ("if false { break; }", "for"),
        ("if i > 2 { break; }", "while"),
    ):
        (loop,) = loops_of(language, f"for i in 0..N {{ {jump} a += i; }}")
        assert f" {kind} " in loop


def test_a_loop_carries_only_what_it_assigns(language):
    (loop,) = loops_of(language, "for i in 0..N { a += b; if false { b = 0; } }")
    assert loop.split("=")[0].count("%") == 1
