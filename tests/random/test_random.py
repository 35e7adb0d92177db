"""Random programs give the interpreter's bits. run.py is the way to try many more."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

KEEP_FAST_PATHS = [
    "index-tiles",
    "redundant-masks",
    "reordered",
    "while-loops",
    "leading-breaks",
    "spare-counters",
    "early-loads",
]
REWRITES = [*KEEP_FAST_PATHS, "true-conditions"]


def run(tilec, folder, *words, env=None):
    command = [sys.executable, Path(__file__).with_name("run.py"), "--tilec", tilec, "--keep", folder, *words]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=False)


def assert_all_pass(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("0 failed, 0 not run\n")


@pytest.mark.parametrize("level", [[], ["--explicit"]], ids=["plain", "explicit"])
def test_simplify_keeps_the_meaning(tilec, tmp_path, level):
    assert_all_pass(run(tilec, tmp_path, *level, "--seeds=0..100", "--passes=simplify", "--shrink=5"))


@pytest.mark.parametrize(
    ("words", "schedule"),
    [
        ("--seeds=0..100", "1"),
        ("--seeds=100..150", "earliest"),
        ("--seeds=150..200", "latest"),
        ("--seeds=600..700 --arch=sm_80", "1"),
        ("--seeds=0..30 --explicit", "1"),
        ("--seeds=30..50 --explicit", "latest"),
        ("--seeds=50..70 --explicit --no-clusters --arch=sm_80", "1"),
    ],
)
def test_the_simulator_gives_the_interpreters_bits(tilec, simulator, tmp_path, words, schedule):
    env = {"TILEC_CUDA_DRIVER": str(simulator), "TILEC_SIM_SCHEDULE": schedule}
    assert_all_pass(run(tilec, tmp_path, *words.split(), "--shrink=5", env=env))


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewrite_keeps_the_result(tilec, simulator, tmp_path, name):
    first = 800 + 15 * sorted(REWRITES).index(name)
    seeds = f"--seeds={first}..{first + 15}"
    plain, respelled = (run(tilec, tmp_path, seeds, "--print", *words) for words in ([], [f"--rewrite={name}"]))
    assert respelled.stdout != plain.stdout
    env = {"TILEC_CUDA_DRIVER": str(simulator)}
    assert_all_pass(run(tilec, tmp_path, seeds, f"--rewrite={name}", "--shrink=5", env=env))


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("name", KEEP_FAST_PATHS)
def test_a_rewrite_keeps_the_fast_paths(tilec, simulator, tmp_path, name, arch):
    words = ["--seeds=0..12", "--kernels", f"--rewrite={name}", "--same-paths", f"--arch={arch}", "--shrink=5"]
    assert_all_pass(run(tilec, tmp_path, *words, env={"TILEC_CUDA_DRIVER": str(simulator)}))


def test_a_lost_fast_path_is_found(tilec, tmp_path):
    slower = tmp_path / "slower"
    flag = 'case "$1" in random.tile) set -- "$@" --no-tma;; esac'
    slower.write_text(f'#!/bin/sh\n{flag}\nexec "{tilec}" "$@"\n')
    slower.chmod(0o755)
    done = run(slower, tmp_path, "--seeds=6", "--kernels", "--same-paths", "--passes=simplify", "--shrink=0")
    assert done.returncode == 1
    assert "the rewrite loses the copy of x7 by tma" in done.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("words", ["--seeds=0..400", "--seeds=600..700 --arch=sm_80", "--seeds=0..100 --explicit"])
def test_the_gpu_gives_the_interpreters_bits(tilec, tmp_path, words):
    assert_all_pass(run(tilec, tmp_path, *words.split(), "--timeout=20", "--shrink=0"))


@pytest.mark.parametrize(
    ("arch", "capability", "seeds"),
    [
        ("sm_89", "8.9", "700..708"),
        ("sm_100", "10.0", "708..714"),
        ("sm_120", "12.0", "714..720"),
        ("sm_100f", "10.0", "720..750"),
        ("sm_120f", "12.0", "750..760"),
    ],
)
def test_other_targets_agree_and_assemble(tilec, simulator, ptxas, tmp_path, arch, capability, seeds):
    env = {"TILEC_CUDA_DRIVER": str(simulator), "TILEC_SIM_CAPABILITY": capability, "TILEC_PTXAS": ptxas}
    patience = "--timeout=180"  # ptxas takes half a minute of a free core over the largest of these files
    words = f"--seeds={seeds}", f"--arch={arch}", "--assemble", "--shrink=5", patience
    assert_all_pass(run(tilec, tmp_path, *words, env=env))


def test_a_run_that_takes_too_long_is_ended(tilec, tmp_path):
    done = run(tilec, tmp_path, "--seeds=0..3", "--passes=simplify", "--timeout=0", "--shrink=0")
    assert done.returncode == 1
    assert "3 failed: reference: still running" in done.stdout


def test_a_seed_always_gives_the_same_program(tilec, tmp_path):
    first, second = (run(tilec, tmp_path, "--seeds=0..20", "--print", env={"PYTHONHASHSEED": n}) for n in "12")
    assert first.stdout.count("kernel random") == 20
    assert first.stdout == second.stdout


def test_a_wrong_result_is_found_and_shrunk(tilec, tmp_path):
    faulty = tmp_path / "faulty"
    fault = 'case "$*" in *--passes*) sed -i s/atomic_max/atomic_min/ random.tile;; esac'
    faulty.write_text(f'#!/bin/sh\n{fault}\nexec "{tilec}" "$@"\n')
    faulty.chmod(0o755)
    done = run(faulty, tmp_path, "--seeds=0..60", "--passes=simplify")
    assert done.returncode == 1
    assert "failed: the results differ" in done.stdout
    program = done.stdout[
        done.stdout.index("kernel random") : done.stdout.index("\n}\n\n", done.stdout.index("kernel"))
    ]
    assert "atomic_max" in program
    assert program.count(";") <= 3
