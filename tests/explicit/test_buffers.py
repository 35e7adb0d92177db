"""Buffers, and the barriers that order them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.integers import integers

X = integers(16, 24)


def through_buffer(body, shape="[16, 24]"):
    return f"""kernel k(x: f32[16, 24], at: i64, out y: f32{shape}) {{ grid p in 0..1 {{
        let b = buffer([16, 24], f32);
        b[:, :] = x[:, :];
        {body}
    }} }}"""


def test_a_buffer_is_read_in_another_shape(run):
    assert_array_equal(run(through_buffer("y[:, :] = b[:, :].T;", "[24, 16]"), x=X, at=0), X.T)


@pytest.mark.parametrize("at", [-20, -3, 0, 5, 2**40])
def test_reads_out_of_range_give_the_pad(run, at):
    got = run(through_buffer("y[:, :] = load(b[at +: 16, 0 +: 24], pad = 9);"), x=X, at=at)
    assert_array_equal(got, [X[at + i] if 0 <= at + i < 16 else np.full(24, 9) for i in range(16)])


@pytest.mark.parametrize("at", [-2, 22, 2**40])
def test_writes_out_of_range_vanish(run, at):
    got = run(through_buffer("b[:, at +: 4] = 9; y[:, :] = b[:, :];"), x=X, at=at)
    assert_array_equal(got, np.where((at <= np.arange(24)) & (np.arange(24) < at + 4), 9, X))


def test_a_buffer_gathers_and_scatters(run):
    body = "b[15 - arange(16), :] = x[:, :]; y[:, :] = b[:, (arange(24) * 5) % 24];"
    assert_array_equal(run(through_buffer(body), x=X, at=0), X[::-1, np.arange(24) * 5 % 24])


def test_a_store_to_a_buffer_takes_a_mask(run):
    assert_array_equal(
        run(through_buffer("store(b[:, :], 0, mask = x[:, :] < 0); y[:, :] = b[:, :];"), x=X, at=0), X.clip(0)
    )


def test_a_role_sees_its_own_accesses_in_order(run):
    body = "for i in 1..16 { b[i, :] += b[i - 1, :]; } y[:, :] = b[:, :];"
    assert_array_equal(run(through_buffer(body), x=X, at=0), X.cumsum(0))


def test_a_read_keeps_its_value_when_the_buffer_changes(run):
    body = "let old = b[:, :]; b[:, :] = 1; y[:, :] = old + b[:, :];"
    assert_array_equal(run(through_buffer(body), x=X, at=0), X + 1)


def test_single_elements_are_read_and_written(run):
    body = "b[at, 3] = b[0, 0] + 100; y[0] = b[at, 3]; y[1] = f32(b.shape[1] + b.dtype.bits);"
    assert_array_equal(run(through_buffer(body, "[2]"), x=X, at=7), [X[0, 0] + 100, 56])


@pytest.mark.parametrize("elem", ["u8", "bf16", "i64", "bool"])
def test_a_buffer_holds_any_type(run, elem):
    source = """kernel k<T = f32>(x: f32[35], out y: f32[35]) { grid p in 0..1 {
        let b = buffer([35], T);
        b[:] = T(x[:]);
        y[:] = f32(b[34 - arange(35)]);
    } }"""
    x = integers(35) % 2
    assert_array_equal(run(source, x=x, knobs={"T": elem}), x[::-1])


def test_a_buffer_feeds_a_product(run):
    source = """kernel k(x: f16[64, 64], out y: f32[64, 64]) { grid p in 0..1 {
        let b = buffer([64, 64], f16);
        let full = barrier(1);
        role fill { b[:, :] = x[:, :] + 1; arrive(full); }
        role multiply { wait(full); y[:, :] = x[:, :] @ b[:, :]; }
    } }"""
    x = integers(64, 64)
    assert_array_equal(run(source, x=x), x @ (x + 1))


def test_each_replica_may_have_a_buffer_of_its_own(run):
    source = """kernel k(x: f32[2, 64], out y: f32[2, 64]) { grid p in 0..1 {
        role i in 0..2 { let own = buffer([64], f32); own[:] = x[i, :]; y[i, :] = own[63 - arange(64)]; }
    } }"""
    assert_array_equal(run(source, x=integers(2, 64)), integers(2, 64)[:, ::-1])


def test_reuse_lets_buffers_exceed_shared_memory_together(run):
    source = """kernel k(x: f32[128], out y: f32[3, 128]) { grid p in 0..1 {
        let small = buffer([128], f16);
        let first = buffer([256, 128], f32) with reuse = small;
        let second = buffer([256, 128], i32, reuse = first);
        small[:] = f16(x[:]);
        y[0, :] = small[:];
        first[255, :] = x[:] + 1;
        y[1, :] = first[255, :];
        second[255, :] = i32(x[:]) + 2;
        y[2, :] = f32(second[255, :]);
    } }"""
    assert_array_equal(run(source, x=integers(128)), integers(128) + np.arange(3)[:, None])


def test_a_barrier_counts_a_role_once_whatever_its_warps(run):
    source = """kernel k(x: f32[3, 512], out y: f32[512]) { grid p in 0..1 {
        let b = buffer([3, 512], f32);
        let full = barrier(3);
        role add with warps = 2 { wait(full); y[:] = sum(b[:, :], axis = 0); }
        role i in 0..3 with warps = [1, 4, 8][i] { b[i, :] = x[i, :]; arrive(full); }
    } }"""
    assert_array_equal(run(source, x=integers(3, 512)), integers(3, 512).sum(0))


def test_several_roles_wait_for_one_phase(run):
    source = """kernel k(x: f32[64], out y: f32[3, 64]) { grid p in 0..1 {
        let b = buffer([64], f32);
        let full = barrier(1);
        role i in 0..3 { wait(full); y[i, :] = b[:] * i; }
        role fill { b[:] = x[:]; arrive(full); }
    } }"""
    assert_array_equal(run(source, x=integers(64)), integers(64) * np.arange(3)[:, None])


@pytest.mark.parametrize("persistent", [False, True])
def test_two_barriers_hand_a_buffer_back_and_forth(run, persistent):
    source = """kernel k<P = false>(x: f32[G, M, 32], out y: f32[G, M, 32]) { grid g in 0..G with persistent = P {
        let b = buffer([32], f32);
        let (full, empty) = (barrier(1), barrier(1));
        role fill { for m in 0..M { b[:] = x[g, m, :]; arrive(full); wait(empty); } }
        role drain { for m in 0..M { wait(full); y[g, m, :] = b[31 - arange(32)]; arrive(empty); } }
    } }"""
    x = integers(150, 3, 32)
    assert_array_equal(run(source, x=x, knobs={"P": persistent}), x[:, :, ::-1])


def test_a_persistent_block_keeps_its_points_apart(run):
    source = """kernel k(x: f32[G, 2, 32], out y: f32[G, 32]) { grid g in 0..G with persistent = true {
        let b = buffer([2, 32], f32);
        let full = barrier(2);
        role i in 0..2 with warps = 1 { b[i, :] = x[g, i, :]; arrive(full); }
        role add { wait(full); y[g, :] = b[0, :] + b[1, :]; }
    } }"""
    x = integers(400, 2, 32)
    assert_array_equal(run(source, x=x), x.sum(1))


def test_replicas_meet_at_one_barrier_again_and_again(run):
    source = """kernel k(x: f32[2, 32], n: i64, out y: f32[2, 32]) { grid p in 0..1 {
        let b = buffer([2, 32], f32);
        let meet = barrier(2);
        role i in 0..2 {
            var own = x[i, :];
            for j in 0..n {
                b[i, :] = own;
                arrive(meet); wait(meet);
                own = b[1 - i, :] + i;
                arrive(meet); wait(meet);
            }
            y[i, :] = own;
        }
    } }"""
    x = integers(2, 32)
    assert_array_equal(run(source, x=x, n=5), x[::-1] + np.array([[2], [3]]))


def test_replicas_take_turns(run):
    source = """kernel k(n: i64, out y: i64[1]) { grid p in 0..1 {
        let digits = buffer([1], i64);
        let turn = barrier(1) with count = 3;
        role i in 0..3 {
            if i == 0 { digits[0] = 0; arrive(turn[0]); }
            for j in 0..n { wait(turn[i]); digits[0] = digits[0] * 10 + i + 1; arrive(turn[(i + 1) % 3]); }
            if i == 0 { wait(turn[0]); y[0] = digits[0]; }
        }
    } }"""
    assert_array_equal(run(source, n=3), [123123123])


def test_arrivals_may_run_phases_ahead_of_the_waits(run):
    source = """kernel k(x: f32[6, 32], out y: f32[6, 32]) { grid p in 0..1 {
        let b = buffer([6, 32], f32);
        let (row, all) = (barrier(1), barrier(1));
        role fill { for m in 0..6 { b[m, :] = x[m, :]; arrive(row); } arrive(all); }
        role drain { wait(all); for m in 0..6 { wait(row); y[m, :] = b[m, :]; } }
    } }"""
    assert_array_equal(run(source, x=integers(6, 32)), integers(6, 32))


def test_one_role_may_make_several_of_a_phases_arrivals(run):
    source = """kernel k(x: f32[4, 32], out y: f32[32]) { grid p in 0..1 {
        let b = buffer([4, 32], f32);
        let full = barrier(4);
        role fill { for m in 0..4 { b[m, :] = x[m, :]; arrive(full); } }
        role add { wait(full); y[:] = sum(b[:, :], axis = 0); }
    } }"""
    assert_array_equal(run(source, x=integers(4, 32)), integers(4, 32).sum(0))


def test_a_barrier_orders_accesses_to_a_tensor(run):
    source = """kernel k(x: f32[64, 64], out t: f32[64, 64], out y: f32[64, 64]) { grid p in 0..1 {
        let stored = barrier(1);
        role second { wait(stored); y[:, :] = t[:, :].T; }
        role first { t[:, :] = x[:, :] + 1; arrive(stored); }
    } }"""
    assert_array_equal(run(source, x=integers(64, 64)), integers(64, 64).T + 1)


def test_a_channel_orders_accesses_to_a_buffer(run):
    source = """kernel k(x: f32[M, 32], out y: f32[M, 32]) { grid p in 0..1 {
        let b = buffer([2, 32], f32);
        let (filled, vacant) = (channel([], i64), channel([], i64));
        role fill { for m in 0..M { let at = receive(vacant); release(vacant); b[at, :] = x[m, :]; send(filled, at); } }
        role drain {
            for m in 0..minimum(M, 2) { send(vacant, m); }
            for m in 0..M {
                let at = receive(filled);
                release(filled);
                y[m, :] = b[at, :];
                if m + 2 < M { send(vacant, at); }
            }
        }
    } }"""
    assert_array_equal(run(source, x=integers(7, 32)), integers(7, 32))
