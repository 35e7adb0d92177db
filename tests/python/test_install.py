"""Builds a wheel from a git URL, as `pip install` does, and uses it in a new environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

MATMUL = """
import numpy as np, tilec
a, b = (np.random.default_rng(0).integers(-3, 4, (rows, 40)).astype(np.float16) for rows in (24, 16))
assert np.array_equal(tilec.load("matmul.tile").matmul(a, b), a @ b.T)
assert np.array_equal(tilec.load("matmul.tile", device="sim").matmul(a, b), a @ b.T)
print(tilec.__file__, tilec.__version__)
"""


def run(*words, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_working_tree(root, repository):
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=root).split("\0"):
        if (root / name).is_file() and not name.startswith("tests/"):
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, repository / name)
    for words in ["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "."]:
        run("git", *words, cwd=repository)


@pytest.fixture(scope="module")
def wheel(build, examples, tmp_path_factory):
    """Without optimisation, which takes most of a build's time, and with the LLVM and libdevice of the main build."""
    if not (build / "CMakeCache.txt").exists() or not (examples.parent / ".git").exists():
        pytest.skip("needs a git checkout, and the tools that built it")
    folder = tmp_path_factory.mktemp("wheel")
    pip = sys.executable, "-m", "pip"
    fetch = [*pip, "download", "--retries=0", "--dest", folder / "tools", "scikit-build-core"]
    if subprocess.run(fetch, capture_output=True, check=False).returncode:
        pytest.skip("pip cannot fetch scikit-build-core")
    commit_working_tree(examples.parent, folder / "repository")
    tools = re.findall(r"(?m)^(TILEC_LLVM_CONFIG|TILEC_LIBDEVICE):\w+=(.*)$", (build / "CMakeCache.txt").read_text())
    settings = ["cmake.build-type=None", *(f"cmake.define.{name}={value}" for name, value in tools)]
    settings = [f"--config-settings={setting}" for setting in settings]
    run(*pip, "wheel", "--no-cache-dir", "--wheel-dir", folder, *settings, f"git+file://{folder / 'repository'}")
    shutil.rmtree(folder / "repository")
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_holds_the_libraries_and_types(wheel):
    assert re.fullmatch(r"tilec-[\d.]+-cp310-abi3-linux_\w+\.whl", wheel.name)
    names = {
        name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith((".py", "/")) and "-info" not in name
    }
    wanted = "_native.abi3.so", "_native.pyi", "py.typed", "bin/tilec", "lib/libtilec.so", "lib/libtilec-sim.so"
    assert names == {f"tilec/{name}" for name in wanted}


def test_llvms_licence_goes_with_it(wheel):
    assert any(".dist-info/licenses/llvm/" in name for name in zipfile.ZipFile(wheel).namelist())


def test_compiles_and_runs_the_matmul(wheel, examples, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/tilec"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    shutil.copy(examples / "matmul.tile", tmp_path)

    file, version = run(python, "-c", MATMUL, cwd=tmp_path, PYTHONPATH=str(Path(np.__file__).parents[1])).split()
    assert Path(file).is_relative_to(tmp_path) and f"-{version}-" in wheel.name
    assert "wgmma" in run(command, "matmul.tile", cwd=tmp_path)
    sizes = "M=70", "N=40", "K=72"
    run(command, "run", "matmul.tile", "--device=sim", "--check", *sizes, cwd=tmp_path)
