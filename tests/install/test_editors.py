"""Each editor's highlighting agrees with the language."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RESERVED = re.findall(r'PLAIN\(\w+, +"([a-z]+)"\)', (ROOT / "frontend/tile/token_kinds.def").read_text())
TYPES = re.findall(r"ELEM\((\w+),(?!.*PACKED)", (ROOT / "ir/core/elems.def").read_text())

# What is at the start of each line.
KINDS = {word: "constant" if word == "none" else "keyword" for word in RESERVED}
KINDS |= {f"{name.lower()}(x)": "type" for name in TYPES}
KINDS |= {"out y: T": "keyword", "role fetch {": "keyword", "out in 0..4": "", "out = 1": "", "grids": "", "f320": ""}
KINDS |= {"sum(x)": "function", "0..N": "number", "1_0.5e-3": "number", "0xff": "number", "+: 4": "operator"}
KINDS |= {'"a \\" // b"': "string", "// let": "comment", "/* let */": "comment"}


@pytest.mark.skipif(not shutil.which("vim"), reason="vim is not installed")
def test_vim(tmp_path):
    (tmp_path / "k.tile").write_text("\n".join(KINDS))
    ask = """call writefile(map(range(1, line('$')), 'synIDattr(synID(v:val, 1, 1), "name")'), 'groups')"""
    setup = ["--cmd", f"set runtimepath^={ROOT}/src/editors/vim", "--cmd", "filetype plugin on", "--cmd", "syntax on"]
    command = ["vim", "-es", "-N", "-u", "NORC", "-i", "NONE", *setup, "-c", ask, "-c", "quit", "k.tile"]
    subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=30, check=True)
    groups = (tmp_path / "groups").read_text().splitlines()
    assert dict(zip(KINDS, (group.removeprefix("tile").lower() for group in groups), strict=True)) == KINDS


def test_textmate():
    """The grammar keeps to patterns that Python reads in the same way."""
    assert {"kernel", "e5m2(x)"} < set(KINDS)
    rules = json.loads((ROOT / "src/editors/vscode/tile.tmLanguage.json").read_text())["patterns"]

    def kind(line):
        scope = next((rule["name"] for rule in rules if re.match(rule.get("match") or rule["begin"], line)), "")
        parts = scope.replace("numeric", "number").split(".")
        return next((part for part in reversed(parts) if part in KINDS.values()), "")

    assert {line: kind(line) for line in KINDS} == KINDS
