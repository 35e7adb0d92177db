import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE)]

from support.devices import device  # noqa: E402, F401


@pytest.fixture(scope="session")
def exported():
    """The path of the file that export.py wrote under a name."""
    return lambda name: HERE / f"{name}.tilebc"


@pytest.fixture
def launch(device, exported):  # noqa: F811
    """Runs an exported kernel on a grid, and gives the arguments at the positions that `results` lists."""

    def launch(name, grid, *arguments, results, **named):
        named |= {f"arg{i}": each for i, each in enumerate(arguments) if each is not None}
        named |= {f"grid_{axis}": size for axis, size in zip("xyz", grid, strict=False)}
        return device.run(exported(name), named, " ".join(f"arg{i}" for i in results))

    return launch
