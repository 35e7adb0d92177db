"""Fixtures that take tile source through the front end and the interpreter."""

import numpy as np
import pytest


class Language:
    def __init__(self, tilec):
        self.tilec = tilec
        self.folder = tilec.folder

    def write(self, source, name="k.tile"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source if isinstance(source, bytes) else source.encode())

    def lower(self, source, *flags, status=0):
        """The finished command, with the portable IR on its standard output."""
        self.write(source)
        return self.tilec("k.tile", "--emit-ir", *flags, status=status)

    def refuse(self, source, *flags):
        """The messages, without the quoted source lines."""
        done = self.lower(source, *flags, status=1)
        assert done.stdout == ""
        return [line for line in done.stderr.splitlines() if not line.startswith(" ")]

    def launch(self, source, *flags, status=0, **arguments):
        self.write(source)
        words = []
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(self.folder / f"{name}.in.npy", value)
                value = f"{name}.in.npy"
            words.append(f"{name}={str(value).lower()}")
        return self.tilec("run", "k.tile", "--device=cpu", *flags, *words, status=status)

    def run(self, source, *flags, **arguments):
        """The kernel's tensor `y`, after a run on the interpreter."""
        self.launch(source, "--save", "y=y.npy", *flags, **arguments)
        return np.load(self.folder / "y.npy")


@pytest.fixture
def language(tilec):
    return Language(tilec)
