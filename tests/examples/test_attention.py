"""The attention kernels against their mathematics in float64. Long sequences run only on the GPU."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.project import EXAMPLES
from support.reference import NARROW

BF16 = NARROW["bf16"]
BF16_ERROR = 2.0**-8  # of one rounding, relative
E4M3_ERROR = 2.0**-4
F32_ERROR = 2e-5  # of a few f32 sums and functions, relative to their terms
SPREAD = 2  # of the scaled scores: enough that each tile moves some row's maximum

SHORT_DEVICES = ["interpreter", "simulator-sm_90a", "simulator-sm_80", "gpu", "gpu-sm_80"]


def cases(short, long):
    """Parametrises `device` and `case`. Each case is a dict, and those in `long` run only on the GPU's own target."""

    def row(device, case):
        name = "-".join([device, *(f"{key}={value}".replace(" ", "") for key, value in case.items())])
        return pytest.param(device, case, id=name, marks=[pytest.mark.gpu] if "gpu" in device else [])

    rows = [row(device, case) for device in SHORT_DEVICES for case in short] + [row("gpu", case) for case in long]
    return pytest.mark.parametrize(("device", "case"), rows, indirect=["device"])


def knobs(case):
    return {name: value for name, value in case.items() if name.isupper()}


@pytest.fixture
def random():
    return np.random.default_rng(2024)


@pytest.fixture
def normal(random):
    """Makes float64 arrays of random bf16 values."""
    return lambda *shape: BF16.round(random.standard_normal(shape))


@dataclass
class Product:
    """A product whose left operand a kernel rounds to 16 bits, and the error that this and one last rounding allow."""

    value: np.ndarray
    bound: np.ndarray

    @staticmethod
    def of(weights, values, error=BF16_ERROR):
        """The terms' errors are independent, so they add as squares. Four times that is seven standard deviations."""
        value = weights @ values
        return Product(value, 4 * error * np.sqrt(weights**2 @ values**2) + BF16_ERROR * abs(value))

    def check(self, got, slack=0):
        assert got.shape == self.value.shape
        wrong = ~(abs(got - self.value) <= self.bound + slack)
        at = tuple(np.argwhere(wrong)[:1].flatten().tolist())
        assert not wrong.any(), f"{wrong.sum()} elements are wrong; {at} is {got[at]}, not {self.value[at]}"


def softmax(scores):
    """The weights and the log-sum-exp of each row. A row that is all -inf has no weight."""
    top = scores.max(-1, keepdims=True, initial=-1e300)
    weights = np.exp(scores - top)
    total = weights.sum(-1, keepdims=True)
    with np.errstate(divide="ignore"):
        return weights / np.maximum(total, 1), (top + np.log(total))[..., 0]


def for_each_query_head(x, q):
    """Repeats the key heads, which are the third axis from the end."""
    return x.repeat(q.shape[-3] // x.shape[-3], axis=-3)


def weigh(q, k, scale, causal=False, window=np.inf, cap=None):
    """The softmax of the scores of q[..., H, M, D] and k[..., HK, N, D]."""
    scores = scale * q @ for_each_query_head(k, q).swapaxes(-1, -2)
    m, n = scores.shape[-2:]
    age = np.arange(m)[:, None] + n - m - np.arange(n)
    seen = (age >= 0) & (age < window) if causal else True
    return softmax(np.where(seen, cap * np.tanh(scores / cap) if cap else scores, -np.inf))


def check_attention(o, lse, q, k, v, scale, score_error=0, **options):
    """`lse` may be None. `score_error` is that of a scaled score, absolute."""
    weights, want_lse = weigh(q, k, scale, **options)
    Product.of(weights, for_each_query_head(v, q), BF16_ERROR + score_error).check(o)
    if lse is not None:
        np.testing.assert_allclose(lse, want_lse, rtol=F32_ERROR, atol=F32_ERROR + score_error, equal_nan=False)


def random_heads(normal, batch=1, heads=(1, 1), lengths=(1, 1), D=128, **_):
    """`heads` and `lengths` give the queries' and then the keys'."""
    q, k, v = (normal(batch, heads[i], lengths[i], D) for i in (0, 1, 1))
    return dict(q=q, k=k, v=v, scale=SPREAD * D**-0.5)


# Under CAUSAL, more queries than keys leaves the first ones with nothing to see.
SHORT_SHAPES = [
    dict(lengths=(1, 1), CAUSAL=True),
    dict(lengths=(127, 127), heads=(2, 1), D=96),
    dict(lengths=(130, 261), CAUSAL=True),
    dict(lengths=(300, 100), D=64, CAUSAL=True),
    dict(lengths=(3, 131), batch=2, heads=(4, 2), D=80),
    dict(lengths=(70, 90), D=256, CAUSAL=True),
    dict(lengths=(70, 150), D=72),
    dict(lengths=(5, 0)),
]
LONG_SHAPES = [
    dict(lengths=(4092, 4092)),
    dict(lengths=(4092, 4092), D=64, CAUSAL=True),
    dict(lengths=(127, 4092), batch=2, heads=(4, 2), D=256, CAUSAL=True),
    dict(lengths=(260, 260), batch=9, heads=(16, 4), CAUSAL=True),  # several points for each multiprocessor
]


@cases(SHORT_SHAPES, LONG_SHAPES)
def test_forward(device, normal, case):
    arguments = random_heads(normal, **case)
    o, lse = device.run(EXAMPLES / "attention.tile", arguments, "o lse", LSE=True, **knobs(case))
    check_attention(o, lse, **arguments, causal=case.get("CAUSAL"))


@cases(
    [
        dict(lengths=(130, 261), CAUSAL=True),
        dict(lengths=(60, 150), heads=(2, 1), D=64),
        dict(lengths=(9, 140), D=256),
    ],
    [dict(lengths=(4092, 4092))],
)
def test_fp8(device, normal, case):
    arguments = random_heads(lambda *shape: NARROW["e4m3"].round(normal(*shape)), **case)
    o = device.run(EXAMPLES / "attention_fp8.tile", arguments | dict(v_scale=0.5), "o", **knobs(case))
    weights, _ = weigh(arguments["q"], arguments["k"], arguments["scale"], causal=case.get("CAUSAL"))
    Product.of(weights, 0.5 * for_each_query_head(arguments["v"], arguments["q"]), E4M3_ERROR).check(o)


def test_forward_with_scores_far_below_zero_beside_a_sequence_of_nan(device, normal):
    arguments = random_heads(normal, batch=2, lengths=(20, 140))
    q, k, v = (arguments[name] for name in "qkv")
    q[..., 0], k[..., 0] = 32, -32
    q[1] = k[1] = v[1] = np.nan
    o = device.run(EXAMPLES / "attention.tile", arguments, "o")
    check_attention(o[0], None, q[0], k[0], v[0], arguments["scale"])


@pytest.mark.parametrize(
    ("words", "message"),
    [(["HK=2", "scale=1"], "must divide the query heads"), (["HK=1", "scale=0"], "the scale must be positive")],
)
def test_forward_refuses(tilec, words, message):
    done = tilec("run", EXAMPLES / "attention.tile", "--device=cpu", "B=1", "H=3", "M=1", "N=1", *words, status=1)
    assert message in done.stderr


@cases(
    [
        dict(lengths=(140, 400), window=100, heads=(2, 1)),
        dict(lengths=(127, 60), window=2**31 - 1, D=64),
        dict(lengths=(9, 9), window=1, D=80),
        dict(lengths=(50, 200), window=129, CAPPED=False),
    ],
    [dict(lengths=(4092, 4092), window=1000)],
)
def test_window(device, normal, case):
    arguments = random_heads(normal, **case) | dict(window=case["window"])
    if case.get("CAPPED", True):
        arguments["cap"] = 3.0
    o, lse = device.run(EXAMPLES / "attention_window.tile", arguments, "o lse", LSE=True, **knobs(case))
    score_error = arguments.get("cap", 0) * 2**-11  # that of the hardware's tanh
    check_attention(o, lse, **arguments, causal=True, score_error=score_error)


@cases(
    [
        dict(queries=[1, 127, 0, 130, 4], keys=[1, 127, 9, 140, 0]),
        dict(queries=[200, 1, 40], keys=[70, 150, 40], heads=(2, 1), D=64, CAUSAL=True),
    ],
    [
        dict(queries=[4092, 1, 127], keys=[4092, 1, 127], CAUSAL=True),
        dict(queries=[1, 127, 300], keys=[4092, 127, 1], heads=(32, 8), D=96),
    ],
)
def test_varlen(device, normal, case):
    """A short sequence of NaN comes before and after each real one."""
    (h, hk), d = case.get("heads", (1, 1)), case.get("D", 128)
    q_starts, k_starts = (np.cumsum([0, 3, *(x for n in case[side] for x in (n, 3))]) for side in ("queries", "keys"))
    q, k, v = normal(q_starts[-1], h, d), normal(k_starts[-1], hk, d), normal(k_starts[-1], hk, d)
    spans = [(slice(*q_starts[b : b + 2]), slice(*k_starts[b : b + 2])) for b in range(len(q_starts) - 1)]
    for queries, keys in spans[::2]:
        q[queries] = k[keys] = v[keys] = np.nan

    scale = SPREAD * d**-0.5
    arguments = dict(q=q, k=k, v=v, q_starts=q_starts, k_starts=k_starts, longest=max(case["queries"]), scale=scale)
    o, lse = device.run(EXAMPLES / "attention_varlen.tile", arguments, "o lse", LSE=True, **knobs(case))
    o, q, k, v = (x.swapaxes(0, 1) for x in (o, q, k, v))
    for i, j in spans[1::2]:
        check_attention(o[:, i], lse[:, i], q[:, i], k[:, j], v[:, j], scale, causal=case.get("CAUSAL"))


@cases([dict(longest=70, CAUSAL=True), dict(longest=-1)], [])
def test_varlen_writes_every_row(device, normal, case):
    """`longest` is too small, and there are rows of NaN before the first sequence and after the last."""
    q_starts, k_starts, scale = np.array([3, 280, 290]), np.array([2, 40, 110]), SPREAD / 8
    q, k, v = normal(360, 1, 64), normal(120, 1, 64), normal(120, 1, 64)
    outside = np.r_[:3, 290:360]
    q[outside] = np.nan
    arguments = dict(q=q, k=k, v=v, q_starts=q_starts, k_starts=k_starts, longest=case["longest"], scale=scale)
    o, lse = device.run(EXAMPLES / "attention_varlen.tile", arguments, "o lse", LSE=True, **knobs(case))
    assert not o[outside].any() and (lse[:, outside] == -np.inf).all()
    o, q, k, v = (x.swapaxes(0, 1) for x in (o, q, k, v))
    for b in range(2):
        i, j = slice(*q_starts[b : b + 2]), slice(*k_starts[b : b + 2])
        check_attention(o[:, i], lse[:, i], q[:, i], k[:, j], v[:, j], scale, causal=case.get("CAUSAL"))


def gradients(q, k, v, scale, o, do, causal):
    """dq, dk and dv. A key head's gradient is one product over all of its queries."""

    def by_key_head(x):
        return x.reshape(*k.shape[:2], x.shape[1] // k.shape[1] * x.shape[2], x.shape[3])

    p, _ = weigh(q, k, scale, causal)
    ds = scale * p * (do @ for_each_query_head(v, q).swapaxes(2, 3) - (do * o).sum(3, keepdims=True))
    return [
        Product.of(ds, for_each_query_head(k, q)),
        Product.of(by_key_head(ds).swapaxes(2, 3), by_key_head(q)),
        Product.of(by_key_head(p).swapaxes(2, 3), by_key_head(do)),
    ]


def test_the_reference_gradients_are_the_slopes_of_the_forward_pass(normal):
    arguments = random_heads(normal, batch=2, heads=(4, 2), lengths=(9, 7), D=8)
    do = normal(2, 4, 9, 8)

    def forward(q, k, v, scale):
        return weigh(q, k, scale, causal=True)[0] @ for_each_query_head(v, q)

    for name, gradient in zip("qkv", gradients(**arguments, o=forward(**arguments), do=do, causal=True), strict=True):
        direction = normal(*arguments[name].shape)
        high, low = (forward(**arguments | {name: arguments[name] + step * direction}) for step in (1e-6, -1e-6))
        assert (do * (high - low)).sum() / 2e-6 == pytest.approx((gradient.value * direction).sum(), rel=1e-6)


def check_backward(device, arguments, do, **knobs):
    q, k, v, scale = arguments.values()
    weights, lse = weigh(q, k, scale, knobs.get("CAUSAL"))
    o = BF16.round(weights @ for_each_query_head(v, q))
    source = EXAMPLES / "attention_backward.tile"
    results = device.run(source, arguments | dict(o=o, lse=lse, do=do), "dq dk dv", **knobs)
    for got, want in zip(results, gradients(q, k, v, scale, o, do, knobs.get("CAUSAL")), strict=True):
        want.check(got, slack=F32_ERROR * SPREAD * max(1, abs(k).max(initial=0)))  # ds is a difference of f32 sums


@cases(SHORT_SHAPES, LONG_SHAPES)
def test_backward(device, normal, case):
    arguments = random_heads(normal, **case)
    check_backward(device, arguments, normal(*arguments["q"].shape), **knobs(case))


def test_backward_with_scores_far_below_zero(device, normal):
    """The score of a key past the end is 0, so its weight would overflow."""
    arguments = random_heads(normal, lengths=(20, 30))
    arguments["q"][..., 0], arguments["k"][..., 0] = 32, -32
    check_backward(device, arguments, normal(1, 1, 20, 128))


def paginate(random, page, *caches):
    """Each cache is a list of sequences. Returns a table, and each cache in shuffled pages with NaN in unused slots."""
    counts = [-(-len(sequence) // page) for sequence in caches[0]]
    free = iter(random.permutation(sum(counts) + 1))
    table = np.full((len(counts), max(counts) + 1), next(free))
    pools = [np.full((sum(counts) + 1, page, *cache[0].shape[1:]), np.nan) for cache in caches]
    for b, count in enumerate(counts):
        table[b, :count] = [next(free) for _ in range(count)]
        for pool, cache in zip(pools, caches, strict=True):
            index, slot = np.divmod(np.arange(len(cache[b])), page)
            pool[table[b, index], slot] = cache[b]
    return table, *pools


# MOST_SPLITS is lowered so that a split of a short sequence still has several tiles.
@cases(
    [
        dict(lengths=[1, 127, 0, 330], heads=(8, 2), MOST_SPLITS=2),
        dict(lengths=[170], heads=(20, 1), D=64, PAGE=16, WAVES=64),
        dict(lengths=[128, 200], heads=(2, 2), D=80, PAGE=128, MOST_SPLITS=1),
    ],
    [dict(lengths=[4092, 1, 127, 0, 8192], heads=(32, 8)), dict(lengths=[4092], heads=(8, 1), D=256, PAGE=256)],
)
def test_decode(device, random, normal, case):
    (h, hk), d, lengths = case["heads"], case.get("D", 128), np.array(case["lengths"])
    q, scale = normal(len(lengths), h, d), SPREAD * d**-0.5
    keys, values = ([normal(n, hk, d) for n in lengths] for _ in range(2))
    table, k, v = paginate(random, case.get("PAGE", 64), keys, values)
    arguments = dict(q=q, k=k, v=v, table=table, lengths=lengths, scale=scale)
    o = device.run(EXAMPLES / "attention_decode.tile", arguments, "o", **knobs(case))
    for b in range(len(lengths)):
        check_attention(o[b, :, None], None, q[b, :, None], keys[b].swapaxes(0, 1), values[b].swapaxes(0, 1), scale)


@cases(
    [
        dict(lengths=[1, 0, 130], heads=16, MOST_SPLITS=2),
        dict(lengths=[127], heads=40, PAGE=128, BM=32, BN=32, MOST_SPLITS=1),
    ],
    [dict(lengths=[4092, 1, 127, 0], heads=128), dict(lengths=[200, 70], repeats=75, heads=16)],
)
def test_mla(device, random, normal, case):
    lengths = np.tile(case["lengths"], case.get("repeats", 1))
    q, scale = normal(len(lengths), case["heads"], 576), SPREAD / 24
    rows = [normal(n, 576) for n in lengths]
    table, cache = paginate(random, case.get("PAGE", 64), rows)
    arguments = dict(q=q, cache=cache, table=table, lengths=lengths, scale=scale)
    o = device.run(EXAMPLES / "attention_mla.tile", arguments, "o", **knobs(case))
    for b in range(len(lengths)):
        check_attention(o[b, None], None, q[b, None], rows[b][None], rows[b][None, :, :512], scale)


@pytest.mark.parametrize(("name", "extents"), [("decode", ["HK=1", "-DD=64"]), ("mla", ["-DD=64", "-DBM=16"])])
def test_a_sequence_that_outgrows_its_table_gives_nan(tilec, name, extents):
    np.save(tilec.folder / "lengths.npy", [65, 64])
    np.save(tilec.folder / "table.npy", [[0], [0]])
    words = "run", EXAMPLES / f"attention_{name}.tile", *extents, "H=1", "PAGES=1", "scale=1"
    words += "lengths=lengths.npy", "table=table.npy"
    tilec(*words, "--device=sim", "--save=o=o.npy")
    o = np.load(tilec.folder / "o.npy")
    assert np.isnan(o[0]).all() and np.isfinite(o[1]).all()
    assert "longer than its row of the table" in tilec(*words, "--device=cpu", status=1).stderr
