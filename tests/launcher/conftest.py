"""Fixtures for grids under control flow."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

from support.devices import device  # noqa: E402, F401
