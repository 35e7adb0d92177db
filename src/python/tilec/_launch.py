"""Runs a kernel whose arguments are complete: on a GPU, the simulator or the interpreter."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from . import _native
from ._plans import Specialization
from ._tensors import Reader
from ._types import TYPE_BY_DTYPE, TYPES

if TYPE_CHECKING:
    from ._native import _Argument, _Arguments, _Device, _Kernel, _Tensor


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


def byte_range(tensor: _Tensor) -> range:
    """From its lowest address to past its highest."""
    element, shape, strides, address = tensor
    size = TYPES[element][1]
    reaches = [(extent - 1) * stride * size for extent, stride in zip(shape, strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return range(0) if 0 in shape else range(address + below, address + above + size)


def regions_of(arguments: _Arguments) -> list[range]:
    """The tensors' bytes, joined where they overlap."""
    ranges = [byte_range(each) for argument in arguments for each in tensors_of(argument) if isinstance(each, tuple)]
    regions: list[range] = []
    for each in sorted(filter(None, ranges), key=lambda each: each.start):
        last = regions.pop() if regions and each.start < regions[-1].stop else each
        regions.append(range(last.start, max(last.stop, each.stop)))
    return regions


def simulate(specialization: Specialization, arguments: _Arguments, device: _Device, sm_count: int) -> None:
    """Runs on copies of host tensors. After a fault or Ctrl-C, the tensors are as they were."""
    _native.check(specialization.interface, arguments, sm_count)
    code = specialization.code(arguments, device, sm_count)
    byte = TYPE_BY_DTYPE["uint8"]
    uploads = {each: _native.upload(device, (byte, (len(each),), (1,), each.start)) for each in regions_of(arguments)}

    def moved(argument: _Argument) -> _Argument:
        if not isinstance(argument, tuple):
            return list(map(moved, argument)) if isinstance(argument, list) else argument
        addresses = (base + argument[3] - each.start for each, (_, base) in uploads.items() if argument[3] in each)
        return *argument[:3], next(addresses, 0)

    copies = list(map(moved, arguments))
    outcome: Future[None] = Future()

    def run(*_kept_alive: object) -> None:
        try:
            _native.launch(code, tuple(copies), device, 0)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    # Nothing can interrupt a call into a driver, so another thread makes it, and this one stays free to take signals.
    threading.Thread(target=run, args=(uploads,), daemon=True).start()
    outcome.result()
    for i in specialization.written:
        for copy, original in zip(tensors_of(copies[i]), tensors_of(arguments[i]), strict=True):
            _native.copy_to_host(device, copy, original)
