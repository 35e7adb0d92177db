"""Keeps PTX on disk between processes.

An entry is named by a hash of all that decides it, and opens with a checksum of that name and its text, so a damaged
or misplaced one counts as absent. Entries appear by renaming, so processes need no lock.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from . import _native

COMPILER = _native.build_id()


def folder() -> Path | None:
    """None when the cache is switched off."""
    named = os.environ.get("TILEC_CACHE_DIR")
    if named is not None:
        return Path(named) if named else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tilec")


def key(*parts: object) -> str:
    """The parts are strings, bytes and numbers, or lists and tuples of those."""
    return hashlib.sha256(ascii((COMPILER, parts)).encode()).hexdigest()


def contents(path: str) -> bytes | None:
    """A file's bytes for a key. Reading a pipe would take them from the compiler, which also reports any fault."""
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError:
        return None


def seal(name: str, text: bytes) -> bytes:
    return f"// {hashlib.sha256(name.encode() + text).hexdigest()}".encode()


def fetch(name: str) -> bytes | None:
    where = folder()
    entry = contents(os.path.join(where, name)) if where else None
    first_line, _, text = (entry or b"").partition(b"\n")
    return text if first_line == seal(name, text) else None


def store(name: str, text: bytes) -> None:
    """A folder that is full or read-only costs only time."""
    where = folder()
    if where is None:
        return
    with contextlib.suppress(OSError):
        where.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=where, prefix=".draft-")
        try:
            with open(descriptor, "wb") as file:
                file.write(seal(name, text) + b"\n" + text)
            os.replace(draft, where / name)
        except BaseException:
            os.unlink(draft)
            raise
