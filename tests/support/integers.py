"""Small integers, whose sums and products are exact in every float type that the tests use."""

import numpy as np


def integers(*shape, dtype=np.float32):
    """The same array for the same shape."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def padded(x, *multiples):
    """`x` with zeros after each axis, up to a multiple."""
    return np.pad(x, [(0, -length % multiple) for length, multiple in zip(x.shape, multiples, strict=True)])
