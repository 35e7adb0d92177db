"""Where this checkout keeps things, and its Python package. TILEC_BUILD names the build folder."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TILEC_BUILD", ROOT / "build")).resolve()
EXAMPLES = ROOT / "examples"


def find_cuda_tool(name):
    """The path of one of the toolkit's programs, or None."""
    folders = [os.environ["PATH"], "/usr/local/cuda/bin", str(ROOT / ".deps/cuda/bin")]
    return shutil.which(name, path=os.pathsep.join(folders))


def import_tilec():
    if str(BUILD / "python") not in sys.path:
        sys.path.insert(0, str(BUILD / "python"))
    import tilec

    return tilec


def source_and_flags(words):
    """Each word is a .tile file (the last counts, and may be in examples/), a KNOB=VALUE or a --flag."""
    source = Path([word for word in words if word.endswith(".tile")][-1])
    flags = [word if word.startswith("-") else f"-D{word}" for word in words if not word.endswith(".tile")]
    return source if source.parent.name else EXAMPLES / source, flags


def load_kernel(name, words):
    source, flags = source_and_flags(words)
    return getattr(import_tilec().load(source, *flags), name)
