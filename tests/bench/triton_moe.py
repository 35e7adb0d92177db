"""A fused mixture-of-experts layer in Triton, to compare with. Its products are tuned on first use, for each shape.

A pair is one token with one of its experts. Atomic counters sort the pairs by expert, the first product gathers its
rows and applies the activation, and the second weights its rows and scatters them back.
"""

import functools

import torch
import triton
import triton.language as tl

MOST_EXPERTS = tl.constexpr(128)
SPACING = tl.constexpr(32)  # between counters, so that each has a cache line to itself

# BM, BN, BK, warps and stages, for experts with few rows and with many.
FEW_ROWS = [(16, 64, 256, 4, 3), (16, 128, 128, 4, 4), (32, 128, 128, 4, 3), (64, 128, 64, 4, 4)]
MANY_ROWS = [(128, 256, 64, 8, 4), (128, 128, 64, 8, 3), (64, 256, 64, 4, 4)]


@triton.jit
def route_kernel(logits, counters, expert_of, rank_of, weight_of, S, E, TOP: tl.constexpr, BS: tl.constexpr):
    tokens = tl.program_id(0) * BS + tl.arange(0, BS)[:, None]
    experts, places = tl.arange(0, MOST_EXPERTS)[None, :], tl.arange(0, TOP)[None, :]
    scores = tl.load(logits + tokens * E + experts, mask=(tokens < S) & (experts < E), other=-1e30)
    best, chosen = tl.zeros((BS, TOP), tl.float32), tl.zeros((BS, TOP), tl.int32)
    for place in tl.static_range(TOP):
        score, expert = tl.max(scores, 1, return_indices=True)
        best = tl.where(places == place, score[:, None], best)
        chosen = tl.where(places == place, expert[:, None], chosen)
        scores = tl.where(experts == expert[:, None], -float("inf"), scores)

    shares = tl.exp(best - tl.max(best, 1)[:, None])
    pairs = tokens * TOP + places
    real = pairs < S * TOP
    tl.store(weight_of + pairs, shares / tl.sum(shares, 1)[:, None], mask=real)
    tl.store(expert_of + pairs, chosen, mask=real)
    tl.store(rank_of + pairs, tl.atomic_add(counters + chosen * SPACING, 1, mask=real, sem="relaxed"), mask=real)


@triton.jit
def sort_kernel(counters, expert_of, rank_of, pair_of, sizes, PAIRS, BP: tl.constexpr):
    experts = tl.arange(0, MOST_EXPERTS)
    counts = tl.load(counters + experts * SPACING)
    if tl.program_id(0) == 0:
        tl.store(sizes + experts, counts)
    pairs = tl.program_id(0) * BP + tl.arange(0, BP)
    real = pairs < PAIRS
    starts = tl.gather(tl.cumsum(counts, 0) - counts, tl.load(expert_of + pairs, mask=real, other=0), 0)
    tl.store(pair_of + starts + tl.load(rank_of + pairs, mask=real, other=0), pairs, mask=real)


@triton.jit
def find_tile(sizes, tile, BM: tl.constexpr):
    """The tile's expert, its first row, and the row at which that expert ends."""
    experts = tl.arange(0, MOST_EXPERTS)
    counts = tl.load(sizes + experts)
    tiles = (counts + BM - 1) // BM
    earlier = tl.cumsum(tiles, 0) <= tile
    expert = tl.sum(earlier.to(tl.int32))
    first = tl.sum(tl.where(earlier, counts - tiles * BM, 0)) + tile * BM
    return expert, first, tl.sum(tl.where(experts <= expert, counts, 0))


@triton.jit
def product_kernel(
    a,
    b,
    c,
    sizes,
    pair_of,
    weight_of,
    TOP,
    N,
    K,
    GATED: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """N and K are whole numbers of tiles. Programs go down eight tiles of rows at a time, to share weights in L2."""
    band, within = tl.program_id(0) // (8 * (N // BN)), tl.program_id(0) % (8 * (N // BN))
    expert, first, end = find_tile(sizes, band * 8 + within % 8, BM)
    if first >= end:
        return
    n = within // 8 * BN
    rows, columns, depth = first + tl.arange(0, BM), n + tl.arange(0, BN), tl.arange(0, BK)
    real = rows[:, None] < end
    pairs = tl.load(pair_of + rows, mask=rows < end, other=0)
    if GATED:  # gate and up columns alternate, so that one product gives both
        sources = pairs // TOP
        columns = columns // 2 + columns % 2 * (N // 2)
    else:
        sources = rows

    left = a + sources[:, None] * K + depth[None, :]
    right = b + expert.to(tl.int64) * N * K + columns[None, :] * K + depth[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // BK):
        acc = tl.dot(tl.load(left, mask=real, other=0.0), tl.load(right), acc)
        left += BK
        right += BK

    if GATED:
        gates, ups = tl.split(tl.reshape(acc, (BM, BN // 2, 2)))
        at = rows[:, None] * tl.multiple_of(N // 2, 8) + tl.multiple_of(n // 2, 8) + tl.arange(0, BN // 2)[None, :]
        tl.store(c + at, gates * tl.sigmoid(gates) * ups, mask=real)
    else:
        tl.store(c + pairs[:, None] * N + columns[None, :], acc * tl.load(weight_of + pairs)[:, None], mask=real)


@triton.jit
def combine_kernel(results, y, H, TOP: tl.constexpr, BH: tl.constexpr):
    token, columns = tl.program_id(0), tl.program_id(1) * BH + tl.arange(0, BH)
    total = tl.zeros((BH,), tl.float32)
    for place in tl.static_range(TOP):
        total += tl.load(results + (token * TOP + place) * H + columns, mask=columns < H).to(tl.float32)
    tl.store(y + token * H + columns, total, mask=columns < H)


@functools.cache
def tuned_product(few_rows):
    configs = [
        triton.Config({"BM": m, "BN": n, "BK": k}, num_warps=warps, num_stages=stages)
        for m, n, k, warps, stages in (FEW_ROWS if few_rows else MANY_ROWS)
    ]
    return triton.autotune(configs, key=["N", "K", "GATED"])(product_kernel)


def moe(x, gate_up, down, logits, y, top):
    (tokens, width), (experts, _, inner) = x.shape, down.shape
    assert experts <= MOST_EXPERTS.value and width % 256 == inner % 256 == 0
    pairs = tokens * top
    counters = x.new_zeros(MOST_EXPERTS.value * SPACING.value, dtype=torch.int32)
    sizes = counters.new_empty(MOST_EXPERTS.value)
    expert_of, rank_of, pair_of = (counters.new_empty(pairs) for _ in range(3))
    weight_of, hidden, results = logits.new_empty(pairs), x.new_empty(pairs, inner), x.new_empty(pairs, width)

    def multiply(a, b, c, gated):
        _, n, k = b.shape

        def grid(tile):
            return (triton.cdiv(pairs // tile["BM"] + experts, 8) * 8 * (n // tile["BN"]),)

        tuned_product(pairs <= 32 * experts)[grid](a, b, c, sizes, pair_of, weight_of, top, n, k, gated)

    route_kernel[(triton.cdiv(tokens, 8),)](logits, counters, expert_of, rank_of, weight_of, tokens, experts, top, 8)
    sort_kernel[(triton.cdiv(pairs, 256),)](counters, expert_of, rank_of, pair_of, sizes, pairs, 256)
    multiply(x, gate_up, hidden, gated=True)
    multiply(hidden, down, results, gated=False)
    combine_kernel[(tokens, triton.cdiv(width, 1024))](results, y, width, top, 1024)
    return y
