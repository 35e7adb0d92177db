"""Subscripts, bounds, views and the order of accesses."""

import numpy as np
from conformance.kit import Case, Holds, array, ints, ramp, sentinel, window


def case_window_out_of_range():
    source = """
kernel windows(x: i32[R, C], at: i64[P, 2], out plain: i32[P, 4, 6], out padded: i32[P, 4, 6], inout y: i32[P, R, C]) {
    grid p in 0..P {
        let (r, c) = (at[p, 0], at[p, 1]);
        plain[p, :, :] = x[r +: 4, c +: 6];
        padded[p, :, :] = load(x[r +: 4, c +: 6], pad = -7);
        y[p, r +: 4, c +: 6] = 5;
    }
}"""
    at = [(0, 0), (-2, -3), (3, 5), (1, -6), (1, 8), (5, 0), (2**32, 1), (1, -(2**32)), (2**63 - 2, 0), (0, -(2**63))]
    x, y = ramp((5, 8)), sentinel((len(at), 5, 8))
    plain, padded = (np.stack([window(x, start, (4, 6), pad) for start in at]) for pad in (0, -7))
    written = np.where([np.isin(x, box) for box in plain], np.int32(5), y)
    for order in "CF":
        args = dict(x=np.array(x, order=order), at=array(at, "i64"), y=np.array(y, order=order))
        yield Case(source, args, dict(plain=plain, padded=padded, y=written), order)


def case_masks():
    source = """
kernel masks(x: f32[R, C], keep: bool[C], inout y: f32[R, C], out z: f32[R, C], out w: f32[R, C]) {
    grid r in 0..R by 4 {
        let m = keep[0 +: 32];
        store(y[r +: 4, 0 +: 32], x[r +: 4, 0 +: 32], mask = m);
        z[r +: 4, 0 +: 32] = load(x[r +: 4, 0 +: 32], mask = !m, pad = nan);
        w[r +: 4, 0 +: 32] = load(x[r +: 4, 0 +: 32], mask = (arange(4) % 2 == 0)[:, none]);
    }
}"""
    x, keep, y = ramp((7, 29), "f32"), ints(29) > 0, sentinel((7, 29), "f32")
    expect = dict(
        y=np.where(keep, x, y), z=np.where(keep, np.float32("nan"), x), w=x * (np.arange(7) % 2 == 0)[:, None]
    )
    yield Case(source, dict(x=x, keep=keep, y=y), expect)


def case_short_tile_after_full_ones():
    """Padding must be fresh even where a pipeline stage held data before."""
    source = """
kernel stale(x: f16[N], out last: f16[64], out total: f32[64]) {
    grid _ in 0..1 {
        var seen = zeros([64], f16);
        var acc = zeros([64], f32);
        for i in 0..N by 64 with stages = 2 { seen = x[i +: 64]; acc += seen; }
        last[:] = seen;
        total[:] = acc;
    }
}"""
    x = ramp(64 * 4 + 40, "f16")
    rows = np.pad(x, (0, 24)).reshape(5, 64)
    yield Case(source, dict(x=x), dict(last=rows[-1], total=rows.astype("f4").sum(0)))


def case_odd_row_pitch():
    source = """
kernel pitch<T = f32>(x: T[4, 256], inout y: T[R, C]) {
    grid _ in 0..1 { y[1 +: 4, 0 +: 256] = x[:, :]; }
}"""
    for element, pitch in ("f32", 1185), ("u8", 251):
        x, y = ints((4, 256), element, 0, 100), sentinel((6, pitch), element)
        want = y.copy()
        want[1:5, :256] = x[:, :pitch]
        yield Case(source, dict(x=x, y=y), dict(y=want), element, dict(T=element))


def case_tall_tile():
    source = """
kernel tall(x: i32[R, C], out y: i32[R, C]) {
    grid c in 0..C by 16 {
        for r in 0..R by 512 with stages = 2 { y[r +: 512, c +: 16] = x[r +: 512, c +: 16]; }
    }
}"""
    yield Case(source, dict(x=ramp((1300, 48))), dict(y=ramp((1300, 48))))


def case_gather_and_scatter():
    source = """
kernel pick<I = i32>(x: i32[R, 3, C], i: I[6], j: I[5],
                     out rows: i32[6, 3, 4], out pairs: i32[6, 5], out inner: i32[3, 5], inout y: i32[R, C]) {
    grid _ in 0..1 {
        rows[:, :, :] = x[i[:], :, 1 +: 4];
        pairs[:, :] = x[i[:, none], 2, j[none, :]];
        inner[:, :] = x[1, :, j[:]];
        y[i[:, none], j[:]] = pairs[:, :] * 2;
    }
}"""
    for element, far in ("i32", -1), ("u8", 255), ("i64", 2**32 + 1):
        x, i, j = ramp((200, 3, 7)), [199, far, 0, 200, 130, 2], [6, 0, 7, far, 3]
        rows = np.stack([window(x, (r, 0, 1), (1, 3, 4))[0] for r in i])
        pairs = array([[window(x, (r, 2, c), (1, 1, 1)).item() for c in j] for r in i], "i32")
        inner = np.stack([window(x, (1, 0, c), (1, 3, 1)).ravel() for c in j], 1)
        y = np.where(np.isin(x[:, 2], pairs), 2 * x[:, 2], sentinel((200, 7)))
        args = dict(x=x, i=array(i, element), j=array(j, element), y=sentinel((200, 7)))
        yield Case(source, args, dict(rows=rows, pairs=pairs, inner=inner, y=y), element, dict(I=element))


def case_scatter_collision():
    source = "kernel collide(out y: i32[32]) { grid _ in 0..1 { y[arange(64) / 2] = arange(64); } }"
    yield Case(
        source, {}, dict(y=Holds("one of the two values stored", lambda y: np.array_equal(y // 2, np.arange(32))))
    )


def case_tile_subscripts():
    source = """
kernel cut(x: i32[6, 10], n: i64, out a: i32[10], out b: i32[3, 4], out c: i32[4, 1, 10], out d: i32[6, 10]) {
    grid _ in 0..1 {
        let t = x[:, :] + 100;
        a[:] = t[n, :];
        b[:, :] = t[n +: 3, -1 +: 4];
        c[:, :, :] = t[arange(4) * 3 - 1, none, :];
        d[:, :] = t[:, 3, none] + t[2, 9];
    }
}"""
    t = ramp((6, 10)) + 100
    c = np.stack([0 * t[0], t[2], t[5], 0 * t[0]])[:, None]
    expect = dict(a=t[4], b=window(t, (4, -1), (3, 4)), c=c, d=np.repeat(t[:, 3:4] + t[2, 9], 10, 1))
    yield Case(source, dict(x=t - 100, n=4), expect)


def case_views():
    source = """
fn rest(v) { return &v[1..v.shape[0], :]; }
kernel views(x: i32[L, H, 4], spans: i64[P, 3], out y: i32[P, 8, 4], out sizes: i64[P], inout z: i32[P, L, H, 4]) {
    grid p in 0..P {
        let (lo, hi, h) = (spans[p, 0], spans[p, 1], spans[p, 2]);
        let v = &x[lo..hi, h, :];
        y[p, :, :] = load(rest(v)[-1 +: 8, :], pad = -1);
        sizes[p] = (&x[lo..hi, 0, :]).shape[0];
        let w = &z[p, lo..hi, h, :];
        w[-1 +: 16, :] = full([4], 9, x.dtype);
    }
}"""
    spans = [(2, 6, 1), (-3, 4, 0), (7, 99, 2), (5, 5, 0), (6, 2, 1), (12, 20, 0), (0, 10, 3), (0, 10, -1)]
    x, y, z, sizes = ramp((10, 3, 4)), np.full((8, 8, 4), -1, "i4"), sentinel((8, 10, 3, 4)), []
    for p, (lo, hi, h) in enumerate(spans):
        rows = slice(max(lo, 0), hi)
        sizes.append(len(x[rows]))
        if 0 <= h < 3:
            y[p], z[p, rows, h] = window(x[rows, h][1:], (-1, 0), (8, 4), -1), 9
    yield Case(
        source, dict(x=x, spans=array(spans, "i64"), z=sentinel(z.shape)), dict(y=y, sizes=array(sizes, "i64"), z=z)
    )


def case_load_precedes_later_store():
    source = """
kernel early(inout x: i32[R, 1], out copies: i32[R, 512]) with warps = 8 {
    grid r in 0..R by 8 {
        let old = x[r +: 8, :];
        x[r +: 8, :] = old + 1;
        copies[r +: 8, :] = old;
    }
}"""
    x = ramp((1200, 1))
    yield Case(source, dict(x=x), dict(x=x + 1, copies=np.repeat(x, 512, 1)))


def case_scalar_read_back():
    source = """
kernel back(x: i32[P, 256], out starts: i32[P, 256], out picked: i32[P]) with warps = 8 {
    grid p in 0..P {
        starts[p, :] = cumsum(x[p, :], 0) - x[p, :];
        picked[p] = starts[p, 255 - p];
    }
}"""
    x = ints((256, 256), "i32", 1, 9)
    starts = x.cumsum(1, dtype="i4") - x
    yield Case(source, dict(x=x), dict(starts=starts, picked=starts[np.arange(256), 255 - np.arange(256)]))


def case_reload_after_store():
    source = """
kernel again(inout x: i32[64], j: i64, out seen: i32[3, 64]) {
    grid _ in 0..1 {
        seen[0, :] = x[:];
        x[:] += 1;
        seen[1, :] = x[:];
        let v = &x[j..64];
        v[0 +: 64] = x[63 - arange(64)];
        seen[2, :] = x[:];
    }
}"""
    x = ramp(64)
    yield Case(source, dict(x=x, j=3), dict(seen=np.stack([x, x + 1, np.concatenate([x[:3], x[:2:-1]]) + 1])))


def case_pipelined_loop_reads_its_own_stores():
    source = """
kernel carried(inout x: f32[N], out echo: f32[N]) {
    grid _ in 0..1 {
        for i in 0..N by 128 with stages = 2 {
            x[i +: 128] = x[i - 128 +: 128] + f32(i + arange(128));
            echo[i +: 128] = x[i +: 128];
        }
    }
}"""
    want = np.arange(4096, dtype="f4").reshape(32, 128).cumsum(0).ravel()
    yield Case(source, dict(x=sentinel(4096, "f32")), dict(x=want, echo=want))


def case_grids_share_scratch():
    source = """
kernel phases(x: i32[N], out y: i32[N]) {
    let sums = scratch([cdiv(N, 64)], i32);
    let total = scratch([1], i32, fill = 1000);
    grid b in 0..cdiv(N, 64) {
        sums[b] = sum(x[64 * b +: 64]);
        atomic_add(total[0], sums[b]);
    }
    let workers = 2 * sm_count;
    grid w in 0..workers {
        for b in w..cdiv(N, 64) by workers { y[64 * b +: 64] = x[64 * b +: 64] + sums[b + 1] + total[0]; }
    }
}"""
    x = ints(64 * 300 - 5, "i32")
    following = np.pad(x, (0, 69)).reshape(-1, 64).sum(1)[1:]
    yield Case(source, dict(x=x), dict(y=array(x + np.repeat(following, 64)[:-5] + x.sum() + 1000, "i32")))
