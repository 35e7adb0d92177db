"""Knobs for one call, optional parameters and extra axes. Each call is made twice, the second time by C."""

import numpy as np
import pytest

AFFINE = """
kernel affine<BIASED = %s, PLAIN = true>(
    x: f32[N], bias: f32[N] if BIASED, scale: f32, out y: f32[N], out copy: f32[N] if !PLAIN,
) {
    grid i in 0..N {
        var value = scale * x[i];
        if BIASED { value += bias[i]; }
        if !PLAIN { copy[i] = x[i]; }
        y[i] = value;
    }
}
"""


@pytest.fixture
def torch(fake_torch, simulated):
    return fake_torch(simulated)


def values(tensor):
    return tensor.array.fetch().tolist()


def test_sets_knobs_for_one_call(package, path, torch, slow_calls):
    bump, x = package.load(path, BY=[0, 1]).bump, torch.put(np.zeros(1, np.float32))
    for _ in range(2):
        bump(x, BY=[0, 10])
        bump(x, BY="[0, 100]")
        bump(x)
        bump(BY=None, x=x)
    assert (values(x), len(slow_calls)) == ([224], 4)
    assert package.load(path).axpy.explain(B=32) != package.load(path).axpy.explain()


@pytest.mark.parametrize("default", ["true", "false"])
def test_an_optional_parameter_follows_its_argument(package, torch, default):
    affine, x = package.loads(AFFINE % default).affine, torch.put(np.ones(1, np.float32))
    for _ in range(2):
        with_bias = affine(x, x, 2), affine(x, x, scale=2), affine(x, bias=x, scale=2), affine(x, 2, bias=x)
        without = affine(x, None, 2), affine(x, 2, bias=None), affine(x, 2, BIASED=False)
        assert [values(y) for y in with_bias + without] == [[3]] * 4 + [[2]] * 3
        y, copy = affine(x, None, 2, copy=torch.put(np.zeros(1, np.float32)))
        assert (values(y), values(copy)) == ([2], [1])


def test_leaving_an_optional_argument_out_keeps_the_default(package):
    x = np.ones(1, np.float32)
    assert package.loads(AFFINE % "false").affine(x, 2) == 2
    with pytest.raises(TypeError, match="missing the argument 'bias'; pass None"):
        package.loads(AFFINE % "true").affine(x, scale=2)
    with pytest.raises(TypeError, match="missing the argument 'bias'$"):
        package.loads(AFFINE % "false", BIASED=True).affine(x, None, 2)


def test_folds_leading_axes(package, path, torch, slow_calls):
    kernels, cube = package.load(path), np.arange(48, dtype=np.float32).reshape(2, 6, 4)
    for view in cube, cube[:, ::2], cube[::-1, ::-1, 1:], cube[:, None, :1], cube[:0, :5]:
        for _ in range(2):
            low, high = kernels.bounds(torch.put(view), low=torch.put(np.zeros(view.shape[:-1], np.float32)))
            assert (values(low), values(high)) == (view.min(-1).tolist(), view.max(-1).tolist())
    assert len(slow_calls) == 5
    assert kernels.axpy(cube, cube.ravel(), 1).tolist() == (2 * cube).tolist()


def test_refuses_to_merge_a_stack_of_matrices(package, examples):
    matmul, stack = package.load(examples / "matmul.tile").matmul, np.ones((2, 8, 16), np.float16)
    assert matmul(stack, stack[0]).tolist() == np.full((2, 8, 8), 16).tolist()
    with pytest.raises(package.LaunchError, match="cannot be merged into N, since that is a later axis of 'c'"):
        matmul(stack, stack)


def test_refuses_axes_that_do_not_fold(package, path, torch):
    kernels, cube = package.load(path), np.zeros((2, 6, 4), np.float32)
    kernels.bounds(torch.put(cube[:, ::2]))
    with pytest.raises(package.LaunchError, match="'x' has rank 3, not 2, and its first 2 axes cannot be merged"):
        kernels.bounds(torch.put(cube[:, :3]))
    with pytest.raises(
        package.LaunchError, match=r"'y' splits N into \[6, 8\], but an earlier tensor into \[2, 6, 4\]"
    ):
        kernels.axpy(cube, cube.reshape(6, 8), 1)
