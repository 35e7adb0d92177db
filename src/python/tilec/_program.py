"""A source file, with the flags and knobs that its kernels are compiled with."""

import numbers
import os

from . import _native
from ._kernel import Kernel
from ._tensors import type_named


class Program:
    """The kernels of one file, as attributes and as items."""

    def __init__(self, path: str | os.PathLike[str], flags: tuple[str, ...]) -> None:
        program = _native.load_program(os.fsencode(path))
        self.__path = os.fspath(path)
        self.__kernels = {name: Kernel(program, name, flags) for name in _native.kernel_names(program)}

    def __getitem__(self, name: str) -> Kernel:
        return self.__kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith(("__", "_Program__")):
            raise AttributeError(name)
        if name not in self.__kernels:
            raise AttributeError(f"{self.__path} has no kernel '{name}'; it has {', '.join(self.__kernels) or 'none'}")
        setattr(self, name, self.__kernels[name])
        return self.__kernels[name]

    def __dir__(self) -> list[str]:
        return list(self.__kernels)

    def __repr__(self) -> str:
        return f"<tilec.Program {self.__path!r}>"


def expression(knob: str, value: object) -> str:
    """Spells a knob's value in the language."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(expression(knob, item) for item in value)}]"
    if name := type_named(value):
        return name
    raise TypeError(f"the knob {knob} takes a number, a bool, a dtype, a list or source text, not {value!r}")


def load(path: str | os.PathLike[str], /, *flags: str, arch: str | None = None, **knobs: object) -> Program:
    """Reads a .tile or .tir file, whose kernels are compiled when they are called.

    `flags` are spelled as on the command line, such as "--stages=3". `arch` is the target, by default that of the
    tensors' GPU. Any other keyword sets a knob or a const, as -D does.
    """
    for flag in flags:
        if not isinstance(flag, str):
            raise TypeError(f"a flag is a string such as '--stages=3', not {flag!r}")
    target = (f"--arch={arch}",) if arch else ()
    return Program(path, (*flags, *target, *(f"-D{knob}={expression(knob, value)}" for knob, value in knobs.items())))
