"""What the command does with generated code: checking it, resuming it, and measuring it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def cuda(request, tilec, simulator):
    env = {"TILEC_CUDA_DRIVER": simulator} if request.param == "simulator" else {}
    return lambda *words, **options: tilec("run", *words, env=env, **options)


@pytest.mark.parametrize("order", "CF")
def test_check_agrees(cuda, order):
    x = np.arange(60, dtype="f4").reshape(3, 20).copy(order)
    np.save("x.npy", x)
    done = cuda("scale.tile", "x=x.npy", "gain=3", "--check", "--save=y=y.npy")
    assert done.stdout == "check: 'y' agrees with the interpreter\n"
    assert np.array_equal(np.load("y.npy"), 3 * x)


def test_check_can_fail(cuda):
    Path("k.tile").write_text(
        "kernel k(x: f32[64, 1024], out y: f32[64]) { grid i in 0..1 { y[:] = sum(x[:, :] * x[:, :], axis = 1); } }"
    )
    cuda("k.tile", "--check", "--tolerance=1e-2")
    assert "disagree on" in cuda("k.tile", "--check", "--tolerance=0", "--save=y=y.npy", status=1).stderr
    assert not Path("y.npy").exists()


def test_same_input_gives_the_same_bytes(tilec):
    tilec("copy.tile", "-o", "copy.ptx")
    assert Path("copy.ptx").read_text() == tilec("copy.tile").stdout
    assert ".entry" in tilec("copy.tile").stdout


def test_lineinfo_and_llvm(tilec):
    assert ".loc" in tilec("copy.tile", "--lineinfo").stdout.split()
    assert ".loc" not in tilec("copy.tile").stdout.split()
    assert "ptx_kernel" in tilec("copy.tile", "--emit-llvm").stdout


def test_every_stage_compiles_on(tilec, cuda):
    stages = re.search(r"\((.*)\)", tilec("copy.tile", "--emit-ir=?", status=2).stderr)[1].split(",")
    for stage in stages:
        tilec("copy.tile", "--arch=sm_80", f"--emit-ir={stage}", "-o", "staged.tir")
        tilec("staged.tir", "--arch=sm_80", "-o", "staged.ptx")
        cuda("staged.ptx", "M=2", "N=20", "--save=x=x.npy", "--save=y=y.npy")
        assert np.array_equal(np.load("x.npy"), np.load("y.npy")), stage
    assert "comes after" in tilec("staged.tir", f"--emit-ir={stages[0]}", status=1).stderr


def test_stats(tilec, ptxas):
    stats = json.loads(tilec("copy.tile", "--stats=json", "-o", "copy.ptx", env={"TILEC_PTXAS": ptxas}).stdout)
    assert [variant["variant"] for variant in stats["variants"]] == ["fast", "general"]
    (entry,) = stats["variants"][0]["entries"]
    assert f".entry {entry['symbol']}(" in Path("copy.ptx").read_text()
    assert entry["registers"] > 0 == entry["spill_bytes"]
    assert sum(entry["ptx_opcodes"].values()) == entry["ptx_instructions"]
