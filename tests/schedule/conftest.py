"""Fixtures for the tests of schedules."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent))

from support.devices import device  # noqa: E402, F401


@pytest.fixture
def compiled(tilec):
    """`compiled(source, "--emit-ir=sync")` gives the finished process, for the fast variant."""

    def compiled(source, *flags):
        (tilec.folder / "k.tile").write_text(source)
        return tilec("k.tile", "--variant=fast", *flags)

    return compiled
