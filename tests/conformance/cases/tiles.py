"""Shapes, reductions, scans and the library."""

import numpy as np
from conformance.kit import Bits, Case, Close, array, ints, magnitudes, normal, ramp, softmax


def case_shapes():
    source = """
kernel shapes(x: i32[2, 3, 5, 2, 7], picks: i32[6, 9],
              out a: i32[5, 7, 2, 2, 3], out b: i32[3, 70, 6], out c: i32[6, 75], out d: i32[8, 70], out e: i32[6, 9]) {
    grid _ in 0..1 {
        let t = x[:, :, :, :, :];
        let flat = reshape(t, [t.shape[0] * t.shape[1], 70,]);
        a[:, :, :, :, :] = permute(t, [2, 4, 0, 3, 1]);
        b[:, :, :] = broadcast(flat.T, [3, 70, 6]) + arange(3)[:, none, none];
        c[:, :] = concat(flat, full([6, 5], -4, t.dtype), 1);
        d[:, :] = concat(zeros([2, 70], i32), flat, axis = 0);
        e[:, :] = take(flat, picks[:, :], axis = 1);
    }
}"""
    x, picks = ramp((2, 3, 5, 2, 7)), ints((6, 9), "i32", 0, 69)
    flat = x.reshape(6, 70)
    expect = dict(
        a=x.transpose(2, 4, 0, 3, 1),
        b=flat.T + np.arange(3, dtype="i4")[:, None, None],
        e=np.take_along_axis(flat, picks, 1),
    )
    expect.update(c=np.pad(flat, ((0, 0), (0, 5)), constant_values=-4), d=np.pad(flat, ((2, 0), (0, 0))))
    yield Case(source, dict(x=x, picks=picks), expect)


def case_bits():
    source = """
kernel bits(x: f32[3, 10], out same: u32[3, 10], out bytes: u8[3, 40], out wide: i64[3, 5], out low: u8[3, 80],
            out signed: i8[3, 80], out small: e4m3[127]) {
    grid _ in 0..1 {
        let t = x[:, :];
        same[:, :] = bitcast(t, u32);
        bytes[:, :] = bitcast(t, u8);
        wide[:, :] = bitcast(t, i64);
        low[:, :] = unpack4(bitcast(t, u8));
        signed[:, :] = unpack4(bitcast(t, i8));
        small[:] = where(arange(127) < 100, bitcast(u8(arange(127)), e4m3), e4m3(1.5));
    }
}"""
    x = normal((3, 10))
    low = np.stack([x.view("u1") % 16, x.view("u1") // 16], 2).reshape(3, 80)
    small = array(np.where(np.arange(127) < 100, magnitudes("e4m3"), 1.5), "f32")
    expect = dict(
        same=x.view("u4"),
        bytes=x.view("u1"),
        wide=x.view("i8"),
        low=low,
        signed=(low.astype("i1") ^ 8) - 8,
        small=small,
    )
    yield Case(source, dict(x=x), expect)


def case_reductions():
    source = """
kernel reductions<R = 8, C = 8>(x: i32[R, C], out rows: i32[8, R], out columns: i32[3, 1, C], out whole: i32[3]) {
    grid _ in 0..1 {
        let t = x[:, :];
        rows[0, :] = sum(t, axis = 1);
        rows[1, :] = prod(t | 1, 1);
        rows[2, :] = max(t - 20, axis = -1);
        rows[3, :] = min(t + 20, axis = 1);
        rows[4, :] = argmax(t, 1);
        rows[5, :] = argmin(t, 1);
        rows[6, :] = i32(any(t == 9, 1));
        rows[7, :] = i32(all(t > -9, 1));
        columns[0, :, :] = sum(t, axis = 0, keep = true);
        columns[1, :, :] = max(t, axis = -2, keep = true);
        columns[2, :, :] = argmin(t, axis = 0, keep = true);
        whole[0] = sum(t);
        whole[1] = min(t);
        whole[2] = argmax(t);
    }
}"""
    for shape in (1, 1), (3, 7), (64, 32), (5, 576), (130, 3):
        x = ints(shape, "i32", -9, 9)
        rows = [
            x.sum(1),
            (x | 1).prod(1, dtype="i4"),
            x.max(1) - 20,
            x.min(1) + 20,
            x.argmax(1),
            x.argmin(1),
            (x == 9).any(1),
            (x > -9).all(1),
        ]
        columns, whole = [[x.sum(0)], [x.max(0)], [x.argmin(0)]], [x.sum(), x.min(), x.argmax()]
        yield Case(
            source,
            dict(x=x),
            dict(rows=array(rows, "i32"), columns=array(columns, "i32"), whole=array(whole, "i32")),
            shape,
        )


def case_sums_widen():
    source = """
kernel wide(h: f16[300], u: u8[300], out f: f32[3], out i: i32[4], out running: f32[300]) {
    grid _ in 0..1 {
        f[0] = sum(h[:]); f[1] = sum(bf16(u[:])); f[2] = prod(full([3], 255, f16));
        i[0] = sum(u[:]); i[1] = sum(u[:] > 200); i[2] = prod(full([3], -100, i8)); i[3] = cumsum(u[:], 0)[299];
        running[:] = cumsum(h[:], axis = 0);
    }
}"""
    h, u = ints(300, "f16", 1000, 2000), ints(300, "u8", 100, 255)
    f, i = (
        array([h.sum(dtype="f8"), u.sum(), 255**3], "f32"),
        array([u.sum(), (u > 200).sum(), -(100**3), u.sum()], "i32"),
    )
    yield Case(source, dict(h=h, u=u), dict(f=f, i=i, running=h.cumsum(dtype="f4")))


def case_nan_and_zero_in_reductions():
    source = """
kernel special(x: f32[4, 70], out values: f32[2, 4], out places: i32[2, 2]) {
    grid _ in 0..1 {
        let t = x[:, :];
        values[0, :] = max(t, axis = 1); values[1, :] = min(t, axis = 1);
        places[0, :] = argmax(t[0 +: 2, :], 1); places[1, :] = argmin(t[0 +: 2, :], 1);
    }
}"""
    x = array([[2] * 70, [-np.inf] * 70, [-0.0] * 70, [0.0] * 70], "f32")
    x[0, [41, 66]], x[2, 37], x[3, 50] = np.nan, 0.0, -0.0
    values = array([[np.nan, -np.inf, 0.0, 0.0], [np.nan, -np.inf, -0.0, -0.0]], "f32")
    yield Case(source, dict(x=x), dict(values=Bits(values), places=array([[41, 0]] * 2, "i32")))


def case_tiny_scan_in_a_loop():
    source = """
kernel tiny<W = 8>(x: i32[1, W], trips: i64, out y: i32[1, W]) {
    grid _ in 0..1 {
        for t in 0..trips { y[:, :] = cumsum(x[:, :], 1); }
    }
}"""
    for width in 8, 32:
        yield Case(
            source,
            dict(x=ramp((1, width)), trips=1),
            dict(y=ramp((1, width)).cumsum(1, dtype="i4")),
            width,
            dict(W=width),
        )


def case_general_reduce_and_scan():
    source = """
fn latest(left, right) { return where(right != 0, right, left); }
fn add(left, right) { return left + right; }
fn best(left, right) {
    let (a, i) = left;
    let (b, j) = right;
    return (maximum(a, b), where(b > a, j, i));
}
kernel general<AXIS = 0>(x: i32[45, 45], out filled: i32[45, 45], out suffix: i32[45, 45],
                         out y: i32[3, 45], out kept: i32[45, 45]) {
    grid _ in 0..1 {
        let t = x[:, :];
        filled[:, :] = scan(latest, t, AXIS);
        suffix[:, :] = scan(add, t, AXIS, reverse = true);
        y[0, :] = reduce(latest, t, AXIS);
        let (top, tag) = reduce(best, (t, reshape(arange(2025), [45, 45])), axis = AXIS);
        y[1, :] = top;
        y[2, :] = tag;
        kept[:, :] = reduce(add, t, AXIS, keep = true);
    }
}"""
    x = ints((45, 45), "i32", 1, 9) * (ints((45, 45), seed=1) > 2)
    for axis in 0, 1:
        place = np.indices(x.shape)[axis]
        filled = np.take_along_axis(x, np.maximum.accumulate(place * (x != 0), axis), axis)
        tags = np.take_along_axis(ramp(x.shape) - 1, x.argmax(axis, keepdims=True), axis).ravel()
        expect = dict(
            filled=filled, suffix=np.flip(np.flip(x, axis).cumsum(axis), axis), kept=x.sum(axis, keepdims=True) + 0 * x
        )
        expect.update(y=[filled.take(-1, axis), x.max(axis), tags])
        yield Case(source, dict(x=x), {name: array(v, "i32") for name, v in expect.items()}, axis, dict(AXIS=axis))


def case_softmax():
    source = """
kernel rows(x: f32[R, 77], out y: f32[R, 77]) {
    grid r in 0..R by 3 { y[r +: 3, :] = softmax(x[r +: 3, :], axis = 1); }
}"""
    x = normal((5, 77)) + array([[0], [500], [-500], [0], [0]], "f32")
    x[3, ::2] = x[4] = -np.inf
    yield Case(source, dict(x=x), dict(y=Close(np.pad(softmax(x[:4]), ((0, 1), (0, 0))), rtol=5e-6)))


def case_sort_and_topk():
    source = """
kernel ranks(x: f32[6, 37], out up: f32[6, 37], out down: f32[6, 37],
             out values: f32[6, 5], out places: i32[6, 5]) {
    grid _ in 0..1 {
        up[:, :] = sort(x[:, :], 1);
        down[:, :] = sort(x[:, :], axis = 0, descending = true);
        let (v, i) = topk(x[:, :], 5, 1);
        values[:, :] = v;
        places[:, :] = i;
    }
}"""
    x = ints((6, 37), lo=-9, hi=9)
    x[1, [5, 30]], x[1, 2], x[2] = np.nan, np.inf, -np.inf
    places = array(np.lexsort((-x, ~np.isnan(x)), 1)[:, :5], "i32")
    yield Case(
        source,
        dict(x=x),
        dict(up=np.sort(x, 1), down=np.sort(x, 0)[::-1], values=np.take_along_axis(x, places, 1), places=places),
    )


def philox(key, counter):
    (k0, k1), (a, b, c, d) = key, counter
    for _ in range(10):
        (ah, al), (ch, cl) = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d, k0, k1 = ch ^ b ^ k0, cl, ah ^ d ^ k1, al, (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [a, b, c, d]


def case_random_numbers():
    assert philox((0, 0), (0, 0, 0, 0)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # the published answer
    source = """
kernel random(seed: i64, offsets: i64[N], out words: u32[N, 4], out unit: f32[N]) {
    grid i in 0..N by 20 {
        let (a, b, c, d) = philox(seed, offsets[i +: 20]);
        words[i +: 20, 0] = a; words[i +: 20, 1] = b; words[i +: 20, 2] = c; words[i +: 20, 3] = d;
        unit[i +: 20] = uniform(seed, offsets[i +: 20]);
    }
}"""
    offsets = [*range(30), 2**32 - 1, 2**32, 2**62 + 5]
    words = array([philox((77, 5), (n % 2**32, n >> 32, 0, 0)) for n in offsets], "u32")
    expect = dict(words=words, unit=array(words[:, 0] // 256 / 2**24, "f32"))
    yield Case(source, dict(seed=5 * 2**32 + 77, offsets=array(offsets, "i64")), expect)
