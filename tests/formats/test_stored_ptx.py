"""PTX that an earlier release wrote still loads and runs. The files in the folders here are never edited."""

import re
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent


@pytest.fixture
def run(tilec, simulator):
    def run(file, output, *words, **tensors):
        for name, values in tensors.items():
            np.save(tilec.folder / f"{name}.npy", values)
        words += (*(f"{name}={name}.npy" for name in tensors), f"--save={output}=result.npy")
        tilec("run", HERE / file, "--no-guards", *words, env={"TILEC_CUDA_DRIVER": simulator})
        return np.load(tilec.folder / "result.npy")

    return run


def integers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype("f4")


def test_tma_matmul(run):
    """c = a · bᵀ in f16, by a persistent kernel with tensor maps. It has only the fast variant."""
    a, b = integers(200, 456), integers(72, 456)
    assert np.array_equal(run("v1/matmul.ptx", "c", a=a, b=b), a @ b.T)


@pytest.mark.parametrize("columns", [64, 37], ids=["fast", "general"])
def test_grids_with_scratch(run, columns):
    """y = gain · x - (each column's sum, begun at 1). One grid adds the rows into a filled scratch tensor."""
    x = integers(7, columns)
    assert np.array_equal(run("v1/centre.ptx", "y", "gain=3", x=x), 3 * x - (1 + x.sum(0)))


@pytest.mark.parametrize("shape", [(3, 32), (600, 64), (5, 20)], ids=["tuned", "tuned far", "ragged"])
def test_tuned_variants_and_choices(run, shape):
    """v1/rows.tile, compiled with its tuning file."""
    x = integers(*shape)
    assert np.array_equal(run("v1/rows.ptx", "x", "gain=3", x=x), 3 * x)


def test_clusters_and_bounded_scratch(run):
    """Each pair of blocks exchanges its rows, and a second grid copies them out of scratch."""
    x = integers(6, 32)
    assert np.array_equal(run("v1/swap.ptx", "y", x=x), x[[1, 0, 3, 2, 5, 4]])


def test_formulas(run):
    """Each element of y is the fill of a scratch tensor, which the launcher computes. The simulator has 3 SMs."""
    a, b = -7, 3
    arithmetic = [a + b, a - b, a * b, a // b, a % b, -(-a // b), (a << 60) * (b << 8) >> 64, a, b]
    logic = [a & b | a ^ 8, ~a >> 1, abs(a), b, a, a, b]
    assert list(run("v1/formulas.ptx", "y", f"a={a}", f"b={b}", "r=2.5")) == [*arithmetic, *logic, 2, 3, 16, 3]


@pytest.mark.parametrize("columns", [64, 8192], ids=["whole", "divided"])
def test_forecasts(run, columns):
    """y is each row's sum. Long rows take a variant that divides the loop among blocks."""
    x = integers(2, columns)
    assert np.array_equal(run("v2/sums.ptx", "y", x=x), x.sum(1))


def test_maps_that_round_and_step(run):
    """c += a · bᵀ for every second row of a, summed over tiles of 128 rows, in tf32."""
    a, b, c = integers(256, 32), integers(64, 32), integers(64, 64)
    assert np.array_equal(run("v2/maps.ptx", "c", a=a, b=b, c=c), c + (a[:128:2] + a[128::2]) @ b.T)


def test_a_map_within_a_flat_tensor(run):
    """y is the rows of 32 that begin at multiples of the pitch in x."""
    x = integers(64 * 40)
    assert np.array_equal(run("v2/pitched.ptx", "y", "pitch=40", x=x), x.reshape(64, 40)[:, :32])


def test_a_map_for_the_last_rows(run):
    """c = a · bᵀ in f16, in tiles of 16 by 8, of which it loads only the rows in range."""
    a, b = integers(21, 128), integers(8, 128)
    assert np.array_equal(run("v2/remainder.ptx", "c", a=a, b=b), a @ b.T)


def test_aliased_tensors(run):
    """y = 2x, where the two may overlap."""
    x = integers(70)
    assert np.array_equal(run("v2/aliased.ptx", "y", x=x, y=0 * x), 2 * x)


def test_lists(run, tilec):
    """y is the items of x, one after another."""
    np.save(tilec.folder / "a.npy", integers(70))
    np.save(tilec.folder / "b.npy", integers(3))
    assert np.array_equal(run("v2/join.ptx", "y", "x=[a.npy,b.npy]"), np.concatenate([integers(70), integers(3)]))


def test_a_written_list_with_a_fixed_axis(tilec, simulator):
    """Each item of y is the transpose of that of x."""
    for name, rows in ("a", 5), ("b", 1):
        np.save(tilec.folder / f"{name}.npy", integers(rows, 2))
    words = "x=[a.npy,b.npy]", "--save=y=[c.npy,d.npy]"
    tilec("run", HERE / "v2/items.ptx", "--no-guards", *words, env={"TILEC_CUDA_DRIVER": simulator})
    assert np.array_equal(np.load(tilec.folder / "c.npy"), integers(5, 2).T)
    assert np.array_equal(np.load(tilec.folder / "d.npy"), integers(1, 2).T)


def test_the_narrowest_types(run):
    """y = x · scale + bias · (the fill of a scratch tensor, 1). The pairs of e2m1 in x bind the length of y."""
    x = integers(6)
    assert np.array_equal(run("v2/narrow.ptx", "y", "scale=4", "bias=-1.5", x=x), 4 * x - 1.5)


@pytest.mark.parametrize("n, expected", [(0, 7), (0b101, 71321)])
def test_branches_and_loops_within_loops(run, n, expected):
    """For each bit of n from the lowest, y[0] takes more digits: 1 if it is set, and otherwise 3 and 2."""
    assert run("v2/branches.ptx", "y", f"n={n}", y=np.array([7])) == expected


def test_loops_of_the_launcher(run):
    """For each i below n, y[0] takes one more digit: 1, 2, 1, and so on by turns. It asserts that i is below 5."""
    assert run("v2/turns.ptx", "y", "n=3", y=np.array([7])) == 7121


def test_a_cubins_description_is_read(tilec, simulator):
    """The simulator runs only PTX, so this stops at the launcher's checks."""
    done = tilec("run", HERE / "v1/rows.cubin", "M=2", "N=32", env={"TILEC_CUDA_DRIVER": simulator}, status=1)
    assert "rows: the scalar 'gain' was not given" in done.stderr


def test_the_files_use_every_word_of_the_format():
    runtime = HERE.parents[1] / "runtime/description"
    readers = "".join(path.read_text() for path in [runtime / "description.c", *runtime.glob("read_*.c")])
    words = re.findall(r'tokens_(?:accept|expect)\([^,]+, "(\w+)"\)', readers)
    words += re.findall(r'\{"(\w+)", IN_', readers) + re.findall(
        r"X\(\w+, (\w+), \d\)", (runtime / "number.h").read_text()
    )
    descriptions = "".join(path.read_text().partition("\n// end\n")[0] + " end " for path in HERE.glob("v*/*.ptx"))
    assert len(words) > 60 and set(words) - set(descriptions.split()) == set()


@pytest.mark.parametrize(
    "parameter, ahead, value, version",
    [
        ("x: e4m3[2]", "", "x[0]", 1),
        ("x: e2m1[2]", "", "x[0]", 2),
        ("x: e8m0", "", "x", 2),
        ("x: f32", "let t = scratch([1], e8m0, fill = e8m0(2));", "t[0]", 2),
        ("x: f32", "let rounded = e2m1(x);", "rounded", 2),
    ],
)
def test_a_description_states_the_oldest_version_that_has_its_types(tilec, parameter, ahead, value, version):
    """An older runtime then asks for a newer one, and does not call the file damaged."""
    source = f"kernel k({parameter}, out y: f32[1]) {{ {ahead} grid i in 0..1 {{ y[i] = f32({value}); }} }}"
    (tilec.folder / "k.tile").write_text(source)
    assert tilec("k.tile", "--variant=general").stdout.startswith(f"// tilec description {version}\n")
