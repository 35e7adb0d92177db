"""The conformance cases on the GPU: for its own target, and for sm_80."""

import pytest
from conformance.runner import Runner, each_case


@pytest.mark.gpu
@each_case
@pytest.mark.parametrize("arch", ["", "sm_80"], ids=["own", "sm_80"])
def test_case(tilec, arch, case):
    Runner(tilec, "cuda", arch).check(case)
