"""The conformance cases on the interpreter, and that a wrong result fails one."""

from dataclasses import replace

import numpy as np
import pytest
from conformance.kit import Bits, Case, Close, Holds
from conformance.runner import Runner, each_case


@each_case
def test_case(tilec, case):
    Runner(tilec, "cpu").check(case)


ZEROS = Case("kernel k(out y: f32[2]) { grid _ in 0..1 { y[:] = 0; } }", {})


@pytest.mark.parametrize(
    "wrong",
    [np.float32([0, 1]), np.zeros(2), Bits(-np.zeros(2, "f4")), Close(np.full(2, np.nan), atol=1), Holds("set", any)],
)
def test_a_wrong_result_fails(tilec, wrong):
    Runner(tilec, "cpu").check(replace(ZEROS, expect=dict(y=np.zeros(2, "f4"))))
    with pytest.raises(AssertionError, match="^y "):
        Runner(tilec, "cpu").check(replace(ZEROS, expect=dict(y=wrong)))
