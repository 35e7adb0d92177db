"""cuTile kernels for the tests of the bytecode reader, which use the .tilebc files that export.py makes of them."""

from dataclasses import dataclass
from enum import Enum

import cuda.tile as ct

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def saxpy(x, y, scale):
    i = ct.bid(0)
    total = ct.load(x, (i,), (64,)) * scale + ct.load(y, (i,), (64,))
    ct.store(y, (i,), total)


@ct.kernel
def matmul(a, b, c):
    columns = ct.cdiv(c.shape[1], 128)
    m, n = ct.bid(0) // columns, ct.bid(0) % columns
    acc = ct.zeros((128, 128), ct.float32)
    for k in range(ct.num_tiles(a, 1, (128, 64))):
        left = ct.load(a, (m, k), (128, 64), padding_mode=ZERO)
        right = ct.load(b, (k, n), (64, 128), order=(1, 0), padding_mode=ZERO)
        acc = ct.mma(left, right, acc)
    ct.store(c, (m, n), acc)


@ct.kernel
def matmul_by_pointers(a, b, c):
    rows = (ct.bid(0) * 128 + ct.arange(128, dtype=ct.int32))[:, None]
    columns = (ct.bid(1) * 128 + ct.arange(128, dtype=ct.int32))[None, :]
    terms = ct.arange(64, dtype=ct.int32)
    acc = ct.zeros((128, 128), ct.float32)
    k = 0
    while k < a.shape[1]:
        acc = ct.mma(ct.gather(a, (rows, terms[None, :])), ct.gather(b, (columns, terms[:, None])), acc)
        terms += 64
        k += 64
    ct.scatter(c, (rows, columns), acc)


@ct.kernel
def grouped_matmul(a, b, starts, c):
    group = ct.bid(1)
    first, end = ct.gather(starts, group), ct.gather(starts, group + 1)
    rows, results = a.slice(0, first, end), c.slice(0, first, end)
    if ct.bid(0) * 64 >= rows.shape[0]:
        return
    acc = ct.zeros((64, 64), ct.float32)
    for k in range(ct.cdiv(a.shape[1], 64)):
        left = ct.load(rows, (ct.bid(0), k), (64, 64), padding_mode=ZERO)
        right = ct.load(b, (group, k, 0), (1, 64, 64), padding_mode=ZERO).reshape((64, 64))
        acc = ct.mma(left, right, acc)
    ct.store(results, (ct.bid(0), 0), acc)


@ct.kernel
def gathered_matmul(a, ids, b, c):
    rows = ct.load(ids, (ct.bid(0),), (64,))
    acc = ct.zeros((64, 64), ct.float32)
    for k in range(ct.cdiv(a.shape[1], 64)):
        left = ct.load_advanced_indexing(a, (rows, ct.Slice(k * 64, 64)), padding_mode=ZERO)
        acc = ct.mma(left, ct.load(b, (k, 0), (64, 64), padding_mode=ZERO), acc)
    ct.store(c, (ct.bid(0), 0), acc)


@ct.kernel
def attention(q, k, v, o, scale):
    block, head = ct.bid(0), ct.bid(1)
    queries = ct.load(q, (head, block, 0), (1, 128, 64)).reshape((128, 64))
    rows = block * 128 + ct.arange(128, dtype=ct.int32)[:, None]
    top = ct.full((128, 1), -float("inf"), ct.float32)
    total = ct.zeros((128, 1), ct.float32)
    acc = ct.zeros((128, 64), ct.float32)
    for j in range(2 * block + 2):
        keys = ct.load(k, (head, 0, j), (1, 64, 64), order=(0, 2, 1), padding_mode=ZERO).reshape((64, 64))
        scores = ct.mma(queries, keys, ct.zeros((128, 64), ct.float32)) * scale
        scores = ct.where(rows >= j * 64 + ct.arange(64, dtype=ct.int32)[None, :], scores, -float("inf"))
        new_top = max(top, ct.max(scores, 1, keepdims=True))
        weights, decay = ct.exp2(scores - new_top, flush_to_zero=True), ct.exp2(top - new_top, flush_to_zero=True)
        total = total * decay + ct.sum(weights, 1, keepdims=True)
        values = ct.load(v, (head, j, 0), (1, 64, 64), padding_mode=ZERO).reshape((64, 64))
        acc, top = ct.mma(weights.astype(q.dtype), values, acc * decay), new_top
    acc = ct.truediv(acc, total, flush_to_zero=True, rounding_mode=ct.RoundingMode.APPROX)
    ct.store(o, (head, block, 0), acc.astype(o.dtype).reshape((1, 128, 64)))


@ct.kernel
def lookup(table, ids, y, n):
    rows = ct.bid(0) * 8 + ct.arange(8, dtype=ct.int32)
    columns = ct.arange(16, dtype=ct.int32)[None, :]
    picked = ct.gather(ids, rows, padding_value=-1)[:, None]
    found = ct.gather(table, (picked, columns), mask=columns < n, padding_value=7)
    ct.scatter(y, (rows[:, None], columns), found)


@ct.kernel
def slices(x, y, first, end):
    part = x.slice(0, first, end).slice(1, 1, 6).slice(0, 1, end - first)
    positions = ct.arange(8, dtype=ct.int32)
    ct.store(y, (0, 0), ct.load(part, (0, 0), (8, 8), padding_mode=ct.PaddingMode.NEG_INF))
    ct.store(y, (1, 0), ct.gather(part, (positions[:, None] - 1, positions[None, :]), padding_value=-1))


@ct.kernel
def views(x, y):
    tile = ct.load(x, (1, 0, 1), (2, 4, 1), order=(2, 0, 1), padding_mode=ZERO)
    ct.store(y, (0, 0), tile.reshape((2, 4)), order="F")
    windows = x.tiled_view((1, 2, 4), traversal_steps=(1, 1, 3), padding_mode=ZERO)
    ct.store(y, (2, 0), windows.load((2, 1, 1)).reshape((2, 4)) + windows.num_tiles(2))


@ct.kernel
def raw_memory(x, y):
    memory = x.get_raw_memory()
    ct.store(y, (0,), memory.load_offset(x.strides[0] + ct.arange(8, dtype=ct.int32)))
    ct.store(y, (1,), ct.load(x, (1, 0), (2, 4), padding_mode=ZERO).reshape((8,)))


@ct.kernel
def ping_pong(a, b, steps):
    source, target = a, b
    for _ in range(steps):
        ct.store(target, (0,), ct.load(source, (0,), (8,), padding_mode=ZERO) + 1)
        source, target = target, source
    ct.atomic_add(source, 0, 100)


def first_above(x, limit):
    if limit < 0:
        return -2
    i = 0
    while i < x.shape[0]:
        if ct.gather(x, i) > limit:
            return i
        i += 1
    return -1


@ct.kernel
def jumps(x, y):
    point = ct.bid(0)
    if point % 3 == 2:  # noqa: SIM102
        if point > 2:
            return
    total = 0
    for i in range(1, x.shape[0], 2):
        item = ct.gather(x, i)
        if item % 2 == 0:
            if item > point:
                continue
            total += 1000
        elif item == point:
            break
        total += item
    ct.scatter(y, (point, 0), total)
    ct.scatter(y, (point, 1), first_above(x, 2 * point - 1))


@ct.kernel
def block_ids(y):
    number = (ct.bid(2) * ct.num_blocks(1) + ct.bid(1)) * ct.num_blocks(0) + ct.bid(0)
    ct.scatter(y, number, ct.bid(0) + 10 * ct.bid(1) + 100 * ct.bid(2) + 1000 * ct.num_blocks(2))


@ct.kernel
def atomics(x, counts, top, slots, y):
    positions = ct.arange(8, dtype=ct.int32)
    items = ct.gather(x, positions)
    ct.atomic_add(counts, (items % 4).astype(ct.int32), 1)
    ct.atomic_max(top, positions * 0, items)
    ct.scatter(y, positions, ct.atomic_cas(slots, positions, 5, positions))


def store_integer_results(x, y, results):
    a, b = ct.load(x, 0, 16), ct.load(y, 0, 16)
    tiles = a // b, a % b, ct.cdiv(a, b), a >> 3, min(a, b), a < b, ~a, a * b
    for i in ct.static_iter(range(8)):
        ct.store(results, (i, 0), tiles[i].astype(ct.int64)[None, :])


@ct.kernel
def integers(x, y, signed, u, v, unsigned):
    store_integer_results(x, y, signed)
    store_integer_results(u, v, unsigned)


def compose(a, b, c, d):
    return a * c, b * c + d


@ct.kernel
def tiles(x, y, k):
    tile = ct.load(x, (0, 0), (4, 8))
    listed = ct.astile(((3, 3, 3, 3), (-1, 4, 1, 5)), dtype=ct.int32)
    ct.store(y, (0, 0), ct.insert(tile, (k, 1), listed + ct.extract(tile, (1, k), (2, 4))))
    ct.store(y, (1, 0), ct.scan((tile % 3, tile), 1, compose, (1, 0))[1])
    ct.store(y, (2, 0), ct.cumsum(tile, 0, reverse=True))
    ct.store(y, (12, 0), ct.cat((ct.argmax(tile, 1), ct.min(tile, 1)), 0)[None, :])
    ct.store(y, (14, 0), ct.reduce(tile, 0, lambda a, b: (a + b) % (k + 4), 0, keepdims=True))
    ct.store(y, (13, 0), ct.pack_to_bytes(ct.extract(tile, (0, 0), (1, 2))).astype(ct.int32)[None, :])


@ct.kernel
def lists(xs, ys, sizes):
    x, y = xs[ct.bid(0)], ys[ct.bid(0)].slice(0, 1, 3)
    columns = ct.arange(4, dtype=ct.int32)[None, :]
    rows = ct.load(x, (0, 0), (2, 4), padding_mode=ZERO) + ct.gather(x, (2, columns), padding_value=100)
    ct.store(y, (0, 0), rows)
    ct.scatter(sizes, ct.bid(0), 10 * len(xs) + x.shape[1])


@ct.kernel
def item_stride(xs):
    x = xs[0]
    ct.scatter(x, (0, 0), x.strides[0])


@ct.kernel
def narrow_floats(x, y, codes):
    tile = ct.load(x, 0, 8)
    down = tile.astype(ct.float8_e8m0fnu, rounding_mode=ct.RoundingMode.RZ)
    up = tile.astype(ct.float8_e8m0fnu, rounding_mode=ct.RoundingMode.RP)
    ct.store(codes, 0, ct.bitcast(ct.cat((down, up), 0), ct.uint8))
    pairs = ct.pack_to_bytes(tile.astype(ct.float4_e2m1fn))
    ct.store(y, 0, ct.unpack_from_bytes(pairs, ct.float4_e2m1fn).astype(ct.float32))


@ct.kernel
def scaled_matmul(a, b, scales, c):
    left, right = ct.load(a, (0, 0), (64, 64)), ct.load(b, (0, 0), (64, 64))
    powers = ct.bitcast(ct.load(scales, (0, 0), (64, 2)), ct.float8_e8m0fnu)
    ct.store(c, (0, 0), ct.mma_scaled(left, powers, right, ct.transpose(powers), ct.zeros((64, 64), ct.float32)))


@ct.kernel
def debugging(x):
    tile = ct.load(x, 0, 4)
    ct.printf("block %d: ", ct.bid(0))
    print(f"{tile:.2f} is 100% of", x.shape[0])
    ct.assert_(tile < 10, "too large")


@ct.kernel
def seven_axes(x, y):
    tile = ct.load(x, (0, 0, 1, 0, 0, 0, 0), (2, 4, 1, 2, 1, 8, 2)).reshape((2, 2, 2, 2, 4, 2, 2))
    tile = ct.permute(tile - ct.max(tile, 1, keepdims=True), (6, 0, 4, 3, 1, 5, 2))
    part = ct.extract(ct.cumsum(tile, 2), (1, 0, 1, 0, 0, 0, 1), (1, 2, 2, 2, 2, 2, 1))
    ct.store(y, 0, ct.cat((part, -part), 1).reshape((64,)))


@ct.kernel
def too_many_axes(x):
    tile = ct.load(x, 0, 2).reshape((1, 1, 1, 1, 1, 1, 1, 1, 2))
    ct.store(x, 0, ct.sum(tile, 8).reshape((1,)))


@ct.kernel
def only_gathers(x, n, m, y):
    ct.store(y, 0, ct.gather(x, ct.arange(4, dtype=ct.int32), check_bounds=False))


class Sign(Enum):
    KEEP_IT = 1


@dataclass(frozen=True)
class Pair:
    array: object
    amount: object


@ct.kernel
def nested_arguments(pair, more, word: ct.Constant, sign: ct.Constant, nothing: ct.Constant, factor: ct.Constant):
    y, (flag, shift) = more
    if flag:
        ct.store(y, 0, ct.load(pair.array, 0, 4) * factor + pair.amount + shift)
