"""The code for a row kernel follows the length of its rows."""

import numpy as np
import pytest

ROWS = """
kernel twice(x: f16[M, N], out y: f16[M, N]) {
    grid m in 0..M {
        var top = f16(-inf);
        for n in 0..N by 8192 { top = maximum(top, max(x[m, n +: 8192])); }
        for n in 0..N by 8192 { y[m, n +: 8192] = x[m, n +: 8192] - top; }
    }
}
kernel once(x: f16[M, N], out y: f16[M, N]) {
    grid m in 0..M { y[m, 0 +: 256] = x[m, 0 +: 256] - max(x[m, 0 +: 256]); }
}
"""


def explained(package, name, rows, length):
    return " ".join(package.loads(ROWS)[name].explain(np.empty((rows, length), np.float16)).split())


@pytest.mark.parametrize("length, alone", [(32768, False), (122880, True)])
def test_rows_that_are_read_twice_stay_in_l2(package, length, alone):
    assert ("with one block on each SM" in explained(package, "twice", 2048, length)) == alone


@pytest.mark.parametrize("length, staged", [(197, 2), (198, 2), (200, 0)])
def test_short_rows_that_start_between_vectors_move_as_one_run(package, length, staged):
    assert explained(package, "once", 1000, length).count("realigned in shared memory") == staged


@pytest.mark.parametrize("length, pitch", [(77, 79), (50, 54), (49, 54), (100, 108), (98, 108)])
def test_short_rows_leave_their_gaps_alone(package, length, pitch):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 150, pitch)).astype(np.float16)
    want = y.copy()
    want[:, :length] = x[:, :length] - x[:, :length].max(axis=1, keepdims=True, initial=0)
    package.loads(ROWS, device="sim").once(x[:, :length], y=y[:, :length])
    np.testing.assert_array_equal(y, want)


def test_each_length_gets_code_that_serves_it(package):
    once = package.loads(ROWS, device="sim").once
    for length in 80, 72, 88, 8, 256, 264, 80:
        x = np.arange(3 * length, dtype=np.float16).reshape(3, length)
        seen = x[:, :256]
        np.testing.assert_array_equal(once(x)[:, :256], seen - seen.max(axis=1, keepdims=True))
