"""Loading a file or a string of kernels."""

from __future__ import annotations

import os
import sys
from typing import Literal

from . import _inline, _native
from ._kernel import Kernel
from ._source import Source, definitions, expression

Path = str | os.PathLike[str]


class Program:
    """The kernels of one file or string, as attributes and as items."""

    def __init__(self, source: Source) -> None:
        self.__path = source.path
        self.__kernels = {name: Kernel(source, name) for name in _native.kernel_names(source.program)}
        vars(self).update(self.__kernels)

    def __getitem__(self, name: str) -> Kernel:
        return self.__kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith(("__", "_Program__")):
            raise AttributeError(name)
        raise AttributeError(f"{self.__path} has no kernel '{name}'; it has {', '.join(self.__kernels) or 'none'}")

    def __dir__(self) -> list[str]:
        return list(self.__kernels)

    def __repr__(self) -> str:
        return f"<tilec.Program {self.__path!r}>"


def spell_flags(
    flags: tuple[str, ...], arch: str | None, tuning: Path | None, knobs: dict[str, object]
) -> tuple[str, ...]:
    for flag in flags:
        if not isinstance(flag, str):
            raise TypeError(f"a flag is a string such as '--stages=3', not {flag!r}")
    if arch:
        flags += (f"--arch={arch}",)
    if tuning:
        flags += (f"--tuning={os.path.abspath(tuning)}",)
    return (*flags, *definitions({knob: expression(knob, value) for knob, value in knobs.items()}))


def is_simulator(device: object) -> bool:
    if device not in (None, "sim"):
        raise ValueError(f"device is 'sim' or None, not {device!r}: otherwise a call runs where its tensors are")
    return device == "sim"


def load(
    path: Path,
    /,
    *flags: str,
    arch: str | None = None,
    tuning: Path | None = None,
    device: Literal["sim"] | None = None,
    **knobs: object,
) -> Program:
    """Reads a .tile, .tir or .tilebc file, whose kernels are compiled when they are called.

    `flags` are spelled as on the command line, such as "--stages=3". `arch` is the target, by default that of the
    tensors' GPU. `tuning` names a file that `tilec tune` wrote. With `device="sim"`, calls on CPU tensors run PTX on
    the simulator. Any other keyword sets a knob or a const, as -D does.
    """
    return Program(Source(os.fspath(path), None, spell_flags(flags, arch, tuning, knobs), is_simulator(device)))


def loads(
    text: str,
    /,
    *flags: str,
    arch: str | None = None,
    tuning: Path | None = None,
    device: Literal["sim"] | None = None,
    **knobs: object,
) -> Program:
    """As `load`, from a string. Messages about a literal point into the calling Python file."""
    if not isinstance(text, str):
        raise TypeError(f"loads takes tile source as a str, not {type(text).__name__}; load takes a path")
    path, placed = _inline.place(text, sys._getframe(1))
    words = spell_flags(flags, arch, tuning, knobs)
    return Program(Source(path, placed.encode(errors="surrogatepass"), words, is_simulator(device)))
