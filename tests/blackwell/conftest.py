"""Runs kernels for Blackwell's families on the simulator, and compares them with the interpreter."""

import json
from dataclasses import dataclass

import numpy as np
import pytest


@dataclass
class Compiled:
    ptx: str
    ir: str
    explanation: str  # on one line
    spill_bytes: int


@pytest.fixture
def integers():
    """Small whole numbers, whose sums are exact in any order."""
    generator = np.random.default_rng(0)
    return lambda *shape: generator.integers(-2, 3, shape).astype(np.float32)


@pytest.fixture
def compiled(tilec, ptxas):
    """The fast variant of a file, which ptxas must take."""

    def compile_file(path, *flags, arch="sm_100f"):
        words = path, "--variant=fast", f"--arch={arch}", *flags
        stats = json.dumps(json.loads(tilec(*words, "--stats=json", env={"TILEC_PTXAS": ptxas}).stdout))
        spills = [int(after.partition(",")[0].rstrip("}]")) for after in stats.split('"spill_bytes": ')[1:]]
        explanation = " ".join(tilec(*words, "--explain", env={"TILEC_PTXAS": ""}).stdout.split())
        return Compiled(tilec(*words).stdout, tilec(*words, "--emit-ir=sync").stdout, explanation, max(spills))

    return compile_file


@pytest.fixture
def checked(tilec, compiled, tmp_path):
    """Checks that a kernel's `out c` is the interpreter's, whether asynchronous work ends early or late."""

    def check(source, *flags, arch="sm_100f", **arguments):
        (tmp_path / "k.tile").write_text(source)
        words = ["run", "k.tile", *flags]
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(tmp_path / f"{name}.npy", value)
            words.append(f"{name}={name}.npy" if isinstance(value, np.ndarray) else f"{name}={value}")
        tilec(*words, "--device=cpu", "--save=c=wanted.npy")
        wanted = np.load(tmp_path / "wanted.npy")
        for schedule in "earliest", "latest":
            card = {"TILEC_SIM_CAPABILITY": f"{arch[3:5]}.0", "TILEC_SIM_SMS": 2, "TILEC_SIM_SCHEDULE": schedule}
            tilec(*words, "--device=sim", f"--arch={arch}", "--save=c=got.npy", env=card)
            assert np.array_equal(np.load(tmp_path / "got.npy"), wanted) and wanted.any()
        return compiled("k.tile", *flags, arch=arch)

    return check
