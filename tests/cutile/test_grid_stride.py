"""The independent iterations of a grid-stride loop become points, and no others do."""

import numpy as np
import pytest


@pytest.mark.parametrize("blocks, step", [(3, 0), (20, 0), (4, 4), (3, 4)])
def test_each_iteration_runs_once(launch, kernels, blocks, step):
    x, bias = launch.array(np.zeros((10, 50)), "i4"), launch.array(np.arange(50), "i4")
    launch((blocks,), kernels.add_to_rows, x, bias, step)
    assert np.array_equal(x, np.outer(np.arange(10) % (step or blocks) < blocks, bias))


def test_dependent_iterations_keep_their_order(launch, kernels):
    x = launch.array(np.ones((9, 64)), "i4")
    launch((1,), kernels.running_sums, x)
    assert list(x[:, 7]) == list(range(1, 10))


def test_the_loop_is_gone(hook, kernels):
    x = np.zeros((9, 64), "i4")
    for step in 0, 4:
        assert "iteration" not in hook.explain(kernels.add_to_rows, (x, x[0].copy(), step))
    assert "iteration" in hook.explain(kernels.running_sums, (x,))
