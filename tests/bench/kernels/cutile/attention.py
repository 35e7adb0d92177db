"""Attention in cuTile, with an online softmax."""

import math

import cuda.tile as ct

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
LOG2_E = math.log2(math.e)


def start(rows, width):
    top = ct.full((rows, 1), -math.inf, ct.float32)
    return top, ct.zeros((rows, 1), ct.float32), ct.zeros((rows, width), ct.float32)


def absorb(top, total, out, scores, scale, values):
    higher = ct.maximum(top, ct.max(scores, axis=1, keepdims=True) * scale)
    weights = ct.exp2(scores * scale - higher, flush_to_zero=True)
    decay = ct.exp2(top - higher, flush_to_zero=True)
    total = total * decay + ct.sum(weights, axis=1, keepdims=True)
    return higher, total, ct.mma(weights.astype(values.dtype), values, out * decay)


def normalized(out, total):
    return ct.truediv(out, total, flush_to_zero=True, rounding_mode=ct.RoundingMode.APPROX)


@ct.kernel
def attention(q, k, v, scale: float, o, D: Size, CAUSAL: ct.Constant[bool], TM: Size, TN: Size):
    i, batch, head = ct.bid(0), ct.bid(1) // q.shape[1], ct.bid(1) % q.shape[1]
    shared_head = head // (q.shape[1] // k.shape[1])
    queries = ct.load(q, (batch, head, i, 0), (1, 1, TM, D)).reshape((TM, D))
    rows = i * TM + ct.arange(TM, dtype=ct.int32)[:, None]
    top, total, out = start(TM, D)
    length = min((i + 1) * TM, k.shape[2]) if CAUSAL else k.shape[2]
    first_masked = i * TM // TN if CAUSAL else length // TN
    for j in range(ct.cdiv(length, TN)):
        keys = ct.load(k, (batch, shared_head, 0, j), (1, 1, D, TN), order=(0, 1, 3, 2), latency=2)
        scores = ct.mma(queries, keys.reshape((D, TN)), ct.zeros((TM, TN), ct.float32))
        if j >= first_masked:
            columns = j * TN + ct.arange(TN, dtype=ct.int32)[None, :]
            scores = ct.where(columns <= rows if CAUSAL else columns < length, scores, -math.inf)
        values = ct.load(v, (batch, shared_head, j, 0), (1, 1, TN, D), padding_mode=ZERO, latency=4)
        top, total, out = absorb(top, total, out, scores, scale * LOG2_E, values.reshape((TN, D)))
    ct.store(o, (batch, head, i, 0), normalized(out, total).astype(o.dtype).reshape((1, 1, TM, D)))


@ct.kernel
def decode(q, k, v, scale: float, o, GROUP: Size, D: Size, TN: Size):
    """One new token for each sequence. A block takes the few query heads that share a head of the cache, as columns."""
    batch, head = ct.bid(0), ct.bid(1)
    queries = ct.load(q, (batch, head, 0), (1, GROUP, D)).reshape((GROUP, D)).transpose()
    top = ct.full((1, GROUP), -math.inf, ct.float32)
    totals, out = ct.zeros((TN, GROUP), ct.float32), ct.zeros((D, GROUP), ct.float32)
    for j in range(k.shape[2] // TN):
        keys = ct.load(k, (batch, head, j, 0), (1, 1, TN, D)).reshape((TN, D))
        scores = ct.mma(keys, queries, ct.zeros((TN, GROUP), ct.float32)) * (scale * LOG2_E)
        higher = ct.maximum(top, ct.max(scores, axis=0, keepdims=True))
        weights, decay = ct.exp2(scores - higher), ct.exp2(top - higher)
        values = ct.load(v, (batch, head, j, 0), (1, 1, TN, D)).reshape((TN, D))
        top, totals = higher, totals * decay + weights
        out = ct.mma(values.transpose(), weights.astype(v.dtype), out * decay)
    result = normalized(out, ct.sum(totals, axis=0, keepdims=True)).astype(o.dtype)
    ct.store(o, (batch, head, 0), result.transpose().reshape((1, GROUP, D)))


@ct.kernel
def mla_decode(q, q_rotary, latent, k_rotary, scale: float, o, D: Size, R: Size, TH: Size, TN: Size):
    """Multi-head latent attention: all heads read one cache, which is both their keys and their values."""
    heads, batch = ct.bid(0), ct.bid(1)
    queries = ct.load(q, (batch, heads, 0), (1, TH, D)).reshape((TH, D))
    positions = ct.load(q_rotary, (batch, heads, 0), (1, TH, R)).reshape((TH, R))
    top, total, out = start(TH, D)
    for j in range(latent.shape[1] // TN):
        cached = ct.load(latent, (batch, j, 0), (1, TN, D)).reshape((TN, D))
        rotary = ct.load(k_rotary, (batch, j, 0), (1, TN, R)).reshape((TN, R))
        scores = ct.mma(queries, cached.transpose(), ct.zeros((TH, TN), ct.float32))
        scores = ct.mma(positions, rotary.transpose(), scores)
        top, total, out = absorb(top, total, out, scores, scale * LOG2_E, cached)
    ct.store(o, (batch, heads, 0), normalized(out, total).astype(o.dtype).reshape((1, TH, D)))
