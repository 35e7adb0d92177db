"""Calling a kernel. A call like an earlier one never gets here, as `_native.Dispatcher` repeats it."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from . import _cache, _native, _tune
from ._binding import Binder
from ._devices import device_for
from ._errors import LaunchError
from ._frameworks import row_major
from ._launch import launch, simulate
from ._plans import Plan, Planner
from ._shortcut import Shortcut
from ._source import Source
from ._tensors import Label, Reader, torch_state

if TYPE_CHECKING:
    from ._binding import Given
    from ._native import _Absent, _Arguments, _Flags, _Instance

ALIGNMENT = 256  # of a newly allocated tensor

KERNELS: weakref.WeakSet[Kernel] = weakref.WeakSet()


@_native.bypass_call
class Kernel(_native.Dispatcher):
    """A kernel of a `Program`.

    Positional arguments go to the parameters that are not `out`, in order. Any parameter, extent or knob may be passed
    by name. An `out` tensor that is not passed is allocated. The call queues its work on the current stream, and
    returns the `out` tensor, a tuple of them if there are several, or None.
    """

    _untraced_run: ClassVar[Callable[..., tuple[Any, Shortcut | None]] | None] = None

    def __init__(self, source: Source, name: str) -> None:
        self.name, self._source, self._binder = name, source, Binder(source, name)
        self._start_afresh()
        KERNELS.add(self)

    def _start_afresh(self) -> None:
        source = self._source
        self._planner = Planner(self._binder)
        self._digest = _cache.key(
            source.fingerprint, source.flags, source.is_simulated, source.tuning_text(), self.name
        )
        _native.reset_dispatcher(self, self._binder.knob_names)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """An ordinary call bypasses this. It is for torch.compile, which traces only Python."""
        if "torch" in sys.modules:
            import torch

            if torch.compiler.is_dynamo_compiling():
                return call_as_operator(self, positional, named)
        return self._dispatch(*positional, **named)

    def __repr__(self) -> str:
        return f"<tilec.Kernel {self.name}>"

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._source, self.name)

    def tune(self, /, *positional: Any, **named: Any) -> str:
        """Finds the fastest knobs and options for a call with these arguments, which later calls of like shapes take.

        Strings among the positional arguments are flags of `tilec tune`. No tensor is changed. Returns a summary.
        """
        flags = [value for value in positional if isinstance(value, str)]
        objects, knobs = self._binder.split(tuple(value for value in positional if not isinstance(value, str)), named)
        reader = Reader()
        summary = _tune.tune(self._binder, flags, reader.read_all(objects), knobs, reader.ordinal(self._source))
        self._start_afresh()
        return summary

    def explain(self, /, *positional: Any, **named: Any) -> str:
        """What becomes of each source line in the code that a call with these arguments runs, and why nothing faster.

        Nothing runs, and the tensors may be on the CPU. With no arguments, it is the text of `tilec --explain`.
        """
        return _native.explain(*self._compilation(positional, named))[0].decode(errors="replace")

    def report(self, /, *positional: Any, **named: Any) -> str:
        """As `explain`, but the web page of `tilec --report`."""
        return _native.report(*self._compilation(positional, named))[0].decode()

    def estimate(self, /, *positional: Any, **named: Any) -> float | None:
        """The microseconds that the GPU is predicted to take for a call with these arguments. Nothing is compiled.

        It is None if the time depends on more than the shapes of the inputs, as when a loop's length is loaded.
        """
        instance, flags, arguments = self._compilation(positional, named)
        if arguments is None:
            raise TypeError(f"{self.name}.estimate() takes the arguments of a call")
        return _native.estimate(instance, flags, arguments) or None

    def _compilation(
        self, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[_Instance, _Flags, _Arguments | None]:
        objects, knobs = self._binder.split(positional, named)
        if not objects:
            flags = self._source.flags_for(self.name, None, knobs)
            return _native.instantiate(self._source.program, flags, None), flags, None
        reader = Reader()
        given = reader.read_all(objects)
        device = device_for(self._source, reader.ordinal(self._source))
        plan, absent = self._planner.find(given, knobs, device)
        arguments = plan.arguments(given)
        for i, element, shape in absent:
            fresh = [
                (element, each, row_major(each), ALIGNMENT) for each in (shape if isinstance(shape, list) else [shape])
            ]
            arguments[i] = fresh if isinstance(shape, list) else fresh[0]
        bandwidth = [f"--bandwidth={_native.bandwidth(device.handle)}"] if device.handle else []
        flags = (*bandwidth, *plan.specialization.flags_on(device.sm_count))
        return plan.specialization.instance, flags, tuple(arguments)

    def _call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Shortcut | None]:
        """Keeps `torch.compile` from trying to compile this package's own functions as they are called."""
        if Kernel._untraced_run is None and "torch._dynamo" in sys.modules:
            Kernel._untraced_run = sys.modules["torch._dynamo"].disable(Kernel._run)
        return (Kernel._untraced_run or Kernel._run)(self, positional, named)

    def _run(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Shortcut | None]:
        objects, knobs = self._binder.split(positional, named)
        state, tensors = torch_state(objects.values())
        if state and state.needs_dispatcher(tensors):
            return call_as_operator(self, positional, named), None
        reader = Reader()
        given = reader.read_all(objects)
        device = device_for(self._source, reader.ordinal(self._source))
        plan, absent = self._planner.find(given, knobs, device)
        specialization = plan.specialization
        self._check_writable(plan, reader.read_only)

        values = [objects[plan.labels[name]] if name in plan.labels else None for name in specialization.names]
        written = tuple(i for i in specialization.written if torch_state([values[i]])[1])
        allocators = self._allocators(plan, absent, given, reader)
        listed = plan.arguments(given)
        for i, allocate in allocators.items():
            name, values[i] = specialization.names[i], allocate()
            listed[i] = self._binder.fold(name, reader.read(name, values[i]))
        arguments, outputs = tuple(listed), [values[i] for i in specialization.outputs]
        result = outputs[0] if len(outputs) == 1 else tuple(outputs) or None

        if written:
            state.note_writes(tuple(torch_state(values[i] for i in written)[1]))
        if device.handle is None:
            _native.interpret(specialization.instance, arguments, device.sm_count)
        elif self._source.is_simulated:
            simulate(specialization, arguments, device.handle, device.sm_count)
        else:
            code = specialization.code(arguments, device.handle, device.sm_count)
            launch(code, arguments, device.handle, reader)
            if reader.has_one_framework() and not any(isinstance(shape, list) for _, _, shape in absent):
                return result, Shortcut.of(code, device.handle, plan, objects, allocators, written)
        return result, None

    def _allocators(self, plan: Plan, absent: _Absent, given: Given, reader: Reader) -> dict[int, Callable[[], Any]]:
        """For the position of each `out` tensor that was not passed."""
        passed = {name: given[label] for name, label in plan.labels.items()}
        merged = self._binder.leading_axes({name: each[1] for name, each in passed.items() if isinstance(each, tuple)})
        allocators = {}
        for i, element, shape in absent:
            name = plan.specialization.names[i]
            framework, ordinal = reader.allocating_framework(name), reader.ordinal(self._source)
            if isinstance(shape, list):
                shapes = self._binder.unfold_items(name, shape, passed)
                allocators[i] = framework.list_allocator(name, element, shapes, ordinal)
            else:
                allocators[i] = framework.allocator(name, element, self._binder.unfold(name, shape, merged), ordinal)
        return allocators

    def _check_writable(self, plan: Plan, read_only: list[Label]) -> None:
        for i in plan.specialization.written:
            if plan.labels.get(name := plan.specialization.names[i]) in read_only:
                raise LaunchError(f"{self.name}: '{name}' is written, but its array is read-only")


def call_as_operator(kernel: Kernel, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    from ._torch.bare import call

    return call(kernel, positional, named)
