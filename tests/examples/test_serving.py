"""The kernels of docs/guide/serving.md against their mathematics in float64. Only a GPU runs the `large` shapes."""

import sys

import numpy as np
import pytest
from support.project import load_kernel
from support.reference import E2M1, NARROW

BF16, E4M3 = NARROW["bf16"], NARROW["e4m3"]

# Each is relative to an element's size plus the root mean square of its row.
ONE_ROUNDING = 2.0**-8
ROUNDED_BETWEEN_PRODUCTS = 2.0**-6


def large(*values):
    return pytest.param(*values, marks=pytest.mark.gpu, id="large-" + "-".join(map(str, values)))


@pytest.fixture
def device(device, request):
    if request.node.get_closest_marker("gpu") and device.kind != "gpu":
        pytest.skip("this shape is too large for anything but a GPU")
    return device


@pytest.fixture
def random():
    return np.random.default_rng(6)


@pytest.fixture
def normal(random):
    """Makes float64 arrays of random values that a narrow format holds."""
    return lambda *shape, scale=1, format=BF16: format.round(random.standard_normal(shape) * scale)


def assert_close(got, want, tolerance=ONE_ROUNDING):
    assert got.shape == want.shape
    size = abs(want) + np.sqrt(np.square(want).sum(-1, keepdims=True) / want.shape[-1])
    wrong = np.argwhere(~(abs(got - want) <= tolerance * size))
    assert not len(wrong), f"{len(wrong)} wrong; at {wrong[0]}, {got[tuple(wrong[0])]} for {want[tuple(wrong[0])]}"


def spread(scales, block, shape):
    """The scale of each element, from the scale of each block."""
    return scales.repeat(block[0], 0).repeat(block[1], 1)[: shape[0], : shape[1]]


def blocks_in(shape, block):
    return -(-shape[0] // block[0]), -(-shape[1] // block[1])


def gated(x, gate, up):
    gates = x @ gate.T
    return gates / (1 + np.exp(-gates)) * (x @ up.T)


@pytest.mark.parametrize(
    ("m", "n", "k", "knobs"),
    [
        (3, 136, 328, {}),
        (67, 35, 71, {}),  # two of the parts are empty
        (1, 520, 200, dict(BM=16, BN=48, SPLITS=2)),
        (20, 232, 136, dict(BM=128, BN=224, SPLITS=1)),
        (2, 8, 0, {}),
        large(16, 4104, 2056, dict(BM=16, BN=64, BK=128)),
    ],
    ids=str,
)
def test_matmul_split_k(device, examples, normal, m, n, k, knobs):
    a, b = normal(m, k), normal(n, k)
    assert_close(device.run(examples / "matmul_split_k.tile", dict(a=a, b=b), "c", **knobs), a @ b.T)


@pytest.mark.parametrize(("m", "n", "k"), [(130, 136, 272), (5, 67, 71), large(1000, 1032, 1040)])
def test_gated_matmul(device, examples, normal, m, n, k):
    a, gate, up = normal(m, k), normal(n, k, scale=k**-0.5), normal(n, k)
    assert_close(device.run(examples / "gated_matmul.tile", dict(a=a, gate=gate, up=up), "c"), gated(a, gate, up))


FP8_SHAPES = [(130, 136, 272), (5, 131, 135), large(1000, 1032, 1040)]


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("m", "n", "k"), FP8_SHAPES)
def test_matmul_fp8(device, examples, random, m, n, k, fast):
    """The elements are small integers, whose sums even FAST keeps exactly."""
    a, b = (random.integers(-4, 5, (rows, k)).astype(float) for rows in (m, n))
    arguments = dict(a=a, b=b, a_scale=np.array([0.3]), b_scale=np.array([7.0]))
    assert_close(device.run(examples / "matmul_fp8.tile", arguments, "c", "matmul_fp8", FAST=fast), 2.1 * a @ b.T)


@pytest.mark.parametrize(("order", "knobs"), [("C", {}), ("F", dict(BM=64, BN=64))], ids=str)
@pytest.mark.parametrize(("m", "n", "k"), FP8_SHAPES)
def test_matmul_fp8_blocks(device, examples, random, normal, m, n, k, order, knobs):
    a, b = normal(m, k, format=E4M3), normal(n, k, format=E4M3)
    a_scales = np.asarray(random.uniform(0.2, 2, blocks_in(a.shape, (1, 128))), "f4", order)
    b_scales = random.uniform(0.2, 2, blocks_in(b.shape, (128, 128))).astype("f4")
    arguments = dict(a=a, b=b, a_scales=a_scales, b_scales=b_scales)
    c = device.run(examples / "matmul_fp8.tile", arguments, "c", "matmul_fp8_blocks", **knobs)
    assert_close(c, a * spread(a_scales, (1, 128), a.shape) @ (b * spread(b_scales, (128, 128), b.shape)).T)


@pytest.mark.parametrize(("m", "k"), [(130, 272), (3, 135), large(1000, 4104)])
@pytest.mark.parametrize("kind", ["", "_rows", "_blocks"])
def test_quantize_fp8(device, examples, normal, kind, m, k):
    x = BF16.round(normal(m, k) * np.exp(2 * normal(m, 1)))
    x[:128, :128] = 0
    block = {"": x.shape, "_rows": (1, 128), "_blocks": (128, 128)}[kind]
    outputs = "q scales" if kind else "q scale"
    q, scales = device.run(examples / "quantize_fp8.tile", dict(x=x), outputs, f"quantize_fp8{kind}")

    largest = abs(x)
    for axis in 0, 1:
        largest = np.maximum.reduceat(largest, range(0, x.shape[axis], block[axis]), axis)
    scales = scales.reshape(largest.shape)
    np.testing.assert_allclose(scales, np.maximum(largest, 1e-30) / 448, rtol=1e-6)
    # The quotient is an f32, so beside a tie it may round either way.
    low, high = (E4M3.round(x / spread(scales, block, x.shape) * nudge) for nudge in (1 - 1e-6, 1 + 1e-6))
    assert ((q == low) | (q == high)).all()


@pytest.mark.parametrize(
    ("m", "n", "k", "knobs"),
    [
        (1, 136, 672, {}),
        (19, 35, 135, dict(ZERO_POINTS=True)),
        (70, 72, 256, dict(BM=64, BN=64, SPLITS=1, GROUP=64, ZERO_POINTS=True)),
        (9, 264, 352, dict(BM=8, BN=256, STEP=1, SPLITS=2)),
        large(16, 4104, 2048, {}),
    ],
    ids=str,
)
def test_matmul_w4a16(device, examples, random, normal, m, n, k, knobs):
    group = (1, knobs.get("GROUP", 128))
    a, scales = normal(m, k), np.asfortranarray(normal(*blocks_in((n, k), group)))
    packed = random.integers(0, 256, (n, (k + 1) // 2), np.uint8)
    arguments, zero = dict(a=a, packed=packed, scales=scales), 8
    if knobs.get("ZERO_POINTS"):
        arguments["zero_points"] = random.integers(0, 16, scales.shape, np.uint8)
        zero = spread(arguments["zero_points"], group, (n, k))
    q = np.stack([packed & 15, packed >> 4], -1).reshape(n, -1)[:, :k].astype(float)
    b = BF16.round((q - zero) * spread(scales, group, (n, k)))
    assert_close(device.run(examples / "matmul_w4a16.tile", arguments, "c", **knobs), a @ b.T)


@pytest.mark.parametrize(
    ("sizes", "n", "k", "knobs"),
    [
        ([0, 130, 1, 0, 128, 0], 40, 72, {}),
        ([1, 17, 33] * 7, 35, 21, dict(BM=16, BN=128)),  # every group wastes the most that it can
        ([0, 0], 8, 8, {}),
        ([9], 264, 8, {}),
        large([700, 0, 3, 256, 1000, 129], 1032, 520, {}),
    ],
    ids=str,
)
def test_grouped_matmul(device, examples, normal, sizes, n, k, knobs):
    ends = np.cumsum(sizes, dtype=np.int32)
    a, b, c = normal(ends[-1] + 2, k), normal(len(sizes), n, k), normal(ends[-1] + 2, n)
    got = device.run(examples / "grouped_matmul.tile", dict(a=a, b=b, ends=ends, c=c), "c", **knobs)
    for weights, size, end in zip(b, sizes, ends, strict=True):
        assert_close(got[end - size : end], a[end - size : end] @ weights.T)
    assert not got[-2:].any()


@pytest.mark.parametrize("ends", [[20, 5, 30], [-4, 9, 900]], ids=str)
def test_grouped_matmul_writes_every_row_for_any_ends(device, examples, normal, ends):
    a, b = normal(300, 8), normal(3, 520, 8)
    got = device.run(examples / "grouped_matmul.tile", dict(a=a, b=b, ends=np.int32(ends)), "c", BM=16)
    bounds = np.maximum.accumulate([0, *ends])
    for weights, start, end in zip(b, bounds[:-1], bounds[1:], strict=True):
        assert_close(got[start:end], a[start:end] @ weights.T)
    assert not got[bounds[-1] :].any()


def block_scaled(x, block=32, format=E2M1):
    """The elements, the scales, and what they stand for, by the OCP's rule."""
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % block)])
    largest = abs(padded).reshape(*x.shape[:-1], -1, block).max(-1)
    exponents = np.frexp(np.maximum(largest, 2.0**-200))[1] - np.frexp(format.largest)[1]
    scales = 2.0 ** np.maximum(exponents, -127)
    each = scales.repeat(block, -1)[..., : x.shape[-1]]
    q = format.round(x / each)
    return q, scales, q * each


@pytest.mark.parametrize("elem", ["e2m1", "e4m3"])
@pytest.mark.parametrize(("m", "k"), [(19, 576), (3, 70)])
def test_quantize_mx(device, examples, normal, m, k, elem):
    x = normal(m, k) * 2.0 ** np.linspace(-100, 120, m).round()[:, None]
    x[1, :32] = 0
    q, scales, _ = block_scaled(x, format=E2M1 if elem == "e2m1" else E4M3)
    x[0, 40], x[2, 50] = np.inf, np.nan
    scales[[0, 2], 1] = np.nan
    got = device.run(examples / "quantize_mx.tile", dict(x=x), "q scales", kernel="quantize_mx", Q=elem)
    finite = np.isfinite(spread(scales, (1, 32), x.shape))
    assert np.array_equal(got[1], scales, equal_nan=True) and np.array_equal(got[0][finite], q[finite])


@pytest.mark.parametrize(("m", "k"), [(19, 288), (3, 70)])
def test_quantize_nvfp4(device, examples, normal, m, k):
    x = normal(m, k, scale=1000)
    x[1, :16] = 0
    q, scales, overall = device.run(examples / "quantize_mx.tile", dict(x=x), "q scales overall", "quantize_nvfp4")
    step = spread(scales, (1, 16), x.shape) * overall
    assert scales.max() == 448 and scales[1, 0] == 0
    assert np.all(abs(q * step - x) <= 1.001 * step * np.where(abs(x) < 2 * step, 0.25, 1))


@pytest.mark.parametrize(
    ("m", "n", "k", "knobs"),
    [
        (3, 136, 1024, {}),
        (19, 35, 70, {}),
        (5, 72, 544, dict(S="e4m3")),
        (70, 72, 320, dict(W="e4m3")),
        large(16, 4104, 8192, {}),
        large(300, 1032, 2080, {}),
    ],
    ids=str,
)
def test_matmul_mxfp4(device, examples, normal, m, n, k, knobs):
    a = normal(m, k)
    w, scales, exact = block_scaled(normal(n, k), 16 if "S" in knobs else 32)
    assert_close(device.run(examples / "matmul_mxfp4.tile", dict(a=a, w=w, scales=scales), "c", **knobs), a @ exact.T)


@pytest.mark.parametrize(("m", "n", "k"), [(20, 136, 384), (3, 35, 44), large(1000, 1032, 1040)])
def test_matmul_sparse(device, examples, normal, m, n, k):
    a, w = normal(m, k), normal(n, k, format=E4M3)  # so coarse that there are ties
    w[0] = 0
    kept, positions = device.run(examples / "matmul_sparse.tile", dict(w=w), "kept positions", kernel="compress")
    fours = w.reshape(n, -1, 4)
    np.put_along_axis(fours, np.argsort(-abs(fours), kind="stable")[..., 2:], 0, -1)
    arguments = dict(a=a, kept=kept, positions=positions)
    assert_close(device.run(examples / "matmul_sparse.tile", arguments, "c", kernel="matmul_sparse"), a @ w.T)


@pytest.fixture
def layer(normal):
    """Makes the tokens and the experts' weights."""

    def make(s, e, h, i):
        return dict(x=normal(s, h), gate_up=normal(e, 2, i, h, scale=h**-0.5), down=normal(e, h, i))

    return make


def mixture(x, gate_up, down, ids, weights):
    y = np.zeros_like(x)
    for e in range(len(down)):
        tokens, places = np.nonzero(ids == e)
        np.add.at(y, tokens, weights[tokens, places, None] * (gated(x[tokens], *gate_up[e]) @ down[e].T))
    return y


def route(logits, top, renormalize=True):
    ids = np.argsort(-logits, kind="stable")[:, :top]
    chances = np.exp(logits - logits.max(1, keepdims=True, initial=-np.inf))
    weights = np.take_along_axis(chances, ids, 1)
    return ids, weights / (weights if renormalize else chances).sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("s", "e", "h", "i", "knobs"),
    [
        (37, 4, 72, 136, dict(TOP=2, COUNTED=2)),  # the counts take two steps
        (18, 11, 35, 21, dict(TOP=3, RENORMALIZE=False, BM=16, BI=32, BH=64, CHUNK=4)),
        (0, 4, 8, 8, dict(TOP=2)),
        large(4200, 128, 136, 200, dict(TOP=8)),
        large(64, 8, 1032, 520, dict(TOP=2, BM=32)),
    ],
    ids=str,
)
def test_moe(device, examples, layer, normal, s, e, h, i, knobs):
    tensors, logits = layer(s, e, h, i), normal(s, e, format=E4M3)  # so coarse that there are ties
    logits[:, 1] = -np.inf
    y = device.run(examples / "moe.tile", tensors | dict(logits=logits), "y", **knobs)
    ids, weights = route(logits, knobs["TOP"], knobs.get("RENORMALIZE", True))
    assert_close(y, mixture(**tensors, ids=ids, weights=weights), ROUNDED_BETWEEN_PRODUCTS)


@pytest.mark.parametrize(("s", "e", "h", "i"), [(9, 3, 288, 96), (18, 4, 38, 22), large(64, 8, 1024, 544)])
def test_moe_mxfp4(device, examples, layer, normal, s, e, h, i):
    tensors, arguments = layer(s, e, h, i), dict(logits=normal(s, e))
    for name in "gate_up", "down":
        arguments[name], arguments[f"{name}_scales"], tensors[name] = block_scaled(tensors[name])
    y = device.run(examples / "moe_mxfp4.tile", arguments | dict(x=tensors["x"]), "y")
    ids, weights = route(arguments["logits"], 2)
    assert_close(y, mixture(**tensors, ids=ids, weights=weights), ROUNDED_BETWEEN_PRODUCTS)


@pytest.mark.parametrize(
    "choices", [[2], [0, 4, -1, 5, -(2**31), 2**31 - 1], [-1]], ids=["one expert", "some sentinels", "only sentinels"]
)
def test_moe_with_given_routes(device, examples, layer, random, choices):
    tensors, ids = layer(41, 5, 40, 24), random.choice(choices, (41, 2)).astype(np.int32)
    weights = np.where((ids >= 0) & (ids < 5), random.uniform(0.5, 1, ids.shape), np.nan)
    arguments = tensors | dict(ids=ids, weights=weights)
    y = device.run(examples / "moe.tile", arguments, "y", ROUTED=True, BM=64, BI=64, BH=128)
    assert_close(y, mixture(**arguments), ROUNDED_BETWEEN_PRODUCTS)


@pytest.mark.gpu
def test_moe_replays_in_a_graph_with_new_routes(monkeypatch, layer, normal):
    monkeypatch.delenv("TILEC_CUDA_DRIVER", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path])
    torch = pytest.importorskip("torch")
    moe, tensors = load_kernel("moe", ["moe.tile", "TOP=4"]), layer(300, 16, 264, 136)
    arguments = {name: torch.tensor(value, device="cuda").bfloat16() for name, value in tensors.items()}
    arguments["logits"] = torch.zeros(300, 16, device="cuda")
    moe(**arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = moe(**arguments)

    for logits in normal(300, 16), normal(300, 16) + 9 * normal(16):
        arguments["logits"].copy_(torch.tensor(logits))
        graph.replay()
        ids, weights = route(logits, 4)
        assert_close(y.double().cpu().numpy(), mixture(**tensors, ids=ids, weights=weights), ROUNDED_BETWEEN_PRODUCTS)
        assert torch.equal(y, moe(**arguments))


def recurrence(q, k, v, log_decay, scale, state):
    """One token at a time. Returns the outputs and the last state."""
    o = np.empty_like(v)
    for t in range(q.shape[1]):
        state = np.exp(log_decay[:, t, :, None, None]) * state + k[:, t, :, :, None] * v[:, t, :, None, :]
        o[:, t] = scale * np.einsum("bhk,bhkv->bhv", q[:, t], state)
    return o, state


@pytest.mark.parametrize(
    ("b", "s", "h", "dk", "dv"), [(1, 135, 2, 64, 72), (2, 3, 1, 20, 35), large(2, 1000, 4, 128, 128)]
)
def test_linear_attention(device, examples, random, normal, b, s, h, dk, dv):
    log_decay = -random.exponential(0.02, (b, s, h))
    log_decay[0, s // 2, 0] = -np.inf  # a new sequence begins
    arguments = dict(q=normal(b, s, h, dk), k=normal(b, s, h, dk), v=normal(b, s, h, dv), log_decay=log_decay)
    arguments |= dict(scale=0.25, state=normal(b, h, dk, dv))
    got = device.run(examples / "linear_attention.tile", arguments, "o state")
    for result, want in zip(got, recurrence(**arguments), strict=True):
        assert_close(result, want, ROUNDED_BETWEEN_PRODUCTS)
