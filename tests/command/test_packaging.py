"""Headers, cubins and dependency files. tests/install builds and runs whole programs with them."""

import re
import subprocess
from pathlib import Path

import pytest


def compiles(compiler, text, examples):
    command = [
        *compiler.split(),
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        "-I.",
        f"-I{examples.parent}/include",
        "-",
    ]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=False).stderr


@pytest.mark.parametrize("compiler", ["cc -xc -std=c11 -Wpedantic", "c++ -xc++ -std=c++11 -Wpedantic"])
def test_a_users_names_and_text_stay_harmless(tilec, examples, compiler):
    Path("k.tile").write_text(r"""
        kernel launch(int: f32[NULL], int_: bf16[2], out given: u64[errno], all: bool, this: u64, stream: f16) {
            assert(NULL > 0, "*/ \" ??/ \\ é");
            grid i in 0..1 { given[i] = this; }
        }
    """)
    tilec("k.tile", "-o", "2 my-kernels.h")
    use = "bool f(launch_arguments *a) { return a->int_.data && a->int__.data && launch_launch(a, NULL, NULL); }"
    assert not compiles(compiler, f'#include <errno.h>\n#include "2 my-kernels.h"\n{use}\n', examples)


def test_a_launcher_cannot_take_the_runtimes_name(tilec):
    Path("k.tile").write_text("kernel tilec(out y: f32[1]) { grid i in 0..1 { y[i] = 1; } }")
    assert "k.tile: a header cannot have a kernel named 'tilec'" in tilec("k.tile", "-o", "k.h", status=1).stderr
    assert not Path("k.h").exists()


def test_the_manuals_code_compiles(tilec, examples):
    tilec(examples / "matmul.tile", "--variant=fast", "-o", "matmul.h")
    blocks = re.findall(r"(?s)```c\n(.*?)```", (examples.parent / "docs/guide/c.md").read_text())
    assert blocks
    assert not compiles("cc -xc", "\n".join(blocks), examples)


BROADCAST = """
#include "copy.h"
#include <stdio.h>

int cuMemAlloc_v2(void *, size_t), cuMemcpyHtoD_v2(void *, void *, size_t), cuMemcpyDtoH_v2(void *, void *, size_t);

int main(void)
{
    float *x, *y, values[] = {7, -1, -2, -3};
    if (!tilec_module_prepare(copy_module(NULL), NULL) || cuMemAlloc_v2(&x, 16) || cuMemAlloc_v2(&y, 16))
        return 1;
    cuMemcpyHtoD_v2(x, values, 16);
    copy_arguments arguments = {.x = {x, {2, 2}, .element_strides = (int64_t[]){0, 0}}, .y = {y, {2, 2}}};
    if (!copy_launch(&arguments, NULL, NULL) || cuMemcpyDtoH_v2(values, y, 16))
        return 1;
    printf("%g %g %g %g", values[0], values[1], values[2], values[3]);
}
"""


def test_zero_strides_broadcast_through_a_header(tilec, examples, build, simulator, monkeypatch):
    runtime = build / "lib/libtilec-runtime.so"
    if b"__asan_init" in runtime.read_bytes():
        pytest.skip("a sanitized library needs a sanitized program")
    tilec("copy.tile", "-o", "copy.h")
    Path("main.c").write_text(BROADCAST)
    paths = f"-I{examples.parent}/include", f"-Wl,-rpath,{runtime.parent}"
    subprocess.run(["cc", "main.c", runtime, simulator, *paths], check=True)
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(simulator))
    assert subprocess.check_output("./a.out") == b"7 7 7 7"


def test_cubin(tilec, ptxas, simulator):
    tilec("scale.tile", "-o", "scale.cubin", env={"TILEC_PTXAS": ptxas})
    cubin = Path("scale.cubin").read_bytes()
    assert cubin.startswith(b"\x7fELF") and b"// kernel scale" in cubin
    Path("short.cubin").write_bytes(cubin[: len(cubin) // 2])
    assert "cut short" in tilec("run", "short.cubin", env={"TILEC_CUDA_DRIVER": simulator}, status=1).stderr


def test_cubin_without_an_assembler(tilec):
    assert "ptxas" in tilec("scale.tile", "-o", "scale.cubin", env={"TILEC_PTXAS": ""}, status=1).stderr
    assert not Path("scale.cubin").exists()


def test_dependencies(tilec):
    Path("a $#.tile").write_text("const A = 1;")
    Path("k.tile").write_text('import "a $#.tile";\n' + Path("copy.tile").read_text())
    tilec("k.tile", "-o", "k.ptx", "-MD")
    assert Path("k.d").read_text() == "k.ptx: k.tile a\\ $$\\#.tile\na\\ $$\\#.tile:\n"


def test_an_output_named_tir_holds_ir(tilec):
    tilec("scale.tile", "-o", "scale.tir")
    assert (tilec.folder / "scale.tir").read_text() == tilec("scale.tile", "--emit-ir").stdout


@pytest.mark.parametrize("form", ["--emit-header", "--emit-cubin"])
def test_a_form_is_not_dropped_beside_statistics(tilec, form):
    assert "only with -o FILE" in tilec("scale.tile", form, "--stats=json", status=2).stderr
