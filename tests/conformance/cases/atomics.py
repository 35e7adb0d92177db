"""Atomic operations."""

import numpy as np
from conformance.kit import Case, Holds, array, ints, ramp, sentinel, wrap


def case_each_operation():
    source = """
kernel each<T = i32>(inout x: T[8, 37], v: T[37], out old: T[8, 40]) {
    grid _ in 0..1 {
        let t = v[0 +: 40];
        let on = arange(40) % 5 != 0;
        let relaxed = 1;
        old[0, :] = atomic_add(x[0, 0 +: 40], t, mask = on);
        old[1, :] = atomic_min(x[1, 0 +: 40], t, mask = on, order = relaxed);
        old[2, :] = atomic_max(x[2, 0 +: 40], t, mask = on, order = acquire);
        old[3, :] = atomic_and(x[3, 0 +: 40], t, mask = on, order = release);
        old[4, :] = atomic_or(x[4, 0 +: 40], t, mask = on, order = acq_rel);
        old[5, :] = atomic_xor(x[5, 0 +: 40], t, mask = on, scope = gpu);
        old[6, :] = atomic_xchg(x[6, 0 +: 40], t, mask = on, scope = system);
        old[7, :] = atomic_cas(x[7, 0 +: 40], 2, t, mask = on);
    }
}"""
    for element in "i32", "u64":
        x, v, on = wrap(ints((8, 37), "i64"), element), wrap(ints(37, "i64", seed=1), element), np.arange(37) % 5 != 0
        new = [
            x[0] + v,
            np.minimum(x[1], v),
            np.maximum(x[2], v),
            x[3] & v,
            x[4] | v,
            x[5] ^ v,
            v,
            np.where(x[7] == 2, v, x[7]),
        ]
        expect = dict(x=np.where(on, np.stack(new), x), old=np.pad(x * on, ((0, 0), (0, 3))))
        yield Case(source, dict(x=x, v=v), expect, element, dict(T=element))


def case_loads_stores_and_float_exchanges():
    source = """
kernel moves(inout bytes: u8[37], inout x: f32[2, 37], out seen: u8[40], out old: f32[2, 37]) {
    grid _ in 0..1 {
        let before = atomic_load(bytes[0 +: 40], pad = 9, order = acquire);
        seen[:] = before;
        atomic_store(bytes[0 +: 40], before + 1, mask = arange(40) % 5 != 0, order = release);
        old[0, :] = atomic_xchg(x[0, :], 0.5);
        old[1, :] = atomic_cas(x[1, :], 2.0, 0.25);
    }
}"""
    small, x = ramp(37, "u8"), ints((2, 37))
    new = np.stack([np.full(37, 0.5, "f4"), np.where(x[1] == 2, np.float32(0.25), x[1])])
    expect = dict(bytes=small + (np.arange(37) % 5 != 0), seen=np.pad(small, (0, 3), constant_values=9), x=new, old=x)
    yield Case(source, dict(bytes=small, x=x), expect)
    wrong = source.replace("order = acquire);", "order = release); // error")
    yield Case(wrong, label="order", status=1)


def case_floats():
    source = """
kernel floats(v: f32[P, 5], inout h: f16[5], inout b: bf16[5], inout s: f32[3, 5], inout d: f64[2]) {
    grid p in 0..P {
        let t = v[p, :];
        atomic_add(h[:], f16(t));
        atomic_add(b[:], bf16(t));
        atomic_add(s[0, :], t);
        atomic_min(s[1, :], t);
        atomic_max(s[2, :], t - 9);
        atomic_add(d[arange(5) % 2], t);
    }
}"""
    v = ints((60, 5))
    total = v.sum(0)
    args = dict(
        v=v, h=np.zeros(5, "f2"), b=np.zeros(5, "f4"), s=array([[0] * 5, [-1] * 5, [-99] * 5], "f32"), d=np.zeros(2)
    )
    s, d = np.stack([total, v.min(0), v.max(0) - 9]), array([total[::2].sum(), total[1::2].sum()], "f64")
    yield Case(source, args, dict(h=total.astype("f2"), b=total, s=s, d=d))


def case_result_used_twice():
    source = """
kernel claim(x: i32[N], inout count: i32[1], inout slots: i32[N]) {
    grid i in 0..N by 24 {
        let slot = atomic_add(count[zeros([24], i32)], 1, mask = i + arange(24) < N);
        store(slots[slot], x[i +: 24], mask = slot < N && i + arange(24) < N);
    }
}"""
    x = ramp(4096)
    expect = dict(count=array([4096], "i32"), slots=Holds("a permutation", lambda y: np.array_equal(np.sort(y), x)))
    yield Case(source, dict(x=x, count=array([0], "i32"), slots=sentinel(4096)), expect)


def case_tunable_kernel_runs_once():
    source = """
kernel once<B = 16 in [16, 32, 64]>(x: f32[N], inout total: f32[1]) {
    grid i in 0..N by B { atomic_add(total[0], sum(x[i +: B])); }
}"""
    yield Case(source, dict(x=ramp(120, "f32"), total=array([0], "f32")), dict(total=array([7260], "f32")))


def case_release_then_acquire():
    """Of each pair of points, the second to arrive must see what the first wrote."""
    source = """
kernel pairs(x: i32[P, 2, 300], inout turn: i32[P], out box: i32[P, 2, 300], out y: i32[P, 300]) {
    grid side in 0..2, p in 0..P {
        box[p, side, :] = 3 * x[p, side, :];
        if atomic_xchg(turn[p], 1, order = acq_rel) == 1 { y[p, :] = box[p, 0, :] - box[p, 1, :]; }
    }
}"""
    x = ints((150, 2, 300), "i32", -999, 999)
    yield Case(source, dict(x=x, turn=np.zeros(150, "i4")), dict(y=3 * (x[:, 0] - x[:, 1])))
