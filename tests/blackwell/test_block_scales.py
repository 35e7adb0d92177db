"""Block-scaled products on Tensor Cores that take the scales themselves."""

import re
from pathlib import Path

import numpy as np
import pytest

GUIDE = Path(__file__).resolve().parents[2] / "docs" / "guide" / "blackwell.md"
SOURCE = re.search(r"```tile\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.S)[1]
FORMATS = {
    "mxf8f6f4": ("e4m3", "e8m0", 32, [0.5, 1, 2]),
    "mxf4": ("e2m1", "e8m0", 32, [0.5, 1, 2]),
    "mxf4nvf4": ("e2m1", "e4m3", 16, [0.75, -1, 1.25]),
}


@pytest.fixture
def scaled(checked, integers):
    def run(kind, arch, *flags, source=SOURCE):
        elem, scale, block, values = FORMATS[kind]
        generator = np.random.default_rng(0)
        sa, sb = (generator.choice(values, (rows, 768 // block)).astype(np.float32) for rows in (140, 136))
        tensors = {"a": integers(140, 768), "sa": sa, "b": integers(136, 768), "sb": sb}
        return checked(source, f"-DW={elem}", f"-DS={scale}", *flags, arch=arch, **tensors)

    return run


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(("arch", "instruction"), [("sm_100f", "tcgen05.mma"), ("sm_120f", "mma.sync")])
def test_each_format_has_its_instruction(scaled, kind, arch, instruction):
    code = scaled(kind, arch)
    assert re.search(rf"{instruction}\S*kind::{kind}\.block_scale", code.ptx) and "cp.async.bulk.tensor" in code.ptx
    assert code.spill_bytes == 0


@pytest.mark.parametrize("arch", ["sm_100f", "sm_120f"])
@pytest.mark.parametrize("knobs", ["BM=256 BN=40 BK=64", "BM=128 BN=200 BK=192"])
def test_other_tiles(scaled, arch, knobs):
    assert "block_scale" in scaled("mxf4", arch, *(f"-D{knob}" for knob in knobs.split())).ptx


def test_an_unrolled_loop_leaves_the_scales_of_a_product_in_flight(scaled):
    code = scaled("mxf4nvf4", "sm_100f", source=SOURCE.replace("by BK {", "by BK with unroll = 2 {"))
    assert "alternates" in code.ir and "unroll = 2" in code.ir


@pytest.mark.parametrize("arch", ["sm_100f", "sm_120f"])
def test_scales_that_may_be_negative_are_decoded(scaled, arch):
    code = scaled("mxf4nvf4", arch, "-DBN=32", "-DBK=64", source=SOURCE.replace("abs(", "("))
    assert "block_scale" not in code.ptx and "pass each through `abs`" in code.explanation


@pytest.mark.parametrize(
    ("flag", "reason"), [("-DBM=64", "a multiple of 128 rows"), ("--with=warps=2", "do not divide")]
)
def test_what_tcgen05_cannot_scale_is_decoded(scaled, flag, reason):
    code = scaled("mxf4", "sm_100f", flag, "-DBN=32", "-DBK=64")
    assert "block_scale" not in code.ptx and reason in code.explanation
