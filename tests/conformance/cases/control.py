"""Grids, loops, branches, names and functions."""

import numpy as np
from conformance.kit import Case, array, ints, ramp, sentinel


def case_grid_points():
    source = """
kernel points(lo: i64, hi: i64, inout visits: i32[9, 3, 2, 5]) {
    let end = hi + 1;
    grid a in lo..end by 3, b in -1..2, c in 0..2, d in 1..5 by 2 {
        if b == 0 && c == 1 { return; }
        atomic_add(visits[a, b + 1, c, d], 1);
    }
}"""
    for label, lo, hi in ("some", 1, 7), ("empty", 4, 3), ("backwards", 8, -9):
        want = np.zeros((9, 3, 2, 5), "i4")
        want[lo : max(hi + 1, 0) : 3, :, :, 1::2] = 1
        want[:, 1, 1] = 0
        yield Case(source, dict(lo=lo, hi=hi, visits=0 * want), dict(visits=want), label)


def case_loop_ranges():
    source = """
kernel ranges(spans: i64[P, 3], out y: i64[P, 3]) {
    grid p in 0..P {
        var (trips, mix, down) = (0, 0, 0);
        for i in spans[p, 0]..spans[p, 1] by spans[p, 2] { trips += 1; mix = 3 * mix + i; }
        for i in p..-1 by -2 { down = 10 * down + i; }
        y[p, 0] = trips; y[p, 1] = mix; y[p, 2] = down;
    }
}"""
    spans = [
        (0, 5, 1),
        (5, 0, -1),
        (-7, 8, 4),
        (9, -9, -5),
        (3, 3, 1),
        (5, 0, 1),
        (0, 5, -1),
        (0, 5, 0),
        (5, 0, 0),
        (2**31 - 2, 2**31 + 2, 1),
    ]
    steps = [range(*span) if span[2] else [] for span in spans]
    y = [
        [len(r), sum(v * 3**i for i, v in enumerate(r[::-1])), int("".join(map(str, range(p, -1, -2))))]
        for p, r in enumerate(steps)
    ]
    yield Case(source, dict(spans=array(spans, "i64")), dict(y=array(y, "i64")))


def case_nested_while():
    source = """
kernel nested(x: f32[R, C], inout y: f32[R, C]) {
    grid first in 0..4 {
        var r = first;
        while r < R {
            var c = 0;
            while c < C { y[r, c +: 64] += x[r, c +: 64]; c += 64; }
            r += 4;
        }
    }
}"""
    x, y = ramp((10, 190), "f32"), sentinel((10, 190), "f32")
    yield Case(source, dict(x=x, y=y), dict(y=x + y))


def case_break_and_continue():
    source = """
kernel jumps(codes: i32[P, N], x: f32[N, 40], out y: f32[P, 40]) {
    grid p in 0..P {
        var acc = zeros([40], f32);
        for repeat in 0..2 {
            for i in 0..N with stages = 3 {
                let row = x[i, :];
                let code = codes[p, i];
                if code == 0 { continue; } else if code == 7 { break; }
                else if code < 4 { acc += row; } else { acc -= 2 * row; }
                acc += 1;
            }
        }
        y[p, :] = acc;
    }
}"""
    codes, x = ints((20, 9), "i32", 0, 7), ints((9, 40), seed=1)
    live = ((codes == 7).cumsum(1) == 0) & (codes != 0)
    yield Case(
        source,
        dict(codes=codes, x=x),
        dict(y=array(2 * (live * np.where(codes < 4, 1, -2) @ x + live.sum(1)[:, None]), "f32")),
    )


def case_variables():
    source = """
kernel variables(x: i32[12], n: i64, out y: i32[6, 12]) {
    grid _ in 0..1 {
        var v = x[:];
        let before = v;
        v += 100; v -= 3; v *= 7; v /= 2; v %= 61; v <<= 3; v |= 5; v ^= 0x33; v &= 0x1fd; v >>= 1;
        y[0, :] = v;
        y[1, :] = before;
        v = i8(-5);
        y[2, :] = v;
        let before = before * 2;
        if n > 0 { let before = 0; v = before; }
        y[3, :] = before + v;
        var (a, b) = (x[:], full([12], 1, i32));
        for i in 0..n { (a, b) = (b, a + b); }
        y[4, :] = a;
        y[5, :] = b;
    }
}"""
    x = ramp(12)
    mixed = (((((x + 97) * 7 // 2 % 61) << 3 | 5) ^ 0x33) & 0x1FD) >> 1
    yield Case(source, dict(x=x, n=5), dict(y=np.stack([mixed, x, 0 * x - 5, 2 * x, 3 * x + 5, 5 * x + 8])))


def case_functions():
    source = """
const OFFSET = 10;
fn affine(x, scale = 2, shift = OFFSET) { return x * scale + shift; }
fn twice(f, x) { return f(f(x)); }
fn both(x) { return (min(x), max(x)); }
fn sign(x) {
    if x < 0 { return i32(-1); }
    if x == 0 { return x; }
    return i32(1);
}
fn iota(n) { let doubled = 2 * n; return arange(doubled); }
fn abs(x) { return x + 1000; }
kernel functions(x: i32[6], out y: i32[7, 6]) {
    grid _ in 0..1 {
        let t = x[:];
        let OFFSET = 99;
        y[0, :] = affine(t);
        y[1, :] = affine(shift = OFFSET, x = t);
        y[2, :] = twice(affine, t);
        let (min, max) = both(t);
        y[3, :] = max - min;
        for i in 0..6 { y[4, i] = sign(x[i]); }
        y[5, :] = iota(3);
        y[6, :] = abs(t);
    }
}"""
    x = array([4, -3, 0, 9, -1, 2], "i32")
    y = [2 * x + 10, 2 * x + 99, 4 * x + 30, 0 * x + 12, np.sign(x), np.arange(6), x + 1000]
    yield Case(source, dict(x=x), dict(y=array(y, "i32")))


def case_compile_time_control():
    source = """
const WIDTHS = [3, 8, 21];
kernel unrolled<WIDE = false>(x: i32[32], inout y: i32[3, 32]) {
    grid _ in 0..1 {
        static for i in 0..3 {
            let width = WIDTHS[i];
            assert(width <= 32, "fits a row");
            y[i, 0 +: width] = x[i +: width] + arange(width);
            if WIDE { y[i, :] = f16(1.0) + bf16(1.0); }
            if i == 1 { y[i, 31] = 0; } else if i > 5 { y[i, :] = zeros([2, 2], f64); }
        }
    }
}"""
    y = sentinel((3, 32))
    for i, width in enumerate([3, 8, 21]):
        y[i, :width] = 2 * np.arange(width) + i + 1
    y[1, 31] = 0
    yield Case(source, dict(x=ramp(32), y=sentinel((3, 32))), dict(y=y))


def case_logic_evaluates_both_sides():
    source = """
fn bump(count) { return atomic_add(count[0], 1) >= 0; }
kernel eager(yes: bool, inout count: i32[1], out y: bool[2]) {
    grid _ in 0..1 {
        y[0] = yes || bump(count);
        y[1] = !yes && bump(count);
        assert(count[0] == 2, "both sides ran");
        print("count", count[0], arange(3));
    }
}"""
    yield Case(source, dict(yes=True, count=array([0], "i32")), dict(count=array([2], "i32"), y=array([1, 0], "bool")))
