"""File tests of passes. Each pass has a folder, and each .tir or .tile file in it shows one behaviour.

The file's first line is a comment that gives the command's flags, such as `// --passes=simplify`. What the command
prints must equal the .expected file beside it. After a wanted change, write those files anew and read the difference:

    TILEC_UPDATE=1 python3 -m pytest tests/passes
"""

import os
import shlex
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CASES = sorted([*HERE.glob("*/*.tir"), *HERE.glob("*/*.tile")])


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_file(tilec, case):
    heading = case.read_text().partition("\n")[0]
    assert heading.startswith("// -"), "the first line must give the flags"
    done = tilec(case.name, *shlex.split(heading[2:]), cwd=case.parent, status=None)
    assert done.returncode in (0, 1), done.stderr

    expected = case.with_suffix(".expected")
    if os.environ.get("TILEC_UPDATE") == "1":
        expected.write_text(done.stderr + done.stdout)
    assert done.stderr + done.stdout == expected.read_text()


def test_every_expectation_has_a_case():
    assert set(HERE.glob("*/*.expected")) == {case.with_suffix(".expected") for case in CASES}
