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


@pytest.mark.parametrize("shape", [(2, 6, 35), (1, 3, 4200), (1, 903, 8)], ids=str)
def test_group_norm(device, examples, normal, shape):
    """The mean is so far from 0 that a sum of squares would lose the variance."""
    x, weight, bias = normal(*shape) + 1000 + np.arange(shape[1])[:, None] % 3, normal(shape[1]), normal(shape[1])
    x = x.astype("f4").astype("f8")
    arguments = dict(x=x, weight=weight, bias=bias, eps=0.125)
    y, mean, rstd = device.run(examples / "group_norm.tile", arguments, "y mean rstd", T="f32", G=3)
    groups = x.reshape(shape[0], 3, -1)
    assert_close(mean, groups.mean(2), 1e-6)
    assert_close(rstd, (groups.var(2) + 0.125) ** -0.5, 1e-4)
    normalised = ((groups - mean[..., None]) * rstd[..., None]).reshape(shape)
    assert_close(y, normalised * weight[:, None] + bias[:, None], IN_F32)


def delta_rule(q, k, v, log_decay, beta, scale, state):
    o = np.zeros_like(v)
    for t in range(q.shape[1]):
        state = state * np.exp(log_decay[:, t, :, None, None])
        errors = v[:, t] - np.einsum("bhk,bhkv->bhv", k[:, t], state)
        state = state + np.einsum("bhk,bh,bhv->bhkv", k[:, t], beta[:, t], errors)
        o[:, t] = scale * np.einsum("bhk,bhkv->bhv", q[:, t], state)
    return o, state


@pytest.mark.parametrize(("shape", "likeness"), [((2, 70, 1, 128), 0), ((1, 130, 2, 64), 3)], ids=["apart", "alike"])
def test_gated_delta_rule(device, examples, random, normal, shape, likeness):
    b, s, h, dk = shape
    k = normal(*shape) + likeness * normal(dk)
    log_decay = -random.exponential(0.02, (b, s, h))
    log_decay[0, s // 2, 0] = -np.inf  # a new sequence begins
    arguments = dict(
        q=normal(*shape), k=BF16.round(k / np.linalg.norm(k, axis=3, keepdims=True)), v=normal(b, s, h, 72)
    )
    arguments |= dict(
        log_decay=log_decay, beta=random.uniform(0.5, 1, (b, s, h)), scale=0.25, state=normal(b, h, dk, 72)
    )
    got = device.run(examples / "gated_delta_rule.tile", arguments, "o state")
    for result, want in zip(got, delta_rule(**arguments), strict=True):
        assert_close(result, want, 2 * ROUNDED_BETWEEN_PRODUCTS)


@pytest.mark.parametrize(("m", "v", "k"), [(130, 601, 72), (5, 3, 33)])
def test_linear_cross_entropy_and_its_gradients(device, examples, random, normal, m, v, k):
    x, w, labels, dloss = normal(m, k), normal(v, k, scale=0.5), random.integers(0, v, m), normal(m)
    labels[:3] = -100, v, v - 1
    counts, logits = (labels >= 0) & (labels < v), x @ w.T
    lse, chosen = np.logaddexp.reduce(logits, 1), labels[:, None] == np.arange(v)
    source, arguments = examples / "linear_cross_entropy.tile", dict(x=x, w=w, labels=labels)
    got = device.run(source, arguments, "loss lse", "linear_cross_entropy")
    assert_close(got[0], counts * (lse - (logits * chosen).sum(1)), IN_F32)
    assert_close(got[1], lse, IN_F32)

    arguments |= dict(dloss=dloss, lse=lse)
    dx, dw = device.run(source, arguments, "dx dw", "linear_cross_entropy_backward", CHUNK=256)
    dlogits = (np.exp(logits - lse[:, None]) - chosen) * (counts * dloss)[:, None]
    assert_close(dx, dlogits @ w, ROUNDED_BETWEEN_PRODUCTS)
    assert_close(dw, dlogits.T @ x, ROUNDED_BETWEEN_PRODUCTS)
