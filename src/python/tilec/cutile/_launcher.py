"""Stands in for cuTile's launcher."""

from __future__ import annotations

import operator
import sys
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import cuda.tile as ct

from .. import _native
from .._devices import Device, describe, driver, open_device
from .._errors import LaunchError
from .._frameworks import HOST
from .._launch import simulate
from .._source import Source
from ._call import Call, torch_classes
from ._signature import Signature
from ._translation import Arrangement, Translation, write_bytecode

if TYPE_CHECKING:
    from .._native import _Arguments, _Device, _Kernel, _Template

MAX_GRID = 2**24 - 1
MAX_ROUTES = 4096


class Route(NamedTuple):
    """Enough to repeat a launch on a GPU."""

    code: _Kernel
    device: _Device
    arrangement: Arrangement


class Prepared(NamedTuple):
    translation: Translation
    device: Device
    is_on_gpu: bool
    arrangement: Arrangement
    arguments: _Arguments


class Memory:
    """What is kept for one kernel."""

    def __init__(self, kernel: Any) -> None:
        annotations = kernel._annotated_function.parameter_annotations
        self.is_constant = tuple(each.KIND == "leaf" and bool(each.constant) for each in annotations)
        self.routes: dict[object, Route] = {}
        self.templates: dict[bytes, _Template] = {}  # for those routes that the extension can take by itself
        self.bytecode: dict[object, bytes] = {}
        self.translations: dict[object, Translation] = {}
        self.cpu_times: dict[object, float] = {}

    def keep(self, route: Route, call: Call, grid: tuple[int, ...], template_key: bytes | None) -> None:
        """An earlier route stays: this one is for tensors that overlap, and may be slower."""
        if len(self.routes) >= MAX_ROUTES:
            self.routes.clear()
            self.templates.clear()
        code, device, arrangement = self.routes.setdefault((call.forms, grid, call.device), route)
        if template_key and template_key not in self.templates:
            arguments = arrangement.arguments(call.values)
            if template := _native.make_template(code, device, arguments, arrangement.sources):
                self.templates[template_key] = template


def three_sizes(grid: Any) -> tuple[int, ...]:
    if not isinstance(grid, tuple):
        raise TypeError("Grid must be a tuple")
    if len(grid) > 3:
        raise ValueError(f"Grid dimensions must be at most 3, got length {len(grid)}")
    sizes = (*map(operator.index, grid), 1, 1, 1)[:3]
    for axis, size in enumerate(sizes):
        if size < 0:
            raise ValueError(f"Grid[{axis}] is negative: got={size}")
        if size > MAX_GRID:
            limit = f"Grid[{axis}] exceeds 24-bit limit: max={MAX_GRID}, got={size}."
            raise ValueError(f"{limit} Use multiple kernel launches for larger workloads.")
    return sizes


def stream_handle(stream: Any) -> int:
    """Of a stream of PyTorch's, CuPy's, Numba's or cuda.core's, or of one that is a number already."""
    if (handle := getattr(stream, "cuda_stream", None)) is not None:
        return handle  # type: ignore[no-any-return]
    if stream is None:
        raise TypeError("Stream is required for arrays on a GPU, got None")
    handle = getattr(stream, "ptr", getattr(stream, "handle", stream))
    handle = getattr(handle, "value", handle) or 0
    if not hasattr(handle, "__int__"):
        raise TypeError(f"Unsupported stream type '{type(stream).__name__}'.")
    return int(handle)


def ordinal_of(stream: Any) -> int:
    """Where a kernel runs that has no arrays."""
    if stream is None:
        return HOST
    torch = sys.modules.get("torch")
    return int(getattr(stream, "device_index", torch.cuda.current_device() if torch else 0))


class Launcher:
    def __init__(self) -> None:
        self.configure((), False, None)

    def configure(self, flags: tuple[str, ...], is_simulated: bool, explain: Callable[[str], object] | None) -> None:
        self.flags, self.is_simulated, self.show_explanation = flags, is_simulated, explain
        self.memories: weakref.WeakKeyDictionary[Any, Memory] = weakref.WeakKeyDictionary()

    def memory_of(self, kernel: Any, arguments: Any) -> Memory:
        if not isinstance(kernel, ct.kernel):
            raise TypeError(f"launch expects a tile kernel as the third argument, got {type(kernel).__name__}")
        if not isinstance(arguments, tuple):
            raise TypeError(f"launch expects a tuple as the fourth argument, got {type(arguments).__name__}")
        return self.memories.get(kernel) or self.memories.setdefault(kernel, Memory(kernel))

    def launch(
        self, stream: Any, grid: Any, kernel: Any, arguments: Any, /, *, programmatic_dependent_launch: bool = False
    ) -> None:
        """Every launch may start early from sm_90 on, and waits for the one before by itself."""
        memory, handle = self.memory_of(kernel, arguments), getattr(stream, "cuda_stream", stream)
        launch = torch_classes.get, memory.is_constant, grid, arguments
        if type(handle) is int and _native.launch_from_template(memory.templates, handle, *launch):
            return

        call = Call(kernel, arguments)
        if type(grid) is tuple and (route := memory.routes.get((call.forms, grid, call.device))):
            try:
                handle = stream_handle(stream)
                _native.launch(route.code, route.arrangement.arguments(call.values), route.device, handle)
                return
            except LaunchError:
                pass  # nothing was queued. Tensors may overlap this time; any other fault is found again below

        sizes = three_sizes(grid)
        route = self.run(stream, self.prepare(stream, sizes, kernel, call)) if all(sizes) else None
        if route and call.device is not None:
            memory.keep(route, call, sizes[: len(grid)], _native.template_key(*launch))

    def run(self, stream: Any, prepared: Prepared) -> Route | None:
        specialization, (handle, _, sm_count) = prepared.translation.specialization, prepared.device
        if handle is None:
            _native.interpret(specialization.instance, prepared.arguments, sm_count)
        elif not prepared.is_on_gpu:
            simulate(specialization, prepared.arguments, handle, sm_count)
        else:
            code = specialization.code(prepared.arguments, handle, sm_count)
            _native.launch(code, prepared.arguments, handle, stream_handle(stream))
            return Route(code, handle, prepared.arrangement)
        return None

    def translate(self, kernel: Any, signature: Signature, aliased: frozenset[str], device: Device) -> Translation:
        memory, facts = self.memories[kernel], tuple(signature.key)
        if facts not in memory.bytecode:
            memory.bytecode[facts] = write_bytecode(kernel, signature)
        key = facts, aliased, device.target
        if key not in memory.translations:
            flags = (*self.flags, f"--signature={signature.spell(aliased)}") if signature.items else self.flags
            source = Source(f"{kernel._pyfunc.__name__}.tilebc", memory.bytecode[facts], flags, False)
            memory.translations[key] = Translation(source, device.target, list(signature.items))
        return memory.translations[key]

    def prepare(self, stream: Any, sizes: tuple[int, ...], kernel: Any, call: Call) -> Prepared:
        """Assumes that no written tensor overlaps anything, until the launcher's checks say otherwise."""
        ordinal = ordinal_of(stream) if call.device is None else call.device
        is_simulated = self.is_simulated and ordinal == HOST
        device = describe(driver(_native.simulator_path()), 0) if is_simulated else open_device(ordinal)
        signature = Signature(kernel, call.forms)
        translation = self.translate(kernel, signature, frozenset(), device)
        if read_only := translation.written & signature.read_only:
            raise LaunchError(f"{kernel._pyfunc.__name__}: '{min(read_only)}' is written, but its array is read-only")

        arrangement = translation.arrange(call.values, sizes)
        arguments = arrangement.arguments(call.values)
        if not _native.serves(translation.specialization.interface, arguments, device.sm_count):
            translation = self.translate(kernel, signature, translation.aliased(call.values), device)
            _native.check(translation.specialization.interface, arguments, device.sm_count)
        prepared = Prepared(translation, device, ordinal != HOST, arrangement, arguments)
        if self.show_explanation and not translation.is_explained:
            translation.is_explained = True
            self.show_explanation(explanation(prepared))
        return prepared

    def explain(self, grid: Any, kernel: Any, arguments: Any) -> str:
        self.memory_of(kernel, arguments)
        return explanation(self.prepare(None, three_sizes(grid), kernel, Call(kernel, arguments)))

    def time(self, stream: Any, grid: Any, kernel: Any, arguments: Any, flush_l2: bool = True) -> float:
        """One launch, in microseconds. On the CPU the first answer stands, so that a search ends soon."""
        memory, call = self.memory_of(kernel, arguments), Call(kernel, arguments)
        prepared = self.prepare(stream, three_sizes(grid), kernel, call)
        specialization, (handle, _, sm_count) = prepared.translation.specialization, prepared.device
        if handle is not None and prepared.is_on_gpu:
            code = specialization.code(prepared.arguments, handle, sm_count)
            return _native.time_launch(code, prepared.arguments, handle, stream_handle(stream), flush_l2)
        if (call.forms, grid) not in memory.cpu_times:
            start = time.perf_counter()
            self.run(stream, prepared)
            memory.cpu_times[call.forms, grid] = (time.perf_counter() - start) * 1e6
        return memory.cpu_times[call.forms, grid]

    def time_without_timeout(
        self, stream: Any, grid: Any, kernel: Any, arguments: Any, _: float, *flush: bool
    ) -> float:
        return self.time(stream, grid, kernel, arguments, *flush)


def explanation(prepared: Prepared) -> str:
    specialization = prepared.translation.specialization
    flags = specialization.flags_on(prepared.device.sm_count)
    return _native.explain(specialization.instance, flags, prepared.arguments)[0].decode(errors="replace")
