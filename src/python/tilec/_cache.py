"""Keeps PTX on disk between processes.

An entry is named by a hash of all that decides it, and opens with a checksum of that name and its text, so a damaged
or misplaced one counts as absent. Entries appear by renaming, so processes need no lock. A file's time is that of
its last use, and past the size limit the oldest go.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path

from . import _native
from ._errors import Error

COMPILER = _native.build_id()
DEFAULT_MEGABYTES = 256
OWN_FILE = re.compile(r"[0-9a-f]{64}|\.draft-\w{8}")  # the folder may hold others


def folder() -> Path | None:
    """None when the cache is switched off."""
    named = os.environ.get("TILEC_CACHE_DIR")
    if named is not None:
        return Path(named) if named else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tilec")


def size_limit() -> float:
    """In bytes."""
    text = os.environ.get("TILEC_CACHE_MB", "").strip() or str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise Error(f"TILEC_CACHE_MB must be a number of megabytes, not {text!r}")
    return float(text) * 1e6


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
    if where is None or first_line != seal(name, text):
        return None
    with contextlib.suppress(OSError):
        os.utime(where / name)
    return text


def evict(where: Path, limit: float) -> None:
    files = []
    for entry in os.scandir(where):
        with contextlib.suppress(OSError):  # another process may be evicting too
            if OWN_FILE.fullmatch(entry.name) and entry.is_file():
                files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    for _, size, path in sorted(files, reverse=True):
        limit -= size
        if limit < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)


def store(name: str, text: bytes) -> None:
    """A folder that is full or read-only costs only time."""
    where = folder()
    if where is None:
        return
    limit = size_limit()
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
        evict(where, limit)
