from typing import NewType, TypeAlias

_Program = NewType("_Program", object)
_Instance = NewType("_Instance", object)
_Kernel = NewType("_Kernel", object)
_Driver = NewType("_Driver", object)
_Device = NewType("_Device", object)

# A tensor is its type's number, its shape, its strides in elements, and its address. None is an absent argument.
_Tensor: TypeAlias = tuple[int, tuple[int, ...], tuple[int, ...], int]
_Argument: TypeAlias = _Tensor | int | float | None
_Arguments: TypeAlias = tuple[_Argument, ...]
_Known: TypeAlias = tuple[tuple[str, _Argument], ...]
_Flags: TypeAlias = tuple[str, ...]

# A name, and one of "in", "out", "inout", "scalar" and "extent".
_Parameters: TypeAlias = list[tuple[str, str]]

def types() -> list[tuple[str, int]]:
    """The name and bytes of each element type, by number."""

def load_program(path: bytes, /) -> _Program: ...
def kernel_names(program: _Program, /) -> list[str]: ...
def declared_parameters(program: _Program, flags: _Flags, known: _Known, /) -> _Parameters: ...
def instantiate(program: _Program, flags: _Flags, known: _Known, /) -> _Instance: ...
def compile(instance: _Instance, flags: _Flags, arguments: _Arguments | None = None, /) -> bytes: ...
def interface(instance: _Instance, /) -> _Kernel:
    """The instance's one kernel, without code. It must not outlive the instance."""

def load_kernel(ptx: bytes, /) -> _Kernel:
    """The one kernel of a module that is never freed."""

def parameters(kernel: _Kernel, /) -> _Parameters: ...
def infer(kernel: _Kernel, arguments: _Arguments, sm_count: int, /) -> list[tuple[int, int, list[int]]]:
    """The position, type and shape of each absent tensor."""

def facts(arguments: _Arguments, /) -> bytes:
    """A key that is equal for arguments with equal facts."""

def launch(kernel: _Kernel, arguments: _Arguments, device: _Device, stream: int, /) -> None: ...
def wait_for_stream(device: _Device, stream: int, /) -> None: ...
def open_driver() -> _Driver: ...
def device_of(driver: _Driver, address: int, /) -> int: ...
def open_device(ordinal: int, /) -> tuple[_Device, str, str | None, int]:
    """The device, its name, the best target for it, and its number of SMs."""
