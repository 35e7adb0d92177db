"""The facts that each variant is compiled for."""

import re
from pathlib import Path

import pytest

FACTS = r"\b(contiguous|aligned|whole|bounded)\b(?: ?= ?(\d+))?"


def facts_of(tilec, name, *words):
    """The facts on the tensor of this name, in each variant."""
    lines = tilec(*words, "--emit-ir=simplify").stdout.splitlines()
    return [" ".join(map("".join, re.findall(FACTS, line))) for line in lines if line.lstrip().startswith(f"%{name}:")]


@pytest.mark.parametrize(
    ("shape", "fast"),
    [
        ("f32[M, N]", "contiguous1 aligned16 whole bounded"),
        ("f16[M, 64]", "contiguous1 aligned16 whole bounded"),
        ("f32[M, 3]", "contiguous1 aligned4 whole bounded"),
        ("f16[M, 3]", "contiguous1 bounded"),
        ("f32[3]", "contiguous0 aligned16 bounded"),
        ("f32[L + 1]", "contiguous0 aligned16 bounded"),
    ],
)
def test_fast_variant_asks_for_what_is_possible(tilec, shape, fast):
    Path("k.tile").write_text(f"kernel k(x: {shape}, out y: i32[L]) {{ grid i in 0..L {{ y[i] = 1; }} }}")
    assert facts_of(tilec, "x", "k.tile") == [fast, ""]


def test_one_variant_alone(tilec):
    assert facts_of(tilec, "x", "copy.tile", "--variant=general") == [""]
    assert facts_of(tilec, "x", "copy.tile", "--variant=fast") == ["contiguous1 aligned16 whole bounded"]


def test_staged_ir_keeps_its_facts(tilec):
    tilec("copy.tile", "--variant=fast", "--emit-ir=simplify", "-o", "staged.tir")
    assert facts_of(tilec, "x", "staged.tir") == ["contiguous1 aligned16 whole bounded"]


def test_chosen_passes_assume_nothing(tilec):
    text = tilec("copy.tile", "--passes=simplify").stdout
    assert "simplify" in text
    assert not re.search(FACTS, text)
