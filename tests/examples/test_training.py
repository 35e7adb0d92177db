"""The kernels of docs/guide/training.md against their mathematics in float64."""

import numpy as np
import pytest
from support.reference import NARROW

BF16 = NARROW["bf16"]

# Each is relative to an element's size plus the root mean square of its tensor.
IN_F32 = 2e-5
ONE_ROUNDING = 2.0**-8
ROUNDED_BETWEEN_PRODUCTS = 2.0**-6


@pytest.fixture
def random():
    return np.random.default_rng(15)


@pytest.fixture
def normal(random):
    """Makes float64 arrays of random bf16 values."""
    return lambda *shape, scale=1: BF16.round(random.standard_normal(shape) * scale)


def assert_close(got, want, error):
    assert got.shape == want.shape and np.isfinite(want).all()
    np.testing.assert_allclose(got, want, rtol=error, atol=error * np.sqrt(np.mean(want**2)) if want.size else 0)


@pytest.mark.parametrize(("lengths", "elem"), [([2500, 0, 1, 1024, 77], "f32"), ([2048, 8], "bf16")], ids=str)
def test_adamw(device, examples, normal, lengths, elem):
    params, grads, means, roots = ([normal(length) for length in lengths] for _ in range(4))
    arguments = dict(params=params, grads=grads, means=means, variances=[each**2 for each in roots], step=np.array([3]))
    arguments |= dict(lr=0.25, beta1=0.875, beta2=0.96875, eps=0.125, weight_decay=0.5)
    results = device.run(examples / "adamw.tile", arguments, "params means variances", T=elem)
    for p, g, m, root, *got in zip(params, grads, means, roots, *results, strict=True):
        m, v = 0.875 * m + 0.125 * g, 0.96875 * root**2 + 0.03125 * g**2
        update = m / (1 - 0.875**3) / (np.sqrt(v / (1 - 0.96875**3)) + 0.125)
        assert_close(got[0], p * (1 - 0.25 * 0.5) - 0.25 * update, IN_F32 if elem == "f32" else ONE_ROUNDING)
        assert_close(got[1], m, IN_F32)
        assert_close(got[2], v, IN_F32)
