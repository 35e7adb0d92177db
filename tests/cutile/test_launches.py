"""`ct.launch` on every device."""

import numpy as np
import pytest


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_contiguous_strided_and_unaligned_arrays(launch, kernels, dtype):
    x, y = launch.array(np.arange(300), dtype), launch.array(np.zeros(300), dtype)
    for part in np.s_[:], np.s_[1:], np.s_[::3], np.s_[:1], np.s_[:0]:
        y[:] = 0
        launch((5,), kernels.scale, x[part], y[part], 2, 64)
        assert np.array_equal(y[part], 2 * x[part]) and y.sum(dtype="f8") == 2 * x[part].sum(dtype="f8")


def test_each_kind_of_number(launch, kernels):
    out = launch.array(np.zeros(6), "f8")
    for fixed in 0.0, -0.0:
        launch((1,), kernels.numbers, out, -7, 2**40, 0.1, True, fixed, 9)
        assert list(out) == [-7, 2**40, np.float32(0.1), 1, 0, 9] and np.signbit(out[4]) == np.signbit(fixed)


def test_grids(launch, kernels):
    out = launch.array(np.full((2, 3, 4), -1), "i4")
    launch((4, 0, 2), kernels.block_ids, out)
    assert (out == -1).all()
    launch((4, 3, 2), kernels.block_ids, out)
    assert list(out.flat) == list(range(24))


def test_in_place(launch, kernels):
    x = launch.array(np.arange(300), "f4")
    launch((5,), kernels.scale, x, x, 3, 64)
    assert np.array_equal(x, 3 * np.arange(300))


def test_overlapping_arrays_keep_their_order(launch, kernels):
    """The first launch has the same shapes and alignment as the second, but no overlap."""
    memory, seen = launch.array(np.zeros(1024), "i4"), launch.array(np.zeros(256), "i4")
    for offset in 512, 100, 0, 37:
        memory[:] = -1
        launch((1,), kernels.write_then_read, memory[:256], memory[offset : offset + 256], seen)
        assert list(seen) == [i if i < 256 else -1 for i in range(offset, offset + 256)]


def test_an_array_that_overlaps_itself(launch, kernels):
    counter = launch.array([0], "i4")
    launch((3,), kernels.count, np.lib.stride_tricks.as_strided(counter, (8,), (0,)))
    assert counter[0] == 24


def test_tuples_and_an_array_without_axes(launch, kernels):
    x, total = launch.array(np.arange(8), "i4"), launch.array(0, "i4")
    for length in 4, 8:
        launch((1,), kernels.nested, (x, (100, length)), total)
        assert total == 100 + x[:length].sum()


def test_static_extents(launch, kernels):
    for width in 4, 16:
        x, sums = launch.array(np.arange(3 * width).reshape(3, width), "i4"), launch.array([0] * 3, "i4")
        launch((3,), kernels.static_width, x, sums)
        assert np.array_equal(sums, x.sum(1))


def test_raw_memory(launch, kernels):
    x, out = launch.array(np.arange(30).reshape(3, 10), "i4"), launch.array([0] * 4, "i4")
    launch((1,), kernels.raw, x[:, :2], out)
    assert list(out) == [10, 11, 12, 13]


def test_directed_rounding_of_a_narrow_float(launch, kernels):
    x = launch.array([1.001, -3.3, 0.5, 300, 1e-4, 7.77, 0, 255.9], "f2")
    down, up, short = launch.array(x, "f2"), launch.array(x, "f2"), launch.array(x, "f4")
    launch((1,), kernels.narrowed, x, down, up, short)
    exact = x.astype("f8") ** 2
    assert (down <= exact).all() and (up >= exact).all() and np.array_equal(short, x)
    assert np.array_equal(up.view("u2") - down.view("u2"), down != exact)


def test_extremes_ignore_nan(launch, kernels):
    x, out = launch.array(np.where(np.arange(256) % 3, np.arange(256), np.nan), "f4"), launch.array([0, 0], "f4")
    launch((1,), kernels.extremes, x, out)
    assert list(out) == [254, 1]


def test_a_full_range_quotient_takes_a_huge_divisor(launch, hook, kernels):
    x, y = launch.array([1, 3e38, 1e-39, 6], "f4"), launch.array([3, 2e38, 2e-39, 2], "f4")
    expected = x / y
    launch((1,), kernels.full_range_quotient, x, y)
    assert np.allclose(x, expected, rtol=3e-7, atol=0)


def test_a_list_of_arrays(launch, kernels):
    x, out = launch.array(np.arange(9), "i4"), launch.array([0] * 4, "i4")
    launch((1,), kernels.add_all, [x[:4], x[::2], x[7:]], out)
    assert list(out) == [7, 11, 6, 9]
    launch((1,), kernels.add_all, [x[:4], out], out)
    assert list(out) == [7, 12, 8, 12]


def test_any_float_but_zero_is_true(launch, kernels):
    x, y = launch.array([0, -0.0, 0.25, -0.5, 2, np.nan], "f4"), launch.array([0] * 6, "?")
    launch((1,), kernels.convert, x, y)
    assert list(y) == [False, False, True, True, True, True]
