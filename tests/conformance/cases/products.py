"""Matrix products."""

import numpy as np
from conformance.kit import Case, Close, ints, normal, product, rounded

MATMUL = """
kernel matmul<T = bf16, BM = 128, BN = 256, BK = 64>(a: T[M, K], b: T[N, K], out c: T[M, N]) {
    grid m in 0..M by BM, n in 0..N by BN {
        var acc = zeros([BM, BN], f32);
        for k in 0..K by BK {
            acc += a[m +: BM, k +: BK] @ b[n +: BN, k +: BK].T;
        }
        c[m +: BM, n +: BN] = T(acc);
    }
}"""


def matmul(label, m, n, k, element="bf16", fortran="", **knobs):
    a, b = ints((m, k), element), ints((n, k), element, seed=1)
    args = {name: np.asfortranarray(x) if name in fortran else x for name, x in {"a": a, "b": b}.items()}
    return Case(MATMUL, args, {"c": rounded(product(a, b.T), element)}, label, {"T": element, **knobs})


def case_matmul_shapes():
    for shape in (128, 256, 128), (136, 264, 72), (129, 257, 65), (1, 1, 1), (0, 8, 8), (5, 7, 0):
        yield matmul(shape, *shape)


def case_matmul_fortran():
    yield matmul("a", 136, 72, 80, fortran="a")
    yield matmul("both-odd", 67, 45, 131, "f16", fortran="ab")


def case_matmul_tiles():
    for element, bm, bn, bk in ("f16", 48, 176, 80), ("f32", 7, 5, 3), ("bf16", 16, 8, 16):
        yield matmul((element, bm, bn, bk), 100, 184, 88, element, BM=bm, BN=bn, BK=bk)


PIPELINED = """
kernel pipelined<BM = 64, BN = 64, BK = 32, STAGES = 4, WARPS = 4>(
    a: f16[M, K], b: f16[K, N], trips: i64, out c: f32[M, N]
) {
    grid m in 0..M by BM, n in 0..N by BN with warps = WARPS {
        var acc = full([BM, BN], 1, f32);
        for k in 0..trips * BK by BK with stages = STAGES {
            acc = mma(a[m +: BM, k +: BK], b[k +: BK, n +: BN], acc);
        }
        c[m +: BM, n +: BN] = acc;
    }
}"""


def case_trip_counts():
    """The operands go on past the last trip, so one product too many shows."""
    a, b = ints((128, 320), "f16"), ints((320, 64), "f16", seed=1)
    for trips in range(6):
        yield Case(
            PIPELINED, dict(a=a, b=b, trips=trips), dict(c=1 + product(a[:, : 32 * trips], b[: 32 * trips])), trips
        )
    knobs = dict(BM=128, BN=256, BK=64, WARPS=8)
    yield Case(PIPELINED, dict(a=a, b=b, trips=5), dict(c=1 + product(a, b)), "192KiB", knobs)


def case_operand_types():
    source = """
kernel typed<A = i8, B = i8, R = i32>(a: A[M, K], b: B[N, K], out c: R[M, N]) {
    grid m in 0..M by 64 {
        var acc = zeros([64, 40], R);
        for k in 0..K by 64 { acc += a[m +: 64, k +: 64] @ b[0 +: 40, k +: 64].T; }
        c[m +: 64, 0 +: 40] = acc;
    }
}"""
    for x, y, r in ("i8", "i8", "i32"), ("u8", "i8", "i32"), ("e4m3", "e5m2", "f32"):
        span = {"i8": (-128, 127), "u8": (0, 255)}
        a, b = ints((70, 144), x, *span.get(x, ())), ints((39, 144), y, *span.get(y, ()), seed=1)
        yield Case(source, dict(a=a, b=b), dict(c=product(a, b.T, r)), (x, y), dict(A=x, B=y, R=r))
    a, b = ints((70, 144), "f64", -(2**20), 2**20), ints((39, 144), "f64", -(2**20), 2**20, seed=1)
    yield Case(source, dict(a=a, b=b), dict(c=a @ b.T), "f64", dict(A="f64", B="f64", R="f64"))
    # The last 128 terms are 1 each, and the first 128 add up to 2^23: only a full f32 sum keeps both.
    a = np.tile(np.repeat(np.float32([256, 0, 0, 1]), 128), (64, 1))
    yield Case(source, dict(a=a, b=a[:40]), dict(c=product(a, a[:40].T)), "promoted", dict(A="e4m3", B="e4m3", R="f32"))


def case_f32_precision():
    source = """
kernel precise(a: f32[64, 64], b: f32[64, 64], out exact: f32[64, 64], out quick: f32[64, 64]) {
    grid _ in 0..1 {
        exact[:, :] = a[:, :] @ b[:, :];
        quick[:, :] = mma(a[:, :], b[:, :], zeros([64, 64], f32), fast = true);
    }
}"""
    a = 1 + ints((64, 64), lo=1, hi=2**20) * np.float32(2**-23)
    b = np.roll(np.eye(64, dtype="f4"), 5, 0)
    yield Case(source, dict(a=a, b=b), dict(exact=product(a, b), quick=Close(product(a, b), rtol=2**-10)))


def case_batched():
    source = """
kernel batched(a: f16[B, 20, 24], b: f16[B, 12, 24], out c: f32[B, 20, 12]) {
    grid i in 0..B by 3 { c[i +: 3, :, :] = a[i +: 3, :, :] @ b[i +: 3, :, :].T; }
}"""
    a, b = ints((5, 20, 24), "f16"), ints((5, 12, 24), "f16", seed=1)
    yield Case(source, dict(a=a, b=b), dict(c=product(a, b.swapaxes(1, 2))))


def case_chained():
    source = """
kernel chained<W = 4>(a: bf16[64, 128], b: bf16[128, 64], c: bf16[64, 128], out d: f32[64, 128]) with warps = W {
    grid _ in 0..1 { d[:, :] = bf16(a[:, :] @ b[:, :]) @ c[:, :]; }
}"""
    a, b, c = (ints(shape, lo=-1, hi=1, seed=i) for i, shape in enumerate([(64, 128), (128, 64), (64, 128)]))
    for warps in 4, 8:
        yield Case(source, dict(a=a, b=b, c=c), dict(d=product(product(a, b), c)), warps, dict(W=warps))


def case_operand_replaced_between_products():
    source = """
kernel refill(a: bf16[128, 64], inout b: bf16[64, 64], out first: f32[128, 64], out second: f32[128, 64])
with warps = 8 {
    grid _ in 0..1 {
        let x = a[:, :];
        let before = x @ b[:, :];
        b[:, :] = b[:, :].T + 1;
        second[:, :] = x @ b[:, :];
        first[:, :] = before;
    }
}"""
    a, b = ints((128, 64)), ints((64, 64), seed=1)
    yield Case(source, dict(a=a, b=b), dict(first=product(a, b), second=product(a, b.T + 1), b=b.T + 1))


def case_schedules():
    source = """
kernel scheduled(a: bf16[M, K], b: bf16[N, K], out c: f32[M, N]) with %s {
    grid m in 0..M by 128, n in 0..N by 64 with %s {
        var acc = zeros([128, 64], f32) with %s;
        for k in 0..K by 32 with %s {
            let x = a[m +: 128, k +: 32] with %s;
            acc += x @ b[n +: 64, k +: 32].T;
        }
        c[m +: 128, n +: 64] = acc;
    }
}"""
    a, b = ints((264, 104)), ints((136, 104), seed=1)
    for label, options in {
        "grouped": (
            "warps = 8",
            "persistent = true, order = grouped(2)",
            "split = [2, 4]",
            "stages = 3",
            "place = shared",
        ),
        "cluster": (
            "specialize = true",
            "cluster = [2, 1], order = rows",
            "place = registers",
            "stages = 2",
            "cache = keep",
        ),
        "dynamic": (
            "warps = 4, blocks_per_sm = 2",
            "persistent = dynamic, order = columns",
            "split = [4, 1]",
            "unroll = 2",
            "cache = stream",
        ),
        "blocks": ("blocks = 2", "persistent = false", "place = registers", "stages = 1", "place = registers"),
    }.items():
        yield Case(source % options, dict(a=a, b=b), dict(c=product(a, b.T)), label)


def case_same_bits_on_every_run():
    a, b = normal((130, 96)), normal((40, 96), seed=1)
    knobs = dict(T="f32", BM=32, BN=32, BK=32)
    yield Case(MATMUL, dict(a=a, b=b), dict(c=Close(product(a, b.T, "f64"), atol=3e-5)), defines=knobs, repeat=2)
