"""Scheduling options from flags and tuning files are attributes in the IR, and never change a kernel's meaning."""

import pytest

SWAP = """kernel swap(x: f32[M, 64], out y: f32[M, 64]) {
    grid m in 0..M with cluster = [2] {
        let row = buffer([64], f32);
        row[:] = x[m, :];
        cluster_sync();
        y[m, :] = peer(row, cluster_rank() + 1)[:];
    }
}
"""
RANK = "kernel rank(out y: i64[N]) { grid i in 0..N { y[i] = cluster_rank(); } }"
ROLES = """kernel roles(out y: f32[64], out z: f32[64]) {
    grid i in 0..1 {
        role a with warps = 4, registers = 200 { y[:] = zeros([64], f32); }
        role b with warps = 4 { z[:] = zeros([64], f32); }
    }
}
"""


@pytest.mark.parametrize(
    "flag",
    [
        "--stages=2",
        "--warps=8",
        "--order=grouped(2)",
        "--no-tma",
        "--no-wgmma",
        "--no-specialize",
        "--no-persistent",
        "--no-dependent-launch",
    ],
)
def test_portable_ir_keeps_the_option(tilec, examples, flag):
    words = ["--variant=fast", "-DBM=64", "-DBN=64"]
    direct = tilec(examples / "matmul.tile", *words, flag).stdout
    tilec(examples / "matmul.tile", *words, flag, "-o", "k.tir")
    assert tilec("k.tir", words[0]).stdout == direct != tilec(examples / "matmul.tile", *words).stdout


def test_a_switch_is_an_option_of_one_grid(tilec, tmp_path):
    grid = "grid i in 0..1 { y[i] += 1.0; }"
    (tmp_path / "k.tile").write_text(f"kernel k(inout y: f32[1]) {{ {grid} {grid} }}")
    ptx = tilec("k.tile", "--variant=fast", "--with=2:dependent_launch=false").stdout
    assert ["griddepcontrol.wait" in entry for entry in ptx.split(".entry")[1:]] == [True, False]


def test_staged_ir_holds_its_own_options(tilec, examples):
    tilec(examples / "vector_add.tile", "--emit-ir=tiling", "-o", "k.tir")
    given = tilec("k.tir", "--warps=1")
    assert "no effect" in given.stderr and given.stdout == tilec("k.tir").stdout


@pytest.mark.parametrize(
    "source, flag",
    [
        (SWAP, "--cluster=4"),
        (SWAP, "--cluster=1"),
        (SWAP, "--with=1:cluster=4"),
        (RANK, "--cluster=2"),
        (ROLES, "--warps=4"),
    ],
    ids=["larger", "none", "one grid", "unset", "roles"],
)
def test_a_flag_leaves_the_meaning_alone(tilec, tmp_path, source, flag):
    (tmp_path / "k.tile").write_text(source)
    given = tilec("k.tile", flag)
    assert "is not honoured" in given.stderr and given.stdout == tilec("k.tile").stdout


def test_a_flag_that_agrees_with_the_source_draws_no_warning(tilec, tmp_path):
    (tmp_path / "k.tile").write_text(SWAP)
    assert tilec("k.tile", "--cluster=2").stderr == ""


def test_an_entry_that_would_change_the_meaning_is_not_used(tilec, tmp_path):
    (tmp_path / "k.tile").write_text(SWAP)
    (tmp_path / "k.tuning").write_text("tilec tuning 1\nkernel swap on sm_90a for M = 8\ngrid 1 with cluster = [4]\n")
    given = tilec("k.tile", "--tuning=k.tuning")
    assert "this entry is not used" in given.stderr and given.stdout == tilec("k.tile").stdout


@pytest.mark.parametrize(
    "source, flag, message",
    [(SWAP, "--blocks=2", "each point to be one block"), (ROLES, "--blocks-per-sm=4", "the roles need")],
    ids=["blocks", "registers"],
)
def test_an_option_that_the_grid_cannot_work_with_is_an_error(tilec, tmp_path, source, flag, message):
    (tmp_path / "k.tile").write_text(source)
    assert message in tilec("k.tile", flag, status=1).stderr
