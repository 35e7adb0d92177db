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
    positions: tuple[int, ...]  # of the tensors that it takes, or of one list of them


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
    code: _Kernel
    device: _Device
    sources: tuple[int | Allocation | None, ...]  # of each parameter; a number is its argument's position
    outputs: tuple[int, ...]  # the `out` parameters
    guards: tuple[Guard, ...]
    conditions: tuple[Condition, ...]
    written: tuple[int, ...]  # the parameters that are passed and written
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
        positions = {name: list(objects).index(label) for name, label in plan.labels.items()}
        sources = tuple(
            Allocation.of(allocators[i]) if i in allocators else positions.get(name)
            for i, name in enumerate(plan.specialization.names)
        )
        state, tensors = torch_state(objects.values())
        guards = state.guards(list(objects.values())) if state else ()
        conditions = state.conditions(tensors) if state else ()
        has_lists = any(isinstance(value, (list, tuple)) for value in objects.values())
        note_writes = (state.note_list_writes if has_lists else state.note_writes) if state else None
        return Shortcut(code, device, sources, plan.specialization.outputs, guards, conditions, written, note_writes)
