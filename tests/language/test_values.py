"""What expressions and the library compute."""

import math

import numpy as np
import pytest

# Each is checked at compile time.
TRUTHS = [
    "-7 / 2 == -4 && -7 % 2 == 1 && 7 % -2 == -1 && 7 / 0 == 0 && 7 % 0 == 0",
    "cdiv(-7, 2) == -3 && cdiv(7, -2) == -3 && cdiv(-7, -2) == 4 && cdiv(u64.max, 2) == 1 << 63",
    "1 << 64 == 0 && 1 << -1 == 0 && -5 >> 64 == -1 && -5 >> -1 == -1 && u64.max >> 64 == 0 && ~5 == -6",
    "u64.max == 0xffff_ffff_ffff_ffff && i64.min == -9223372036854775808 && mulhi(u64.max, u64.max) == u64.max - 1",
    "popcount(-1) == 64 && popcount(i8(-2)) == 7 && clz(1) == 63 && clz(u16(0)) == 16 && clz(i32(-5)) == 0",
    "mulhi(-1, 5) == -1 && abs(i64.min) == 1 << 63 && clamp(9, 1, 4) == 4 && fma(2, 3, 4) == 10",
    "next_pow2(0) == 1 && next_pow2(1) == 1 && next_pow2(65) == 128 && next_pow2((1 << 40) + 1) == 1 << 41",
    "1 / 2.0 == 0.5 && -1.5 % 2 == 0.5 && 0.1 + 0.2 != 0.3 && 1_0.2_5e0_1 == 102.5 && 5e-324 > 0",
    "sqrt(16) == 4 && round(2.5) == 2 && floor(7) == 7 && isnan(nan) && nan != nan && sigmoid(0) == 0.5",
    "u8(255) + 1 == 0 && i8(u8(200)) == -56 && -u8(1) == 255 && i32(-2.7) == -2 && u8(1e9) == 255 && bool(7)",
    "f16(2048) + 1 == 2048 && f32(e4m3(inf)) == 448 && f16(1e6) == inf && bitcast(f32(1), u32) == 0x3f80_0000",
    "f16(1024) / i32(131072) == 0.0078125 && f16(0) * i64(70000) == 0 && fma(f16(0.5), i32(70000), -35000) == 0",
    "f16(2048) < i32(2049) && f16(inf) > u16(65535) && (f16(1) / i32(3)).dtype == f16",
    "f16.min == -65504 && e5m2.max == 57344 && i16.bits == 16 && u8.min == 0",
    "(u8(1) + i16(1)).dtype == i16 && (i64(1) + f16(1)).dtype == f16 && (i8(1) * 0.5).dtype == f32",
    "(1).dtype == i64 && (1.0).dtype == f32 && (1).shape == [] && (bf16(1) + f64(1)).dtype == f64",
    "[4, [5, 6]][1][-1] == 6 && (1, 2)[0] == 1 && [1, 2] != [1, 3] && where(true, f16, f32) == f16 && exp == exp",
    "true ^ false && true & true && (true | false) == true && !(true != true)",
    "sum(zeros([2], u16)).dtype == i32 && sum(zeros([2], u32)).dtype == u32 && max(zeros([2], f16)).dtype == f16",
    "softmax(zeros([2], bf16), 0).dtype == bf16 && gelu(zeros([2], f16)).dtype == f16",
    "sum(zeros([2, 3], f32), keep = true).shape == [1, 1] && zeros([2, 3, 4], f32).T.shape == [2, 4, 3]",
    "zeros([2, 3, 4], i8)[none, 0, arange(5)[:, none], arange(6)].shape == [1, 5, 6]",
    "(zeros([2, 3], u8) @ zeros([3, 4], i8)).dtype == i32 && bitcast(zeros([2, 8], u8), f32).shape == [2, 2]",
    "y.shape == [1] && y.dtype == i32 && (&y[0..9]).shape[0] == 1 && (&y[1..0]).shape[0] == 0",
]


@pytest.mark.parametrize("truth", TRUTHS)
def test_known_at_compile_time(language, truth):
    template = 'kernel k(out y: i32[1]) {{ grid _ in 0..1 {{ assert({}, "no"); }} }}'
    assert "assert" not in language.lower(template.format(truth)).stdout
    assert "assertion failed" in language.refuse(template.format(f"!({truth})"))[0]


def apply(language, expression, x, result=None, shape=None):
    name = {"f": "f", "i": "i", "u": "u"}[x.dtype.kind] + str(8 * x.itemsize)
    shape = list(shape or x.shape)
    whole = [", ".join(":" * rank) for rank in (x.ndim, len(shape))]
    source = f"""kernel k(input: {name}{list(x.shape)}, out y: {result or name}{shape}) {{
        grid _ in 0..1 {{ let x = input[{whole[0]}]; y[{whole[1]}] = {expression}; }} }}"""
    return language.run(source, input=x)


def test_an_f16_is_divided_by_a_length_that_f16_cannot_hold(language):
    source = """kernel k(x: f16[N], out y: f16[4]) { grid _ in 0..1 { y[:] = x[0 +: 4] / N; } }"""
    x = np.arange(70000).clip(0, 4).astype(np.float16) * 1000
    assert language.lower(source).stderr == ""
    assert (language.run(source, x=x) == (x[:4].astype(np.float64) / 70000).astype(np.float16)).all()


def logistic(x):
    return np.exp(-np.logaddexp(0, -x))


GATES = {
    "sigmoid": logistic,
    "silu": lambda x: x * logistic(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "gelu": lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
    "gelu_tanh": lambda x: x * logistic(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
}


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("dtype, bound", [("f4", 5e-6), ("f8", 1e-12)])
def test_library_functions_keep_their_bound(language, name, dtype, bound):
    x = np.concatenate([np.linspace(-12, 12, 2001), *(sign * np.logspace(-30, 30, 121) for sign in (1, -1))])
    x = x.astype(dtype)
    np.testing.assert_allclose(apply(language, f"{name}(x)", x), GATES[name](x.astype("f8")), bound, bound / 2)
    ends = apply(language, f"{name}(x)", np.array([-np.inf, np.inf, np.nan], dtype))
    np.testing.assert_array_equal(ends, [0, 1 if name == "sigmoid" else np.inf, np.nan])


@pytest.mark.parametrize("length", [1, 2, 3, 31, 32, 33, 1000])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_sort_and_topk(language, length, dtype):
    x = np.random.default_rng(length).integers(0, 20, (2, length, 3)).astype(dtype)
    if dtype == "f4":
        x[x == 7], x[x == 8] = np.nan, -np.inf
    np.testing.assert_array_equal(apply(language, "sort(x, 1)", x), np.sort(x, 1))
    np.testing.assert_array_equal(apply(language, "sort(x, -2, descending = true)", x), np.sort(x, 1)[:, ::-1])

    k = min(length, 33)
    places = np.argsort(-np.nan_to_num(x.astype("f8"), nan=99), 1, kind="stable")[:, :k]
    np.testing.assert_array_equal(apply(language, f"topk(x, {k}, 1)[1]", x, "i32", places.shape), places)
    values = apply(language, f"topk(x, {k}, 1)[0]", x, shape=places.shape)
    np.testing.assert_array_equal(values, np.take_along_axis(x, places, 1))


@pytest.mark.parametrize(
    "shape, axis", [((2, 5, 4), 1), ((1, 5, 1), 1), ((2, 1, 5), 2), ((5, 1, 4), 0), ((2, 3, 1), 2)]
)
def test_take_broadcasts_as_numpy_does(language, shape, axis):
    x = np.arange(24, dtype="i4").reshape(2, 3, 4)
    count = math.prod(shape)
    expected = np.take_along_axis(x, np.arange(count).reshape(shape) * 7 % x.shape[axis], axis)
    picks = f"reshape(arange({count}), {list(shape)}) * 7 % {x.shape[axis]}"
    np.testing.assert_array_equal(apply(language, f"take(x, {picks}, {axis})", x, shape=expected.shape), expected)


def test_a_fold_over_everything_keeps_row_major_order(language):
    source = """
fn last_odd(left, right) {
    if right % 2 == 1 { return right; }
    return left;
}
kernel k(x: i32[3, 4], out y: i32[3]) {
    grid _ in 0..1 { y[0] = reduce(last_odd, x[:, :]); y[1] = reduce(maximum, x[:, :]); y[2] = argmin(x[:, :]); }
}"""
    x = np.array([[2, 4, 6, 9], [5, 0, 8, 0], [2, 0, 2, 2]], "i4")
    assert language.run(source, x=x).tolist() == [5, 9, 5]


def test_a_huge_u64_subscript_is_out_of_range(language):
    source = """kernel k(x: i32[4], far: u64, out y: i32[2, 4]) {
        grid _ in 0..1 { y[0, :] = x[far +: 4]; y[1, :] = (&x[1..far])[0 +: 4]; } }"""
    assert language.run(source, x=np.arange(1, 5, dtype="i4"), far=2**64 - 2).tolist() == [[0] * 4, [2, 3, 4, 0]]


def test_an_update_evaluates_its_subscripts_once(language):
    source = "kernel k(inout y: i32[3]) { grid _ in 0..1 { y[atomic_add(y[0], 1) + 1] += 10; } }"
    assert language.run(source, y=np.zeros(3, "i4")).tolist() == [1, 10, 0]


def test_print_joins_its_arguments(language):
    source = r'kernel k(out y: i32[N]) { grid i in 2..3 { print("100% \x41\u00e9", i, y.shape, f16, -3); } }'
    assert language.launch(source, N=5).stdout == "100% Aé 2 [5] f16 -3\n"
