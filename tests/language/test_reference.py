"""docs/reference/language.md: its examples compile, and it leaves no function out."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/reference/language.md").read_text(encoding="utf-8")
EXAMPLES = {re.search(r"kernel (\w+)", text)[1]: text for text in re.findall(r"```tile\n(.*?)```", PAGE, re.S)}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_compiles_without_a_warning(language, name):
    language.write(EXAMPLES[name])
    done = language.tilec("k.tile")
    assert f".entry {name}" in done.stdout
    assert done.stderr == ""


def test_every_function_is_described():
    names = re.findall(r"^BUILTIN\(([a-z]\w*)", (ROOT / "frontend/check/builtin_table.def").read_text(), re.M)
    names += re.findall(r"^fn ([a-z]\w*)", (ROOT / "frontend/check/library.tile").read_text(), re.M)
    assert {"zeros", "philox"} <= set(names)
    assert [name for name in names if not re.search(rf"`{name}[`(]", PAGE)] == []
