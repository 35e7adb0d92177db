"""Brings in tests/support and its `device` fixture."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

from support.devices import device  # noqa: E402, F401
