"""Source text, with the flags and knobs that its kernels are compiled with."""

from __future__ import annotations

import functools
import numbers
import os
import tempfile
from pathlib import Path
from typing import Any

from . import _cache, _native
from ._errors import CompileError
from ._types import type_named

Knobs = dict[str, str]  # each value is source text


class Source:
    """What the kernels of one program share."""

    def __init__(self, path: str, text: bytes | None, flags: tuple[str, ...], is_simulated: bool) -> None:
        body = () if text is None else (text,)
        self.program = _native.load_program(os.fsencode(path), *body)
        self.path, self.flags, self.is_simulated = path, flags, is_simulated
        self.tuning = next(reversed(self.values_of("--tuning")), None)

        # A kernel's IR holds all of its meaning, but code also names places in these files.
        names = _native.file_names(self.program)
        contents = [*body, *map(_cache.contents, names[len(body) :])]
        self.fingerprint = _cache.key(names, contents)
        self.files = {str(Path(name).absolute()): each for name, each in zip(names, contents, strict=True)}

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.path, self.files, self.flags, self.is_simulated, self.tuning_text())

    @functools.cached_property
    def scratch_folder(self) -> tempfile.TemporaryDirectory[str]:
        """It lasts as long as this does."""
        return tempfile.TemporaryDirectory(prefix="tilec-")

    def values_of(self, flag: str) -> list[str]:
        """A value is the next word, or follows in the same one: after "=", or at once for a flag of one letter."""
        prefix = f"{flag}=" if flag.startswith("--") else flag
        return [
            following if word == flag else word.removeprefix(prefix)
            for word, following in zip(self.flags, (*self.flags[1:], ""), strict=False)
            if word == flag or word.startswith(prefix)
        ]

    def defined_knobs(self) -> set[str]:
        return {value.partition("=")[0] for value in self.values_of("-D")}

    def tuning_text(self) -> bytes | None:
        return _cache.contents(self.tuning) if self.tuning else None

    def flags_for(self, kernel: str, target: str | None, knobs: Knobs) -> tuple[str, ...]:
        """Where flags repeat, the last counts."""
        defaults = [f"{flag}={target}" for flag in ("--arch", "--runs-on") if target and not self.values_of(flag)]
        tuning = [f"--tuning={self.tuning}"] if self.tuning else []
        return (*defaults, *self.flags, *tuning, *definitions(knobs), f"--kernel={kernel}")


def write_files(files: dict[str, bytes | None], folder: str) -> str:
    """Copies a program under `folder`, so that its imports find each other. Gives the prefix of the copies' paths."""
    folder += "/_" * max(name.split("/").count("..") for name in files)  # so that ".." stays inside
    for name, contents in files.items():
        os.makedirs(os.path.dirname(folder + name), exist_ok=True)
        Path(folder + name).write_bytes(contents or b"")
    return folder


def restore(
    path: str, files: dict[str, bytes | None], flags: tuple[str, ...], is_simulated: bool, tuning: bytes | None
) -> Source:
    """Unpickles the program as it was loaded, whatever has become of its files."""
    main, *imports = files
    if all(_cache.contents(name) == files[name] for name in imports):
        source = Source(path if str(Path(path).absolute()) == main else main, files[main], flags, is_simulated)
    else:
        with tempfile.TemporaryDirectory(prefix="tilec-") as folder:
            source = Source(write_files(files, folder) + main, None, flags, is_simulated)
    if list(source.files.values()) != list(files.values()):
        raise CompileError(f"a file that {path} imports by its absolute path has changed since it was pickled")
    if tuning is not None and tuning != source.tuning_text():
        source.tuning = os.path.join(source.scratch_folder.name, "pickled.tuning")
        Path(source.tuning).write_bytes(tuning)
    return source


def definitions(knobs: Knobs) -> list[str]:
    return [f"-D{knob}={value}" for knob, value in knobs.items()]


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
