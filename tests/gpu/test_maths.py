"""Each maths function against its bound in docs/reference/language.md, over its whole range and at special values."""

import math

import numpy as np
import pytest

# The type, whether fast_math is on, and the relative bound. Half as much again is allowed as absolute error.
MODES = {"f32": ("f32", False, 5e-6), "f64": ("f64", False, 1e-12), "fast_math": ("f32", True, 2e-3)}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gated(x, gate):
    return np.where(x == -np.inf, 0, x * gate)


# Every reference is good to a few units in float64's last place, or is negligible beside the absolute bound.
FUNCTIONS = {
    "sqrt(x)": lambda x, y: np.sqrt(x),
    "rsqrt(x)": lambda x, y: 1 / np.sqrt(x),
    "exp(x)": lambda x, y: np.exp(x),
    "exp2(x)": lambda x, y: np.exp2(x),
    "expm1(x)": lambda x, y: np.expm1(x),
    "log(x)": lambda x, y: np.log(x),
    "log2(x)": lambda x, y: np.log2(x),
    "log1p(x)": lambda x, y: np.log1p(x),
    "pow(x, y)": lambda x, y: np.power(x, y),
    "sin(x)": lambda x, y: np.sin(x),
    "cos(x)": lambda x, y: np.cos(x),
    "tan(x)": lambda x, y: np.tan(x),
    "atan2(x, y)": lambda x, y: np.arctan2(x, y),
    "sinh(x)": lambda x, y: np.sinh(x),
    "cosh(x)": lambda x, y: np.cosh(x),
    "fmin(x, y)": lambda x, y: np.fmin(x, y),
    "fmax(x, y)": lambda x, y: np.fmax(x, y),
    "tanh(x)": lambda x, y: np.tanh(x),
    "erf(x)": lambda x, y: np.vectorize(math.erf)(x),
    "erfc(x)": lambda x, y: np.vectorize(math.erfc)(x),
    "sigmoid(x)": lambda x, y: sigmoid(x),
    "softplus(x)": lambda x, y: np.logaddexp(x, 0),
    "silu(x)": lambda x, y: gated(x, sigmoid(x)),
    "gelu(x)": lambda x, y: gated(x, np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2),
    "gelu_tanh(x)": lambda x, y: gated(x, sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}

STORES = " ".join(f"r[{i}, n +: 128] = {call};" for i, call in enumerate(FUNCTIONS))
SOURCE = f"""
kernel functions<T = f32, FAST = false>(xs: T[N], ys: T[N], out r: T[{len(FUNCTIONS)}, N]) with fast_math = FAST {{
    grid n in 0..N by 128 {{
        let (x, y) = (xs[n +: 128], ys[n +: 128]);
        {STORES}
    }}
}}
"""


def arguments(dtype):
    """Returns x and y: every pair of special values, then random ones."""
    random, limits, count = np.random.default_rng(5), np.finfo(dtype), 512
    special = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 3, math.pi / 2, math.pi, limits.max, np.inf]
    special = np.array([*special, *(-float(value) for value in special), np.nan], dtype)
    magnitudes = [
        np.exp2(random.uniform(limits.minexp - limits.nmant, limits.maxexp, 2 * count)),  # the whole range
        np.exp2(random.uniform(-30, 20, count)),
        random.uniform(0, 1.2 * limits.maxexp, count),  # to where the exponentials overflow and vanish
        random.uniform(0, 8, 2 * count),
        1 + random.uniform(-1, 1, count) ** 9,  # where logarithms cancel
    ]
    x = np.concatenate(magnitudes)
    x *= random.choice([-1, 1], x.size)
    y = random.uniform(-1, 1, x.size) * random.choice([2, 30, 1000], x.size)
    y[::2] = y[::2].round()  # a negative x has whole powers only
    xs, ys = np.meshgrid(special, special)
    return np.append(xs, x).astype(dtype), np.append(ys, y).astype(dtype)


@pytest.mark.parametrize("mode", MODES)
def test_functions_keep_their_bound(device, mode):
    element, fast, bound = MODES[mode]
    x, y = arguments({"f32": np.float32, "f64": np.float64}[element])
    results = device.run(SOURCE, dict(xs=x, ys=y), "r", T=element, FAST=fast)

    faults = []
    for (call, function), got in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            want = function(x.astype("f8"), y.astype("f8"))
            right = np.isfinite(want) & (abs(got - want) <= bound * (abs(want) + 0.5))
            # The bound reaches past the type's range, so a result at its very edge may overflow.
            right |= np.isinf(got) & (got == (want * (1 + bound)).astype(x.dtype))
        right |= np.isnan(want) & np.isnan(got)
        if not right.all():
            cases = [f"x = {x[i]}, y = {y[i]}: {got[i]}, not {want[i]}" for i in np.flatnonzero(~right)]
            faults.append("\n    ".join([f"{call} is wrong {len(cases)} times", *cases[:2], *cases[2:][-2:]]))
    assert not faults, "\n".join(faults)
