"""The cases of `untuned` on shapes that nobody chose: each extent is drawn evenly on a logarithmic scale.

A product's rows are multiples of 64 elements, since cuBLAS is slow on others and would flatter the mean.
"""

import math
import random
from functools import partial

from untuned import attend, matmul, softmax, spell


def extent(dice, low, high, multiple=1):
    return multiple * round(math.exp(dice.uniform(math.log(low), math.log(high))) / multiple)


def product(dice):
    while True:
        m, n, k = extent(dice, 1, 16384), extent(dice, 64, 32768, 64), extent(dice, 64, 32768, 64)
        if m * n * k <= 2**37 and 2**21 <= m * k + n * k + m * n <= 2**28:
            return f"matmul {spell((m, n, k))}", partial(matmul, m, n, k)


def heads(dice):
    length, size, causal = extent(dice, 64, 8192), extent(dice, 32, 256, 8), dice.random() < 0.5
    shape = max(extent(dice, 4096, 32768) // length, 1), 16, length, length, size
    return f"attention {spell(shape)} {'causal' if causal else 'full'}", partial(attend, *shape, causal)


def row(dice):
    length = extent(dice, 16, 8192)
    return f"softmax {spell((2**26 // length, length))}", partial(softmax, 2**26 // length, length)


def drawn(make, count):
    dice = random.Random(0)
    return dict(make(dice) for _ in range(count))


SUITES = {"drawn": drawn(product, 40) | drawn(heads, 10) | drawn(row, 14)}
