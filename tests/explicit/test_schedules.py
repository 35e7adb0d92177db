"""Programs that a schedule, or a fact that it rests on, could get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.integers import integers

Q, K, V = integers(128, 16), integers(192, 16), integers(192, 64)


def with_two_products(options, body):
    return f"""kernel k(q: f16[128, 16], k: f16[N, 16], v: f16[N, 64], out y: f32[128, 64]) {{ grid p in 0..1 {{
        let query = q[:, :];
        var acc = zeros([128, 64], f32);
        var extra = zeros([1, 64], f32);
        for n in 0..N by 64 {options} {{ {body} }}
        y[:, :] = acc + extra;
    }} }}"""


@pytest.mark.parametrize("stages", [1, 2])
def test_the_last_product_may_load_its_operand_first(run, stages):
    body = "let values = v[n +: 64, :]; acc += f16(query @ k[n +: 64, :].T) @ values;"
    assert_array_equal(run(with_two_products(f"with stages = {stages}", body), q=Q, k=K, v=V), Q @ K.T @ V)


def test_the_sum_may_pick_from_a_loaded_tile(run):
    body = """let s = query @ k[n +: 64, :].T;
        let rows = v[N - 64 - n +: 64, :];
        extra += f32(rows[i32(max(acc)) % 64, none, :]);
        acc += f16(s) @ v[n +: 64, :];"""
    k, v = integers(448, 16), integers(448, 64)
    acc, extra = np.zeros((128, 64)), 0
    for n in range(0, 448, 64):
        extra += v[448 - 64 - n + int(acc.max()) % 64]
        acc += Q @ k[n : n + 64].T @ v[n : n + 64]
    assert_array_equal(run(with_two_products("with stages = 2", body), q=Q, k=k, v=v), acc + extra)


@pytest.mark.parametrize("bound", ["N", "6"])
def test_a_padding_point_knows_that_it_is_past_the_bound(run_clusters, bound):
    source = f"""kernel k(out y: i64[N]) {{ grid p in 0..{bound} with cluster = [4] {{
        let b = buffer([1], i64);
        b[0] = where(p < {bound}, minimum(p, {bound}), -1);
        cluster_sync();
        y[p] = peer(b, cluster_rank() + 1)[0];
    }} }}"""
    assert_array_equal(run_clusters(source, N=6), [1, 2, 3, 0, 5, -1])


IDLE_STAGES = {
    "a loop that receives": """let c = channel([64], f32);
        role a { for i in 0..n { send(c, x[:]); } }
        role b { for i in 0..n with stages = 3 { y[:] += receive(c); release(c); } }""",
    "a loop around the loads": """var sum = zeros([64], f32);
        for i in 0..n with stages = 3 { for j in 0..n with stages = 2 { sum += x[(i + j) * 64 +: 64]; } }
        y[:] = sum;""",
}


@pytest.mark.parametrize("body", IDLE_STAGES.values(), ids=IDLE_STAGES)
def test_stages_that_do_nothing_are_reported(tilec, body):
    source = f"kernel k(x: f32[64], inout y: f32[64], n: i64) {{ grid p in 0..1 {{ {body} }} }}"
    (tilec.folder / "k.tile").write_text(source)
    assert tilec("k.tile", "--variant=fast").stderr.count("'stages' is not honoured") == 1


@pytest.mark.parametrize("shape", [(1, 1000), (1, 100), (5, 32), (3, 7)])
def test_a_fold_with_a_loop_never_runs_on_padding(run, shape):
    """Past the tile's edges the values would be zero or negative, and subtracting would never end."""
    rows, columns = shape
    source = f"""fn gcd(x, y) {{
        var (a, b) = (x, y);
        while a != b {{ if a > b {{ a -= b; }} else {{ b -= a; }} }}
        return a;
    }}
    kernel k(out y: i32[3, {rows}, {columns}]) {{ grid p in 0..1 {{
        let v = ({rows} - arange({rows})[:, none]) * ({columns} - arange({columns})[none, :]) * 6;
        y[0, :, :] = reduce(gcd, v, 1, keep = true);
        y[1, :, :] = scan(gcd, v, 1);
        y[2, :, :] = scan(gcd, v, 1, reverse = true);
    }} }}"""
    v = np.outer(rows - np.arange(rows), columns - np.arange(columns)) * 6
    up, down = np.gcd.accumulate(v, 1), np.gcd.accumulate(v[:, ::-1], 1)[:, ::-1]
    assert_array_equal(run(source), np.broadcast_arrays(up[:, -1:], up, down))


def test_a_producer_rounds_scalars_as_its_consumer_does(run):
    """Only in the consumer does a loop part `t` from its subtraction. Fused with that, it would give more tiles."""
    source = """kernel k(a: f16[64, K], s: f32, c: f32, out y: f32[2, 64, 64], out z: f32[K]) { grid p in 0..2 {
        let t = (f32(p) + s) * s;
        for i in p..K by 2 { z[i] = t; }
        var acc = zeros([64, 64], f32);
        for k in 0..where(t - c == 0, 1, 16) * 64 by 64 { acc += a[:, k +: 64] @ a[:, k +: 64].T; }
        y[p, :, :] = acc;
    } }"""
    a, s = integers(64, 1024), np.float32(1.1)
    first, second = run(source, a=a, s=float(s), c=float(s * s))
    assert any(np.array_equal(first, each @ each.T) for each in (a, a[:, :64]))
    assert_array_equal(second, a @ a.T)


def test_unrolled_products_need_not_hold_all_their_operands(run):
    source = """kernel k(a: f16[128, 1024], out y: f32[128, 128]) { grid p in 0..1 {
        var acc = zeros([128, 128], f32);
        static for i in 0..16 { acc += a[:, i * 64 +: 64] @ a[:, (15 - i) * 64 + 8 +: 64].T; }
        y[:, :] = acc;
    } }"""
    a = integers(128, 1024)
    b = np.pad(a, [(0, 0), (0, 8)])[:, 8:].reshape(128, 16, 64)[:, ::-1].reshape(128, 1024)
    assert_array_equal(run(source, a=a), a @ b.T)
