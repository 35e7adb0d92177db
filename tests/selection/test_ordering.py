"""sort, argsort and topk against NumPy, by each of the ways that the library has."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TYPES = {
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "i8": "i1",
    "u8": "u1",
    "i16": "i2",
    "i32": "i4",
    "u32": "u4",
    "i64": "i8",
}


def numbers(shape, name, kind="mixed"):
    """Mixed ones have ties, both zeros, infinities, and NaNs of both signs, or the type's extremes."""
    random, dtype = np.random.default_rng(sum(shape)), np.dtype(TYPES[name])
    if dtype.kind == "f":
        x = random.normal(0, 50, shape).astype(dtype)
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, np.finfo(dtype).smallest_subnormal], dtype)
    else:
        limits = np.iinfo(dtype)
        x = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        special = np.array([limits.min, limits.max, 0, 1], dtype)
    choices = {"mixed": special, "zeros": special[:2], "nans": special[4:6], "equal": special[3:4]}
    share = {"distinct": 0, "mixed": 0.02 if shape[-1] > 500 else 0.3, "equal": 1}.get(kind, 0.6)
    x = -np.abs(x) if kind == "zeros" else x
    return np.where(random.random(shape) < share, random.choice(choices.get(kind, special), shape), x)


def stable_order(x, axis, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def assert_same(got, want):
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got) & (got == 0), np.signbit(want) & (want == 0))


def whole(shape):
    return "[" + ", ".join(":" * len(shape)) + "]"


SORTS = [
    ("f32", [1], 0, ""),
    ("i32", [1, 70], 0, ""),
    ("i8", [3, 2], 1, ""),
    ("f16", [5, 37], -1, ""),
    ("f64", [19, 3], 0, "with warps = 3"),
    ("u8", [2, 70, 3], 1, ""),
    ("i64", [300], 0, "with warps = 1"),
    ("f32", [1100], 0, "with warps = 2"),
    ("u32", [64, 16], 1, ""),
]


@pytest.mark.parametrize("name, shape, axis, options", SORTS)
def test_sorts_are_stable(device, name, shape, axis, options):
    x, all_of = numbers(shape, name), whole(shape)
    tags = np.arange(x.size, dtype=np.float32).reshape(shape)
    source = f"""kernel k(x: {name}{shape}, tags: f32{shape}, down: bool, out up: {name}{shape}, out order: i32{shape},
                          out keys: {name}{shape}, out values: f32{shape}) {{ grid _ in 0..1 {options} {{
        up{all_of} = sort(x{all_of}, {axis});
        order{all_of} = argsort(x{all_of}, {axis});
        (keys{all_of}, values{all_of}) = sort((x{all_of}, tags{all_of}), {axis}, descending = down);
    }} }}"""
    up, order, keys, values = device.run(source, {"x": x, "tags": tags, "down": True}, "up order keys values")
    assert_array_equal(up, np.sort(x, axis))
    assert_array_equal(np.sort(up.view(f"u{x.itemsize}"), axis), np.sort(x.view(f"u{x.itemsize}"), axis))
    assert_array_equal(order, stable_order(x, axis, False))
    assert_same(keys, np.take_along_axis(x, stable_order(x, axis, True), axis))
    assert_array_equal(values, np.take_along_axis(tags, stable_order(x, axis, True), axis))


TOPS = [
    ("f32", [4, 100], 1, 3, "distinct", ""),
    ("f32", [4, 100], 1, 9, "mixed", ""),
    ("i16", [33, 2], 0, 33, "mixed", ""),
    ("f32", [2000], 0, 64, "distinct", ""),
    ("f32", [2000], 0, 50, "mixed", "with warps = 3"),
    ("f32", [2000], 0, 50, "zeros", ""),
    ("f64", [2, 700], 1, 20, "nans", ""),
    ("f16", [1500, 3], 0, 100, "mixed", ""),
    ("f16", [2, 600, 2], -2, 17, "zeros", ""),
    ("f32", [3000], 0, 300, "equal", ""),
    ("u8", [5, 999], 1, 40, "distinct", ""),
    ("i64", [1024], 0, 16, "mixed", ""),
    ("i32", [4096], 0, 3, "mixed", "with blocks = 2"),
    ("f16", [70000], 0, 50, "distinct", ""),
]


@pytest.mark.parametrize("name, shape, axis, k, kind, options", TOPS)
def test_topk_gives_the_first_of_equals_first(device, name, shape, axis, k, kind, options):
    x, all_of = numbers(shape, name, kind), whole(shape)
    want = stable_order(x, axis, True).take(range(k), axis)
    source = f"""kernel k(x: {name}{shape}, out values: {name}{list(want.shape)}, out at: i32{list(want.shape)}) {{
        grid _ in 0..1 {options} {{ (values{all_of}, at{all_of}) = topk(x{all_of}, {k}, {axis}); }} }}"""
    values, at = device.run(source, {"x": x}, "values at")
    assert_array_equal(at, want)
    assert_same(values, np.take_along_axis(x, want, axis))


def test_they_work_in_loops_and_outside_grids(device):
    source = """kernel k(x: f32[3, 400], turn: i32, out y: i32[3, 12]) {
        let order = argsort((arange(12) * 5 + turn) % 12, 0);
        grid _ in 0..1 { for row in 0..3 { y[row, :] = topk(x[row, :], 12, 0)[1][order]; } }
    }"""
    x = numbers([3, 400], "f32")
    want = stable_order(x, 1, True)[:, np.argsort((np.arange(12) * 5 + 7) % 12)]
    assert_array_equal(device.run(source, {"x": x, "turn": 7}, "y"), want)


def test_the_example_serves_short_rows_ahead_of_time(tilec, examples):
    tilec(examples / "topk.tile", "--variant=fast", "-o", "topk.ptx")
    x = numbers([3, 100], "f32")
    np.save(tilec.folder / "x.npy", x)
    tilec("run", "topk.ptx", "--device=sim", "x=x.npy", "--save=at=at.npy")
    assert_array_equal(np.load(tilec.folder / "at.npy"), stable_order(x, 1, True)[:, :64])


def test_the_example_takes_rows_of_any_length(device, examples):
    x = numbers([3, 777], "f32")
    x[1] = -np.inf
    assert_array_equal(device.run(examples / "topk.tile", {"x": x}, "at", K=20), stable_order(x, 1, True)[:, :20])
