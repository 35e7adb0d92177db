"""Kernel.explain and Kernel.report."""

import numpy as np
import pytest


@pytest.fixture
def matmul(package, examples):
    return package.load(examples / "matmul.tile", BM=128, BN=256, BK=64).matmul


def test_without_arguments_it_is_the_commands_text(package, tilec, examples):
    add = package.load(examples / "vector_add.tile").vector_add
    assert add.explain() == tilec(examples / "vector_add.tile", "--explain").stdout
    assert add.report() == tilec(examples / "vector_add.tile", "--report=-").stdout


def test_it_follows_the_arguments_and_runs_nothing(matmul):
    a, c = np.ones((64, 64), np.float16), np.full((64, 64), 7, np.float16)
    text = matmul.explain(a, a.T, c=c)
    assert text.startswith("== matmul: the variant for these arguments, on sm_90a") and text.count("==") == 1
    assert "b: axis 0 is contiguous" in text and ".f32.f16.f16" in text
    assert (c == 7).all()


def test_an_absent_output_is_taken_as_newly_allocated(matmul):
    a, b = np.ones((64, 64), np.float16), np.ones((63, 64), np.float16)
    assert matmul.explain(a, b) == matmul.explain(a, b, c=np.empty((64, 63), np.float16))
    assert "the rows of 'c' are not known to start" in matmul.explain(a, b)


def test_it_names_what_the_sizes_chose(package, examples):
    matmul, a = package.load(examples / "matmul.tile").matmul, np.empty((64, 65536), np.float16)
    title = matmul.explain(a, a).splitlines()[0]
    assert title.startswith("== matmul, BM = ") and "with a loop divided among blocks" in title


def test_wrong_arguments_are_refused_as_in_a_call(package, matmul):
    with pytest.raises(package.LaunchError, match="K"):
        matmul.explain(np.ones((8, 8), np.float16), np.ones((8, 16), np.float16))
