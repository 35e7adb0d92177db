"""Staged IR with a random edit is compiled or refused, and never crashes the passes or the back end."""

import re
import subprocess
import sys
from pathlib import Path


def test_edited_ir_is_compiled_or_refused(tilec, tmp_path):
    command = [sys.executable, Path(__file__).with_name("edits.py"), "500", "--tilec", tilec, "--keep", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(
        int(count) > 50 for count in re.fullmatch(r"(\d+) compiled, (\d+) refused, 0 failed\n", done.stdout).groups()
    )
