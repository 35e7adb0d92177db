"""Flash attention's forward pass in Triton, for lengths in whole tiles: TMA copies, and a mask only on the diagonal."""

import math

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

BM = 128

# Keys in a tile, warps and stages, by head size. Small heads spend longer in softmax, so they share a multiprocessor.
CONFIGURATIONS = {64: (64, 8, 3), 128: (128, 8, 3)}


@triton.jit
def attend(acc, top, total, query, k, v, base, m, start, end, scale2, MASKED: tl.constexpr, BN: tl.constexpr):
    for n in tl.range(start, end, BN):
        s = tl.dot(query, k.load([base + n, 0]).T)
        if MASKED:
            seen = n + tl.arange(0, BN)[None, :] <= m + tl.arange(0, query.shape[0])[:, None]
            s = tl.where(seen, s, float("-inf"))
        new_top = tl.maximum(top, tl.max(s, 1) * scale2)
        p = tl.math.exp2(s * scale2 - new_top[:, None])
        shrink = tl.math.exp2(top - new_top)
        total = total * shrink + tl.sum(p, 1)
        top = new_top
        acc = tl.dot(p.to(tl.bfloat16), v.load([base + n, 0]), acc * shrink[:, None])
    return acc, top, total


@triton.jit
def attention_kernel(q, k, v, o, scale2, N, CAUSAL: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    m = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM  # the longest causal tiles go first
    base = tl.program_id(1) * N
    query = q.load([base + m, 0])
    acc = tl.zeros((BM, D), tl.float32)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    if CAUSAL:
        acc, top, total = attend(acc, top, total, query, k, v, base, m, 0, m, scale2, False, BN)
        acc, top, total = attend(acc, top, total, query, k, v, base, m, m, m + BM, scale2, True, BN)
    else:
        acc, top, total = attend(acc, top, total, query, k, v, base, m, 0, N, scale2, False, BN)
    o.store([base + m, 0], (acc * (1 / total)[:, None]).to(tl.bfloat16))


def attention(q, k, v, scale, o, causal):
    b, h, n, d = q.shape
    keys, warps, stages = CONFIGURATIONS[d]
    tiles = [(q, BM), (k, keys), (v, keys), (o, BM)]
    attention_kernel[(n // BM, b * h)](
        *(TensorDescriptor.from_tensor(x.view(-1, d), [rows, d]) for x, rows in tiles),
        scale * math.log2(math.e),
        n,
        CAUSAL=causal,
        D=d,
        BM=BM,
        BN=keys,
        num_warps=warps,
        num_stages=stages,
    )
    return o
