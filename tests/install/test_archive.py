"""The CPack archive, unpacked outside the checkout, and a separate project that builds against it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

PROJECT = Path(__file__).with_name("project")


def run(*words, status=0, **options):
    done = subprocess.run(words, capture_output=True, timeout=300, check=False, **options)
    assert done.returncode == status, done.stdout.decode(errors="replace") + done.stderr.decode()
    return done.stderr if status else done.stdout


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    if not (build / "CPackConfig.cmake").exists():
        pytest.skip("needs the build folder that CMake made")
    folder = tmp_path_factory.mktemp("archive")
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    (archive,) = folder.glob("tilec-*-linux-*.tar.gz")
    shutil.rmtree(folder / "_CPack_Packages")
    run("tar", "-xf", archive, cwd=folder)
    return (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "my tools")


@pytest.fixture
def simulator(prefix):
    """The archive's own."""
    return prefix / "lib/libtilec-sim.so"


@pytest.fixture
def project(prefix, simulator, tmp_path, monkeypatch):
    """A copy of the project's source, which is the working folder."""
    folder = shutil.copytree(PROJECT, tmp_path / "my project")
    shutil.copy(prefix / "share/doc/tilec/examples/matmul.tile", folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(simulator))
    return folder


def check_product(program):
    a, b = (np.random.default_rng(rows).integers(-3, 4, (rows, 72)).astype(np.float16) for rows in (70, 40))
    assert run(program, input=a.tobytes() + b.tobytes()) == (a @ b.T).tobytes()


def test_the_command_runs_the_matmul(prefix, project):
    tilec = prefix / "bin/tilec"
    assert str(prefix) in re.search(r"libtilec\.so => (.*)", run("ldd", tilec).decode())[1]
    run(tilec, "matmul.tile", "-o", "matmul.ptx")
    for file, device in ("matmul.tile", "cpu"), ("matmul.ptx", "cuda"):
        saves = [f"--save={name}={name}.npy" for name in "abc"]
        run(tilec, "run", file, f"--device={device}", "M=70", "N=40", "K=72", *saves)
        a, b, c = (np.load(f"{name}.npy").astype(np.float64) for name in "abc")
        np.testing.assert_allclose(c, a @ b.T, rtol=2**-8, atol=1e-5)


def test_the_command_finds_its_simulator(prefix, project, monkeypatch):
    monkeypatch.delenv("TILEC_CUDA_DRIVER")
    Path("linked").symlink_to(prefix / "bin/tilec")
    assert b"agrees" in run("./linked", "run", "matmul.tile", "--device=sim", "--check", "M=70", "N=40", "K=72")


def test_nothing_points_into_the_checkout(prefix, build, examples):
    files = [path for path in (prefix / "lib").rglob("*") if path.suffix in (".cmake", ".pc")]
    assert len(files) >= 5
    assert [
        path
        for path in files
        if re.search(f"{re.escape(str(build))}|{re.escape(str(examples.parent))}/", path.read_text())
    ] == []
    assert (prefix / "share/man/man1/tilec.1").exists() and (prefix / "share/zsh/site-functions/_tilec").exists()


def test_llvms_licence_goes_with_it(prefix):
    texts = "".join(path.read_text() for path in (prefix / "share/doc/tilec/licenses/llvm").iterdir())
    assert "LLVM Exceptions to the Apache 2.0 License" in texts and "TERMS AND CONDITIONS FOR USE" in texts


@pytest.mark.parametrize("part", ["jansson", "utf8proc"])
def test_a_library_is_linked_in_with_its_licence(prefix, part):
    texts = "".join(path.read_text() for path in (prefix / "share/doc/tilec/licenses" / part).iterdir())
    assert "Permission is hereby granted" in texts
    assert part not in run("ldd", prefix / "bin/tilec").decode()


def test_the_runtime_shows_only_its_own_names(prefix):
    for library, flags in ("libtilec-runtime.a", "-g"), ("libtilec-runtime.so", "-D"):
        names = re.findall(r" [A-Z] (\w+)", run("nm", flags, "--defined-only", prefix / "lib" / library).decode())
        assert "tilec_launch" in names
        assert [name for name in names if not name.startswith(("tilec_", "_"))] == []


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake(prefix, project, simulator, generator):
    run("cmake", "-B", "out", "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DDRIVER={simulator}")
    assert b"Compiling tile" in run("cmake", "--build", "out")
    check_product("out/product")
    assert b"libtilec." not in run("ldd", "out/product")
    assert run("out/scaled") == b"7\n"
    assert b"wgmma" in run("out/compiling", "matmul.tile")

    assert b"Compiling tile" not in run("cmake", "--build", "out")
    Path("lib/offset.tile").write_text("const OFFSET = 2;")
    assert re.findall(rb"kernels into (\S+)", run("cmake", "--build", "out")) == [b"kernels.h"]
    assert run("out/scaled") == b"8\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [("NAME b ARHC sm_80", "does not take 'ARHC;sm_80'"), ("ARCH", "a value after ARCH"), ("", "another NAME")],
)
def test_wrong_use_of_the_function(prefix, tmp_path, words, message):
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(p NONE)", "find_package(tilec REQUIRED)"]
    lines += ["add_executable(t)", "tilec_add_kernel(t a.tile)", f"tilec_add_kernel(t a.tile {words})"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    assert message in run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, status=1).decode()


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
def test_pkg_config(prefix, project, simulator, tmp_path):
    link = tmp_path / "prefix"  # flags with spaces in them do not survive a shell
    link.symlink_to(prefix)
    script = """
        $(pkg-config --variable=tilec tilec) matmul.tile -DT=f16 -o matmul.h
        paths=-Wl,-rpath,$(pkg-config --variable=libdir tilec):$(dirname "$0")
        cc product.c -o product "$0" "$paths" $(pkg-config --cflags --libs tilec-runtime)
        cc compiling.c -o compiling "$paths" $(pkg-config --cflags --libs tilec)
    """
    run("sh", "-ec", script, simulator, env=os.environ | {"PKG_CONFIG_PATH": f"{link}/lib/pkgconfig"})
    check_product("./product")
    assert b"wgmma" in run("./compiling", "matmul.tile")
