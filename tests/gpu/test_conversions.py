"""Conversions from every value of the 16- and 8-bit floats, and to them from both sides of every rounding boundary."""

import numpy as np
import pytest
from support.reference import NARROW

SOURCE = """
kernel convert<Stored = f32, T = f32>(
    x: Stored[N],
    out as_f16: f16[N], out as_bf16: bf16[N], out as_e4m3: e4m3[N], out as_e5m2: e5m2[N],
    out as_f32: f32[N], out as_f64: f64[N], out as_i32: i32[N],
) {
    grid n in 0..N by 1024 {
        let value = bitcast(x[n +: 1024], T);
        as_f16[n +: 1024] = f16(value);
        as_bf16[n +: 1024] = bf16(value);
        as_e4m3[n +: 1024] = e4m3(value);
        as_e5m2[n +: 1024] = e5m2(value);
        as_f32[n +: 1024] = f32(value);
        as_f64[n +: 1024] = f64(value);
        as_i32[n +: 1024] = i32(value);
    }
}
"""


def expectations(stored, values):
    """`values` holds exactly what each element of `stored` means."""
    with np.errstate(over="ignore", invalid="ignore"):
        wanted = {name: target.round(values) for name, target in NARROW.items()}
        wanted |= {"f32": values.astype("f4"), "f64": values}
    if stored.dtype.kind == "i":
        return wanted | {"i32": stored.astype("i4")}
    return wanted | {"i32": np.nan_to_num(values).clip(-(2**31), 2**31 - 1).astype("i4")}


def check_conversions(device, stored, values, **types):
    wanted = expectations(stored, values)
    results = device.run(SOURCE, dict(x=stored), " ".join(f"as_{name}" for name in wanted), **types)
    faults = []
    for (name, want), got in zip(wanted.items(), results, strict=True):
        right = np.where(np.isnan(want), np.isnan(got), (got == want) & (np.signbit(got) == np.signbit(want)))
        if not right.all():
            i = right.argmin()
            faults.append(f"{name}({values[i]!r}) gave {got[i]!r}, not {want[i]!r}; {(~right).sum()} are wrong")
    assert not faults, "\n".join(faults)


def boundaries():
    """The positive points at which rounding to a narrow format changes its answer, overflow included."""
    points = []
    for target in NARROW.values():
        values = np.unique(abs(target.values()[np.isfinite(target.values())]))
        gaps = np.diff(values)
        points.append(values + np.append(gaps, gaps[-1]) / 2)
    return np.unique(np.concatenate(points))


@pytest.mark.parametrize("name", NARROW)
def test_from_every_narrow_value(device, name):
    bits = NARROW[name].bits
    patterns = np.arange(2**bits).astype(f"u{bits // 8}")
    check_conversions(device, patterns, NARROW[name].values(), Stored=f"u{bits}", T=name)


@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_from_wide_floats(device, name, dtype):
    """The neighbours of a boundary in f64 catch a conversion that rounds twice, by way of f32."""
    ties, limits = boundaries().astype(dtype), np.finfo(dtype)
    special = np.array([0, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan], dtype)
    x = np.concatenate([np.nextafter(ties, dtype(0)), ties, np.nextafter(ties, dtype(np.inf)), special])
    x = np.concatenate([x, -x])
    check_conversions(device, x, x.astype("f8"), Stored=name, T=name)


@pytest.mark.parametrize(("name", "dtype", "limit"), [("i32", np.int32, 2**31 - 1), ("i64", np.int64, 2**53)])
def test_from_integers(device, name, dtype, limit):
    ties = boundaries()
    ties = np.unique(ties[ties < limit].astype(dtype))
    x = np.concatenate([ties - 1, ties, ties + 1])
    x = np.concatenate([x, -x])
    check_conversions(device, x, x.astype("f8"), Stored=name, T=name)


def test_the_reference_agrees_with_numpy_on_f16():
    np.testing.assert_array_equal(NARROW["f16"].values(), np.arange(2**16).astype("u2").view("f2"))
    x = np.concatenate([np.nextafter(boundaries(), 0), boundaries(), np.nextafter(boundaries(), np.inf)])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(NARROW["f16"].round(x), x.astype("f2"))
