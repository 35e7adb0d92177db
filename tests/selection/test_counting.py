"""Histograms, and atomics on buffers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

RANDOM = np.random.default_rng(0)


def counts(x, bins):
    return np.bincount(x[(x >= 0) & (x < bins)].astype(int), minlength=bins)


@pytest.mark.parametrize(
    "name, shape, bins, options",
    [
        ("int8", [100], 300, ""),
        ("uint8", [7, 33], 256, ""),
        ("int16", [3, 5, 9], 1, "with warps = 3"),
        ("int32", [6000], 45, ""),
        ("int32", [6000], 45, "with blocks = 2"),
        ("uint32", [5], 7, ""),
        ("int64", [500], 5000, ""),
    ],
)
def test_a_histogram_counts_what_is_in_range_and_not_masked(device, name, shape, bins, options):
    x = RANDOM.integers(-bins // 4 - 2, bins * 5 // 4 + 2, shape).astype(name)
    if name == "int64":
        x[::3] += 2**32
    mask, all_of = RANDOM.random(shape[-1]) < 0.7, ", ".join(":" * len(shape))
    source = f"""kernel k(x: {name[0]}{8 * x.itemsize}{shape}, keep: bool[{shape[-1]}], out y: i32[2, {bins}]) {{
        grid _ in 0..1 {options} {{
            y[0, :] = histogram(x[{all_of}], {bins});
            y[1, :] = histogram(x[{all_of}], {bins}, mask = keep[:]);
        }}
    }}"""
    assert_array_equal(device.run(source, {"x": x, "keep": mask}, "y"), [counts(x, bins), counts(x[..., mask], bins)])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_histogram_counts_each_line_along_an_axis(device, axis):
    x = RANDOM.integers(-1, 8, (5, 40, 3), np.int32)
    want = np.apply_along_axis(counts, axis, x, 6)
    source = f"""kernel k(x: i32[5, 40, 3], out y: i32{list(want.shape)}) {{
        grid _ in 0..1 {{ y[:, :, :] = histogram(x[:, :, :], 6, axis = {axis}); }} }}"""
    assert_array_equal(device.run(source, {"x": x}, "y"), want)


def test_histograms_add_up_in_a_loop(device, tilec):
    source = """kernel k(x: i32[N], out y: i32[16]) { grid _ in 0..1 {
        var total = histogram(x[0], 16) + histogram(3, 16);
        for i in 0..N by 256 { total += histogram(load(x[i +: 256], pad = -1), 16); }
        y[:] = total;
    } }"""
    x = RANDOM.integers(0, 16, 1000, np.int32)
    assert_array_equal(device.run(source, {"x": x}, "y"), counts(np.append(x, [x[0], 3]), 16))
    assert "stay in shared memory" in " ".join(tilec("kernel.tile", "--explain").stdout.split())


@pytest.mark.parametrize("name, dtype", [("u8", np.uint8), ("i32", np.int32)])
def test_the_example_counts_keys_of_any_number(device, examples, name, dtype):
    keys = RANDOM.integers(0, 300, 40001).astype(dtype)
    assert_array_equal(device.run(examples / "histogram.tile", {"keys": keys}, "counts", T=name), counts(keys, 256))


POOLED = {
    "each block adds once": ("atomic_add(y[:], counted);", True),
    "masked and widened": ("atomic_add(wide[:], counted * 3, mask = i % 512 == 0);", True),
    "twice": ("atomic_add(y[:], counted); atomic_add(y[1 +: 40], 2);", True),
    "at a place of its own": ("atomic_add(y[i / 256 +: 40], counted);", False),
    "after uneven work": ("for j in 0..x[i] % 3 { wide[i + j] = 1; } atomic_add(y[:], counted);", False),
    "beside an ordered one": ("atomic_add(y[:], counted); atomic_add(wide[0], 1, order = release);", False),
}


@pytest.mark.parametrize("name", POOLED)
def test_points_that_add_to_one_place_share_their_atomics(tilec, simulator, name):
    update, pooled = POOLED[name]
    (tilec.folder / "k.tile").write_text(
        f"""kernel k(x: u8[N], inout y: i32[40], inout wide: i64[40]) {{ grid i in 0..N by 256 {{
            let counted = histogram(x[i +: 256], 40, mask = i + arange(256) < N);
            {update}
        }} }}"""
    )
    np.save(tilec.folder / "x.npy", RANDOM.integers(0, 50, 70001, np.uint8))
    tilec("run", "k.tile", "x=x.npy", "--device=cuda", "--check", env={"TILEC_CUDA_DRIVER": simulator})
    assert ("stay resident" in tilec("k.tile", "--explain").stdout) == pooled


UPDATES = {"add": np.add, "min": np.minimum, "max": np.maximum, "and": np.bitwise_and, "xor": np.bitwise_xor}


@pytest.mark.parametrize(
    "update, name", [("add", "i32"), ("add", "f16"), ("add", "f64"), ("min", "i64"), ("max", "f32"), ("xor", "u32")]
)
def test_an_atomic_on_a_buffer_updates_once_for_each_element(device, update, name):
    source = f"""kernel k(at: i32[200], x: {name}[200], out y: {name}[3, 8]) {{ grid p in 0..3 {{
        let b = buffer([2, 8], {name});
        b[:, :] = 5;
        for i in 0..p {{ atomic_{update}(b[1, at[:]], x[:], mask = arange(200) != 7); }}
        y[p, :] = b[1, :];
    }} }}"""
    at = RANDOM.integers(-2, 10, 200, np.int32)
    x = RANDOM.integers(0, 10, 200).astype(f"{name[0]}{int(name[1:]) // 8}")
    want, counted = np.full((3, 8), 5, x.dtype), (at >= 0) & (at < 8) & (np.arange(200) != 7)
    for p in (1, 2, 2):
        UPDATES[update].at(want[p], at[counted], x[counted])
    assert_array_equal(device.run(source, {"at": at, "x": x}, "y"), want)


def test_an_atomic_on_a_buffer_gives_the_old_values(device, tilec):
    source = """kernel k(out slots: i32[50], out y: i32[5]) { grid _ in 0..1 {
        let b = buffer([2], i32);
        b[:] = 10 * arange(2);
        slots[:] = atomic_add(b[zeros([50], i32)], 1);
        y[0] = atomic_xchg(b[0], 7);
        y[1] = atomic_cas(b[1], 9, 1) + atomic_cas(b[1], 10, 2);
        y[2] = atomic_add(b[2], 1);
        y[3 +: 2] = b[:];
    } }"""
    slots, y = device.run(source, {}, "slots y")
    assert_array_equal(np.sort(slots), np.arange(50))
    assert_array_equal(y, [50, 20, 0, 7, 2])
    assert "atomic atomic_xchg(b[0], 7): i32 in shared" in " ".join(tilec("kernel.tile", "--explain").stdout.split())


def test_roles_and_blocks_count_in_one_buffer(device, tilec):
    if device.arch == "sm_80":
        pytest.skip("sm_80 has no clusters")
    source = """kernel k(x: i32[4, 128], out y: i32[8]) { grid p in 0..2 with cluster = [2] {
        let b = buffer([8], i32);
        role i in 0..2 {
            if i == 0 { b[:] = 0; }
            cluster_sync();
            if p == 0 { atomic_add(b[x[i, :]], 1); } else { atomic_add(peer(b, 0)[x[2 + i, :]], 1); }
            cluster_sync();
            if p + i == 0 { y[:] = b[:]; }
        }
    } }"""
    x = RANDOM.integers(0, 8, (4, 128), np.int32)
    assert_array_equal(device.run(source, {"x": x}, "y"), counts(x, 8))
    assert "race" not in tilec("run", "kernel.tile", "--device=cpu", "x=x.npy").stderr
