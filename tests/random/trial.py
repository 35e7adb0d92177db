"""Runs one program in two ways, and says how the results differ."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from program import Program
from rewrites import rewritten
from support.command import run_command

SOURCE, ORIGINAL = "random.tile", "original.tile"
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
    rewrites: tuple[str, ...] = ()  # of the program under test; the reference stays as it was
    same_paths: tuple[str, ...] = ()  # flags with which the rewritten program must keep the original's fast paths

    def arguments(self, program: Program, source: str, flags: tuple[str, ...], prefix: str) -> list[str]:
        words = [str(self.tilec), "run", source, *flags]
        words += files_for(program.arrays, "")
        words += [f"{name}={text}" for name, text in program.scalars.items()]
        return words + [word for pair in files_for(program.outputs, f"{prefix}-") for word in ("--save", pair)]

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

    def lost_paths(self, folder: Path) -> Failure | None:
        commands = [[str(self.tilec), source, *self.same_paths, "-o", f"{source}.tir"] for source in (ORIGINAL, SOURCE)]
        shown = tuple(map(shlex.join, commands))
        for words in commands:
            if fault := self.fault_of(words, folder):
                return Failure(kind_of(fault), fault, shown)
        before, after = (fast_paths((folder / words[-1]).read_text()) for words in commands)
        lost = "\n".join(f"the rewrite loses {path}" for path in sorted(before - after))
        return Failure(kind_of(lost), lost, shown) if lost else None

    def run(self, original: Program, folder: Path) -> Failure | None:
        """Leaves both spellings of the program, its inputs and both sets of outputs in the folder."""
        program = rewritten(original, self.rewrites)
        (folder / ORIGINAL).write_text(original.source())
        (folder / SOURCE).write_text(program.source())
        for name, array in program.arrays.items():
            np.save(folder / f"{name}.npy", array)
        reference, tested = (
            self.arguments(original, ORIGINAL, ("--device=cpu",), "want"),
            self.arguments(program, SOURCE, self.flags, "got"),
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
        return self.lost_paths(folder) if self.same_paths else None


def files_for(names: Iterable[str], prefix: str) -> list[str]:
    """NAME=FILE for each tensor. Those named NAME.0, NAME.1 and so on make a list."""
    files: dict[str, list[str]] = {}
    for name in names:
        files.setdefault("".join(name.partition(".")[:2]), []).append(f"{prefix}{name}.npy")
    return [f"{name[:-1]}=[{','.join(each)}]" if "." in name else f"{name}={each[0]}" for name, each in files.items()]


def fast_paths(ir: str) -> set[str]:
    """The units and copy engines that the last stage's IR uses, and what it overlaps."""
    paths = {f"products on {unit}" for unit in re.findall(r"unit = (wgmma|mma_sync)", ir)}
    paths |= {"products in flight across a wait"} if re.search(r"pending = [1-9]", ir) else set()
    paths |= {"warpgroups that take turns"} if "take_turn" in ir else set()
    filled, used = (list(dict.fromkeys(re.findall(rf"= {end} (%\w+)", ir))) for end in ("acquire", "receive"))
    paths |= {"rings that are filled in the order of their use"} if filled and filled == used else set()
    slots = set(re.findall(r"(%\w+): .* = slot ", ir))
    for kind, tensor, tile, via in re.findall(r"(copy|store) %(\w+), .*(%\w+) \{.*via = (tma|cp_async)", ir):
        paths.add(f"the {kind} of {tensor} by {via}")
        if tile in slots and via == "cp_async":
            paths.add(f"the ring of {tensor}")
    return paths


def kind_of(message: str) -> str:
    first = re.sub(r"\S*\.tile:[\d:]* *", "", message.splitlines()[0])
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
