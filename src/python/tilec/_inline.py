"""Finds a string of tile source in the Python file that holds it, so that messages can point there."""

import linecache
import os
from types import FrameType

UNPLACED = "<string>"


def place(text: str, caller: FrameType) -> tuple[str, str]:
    """A path, and the text with white space added to move each line to its line and column in that file.

    Lines are compared without their indentation, which lets `textwrap.dedent` through. Text that was computed is not
    found, and keeps its own lines. Either way imports are relative to the caller's folder.
    """
    path = caller.f_code.co_filename
    file = linecache.getlines(path, caller.f_globals)
    lines = [line.strip() for line in text.strip().split("\n")]
    starts = [start for start in range(len(file) - len(lines) + 1) if holds(file, start, lines)]
    if not os.path.isfile(path):  # a notebook's cell, or the prompt
        path = os.path.basename(path)
    if not starts:
        return os.path.join(os.path.dirname(path), UNPLACED), text
    start = min(starts, key=lambda start: abs(start + 1 - caller.f_lineno))
    return path, "\n" * start + "\n".join(" " * file[start + i].find(line) + line for i, line in enumerate(lines))


def holds(file: list[str], start: int, lines: list[str]) -> bool:
    """The first and the last line may share theirs with Python."""
    return all(
        line in file[start + i] if i in (0, len(lines) - 1) else line == file[start + i].strip()
        for i, line in enumerate(lines)
    )
