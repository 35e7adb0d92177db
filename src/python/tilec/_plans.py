"""From arguments to code, through caches that each share more than the one before.

The arguments' types and ranks select a few `Plan`s, one for each set of knobs that shapes have led to, and the
launcher's checks tell which of them serves. Plans with the same IR share a `Specialization`, which holds code for each
set of the tensors' facts, and each of the few alternatives that sizes choose among.
"""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, NamedTuple

from . import _cache, _native
from ._binding import Binder
from ._devices import Device
from ._errors import LaunchError
from ._source import Knobs, Source

if TYPE_CHECKING:
    from ._binding import Given
    from ._native import _Absent, _Argument, _Arguments, _Device, _Flags, _Instance, _Kernel
    from ._tensors import Label

MAX_FORMS = 4096
RECENT_PLANS = 24

# Code stays loaded for good, because a CUDA graph may have captured it.
load_kernel = functools.cache(_native.load_kernel)


def size_of(argument: _Argument) -> object:
    if isinstance(argument, list):
        return tuple(map(size_of, argument))
    return argument[1] if isinstance(argument, tuple) else argument if isinstance(argument, int) else None


class Specialization:
    """A kernel with its target and all of its knobs fixed."""

    def __init__(self, source: Source, instance: _Instance, flags: _Flags, ir: bytes) -> None:
        self.source, self.instance, self.flags, self.ir = source, instance, flags, ir
        self.interface = _native.interface(instance)
        parameters = _native.parameters(self.interface)
        self.names = [name for name, _ in parameters]
        self.outputs = tuple(i for i, (_, role) in enumerate(parameters) if role == "out")
        self.written = tuple(i for i, (_, role) in enumerate(parameters) if role in ("out", "inout"))
        self.compiled: dict[tuple[int, ...], _Kernel] = {}
        self.alternatives: dict[tuple[object, ...], int] = {}

    def key(self, arguments: _Arguments, sm_count: int) -> tuple[int, ...]:
        facts = _native.facts(arguments)
        sizes = sm_count, *facts, *map(size_of, arguments)
        if (alternative := self.alternatives.get(sizes)) is None:
            if len(self.alternatives) >= MAX_FORMS:
                self.alternatives.clear()
            alternative = self.alternatives[sizes] = _native.alternative(self.instance, arguments, sm_count)
        return alternative, *facts

    def code(self, arguments: _Arguments, device: _Device, sm_count: int) -> _Kernel:
        """Code for the same facts may still refuse a call, if it relies on how large a scratch or flat tensor is."""
        key = self.key(arguments, sm_count)
        flags = self.flags_on(sm_count)
        code = self.compiled.get(key)  # which another thread may replace
        if code is None:
            name = _cache.key(self.source.fingerprint, self.ir, self.flags, key)
            code = self.compiled[key] = load_kernel(_cache.fetch(name) or self.compile(name, flags, arguments), device)
        if not _native.serves(code, arguments, sm_count):
            _native.check(self.interface, arguments, sm_count)
            code = self.compiled[key] = load_kernel(_native.compile(self.instance, flags, arguments)[0], device)
        return code

    def flags_on(self, sm_count: int) -> _Flags:
        return (*self.flags, "--no-fallback", f"--sm-count={sm_count}")

    def compile(self, name: str, flags: _Flags, arguments: _Arguments) -> bytes:
        """A compilation with warnings or dumps is not kept, so that the next process shows them too."""
        ptx, had_messages = _native.compile(self.instance, flags, arguments)
        if not had_messages:
            _cache.store(name, ptx)
        return ptx


class Plan(NamedTuple):
    binder: Binder
    specialization: Specialization
    labels: dict[str, Label]  # of each name's argument

    def arguments(self, given: Given) -> list[_Argument]:
        names, labels = self.specialization.names, self.labels
        return [self.binder.fold(name, given[labels[name]]) if name in labels else None for name in names]

    def absent_outputs(self, given: Given, device: Device) -> _Absent:
        """Refuses arguments that these knobs do not serve."""
        return _native.infer(self.specialization.interface, tuple(self.arguments(given)), device.sm_count)


class Planner:
    """The plans of one kernel."""

    def __init__(self, binder: Binder) -> None:
        self.binder, self.source = binder, binder.source
        self.plans: dict[tuple[object, ...], list[Plan]] = {}
        self.specializations: dict[tuple[_Flags, bytes], Specialization] = {}

    def find(self, given: Given, knobs: Knobs, device: Device) -> tuple[Plan, _Absent]:
        """A knob may follow every size, so it tries only the plan that last served these shapes and a few more."""
        form = self.form(given, knobs, device)
        sizes = form, *(size_of(argument) for argument in given.values() if isinstance(argument, tuple | list))
        for plan in (*self.plans.get(sizes, ()), *self.plans.get(form, ())):
            with contextlib.suppress(LaunchError):
                return plan, plan.absent_outputs(given, device)
        plan = self.make(given, knobs, device)
        absent = plan.absent_outputs(given, device)
        if len(self.plans) >= MAX_FORMS:
            self.plans.clear()
        self.plans[sizes] = [plan]
        self.plans[form] = [plan, *self.plans.get(form, ())][:RECENT_PLANS]
        return plan, absent

    def form(self, given: Given, knobs: Knobs, device: Device) -> tuple[object, ...]:
        """A tuning file picks knobs by shape, which the launcher's checks know nothing of."""
        form: list[object] = [device.target, *knobs.items()]
        for label, argument in given.items():
            if isinstance(argument, tuple):
                form += label, argument[0], argument[1] if self.source.tuning else len(argument[1])
            elif isinstance(argument, list):
                form += label, *(item[0] for item in argument[:1] if isinstance(item, tuple)), "list"
            else:
                form += label, argument is None
        return tuple(form)

    def make(self, given: Given, knobs: Knobs, device: Device) -> Plan:
        binder = self.binder
        labels, knobs, parameters = binder.bind(given, knobs)
        flags = self.source.flags_for(binder.name, device.target, knobs)
        known = tuple(each for each in binder.known(labels, given) if (each[0], "scalar") not in parameters)
        instance = _native.instantiate(self.source.program, flags, known)
        ir, _ = _native.compile(instance, (*flags, "--emit-ir"))
        if (flags, ir) not in self.specializations:
            self.specializations[flags, ir] = Specialization(self.source, instance, flags, ir)
        specialization = self.specializations[flags, ir]

        for name in labels:
            if name not in specialization.names:
                names = ", ".join([*specialization.names, *sorted(binder.knob_names)])
                raise TypeError(f"{binder.name}() has no parameter, extent or knob '{name}'; it has {names}")
        return Plan(binder, specialization, labels)
