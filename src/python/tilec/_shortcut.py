"""What the extension needs in order to repeat a call by itself. dispatcher.c says when it does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ._tensors import Label, torch_state

if TYPE_CHECKING:
    from ._native import _Device, _Kernel
    from ._plans import Plan


class Guard(NamedTuple):
    """The test must return True."""

    test: Callable[..., bool]
    positions: tuple[int, ...]  # of the tensors, or lists of them, that it takes


class Condition(NamedTuple):
    function: Callable[..., object]
    result: object  # the very object that it must return
    argument: object = None  # if it takes one


class Allocation(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()

    @staticmethod
    def of(allocate: Callable[[], Any]) -> Allocation:
        if isinstance(allocate, functools.partial) and not allocate.keywords:
            return Allocation(allocate.func, allocate.args)
        return Allocation(allocate)


class Shortcut(NamedTuple):
    """A position counts the call's arguments but for knobs, and then the outputs that are allocated."""

    code: _Kernel
    device: _Device
    allocations: tuple[Allocation, ...]
    sources: tuple[int, ...]  # the position for each parameter, or -1
    outputs: tuple[int, ...]
    guards: tuple[Guard, ...]
    conditions: tuple[Condition, ...]
    written: tuple[int, ...]  # those that are passed and written
    note_writes: Callable[[tuple[Any, ...]], None] | None  # takes their tensors

    @staticmethod
    def of(
        code: _Kernel,
        device: _Device,
        plan: Plan,
        objects: dict[Label, Any],
        allocators: dict[int, Callable[[], Any]],
        written: tuple[int, ...],
    ) -> Shortcut:
        names, labels = plan.specialization.names, list(objects)
        positions = {names.index(name): labels.index(label) for name, label in plan.labels.items()}
        positions |= {parameter: len(labels) + i for i, parameter in enumerate(allocators)}
        state, tensors = torch_state(objects.values())
        return Shortcut(
            code,
            device,
            tuple(map(Allocation.of, allocators.values())),
            tuple(positions.get(parameter, -1) for parameter in range(max(positions, default=-1) + 1)),
            tuple(positions[parameter] for parameter in plan.specialization.outputs),
            state.guards(list(objects.values())) if state else (),
            state.conditions(tensors) if state else (),
            tuple(positions[parameter] for parameter in written),
            state.note_writes if state else None,
        )
