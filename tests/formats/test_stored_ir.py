"""The stored .tir files hold all that the portable form can. tests/unit/interpret_test.c runs them."""

import re
from pathlib import Path

HERE = Path(__file__).parent
IR = HERE.parents[1] / "ir"
STORED = "".join(path.read_text() for path in HERE.glob("v*/*.tir"))
TAKEN = {
    (op.lower(), key.lower())
    for op, key in re.findall(
        r"^ +(?:TAKES|NEEDS)\((\w+), +(\w+),", (IR / "verify/attribute_rules.c").read_text(), re.M
    )
}

# The text has other places for these, and facts belong to a variant, which is never stored.
UNSPELLED = {("const", "bits"), ("extent", "name"), ("scalar", "name"), ("tensor", "name")}
FACTS = {"contiguous", "aligned", "whole", "bounded", "unaligned_pitch"}


def test_the_files_give_each_operation_every_attribute_that_it_takes():
    used = {
        (op, key)
        for op, attributes in re.findall(r"^ *(?:%[^=\n]*= )?(\w+)[^{\n]*\{(.+)\}", STORED, re.M)
        for key in re.findall(r"(?:^|, )(\w+)", attributes)
    }
    assert len(TAKEN) > 80 and {(op, key) for op, key in TAKEN - UNSPELLED - used if key not in FACTS} == set()


def test_the_files_use_every_word_of_those_attributes():
    rows = re.findall(r"^ATTR\(\w+, +(\w+), +WORD, (.*?)\)", (IR / "core/attrs.def").read_text(), re.M)
    portable = {key for _, key in TAKEN}
    settings = [f"{key} = {word}" for key, words in rows if key in portable for word in re.findall(r"\w+", words)]
    assert len(settings) > 40 and [setting for setting in settings if not re.search(rf"{setting}\b", STORED)] == []


def test_the_files_use_every_element_type():
    types = re.findall(r"^ELEM\(\w+, +(\w+),", (IR / "core/elems.def").read_text(), re.M)
    assert len(types) > 15 and [name for name in types if not re.search(rf": {name}\b", STORED)] == []
