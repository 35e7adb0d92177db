"""The man page, and completion in each shell."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest


def run(*words):
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    done = subprocess.run(words, capture_output=True, text=True, timeout=30, check=True)
    assert not done.stderr
    return done.stdout


def test_man_page_has_every_flag(tilec):
    tilec("--emit-man", "-o", "tilec.1")
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "tilec.1")
    assert set(re.findall(r"(?m)^  (-[\w-]+)", tilec("--help-hidden").stdout)) <= set(re.findall(r"-[\w-]+", page))


@pytest.mark.parametrize("shell", ["bash", "fish"])
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tilec tu", "tune"),
        ("tilec run sca", "scale.tile"),
        ("tilec run --che", "--check"),
        ("tilec k.tile --che", ""),
        ("tilec --arch=sm_9", "sm_90a"),
        ("tilec run --device cp", "cpu"),
    ],
)
def test_completes(tilec, shell, line, offered):
    tilec(f"--emit-completion={shell}", "-o", "script")
    if shell == "bash":
        words = line.replace("=", " = ")
        ask = f"COMP_WORDS=({words}); COMP_CWORD={len(words.split()) - 1}; _tilec; echo ${{COMPREPLY[*]}}"
    else:
        ask = f"complete -C '{line}' | cut -f1 | sed 's/.*=//'"
    assert run(shell, "-c", f"source ./script; {ask}").strip() == offered


def test_zsh_reads_its_script(tilec):
    tilec("--emit-completion=zsh", "-o", "_tilec")
    stand_in = "_arguments() { print -l -- $@ }; words=(tilec run); CURRENT=3"
    offered = run("zsh", "-fc", f"{stand_in}; source {Path('_tilec').resolve()}")
    assert "*--device=[" in offered and "--emit-llvm" not in offered
