"""Makes this folder importable, as `conformance`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))
