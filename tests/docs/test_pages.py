"""The pages that teach by example: their kernels compile, and their commands and Python do what they say.

A `tile` block is a file named after its kernel. In a `console` block, what follows a command is what it prints, with
`...` for lines left out. A page's `python` blocks are one program.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def kernels(page):
    return {re.search(r"kernel (\w+)", text)[1]: text for text in blocks(page, "tile")}


def save_kernels(page, folder):
    for name, text in kernels(page).items():
        (folder / f"{name}.tile").write_text(text, encoding="utf-8")


@pytest.mark.parametrize("page", ["guide/tutorial.md", "guide/explain.md"])
def test_the_commands_print_what_is_shown(tilec, simulator, page):
    save_kernels(page, tilec.folder)
    commands = re.findall(r"^\$ tilec (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.M)
    assert commands
    for command, shown in commands:
        done = tilec(*shlex.split(command), env={"TILEC_CUDA_DRIVER": simulator, "TILEC_PTXAS": ""})
        pattern = "".join(r"(?:.*\n)*?" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
        assert re.fullmatch(pattern, done.stdout) and not done.stderr, f"{command}\n{done.stderr}{done.stdout}"


def test_the_tutorials_python_runs(build, tmp_path):
    if not (build / "python/tilec/_native.abi3.so").exists():
        pytest.skip("this build has no Python package")
    save_kernels("guide/tutorial.md", tmp_path)
    program = "".join(blocks("guide/tutorial.md", "python"))
    assert program.count("assert") >= 4
    environment = os.environ | {"PYTHONPATH": str(build / "python"), "TILEC_CACHE_DIR": ""}
    subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=tmp_path, env=environment, check=True)


ARGUMENTS = {
    "add": "N=3000",
    "softmax_rows": "M=3 N=200",
    "matmul": "M=130 N=72 K=136",
    "linear": "M=130 N=72 K=136",
    "attention": "H=1 N=200 scale=0.125",
}


@pytest.mark.parametrize("name", kernels("guide/tutorial.md"))
def test_a_tutorial_kernel_agrees_with_the_interpreter(tilec, simulator, name):
    save_kernels("guide/tutorial.md", tilec.folder)
    done = tilec("run", f"{name}.tile", "--check", *ARGUMENTS[name].split(), env={"TILEC_CUDA_DRIVER": simulator})
    assert "agrees with the interpreter" in done.stdout and not done.stderr
