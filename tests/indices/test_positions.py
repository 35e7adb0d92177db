"""Masks and conversions that the back end works out from a thread's first position."""

import numpy as np
import pytest

# The product gives the tile a layout in which a thread has many columns of two rows.
SOURCE = """kernel k(a: f16[64, 16], b: f16[16, {n}], starts: {index}[P], limits: i32[64], out y: f32[P, 64, {n}]) {{
    grid p in 0..P {{
        let (row, column) = ({index}(arange(64)[:, none]), {index}(arange({n})[none, :]));
        let (start, limit) = ({start}, limits[:][:, none]);
        let s = a[:, :] @ b[:, :];
        y[p, :, :] = {value};
    }}
}}"""

STARTS = [0, 1, -1, 7, 9, -30, 64, -127, 300, 2**24 - 40, -(2**24) - 9, 2**30 + 65, 2**31 - 50, -(2**31)]


@pytest.fixture
def run(tilec, simulator):
    """Compares every bit with the interpreter's, and gives the PTX."""

    def run(value, n=128, index="i64", start="clamp(starts[p], -(1 << 40), 1 << 40)"):
        (tilec.folder / "k.tile").write_text(SOURCE.format(value=value, n=n, index=index, start=start))
        inputs = {
            "a": np.ones((64, 16), np.float16),
            "b": np.ones((16, n), np.float16),
            "starts": np.int32(STARTS) if index == "i32" else np.int64([*STARTS, 2**39 + 2**15 - 3, -(2**40)]),
            "limits": np.arange(64, dtype=np.int32) * 5 % 150 - 9,
        }
        for name, array in inputs.items():
            np.save(tilec.folder / f"{name}.npy", array)
        words = ["run", "k.tile", *(f"{name}={name}.npy" for name in inputs)]
        tilec(*words, "--save", "y=got.npy", env={"TILEC_CUDA_DRIVER": simulator})
        tilec(*words, "--save", "y=want.npy", "--device=cpu")
        assert np.load(tilec.folder / "got.npy").tobytes() == np.load(tilec.folder / "want.npy").tobytes()
        return tilec("k.tile", "--variant=fast").stdout

    return run


@pytest.mark.parametrize(
    ("mask", "n"),
    [
        ("column <= start + row", 128),
        ("start + column < row", 80),
        ("column > start + row - 20 && column <= start + row", 176),
        ("!(start - column >= row) || row < 5", 128),
        ("column + start >= limit && column < 100", 256),
    ],
)
def test_a_mask_takes_a_word_a_row(run, mask, n):
    ptx = run(f"where({mask}, s, -inf)", n)
    assert ptx.count("setp.l") + ptx.count("setp.g") < 30


@pytest.mark.parametrize("mask", ["start + column < row", "2 * column < row + start", "column <= start"])
def test_a_mask_of_positions_that_may_wrap(run, mask):
    run(f"where({mask}, s, 0)", index="i32", start="starts[p]")


@pytest.mark.parametrize("position", ["start + column - row", "start - 3 * column + limit", "column * 9 - row"])
def test_positions_are_converted_once_a_row_and_rounded_once(run, position):
    assert run(f"s + f32({position})").count("cvt.rn.f32.") <= 4


@pytest.mark.parametrize("position", ["start + column - row", "start + column * (1 << 20)"])
def test_converted_positions_that_may_wrap(run, position):
    run(f"s + f32({position})", index="i32", start="starts[p]")
