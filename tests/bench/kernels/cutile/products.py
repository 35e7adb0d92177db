"""Matrix products in cuTile."""

import cuda.tile as ct

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
GROUP = 8


def grouped_position(number, rows, columns):
    """Tiles go down a band of GROUP rows before they go across, so that neighbours share operands in L2."""
    band = number // (GROUP * columns)
    height = min(rows - band * GROUP, GROUP)
    within = number % (GROUP * columns)
    return band * GROUP + within % height, within // height


def product_tile(a, b, i, j, TM, TN, TK):
    total = ct.zeros((TM, TN), ct.float32)
    operands = ct.tfloat32 if a.dtype == ct.float32 else a.dtype
    for k in range(ct.cdiv(a.shape[1], TK)):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO).astype(operands)
        right = ct.load(b, (k, j), (TK, TN), padding_mode=ZERO).astype(operands)
        total = ct.mma(left, right, total)
    return total


@ct.kernel
def matmul(a, b, c, TM: Size, TN: Size, TK: Size):
    i, j = grouped_position(ct.bid(0), ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
    ct.store(c, (i, j), product_tile(a, b, i, j, TM, TN, TK).astype(c.dtype))


@ct.kernel
def persistent_matmul(a, b, c, TM: Size, TN: Size, TK: Size):
    rows, columns = ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN)
    for number in range(ct.bid(0), rows * columns, ct.num_blocks(0)):
        i, j = grouped_position(number, rows, columns)
        ct.store(c, (i, j), product_tile(a, b, i, j, TM, TN, TK).astype(c.dtype))


@ct.kernel
def batched_matmul(a, b, c, TM: Size, TN: Size, TK: Size):
    i, j, batch = ct.bid(0), ct.bid(1), ct.bid(2)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 2, (1, TM, TK))):
        left = ct.load(a, (batch, i, k), (1, TM, TK), padding_mode=ZERO).reshape((TM, TK))
        right = ct.load(b, (batch, k, j), (1, TK, TN), padding_mode=ZERO).reshape((TK, TN))
        total = ct.mma(left, right, total)
    ct.store(c, (batch, i, j), total.astype(c.dtype).reshape((1, TM, TN)))


@ct.kernel
def linear_gelu(x, weight, bias, y, TM: Size, TN: Size, TK: Size):
    i, j = grouped_position(ct.bid(0), ct.cdiv(y.shape[0], TM), ct.cdiv(y.shape[1], TN))
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(x.shape[1], TK)):
        left = ct.load(x, (i, k), (TM, TK), padding_mode=ZERO)
        total = ct.mma(left, ct.load(weight, (j, k), (TN, TK), padding_mode=ZERO).transpose(), total)
    z = total + ct.load(bias, (j,), (TN,)).astype(ct.float32)[None, :]
    gate = ct.tanh(0.7978845608 * (z + 0.044715 * z * z * z), rounding_mode=ct.RoundingMode.APPROX)
    ct.store(y, (i, j), (0.5 * z * (1 + gate)).astype(y.dtype))


@ct.kernel
def fused_moe(x, weights, slots, experts, gates, y, TOP_K: Size, TM: Size, TN: Size, TK: Size):
    """`slots` lists (token, choice) pairs by expert, padded to whole tiles with a number past the last."""
    i, j = grouped_position(ct.bid(0), experts.shape[0], ct.cdiv(y.shape[1], TN))
    slot = ct.load(slots, (i,), (TM,))
    expert = ct.load(experts, (i,), ())
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(x.shape[1], TK)):
        depth = k * TK + ct.arange(TK, dtype=ct.int32)
        left = ct.gather(x, ((slot // TOP_K)[:, None], depth[None, :]))
        right = ct.load(weights, (expert, k, j), (1, TK, TN), order=(0, 2, 1), padding_mode=ZERO)
        total = ct.mma(left, right.reshape((TK, TN)), total)
    columns = j * TN + ct.arange(TN, dtype=ct.int32)
    ct.scatter(y, (slot[:, None], columns[None, :]), (total * ct.gather(gates, slot)[:, None]).astype(y.dtype))
