"""Output files are whole, never replace an input, and change all together or not at all."""

import os
import resource
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def text(tilec):
    return tilec("copy.tile", "--emit-ir").stdout


def emit(tilec, path, **options):
    return tilec("copy.tile", "--emit-ir", "-o", path, **options)


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_replaces_a_file_and_keeps_its_mode(tilec, text):
    path = Path("an output é.tir")
    path.write_text("old" * 10000)
    path.chmod(0o640)
    before = folder()
    assert not emit(tilec, path).stdout
    assert folder() == before | {path.name: text.encode()}
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_new_file_follows_the_umask(tilec):
    emit(tilec, "new.tir", umask=0o027)
    assert stat.S_IMODE(Path("new.tir").stat().st_mode) == 0o640


def test_failed_compilation_keeps_the_old_file(tilec):
    Path("out.ptx").write_text("old")
    before = folder()
    tilec("copy.tile", "-DT=3", "-o", "out.ptx", status=1)
    assert folder() == before


def test_failed_write_keeps_the_old_file(tilec):
    Path("out.tir").write_text("old")
    before = folder()
    done = emit(tilec, "out.tir", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)))
    assert "cannot write 'out.tir'" in done.stderr
    assert folder() == before


@pytest.mark.parametrize("exists", [True, False])
def test_follows_links(tilec, text, exists):
    Path("sub").mkdir()
    Path("link").symlink_to("sub/second")
    Path("sub/second").symlink_to("file")
    if exists:
        Path("sub/file").write_text("old")
    emit(tilec, "link")
    assert Path("link").is_symlink()
    assert Path("sub/file").read_text() == text


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_standard_output(tilec, text, name):
    assert emit(tilec, name).stdout == text
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        emit(tilec, name, capture_output=False, stdout=log)
    assert Path("log").read_text() == "before\n" + text


def test_named_pipe(tilec, text):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        emit(tilec, "pipe")
        assert pipe.read() == text


@pytest.mark.parametrize("words", [["--help"], ["copy.tile", "--emit-ir"]])
def test_full_standard_output(tilec, words):
    with open("/dev/full", "w") as full:
        done = tilec(*words, status=1, capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert "standard output: No space" in done.stderr


@pytest.mark.parametrize("path", [".", "absent/out", "copy.tile/out", "loop"])
def test_impossible_path(tilec, path):
    Path("loop").symlink_to("loop")
    assert f"cannot write '{path}'" in emit(tilec, path, status=1).stderr


@pytest.mark.parametrize("path", ["main.tile", "./main.tile", "soft", "hard", "library.tile"])
def test_never_over_a_source(tilec, path):
    Path("library.tile").write_text("const ONE = 1;")
    Path("main.tile").write_text('import "library.tile";' + Path("copy.tile").read_text())
    os.symlink("main.tile", "soft")
    os.link("main.tile", "hard")
    before = folder()
    assert "it is the input" in tilec("main.tile", "--emit-ir", "-o", path, status=1).stderr
    assert folder() == before


@pytest.mark.parametrize("second", ["x=x.npy", "x=copy.tile", "x=./y.npy", "x=absent/x.npy", "M=m.npy", "z=z.npy"])
def test_one_bad_save_stops_them_all(cpu, second):
    np.save("x.npy", np.ones((2, 3), "f4"))
    Path("y.npy").write_text("old")
    before = folder()
    cpu("copy.tile", "x=x.npy", "--save", "y=y.npy", "--save", second, status=1)
    assert folder() == before


def test_save_that_fails_late_stops_them_all(cpu):
    Path("k.tile").write_text("kernel k(big: f32[9999], out y: f32[1]) { grid i in 0..1 { y[0] = big[0]; } }")
    Path("y.npy").write_text("old")
    before = folder()
    saves = "--save", "y=y.npy", "--save", "big=big.npy"
    cpu("k.tile", *saves, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert folder() == before
