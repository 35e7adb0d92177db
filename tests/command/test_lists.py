"""Lists of tensors under `tilec run`, and through a generated header."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

SOURCE = """kernel add(x: [L] f32[each N], inout y: [L] f32[each N]) {
    grid t in 0..L, i in 0..N[t] by 64 { y[t][i +: 64] += x[t][i +: 64]; }
}"""

PROGRAM = """
#include "add.h"
#include <stdio.h>

int cuMemAlloc_v2(void *, size_t), cuMemcpyHtoD_v2(uint64_t, void *, size_t), cuMemcpyDtoH_v2(void *, uint64_t, size_t);

int main(void)
{
    float values[] = {1, 2, 3, 10, 20, 30};
    uint64_t at;
    if (!tilec_module_prepare(add_module(NULL), NULL) || cuMemAlloc_v2(&at, sizeof values))
        return 1;
    cuMemcpyHtoD_v2(at, values, sizeof values);
    TilecTensor x[] = {{at, TILEC_F32, 1, {2}, {1}}, {at + 8, TILEC_F32, 1, {1}, {1}}};
    TilecTensor y[] = {{at + 16, TILEC_F32, 1, {2}, {1}}, {at + 12, TILEC_F32, 1, {1}, {1}}};
    add_arguments arguments = {.x = {x, 2}, .y = {y, 2}};
    if (!add_launch(&arguments, NULL, NULL) || cuMemcpyDtoH_v2(values, at, sizeof values))
        return 1;
    printf("%g %g %g", values[3], values[4], values[5]);
}
"""


@pytest.fixture(autouse=True)
def files(tilec):
    Path("add.tile").write_text(SOURCE)
    np.save("a.npy", np.arange(70.0))
    np.save("b.npy", np.arange(3))


@pytest.mark.parametrize("where", ["cpu", "sim"])
def test_files_in_and_out(tilec, where):
    tilec("run", "add.tile", f"--device={where}", "x=[a.npy, b.npy]", "y=[a.npy,b.npy,]", "--save=y=[c.npy,d.npy]")
    assert np.load("c.npy").tolist() == list(range(0, 140, 2)) and np.load("d.npy").tolist() == [0, 2, 4]


@pytest.mark.parametrize("words", ["x=[] y=[]", "N=[]"])
def test_a_list_may_be_empty(tilec, words):
    assert tilec("run", "add.tile", "--device=sim", "--check", *words.split()).stdout == ""


def test_extents_alone_give_random_items(tilec):
    done = tilec("run", "add.tile", "--device=sim", "--check", "N=[100,0,7]")
    assert [line.split()[1] for line in done.stdout.splitlines()] == ["'y[0]'", "'y[1]'", "'y[2]'"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("x=a.npy", "'x' is a list, so it takes [FILE,...] and not 'a.npy'"),
        ("x=[a.npy,absent.npy]", "cannot read 'absent.npy' for 'x'"),
        ("x=[a.npy] y=[b.npy]", "'y[0]' has shape [3], but axis 0 must be N[0] = 70"),
        ("L=2 N=5", "the extent 'N' needs a value for each item"),
        ("L=[1,2]", "'L' is an extent of type i64, which cannot be '[1,2]'"),
        ("N=[1,2] --save=y=c.npy", "--save needs 2 file(s) for 'y'"),
    ],
)
def test_refusals(tilec, words, message):
    assert message in tilec("run", "add.tile", "--device=cpu", *words.split(), status=1).stderr


def test_the_tuner_says_that_it_takes_no_list(tilec, simulator):
    done = tilec("tune", "add.tile", "N=[1,2]", env={"TILEC_CUDA_DRIVER": simulator}, status=1)
    assert "'x' is a list, which the tuner cannot pass" in done.stderr


def test_through_a_header(tilec, examples, build, simulator, monkeypatch):
    runtime = build / "lib/libtilec-runtime.so"
    if b"__asan_init" in runtime.read_bytes():
        pytest.skip("a sanitized library needs a sanitized program")
    tilec("add.tile", "-o", "add.h")
    Path("main.c").write_text(PROGRAM)
    paths = f"-I{examples.parent}/include", f"-Wl,-rpath,{runtime.parent}"
    subprocess.run(["cc", "main.c", runtime, simulator, *paths], check=True)
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(simulator))
    assert subprocess.check_output("./a.out") == b"13 21 32"
