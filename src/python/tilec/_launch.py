"""Runs a kernel whose arguments are complete: on a GPU, the simulator or the interpreter."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from . import _native
from ._plans import Specialization
from ._tensors import Reader

if TYPE_CHECKING:
    from ._native import _Argument, _Arguments, _Device, _Kernel


def launch(code: _Kernel, arguments: _Arguments, device: _Device, reader: Reader) -> None:
    """An array that belongs to another stream is kept in order by waiting, before the launch and after it."""
    stream = reader.streams[0] if reader.streams else 0
    others = set(reader.streams) - {stream}
    for other in others:
        _native.wait_for_stream(device, other)
    _native.launch(code, arguments, device, stream)
    if others or reader.must_finish:
        _native.wait_for_stream(device, stream)


def tensors_of(argument: _Argument) -> list[Any]:
    return argument if isinstance(argument, list) else [argument]


def simulate(specialization: Specialization, arguments: _Arguments, device: _Device, sm_count: int) -> None:
    """Runs on copies of host tensors. After a fault or Ctrl-C, the tensors are as they were."""
    _native.check(specialization.interface, arguments, sm_count)  # since copies never overlap
    code = specialization.code(arguments, device, sm_count)
    allocations = []

    def upload(argument: _Argument) -> _Argument:
        if not isinstance(argument, tuple):
            return list(map(upload, argument)) if isinstance(argument, list) else argument
        allocation, address = _native.upload(device, argument)
        allocations.append(allocation)
        return *argument[:3], address

    copies = list(map(upload, arguments))
    outcome: Future[None] = Future()

    def run(*_kept_alive: object) -> None:
        try:
            _native.launch(code, tuple(copies), device, 0)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    # Nothing can interrupt a call into a driver, so another thread makes it, and this one stays free to take signals.
    threading.Thread(target=run, args=allocations, daemon=True).start()
    outcome.result()
    for i in specialization.written:
        for copy, original in zip(tensors_of(copies[i]), tensors_of(arguments[i]), strict=True):
            _native.copy_to_host(device, copy, original)
