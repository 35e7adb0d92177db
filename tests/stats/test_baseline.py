"""No example costs more than baseline.json records. After a wanted change, record it anew:

TILEC_UPDATE=1 python3 -m pytest tests/stats
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_examples_are_within_the_baseline(tilec, examples, ptxas):
    sources = [path for path in sorted(examples.glob("*.tile")) if "\nkernel " in "\n" + path.read_text()]
    command = [sys.executable, HERE / "compare.py", HERE / "baseline.json", *sources, "--arch=sm_90a", "--arch=sm_80"]
    command += ["--update"] if os.environ.get("TILEC_UPDATE") == "1" else []
    done = subprocess.run([*command, "--tilec", tilec], env=os.environ | {"TILEC_PTXAS": ptxas}, check=False)
    assert done.returncode == 0
