"""A block whose tiles are too large for an SM becomes several, unless its parts depend on each other."""

import sys

import numpy as np
import pytest


def operands(array):
    random = np.random.default_rng(0)
    shapes = {(200, 64): "f2", (64, 232): "f2", (200, 232): "f4"}
    return [array(random.integers(-2, 3, shape), dtype) for shape, dtype in shapes.items()]


def test_rows_go_to_different_blocks(launch, kernels):
    a, b, c = operands(launch.array)
    expected = c + np.tril(a.astype("f4") @ b.astype("f4"))
    launch((1,), kernels.add_lower_triangle, a, b, c)
    assert np.array_equal(c, expected)


def test_columns_do_where_rows_are_summed(launch, kernels):
    a, b, c = operands(launch.array)
    launch((1,), kernels.column_sums, a, b, c)
    assert np.array_equal(c[0], (a.astype("f4") @ b.astype("f4")).sum(0))


@pytest.mark.parametrize("name", ["add_transposed", "whole_sum"])
def test_parts_that_depend_on_each_other_are_refused(hook, kernels, name):
    with pytest.raises(sys.modules["tilec"].CompileError, match=r"f32\[256, 256\] accumulator"):
        hook.explain(getattr(kernels, name), tuple(operands(np.asarray)))
