"""Finds the cases, and holds the command to one of them on a device."""

import importlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from conformance.kit import MARK, SOURCE, Bits, Close, Holds
from support.devices import spell


def collect():
    for path in sorted(Path(__file__).with_name("cases").glob("*.py")):
        for name, make in vars(importlib.import_module(f"conformance.cases.{path.stem}")).items():
            for case in make() if name.startswith("case_") else ():
                label = "-".join(map(str, case.label)) if isinstance(case.label, tuple) else str(case.label)
                yield pytest.param(case, id=".".join(filter(None, [path.stem, name.removeprefix("case_"), label])))


each_case = pytest.mark.parametrize("case", list(collect()))


def difference(got, want):
    """What is wrong with an output, or None."""
    if isinstance(want, Holds):
        return None if want.test(got) else f"is not {want.what}"
    value = want.value if isinstance(want, Close | Bits) else want
    dtype = np.dtype(want.dtype) if isinstance(want, Close) else value.dtype
    if (got.dtype, got.shape) != (dtype, value.shape):
        return f"is {got.dtype}{list(got.shape)}, expected {dtype}{list(value.shape)}"
    right = got == value
    if isinstance(want, Close):
        with np.errstate(invalid="ignore"):
            right |= np.isfinite(value) & (abs(got.astype("f8") - value) <= want.atol + want.rtol * abs(value))
    if isinstance(want, Bits):
        right &= np.signbit(got) == np.signbit(value)
    right |= (got != got) & (value != value)
    if right.all():
        return None
    at = tuple(np.argwhere(~right)[0].tolist())
    return f"differs in {(~right).sum()} of {right.size}; at {at} got {got[at]}, expected {value[at]}"


def check_messages(case, messages):
    assert messages.strip() or not case.status, "a refusal has no message"
    assert "warning" in messages or not case.warns, "expected a warning"
    marked = [
        f"{Path(name).name}:{number}"
        for name, text in {SOURCE: case.source, **case.files}.items()
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1)
        if MARK in line
    ]
    first = re.search(r"^(?:\S*/)?([^/\s]+:\d+):\d+: error: \S", messages, re.MULTILINE)
    assert not marked or (first and first[1] in marked), f"expected the first error at one of {marked}\n{messages}"


@dataclass
class Runner:
    tilec: object  # the fixture
    device: str  # as --device takes it
    arch: str = ""

    def write(self, name, contents):
        path = self.tilec.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, np.ndarray):
            np.save(path, contents)
        else:
            path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return name

    def read(self, names):
        return [(self.tilec.folder / name).read_bytes() for name in names]

    def program(self, case, arch):
        """The file to run, which is first compiled if the case asks for that."""
        if case.via == "tir":
            return self.write("kernel.tir", self.tilec(SOURCE, "--emit-ir").stdout)
        if case.via == "ptx":
            self.tilec(SOURCE, "-o", "kernel.ptx", *arch)
        return "kernel.ptx" if case.via == "ptx" and self.device != "cpu" else SOURCE

    def prepare(self, case):
        """Writes the input files. Returns the command's words, and the names of the files that it reads."""
        inputs = [self.write(name, text) for name, text in {SOURCE: case.source, **case.files}.items()]
        arch = [f"--arch={self.arch}"] if self.arch else []
        words = [*arch, *(word for name, value in case.defines.items() for word in ("-D", f"{name}={spell(value)}"))]
        words += [*case.flags, *(case.gpu_flags if self.device != "cpu" else [])]
        if case.args is None:
            return [SOURCE, "-o", "kernel.ptx", *words], inputs
        for name, value in case.args.items():
            if isinstance(value, np.ndarray | bytes):
                inputs.append(value := self.write(f"{name}.npy", value))
            words.append(f"{name}={spell(value)}")
        saves = [word for name in case.expect for word in ("--save", f"{name}={name}.out.npy")]
        return ["run", self.program(case, arch), f"--device={self.device}", *words, *saves], inputs

    def check(self, case):
        words, inputs = self.prepare(case)
        if case.command:
            assert self.tilec(*case.command).stdout, "nothing on standard output"
            return
        outputs = [] if case.status else ["kernel.ptx"] if case.args is None else [f"{n}.out.npy" for n in case.expect]
        before, results = self.read(inputs), set()
        for _ in range(case.repeat):
            for name in outputs:
                (self.tilec.folder / name).unlink(missing_ok=True)
            check_messages(case, self.tilec(*words, status=case.status).stderr)
            assert all(contents := tuple(self.read(outputs))), "an output file is empty"
            results.add(contents)
        for name, want in case.expect.items():
            problem = difference(np.load(self.tilec.folder / f"{name}.out.npy"), want)
            assert not problem, f"{name} {problem}"
        assert len(results) == 1, "the output changes from run to run"
        assert self.read(inputs) == before, "an input file was rewritten"
        if case.then:
            self.check(case.then)
