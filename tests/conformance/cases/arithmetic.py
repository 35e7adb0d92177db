"""Integer and float rules, conversions, literals and element functions."""

import itertools
import math

import numpy as np
from conformance.kit import Bits, Case, Close, array, dtype, ints, magnitudes, normal, rounded, wrap

INF, NAN = math.inf, math.nan


def table(params, result, formulas, width=64, options=""):
    """A kernel that loads each 1-D parameter and stores one row of `y` per formula."""
    signature = "".join(f"{name}s: {element}[N], " for name, element in params.items())
    loads = "".join(f"        let {name} = {name}s[i +: {width}];\n" for name in params)
    rows = "".join(f"        y[{row}, i +: {width}] = {formula};\n" for row, formula in enumerate(formulas))
    head = f"kernel table({signature}out y: {result}[{len(formulas)}, N]) {options}"
    return f"{head} {{\n    grid i in 0..N by {width} {{\n{loads}{rows}    }}\n}}\n"


def integer_rules(element, bits):
    return {
        "a + b": lambda a, b: a + b,
        "a - b": lambda a, b: a - b,
        "a * b": lambda a, b: a * b,
        "a / b": lambda a, b: a // b if b else 0,
        "a % b": lambda a, b: a % b if b else 0,
        "a / 8 + a % 8 * 3 + a / 7": lambda a, b: a // 8 + a % 8 * 3 + a // 7,
        "cdiv(a, maximum(b, 1))": lambda a, b: -(-a // max(b, 1)),
        "a << b": lambda a, b: a << b if 0 <= b < bits else 0,
        "a >> b": lambda a, b: a >> (b if 0 <= b < bits else bits),
        "a & b | ~a ^ b": lambda a, b: a & b | ~a ^ b,
        "-a": lambda a, b: -a,
        "abs(a)": lambda a, b: abs(a),
        "mulhi(a, b)": lambda a, b: a * b >> bits,
        "popcount(a)": lambda a, b: (a % 2**bits).bit_count(),
        "clz(a)": lambda a, b: bits - (a % 2**bits).bit_length(),
        "popcount(a % 8 - 4) + clz(b % 8)": lambda a, b: (
            ((a % 8 - 4) % 2**bits).bit_count() + bits - (b % 8).bit_length()
        ),
        "minimum(a, b)": min,
        "clamp(a, 2, 36)": lambda a, b: min(max(a, 2), 36),
        f"{element}(a < b) + 2 * {element}(a >= b) + 4 * {element}(a != b)": lambda a, b: 1 + (a >= b) + 4 * (a != b),
    }


def case_integers():
    for element in "i8", "u16", "i32", "u32", "i64", "u64":
        bits, info = int(element[1:]), np.iinfo(dtype(element))
        edges = {0, 1, 2, 5, 7, 36, bits - 1, bits, bits + 1, info.max // 3, info.max - 1, info.max}
        pairs = list(itertools.product(sorted(edges | {info.min} | {-v for v in edges if info.min}), repeat=2))
        rules = integer_rules(element, bits)
        a, b = array(pairs, element).T.copy()
        y = wrap([[rule(*pair) for pair in pairs] for rule in rules.values()], element)
        yield Case(table(dict(a=element, b=element), element, rules), {"as": a, "bs": b}, dict(y=y), element)


def case_division_is_the_same_at_every_time():
    source = """
fn three(a, b) { return (cdiv(a, b), a / b, a % b); }
fn put(y, row, a, b) {
    let (up, down, rest) = three(a, b);
    y[row, 0, :] = up; y[row, 1, :] = down; y[row, 2, :] = rest;
}
kernel division(a: i64, b: i64, out y: i64[6, 3, 4]) {
    let outside = a / b;
    grid _ in 0..1 {
        put(y, 0, -36, 5);
        put(y, 1, a, b);
        put(y, 2, full([4], a, i64), b);
        put(y, 3, 36, -5);
        put(y, 4, -a, -5);
        y[5, 0, :] = outside; y[5, 1, :] = 7 / 0; y[5, 2, :] = 7 % 0;
    }
}"""
    y = array([[-7, -8, 4]] * 3 + [[-7, -8, -4]] * 2 + [[-8, 0, 0]], "i64")
    yield Case(source, dict(a=-36, b=5), dict(y=np.repeat(y[..., None], 4, 2)))


def case_widening_and_literals():
    params = dict(b="i8", u="u8", s="i16", w="i32", h="f16", f="f32")
    values = dict(b=100, u=200, s=30000, w=2**24 + 1, h=2048, f=1)
    rules = {
        "b + 100": -56, "b + -128": -28, "u + 100": 44, "b + s": 30100, "u * s": -29312, "s + w": 2**24 + 30001,
        "h + 1": 2048, "h + f": 2049, "h + (b - 99)": 2048, "w + 0.0": 2**24, "w * f": 2**24, "b * 0.5": 50,
        "w * 256": 256, "i64(w) * 256": 2**32 + 256, "u8(s)": 48, "i8(u)": -56, "u32(-b)": 2**32 - 100,
        "i32(bool(u))": 1, "f64(f) * 0.1": 0.1, "f * 0.1": np.float32(0.1), "h + (0.75 + 0.75)": 2050,
    }  # fmt: skip
    args = {f"{name}s": array([v] * 3, params[name]) for name, v in values.items()}
    yield Case(
        table(params, "f64", [f"f64({r})" for r in rules]),
        args,
        dict(y=array([[v] * 3 for v in rules.values()], "f64")),
    )


def case_lone_literals_and_type_facts():
    source = """
kernel facts(out i: i64[8], out f: f64[6]) {
    grid p in 0..1 {
        var n = 0x7fff_ffff;
        var x = 0.1;
        n += 1;
        i[0] = n; i[1] = p + (1 << 40); i[2] = bf16.bits; i[3] = i8.min; i[4] = u32.max;
        i[5] = i64(n.dtype == i64 && x.dtype == f32 && f16 != bf16);
        i[6] = next_pow2(64) + next_pow2(65) + next_pow2(1);
        i[7] = 1_000 + 0xFf + 0x1e3;
        f[0] = x; f[1] = f16.max; f[2] = f32.min; f[3] = e4m3.max; f[4] = 1e3 + 2.5e-1 + 1_0.5; f[5] = -inf;
    }
}"""
    f = array([np.float32(0.1), 65504, np.finfo("f4").min, 448, 1010.75, -INF], "f64")
    yield Case(source, {}, dict(i=array([2**31, 2**40, 16, -128, 2**32 - 1, 1, 193, 1738], "i64"), f=f))


def case_precedence():
    rules = {
        "a + b * 3 - a / 2 % 3": lambda a, b: a + b * 3 - a // 2 % 3,
        "a - b - 1": lambda a, b: (a - b) - 1,
        "-a / 2": lambda a, b: (-a) // 2,
        "a << 1 + 2 >> 1": lambda a, b: (a << 3) >> 1,
        "a | b ^ a & 3 << 1": lambda a, b: a | (b ^ (a & 6)),
        "i32(a & 3 == b | 1)": lambda a, b: (a & 3) == (b | 1),
        "i32(a > 0 || b > 0 && a <= b)": lambda a, b: (a > 0) | ((b > 0) & (a <= b)),
        "i32(!(a > 0) && b > 0)": lambda a, b: (a <= 0) & (b > 0),
    }
    a, b = ints(100, "i32", -9, 9), ints(100, "i32", seed=1)
    y = array([rule(a, b) for rule in rules.values()], "i32")
    yield Case(table(dict(a="i32", b="i32"), "i32", rules, width=33), {"as": a, "bs": b}, dict(y=y))


def case_float_to_integer():
    x = array(
        [0.9, -0.9, 2.5, -2.5, 127.9, -129, 256, 4e4, 7e4, 2**31, -3e9, 2**32, 1e19, -1e19, 2e19, INF, -INF, NAN], "f32"
    )
    names = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
    outputs, stores = (
        ", ".join(f"out to_{t}: {t}[18]" for t in names),
        " ".join(f"to_{t}[:] = {t}(x[:]);" for t in names),
    )
    limits = {t: np.iinfo(dtype(t)) for t in names}
    expect = {
        f"to_{t}": array([0 if v != v else int(min(max(v, r.min), r.max)) for v in x.tolist()], t)
        for t, r in limits.items()
    }
    yield Case(f"kernel truncate(x: f32[18], {outputs}) {{ grid _ in 0..1 {{ {stores} }} }}", dict(x=x), expect)


def case_float_rounding():
    ties = [
        (m[1:] + m[:-1]) / 2
        for m in (magnitudes("e4m3"), magnitudes("e5m2"), magnitudes("bf16")[::97], 1 + np.arange(9) / 1024)
    ]
    x = np.concatenate([*ties, 1 + np.arange(9) / 256, [0, 65519, 65520, 2**-25, 3.4e38, INF, NAN]]).astype("f4")
    x = np.concatenate([x, -x, np.nextafter(x, np.float32(0)), np.nextafter(x, np.float32(INF))])
    names = ["f16", "bf16", "e4m3", "e5m2"]
    y = array([rounded(x, t) for t in names], "f32")
    yield Case(table(dict(x="f32"), "f32", [f"f32({t}(x))" for t in names]), dict(xs=x), dict(y=Bits(y)))


def case_special_values():
    a, b = array(list(itertools.product([NAN, -INF, -1.5, -0.0, 0.0, 0.5, 2.5, INF], repeat=2)), "f32").T.copy()
    first = np.isnan(a) | (a > b) | (a == b) & np.signbit(b)
    rules = {
        "maximum(a, b)": np.where(first, a, b),
        "minimum(a, b)": np.where(np.isnan(a) | ~first & ~np.isnan(b), a, b),
        "abs(a)": abs(a), "-a": -a, "floor(a)": np.floor(a), "ceil(a)": np.ceil(a), "round(a)": np.rint(a),
        "a.dtype(isnan(a))": np.isnan(a), "a.dtype(a != b)": a != b, "a.dtype(a >= b)": a >= b,
        "where(a < b, a, 7)": np.where(a < b, a, 7), "a + 0.0": a + np.float32(0),
    }  # fmt: skip
    for t in "f32", "bf16":
        y = array(list(rules.values()), t)
        yield Case(table(dict(a=t, b=t), t, rules), {"as": a, "bs": b}, dict(y=Bits(y)), t)


def case_maths():
    x, p = 2 * normal(200), abs(normal(200, seed=1)) * 4 + np.float32(0.01)
    u, v, erf = x.astype("f8"), p.astype("f8"), np.vectorize(math.erf)
    rules = {
        "x / p": u / v, "fma(x, p, x)": u * v + u, "sqrt(p)": v**0.5, "rsqrt(p)": v**-0.5, "pow(p, x)": v**u,
        "exp(x)": np.exp(u), "exp2(x)": 2**u, "log(p)": np.log(v), "log2(p)": np.log2(v),
        "sin(x)": np.sin(u), "cos(x)": np.cos(u), "tanh(x)": np.tanh(u), "erf(x)": erf(u),
        "clamp(x, -1, p)": np.clip(u, -1, v), "sigmoid(x)": 1 / (1 + np.exp(-u)), "silu(x)": u / (1 + np.exp(-u)),
        "softplus(x * 32)": np.logaddexp(0, 32 * u), "gelu(x)": u / 2 * (1 + erf(u / 2**0.5)),
        "gelu_tanh(x)": u / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (u + 0.044715 * u**3))),
    }  # fmt: skip
    tiny = {"expm1(x * 1e-6) * 1e6": np.expm1(u * 1e-6) * 1e6, "log1p(x * 1e-6) * 1e6": np.log1p(u * 1e-6) * 1e6}
    for label, t, tolerance in ("f32", "f32", 5e-6), ("f64", "f64", 1e-12), ("fast", "f32", 2e-3):
        chosen, options = (rules, "with fast_math = true") if label == "fast" else (rules | tiny, "")
        want = Close(np.stack(list(chosen.values())), tolerance, tolerance / 2, dtype(t).str)
        yield Case(
            table(dict(x=t, p=t), t, chosen, options=options), dict(xs=array(x, t), ps=array(p, t)), dict(y=want), label
        )
