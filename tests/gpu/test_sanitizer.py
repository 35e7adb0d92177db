"""NVIDIA's compute-sanitizer finds no stray access, race or misused barrier."""

import subprocess

import pytest
from support.project import find_cuda_tool

pytestmark = pytest.mark.gpu

CASES = {
    # More tiles than a GPU has SMs, so that rings wrap from one point into the next.
    "matmul": "matmul.tile M=1540 N=2824 K=328",
    "matmul-odd": "matmul.tile M=129 N=257 K=131",
    "matmul-sm_80": "matmul.tile M=130 N=264 K=328 --arch=sm_80",
    "softmax-long": "softmax.tile M=3 N=50257",
    "layernorm-backward": "layernorm.tile --kernel=layernorm_backward -D GROUPS=4 M=11 N=1032",
}


@pytest.fixture(scope="session")
def sanitizer():
    return find_cuda_tool("compute-sanitizer") or pytest.skip("compute-sanitizer is not installed")


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
@pytest.mark.parametrize("case", CASES)
def test_sanitizer_is_clean(tilec, examples, sanitizer, case, tool):
    # `timeout` ends the sanitizer's children too.
    command = ["timeout", "--signal=KILL", "60", sanitizer, f"--tool={tool}", "--error-exitcode=99", "--print-limit=3"]
    command += [tilec, "run", "--device=cuda", "--no-guards", *CASES[case].split()]
    done = subprocess.run(command, cwd=examples, capture_output=True, text=True, check=False)
    report = f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    assert done.returncode == 0 and "SUMMARY: 0 " in done.stdout, report
