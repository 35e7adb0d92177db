"""IR that claims a stage must have that stage's form, and passes cannot be left out."""

import re

import pytest

SOURCE = """kernel k(a: f16[64, K], b: f16[K, 64], out c: f32[64]) {
    grid _ in 0..1 {
        var acc = zeros([64, 64], f32);
        for k in 0..K by 64 { acc += a[:, k +: 64] @ b[k +: 64, :]; }
        c[:] = sum(acc, axis = 1);
    }
}"""

# The stage, a pattern and its replacement, and the refusal.
EDITS = [
    ("simplify", "stage simplify", "stage tiling", "each grid has become a launch"),
    ("tiling", "stage tiling", "stage simplify", "does not have this operation"),
    ("tiling", "stage tiling", "stage place", "must lie in shared memory"),
    ("tiling", r"split = \[4, 1\]", "split = [8, 1]", "must share 4 warps"),
    ("tiling", "unit = wgmma", "unit = fma", "does not suit these operands"),
    ("place", "stage place", "stage pipeline", "TMA only fills the slots"),
    ("place", "vector = 8", "vector = 1000", "4, 8 or 16 bytes"),
    ("pipeline", r"( *)(commit .*\n)", r"\1take_turn\n\1\2", "no `pass_turn` follows"),
    ("pipeline", "stage pipeline", "stage sync", "each tile has a layout"),
    ("pipeline", r"= receive ", "= acquire ", "some role must receive"),
    ("pipeline", r" *copy .*\n", "", "nothing fills it"),
    ("layout", "stage layout", "stage pipeline", "does not have layouts"),
    ("sync", r"role \{warps = 4\}", "role {warps = 8}", "warps"),
]


@pytest.mark.parametrize(("stage", "pattern", "replacement", "refusal"), EDITS)
def test_a_broken_promise_is_refused(tilec, tmp_path, stage, pattern, replacement, refusal):
    (tmp_path / "k.tile").write_text(SOURCE)
    sound = tilec("k.tile", "--variant=fast", f"--emit-ir={stage}").stdout
    (tmp_path / "k.tir").write_text(sound)
    tilec("k.tir", "--emit-ir=sync")
    (tmp_path / "k.tir").write_text(re.sub(pattern, replacement, sound))
    assert refusal in tilec("k.tir", status=1).stderr.splitlines()[0]


def test_a_pass_needs_the_one_before_it(tilec, tmp_path):
    (tmp_path / "k.tile").write_text(SOURCE)
    assert "stage place" in tilec("k.tile", "--passes=tiling,place").stdout
    assert "'layout' needs 'pipeline'" in tilec("k.tile", "--passes=tiling,layout", status=1).stderr
