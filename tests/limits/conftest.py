"""Brings in tests/support."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))
