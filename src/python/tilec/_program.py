"""Source text, with the flags and knobs that its kernels are compiled with."""

from __future__ import annotations

import itertools
import numbers
import os
import sys

from . import _cache, _inline, _native
from ._kernel import Kernel
from ._types import type_named

Path = str | os.PathLike[str]


class Source:
    """What the kernels of one program share."""

    def __init__(self, path: str, text: str | None, flags: tuple[str, ...]) -> None:
        body = () if text is None else (text.encode(errors="surrogatepass"),)
        self.program = _native.load_program(os.fsencode(path), *body)
        self.path, self.flags = path, flags
        self.is_tuned = self.has_flag("--tuning")

        # A kernel's IR holds all of its meaning, but code also names places in these files.
        files = _native.file_names(self.program)
        self.fingerprint = _cache.key(files, text, [_cache.contents(file) for file in files[len(body) :]])

    def has_flag(self, flag: str) -> bool:
        return any(word.partition("=")[0] == flag for word in self.flags)

    def tuning_text(self) -> bytes | None:
        words = itertools.chain.from_iterable(word.split("=", 1) for word in self.flags)
        paths = [path for flag, path in itertools.pairwise(words) if flag == "--tuning"]
        return _cache.contents(paths[-1]) if paths else None

    def flags_for(self, kernel: str, target: str | None) -> tuple[str, ...]:
        defaults = [f"{flag}={target}" for flag in ("--arch", "--runs-on") if target and not self.has_flag(flag)]
        return (*defaults, *self.flags, f"--kernel={kernel}")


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
    return (*flags, *(f"-D{knob}={expression(knob, value)}" for knob, value in knobs.items()))


def load(path: Path, /, *flags: str, arch: str | None = None, tuning: Path | None = None, **knobs: object) -> Program:
    """Reads a .tile or .tir file, whose kernels are compiled when they are called.

    `flags` are spelled as on the command line, such as "--stages=3". `arch` is the target, by default that of the
    tensors' GPU. `tuning` names a file that `tilec tune` wrote. Any other keyword sets a knob or a const, as -D does.
    """
    return Program(Source(os.fspath(path), None, spell_flags(flags, arch, tuning, knobs)))


def loads(text: str, /, *flags: str, arch: str | None = None, tuning: Path | None = None, **knobs: object) -> Program:
    """As `load`, from a string. Messages about a literal point into the calling Python file."""
    if not isinstance(text, str):
        raise TypeError(f"loads takes tile source as a str, not {type(text).__name__}; load takes a path")
    return Program(Source(*_inline.place(text, sys._getframe(1)), spell_flags(flags, arch, tuning, knobs)))
