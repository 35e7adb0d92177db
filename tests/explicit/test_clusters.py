"""Ranks, peers, multicast, and grids that are no multiple of their cluster."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.integers import integers, padded


@pytest.fixture
def run(run, device):
    if device.arch == "sm_80":
        pytest.skip("sm_80 has no clusters")
    return run


def test_ranks_count_in_row_major_order(run):
    source = """kernel k(out y: i64[4, 5, 3]) { grid i in 0..4, j in 0..5 with cluster = [2, 3] {
        y[i, j, 0] = cluster_rank();
        y[i, j, 1] = cluster_rank(0);
        y[i, j, 2] = cluster_rank(axis = -1);
    } }"""
    i, j = np.indices((4, 5))
    assert_array_equal(run(source), np.stack([i % 2 * 3 + j % 3, i % 2, j % 3], -1))


def test_without_the_option_a_block_is_its_own_cluster(run):
    source = """kernel k(out y: i64[3]) { grid p in 0..3 {
        let b = buffer([1], i64);
        peer(b, 5)[0] = p + cluster_rank();
        cluster_sync();
        y[p] = b[0];
    } }"""
    assert_array_equal(run(source), [0, 1, 2])


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("rows", [4, 6, 281])
def test_a_block_reads_its_neighbours_buffer(run, rows, persistent):
    source = """kernel k<P = false>(x: f32[M, 32], out y: f32[M, 32]) {
        grid m in 0..M with cluster = [4], persistent = P {
            let b = buffer([32], f32);
            b[:] = x[m, :];
            cluster_sync();
            y[m, :] = peer(b, cluster_rank() + 1)[:];
        }
    }"""
    x = integers(rows, 32)
    want = np.roll(padded(x, 4, 1).reshape(-1, 4, 32), -1, 1).reshape(-1, 32)[:rows]
    assert_array_equal(run(source, x=x, knobs={"P": persistent}), want)


def test_blocks_write_to_one_buffer_and_arrive_at_its_barrier(run):
    source = """kernel k(x: f32[M, 4, 48], out y: f32[M, 48]) { grid m in 0..M, part in 0..4 with cluster = [1, 4] {
        let parts = buffer([4, 48], f32);
        let full = barrier(4);
        peer(parts, 0)[part, :] = x[m, part, :];
        arrive(peer(full, 0));
        if part == 0 { wait(full); y[m, :] = sum(parts[:, :], axis = 0); }
    } }"""
    assert_array_equal(run(source, x=integers(3, 4, 48)), integers(3, 4, 48).sum(1))


def test_a_rank_is_chosen_at_run_time_and_wraps(run):
    source = """fn either(b, first, rank) { if first { return peer(b, 0); } return peer(b, rank); }
    kernel k(ranks: i32[4], out y: i64[4]) { grid p in 0..4 with cluster = [4] {
        let b = buffer([1], i64);
        b[0] = 10 * p;
        cluster_sync();
        y[p] = either(b, p == 3, ranks[p])[0];
    } }"""
    assert_array_equal(run(source, ranks=np.array([-1, 6, 1, 2], np.int32)), [30, 20, 10, 0])


def test_cluster_sync_repeats(run):
    source = """kernel k(x: f32[3, 32], n: i64, out y: f32[3, 32]) { grid p in 0..3 with cluster = [3] {
        let b = buffer([32], f32);
        var own = x[p, :];
        for j in 0..n { peer(b, p + 1)[:] = own; cluster_sync(); own = b[:]; cluster_sync(); }
        y[p, :] = own;
    } }"""
    assert_array_equal(run(source, x=integers(3, 32), n=5), np.roll(integers(3, 32), 5, 0))


def test_cluster_sync_joins_only_the_roles_that_call_it(run):
    source = """kernel k(x: f32[2, 2, 32], out y: f32[2, 2, 32]) { grid p in 0..2 with cluster = [2] {
        let c = channel([2, 32], f32);
        let b = buffer([2, 32], f32);
        role fetch { send(c, x[p, :, :]); }
        role i in 0..2 {
            b[i, :] = receive(c)[i, :];
            release(c);
            cluster_sync();
            y[p, i, :] = peer(b, 1 - p)[1 - i, :];
        }
    } }"""
    assert_array_equal(run(source, x=integers(2, 2, 32)), integers(2, 2, 32)[::-1, ::-1])


def test_the_variables_of_padding_points_go_on(run):
    source = """kernel k(out y: i64[4]) { grid p in 10..16 by 5 with cluster = [4] {
        let b = buffer([4], i64);
        peer(b, 0)[cluster_rank()] = p;
        cluster_sync();
        if p == 10 { y[:] = b[:]; }
    } }"""
    assert_array_equal(run(source), [10, 15, 20, 25])


def test_padding_points_write_nothing(run):
    source = """kernel k(inout y: i32[8], inout count: i32[1]) { grid p in 0..5 with cluster = [4] {
        assert(p < 5, "not for padding");
        y[p] = i32(cluster_rank()) + 1;
        atomic_add(count[0], 1);
    } }"""
    y, count = run(source, "y count", y=np.zeros(8, np.int32), count=np.zeros(1, np.int32))
    assert_array_equal(y, [1, 2, 3, 4, 1, 0, 0, 0])
    assert_array_equal(count, [5])


@pytest.mark.parametrize("shape", [(128, 128, 256), (130, 70, 100), (1, 200, 64)])
@pytest.mark.parametrize("cluster", ["[2, 1]", "[1, 2]", "[2, 2]", "[4, 1]"])
def test_each_operand_is_multicast_along_its_own_axis(run, shape, cluster):
    source = """kernel k<C = [1, 1]>(a: f16[M, K], b: f16[N, K], out y: f32[M, N]) {
        grid m in 0..M by 64, n in 0..N by 64 with cluster = C {
            let (left, right) = (channel([64, 64], f16), channel([64, 64], f16));
            role fetch {
                for k in 0..K by 64 {
                    send(left, a[m +: 64, k +: 64], multicast = 1);
                    send(right, b[n +: 64, k +: 64], multicast = 0);
                }
            }
            role math {
                var acc = zeros([64, 64], f32);
                for k in 0..K by 64 { acc += receive(left) @ receive(right).T; release(left); release(right); }
                y[m +: 64, n +: 64] = acc;
            }
        }
    }"""
    a, b = integers(shape[0], shape[2]), integers(shape[1], shape[2])[::-1].copy()
    assert_array_equal(run(source, a=a, b=b, knobs={"C": cluster}), a @ b.T)


@pytest.mark.parametrize("sent", ["x[8 * p +: 8, :]", "x[8 * p +: 8, :] + 0 * x[0 +: 8, :]"], ids=["load", "computed"])
def test_multicast_leaves_what_differs_to_each_block(run, sent):
    source = f"""kernel k(x: f32[24, 32], out y: f32[24, 32]) {{ grid p in 0..3 with cluster = [2] {{
        let c = channel([8, 32], f32, [8, 32], f32);
        role fetch {{ send(c, {sent}, x[0 +: 8, :], multicast = 0); }}
        role i in 0..2 {{
            let (own, common) = receive(c);
            y[8 * p +: 8, 16 * i +: 16] = (own - common)[:, 16 * i +: 16];
            release(c);
        }}
    }} }}"""
    x = integers(24, 32)
    assert_array_equal(run(source, x=x), x - np.tile(x[:8], (3, 1)))
