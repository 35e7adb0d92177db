"""Whole kernels from neural networks."""

import numpy as np
from conformance.kit import Case, Close, array, ints, normal, product, rounded, sentinel, softmax


def case_flash_attention():
    source = """
kernel attention<T = f16, D = 64, BM = 64, BN = 64, CAUSAL = false>(
    q: T[H, L, D], k: T[H, L, D], v: T[H, L, D], scale: f32, out o: f32[H, L, D]
) {
    grid h in 0..H, m in 0..L by BM {
        let query = q[h, m +: BM, :];
        let row = m + arange(BM);
        var top = full([BM, 1], -inf, f32);
        var total = zeros([BM, 1], f32);
        var acc = zeros([BM, D], f32);
        var end = L;
        if CAUSAL { end = minimum(L, m + BM); }
        for n in 0..end by BN {
            let column = n + arange(BN);
            var s = where(column[none, :] < L, query @ k[h, n +: BN, :].T * scale, -inf);
            if CAUSAL { s = where(column[none, :] <= row[:, none], s, -inf); }
            let next = maximum(top, max(s, axis = 1, keep = true));
            let p = exp(s - next);
            let shrink = exp(top - next);
            total = total * shrink + sum(p, axis = 1, keep = true);
            acc = acc * shrink + T(p) @ v[h, n +: BN, :];
            top = next;
        }
        o[h, m +: BM, :] = acc / total;
    }
}"""
    # The tolerance covers rounding the probabilities to T.
    for element, length, depth, causal, atol in (
        ("f16", 131, 64, False, 1e-3),
        ("bf16", 150, 128, True, 8e-3),
        ("f32", 124, 32, False, 1e-5),
    ):
        q, k, v = (rounded(normal((2, length, depth), seed=i), element) for i in range(3))
        scores = product(q, k.swapaxes(1, 2), "f64") / 8
        o = softmax(np.where(np.tri(length, dtype=bool) | (not causal), scores, -np.inf)) @ v.astype("f8")
        knobs = dict(T=element, D=depth, CAUSAL=causal)
        yield Case(source, dict(q=q, k=k, v=v, scale=0.125), dict(o=Close(o, atol=atol)), (element, length), knobs)


def case_fused_moe():
    """Rows are grouped by expert; a group is padded with the id `ROWS`, and an unused block has expert -1."""
    source = """
kernel moe<TOP = 2, BM = 16, BN = 64, BK = 32>(
    x: bf16[TOKENS, K], w: bf16[E, N, K], ids: i32[P], experts: i32[cdiv(P, BM)],
    gate: f32[ROWS], inout y: bf16[ROWS, N]
) {
    grid p in 0..P by BM, n in 0..N by BN {
        let e = experts[p / BM];
        if e < 0 { return; }
        let id = load(ids[p +: BM], pad = -1);
        var acc = zeros([BM, BN], f32);
        for k in 0..K by BK with stages = 3 {
            acc += x[id / TOP, k +: BK] @ w[e, n +: BN, k +: BK].T;
        }
        y[id, n +: BN] = bf16(acc * gate[id][:, none]);
    }
}"""
    x, w, gate = ints((37, 72)), ints((5, 80, 72), seed=1), ints(74, lo=1, hi=4, seed=2) / np.float32(4)
    choice = array([0, 1, 1, 3, -1], "i32")[ints(74, "i32", 0, 4, seed=3)]
    ids, experts, y = [], [], sentinel((74, 80), "bf16")
    for e in 3, -1, 0, 1:
        rows = np.flatnonzero(choice == e)
        ids += [*rows, *[74] * (-len(rows) % 16)]
        experts += [e] * -(-len(rows) // 16)
        if e >= 0:
            y[rows] = rounded(product(x[rows // 2], w[e].T) * gate[rows, None], "bf16")
    args = dict(x=x, w=w, ids=array(ids, "i32"), experts=array(experts, "i32"), gate=gate, y=sentinel((74, 80), "bf16"))
    yield Case(source, args, dict(y=y))


def case_logsumexp_of_masked_logits():
    source = """
kernel logsumexp(x: f32[R, V], out y: f32[R]) {
    grid r in 0..R {
        var (top, total) = (-inf, 0.0);
        for v in 0..V by 1024 {
            let t = load(x[r, v +: 1024], pad = -inf);
            let next = maximum(top, max(t));
            let base = where(next == -inf, 0, next);
            (top, total) = (next, total * exp(top - base) + sum(exp(t - base)));
        }
        y[r] = top + log(total);
    }
}"""
    x = np.full((3, 20_011), -np.inf, "f4")
    x[0, 9_000], x[1, -3:] = 7, [1, 2, 3]
    yield Case(source, dict(x=x), dict(y=Close(np.logaddexp.reduce(x.astype("f8"), 1), rtol=2e-6)))


def case_layer_norm():
    source = """
kernel norm<BN = next_pow2(N), BIASED = true>(
    x: f16[M, N], w: f32[N], bias: f32[N] if BIASED, eps: f32, out y: f32[M, N]
) {
    grid m in 0..M by 4 {
        let t = f32(x[m +: 4, 0 +: BN]);
        let d = where(arange(BN) < N, t - sum(t, axis = -1, keep = true) / N, 0);
        var r = d * rsqrt(sum(d * d, axis = -1, keep = true) / N + eps) * w[0 +: BN];
        if BIASED { r += bias[0 +: BN]; }
        y[m +: 4, 0 +: BN] = r;
    }
}"""
    x, w, bias = normal((7, 300), "f16"), normal(300, seed=1), normal(300, seed=2)
    t = x.astype("f8")
    y = (t - t.mean(1, keepdims=True)) / np.sqrt(t.var(1, keepdims=True) + 1e-3) * w
    yield Case(source, dict(x=x, w=w, bias=bias, eps=1e-3), dict(y=Close(y + bias, atol=1e-5)), "biased")
    yield Case(source, dict(x=x, w=w, eps=1e-3), dict(y=Close(y, atol=1e-5)), "unbiased", dict(BIASED=False))
