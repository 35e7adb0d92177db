"""Rows that a point reads in pieces, twice, or on several blocks."""

import pytest

TWO_PASSES = """kernel k(x: bf16[M, N], out y: bf16[M, N]) {
    grid m in 0..M {
        var (top, total) = (f32(f32.min), f32(0));
        for n in 0..N by 4096 {
            let piece = f32(load(x[m, n +: 4096], pad = -inf));
            let new_top = maximum(top, max(piece));
            (top, total) = (new_top, total * exp(top - new_top) + sum(exp(piece - new_top)));
        }
        for n in 0..N by 4096 {
            y[m, n +: 4096] = bf16(exp(x[m, n +: 4096] - top) / total - f32(n + arange(4096) == 1000 * m));
        }
    }
}"""


@pytest.mark.parametrize("length", [8, 4096, 10000])
def test_two_passes(check, tilec, length):
    explained = check(TWO_PASSES, "M=7", f"N={length}")
    assert explained.count("by TMA, or cp.async where it crosses an edge") == 2
    assert "barrier" not in explained.replace("mbarriers", "")
    assert "over 32 registers reduce" in explained, "the loop should carry each thread's own part of the sum"
    ptx = tilec("k.tile", "--variant=fast").stdout
    assert "L2::evict_last" in ptx and "L2::evict_first" in ptx


def test_several_long_rows_in_a_tile(check):
    source = """kernel k(x: f32[M, N], out y: f32[2, 2048]) {
        grid i in 0..1 {
            var top = zeros([2, 2048], f32);
            for m in -1..M by 2 { top = maximum(top, x[m +: 2, 0 +: 2048]); }
            y[0 +: 2, 0 +: 2048] = top;
        }
    }"""
    assert "by TMA, or cp.async where it crosses an edge" in check(source, "M=8", "N=2052")


def test_a_cluster_prefetches_a_later_row(check, tilec):
    source = """kernel k(x: bf16[M, N], out y: bf16[M, N]) {
        grid m in 0..M { y[m, 0 +: 32768] = x[m, 0 +: 32768] - max(x[m, 0 +: 32768]); }
    }"""
    assert "that share each point" in check(source, "M=3", "N=30000")
    assert "prefetch.global.L2" in tilec("k.tile", "--variant=fast").stdout


def test_each_block_of_a_point_gathers_its_own_shared_tile(check):
    source = """kernel k(x: f32[M, 32], ids: i32[16], out y: f32[16, 32]) {
        grid i in 0..1 with blocks = 4 {
            let rows = x[ids[0 +: 16] % i32(M), 0 +: 32] with place = shared;
            y[0 +: 16, 0 +: 32] = rows * 2;
        }
    }"""
    assert "by cp.async" in check(source, "M=7")
