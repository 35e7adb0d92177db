"""Fixtures for every black-box test. TILEC_BUILD names the build folder, which is `build` by default."""

import ctypes
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TILEC_BUILD", ROOT / "build")).resolve()

# A sanitizer's usual status is 1, which a test of bad input would take for a refusal.
for variable in "ASAN_OPTIONS", "UBSAN_OPTIONS":
    os.environ.setdefault(variable, "exitcode=70")


class Command:
    """Runs build/bin/tilec in the test's own folder. It is also a path, for use with `subprocess`."""

    def __init__(self, path, folder):
        self.path = path
        self.folder = folder

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def __call__(self, *words, status=0, env=None, timeout=120, **options):
        """Returns the finished process, with its output as text. Any exit status but `status` fails, unless None."""
        defaults = {"cwd": self.folder, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
        environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
        command = [self.path, *map(str, words)]
        done = subprocess.run(command, env=environment, timeout=timeout, check=False, **defaults | options)
        assert status is None or done.returncode == status, f"exit status {done.returncode}\n{done.stderr}"
        return done


def built(name):
    if not (BUILD / name).exists():
        pytest.fail(f"{BUILD / name} has not been built", pytrace=False)
    return BUILD / name


@pytest.fixture
def tilec(tmp_path):
    """The command: `tilec("k.tile", "--emit-ir").stdout`, or `tilec("absent.tile", status=1).stderr`."""
    return Command(built("bin/tilec"), tmp_path)


@pytest.fixture(scope="session")
def simulator():
    """The path of the simulator's driver library, for TILEC_CUDA_DRIVER."""
    return built("lib/libtilec-sim.so")


@pytest.fixture(scope="session")
def build():
    """The build folder."""
    return BUILD


@pytest.fixture(scope="session")
def examples():
    """The folder of example kernels."""
    return ROOT / "examples"


@pytest.fixture(scope="session")
def ptxas():
    """The path of NVIDIA's assembler."""
    folders = [os.environ["PATH"], "/usr/local/cuda/bin", str(ROOT / ".deps/cuda/bin")]
    return shutil.which("ptxas", path=os.pathsep.join(folders)) or pytest.skip("ptxas is not installed")


@functools.cache
def why_no_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "the CUDA driver is not installed"
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return "the CUDA driver finds no device"
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(f"needs a GPU, but {why_no_gpu()}")
