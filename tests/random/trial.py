"""Runs one program in two ways, and says how the results differ."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from program import Program
from support.command import run_command

SOURCE = "random.tile"
RACE_WARNING = "warning: a race on"


@dataclass(frozen=True)
class Failure:
    kind: str  # the first line of the message, less what varies from one program to the next
    message: str
    commands: tuple[str, ...]


@dataclass(frozen=True)
class Trial:
    tilec: Path
    flags: tuple[str, ...]  # of the run under test; the reference is the interpreter on the source
    timeout: float
    assemble: tuple[str, ...] = ()  # flags with which ptxas must also accept the program

    def arguments(self, program: Program, flags: tuple[str, ...], prefix: str) -> list[str]:
        words = [str(self.tilec), "run", SOURCE, *flags]
        words += [f"{name}={name}.npy" for name in program.arrays]
        words += [f"{name}={text}" for name, text in program.scalars.items()]
        return words + [word for name in program.outputs for word in ("--save", f"{name}={prefix}-{name}.npy")]

    def fault_of(self, words: list[str], folder: Path) -> str | None:
        status, messages = run_command(words, folder, self.timeout)
        if status is None:
            return f"still running after {self.timeout:g} s"
        if status == 0:
            return messages[messages.index(RACE_WARNING) :] if RACE_WARNING in messages else None
        lines = messages.splitlines()
        first = next((i for i, line in enumerate(lines) if not re.search(r"(warning|note): |^ +\d* \|", line)), None)
        if first is None or (status < 0 and "error" not in lines[first]):
            return "\n".join([f"exit status {status}", *lines])
        return "\n".join(lines[first:])

    def run(self, program: Program, folder: Path) -> Failure | None:
        """Leaves the program, its inputs and both sets of outputs in the folder."""
        (folder / SOURCE).write_text(program.source())
        for name, array in program.arrays.items():
            np.save(folder / f"{name}.npy", array)
        reference, tested = (
            self.arguments(program, ("--device=cpu",), "want"),
            self.arguments(program, self.flags, "got"),
        )
        driver = os.environ.get("TILEC_CUDA_DRIVER", "")
        commands = (
            shlex.join(reference),
            f"TILEC_CUDA_DRIVER={shlex.quote(driver)} " * bool(driver) + shlex.join(tested),
        )

        if fault := self.fault_of(reference, folder):
            return Failure(f"reference: {kind_of(fault)}", fault, commands[:1])
        if fault := self.fault_of(tested, folder):
            return Failure(kind_of(fault), fault, commands[1:])
        for name in program.outputs:
            if fault := difference(folder, name):
                return Failure("the results differ", fault, commands)
        words = [str(self.tilec), SOURCE, "--stats=json", *self.assemble]
        if self.assemble and (fault := self.fault_of(words, folder)):
            return Failure(kind_of(fault), fault, (shlex.join(words),))
        return None


def kind_of(message: str) -> str:
    first = re.sub(rf"\S*{SOURCE}:[\d:]* *", "", message.splitlines()[0])
    return first if first.startswith("exit status") else re.sub(r"\[[^]]*\]|0x[0-9a-f]+|\d+", "#", first)


def difference(folder: Path, name: str) -> str | None:
    want, got = np.load(folder / f"want-{name}.npy"), np.load(folder / f"got-{name}.npy")
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    wrong = np.argwhere(want.view(f"u{want.itemsize}") != got.view(f"u{got.itemsize}"))
    if len(wrong) == 0:
        return None
    lines = [f"{name}{at.tolist()} is {got[tuple(at)]}, not {want[tuple(at)]}" for at in wrong[:4]]
    return "\n".join([f"{len(wrong)} of the {want.size} elements of {name} differ", *lines])
