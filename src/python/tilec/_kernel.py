"""Calling a kernel, through three caches that each share more than the one before.

The arguments' types and shapes select a `Plan`, because knobs may follow them. Plans whose knobs come out equal have
the same IR, and share a `Specialization`. That holds code for each target and each set of the tensors' facts.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import LaunchError
from ._tensors import Reader

if TYPE_CHECKING:
    from ._native import _Argument, _Arguments, _Device, _Flags, _Instance, _Kernel, _Parameters, _Program

    # By keyword, or by position from 1.
    Given = dict[str | int, _Argument]

MOST_PLANS = 4096

# Code stays loaded for good, because a CUDA graph may have captured it.
load_kernel = functools.cache(_native.load_kernel)


class Gpu(NamedTuple):
    handle: _Device
    name: str
    target: str | None
    sm_count: int


@functools.cache
def gpu(ordinal: int) -> Gpu:
    return Gpu(*_native.open_device(ordinal))


class Specialization:
    """A kernel with all of its knobs fixed."""

    def __init__(self, instance: _Instance, flags: _Flags) -> None:
        self.instance = instance
        self.flags = flags
        self.interface = _native.interface(instance)
        self.parameters = _native.parameters(self.interface)
        self.outputs = [i for i, (_, role) in enumerate(self.parameters) if role == "out"]
        self.compiled: dict[tuple[str | None, bytes], _Kernel] = {}

    def code(self, device: Gpu, arguments: _Arguments) -> _Kernel:
        key = device.target, _native.facts(arguments)
        if key not in self.compiled:
            _native.infer(self.interface, arguments, device.sm_count)  # refuses wrong arguments before compiling
            self.compiled[key] = load_kernel(_native.compile(self.instance, self.flags_for(device), arguments))
        return self.compiled[key]

    def flags_for(self, device: Gpu) -> _Flags:
        if device.target is None:
            raise LaunchError(f"the {device.name} is older than any GPU that tilec compiles for")
        return (f"--arch={device.target}", f"--runs-on={device.target}", *self.flags)


class Plan(NamedTuple):
    specialization: Specialization
    sources: list[str | int | None]  # the label of each parameter's argument
    to_allocate: str | None  # the first `out` tensor without one


class Kernel:
    """A kernel of a `Program`.

    Positional arguments go to the parameters that are not `out`, in order. Any parameter or extent may be passed by
    name. An `out` tensor that is not passed is allocated. The call queues its work on the current stream, and returns
    the `out` tensor, a tuple of them if there are several, or None.
    """

    def __init__(self, program: _Program, name: str, flags: _Flags) -> None:
        self.name = name
        self._program = program
        self._flags = (*flags, f"--kernel={name}")
        self._plans: dict[tuple[object, ...], Plan] = {}
        self._specializations: dict[bytes, Specialization] = {}
        self._extents: set[str] = set()  # the keywords whose numbers knobs may follow

    def __repr__(self) -> str:
        return f"<tilec.Kernel {self.name}>"

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        objects: dict[Any, Any] = dict(enumerate(positional, 1))
        objects.update(named)
        reader = Reader()
        given = {label: reader.read(label, value) for label, value in objects.items()}
        specialization, sources, to_allocate = self._plans.get(self._key(given)) or self._plan(given)
        if reader.read_only:
            self._check_writable(specialization.parameters, sources, reader.read_only)

        values = [objects.get(label) for label in sources]
        arguments = [None if label is None else given[label] for label in sources]
        torch = reader.use_torch(to_allocate) if to_allocate else None
        ordinal = reader.ordinal()
        device = gpu(ordinal)
        if torch:
            for i, element, shape in _native.infer(specialization.interface, tuple(arguments), device.sm_count):
                name = specialization.parameters[i][0]
                values[i] = torch.empty(name, element, shape, ordinal)
                arguments[i] = reader.read_torch(name, values[i])

        complete = tuple(arguments)
        launch(specialization.code(device, complete), complete, device, reader)
        outputs = [values[i] for i in specialization.outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _key(self, given: Given) -> tuple[object, ...]:
        """All that a plan depends on. A scalar's value is no part of it."""
        key: list[object] = []
        for label, argument in given.items():
            if isinstance(argument, tuple):
                key += label, argument[:2]
            else:
                key += label, argument if argument is None or label in self._extents else "scalar"
        return tuple(key)

    def _plan(self, given: Given) -> Plan:
        labels, declared = self._match(given)
        scalars = {name for name, role in declared if role == "scalar"}
        known = tuple((name, given[label]) for name, label in labels.items() if name not in scalars)
        for name, role in declared:
            if role != "out" and name not in labels:
                raise TypeError(f"{self.name}() is missing the argument '{name}'")

        instance = _native.instantiate(self._program, self._flags, known)
        text = _native.compile(instance, (*self._flags, "--emit-ir"))
        if text not in self._specializations:
            self._specializations[text] = Specialization(instance, self._flags)
        specialization = self._specializations[text]

        roles = dict(specialization.parameters)
        for name in labels:
            if name not in roles:
                raise TypeError(f"{self.name}() has no parameter or extent '{name}'; it has {', '.join(roles)}")
        self._extents.update(name for name in labels if roles[name] == "extent")
        absent = (name for name, role in roles.items() if role == "out" and name not in labels)
        plan = Plan(specialization, [labels.get(name) for name in roles], next(absent, None))
        if len(self._plans) >= MOST_PLANS:
            self._plans.clear()
        self._plans[self._key(given)] = plan
        return plan

    def _match(self, given: Given) -> tuple[dict[str, str | int], _Parameters]:
        """The label of each name's argument, and the kernel's parameters.

        A parameter's `if` may rest on a knob that follows an earlier argument, so they are listed anew for each.
        """
        labels: dict[str, str | int] = {k: k for k, value in given.items() if isinstance(k, str) and value is not None}
        count = sum(isinstance(label, int) for label in given)
        for position in range(1, count + 1):
            inputs = [name for name, role in self._declared(labels, given) if role != "out"]
            if position > len(inputs):
                raise TypeError(
                    f"{self.name}() takes {len(inputs)} positional arguments ({', '.join(inputs)}), but got {count};"
                    " an out tensor is passed by name"
                )
            if inputs[position - 1] in labels:
                raise TypeError(f"{self.name}() got two values for '{inputs[position - 1]}'")
            if given[position] is not None:
                labels[inputs[position - 1]] = position
        return labels, self._declared(labels, given)

    def _declared(self, labels: dict[str, str | int], given: Given) -> _Parameters:
        tensors = tuple((name, given[label]) for name, label in labels.items() if isinstance(given[label], tuple))
        return _native.declared_parameters(self._program, self._flags, tensors)

    def _check_writable(
        self, parameters: _Parameters, sources: list[str | int | None], read_only: tuple[str | int, ...]
    ) -> None:
        for (name, role), label in zip(parameters, sources, strict=True):
            if role in ("out", "inout") and label in read_only:
                raise LaunchError(f"{self.name}: '{name}' is written, but its array is read-only")


def launch(code: _Kernel, arguments: _Arguments, device: Gpu, reader: Reader) -> None:
    """An array that belongs to another stream is kept in order by waiting, before the launch and after it."""
    stream = reader.stream()
    others = set(reader.streams) - {stream} if reader.streams else ()
    for other in others:
        _native.wait_for_stream(device.handle, other)
    _native.launch(code, arguments, device.handle, stream)
    if others:
        _native.wait_for_stream(device.handle, stream)
