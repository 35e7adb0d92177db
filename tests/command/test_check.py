"""What `--check` lets through. A `ptx` instruction whose fallback differs stands for a faulty compiler."""

from pathlib import Path

import numpy as np
import pytest

OFF = """fn same(x, factor) { return x; }
fn off(x, factor) { return ptx("mul.f32 $0, $1, $2;", f32, x, factor, fallback = same); }
"""
RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal((64, 64))
ROW, COLUMN = np.indices((64, 64))


@pytest.fixture
def check(tilec):
    def run(source, *words, status=0):
        Path("k.tile").write_text(OFF + source)
        return tilec("run", "k.tile", "--device=sim", "--check", *words, status=status)

    return run


@pytest.mark.parametrize(
    "where, huge",
    [
        ((ROW == 5) & (COLUMN == 9), -1e9),
        (ROW + COLUMN > 0, np.finfo("f4").min),
        (COLUMN > ROW, -1e4),
        (COLUMN > 2, -100),
        (COLUMN % 2 == 0, -1e30),
        (ROW == 7, 1e3 * NOISE),
        (ROW > 3, 1e6 * NOISE),
        (COLUMN > ROW, np.inf),
        (COLUMN > ROW, np.nan),
    ],
    ids=["one", "all but one", "causal", "mild mask", "every other", "a row", "most rows", "infinities", "NaN"],
)
def test_huge_values_excuse_nothing_beside_them(check, where, huge):
    source = """kernel k(x: f32[64, 64], factor: f32[64, 64], out y: f32[64, 64]) {
        grid i in 0..1 { y[:, :] = off(x[:, :], factor[:, :]); }
    }"""
    np.save("x.npy", np.where(where, huge, 1 + abs(NOISE)).astype("f4"))
    np.save("factor.npy", np.where(where, 1, 1.002).astype("f4"))
    done = check(source, "x=x.npy", "factor=factor.npy", status=1)
    assert f"disagree on {(~where).sum()} of 4096" in done.stderr


@pytest.mark.parametrize("gain", [1e-20, 1, 1e3, 1e9])
@pytest.mark.parametrize("scaled", [ROW == 3, ROW > 3, ROW >= 0], ids=["a row", "most rows", "all"])
def test_sums_that_cancel_pass_at_any_scale(check, scaled, gain):
    source = """kernel k(x: f32[64, 64], w: f32[64, 64], out y: f32[64, 64]) {
        grid i in 0..64 { y[i, :] = sum(x[i, :][none, :] * w[:, :], axis = 1); }
    }"""
    np.save("x.npy", np.where(scaled, gain, 1) * NOISE)
    assert "largest relative difference" in check(source, "x=x.npy").stdout


def test_a_few_huge_sums_in_a_vector_pass(check):
    source = """kernel k(x: f32[M, 256], out y: f32[M]) {
        grid i in 0..M by 64 { y[i +: 64] = sum(off(x[i +: 64, :], 1.000001), axis = 1); }
    }"""
    x = np.random.default_rng(1).standard_normal((256, 256))
    x[::4] *= 1e9
    x[8, 0] = 1e6 - x[8, 1:].sum()
    np.save("x.npy", x)
    assert "largest relative difference" in check(source, "x=x.npy").stdout


def test_a_row_that_is_zero_but_for_rounding_passes(check):
    source = """kernel k(x: f32[64, 64], out y: f32[64, 64]) {
        grid i in 0..64 { y[i, :] = where(i == 0, 1e-8 * off(x[i, :], -1.0), x[i, :]); }
    }"""
    check(source)


def test_an_output_without_numbers_is_not_said_to_agree(check):
    done = check("kernel k(x: f32[64], out y: f32[64]) { grid i in 0..1 { y[:] = sqrt(x[:] - 2); } }")
    assert "only NaN and infinities" in done.stderr and not done.stdout


NARROW = "f32(bf16(x[:] * 3))"


@pytest.mark.parametrize(
    "body, tolerance",
    [
        ("let v = x[:]; h[:] = h[:] * 3;", 1e-4),
        ("let v = x[:] * f32(h[:]); h[:] = bf16(v);", 1e-4),
        ("let v = f32(bf16(x[:]));", 1e-4),
        (f"let v = where({NARROW} < 9, x[:], 0);", 1e-4),
        ("var (u, v) = (h[:], x[:]); for j in 0..N { u = u * 3; v = v + 1; } h[:] = u;", 1e-4),
        (f"let v = {NARROW};", 2**-6),
        ("let v = f32(f16(x[:] * 3));", 2**-9),
        ("h[:] = bf16(x[:] * 3); let v = f32(h[:]);", 2**-6),
        ("let v = x[:] + f32(sum(h[:] * h[:]));", 2**-6),
        (f"var (u, v) = (x[:], x[:]); for j in 0..N {{ v = u; u = {NARROW}; }}", 2**-6),
        (f"var v = x[:]; if N > 1 {{ v = {NARROW}; }}", 2**-6),
        (f"let row = buffer([64], f32); row[:] = {NARROW}; let v = row[:];", 2**-6),
    ],
)
def test_the_tolerance_follows_the_data(check, body, tolerance):
    source = f"""kernel k(x: f32[64], inout h: bf16[64], n: i32[N], out y: f32[64]) {{
        grid i in 0..1 {{ {body} y[:] = off(v, 1.05); }}
    }}"""
    assert f"--tolerance={tolerance:.2g}): y[" in check(source, "N=2", status=1).stderr


def test_the_tolerance_of_doubles_computed_in_floats(check):
    source = """kernel k(x: f32[64], out y: f64[64], out z: f64[64]) {
        grid i in 0..1 { y[:] = f64(off(x[:], 1.00001)); z[:] = f64(x[:]) / 3; }
    }"""
    assert "--tolerance=0.0001" in check(source).stdout
