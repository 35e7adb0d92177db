"""The conformance cases on the simulator, with wgmma and with mma.sync."""

import pytest
from conformance.runner import Runner, each_case


@each_case
@pytest.mark.parametrize("arch", ["sm_90a", "sm_80", "sm_100f"])
def test_case(tilec, arch, case):
    Runner(tilec, "sim", arch).check(case)
