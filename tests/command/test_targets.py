"""What ties code to a GPU or a driver: shared memory, the version of PTX, and the target of staged IR."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

SMALL_GPU = {"TILEC_SIM_CAPABILITY": "8.6"}


def test_ptx_runs_on_a_later_gpu_with_less_shared_memory(tilec, examples):
    np.save("ones.npy", np.ones((64, 64)))
    words = "run", "k.ptx", "--device=sim", "a=ones.npy", "b=ones.npy", "--save=c=c.npy"
    tilec(examples / "matmul.tile", "--arch=sm_80", "-o", "k.ptx")
    tilec(*words, env=SMALL_GPU)
    assert (np.load("c.npy") == 64).all()
    tilec(examples / "matmul.tile", "--arch=sm_80", "--variant=fast", "-o", "k.ptx")
    assert "but this sm_86 GPU has 101376" in tilec(*words, env=SMALL_GPU, status=1).stderr


@pytest.mark.parametrize(
    ("example", "flags", "version"),
    [
        ("vector_add", "--arch=sm_89", "7.8"),
        ("quantize_fp8", "--arch=sm_89 --kernel=quantize_fp8_rows", "8.1"),
        ("matmul_fp8", "--arch=sm_89 --kernel=matmul_fp8", "8.4"),
        ("matmul_fp8", "--arch=sm_90a --kernel=matmul_fp8", "8.0"),
        ("matmul_fp8", "--arch=sm_90a --kernel=matmul_fp8 --no-wgmma", "8.4"),
        ("softmax", "--arch=sm_90a -DBN=131072", "8.1"),
    ],
)
def test_ptx_states_the_lowest_version_that_it_needs(tilec, examples, ptxas, example, flags, version):
    ptx = tilec(examples / f"{example}.tile", "--variant=fast", *flags.split()).stdout
    assert f"\n.version {version}\n" in ptx

    def assembles(version):
        Path("k.ptx").write_text(re.sub(r"\.version .*", f".version {version}", ptx))
        return subprocess.run([ptxas, "-O0", flags.split()[0][1:], "k.ptx"], capture_output=True).returncode == 0

    assert assembles(version) and not assembles(f"{float(version) - 0.1:.1f}".replace("7.9", "7.8"))


def test_tma_on_sm_120_calls_no_routine_of_the_driver(tilec, examples, ptxas):
    words = examples / "matmul.tile", "--arch=sm_120", "--specialize=true", "-DBN=64"
    assert "cp.async.bulk.tensor.2d.shared::cta.global" in tilec(*words, "--variant=fast").stdout
    tilec(*words, "--variant=fast", "-o", "k.cubin", env={"TILEC_PTXAS": ptxas})
    assert b"__cuda_syscall" not in Path("k.cubin").read_bytes()
    tilec("run", *words, "--device=sim", "--check", "M=130", "N=72", "K=200", env={"TILEC_SIM_CAPABILITY": "12.0"})


@pytest.mark.parametrize(("target", "capability"), [("sm_100", "10.0"), ("sm_100", "10.3"), ("sm_120", "12.1")])
def test_a_family_is_used_only_by_name(tilec, target, capability):
    card = {"TILEC_SIM_CAPABILITY": capability}
    words = "run", "copy.tile", "--device=sim", "--check", "--print-after=sync", "M=9", "N=100"
    assert f"target {target}\n" in tilec(*words, env=card).stderr
    assert f"target {target}f\n" in tilec(*words, f"--arch={target}f", env=card).stderr
    assert f".version 8.8\n.target {target}f\n" in tilec("copy.tile", f"--arch={target}f").stdout


@pytest.mark.parametrize(("made_for", "other"), [("sm_80", "sm_90a"), ("sm_90a", "sm_80"), ("sm_80", "sm_86")])
def test_staged_ir_is_for_one_target(tilec, made_for, other):
    for words in ["--emit-ir=tiling"], ["--emit-ir=sync"], ["--passes=tiling"]:
        tilec("copy.tile", f"--arch={made_for}", *words, "-o", "staged.tir")
        tilec("staged.tir", f"--arch={made_for}")
        for more in [], ["--passes=place"]:
            assert f"made for {made_for}, not {other}" in tilec("staged.tir", f"--arch={other}", *more, status=1).stderr
    tilec("copy.tile", f"--arch={made_for}", "--emit-ir=simplify", "-o", "staged.tir")
    tilec("staged.tir", f"--arch={other}")
