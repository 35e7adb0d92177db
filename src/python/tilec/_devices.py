"""Where kernels run: a GPU, or the interpreter."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._errors import LaunchError
from ._frameworks import HOST

if TYPE_CHECKING:
    from ._native import _Device


class Device(NamedTuple):
    handle: _Device | None  # None for the interpreter
    target: str | None
    sm_count: int


INTERPRETER = Device(None, None, sm_count=132)  # as under `tilec run`


@functools.cache
def open_device(ordinal: int) -> Device:
    if ordinal == HOST:
        return INTERPRETER
    handle, name, target, sm_count = _native.open_device(ordinal)
    if target is None:
        raise LaunchError(f"the {name} is older than any GPU that tilec compiles for")
    return Device(handle, target, sm_count)
