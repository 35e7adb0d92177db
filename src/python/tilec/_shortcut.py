"""What the extension needs in order to repeat a call by itself. dispatcher.c says when it does."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._native import _Device, _Kernel


class Shortcut(NamedTuple):
    code: _Kernel
    device: _Device
    sources: tuple[int | Callable[[], Any] | None, ...]  # of each parameter: its argument's position, or an allocator
    outputs: tuple[int, ...]  # the `out` parameters
    guards: tuple[Callable[[Any], bool] | None, ...]  # for each argument, a test that it must pass
    conditions: dict[Callable[[], object], object]  # each function must return that very object
    written: tuple[int, ...]  # the parameters that are passed and written
    note_writes: Callable[[tuple[Any, ...]], None] | None  # takes their tensors
