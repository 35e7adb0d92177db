"""What tests compare with: the narrow float formats and Philox, written from their definitions in NumPy."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int
    largest: float
    has_infinity: bool = True
    saturates: bool = False

    @property
    def bits(self):
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def least_exponent(self):
        return 2 - 2 ** (self.exponent_bits - 1)

    def values(self):
        """The value of every bit pattern, in their order."""
        exponent, fraction = np.divmod(np.arange(2 ** (self.bits - 1)), 2**self.fraction_bits)
        significand = (exponent > 0) + fraction / 2**self.fraction_bits
        values = np.ldexp(significand, np.maximum(exponent - 1, 0) + self.least_exponent)
        special = np.where(self.has_infinity & (fraction == 0), np.inf, np.nan)
        values = np.where(values > self.largest, special, values)
        return np.concatenate([values, -values])

    def round(self, x):
        """`x` converted to this format, as float64."""
        x = np.asarray(x, np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            step = np.maximum(np.frexp(x)[1] - 1, self.least_exponent) - self.fraction_bits
            nearest = np.ldexp(np.rint(np.ldexp(x, -step)), step)
        limit = np.where((not self.saturates) | (self.has_infinity & np.isinf(x)), np.inf, self.largest)
        return np.where(abs(nearest) > self.largest, np.copysign(limit, x), nearest)


NARROW = {
    "f16": Format(5, 10, 65504),
    "bf16": Format(8, 7, 255 * 2.0**120),
    "e4m3": Format(4, 3, 448, has_infinity=False, saturates=True),
    "e5m2": Format(5, 2, 57344, saturates=True),
}
E2M1 = Format(2, 1, 6, has_infinity=False, saturates=True)


def philox4x32(counter, key):
    """Philox4x32-10 (Salmon et al., 2011) of four counter words and two key words, each a number or an array."""
    low, half = np.uint64(0xFFFFFFFF), np.uint64(32)
    c0, c1, c2, c3 = (np.asarray(word, np.uint64) for word in counter)
    for i in range(10):
        k0, k1 = np.uint64(key[0] + i * 0x9E3779B9) & low, np.uint64(key[1] + i * 0xBB67AE85) & low
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (p1 >> half) ^ c1 ^ k0, p1 & low, (p0 >> half) ^ c3 ^ k1, p0 & low
    return np.array([c0, c1, c2, c3], np.uint32)


def philox(seed, offsets):
    """The language's `philox`."""
    high, low = np.divmod(np.asarray(offsets, np.uint64), np.uint64(2**32))
    return philox4x32((low, high, 0, 0), (seed % 2**32, seed >> 32))


def uniform(seed, offsets):
    """The language's `uniform`."""
    return (philox(seed, offsets)[0] >> 8) / 2**24
