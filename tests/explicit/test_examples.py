"""examples/explicit against NumPy, and the kernel of docs/reference/explicit.md."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.integers import integers
from support.reference import NARROW

bf16 = NARROW["bf16"].round


def normal(*shape):
    return bf16(np.random.default_rng(shape).standard_normal(shape)).astype(np.float32)


def softmax(x):
    weights = np.exp(x - np.maximum(x.max(-1, keepdims=True, initial=-np.inf), -1e30))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "size"),
    [(1, 1, 128), (127, 400, 128), (260, 260, 128), (200, 70, 64), (200, 385, 64), (3, 0, 64)],
)
def test_attention(run, examples, queries, keys, size, causal):
    q, k, v = normal(1, 2, queries, size), normal(1, 1, keys, size)[..., ::-1].copy(), normal(1, 1, keys, size)
    got = run(examples / "explicit/attention.tile", "o", {"D": size, "CAUSAL": causal}, q=q, k=k, v=v, scale=0.125)
    hidden = causal & (np.arange(keys) > np.arange(queries)[:, None] + keys - queries)
    weights = softmax(np.where(hidden, -np.inf, 0.125 * q.astype(np.float64) @ k.swapaxes(2, 3)))
    # The weights and the result are each rounded to bf16 once.
    assert (abs(got - weights @ v) <= 2 * 2.0**-8 * (weights @ abs(v))).all()


@pytest.mark.parametrize("shape", [(256, 256, 256), (300, 130, 200), (1, 513, 7), (5, 5, 0)])
def test_matmul(run_clusters, examples, shape):
    a, b = integers(shape[0], shape[2]), integers(shape[1], shape[2])[::-1].copy()
    assert_array_equal(run_clusters(examples / "explicit/matmul.tile", "c", a=a, b=b), bf16(a @ b.T))


@pytest.mark.parametrize("length", [1, 8193, 32768])
def test_softmax(run_clusters, examples, length):
    x = normal(3, length)
    x[1], x[2, : length // 2] = -np.inf, -np.inf
    assert_allclose(
        run_clusters(examples / "explicit/softmax.tile", x=x), softmax(x.astype(np.float64)), rtol=2**-8 + 1e-5
    )


def test_the_manuals_kernel(run, examples):
    page = (examples.parent / "docs/reference/explicit.md").read_text(encoding="utf-8")
    a, b = integers(130, 100), integers(260, 100)
    assert_array_equal(run(re.search(r"```tile\n(.*?)```", page, re.S)[1], "c", a=a, b=b), bf16(a @ b.T))
