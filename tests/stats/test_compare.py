"""compare.py passes what it recorded, and fails what has grown. tests/examples holds the examples to baseline.json."""

import subprocess
import sys
from pathlib import Path

SOURCE = """kernel k<STEPS = 1>(inout x: f32[N]) {
    grid i in 0..N by 128 { static for _ in 0..STEPS { x[i +: 128] = sqrt(x[i +: 128]); } }
}"""


def test_growth_fails(tilec, tmp_path):
    def compare(*words):
        command = [sys.executable, Path(__file__).with_name("compare.py"), "old.json", "k.tile", "--tilec", tilec]
        done = subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    (tmp_path / "k.tile").write_text(SOURCE)
    assert compare("--update") == (0, "")
    status, text = compare()
    assert status == 0 and "2 entry points are within the baseline" in text
    status, text = compare("--flags=-D STEPS=4")
    assert status == 1 and "k.tile sm_90a k fast#0 grid 0: ptx_instructions grew from" in text
    status, text = compare("--arch=sm_80")
    assert status == 1 and "is not in the baseline" in text and "was not compiled" in text
    (tmp_path / "old.json").write_text("{")
    status, text = compare()
    assert status == 1 and "old.json is damaged" in text
