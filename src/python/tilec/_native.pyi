from collections.abc import Callable
from typing import Any, NewType, TypeAlias, TypeVar

from ._shortcut import Shortcut

_Program = NewType("_Program", object)
_Instance = NewType("_Instance", object)
_Kernel = NewType("_Kernel", object)
_Driver = NewType("_Driver", object)
_Device = NewType("_Device", object)
_Template = NewType("_Template", object)
_Dispatcher = TypeVar("_Dispatcher", bound=Dispatcher)

# A tensor is its type's number, its shape, its strides in elements, and its address. None is an absent argument.
_Tensor: TypeAlias = tuple[int, tuple[int, ...], tuple[int, ...], int]
_Argument: TypeAlias = _Tensor | list[Any] | int | float | None  # a list has tensors, or the values of an extent
_Arguments: TypeAlias = tuple[_Argument, ...]
_Known: TypeAlias = tuple[tuple[str, _Argument], ...]
_Flags: TypeAlias = tuple[str, ...]

# A name, and one of "in", "out", "inout", "scalar" and "extent".
_Parameters: TypeAlias = list[tuple[str, str]]

# The position, type and shape of each absent tensor. An absent list has a list of shapes.
_Absent: TypeAlias = list[tuple[int, int, tuple[int, ...] | list[tuple[int, ...]]]]

class Dispatcher:
    def _dispatch(self, /, *positional: Any, **named: Any) -> Any:
        """Takes a shortcut, or else goes to `_call`."""

    def _call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Shortcut | None]:
        """The subclass supplies this: the call's result, and how to repeat it."""

def reset_dispatcher(dispatcher: Dispatcher, knobs: frozenset[str], /) -> None:
    """Drops its shortcuts, and names the keywords that are knobs."""

def bypass_call(subclass: type[_Dispatcher], /) -> type[_Dispatcher]:
    """A subclass of it whose instances, when called, go straight to `_dispatch` and not through `__call__`."""

def version() -> str: ...
def build_id() -> list[bytes]:
    """A value that differs between any two builds of the compiler."""

def types() -> list[tuple[str, int]]:
    """The name and bytes of each element type, by number."""

def load_program(path: bytes, text: bytes = ..., /) -> _Program: ...
def kernel_names(program: _Program, /) -> list[str]: ...
def file_names(program: _Program, /) -> list[str]: ...
def declarations(
    program: _Program, kernel: int, /
) -> list[tuple[str, str, int, str, str, str, str | None, bool, bool]]:
    """The fields of each `Declaration`."""

def declared_parameters(program: _Program, flags: _Flags, known: _Known, /) -> _Parameters: ...
def instantiate(program: _Program, flags: _Flags, known: _Known | None, /) -> _Instance: ...
def compile(instance: _Instance, flags: _Flags, arguments: _Arguments | None = None, /) -> tuple[bytes, bool]:
    """The text, and whether there were messages."""

def estimate(instance: _Instance, flags: _Flags, arguments: _Arguments, /) -> float: ...
def explain(instance: _Instance, flags: _Flags, arguments: _Arguments | None = None, /) -> tuple[bytes, bool]: ...
def report(instance: _Instance, flags: _Flags, arguments: _Arguments | None = None, /) -> tuple[bytes, bool]: ...
def interpret(instance: _Instance, arguments: _Arguments, sm_count: int, /) -> None: ...
def interface(instance: _Instance, /) -> _Kernel:
    """The instance's one kernel, without code. It must not outlive the instance."""

def load_kernel(ptx: bytes, device: _Device, /) -> _Kernel:
    """The one kernel of a module that is never freed, and that runs on the device's driver."""

def parameters(kernel: _Kernel, /) -> _Parameters: ...
def parameter_types(kernel: _Kernel, /) -> list[int]: ...
def description(kernel: _Kernel, /) -> str:
    """The text of the kernel's module."""

def infer(kernel: _Kernel, arguments: _Arguments, sm_count: int, /) -> _Absent: ...
def alternative(instance: _Instance, arguments: _Arguments, sm_count: int, /) -> int: ...
def serves(kernel: _Kernel, arguments: _Arguments, sm_count: int, /) -> bool:
    """Whether a launch would pass its checks."""

def check(kernel: _Kernel, arguments: _Arguments, sm_count: int, /) -> bool:
    """As `serves`, but a refusal raises."""

def fold(tensor: _Tensor, rank: int, /) -> _Tensor | None:
    """The tensor with leading axes merged to leave this many, if its strides allow."""

def facts(arguments: _Arguments, /) -> list[int]:
    """A number for each tensor or list, which is equal for those with equal facts."""

def read_dlpack(capsule: object, /) -> tuple[_Tensor, bool] | None:
    """The tensor and whether it is read-only; None for a type, rank or version that is unknown. The capsule is not
    consumed, and keeps the tensor alive."""

def launch(kernel: _Kernel, arguments: _Arguments, device: _Device, stream: int, /) -> None: ...
def time_launch(kernel: _Kernel, arguments: _Arguments, device: _Device, stream: int, flush_l2: bool, /) -> float:
    """Launches once, and gives the microseconds that the GPU took."""

def wait_for_stream(device: _Device, stream: int, /) -> None: ...
def simulator_path() -> bytes: ...
def open_driver(path: bytes = ..., /) -> _Driver: ...
def device_of(driver: _Driver, address: int, /) -> int: ...
def open_device(driver: _Driver, ordinal: int, /) -> tuple[_Device, str, str | None, int]:
    """The device, its name, the best target for it, and its number of SMs."""

def bandwidth(device: _Device, /) -> float:
    """In TB/s, or 0."""

def upload(device: _Device, tensor: _Tensor, /) -> tuple[object, int]:
    """Copies a host tensor with its strides. Gives an object that owns the copy, and the copy's address."""

def copy_to_host(device: _Device | None, source: _Tensor, target: _Tensor, /) -> None:
    """Waits for the device, which holds `source` unless it is None. The tensors have one type and shape."""

def template_key(
    capsule_of: Callable[[type], object], is_constant: tuple[bool, ...], grid: object, arguments: tuple[Any, ...], /
) -> bytes | None:
    """Of a cuTile launch, if it is plain. `capsule_of` gives the C exchange API of a class of PyTorch's, or None."""

def make_template(
    kernel: _Kernel, device: _Device, arguments: _Arguments, sources: tuple[int, ...], /
) -> _Template | None:
    """Each argument has the position of the run-time value that it comes from, or -1. None if there are too many."""

def launch_from_template(
    templates: dict[bytes, _Template],
    stream: int,
    capsule_of: Callable[[type], object],
    is_constant: tuple[bool, ...],
    grid: object,
    arguments: tuple[Any, ...],
    /,
) -> bool:
    """False if no template serves, and then nothing was queued."""
