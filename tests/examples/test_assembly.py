"""Every example compiles for every target, always to the same bytes, and to code that ptxas has no complaint about."""

import re
import subprocess

import pytest
from support.project import EXAMPLES

NAMES = sorted(path.stem for path in EXAMPLES.glob("*.tile"))

# One target for each way of multiplying gets every choice of every knob. The others get one row length.
MAIN_TARGETS = ["sm_90a", "sm_80"]
OTHER_TARGETS = ["sm_86", "sm_89", "sm_100", "sm_120"]


def assert_assembles_cleanly(ptxas, folder, ptx, target):
    (folder / "kernel.ptx").write_text(ptx)
    command = [ptxas, "-v", f"-arch={target}", "kernel.ptx", "-o", "kernel.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
    log = done.stdout + done.stderr
    assert done.returncode == 0, log
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
    assert "(C75" not in log, log  # ptxas has serialised wgmma, or ignored setmaxnreg


@pytest.mark.parametrize("target", MAIN_TARGETS + OTHER_TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_assembles_cleanly(tilec, ptxas, tmp_path, name, target):
    source = EXAMPLES / f"{name}.tile"
    one_length = target in OTHER_TARGETS and "row_tile" in source.read_text(encoding="utf-8")
    done = tilec(source, f"--arch={target}", *(["-D", "BN=4096"] if one_length else []))
    assert not done.stderr
    assert_assembles_cleanly(ptxas, tmp_path, done.stdout, target)


@pytest.mark.parametrize("length", [32768, 51200, 131072])
@pytest.mark.parametrize("name", ["softmax", "rmsnorm", "cross_entropy"])
def test_long_rows_assemble_cleanly(tilec, ptxas, tmp_path, name, length):
    assert_assembles_cleanly(ptxas, tmp_path, tilec(EXAMPLES / f"{name}.tile", "-D", f"BN={length}").stdout, "sm_90a")


@pytest.mark.parametrize("name", NAMES)
def test_same_input_gives_the_same_bytes(tilec, name):
    """glibc fills fresh memory from MALLOC_PERTURB_, which exposes output that depends on uninitialised bytes."""
    first, second = (tilec(EXAMPLES / f"{name}.tile", env={"MALLOC_PERTURB_": fill}).stdout for fill in (0, 165))
    assert ".entry" in first
    assert first == second
