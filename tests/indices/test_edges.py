"""Positions and bounds at the ends of tensors and of their types, against NumPy."""

import numpy as np
import pytest

SOURCE = """
kernel k(x: i32[N], starts: {type}[S], limits: {type}[S], out y: i32[S, 16]) {{
    grid s in 0..S {{
        let (start, limit) = (starts[s], limits[s]);
        let at = start + arange(16) * {step};
        y[s, :] = load(x[at], pad = -7, mask = {mask});
    }}
}}
"""
MASKS = {
    "at < limit": lambda at, limit, offsets: at < limit,
    "at >= limit": lambda at, limit, offsets: at >= limit,
    "at + 5 <= limit": lambda at, limit, offsets: at + at.dtype.type(5) <= limit,
    "limit - at > 0": lambda at, limit, offsets: limit - at > 0,
    "arange(16) < limit - start": lambda at, limit, offsets: offsets < limit - at[:, :1],
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("elem, step, length", [("i32", 1, 40), ("i64", 1, 40), ("i32", 3, 40), ("i64", 2, 0)])
def test_wrapping_positions_and_bounds(device, mask, elem, step, length):
    dtype = np.dtype(elem.replace("i", "int"))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = np.array([low, low + 3, -17, -3, 0, 5, 30, 39, 40, high - 7, high], dtype)
    starts, limits = (each.ravel() for each in np.meshgrid(numbers, numbers))
    x = np.arange(100, 100 + length, dtype=np.int32)

    offsets = np.arange(16, dtype=dtype)
    at = starts[:, None] + offsets * dtype.type(step)
    loaded = MASKS[mask](at, limits[:, None], offsets) & (at >= 0) & (at < length)
    source = SOURCE.format(type=elem, step=step, mask=mask)
    y = device.run(source, {"x": x, "starts": starts, "limits": limits}, "y")
    np.testing.assert_array_equal(y, np.where(loaded, at + 100, -7))


@pytest.mark.parametrize("limit", [-(2**63), -1, 70, 2**40 + 70, 2**63 - 1])
def test_positions_beside_a_bound_of_any_size(device, limit):
    source = """
    kernel k(x: f32[N], limit: i64, out y: f32[N]) {
        grid g in 0..1 {
            for n in 0..N by 2048 { y[n +: 2048] = where(2 * (n + arange(2048)) < limit, x[n +: 2048], -1.0); }
        }
    }"""
    x = np.arange(3000, dtype=np.float32)
    y = device.run(source, {"x": x, "limit": limit}, "y")
    np.testing.assert_array_equal(y, np.where(2 * np.arange(3000) < limit, x, -1))
