"""Fixtures for the explicit level."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
from numpy.testing import assert_equal

sys.path.append(str(Path(__file__).resolve().parent.parent))

from support.devices import device  # noqa: E402, F401


@pytest.fixture
def run(device):  # noqa: F811
    """`run(source, x=array, N=3)` gives the kernel's tensor `y`. Knobs go in `knobs`.

    The simulator must give the same under each kind of schedule."""

    def run(source, outputs="y", knobs=None, **arguments):
        schedules = ["1", "earliest", "latest"] if device.kind == "simulator" else ["1"]
        first, *others = (
            replace(device, schedule=each).run(source, arguments, outputs, **knobs or {}) for each in schedules
        )
        for other in others:
            assert_equal(other, first)
        return first

    return run


@pytest.fixture
def run_clusters(device, run):  # noqa: F811
    if device.arch == "sm_80":
        pytest.skip("sm_80 has no clusters")
    return run


@pytest.fixture
def messages(tilec):
    """Compiles or interprets the body of a one-point grid, which starts on line 2. Gives the messages, unquoted."""

    def messages(body, *flags, status=1, options=""):
        head = f"kernel k(x: f32[64], inout y: f32[64], n: i64) {{ grid p in 0..2 {options} {{\n"
        (tilec.folder / "k.tile").write_text(f"{head}{body.strip()}\n}} }}\nfn same(x) {{ return x; }}\n")
        words = ["run", "k.tile", "--device=cpu", *flags] if flags else ["k.tile", "--emit-ir"]
        lines = tilec(*words, status=status).stderr.splitlines()
        return "\n".join(line for line in lines if not line.startswith(" "))

    return messages
