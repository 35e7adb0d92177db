"""Calling a kernel, through caches that each share more than the one before.

A call like an earlier one never gets here: `_native.Dispatcher` repeats it. Otherwise the arguments' types and ranks
select a few `Plan`s, one for each set of knobs that shapes have led to, and the launcher's checks tell which of them
serves. Plans with the same IR share a `Specialization`, which holds code for each set of the tensors' facts.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from . import _cache, _native
from ._devices import Device, open_device
from ._errors import LaunchError
from ._shortcut import Shortcut
from ._tensors import Label, Reader, torch_state

if TYPE_CHECKING:
    from ._native import _Absent, _Argument, _Arguments, _Device, _Flags, _Instance, _Kernel, _Parameters
    from ._program import Source

    Given = dict[Label, _Argument]

MAX_FORMS = 4096
ALIGNMENT = 256  # of a newly allocated tensor

# Code stays loaded for good, because a CUDA graph may have captured it.
load_kernel = functools.cache(_native.load_kernel)

KERNELS: weakref.WeakSet[Kernel] = weakref.WeakSet()


class Specialization:
    """A kernel with its target and all of its knobs fixed."""

    def __init__(self, source: Source, instance: _Instance, flags: _Flags, ir: bytes) -> None:
        self.source, self.instance, self.flags, self.ir = source, instance, flags, ir
        self.interface = _native.interface(instance)
        self.parameters = _native.parameters(self.interface)
        self.outputs = tuple(i for i, (_, role) in enumerate(self.parameters) if role == "out")
        self.written = tuple(i for i, (_, role) in enumerate(self.parameters) if role in ("out", "inout"))
        self.compiled: dict[tuple[int, ...], _Kernel] = {}

    def code(self, arguments: _Arguments, sm_count: int) -> _Kernel:
        """Code for the same facts may still refuse a call, if it relies on the extents of scratch staying small."""
        facts = tuple(_native.facts(arguments))
        if facts not in self.compiled:
            name = _cache.key(self.source.fingerprint, self.ir, self.flags, facts)
            self.compiled[facts] = load_kernel(_cache.fetch(name) or self.compile(name, arguments))
        if not _native.serves(self.compiled[facts], arguments, sm_count):
            self.compiled[facts] = load_kernel(_native.compile(self.instance, self.flags, arguments)[0])
        return self.compiled[facts]

    def compile(self, name: str, arguments: _Arguments) -> bytes:
        """A compilation with warnings or dumps is not kept, so that the next process shows them too."""
        ptx, had_messages = _native.compile(self.instance, self.flags, arguments)
        if not had_messages:
            _cache.store(name, ptx)
        return ptx


class Plan(NamedTuple):
    specialization: Specialization
    labels: list[Label | None]  # of each parameter's argument

    def arguments(self, given: Given) -> list[_Argument]:
        return [None if label is None else given[label] for label in self.labels]

    def absent_outputs(self, given: Given, device: Device) -> _Absent:
        """Refuses arguments that these knobs do not serve."""
        return _native.infer(self.specialization.interface, tuple(self.arguments(given)), device.sm_count)


class Kernel(_native.Dispatcher):
    """A kernel of a `Program`.

    Positional arguments go to the parameters that are not `out`, in order. Any parameter or extent may be passed by
    name. An `out` tensor that is not passed is allocated. The call queues its work on the current stream, and returns
    the `out` tensor, a tuple of them if there are several, or None.
    """

    _untraced_run: ClassVar[Callable[..., tuple[Any, Shortcut | None]] | None] = None

    def __init__(self, source: Source, name: str) -> None:
        self.name = name
        self._source = source
        self._digest = _cache.key(source.fingerprint, source.flags, source.tuning_text(), name)
        KERNELS.add(self)
        self._plans: dict[tuple[object, ...], list[Plan]] = {}
        self._specializations: dict[tuple[_Flags, bytes], Specialization] = {}

    def __repr__(self) -> str:
        return f"<tilec.Kernel {self.name}>"

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def explain(self, /, *positional: Any, **named: Any) -> str:
        """What becomes of each source line in the code that a call with these arguments runs, and why nothing faster.

        Nothing runs, and the tensors may be on the CPU. With no arguments, it is the text of `tilec --explain`.
        """
        return _native.explain(*self._compilation(positional, named))[0].decode(errors="replace")

    def report(self, /, *positional: Any, **named: Any) -> str:
        """As `explain`, but the web page of `tilec --report`."""
        return _native.report(*self._compilation(positional, named))[0].decode()

    def _compilation(
        self, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[_Instance, _Flags, _Arguments | None]:
        if not positional and not named:
            flags = self._source.flags_for(self.name, None)
            return _native.instantiate(self._source.program, flags, None), flags, None
        objects: dict[Any, Any] = dict(enumerate(positional, 1)) | named
        reader = Reader()
        given = {label: reader.read(label, value) for label, value in objects.items()}
        plan, absent = self._find_plan(given, open_device(reader.ordinal()))
        arguments = plan.arguments(given)
        for i, element, shape in absent:
            arguments[i] = element, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), ALIGNMENT
        return plan.specialization.instance, plan.specialization.flags, tuple(arguments)

    def _call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Shortcut | None]:
        """Keeps `torch.compile` from trying to compile this package's own functions as they are called."""
        if Kernel._untraced_run is None and "torch._dynamo" in sys.modules:
            Kernel._untraced_run = sys.modules["torch._dynamo"].disable(Kernel._run)
        return (Kernel._untraced_run or Kernel._run)(self, positional, named)

    def _run(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Shortcut | None]:
        objects: dict[Any, Any] = dict(enumerate(positional, 1)) | named
        state, tensors = torch_state(objects.values())
        if state and state.needs_dispatcher(tensors):
            from ._torch import bare

            return bare.call(self, positional, named), None
        reader = Reader()
        given = {label: reader.read(label, value) for label, value in objects.items()}
        device = open_device(reader.ordinal())
        plan, absent = self._find_plan(given, device)
        specialization = plan.specialization
        self._check_writable(plan, reader.read_only)

        positions = {label: i for i, label in enumerate(objects)}
        sources: list[int | Callable[[], Any] | None] = [positions.get(label) for label in plan.labels]
        values, arguments = [objects.get(label) for label in plan.labels], plan.arguments(given)
        for i, element, shape in absent:
            name = specialization.parameters[i][0]
            sources[i] = allocate = reader.allocating_framework(name).allocator(name, element, shape, reader.ordinal())
            values[i] = allocate()
            arguments[i] = reader.read(name, values[i])
        outputs = [values[i] for i in specialization.outputs]
        result = outputs[0] if len(outputs) == 1 else tuple(outputs) or None

        written = tuple(i for i in specialization.written if any(values[i] is tensor for tensor in tensors))
        if written:
            state.note_writes(tuple(values[i] for i in written))
        if device.handle is None:
            _native.interpret(specialization.instance, tuple(arguments), device.sm_count)
            return result, None
        code = specialization.code(tuple(arguments), device.sm_count)
        launch(code, tuple(arguments), device.handle, reader)
        if not reader.has_one_framework():
            return result, None
        guards = tuple(state.guard(objects[k]) if state and isinstance(given[k], tuple) else None for k in objects)
        conditions = {ask: ask() for ask in state.conditions(tensors)} if state else {}
        return result, Shortcut(
            code,
            device.handle,
            tuple(sources),
            specialization.outputs,
            guards,
            conditions,
            written,
            state.note_writes if written else None,
        )

    def _find_plan(self, given: Given, device: Device) -> tuple[Plan, _Absent]:
        form = self._form(given, device)
        for plan in self._plans.get(form, ()):
            with contextlib.suppress(LaunchError):
                return plan, plan.absent_outputs(given, device)
        plan = self._make_plan(given, device)
        absent = plan.absent_outputs(given, device)
        if len(self._plans) >= MAX_FORMS:
            self._plans.clear()
        self._plans.setdefault(form, []).append(plan)
        return plan, absent

    def _form(self, given: Given, device: Device) -> tuple[object, ...]:
        """A tuning file picks knobs by shape, which the launcher's checks know nothing of."""
        form: list[object] = [device.target]
        for label, argument in given.items():
            if isinstance(argument, tuple):
                form += label, argument[0], argument[1] if self._source.is_tuned else len(argument[1])
            else:
                form += label, argument is None
        return tuple(form)

    def _make_plan(self, given: Given, device: Device) -> Plan:
        flags = self._source.flags_for(self.name, device.target)
        labels, declared = self._match(given, flags)
        for name, role in declared:
            if role != "out" and name not in labels:
                raise TypeError(f"{self.name}() is missing the argument '{name}'")
        scalars = {name for name, role in declared if role == "scalar"}
        known = tuple((name, given[label]) for name, label in labels.items() if name not in scalars)

        instance = _native.instantiate(self._source.program, flags, known)
        ir, _ = _native.compile(instance, (*flags, "--emit-ir"))
        if (flags, ir) not in self._specializations:
            self._specializations[flags, ir] = Specialization(self._source, instance, flags, ir)
        specialization = self._specializations[flags, ir]

        names = [name for name, _ in specialization.parameters]
        for name in labels:
            if name not in names:
                raise TypeError(
                    f"{self.name}() has no parameter or extent '{name}'; it has {', '.join(names)}."
                    " A knob is set when the file is loaded"
                )
        return Plan(specialization, [labels.get(name) for name in names])

    def _match(self, given: Given, flags: _Flags) -> tuple[dict[str, Label], _Parameters]:
        """The label of each name's argument, and the kernel's parameters.

        A parameter's `if` may rest on a knob that follows an earlier argument, so they are listed anew for each.
        """
        labels: dict[str, Label] = {k: k for k, value in given.items() if isinstance(k, str) and value is not None}

        def declared() -> _Parameters:
            tensors = tuple((name, given[label]) for name, label in labels.items() if isinstance(given[label], tuple))
            return _native.declared_parameters(self._source.program, flags, tensors)

        count = sum(isinstance(label, int) for label in given)
        for position in range(1, count + 1):
            inputs = [name for name, role in declared() if role != "out"]
            if position > len(inputs):
                raise TypeError(
                    f"{self.name}() takes {len(inputs)} positional arguments ({', '.join(inputs)}), but got {count};"
                    " an out tensor is passed by name"
                )
            if inputs[position - 1] in labels:
                raise TypeError(f"{self.name}() got two values for '{inputs[position - 1]}'")
            if given[position] is not None:
                labels[inputs[position - 1]] = position
        return labels, declared()

    def _check_writable(self, plan: Plan, read_only: list[Label]) -> None:
        for (name, role), label in zip(plan.specialization.parameters, plan.labels, strict=True):
            if label in read_only and role in ("out", "inout"):
                raise LaunchError(f"{self.name}: '{name}' is written, but its array is read-only")


def launch(code: _Kernel, arguments: _Arguments, device: _Device, reader: Reader) -> None:
    """An array that belongs to another stream is kept in order by waiting, before the launch and after it."""
    stream = reader.streams[0] if reader.streams else 0
    others = set(reader.streams) - {stream}
    for other in others:
        _native.wait_for_stream(device, other)
    _native.launch(code, arguments, device, stream)
    if others or reader.must_finish:
        _native.wait_for_stream(device, stream)
