"""The kernels of kernels.py give NumPy's results on everything that runs a kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def halves(*shape):
    """Small whole numbers, whose products are exact."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(np.float16)


def counting(*shape, dtype=np.int32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def filled(*shape, dtype=np.int32):
    return np.full(shape, -99, dtype)


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def test_the_last_tile_is_clipped(launch):
    x, y = counting(150, dtype=np.float32), filled(150, dtype=np.float32)
    assert_array_equal(launch("saxpy", [3], x, y, 0.5, results=[1]), x / 2 + y)


@pytest.mark.parametrize("name, grid", [("matmul", [4]), ("matmul_by_pointers", [2, 2])])
def test_product(launch, name, grid):
    a, b = halves(130, 72), halves(136, 72)
    assert_array_equal(launch(name, grid, a, b, filled(130, 136, dtype=np.float32), results=[2]), product(a, b.T))


def test_slices_bound_a_product(launch):
    a, b, starts = halves(120, 72), halves(3, 72, 64), np.array([0, 70, 70, 110], np.int32)
    expected = filled(120, 64, dtype=np.float32)
    got = launch("grouped_matmul", [2, 3], a, b, starts, expected, results=[3])
    expected[:70], expected[70:110] = product(a[:70], b[0]), product(a[70:110], b[2])
    assert_array_equal(got, expected)


def test_gathered_rows(launch):
    a, b, ids = halves(20, 72), halves(72, 64), counting(64) * 7 % 21
    got = launch("gathered_matmul", [1], a, ids, b, filled(64, 64, dtype=np.float32), results=[3])
    assert_array_equal(got, product(np.vstack([a, np.zeros(72)])[ids], b))


def test_attention(launch):
    q, k, v = halves(3, 2, 256, 64) / np.float16(4)
    scores = np.where(np.tri(256), product(q, k.swapaxes(1, 2)) * 0.25, -np.inf)
    weights = np.exp2(scores - scores.max(2, keepdims=True))
    got = launch("attention", [2, 2], q, k, v, np.zeros_like(q), 0.25, results=[3])
    assert_allclose(got, product(weights / weights.sum(2, keepdims=True), v), atol=2e-3)


@pytest.mark.parametrize("name", ["lookup", "lookup-renamed"])
def test_a_gather_pads_what_is_masked_or_out_of_range(launch, name):
    table, ids = np.asfortranarray(counting(5, 12, dtype=np.float32)), np.array([4, -1, 0, 5, 2, 2, 1, 3, 0], np.int32)
    expected = np.full((10, 14), 7, np.float32)
    for row, picked in enumerate(ids):
        expected[row, :11] = table[picked, :11] if 0 <= picked < 5 else 7
    assert_array_equal(launch(name, [2], table, ids, filled(10, 14, dtype=np.float32), 11, results=[2]), expected)


@pytest.mark.parametrize("name", ["slices", "slices-13.3", "slices-13.4"])
def test_slices_of_slices(launch, name):
    x = counting(12, 9, dtype=np.float32)
    expected = np.repeat(np.float32([-np.inf, -1]), 64).reshape(16, 8)
    expected[:4, :5] = expected[9:13, :5] = x[3:7, 1:6]
    assert_array_equal(launch(name, [1], x, filled(16, 8, dtype=np.float32), 2, 7, results=[1]), expected)


def test_permuted_and_strided_views(launch):
    x, expected = counting(3, 3, 6), filled(6, 4)
    got = launch("views", [1], x, expected, results=[1])
    expected[:4, :2] = np.vstack([x[:, 1, 2:4], [0, 0]])
    expected[4:] = np.pad(x[2, 1:, 3:], [(0, 0), (0, 1)]) + 2
    assert_array_equal(got, expected)


def test_a_raw_offset_runs_past_the_end_of_a_row(launch):
    sizes = {"arg0_shape0": 3, "arg0_shape1": 3, "arg0_stride0": 5}
    got = launch("raw_memory", [1], None, filled(16), results=[1], arg0_memory=counting(13), **sizes)
    assert_array_equal(got, [5, 6, 7, 8, 9, 10, 11, 12] + [10, 11, 12, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("steps, first, second", [(0, [100, 1, 2], [-99] * 2), (3, [2, 3, 1], [103, 4])])
def test_arrays_chosen_at_run_time(device, exported, steps, first, second):
    arguments = {"arg0_memory": counting(3), "arg0_shape0": 3, "arg1_memory": filled(2), "arg1_shape0": 2}
    arguments |= {"arg2": steps, "grid_x": 1, "grid_y": 1, "grid_z": 1}
    a, b = device.run(exported("ping_pong"), arguments, "arg0_memory arg1_memory")
    assert (a.tolist(), b.tolist()) == (first, second)


def test_break_continue_and_return(launch):
    x = np.array([0, 4, 1, 3, 2, 8, 5, 1, 9, 2, 0, 7], np.int32)
    expected = filled(9, 2)
    got = launch("jumps", [9], x, expected, results=[1])
    for point in 0, 1, 2, 3, 4, 6, 7:
        odd_places = list(x[1::2])
        reached = odd_places[: odd_places.index(point)] if point % 2 else odd_places
        expected[point, 0] = sum(item if item % 2 else (1000 + item) * (item <= point) for item in reached)
        expected[point, 1] = next((i for i, item in enumerate(x) if item > 2 * point - 1), -1) if point else -2
    assert_array_equal(got, expected)


def test_block_ids(launch):
    expected = [x + 10 * y + 100 * z + 4000 for z in range(4) for y in range(3) for x in range(2)]
    assert_array_equal(launch("block_ids", [2, 3, 4], filled(24), results=[0]), expected)


def test_atomics_keep_their_sign(launch):
    x, slots = np.array([1, 2**31 + 1, 2, 5, 9, 7, 6, 1], np.uint32), np.array([5, 0, 5, 5, 1, 5], np.int32)
    arguments = x, np.zeros(4, np.int32), np.ones(1, np.uint32), slots, filled(8)
    counts, top, slots, before = launch("atomics", [1, 1, 1], *arguments, results=[1, 2, 3, 4])
    assert (counts.tolist(), top.tolist()) == ([0, 5, 2, 1], [2**31 + 1])
    assert (slots.tolist(), before.tolist()) == ([0, 0, 2, 3, 1, 5], [5, 0, 5, 5, 1, 5, 5, 5])


def test_integers_follow_python(launch):
    x = np.array([7, -7, 7, -7, 6, -6, 0, 1, -1, 2**31 - 1, -(2**31), 100, -100, 5, -5, 33], np.int32)
    y = np.array([2, 2, -2, -2, 3, 3, 5, -1, 1, 10, 3, 7, 7, 9, 9, -33], np.int32)
    u, v, results = x.view(np.uint32), y.view(np.uint32), filled(8, 16, dtype=np.int64)
    got = launch("integers", [1], x, y, results, u, v, results, results=[2, 5])
    for each, (a, b) in zip(got, [(x, y), (u, v)], strict=True):
        assert_array_equal(
            each, [a // b, a % b, -(-a.astype(np.int64) // b), a >> 3, np.minimum(a, b), a < b, ~a, a * b]
        )


def test_parts_and_folds_of_tiles(launch):
    x = counting(4, 8) * 37 % 11 - 3
    inserted, states = x.copy(), x.copy()
    inserted[2:, 4:] += np.array([[3, 3, 3, 3], [-1, 4, 1, 5]], np.int32)
    for column in range(1, 8):
        states[:, column] += states[:, column - 1] * (x[:, column] % 3)
    last = [[*x.argmax(1), *x.min(1)], x[0, :2].view(np.uint8), x.sum(0) % 5]
    expected = np.vstack([inserted, states, x[::-1].cumsum(0)[::-1], last])
    assert_array_equal(launch("tiles", [1], x, filled(15, 8), 1, results=[1]), expected)


def test_more_axes_than_tilecs_tiles_have(launch):
    x = counting(2, 4, 2, 2, 1, 8, 2) * 37 % 101
    tile = x[:, :, 1].reshape(2, 2, 2, 2, 4, 2, 2)
    part = (tile - tile.max(1, keepdims=True)).transpose(6, 0, 4, 3, 1, 5, 2).cumsum(2)[1:, :, 2:, ..., 1:]
    assert_array_equal(launch("seven_axes", [1], x, filled(64), results=[1]), np.hstack([part, -part]).ravel())


def test_tuples_and_dataclasses_are_flattened(launch):
    x = counting(4, dtype=np.float32)
    got = launch("nested_arguments", [1], x, 0.5, filled(4, dtype=np.float32), True, 3, results=[2])
    assert_array_equal(got, x * -2.5 + 3.5)


def test_narrow_floats(launch):
    x = np.float32([1, 1.5, -3, 0.3, 2.0**-127, 1.5 * 2.0**-127, 3e38, 0])
    y, codes = launch("narrow_floats", [1], x, np.zeros_like(x), np.zeros(16, np.uint8), results=[1, 2])
    assert y.tolist() == [1, 1.5, -3, 0.5, 0, 0, 6, 0]
    assert codes.tolist() == [127, 127, 128, 125, 0, 0, 254, 0] + [127, 128, 129, 126, 0, 1, 254, 0]


def test_scaled_product(launch):
    (a, b), codes = halves(2, 64, 64), (counting(64, 2) % 5 + 125).astype(np.uint8)
    powers = np.repeat(np.exp2(codes - 127.0), 32, axis=1)
    got = launch("scaled_matmul", [1], a, b, codes, filled(64, 64, dtype=np.float32), results=[3])
    assert_array_equal(got, product(a * powers, b * powers.T))
