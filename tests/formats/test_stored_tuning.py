"""A tuning file that an earlier release wrote keeps its meaning. The files in the folders here are never edited."""

import re
from pathlib import Path

V1 = Path(__file__).with_name("v1")
WORDS = V1 / "rows.tile", f"--tuning={V1 / 'rows.tuning'}"


def test_each_entry_becomes_a_variant(tilec):
    done = tilec(*WORDS)
    assert not done.stderr
    assert re.findall(r"tuned (\[.*?\]).*?launch .*? warps (\d+)", done.stdout, re.S) == [
        ("[4, 32]", "1"),
        ("[4096, 64]", "2"),
    ]


def test_an_entry_sets_its_knobs(tilec):
    dumps = tilec(*WORDS, "--variant=fast", "--print-after=simplify").stderr
    assert re.findall(r"(f32\[\d+, \d+\]) = load", dumps)[:2] == ["f32[1, 32]", "f32[4, 64]"]
