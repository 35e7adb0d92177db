"""Runs cuTile's Python kernels through tilec, unchanged.

import tilec.cutile
tilec.cutile.install()
"""

# A launch passes through these modules in order. One like an earlier launch goes from the first straight to the GPU,
# and if its arguments are plain, the extension reads them in its place: see cutile_templates.c.
#
#   _call         flattens the arguments into tensors and numbers, and a form that says all else about them
#   _signature    tells cuTile and tilec what they may assume of that form
#   _translation  has cuTile write the bytecode, and gives the compiled kernel its arguments
#   _launcher     stands in for cuTile's `launch`, and for the timer of its autotuner

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

try:
    import cuda.tile
    import cuda.tile.tune._tune
except ImportError as error:
    raise ImportError(f"tilec.cutile needs cuda-tile 1.6 or later: pip install 'tilec[cutile]' ({error})") from error

from .._program import is_simulator, spell_flags
from ._launcher import Launcher

__all__ = ["explain", "install", "uninstall"]

# What `install` replaces, and the launcher's method that takes its place.
HOOKS = [
    (cuda.tile, "launch", "launch"),
    (cuda.tile.tune._tune, "_benchmark", "time"),
    (cuda.tile.tune._tune, "benchmark_with_timeout", "time_without_timeout"),
]
launcher = Launcher()
replaced: list[tuple[object, str, object]] = []


def install(*flags: str, device: Literal["sim"] | None = None, explain: Callable[[str], object] | None = None) -> None:
    """Makes `cuda.tile.launch` and cuTile's autotuner use tilec. A second call only changes the settings.

    `flags` are spelled as on the command line. With `device="sim"`, launches on CPU tensors run PTX on the simulator.
    `explain`, such as `print`, is given the explanation of each kernel that is compiled.
    """
    launcher.configure(spell_flags(flags, None, None, {}), is_simulator(device), explain)
    for owner, name, method in () if replaced else HOOKS:
        replaced.append((owner, name, getattr(owner, name)))
        setattr(owner, name, getattr(launcher, method))


def uninstall() -> None:
    """Gives cuTile its own launcher back."""
    while replaced:
        setattr(*replaced.pop())


def explain(kernel: Any, arguments: tuple[Any, ...], grid: tuple[int, ...] = (1,)) -> str:
    """What becomes of each Python line in the code that such a launch runs. Nothing runs, and no GPU is needed."""
    return launcher.explain(grid, kernel, arguments)
