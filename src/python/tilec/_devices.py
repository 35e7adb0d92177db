"""Where kernels run: a GPU, the simulator or the interpreter."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._errors import LaunchError
from ._frameworks import HOST

if TYPE_CHECKING:
    from ._native import _Device, _Driver
    from ._source import Source


class Device(NamedTuple):
    handle: _Device | None  # None for the interpreter
    target: str | None
    sm_count: int


INTERPRETER = Device(None, None, sm_count=132)  # as under `tilec run`


driver = functools.cache(_native.open_driver)


@functools.cache
def describe(driver: _Driver, ordinal: int) -> Device:
    handle, name, target, sm_count = _native.open_device(driver, ordinal)
    if target is None:
        raise LaunchError(f"the {name} is older than any GPU that tilec compiles for")
    return Device(handle, target, sm_count)


def open_device(ordinal: int) -> Device:
    return INTERPRETER if ordinal == HOST else describe(driver(), ordinal)


def device_for(source: Source, ordinal: int) -> Device:
    """Where a program runs on tensors that are at `ordinal`."""
    if not source.is_simulated:
        return open_device(ordinal)
    if ordinal != HOST:
        raise LaunchError(
            f"{source.path} was loaded for the simulator, which takes tensors on the CPU, not GPU {ordinal}"
        )
    return describe(driver(_native.simulator_path()), 0)
