"""Norms, gathers and other work on rows, in cuTile."""

import math

import cuda.tile as ct

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
EPSILON = 1e-5


@ct.kernel
def rms_norm(x, weight, y, TM: Size, TN: Size):
    """Whole rows in one tile."""
    rows = ct.load(x, (ct.bid(0), 0), (TM, TN), padding_mode=ZERO).astype(ct.float32)
    scale = ct.rsqrt(ct.sum(rows * rows, axis=1, keepdims=True) / x.shape[1] + EPSILON)
    gains = ct.load(weight, (0,), (TN,), padding_mode=ZERO).astype(ct.float32)
    ct.store(y, (ct.bid(0), 0), (rows * scale * gains[None, :]).astype(y.dtype))


@ct.kernel
def layer_norm(x, weight, bias, y, TN: Size):
    """A row in pieces, read once for its moments and once more for the result."""
    row, width = ct.bid(0), x.shape[1]
    sums, squares = ct.zeros((1, TN), ct.float32), ct.zeros((1, TN), ct.float32)
    for j in range(ct.cdiv(width, TN)):
        piece = ct.load(x, (row, j), (1, TN), padding_mode=ZERO).astype(ct.float32)
        sums, squares = sums + piece, squares + piece * piece
    mean = ct.sum(sums) / width
    scale = ct.rsqrt(ct.sum(squares) / width - mean * mean + EPSILON)
    for j in range(ct.cdiv(width, TN)):
        piece = ct.load(x, (row, j), (1, TN)).astype(ct.float32)
        gain, shift = ct.load(weight, (j,), (TN,)), ct.load(bias, (j,), (TN,))
        ct.store(y, (row, j), ((piece - mean) * scale * gain + shift).astype(y.dtype))


@ct.kernel
def softmax(x, y, TN: Size):
    """Each block takes many rows, through gathers."""
    columns = ct.arange(TN, dtype=ct.int32)
    for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        scores = ct.gather(x, (row, columns), padding_value=-math.inf).astype(ct.float32)
        weights = ct.exp(scores - ct.max(scores))
        ct.scatter(y, (row, columns), (weights / ct.sum(weights)).astype(y.dtype))


@ct.kernel
def embedding(table, ids, y, TM: Size, TN: Size):
    i, j = ct.bid(0), ct.bid(1)
    tokens = ct.load(ids, (i,), (TM,), padding_mode=ZERO)
    columns = j * TN + ct.arange(TN, dtype=ct.int32)
    ct.store(y, (i, j), ct.gather(table, (tokens[:, None], columns[None, :])))


@ct.kernel
def silu_and_mul(x, y, TN: Size):
    """The first half of each row gates the second."""
    row, columns = ct.bid(1), ct.bid(0) * TN + ct.arange(TN, dtype=ct.int32)
    gate = ct.gather(x, (row, columns)).astype(ct.float32)
    value = ct.gather(x, (row, columns + y.shape[1])).astype(ct.float32)
    gated = ct.truediv(gate, 1 + ct.exp(-gate), flush_to_zero=True, rounding_mode=ct.RoundingMode.APPROX)
    ct.scatter(y, (row, columns), (gated * value).astype(y.dtype))
