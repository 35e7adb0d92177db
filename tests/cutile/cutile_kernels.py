from dataclasses import dataclass
from typing import Annotated

import cuda.tile as ct


@ct.kernel
def scale(x, y, factor, TILE: ct.Constant[int]):
    ct.store(y, ct.bid(0), ct.load(x, ct.bid(0), TILE) * factor)


@ct.kernel
def numbers(out, small, large: ct.ScalarInt64, real, flag, fixed: ct.Constant[float], grid_x):
    for position, value in ct.static_iter(enumerate((small, large, real, flag, fixed, grid_x))):
        ct.scatter(out, position, ct.astype(value, ct.float64))


@ct.kernel
def block_ids(out):
    x, y, z = ct.bid(0), ct.bid(1), ct.bid(2)
    ct.scatter(out, (z, y, x), x + ct.num_blocks(0) * (y + ct.num_blocks(1) * z))


@ct.kernel
def write_then_read(written, read, seen):
    ct.store(written, 0, ct.arange(256, dtype=ct.int32))
    ct.store(seen, 0, ct.load(read, 0, 256))


@ct.kernel
def count(counters):
    ct.atomic_add(counters, ct.arange(8, dtype=ct.int32), 1)


@ct.kernel
def nested(pair: tuple[ct.Array, tuple[int, ct.Constant[int]]], total):
    ct.scatter(total, (), ct.sum(ct.load(pair[0], 0, pair[1][1])) + pair[1][0])


@dataclass(frozen=True)
class Affine:
    gain: float
    offsets: ct.Array


@ct.kernel
def apply(affine, y, kind: ct.Constant):
    ct.store(y, 0, (ct.load(affine.offsets, 0, 4) * affine.gain).astype(kind).astype(y.dtype))


@ct.kernel
def static_width(x: Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(-1,))], sums):
    ct.scatter(sums, ct.bid(0), ct.sum(ct.load(x, (ct.bid(0), 0), (1, x.shape[1]))))


@ct.kernel
def raw(x, out):
    ct.store(out, 0, x.get_raw_memory().load_offset(ct.arange(4, dtype=ct.int32) + x.strides[0]))


@ct.kernel
def narrowed(x, down, up, short):
    values = ct.load(x, 0, 8)
    ct.store(down, 0, ct.mul(values, values, rounding_mode=ct.RoundingMode.RM))
    ct.store(up, 0, ct.mul(values, values, rounding_mode=ct.RoundingMode.RP))
    ct.store(short, 0, values.astype(ct.float32).astype(ct.tfloat32).astype(ct.float32))


@ct.kernel
def extremes(x, out):
    ct.scatter(out, 0, ct.max(ct.load(x, 0, 256)))
    ct.scatter(out, 1, ct.min(ct.load(x, 0, 256)))


@ct.kernel
def report(x):
    ct.printf("block %d: %.1f\n", ct.bid(0), ct.load(x, ct.bid(0), 2))
    ct.assert_(ct.bid(0) < 2, "too many blocks")


@ct.kernel
def six_axes(x):
    ct.store(x, (0, 0, 0, 0, 0, 0), ct.load(x, (0, 0, 0, 0, 0, 0), (2, 2, 2, 2, 2, 2)) + 1)


def large_product(a, b):
    total = ct.zeros((256, 256), ct.float32)
    for k in range(ct.cdiv(a.shape[1], 32)):
        total = ct.mma(ct.load(a, (0, k), (256, 32)), ct.load(b, (k, 0), (32, 256)), total)
    return total


@ct.kernel
def add_lower_triangle(a, b, c):
    positions = ct.arange(256, dtype=ct.int32)
    lower = ct.where(positions[None, :] <= positions[:, None], large_product(a, b), 0)
    ct.store(c, (0, 0), ct.load(c, (0, 0), (256, 256)) + lower)


@ct.kernel
def column_sums(a, b, c):
    ct.store(c, (0, 0), ct.sum(large_product(a, b), axis=0, keepdims=True))


@ct.kernel
def add_transposed(a, b, c):
    ct.store(c, (0, 0), ct.load(c, (0, 0), (256, 256)).transpose() + large_product(a, b))


@ct.kernel
def whole_sum(a, b, c):
    ct.scatter(c, (0, 0), ct.sum(large_product(a, b)))


@ct.kernel
def add_to_rows(x, bias, STEP: ct.Constant[int]):
    offsets = ct.load(bias, 0, 64)
    for row in range(ct.bid(0), x.shape[0], STEP if STEP else ct.num_blocks(0)):
        ct.store(x, (row, 0), ct.load(x, (row, 0), (1, 64)) + offsets)


@ct.kernel
def running_sums(x):
    for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        ct.store(x, (row + 1, 0), ct.load(x, (row, 0), (1, 64)) + ct.load(x, (row + 1, 0), (1, 64)))


@ct.kernel
def full_range_quotient(x, y):
    ct.store(x, 0, ct.truediv(ct.load(x, 0, 4), ct.load(y, 0, 4), rounding_mode=ct.RoundingMode.FULL))


@ct.kernel
def show():
    ct.print(ct.arange(64, dtype=ct.int32).reshape((2, 4, 8)))


@ct.kernel
def add_all(arrays, out):
    total = ct.zeros((4,), out.dtype)
    for i in range(len(arrays)):
        total += ct.load(arrays[i], 0, 4, padding_mode=ct.PaddingMode.ZERO)
    ct.store(out, 0, total)


@ct.kernel
def convert(x, y):
    ct.store(y, 0, ct.load(x, 0, 8).astype(y.dtype))
