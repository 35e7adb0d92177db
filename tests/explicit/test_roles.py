"""Roles, without the objects that join them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.integers import integers


def test_each_role_runs_once(run):
    source = """kernel k(inout y: i32[2]) { grid p in 0..3 {
        role first { atomic_add(y[0], 1); }
        role second { atomic_add(y[1], 10); }
    } }"""
    assert_array_equal(run(source, y=np.zeros(2, np.int32)), [3, 30])


@pytest.mark.parametrize("length", [1, 255, 1000])
def test_replicas_know_their_number(run, length):
    source = """kernel k(x: f32[N], out y: f32[N]) { grid p in 0..N by 384 {
        role i in 0..3 { y[p + 128 * i +: 128] = x[p + 128 * i +: 128] + i; }
    } }"""
    x = integers(length)
    assert_array_equal(run(source, x=x), x + np.arange(length) // 128 % 3)


def test_a_replica_may_choose_its_options_and_code(run):
    source = """kernel k(x: f32[4, 96], out y: f32[4]) { grid p in 0..1 {
        role i in 0..4 with warps = i + 1 {
            if i % 2 == 0 { y[i] = sum(x[i, :]); } else { y[i] = max(x[i, :]); }
        }
    } }"""
    x = integers(4, 96)
    assert_array_equal(run(source, x=x), [x[0].sum(), x[1].max(), x[2].sum(), x[3].max()])


def test_roles_of_different_sizes_reduce_by_themselves(run):
    source = """kernel k(x: f32[M, 2048], out y: f32[M, 2]) { grid m in 0..M {
        role wide with warps = 8 { y[m, 0] = sum(x[m, :]); }
        role narrow with warps = 2 { y[m, 1] = sum(x[m, :] * x[m, :]); }
    } }"""
    x = integers(5, 2048)
    assert_array_equal(run(source, x=x), np.stack([x.sum(1), (x * x).sum(1)], 1))


def test_roles_read_earlier_scalars_and_tiles(run):
    source = """kernel k(x: f32[M, 70], at: i32[M], out y: f32[M, 2, 70]) { grid m in 0..M {
        let row = x[at[m], :];
        var total = 0.0;
        for j in 0..3 { total += sum(row); }
        role plus with warps = 1 { y[m, 0, :] = row + total; }
        role minus { y[m, 1, :] = row - total; }
    } }"""
    x, at = integers(3, 70), np.array([2, 0, 1], np.int32)
    total = 3 * x[at].sum(1, keepdims=True)
    assert_array_equal(run(source, x=x, at=at), np.stack([x[at] + total, x[at] - total], 1))


def test_a_let_may_stand_between_roles(run):
    source = """kernel k(out y: i64[4, 3]) { grid p in 0..4 {
        role first { y[p, 0] = p; }
        static for i in 1..3 {
            let more = p * 10 * i;
            role later { y[p, i] = more; }
        }
    } }"""
    assert_array_equal(run(source), np.arange(4)[:, None] * [1, 10, 20])


def test_return_ends_only_its_role(run):
    source = """kernel k(inout y: i32[4, 2]) { grid p in 0..4 {
        role quits { if p % 2 == 1 { return; } y[p, 0] = 1; }
        role stays { y[p, 1] = 2; }
    } }"""
    assert_array_equal(run(source, y=np.zeros((4, 2), np.int32)), [[1, 2], [0, 2], [1, 2], [0, 2]])


def test_an_early_return_skips_all_roles(run):
    source = """kernel k(x: f32[M, 32], lengths: i32[M], inout y: f32[M, 32]) { grid m in 0..M {
        if lengths[m] == 0 { return; }
        let row = &x[m, 0..lengths[m]];
        let c = channel([32], f32);
        role fetch { send(c, row[0 +: 32]); }
        role keep { y[m, :] = receive(c); release(c); }
    } }"""
    x, lengths = integers(4, 32), np.array([5, 0, 32, 0], np.int32)
    want = np.where(lengths[:, None] == 0, 9, x * (np.arange(32) < lengths[:, None]))
    assert_array_equal(run(source, x=x, lengths=lengths, y=np.full((4, 32), 9, np.float32)), want)


def test_a_branch_chooses_between_roles(run):
    source = """kernel k(out y: i64[4]) { grid p in 0..4 {
        if p < 2 { role low { y[p] = p; } } else { role high { y[p] = -p; } }
    } }"""
    assert_array_equal(run(source), [0, 1, -2, -3])


def test_a_fn_may_hold_roles(run):
    source = """fn relay(c, tile, y) {
        role fetch { send(c, tile); }
        role keep { y[:] = receive(c); release(c); }
    }
    kernel k(x: f32[40], out y: f32[40]) { grid p in 0..1 { relay(channel([40], f32), x[:], y); } }"""
    assert_array_equal(run(source, x=integers(40)), integers(40))


@pytest.mark.parametrize("registers", [(40, 232, 232), (24, 240, 240), (168, 168, 168), (256, 24, 200)])
def test_roles_trade_registers(run, registers):
    source = f"""kernel k(x: f32[3, 256], out y: f32[3, 256]) {{ grid p in 0..1 {{
        role i in 0..3 with registers = {list(registers)}[i] {{ y[i, :] = x[i, :] * 2; }}
    }} }}"""
    assert_array_equal(run(source, x=integers(3, 256)), integers(3, 256) * 2)


def test_a_role_without_registers_joins_one_with_them(run):
    source = """kernel k(out y: i32[2]) { grid p in 0..1 {
        role light with registers = 24 { y[0] = 1; }
        role rest with warps = 8 { y[1] = 2; }
    } }"""
    assert_array_equal(run(source), [1, 2])


def test_a_role_may_spin_on_a_flag_of_a_later_one(run):
    source = """kernel k(x: f32[64], out y: f32[64]) {
        let flag = scratch([1], i32, fill = 0);
        let passed = scratch([64], f32);
        grid p in 0..1 {
            role reader {
                while atomic_add(flag[0], 0, order = acquire) == 0 {}
                y[:] = passed[63 - arange(64)];
            }
            role writer { passed[:] = x[:]; atomic_add(flag[0], 1, order = release); }
        }
    }"""
    assert_array_equal(run(source, x=integers(64)), integers(64)[::-1])


def test_a_plain_grid_follows_an_explicit_one(run):
    source = """kernel k(x: f32[N], out y: f32[N]) {
        let t = scratch([N], f32);
        grid p in 0..N by 128 { role i in 0..2 { t[p + 64 * i +: 64] = x[p + 64 * i +: 64] + 1; } }
        grid p in 0..N by 32 { y[p +: 32] = t[N - 1 - p - arange(32)]; }
    }"""
    assert_array_equal(run(source, x=integers(300)), integers(300)[::-1] + 1)


def test_an_empty_grid_runs_no_role(run):
    source = "kernel k(n: i64, inout y: i32[1]) { grid p in 0..n { role only { y[0] = 1; } } }"
    assert_array_equal(run(source, n=0, y=np.array([7], np.int32)), [7])


@pytest.mark.parametrize(
    "value",
    [
        "full([64], sum(rows), f32)",
        "sum(rows * rows, axis = 0) * 0.3 + 0.7",
        "cumsum(rows[5, :] - sum(rows) / 4096, axis = 0)",
        "sum(f16(rows) @ f16(rows), axis = 1)",
        "looped(rows)",
    ],
)
def test_a_sum_outside_the_roles_is_the_same_in_all(device, value):
    source = f"""
    fn looped(rows) {{
        var total = zeros([64], f32);
        while sum(total) < 9000 {{ total += sum(abs(rows), axis = 1); }}
        return total;
    }}
    kernel k(x: f32[P, 64, 64], out y: f32[3, P, 64]) {{ grid p in 0..P {{
        let rows = x[p, :, :];
        let value = {value};
        role i in 0..3 with warps = where(i == 1, 8, i + 1) {{ y[i, p, :] = value; }}
    }} }}"""
    x = np.random.default_rng(0).normal(0, 1, (9, 64, 64)).astype(np.float32)
    y = device.run(source, {"x": x}, "y")
    assert_array_equal(y, y[[0, 0, 0]])
    np.testing.assert_allclose(y, replace(device, kind="interpreter").run(source, {"x": x}, "y"), atol=2e-3)


def test_a_product_outside_the_roles_is_an_operand_in_each(run):
    source = """kernel k(x: f16[64, 64], out y: f32[2, 64, 64]) { grid p in 0..1 {
        let square = x[:, :] @ x[:, :];
        role i in 0..2 with warps = 4 * (i + 1) { y[i, :, :] = mma(square, square.T, square, fast = true); }
    } }"""
    x = np.sign(integers(64, 64))
    assert_array_equal(run(source, x=x), [x @ x @ (x @ x).T + x @ x] * 2)


def test_roles_agree_on_a_count_that_a_sum_decides(run):
    source = """kernel k(x: f32[1024], out y: f32[2]) { grid p in 0..1 {
        let c = channel([64], f32);
        let steps = bitcast(sum(x[:]), u32) % 8;
        role fetch with warps = 1 { for s in 0..steps { send(c, x[64 * s +: 64]); } y[0] = f32(steps); }
        role math with warps = 8 { for s in 0..steps { let _ = receive(c); release(c); } y[1] = f32(steps); }
    } }"""
    y = run(source, x=np.random.default_rng(0).normal(0, 1, 1024).astype(np.float32))
    assert y[0] == y[1]
