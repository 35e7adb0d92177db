"""What the extension needs in order to repeat a call by itself. dispatcher.c says when it does."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ._tensors import Label, torch_state

if TYPE_CHECKING:
    from ._native import _Device, _Kernel
    from ._plans import Plan


class Shortcut(NamedTuple):
    code: _Kernel
    device: _Device
    sources: tuple[int | Callable[[], Any] | None, ...]  # of each parameter: its argument's position, or an allocator
    outputs: tuple[int, ...]  # the `out` parameters
    guards: tuple[tuple[Any, ...], ...]  # each is a test, and the positions of one or two tensors, or of one list
    conditions: dict[Callable[[], object], object]  # each function must return that very object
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
        sources = tuple(allocators.get(i) or positions.get(name) for i, name in enumerate(plan.specialization.names))
        state, tensors = torch_state(objects.values())
        guards = state.guards(list(objects.values())) if state else ()
        conditions = {ask: ask() for ask in state.conditions(tensors)} if state else {}
        has_lists = any(isinstance(value, (list, tuple)) for value in objects.values())
        note_writes = (state.note_list_writes if has_lists else state.note_writes) if state else None
        return Shortcut(code, device, sources, plan.specialization.outputs, guards, conditions, written, note_writes)
