import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent))

from support.devices import device  # noqa: E402, F401


@pytest.fixture
def check(tilec, simulator):
    """Runs a kernel on the simulator, compares it with the interpreter, and gives what `--explain` says of it."""

    def check(source, *arguments, arch="sm_90a", fallback=False):
        (tilec.folder / "k.tile").write_text(source)
        tilec("run", "k.tile", "--check", f"--arch={arch}", *arguments, env={"TILEC_CUDA_DRIVER": simulator})
        flags = ["--variant=fast", f"--arch={arch}", *["--no-fallback"] * (not fallback)]
        return " ".join(tilec("k.tile", "--explain", *flags).stdout.split())

    return check
