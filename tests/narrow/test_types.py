"""e2m1 and e8m0: their conversions, and tensors that hold two e2m1 in each byte."""

import numpy as np
import pytest
from support.reference import E2M1

VALUES = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def elements(*shape):
    return np.random.default_rng(0).choice(VALUES, shape)


def same_bits(a, b):
    return np.array_equal(a, b, equal_nan=True) and np.array_equal(np.signbit(a[a == 0]), np.signbit(b[b == 0]))


@pytest.mark.parametrize("wide", ["f16", "bf16", "f32", "f64"])
def test_every_code_has_its_value(device, wide):
    source = """kernel k<T = f32>(x: u8[4096], out halves: f64[8192], out scales: f64[4096]) {
        grid _ in 0..1 {
            halves[:] = T(bitcast(x[:], e2m1));
            scales[:] = where(T == f16, f32, T)(bitcast(x[:], e8m0));
        }
    }"""
    x = np.random.default_rng(0).permutation(4096).astype(np.uint8)
    halves, scales = device.run(source, {"x": x}, "halves scales", T=wide)
    assert same_bits(halves, VALUES[np.stack([x & 15, x >> 4], axis=1)].ravel())
    assert same_bits(scales, np.where(x == 255, np.nan, 2.0 ** (x - 127.0)))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_conversions_round_to_nearest_and_saturate(device, wide):
    source = """kernel k<T = f32>(x: T[N], out halves: e2m1[N], out scales: e8m0[N]) {
        grid i in 0..N by 256 { halves[i +: 256] = e2m1(x[i +: 256]); scales[i +: 256] = e8m0(x[i +: 256]); }
    }"""
    ties = wide([*np.arange(0, 8, 0.25), *(1.5 * 2.0**e for e in (-130, -128, -127, -126, -9, 126, 127)), np.inf])
    x = np.concatenate([ties, np.nextafter(ties, wide(0)), np.nextafter(ties, wide(np.inf)), wide([np.nan])])
    x = np.concatenate([x, -x])
    halves, scales = device.run(source, {"x": x}, "halves scales", T=f"f{8 * x.itemsize}")
    assert same_bits(halves, np.where(np.isnan(x), 6, E2M1.round(x)))
    fraction, exponent = np.frexp(np.clip(abs(x), 2.0**-127, 2.0**127))
    assert same_bits(scales, np.where(np.isnan(x), np.nan, 2.0 ** (exponent - (fraction < 0.75))))


LOADS = {
    "x[:, 2 +: 8]": lambda x, at: x[:, at(2, 8)],
    "x[:, 3 +: 8]": lambda x, at: x[:, at(3, 8)],
    "x[:, k +: 8]": lambda x, at: x[:, at(5, 8)],
    "x[:, k - 8 +: 8]": lambda x, at: x[:, at(-3, 8)],
    "concat(x[:, 6 +: 7], x[:, k][:, none], 1)": lambda x, at: x[:, [*at(6, 7), 5]],
    "x[:, 3 * arange(8) - 2]": lambda x, at: x[:, at(-2, 24)[::3]],
    "(&x[:, 2..2 * k])[:, 1 +: 8]": lambda x, at: x[:, [*at(3, 7), -1]],
    "load(x[:, 4 +: 8], pad = 3)": lambda x, at: np.where(np.arange(8) < 6, x[:, at(4, 8)], 3),
    "load(x[:, k +: 8], pad = x[:, 0 +: 8])": lambda x, at: np.where(np.arange(8) < 5, x[:, at(5, 8)], x[:, :8]),
    "load(x[:, 0 +: 8], 1, arange(8) < k)": lambda x, at: np.where(np.arange(8) < 5, x[:, :8], 1),
    "load(x[:, 0 +: 8], 1, arange(4)[:, none] < 2)": lambda x, at: np.where(np.c_[:4] < 2, x[:, :8], 1),
    "bitcast(bitcast(x[:, 0 +: 8], u32), e2m1)": lambda x, at: x[:, :8],
}


@pytest.mark.parametrize("load", LOADS)
def test_any_elements_can_be_loaded(device, load):
    source = f"kernel k(x: e2m1[4, K], k: i32, out y: e2m1[4, 8]) {{ grid _ in 0..1 {{ y[:, :] = {load}; }} }}"
    x = elements(4, 10)
    y = device.run(source, {"x": np.asfortranarray(x) if "k" in load else x, "k": 5}, "y")
    wanted = LOADS[load](np.c_[x, np.zeros(4)], lambda i, n: [j if 0 <= j < 10 else -1 for j in range(i, i + n)])
    assert same_bits(y, wanted)


def test_stores_scratch_and_scalars(device):
    source = """kernel k(x: e2m1[M, K], v: e2m1, s: e8m0, out y: e2m1[M, K], out z: f32[1]) {
        let kept = scratch([M, K], e2m1, fill = -1.5);
        grid m in 0..M by 4, k in 0..K by 16 {
            store(kept[m +: 4, k +: 16], x[m +: 4, k +: 16], mask = (m + arange(4) != 2)[:, none]);
        }
        grid m in 0..M { for k in 0..K by 6 { y[m, k +: 6] = kept[m, k +: 6]; } }
        grid _ in 0..1 { y[0, K - 2 +: 2] = v; z[0] = f32(s) * f32(x[1, 3]) + K; }
    }"""
    x = elements(5, 22)
    y, z = device.run(source, {"x": x, "v": -2.7, "s": 7}, "y z")
    assert z == 8 * x[1, 3] + 22
    x[2], x[0, -2:] = -1.5, -3
    assert same_bits(y, x)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y[0, 1] = 0;", "its last subscript must be ':' or 'start +: length', with an even length"),
        ("y[0, 0 +: 3] = 0;", "with an even length"),
        ("y[0, i +: 2] = 0;", "starts at an even position"),
        ("store(y[0, 0 +: 4], 0, mask = arange(4) < 3);", "its mask cannot vary along the last axis"),
        ("(&y[0, i..4])[0 +: 2] = 0;", "a view of e2m1 holds whole bytes"),
        ("y[0, 0 +: 2] = y[0, 0 +: 2] + 1;", "4-bit floats have no arithmetic"),
        ("y[0, 0 +: 2] = f32(1);", "write e2m1(...) to convert it"),
        ("let b = bitcast(y[0, 0 +: 3], u8);", "a whole number of u8"),
        ("atomic_add(y[0, 0 +: 2], 1);", "e2m1"),
        ("atomic_store(y[0, 0 +: 2], 1);", "works on types of 8 bits or more, but not on e2m1"),
        ("var h = f16(0); h = e8m0(1);", "does not widen"),
    ],
)
def test_misuse(tilec, tmp_path, statement, message):
    (tmp_path / "k.tile").write_text(f"kernel k(out y: e2m1[M, K]) {{ grid i in 0..M {{\n{statement}\n}} }}")
    errors = tilec("k.tile", status=1).stderr
    assert "k.tile:2:" in errors and message in errors


@pytest.mark.parametrize("elem", ["e8m0", "e4m3", "e5m2"])
def test_atomic_loads_and_stores_take_any_byte(device, elem):
    source = """kernel k<T = e8m0>(x: u8[256], out y: u8[256]) {
        let (first, second) = (scratch([256], T), scratch([256], T));
        grid _ in 0..1 {
            first[0 +: 256] = bitcast(x[:], T);
            atomic_store(second[0 +: 256], atomic_load(first[0 +: 256], order = acquire), order = release);
            y[:] = bitcast(second[0 +: 256], u8);
        }
    }"""
    codes = np.arange(256, dtype=np.uint8)
    assert np.array_equal(device.run(source, {"x": codes}, "y", T=elem), codes)


def test_a_fill_is_known_at_compile_time(tilec, tmp_path):
    source = "kernel k(s: f32, out y: f32[1]) {\nlet t = scratch([2], e2m1, fill = e2m1(s));\n"
    (tmp_path / "k.tile").write_text(source + "grid i in 0..1 { y[i] = t[1]; } }")
    errors = tilec("k.tile", status=1).stderr
    assert "k.tile:2:" in errors and "fill of a scratch tensor of e2m1 must be known at compile time" in errors


def test_the_last_extent_is_even(tilec, tmp_path):
    source = "kernel k(x: f32[K], out y: e2m1[K]) { grid _ in 0..1 { y[0 +: 2] = 0; } }"
    (tmp_path / "k.tile").write_text(source)
    assert "its last extent must be even" in tilec("run", "k.tile", "--device=cpu", "K=7", status=1).stderr
    (tmp_path / "k.tile").write_text(source.replace("K", "7"))
    assert "its last extent must be even" in tilec("k.tile", status=1).stderr


@pytest.mark.parametrize("elem", ["e4m3", "e5m2"])
def test_abs_clears_the_sign_of_8_bit_floats(device, elem):
    source = "kernel k<T = e4m3>(x: T[8], out y: f32[8]) { grid _ in 0..1 { y[:] = f32(abs(x[:])); } }"
    x = np.float32([-448, -1.5, -0.0, 0, 2**-9, -(2**-9), 3, np.nan])
    y = device.run(source, {"x": x}, "y", T=elem)
    assert np.array_equal(y, np.abs(x), equal_nan=True) and not np.signbit(y[:7]).any()
