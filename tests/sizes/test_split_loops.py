"""When points are few, a loop that only accumulates is divided among blocks."""

import json

import numpy as np
import pytest

PRODUCT = """
kernel k(a: f16[M, K], b: f16[N, K], bias: f32[N], inout y: f32[M, N]) {{
    grid m in 0..M by 64, n in 0..N by 64 {{
        var acc = {initial};
        for k in 0..K by 64 {{ {step} }}
        {epilogue}
    }}
}}
"""
ADD = "acc += a[m +: 64, k +: 64] @ b[n +: 64, k +: 64].T;"
TILE = "y[m +: 64, n +: 64]"

SUM = """
kernel k(x: f32[M, N], out y: f32[M]) {options} {{
    grid m in 0..M {{
        var total = zeros([256], f32);
        for n in 0..N by 256 {{ {step} }}
        y[m] = sum(total);
    }}
}}
"""


def product(initial="zeros([64, 64], f32)", step=ADD, epilogue=f"{TILE} = acc;"):
    return PRODUCT.format(initial=initial, step=step, epilogue=epilogue)


def row_sum(step="total += x[m, n +: 256];", options=""):
    return SUM.format(step=step, options=options)


def is_split(variants):
    return any(variant.count(" launch ") == 2 and "scratch $0 f16" not in variant for variant in variants)


def integers(*shape, dtype="f4"):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


PRODUCTS = {
    "plain": product(),
    "initial value": product(initial=TILE),
    "subtracted": product(step=ADD.replace("+=", "-=")),
    "under a branch": product(step=f"if k % 192 != 0 {{ {ADD} }}"),
    "bias": product(epilogue=f"{TILE} = maximum(acc + bias[n +: 64][none, :], 0.0) + {TILE};"),
    "positions": product(epilogue=f"{TILE} = where(arange(64)[:, none] + m > arange(64)[none, :], acc, 7.0);"),
    "along rows": product(epilogue=f"{TILE} = acc - max(acc, axis = 1)[:, none];"),
    "across rows": product(epilogue=f"{TILE} = acc - max(acc, axis = 0)[none, :];"),
    "transposed": product(epilogue=f"{TILE} = acc + acc.T;"),
    "shifted rows": product(epilogue=f"{TILE} = acc + y[m - 20 +: 64, n +: 64];"),
    "scattered": product(epilogue="y[m + 63 - arange(64), n +: 64] = acc;"),
    "atomic": product(epilogue=f"atomic_add({TILE}, acc);"),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_keep_their_meaning(run, described, name):
    source = PRODUCTS[name]
    assert is_split(described(source))
    arguments = {"a": integers(60, 6008, dtype="f2"), "b": integers(72, 6008, dtype="f2"), "bias": integers(72)}
    arguments["y"] = integers(60, 72)
    assert np.array_equal(run("k.ptx", **arguments), run(source, device="cpu", **arguments))


@pytest.mark.parametrize("name, shape, trimmed", [("bias", "M, N", "ab"), ("transposed", "64, 64", "")])
def test_scratch_ends_where_the_epilogue_drops_the_rest(described, name, shape, trimmed):
    split = next(each for each in described(PRODUCTS[name]) if is_split([each]))
    assert f", {shape}]" in split
    assert "".join(sorted({line.split()[2] for line in split.split("\n") if " remainder " in line})) == trimmed


@pytest.mark.parametrize("m, n", [(70, 67), (1, 1), (0, 8)])
def test_scratch_of_any_shape(run, tilec, m, n):
    a, b = integers(m, 16000, dtype="f2"), integers(n, 16000, dtype="f2")
    y = run(product(), a=a, b=b, bias=integers(n), y=integers(m, n))
    assert np.array_equal(y, a.astype("f4") @ b.astype("f4").T)
    assert not m or "divided among blocks" in tilec("k.tile", "--explain", f"M={m}", f"N={n}", "K=16000").stdout


def test_the_loads_of_many_parts_are_in_flight_together(run, described, tilec, ptxas):
    """Left to itself, ptxas keeps to 32 registers, and waits for each load."""
    described(product())
    stats = json.loads(tilec("k.tile", "--stats=json", env={"TILEC_PTXAS": ptxas}).stdout)
    adding = [variant["entries"][1] for variant in stats["variants"] if len(variant["entries"]) == 2][0]
    assert adding["registers"] > 64
    a, b = integers(60, 40000, dtype="f2"), integers(56, 40000, dtype="f2")
    y = run("k.ptx", sms=40, a=a, b=b, bias=integers(56), y=integers(60, 56))
    assert np.array_equal(y, a.astype("f4") @ b.astype("f4").T)


def test_sizes_decide_and_both_ways_of_compiling_agree(run, described):
    """Only the order of a sum shows which code ran."""
    described(row_sum())
    x = np.random.default_rng(0).standard_normal((300, 16384), np.float32)
    few, many = run("k.ptx", x=x[:4]), run("k.ptx", x=x)
    assert np.array_equal(few, run(row_sum(), x=x[:4]))
    assert np.array_equal(many[:4], run(row_sum(), x=x)[:4])
    assert not np.array_equal(few, many[:4])
    assert np.allclose(few, x[:4].sum(1, dtype="f8"), atol=1e-3)


def test_scalar_and_integer_sums_with_bounds_that_follow_the_point(run, described):
    source = """
    kernel k(x: i32[N], out y: i64[3, 2]) {
        grid i in 1..7 by 2 {
            var (count, total) = (i64(5), zeros([128], i32));
            for n in i * 128..N / i by 128 {
                count += i64(sum(i32(x[n +: 128] > 0)));
                total += x[n +: 128];
            }
            y[i / 2, 0] = count;
            y[i / 2, 1] = i64(sum(total));
        }
    }"""
    assert is_split(described(source))
    x = integers(50000, dtype="i4")
    assert np.array_equal(run(source, x=x), run(source, device="cpu", x=x))


@pytest.mark.parametrize(
    "source",
    [
        row_sum("total = total * 0.5 + x[m, n +: 256];"),
        row_sum("total = x[m, n +: 256] - total;"),
        row_sum("total += total + x[m, n +: 256];"),
        row_sum("if sum(total) < 9.0 { total += x[m, n +: 256]; }"),
        row_sum("if n % 512 == 0 { total += 1.0; } else { total = x[m, n +: 256]; }"),
        row_sum("total += x[m, n +: 256]; y[m] = 1.0;"),
        row_sum().replace("f32", "f16").replace("sum(total)", "f16(sum(total))"),
        row_sum().replace("0..N by", "0..i64(x[m, 0]) by"),
        row_sum(options="with invariant = true"),
    ],
    ids=["scaled", "negated", "doubled", "tested", "replaced", "stores", "narrow", "unknown", "invariant"],
)
def test_other_loops_stay_whole(described, source):
    assert not is_split(described(source))


def test_forecasts_do_not_take_a_kernel_past_the_limit_of_launch_values(described):
    source = """
    kernel k(x: f32[R, N], inout y: f32[R]) {
        static for p in 0..80 {
            grid r in p..R {
                var total = zeros([128], f32);
                for i in 0..N by 128 { total += x[r, i +: 128]; }
                y[r] += sum(total);
            }
        }
    }"""
    assert len(described(source)) == 2
