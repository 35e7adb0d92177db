"""However a loop is spelled, it gives the right result and keeps its overlap."""

import re

import numpy as np
import pytest

PRODUCT = """kernel k(a: f16[M, K], b: f16[N, K], skip: i32[1], out y: f32[M, N]) {{
    grid m in 0..M by 128, n in 0..N by 64 {{
        var acc = zeros([128, 64], f32);
        {loop}
        y[m +: 128, n +: 64] = acc;
    }}
}}"""
STEP = "acc += a[m +: 128, k +: 32] @ b[n +: 64, k +: 32].T;"
STEPS = 11

# The loop, and the weight of each step in the sum when `skip` is 64.
PRODUCTS = {
    "while": (f"var k = 0; while k < K {{ {STEP} k += 32; }}", [1] * STEPS),
    "uncounted": (f"var k = 0; while k < K {{ {STEP} k += skip[0] / 8 * 8; }}", [1, 0] * 5 + [1]),
    "down": (f"for k in 320..-1 by -32 {{ {STEP} }}", [1] * STEPS),
    "if": (f"for k in 0..K by 32 {{ if k != skip[0] {{ {STEP} }} }}", [1, 1, 0] + [1] * 8),
    "continue": (f"for k in 0..K by 32 {{ if k % 96 != skip[0] {{ continue; }} {STEP} }}", [0, 0, 1] * 3 + [0, 0]),
    "never": (f"for k in 0..K by 32 {{ if k == skip[0] + 1 {{ {STEP} }} }}", [0] * STEPS),
    "two arms": (
        f"for k in 0..K by 32 {{ if k <= skip[0] {{ {STEP} }} else {{ {STEP} {STEP} }} }}",
        [1] * 3 + [2] * 8,
    ),
    "in a row": (f"for k in 0..96 by 32 {{ {STEP} }} for k in 64..K by 32 {{ {STEP} }}", [1, 1, 2] + [1] * 8),
    "nested": (f"for j in 0..K by 128 {{ for i in 0..128 by 32 {{ let k = j + i; {STEP} }} }}", [1] * STEPS),
}


def integers(*shape):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(np.float16)


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_is_right(device, name):
    loop, weights = PRODUCTS[name]
    a, b = integers(140, 344), integers(70, 344)
    y = device.run(PRODUCT.format(loop=loop), {"a": a, "b": b, "skip": np.int32([64])}, "y")
    assert (y == (a * np.repeat(weights, 32)[:344]) @ b.T.astype(float)).all()


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_stays_in_flight_on_one_ring(compiled, name):
    ir = compiled(PRODUCT.format(loop=PRODUCTS[name][0]), "--emit-ir=sync").stdout
    loops = 2 if name in ("two arms", "in a row") else 1
    assert len(re.findall(r"future [^=]*= (?:for|while) ", ir)) == loops
    assert ir.count("= channel") == 1


@pytest.mark.parametrize("repeats", ["", "for _ in 0..skip[0]"], ids=["once", "in a loop"])
@pytest.mark.parametrize("order", ["{inner} {outer}", "{outer} {inner}", "{outer} {inner} {outer}"])
def test_a_product_stands_beside_a_loop_of_products(device, order, repeats):
    body = order.format(
        inner=f"for k in 0..K by 32 {{ {STEP} }}", outer="acc += f16(clamp(acc, -1, 1)) @ b[0 +: 64, 0 +: 64];"
    )
    a, b = integers(140, 344), integers(64, 344)
    y = device.run(
        PRODUCT.format(loop=f"{repeats} {{ {body} }}" if repeats else body),
        {"a": a, "b": b, "skip": np.int32([2])},
        "y",
    )
    expected = np.zeros((140, 64))
    for part in order.split() * (2 if repeats else 1):
        expected += a.astype(float) @ b.T if part == "{inner}" else np.clip(expected, -1, 1) @ b[:, :64]
    assert (y == expected).all()


CHAIN = """kernel k(q: f16[M, 64], keys: f16[N, 64], v: f16[N, 64], skip: i32[1], out y: f32[M, 64]) {{
    grid m in 0..M by 128 {{
        let x = q[m +: 128, :];
        var acc = zeros([128, 64], f32);
        var steps = 0;
        {loop}
        y[m +: 128, :] = acc + f32(steps);
    }}
}}"""
SCORES = "let p = f16(exp2(clamp(x @ keys[n +: 128, :].T, 0, 1)));"
LAST = "acc = acc * 2 + p @ v[n +: 128, :];"

# The loop, the steps that it takes when `skip` is 128, and whether it counts them.
CHAINS = {
    "plain": (f"for n in 0..N by 128 {{ {SCORES} {LAST} }}", [0, 1, 2, 3, 4], False),
    "counter": (f"for n in 0..N by 128 {{ {SCORES} {LAST} steps += 1; }}", [0, 1, 2, 3, 4], True),
    "v first": (
        f"for n in 0..N by 128 {{ let w = v[n +: 128, :]; {SCORES} acc = acc * 2 + p @ w; }}",
        [0, 1, 2, 3, 4],
        False,
    ),
    "down": (f"for n in 512..-1 by -128 {{ {SCORES} {LAST} }}", [4, 3, 2, 1, 0], False),
    "if": (f"for n in 0..N by 128 {{ if n != skip[0] {{ {SCORES} {LAST} steps += 1; }} }}", [0, 2, 3, 4], True),
    "once": (f"for n in 0..skip[0] by 128 {{ {SCORES} {LAST} }}", [0], False),
    "never": (f"for n in 128..skip[0] by 128 {{ {SCORES} {LAST} }}", [], False),
    "uncounted": (f"var n = 0; while n < N {{ {SCORES} {LAST} n += 2 * skip[0]; }}", [0, 2, 4], False),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_right(device, name):
    loop, steps, counts = CHAINS[name]
    q, keys, v = integers(130, 64), integers(600, 64), integers(600, 64)[::-1].copy()
    expected = np.zeros((130, 64))
    for rows in (slice(128 * step, 128 * step + 128) for step in steps):
        expected = expected * 2 + 2 ** np.clip(q.astype(float) @ keys[rows].T, 0, 1) @ v[rows]
    y = device.run(CHAIN.format(loop=loop), {"q": q, "keys": keys, "v": v, "skip": np.int32([128])}, "y")
    assert (y == expected + counts * len(steps)).all()


@pytest.mark.parametrize("name", CHAINS)
def test_the_second_product_runs_behind(compiled, name):
    ir = compiled(CHAIN.format(loop=CHAINS[name][0]), "--warps=8", "--emit-ir=sync").stdout
    assert re.search(r"mma_async .*stage = 1", ir)


def pinned(stage):
    last = f"let sum = acc * 2 + p @ v[n +: 128, :] with stage = {stage}; acc = sum;"
    return CHAIN.format(loop=f"for n in 0..N by 128 {{ {SCORES} {last} }}")


def test_the_author_can_keep_work_in_its_iteration(compiled):
    done = compiled(pinned(0), "--emit-ir=sync")
    assert "stage = 1" not in done.stdout and not done.stderr


def test_a_stage_that_cannot_be_had_draws_a_warning(compiled):
    assert "'stage' is not honoured: only a load can go ahead" in compiled(pinned(-1)).stderr
    assert "'stage' is not honoured: work can go a stage behind only" in compiled(pinned(1), "--stages=1").stderr


def test_the_author_can_move_any_work(device, compiled):
    source = """kernel k(x: f32[N], inout y: f32[1]) { grid _ in 0..1 {
        var total = zeros([64], f32);
        for n in 0..N by 64 {
            let row = x[n +: 64] with stage = -1;
            let next = total * 2 + row with stage = 1;
            total = next;
        }
        y[0] = sum(total);
    } }"""
    ir = compiled(source, "--emit-ir=sync").stdout
    assert re.search("= load .*stage = -1", ir) and re.search("= fma .*stage = 1", ir)
    x = np.arange(200, dtype=np.float32)
    y = device.run(source, {"x": x, "y": np.zeros(1, np.float32)}, "y")
    assert y[0] == (x * 2.0 ** (3 - np.arange(200) // 64)).sum()


def test_the_explanation_gives_the_schedule(compiled):
    text = " ".join(compiled(CHAIN.format(loop=CHAINS["plain"][0]), "--explain").stdout.split())
    assert re.search(r"schedule about \d+ cycles an iteration, limited by .*% busy\); an iteration behind: p @ v", text)


def test_the_explanation_names_what_stops_the_overlap(compiled):
    loop = f"for k in 0..K by 32 {{ {STEP}\n atomic_add(y[0, 0], 1, order = release); }}"
    text = " ".join(compiled(PRODUCT.format(loop=loop), "--explain").stdout.split())
    assert "! not products across iterations: line 5 has an operation that waits for them" in text
