"""Channels within a block."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.integers import integers, padded

ROW_SUMS = """kernel k<T = f32, S = 2, W = 4, P = false>(x: T[M, N], out y: f32[M]) {
    grid m in 0..M by 8 with persistent = P {
        let c = channel([8, 64], T) with stages = S;
        role fetch with warps = W { for n in 0..N by 64 { send(c, x[m +: 8, n +: 64]); } }
        role add {
            var acc = zeros([8, 64], f32);
            for n in 0..N by 64 { acc += f32(receive(c)); release(c); }
            y[m +: 8] = sum(acc, axis = 1);
        }
    }
}"""


@pytest.mark.parametrize("stages", [1, 2, 3, 7])
def test_a_ring_wraps(run, stages):
    x = integers(8, 640)
    assert_array_equal(run(ROW_SUMS, x=x, knobs={"S": stages}), x.sum(1))


@pytest.mark.parametrize("shape", [(1, 1), (9, 127), (17, 200), (3, 0)])
def test_ragged_loads_arrive_padded_with_zeros(run, shape):
    x = integers(*shape)
    assert_array_equal(run(ROW_SUMS, x=x), x.sum(1))


def test_a_transposed_tensor_is_sent(run):
    x = np.asfortranarray(integers(16, 200))
    assert_array_equal(run(ROW_SUMS, x=x), x.sum(1))


@pytest.mark.parametrize("elem", ["f16", "bf16", "f64", "i8", "e4m3"])
def test_a_slot_holds_any_type(run, elem):
    x = integers(10, 144)
    assert_array_equal(run(ROW_SUMS, x=x, knobs={"T": elem}), x.sum(1))


def test_one_warp_may_send(run):
    x = integers(8, 201)
    assert_array_equal(run(ROW_SUMS, x=x, knobs={"W": 1}), x.sum(1))


def test_a_persistent_block_carries_its_ring_from_point_to_point(run):
    x = integers(8 * 300, 192)
    assert_array_equal(run(ROW_SUMS, x=x, knobs={"P": True}), x.sum(1))


def relay(sent, shape="[64]", elem="f32"):
    return f"""kernel k(x: f32[N], out y: {elem}{shape}) {{ grid p in 0..1 {{
        let c = channel({shape}, {elem});
        role fetch {{ send(c, {sent}); }}
        role keep {{ y[{", ".join(":" * (shape.count(",") + 1))}] = receive(c); release(c); }}
    }} }}"""


X = integers(50)


@pytest.mark.parametrize(
    ("sent", "want"),
    [
        ("x[0 +: 64] * 2 + 1", padded(X, 64) * 2 + 1),
        ("x[-3 +: 64]", np.pad(X, (3, 11))),
        ("load(x[0 +: 64], pad = 7)", np.pad(X, (0, 14), constant_values=7)),
        ("load(x[0 +: 64], mask = arange(64) % 2 == 0)", padded(X, 64) * (np.arange(64) % 2 == 0)),
        ("x[63 - arange(64)]", padded(X, 64)[::-1]),
        ("(&x[10..30])[0 +: 64]", padded(X[10:30], 64)),
        ("cumsum(x[0 +: 64], 0)", padded(X, 64).cumsum()),
        ("f16(x[0 +: 64])", padded(X, 64)),
        ("3", np.full(64, 3)),
    ],
    ids=["computed", "negative", "pad", "mask", "gather", "view", "scan", "widened", "broadcast"],
)
def test_what_is_sent(run, sent, want):
    assert_array_equal(run(relay(sent), x=X), want)


def test_a_slot_may_have_an_odd_shape(run):
    assert_array_equal(run(relay("reshape(x[0 +: 45], [3, 5, 3])", "[3, 5, 3]"), x=X), X[:45].reshape(3, 5, 3))


def test_bools_are_sent(run):
    assert_array_equal(run(relay("x[0 +: 64] > 0", elem="bool"), x=X), padded(X, 64) > 0)


def test_a_slot_mixes_a_load_a_computed_tile_and_a_scalar(run):
    source = """kernel k(x: f32[M, 32], out y: f32[M, 32]) { grid p in 0..1 {
        let c = channel([32], f32, [32], i32, [], i64, stages = 3);
        role fetch { for m in 0..M { send(c, x[m, :], arange(32) * i32(m), M - 1 - m); } }
        role keep { for m in 0..M { let (row, ramp, to) = receive(c); y[to, :] = row + f32(ramp); release(c); } }
    } }"""
    x = integers(7, 32)
    assert_array_equal(run(source, x=x), (x + np.arange(7)[:, None] * np.arange(32))[::-1])


def test_a_sent_load_is_also_used_by_its_sender(run):
    source = """kernel k(x: f32[64], out y: f32[3, 64]) { grid p in 0..1 {
        let c = channel([64], f32) with count = 2;
        role fetch { let row = x[:]; send(c[0], row); send(c[1], row); y[2, :] = row + 2; }
        role i in 0..2 { y[i, :] = receive(c[i]) + i; release(c[i]); }
    } }"""
    assert_array_equal(run(source, x=integers(64)), integers(64) + np.arange(3)[:, None])


def test_a_load_keeps_its_place_ahead_of_a_store(run):
    source = """kernel k(inout x: f32[64], out y: f32[64]) { grid p in 0..1 {
        let c = channel([64], f32);
        role fetch { let old = x[:]; x[:] = 0; send(c, old); }
        role keep { y[:] = receive(c); release(c); }
    } }"""
    assert_array_equal(run(source, x=integers(64)), integers(64))


def test_a_send_follows_the_senders_own_store(run):
    source = """kernel k(x: f32[8, 64], out t: f32[8, 64], out y: f32[8, 64]) { grid p in 0..1 {
        let c = channel([8, 64], f32);
        role fetch { t[:, :] = x[:, :] + 1; send(c, t[:, :]); }
        role keep { y[:, :] = receive(c); release(c); }
    } }"""
    assert_array_equal(run(source, x=integers(8, 64)), integers(8, 64) + 1)


def test_every_receiver_gets_every_slot(run):
    source = """kernel k(x: f32[M, 64], out y: f32[3, 64]) { grid p in 0..1 {
        let c = channel([64], f32);
        role fetch { for m in 0..M { send(c, x[m, :]); } }
        role i in 0..3 with warps = 1 + i {
            var acc = zeros([64], f32);
            for m in 0..M { acc += receive(c) * (i + 1); release(c); }
            y[i, :] = acc;
        }
    } }"""
    x = integers(9, 64)
    assert_array_equal(run(source, x=x), x.sum(0) * np.arange(1, 4)[:, None])


def test_replicas_take_their_own_rows_of_a_slot(run):
    source = """kernel k(x: f16[128, 64], w: f16[32, 64], out y: f32[128, 32]) { grid p in 0..1 {
        let c = channel([128, 64], f16, [32, 64], f16);
        role fetch { send(c, x[:, :], w[:, :]); }
        role i in 0..2 { let (a, b) = receive(c); y[64 * i +: 64, :] = a[64 * i +: 64, :] @ b.T; release(c); }
    } }"""
    x, w = integers(128, 64), integers(32, 64)
    assert_array_equal(run(source, x=x, w=w), x @ w.T)


def test_a_receiver_may_skip_slots(run):
    source = """kernel k(x: f32[M, 64], out y: f32[M, 64]) { grid p in 0..1 {
        let c = channel([64], f32) with stages = 3;
        role fetch { for m in 0..M { send(c, x[m, :]); } }
        role i in 0..2 {
            for m in 0..M {
                let row = receive(c);
                if m % 2 == i { y[m, :] = row + i; }
                release(c);
            }
        }
    } }"""
    x = integers(7, 64)
    assert_array_equal(run(source, x=x), x + np.arange(7)[:, None] % 2)


def test_slots_are_released_oldest_first(run):
    source = """kernel k(x: f32[3, 64], out y: f32[2, 64]) { grid p in 0..1 {
        let c = channel([64], f32) with stages = 2;
        role fetch { static for m in 0..3 { send(c, x[m, :]); } }
        role keep {
            let first = receive(c);
            let second = receive(c);
            y[0, :] = second - first;
            release(c);
            y[1, :] = receive(c) - second;
            release(c);
            release(c);
        }
    } }"""
    assert_array_equal(run(source, x=integers(3, 64)), np.diff(integers(3, 64), axis=0))


def test_lifetimes_of_two_channels_need_not_nest(run):
    source = """kernel k(x: f32[2, 64], out y: f32[2, 64]) { grid p in 0..1 {
        let c = channel([64], f32) with count = 2;
        role fetch { send(c[0], x[0, :]); send(c[1], x[1, :]); }
        role keep {
            let a = receive(c[0]);
            let b = receive(c[1]);
            y[0, :] = a + b;
            release(c[0]);
            y[1, :] = b;
            release(c[1]);
        }
    } }"""
    x = integers(2, 64)
    assert_array_equal(run(source, x=x), [x[0] + x[1], x[1]])


@pytest.mark.parametrize(
    "body",
    [
        "let kept = receive(c) with place = registers; release(c); y[m, :] = kept;",
        "let kept = receive(c) * 1; release(c); y[m, :] = kept;",
        "let kept = -receive(c); release(c); y[m, :] = -kept;",
        "let kept = where(true, receive(c), 0); release(c); y[m, :] = kept;",
        "var kept = zeros([64], f32); let row = receive(c); if m >= 0 { kept = row; } release(c); y[m, :] = kept;",
        "var kept = receive(c); for j in 0..2 { if j == 0 { release(c); } kept = kept * 1; } y[m, :] = kept;",
    ],
    ids=["placed", "times one", "negated", "selected", "branch", "loop"],
)
def test_a_copy_outlives_the_slot(run, tilec, body):
    source = f"""kernel k(x: f32[M, 64], out y: f32[M, 64]) {{ grid p in 0..1 {{
        let c = channel([64], f32) with stages = 1;
        role fetch {{ for m in 0..M {{ send(c, x[m, :]); }} }}
        role keep {{ for m in 0..M {{ {body} }} }}
    }} }}"""
    assert_array_equal(run(source, x=integers(5, 64)), integers(5, 64))
    tilec("run", "kernel.tile", "--device=cpu", "--passes=simplify", "M=5")


def test_a_product_stays_ahead_of_the_release(run, tilec):
    source = """kernel k(x: f16[M, 64, 64], out y: f32[64, 64]) { grid p in 0..1 {
        let c = channel([64, 64], f16) with stages = 1;
        role fetch { for m in 0..M { send(c, x[m, :, :]); } }
        role keep {
            var acc = zeros([64, 64], f32);
            for m in 0..M { let a = receive(c); let square = a @ a.T; release(c); acc += square; }
            y[:, :] = acc;
        }
    } }"""
    x = integers(3, 64, 64)
    assert_array_equal(run(source, x=x), (x @ x.transpose(0, 2, 1)).sum(0))
    tilec("run", "kernel.tile", "--device=cpu", "--passes=simplify", "M=3")


def test_a_var_carries_the_last_tile_round_a_loop(run):
    source = """kernel k(x: f32[M, 64], out y: f32[M - 1, 64]) { grid p in 0..1 {
        let c = channel([64], f32) with stages = 2;
        role fetch { for m in 0..M { send(c, x[m, :]); } }
        role keep {
            var last = receive(c);
            for m in 1..M { let row = receive(c); y[m - 1, :] = row - last; release(c); last = row; }
            release(c);
        }
    } }"""
    assert_array_equal(run(source, x=integers(6, 64)), np.diff(integers(6, 64), axis=0))


def test_received_scalars_steer_a_loop(run):
    source = """kernel k(work: i32[W], x: f32[M, 32], out y: f32[32]) { grid p in 0..1 {
        let next = channel([], i32);
        role pick with warps = 1 { for w in 0..W { if work[w] >= 0 { send(next, work[w]); } } send(next, -1); }
        role add {
            var acc = zeros([32], f32);
            while true {
                let m = receive(next);
                release(next);
                if m < 0 { break; }
                acc += x[m, :];
            }
            y[:] = acc;
        }
    } }"""
    x = integers(5, 32)
    assert_array_equal(run(source, x=x, work=np.array([4, -1, 0, 4, -1, 2], np.int32)), x[[4, 0, 4, 2]].sum(0))


def test_a_release_may_stand_on_each_of_several_paths(run):
    source = """kernel k(x: f32[M, 32], inout y: f32[M, 32]) { grid p in 0..1 {
        let c = channel([32], f32);
        role fetch { for m in M - 1..-1 by -1 { send(c, x[m, :]); } }
        role keep {
            for m in M - 1..-1 by -1 {
                let row = receive(c);
                if m % 3 == 0 { release(c); continue; }
                y[m, :] = row;
                release(c);
            }
        }
    } }"""
    x = integers(7, 32)
    assert_array_equal(run(source, x=x, y=0 * x), x * (np.arange(7) % 3 != 0)[:, None])


def test_three_roles_form_a_chain(run):
    source = """kernel k(a: f16[M, 64], b: f16[64, 64], out y: f32[M, 64]) { grid p in 0..1 {
        let loaded = channel([64, 64], f16);
        let doubled = channel([64, 64], f16);
        role fetch with warps = 1 { for m in 0..M by 64 { send(loaded, a[m +: 64, :]); } }
        role double { for m in 0..M by 64 { send(doubled, receive(loaded) * 2); release(loaded); } }
        role multiply { for m in 0..M by 64 { y[m +: 64, :] = b[:, :] @ receive(doubled).T; release(doubled); } }
    } }"""
    a, b = integers(192, 64), integers(64, 64)
    assert_array_equal(run(source, a=a, b=b), np.concatenate([b @ (2 * part).T for part in np.split(a, 3)]))


def test_a_received_tile_is_sent_on(run):
    source = """kernel k(x: f32[16, 32], out y: f32[32, 16]) { grid p in 0..1 {
        let first = channel([16, 32], f32);
        let second = channel([32, 16], f32);
        role fetch { send(first, x[:, :]); }
        role turn { send(second, receive(first).T); release(first); }
        role keep { y[:, :] = receive(second); release(second); }
    } }"""
    assert_array_equal(run(source, x=integers(16, 32)), integers(16, 32).T)


def test_two_roles_answer_each_other(run):
    source = """kernel k(n: i64, out y: i32[32]) { grid p in 0..1 {
        let c = channel([32], i32, stages = 1, count = 2);
        role ask {
            var t = arange(32);
            for j in 0..n { send(c[0], t); t = receive(c[1]) + 1; release(c[1]); }
            y[:] = t;
        }
        role answer { for j in 0..n { send(c[1], receive(c[0]) * 2); release(c[0]); } }
    } }"""
    assert_array_equal(run(source, n=5), np.arange(32) * 32 + 31)


def test_a_grid_without_roles_prefetches_for_itself(run):
    source = """kernel k(x: f32[M, 128], out y: f32[128]) { grid p in 0..1 {
        let c = channel([128], f32) with stages = 3;
        for m in 0..minimum(M, 2) { send(c, x[m, :]); }
        var acc = zeros([128], f32);
        for m in 0..M {
            if m + 2 < M { send(c, x[m + 2, :]); }
            acc += receive(c);
            release(c);
        }
        y[:] = acc;
    } }"""
    assert_array_equal(run(source, x=integers(8, 128)), integers(8, 128).sum(0))


def test_points_pass_different_numbers_of_slots(run):
    source = """kernel k(x: f32[5, 64], out y: f32[P, 64]) { grid p in 0..P with persistent = true {
        let c = channel([64], f32) with stages = 3;
        role fetch { for m in 0..p % 5 { send(c, x[m, :]); } }
        role add {
            var acc = zeros([64], f32);
            for m in 0..p % 5 { acc += receive(c); release(c); }
            y[p, :] = acc;
        }
    } }"""
    x = integers(5, 64)
    assert_array_equal(run(source, x=x, P=400), (x.cumsum(0) - x)[np.arange(400) % 5])


def test_a_channel_may_go_unused(run):
    source = """kernel k<ON = false>(out y: i32[1]) { grid p in 0..1 {
        let unused = channel([64], f32);
        let silent = channel([64], f32);
        role fetch { if ON { send(silent, 1); } }
        role keep { for j in 0..p { receive(silent); release(silent); } y[0] = 1; }
    } }"""
    assert_array_equal(run(source), [1])
