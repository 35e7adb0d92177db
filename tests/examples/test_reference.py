"""Each example against its mathematics in float64, at shapes that are no multiple of its tiles."""

import numpy as np
import pytest
from support.reference import NARROW, uniform

BF16 = NARROW["bf16"]
BF16_ERROR = 2.0**-8  # of one rounding, relative
F32_ERROR = 2e-5  # of a few f32 sums and functions, relative to their terms

# One element, less than a tile, an odd pitch, 16-byte rows, and a vocabulary, which takes a cluster where there is one.
ROW_SHAPES = [(2, 1), (5, 300), (4, 1031), (3, 4104), (3, 50257)]


@pytest.fixture
def random():
    return np.random.default_rng(2024)


@pytest.fixture
def normal(random):
    """Makes float64 arrays of random bf16 values."""
    return lambda *shape, scale=1: BF16.round(random.standard_normal(shape) * scale)


def assert_close(got, want, rounding=BF16_ERROR, terms=0):
    """`terms` is the size of what was added up to give `want`, where it may cancel."""
    assert got.shape == want.shape
    assert np.isfinite(want).all()
    np.testing.assert_allclose(got, want, rtol=rounding + F32_ERROR, atol=F32_ERROR * terms)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("n", [0, 1, 4096, 5003])
def test_vector_add(device, examples, normal, n):
    x, y = normal(n).astype("f4"), normal(n, scale=1e3).astype("f4")
    np.testing.assert_array_equal(device.run(examples / "vector_add.tile", dict(x=x, y=y), "z"), x + y)


@pytest.mark.parametrize("shape", [(1, 70), (131, 67), (136, 200)], ids=str)
def test_transpose(device, examples, normal, shape):
    x = normal(*shape)
    np.testing.assert_array_equal(device.run(examples / "transpose.tile", dict(x=x), "y"), x.T)


@pytest.mark.parametrize("shape", ROW_SHAPES, ids=str)
def test_softmax(device, examples, normal, shape):
    x = normal(*shape, scale=3)
    x[0] = BF16.round(x[0] - 200)  # far below any finite padding
    x[1, 1::3] = -np.inf
    assert_close(device.run(examples / "softmax.tile", dict(x=x), "y"), softmax(x))


def test_softmax_of_a_masked_row_is_zero(device, examples):
    assert not device.run(examples / "softmax.tile", dict(x=np.full((2, 40), -np.inf)), "y").any()


def test_a_row_longer_than_its_tile_is_refused(tilec, examples):
    done = tilec("run", examples / "softmax.tile", "--device=cpu", "-D", "BN=1024", "M=1", "N=1025", status=1)
    assert "a row must fit in one tile" in done.stderr


def rmsnorm(x, weight, eps):
    return x / np.sqrt((x * x).mean(1, keepdims=True) + eps) * weight


@pytest.mark.parametrize("shape", ROW_SHAPES, ids=str)
def test_rmsnorm(device, examples, normal, shape):
    arguments = dict(x=normal(*shape), weight=normal(shape[1]), eps=0.125)
    assert_close(device.run(examples / "rmsnorm.tile", arguments, "y", RESIDUAL=False), rmsnorm(**arguments))


@pytest.mark.parametrize("shape", ROW_SHAPES[2:4], ids=str)
def test_rmsnorm_with_residual(device, examples, normal, shape):
    x, residual, weight = normal(*shape), normal(*shape), normal(shape[1])
    arguments = dict(x=x, residual=residual, weight=weight, eps=0.125)
    y, total = device.run(examples / "rmsnorm.tile", arguments, "y residual")
    np.testing.assert_array_equal(total, BF16.round(x + residual))
    assert_close(y, rmsnorm(BF16.round(x + residual), weight, 0.125))


def statistics(x, eps):
    return x.mean(1, keepdims=True), (x.var(1, keepdims=True) + eps) ** -0.5


@pytest.mark.parametrize("shape", ROW_SHAPES[:4], ids=str)
def test_layernorm(device, examples, normal, shape):
    x, weight, bias = BF16.round(normal(*shape) + 3), normal(shape[1]), normal(shape[1])
    arguments = dict(x=x, weight=weight, bias=bias, eps=0.125)
    got_y, got_mean, got_rstd = device.run(examples / "layernorm.tile", arguments, "y mean rstd", kernel="layernorm")
    mean, rstd = statistics(x, 0.125)
    assert_close(got_y, (x - mean) * rstd * weight + bias, terms=3)
    assert_close(got_mean, mean[:, 0], rounding=0)
    assert_close(got_rstd, rstd[:, 0], rounding=0)


@pytest.mark.parametrize(("shape", "groups"), [((0, 40), 4), ((11, 301), 4), ((5, 1032), 256)], ids=str)
def test_layernorm_backward(device, examples, normal, shape, groups):
    dy, x, weight = normal(*shape), BF16.round(normal(*shape) + 3), normal(shape[1])
    mean, rstd = statistics(x, 0.125)
    arguments = dict(dy=dy, x=x, weight=weight, mean=mean[:, 0], rstd=rstd[:, 0])
    dx, dweight, dbias = device.run(
        examples / "layernorm.tile", arguments, "dx dweight dbias", kernel="layernorm_backward", GROUPS=groups
    )

    # Central differences of the forward pass, one column at a time: a row's output depends on no other row.
    def loss(x):
        mean, rstd = statistics(x, 0.125)
        return (dy * (x - mean) * rstd * weight).sum(1)

    slopes = [(loss(x + step) - loss(x - step)) / 2e-4 for step in 1e-4 * np.eye(shape[1])]
    assert_close(dx, np.stack(slopes, axis=1), terms=1)
    assert_close(dweight, (dy * (x - mean) * rstd).sum(0), rounding=0, terms=3)
    assert_close(dbias, dy.sum(0), rounding=0, terms=3)


@pytest.mark.parametrize("gradient", [False, True], ids=["loss", "gradient"])
@pytest.mark.parametrize("classes", [1, 1031, 4104, 50257])
def test_cross_entropy(device, examples, normal, classes, gradient):
    logits, labels = normal(5, classes, scale=3), np.array([0, -100, classes - 1, classes, classes // 3])
    counts = (labels >= 0) & (labels < classes)
    chances, chosen = softmax(logits), np.arange(classes) == labels[:, None]
    logits[~counts] = np.nan  # an ignored row may hold anything

    source, arguments = examples / "cross_entropy.tile", dict(logits=logits, labels=labels)
    if gradient:
        loss, dlogits = device.run(source, arguments | dict(scale=0.25), "loss dlogits")
        assert_close(dlogits, 0.25 * (chances - chosen) * counts[:, None])
    else:
        loss = device.run(source, arguments, "loss", GRADIENT=False)
    assert_close(loss, -(np.log(chances) * chosen).sum(1), rounding=0)


@pytest.mark.parametrize("shape", [(3, 19, 128), (5, 3, 80)], ids=str)
def test_rope(device, examples, random, normal, shape):
    x, half = normal(*shape), shape[2] // 2
    positions = random.integers(50, size=shape[0])
    angles = np.arange(50)[:, None] * 10000 ** (-np.arange(half) / half)
    arguments = dict(x=x, positions=positions, cosines=np.cos(angles), sines=np.sin(angles))
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles[positions, None])
    assert_close(device.run(examples / "rope.tile", arguments, "y"), np.dstack([turned.real, turned.imag]), terms=1)


def test_rope_of_a_position_outside_the_tables(device, examples):
    y = device.run(examples / "rope.tile", dict(positions=np.array([4, 5, -1]), H=1, P=5), "y")
    assert np.isfinite(y[0]).all() and np.isnan(y[1:]).all()


@pytest.mark.parametrize("shape", [(3, 301), (2, 2056)], ids=str)
def test_swiglu(device, examples, normal, shape):
    gate, up = normal(*shape, scale=4), normal(*shape)
    y = device.run(examples / "swiglu.tile", dict(gate=gate, up=up), "y")
    assert_close(y, gate / (1 + np.exp(-gate)) * up, terms=1)


@pytest.mark.parametrize(("n", "p"), [(3001, 0.3), (1032, 0.0), (10, 1.0)])
def test_dropout(device, examples, normal, n, p):
    x, seed = normal(n), 0x0123456789ABCDEF
    stays = uniform(seed, np.arange(n)) >= np.float32(p)
    want = np.divide(x, 1 - p, out=np.zeros(n), where=stays)
    assert_close(device.run(examples / "dropout.tile", dict(x=x, p=p, seed=seed), "y"), want)


def sample(logits, temperature, top_k, top_p, draw):
    ranked = np.argsort(-logits, kind="stable")[:top_k]
    running = softmax(logits[ranked] / temperature).cumsum()
    running = running[: np.searchsorted(running, top_p, side="right") + 1]
    return ranked[np.searchsorted(running, draw * running[-1], side="right")]


@pytest.mark.parametrize(
    ("shape", "top_k", "top_p", "knobs"),
    [
        pytest.param((12, 701), 11, 0.8, dict(K=16, BV=64), id="several-merges"),
        pytest.param((6, 5), 16, 1.0, dict(K=16, BV=64), id="few-tokens"),
        pytest.param((6, 100), 16, 0.0, dict(K=16, BV=64), id="greedy"),
        pytest.param((2, 1100), 50, 0.9, {}, id="default-knobs"),
    ],
)
def test_sample(device, examples, normal, shape, top_k, top_p, knobs):
    logits, options = normal(*shape, scale=2), dict(temperature=1.5, top_k=top_k, top_p=top_p)
    logits[:, 1::4] = -np.inf
    tokens = device.run(examples / "sample.tile", dict(logits=logits, seed=7, **options), "tokens", **knobs)
    draws = uniform(7, np.arange(shape[0]))
    assert list(tokens) == [sample(row, draw=draw, **options) for row, draw in zip(logits, draws, strict=True)]


# M, N, K: rows in whole 16 bytes, and odd ones.
PRODUCT_SHAPES = [(130, 264, 136), (33, 67, 71)]


@pytest.mark.parametrize(("m", "n", "k"), PRODUCT_SHAPES)
def test_matmul(device, examples, normal, m, n, k):
    a, b = normal(m, k), normal(n, k)
    assert_close(device.run(examples / "matmul.tile", dict(a=a, b=b), "c"), a @ b.T, terms=k**0.5)


@pytest.mark.parametrize(("m", "n", "k"), PRODUCT_SHAPES)
def test_matmul_bias_relu(device, examples, normal, m, n, k):
    a, b, bias = normal(m, k), normal(n, k), normal(n, scale=5)
    c = device.run(examples / "matmul_bias_relu.tile", dict(a=a, b=b, bias=bias), "c")
    assert_close(c, np.maximum(a @ b.T + bias, 0), terms=k**0.5)


@pytest.mark.parametrize(("m", "n", "k"), [(130, 72, 136), (33, 67, 71)])
def test_batched_matmul(device, examples, normal, m, n, k):
    a, b = normal(3, m, k), normal(3, k, n)
    assert_close(device.run(examples / "batched_matmul.tile", dict(a=a, b=b), "c"), a @ b, terms=k**0.5)


@pytest.mark.parametrize(("shape", "count"), [((1, 3, 66, 72), 24), ((2, 2, 5, 3), 131)], ids=str)
def test_conv3x3(device, examples, normal, shape, count):
    x, filters = normal(*shape), normal(count, 3, 3, shape[3])
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    y = device.run(examples / "conv3x3.tile", dict(x=x, filters=filters), "y")
    assert_close(y, np.einsum("bhwcij,fijc->bhwf", windows, filters), terms=filters[0].size ** 0.5)
