"""Flags, help, and the exit status of wrong usage and of bad files."""

import re
from pathlib import Path

import pytest


def flags_in(text):
    return set(re.findall(r"^  (-[\w-]+)", text, re.MULTILINE))


def test_help_hides_tuning_flags(tilec):
    plain, hidden = tilec("--help"), tilec("--help-hidden")
    assert not plain.stderr
    assert {"-o", "-D", "--save"} < flags_in(plain.stdout)
    assert {"--stages", "--no-tma", "--passes"} < flags_in(hidden.stdout) - flags_in(plain.stdout)
    assert tilec("run", "-h").stdout == plain.stdout


def test_manual_has_every_flag(tilec, examples):
    manual = (examples.parent / "docs/reference/command.md").read_text()
    first_cells = " ".join(re.findall(r"^\| (`-[^|]*)", manual, re.MULTILINE))
    assert flags_in(tilec("--help-hidden").stdout) == set(re.findall(r"`(-[\w-]+)", first_cells))


def test_version(tilec):
    assert re.fullmatch(r"tilec \d+\.\d+\.\d+ \(LLVM 22[\d.]*\)\n", tilec("--version").stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no file"),
        ("run", "no file"),
        ("copy.tile --wrong", "unknown flag '--wrong'"),
        ("copy.tile --debugging", "unknown flag"),
        ("copy.tile scale.tile", "one file at a time"),
        ("copy.tile -o", "-o needs a value"),
        ("copy.tile -o --debug", "-o needs a value"),
        ("copy.tile --kernel=", "needs a value"),
        ("copy.tile --debug=1", "takes no value"),
        ("copy.tile -D T", "NAME=VALUE"),
        ("copy.tile --arch=sm_70", "sm_80, sm_86"),
        ("copy.tile --stages=0", "from 1 to"),
        ("copy.tile --warps=4x", "from 1 to"),
        ("copy.tile --order=grouped(0)", "grouped(N)"),
        ("copy.tile --emit-ir=later", "simplify"),
        ("copy.tile --passes=simplify,", "simplify"),
        ("copy.tile --print-after=none", "simplify"),
        ("copy.tile --emit-ir --emit-llvm", "exclude each other"),
        ("copy.tile --stats=xml", "json"),
        ("copy.tile --check", "needs 'tilec run'"),
        ("run copy.tile -o y.npy", "does not go with"),
        ("run copy.tile --device=gpu", "cuda|sim|cpu"),
        ("run copy.tile --device=cpu --check", "--device=cpu"),
        ("run copy.tile --tolerance=1", "needs --check"),
        ("run copy.tile --check --tolerance=-1", "from 0 up"),
        ("run copy.tile --save y", "TENSOR=FILE"),
        ("run copy.tile x.npy", "NAME=VALUE"),
        ("run copy.tile M=1 M=2", "twice"),
        ("run copy.ptx --device=cpu", "cannot run PTX"),
    ],
)
def test_wrong_usage(tilec, words, message):
    done = tilec(*words.split(), status=2)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.tile", "absent.tile"),
        ("absent.tir", "absent.tir"),
        ("run absent.ptx", "absent.ptx"),
        (".", "directory"),
        ("empty.tile", "no kernel"),
        ("empty.tir", "empty.tir:1:1: error"),
        ("empty.ptx", "only be run"),
        ("run empty.ptx", "empty.ptx"),
        ("copy.tile --kernel=other", "no kernel 'other', only copy"),
        ("copy.tile -D NOPE=1", "NOPE"),
        ("run two.tile", "(copy, scale); choose one with --kernel"),
    ],
)
def test_bad_input(tilec, words, message):
    for name in "empty.tile", "empty.tir", "empty.ptx":
        Path(name).touch()
    Path("two.tile").write_text(Path("copy.tile").read_text() + Path("scale.tile").read_text())
    assert message in tilec(*words.split(), status=1).stderr


def test_spellings_of_a_value(tilec):
    spellings = ["-D T=f16 --kernel copy", "-DT=f16 --kernel=copy", "-DT=i8 -DT=f16 --"]
    texts = {tilec("--emit-ir", *words.split(), "copy.tile").stdout for words in spellings}
    assert len(texts) == 1
    assert "f16" in texts.pop()


def test_error_names_its_place(tilec):
    Path("bad.tile").write_text("kernel k(out y: f32[4]) {\n    grid i in 0..4 { y[i] = nope; }\n}\n")
    assert tilec("bad.tile", status=1).stderr.startswith("bad.tile:2:29: error: ")


def test_ir_reads_back(tilec):
    tilec("copy.tile", "--emit-ir", "-o", "copy.tir")
    text = Path("copy.tir").read_text()
    Path("saved.tir").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert tilec("copy.tir", "--emit-ir").stdout == tilec("saved.tir", "--emit-ir").stdout == text
    assert "were fixed" in tilec("copy.tir", "-DT=f16", status=1).stderr
