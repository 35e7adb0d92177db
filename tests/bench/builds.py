"""Loads a kernel with this checkout's build, or with another checkout's in the same process."""

import functools
import importlib.util
import sys
import tempfile
from pathlib import Path

from support.project import ROOT, import_tilec, source_and_flags

BASELINE = "--baseline="  # among a kernel's words, this names the other checkout


def module_at(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return sys.modules[name]


@functools.cache
def import_baseline(checkout):
    """The loader keeps one library of each name, so the extension module and its library are copied and renamed."""
    import_tilec()  # where the extension module looks for its exceptions
    build, name, other_name = checkout / "build", "libtilec.so", "libtilec.s2"
    extension = "python/tilec/_native.abi3.so"
    package = module_at("tilec_baseline", build / "python/tilec/__init__.py")
    with tempfile.TemporaryDirectory() as folder:
        for old, new in (f"lib/{name}", Path(folder, "lib", other_name)), (extension, Path(folder, extension)):
            new.parent.mkdir(parents=True)
            new.write_bytes((build / old).read_bytes().replace(f"{name}\0".encode(), f"{other_name}\0".encode()))
        package._native = module_at("tilec_baseline._native", Path(folder, extension))
    for module in package._native, package:
        module.__spec__.loader.exec_module(module)
    return package


def in_checkout(checkout, word):
    """An example or a tuning file of this checkout gives way to the other's, where it has one."""
    flag, _, path = word.rpartition("=")
    if Path(path).is_relative_to(ROOT) and (theirs := checkout / Path(path).relative_to(ROOT)).exists():
        return f"{flag}={theirs}" if flag else str(theirs)
    return word


def load_kernel(name, words, edits=None):
    """As `support.project.load_kernel`. `edits` maps pieces of the source to what replaces them."""
    source, flags = source_and_flags([word for word in words if not word.startswith(BASELINE)])
    tilec = import_tilec()
    if checkout := next((Path(word.removeprefix(BASELINE)) for word in words if word.startswith(BASELINE)), None):
        tilec = import_baseline(checkout)
        source, *flags = (in_checkout(checkout, word) for word in [str(source), *flags])
    if not edits:
        return getattr(tilec.load(source, *flags), name)
    text = Path(source).read_text(encoding="utf-8")
    for old, new in edits.items():
        if old not in text:
            raise ValueError(f"{source} has no {old!r} to replace")
        text = text.replace(old, new)
    return getattr(tilec.loads(text, *flags), name)
