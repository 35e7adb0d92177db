"""The disk cache. Each `load` starts with nothing in memory, as a new process does."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

SOURCE = 'import "step.tile";\nkernel bump<B = 4>(inout x: f32[N]) { grid i in 0..N by B { x[i +: B] += STEP; } }\n'


@pytest.fixture
def source(tmp_path):
    (tmp_path / "step.tile").write_text("const STEP = 1;")
    (tmp_path / "bump.tile").write_text(SOURCE)
    return tmp_path / "bump.tile"


@pytest.fixture
def bump(package, source, simulated):
    def run(*flags, view=slice(8), **options):
        x = simulated.array(np.zeros(16, np.float32)[view])
        package.load(source, *flags, **options).bump(x)
        return set(x.fetch().tolist())

    return run


def test_compiles_again_when_anything_changes(package, bump, source, compilations):
    def compiles(*flags, gives=1, **options):
        before = len(compilations)
        assert bump(*flags, **options) == bump(*flags, **options) == {gives}
        return len(compilations) - before

    assert [compiles(), compiles(view=slice(16))] == [1, 0]
    assert compiles(B=8) == compiles("--warps=2") == compiles(arch="sm_80") == compiles(view=slice(1, 9)) == 1
    source.with_name("step.tile").write_text("const STEP = 2;")
    assert compiles(gives=2) == 1
    source.write_text("\n" + SOURCE)
    assert compiles(gives=2) == 1
    package._cache.COMPILER = [b"another build"]
    assert compiles(gives=2) == 1


def test_knows_the_compiler_by_its_build_id(package):
    assert any(b"\x14\0\0\0\x03\0\0\0GNU\0" in note for note in package._native.build_id())


def test_replaces_a_damaged_entry(bump, tmp_path, compilations):
    bump(STEP=3)
    (other,) = (tmp_path / "cache").iterdir()
    bump()
    (entry,) = set((tmp_path / "cache").iterdir()) - {other}
    good = entry.read_bytes()
    for damaged in b"", good[:-9], good.replace(b"0f3F800000", b"0f40000000"), other.read_bytes():
        assert damaged != good
        entry.write_bytes(damaged)
        assert bump() == {1}
        assert entry.read_bytes() == good


def test_works_without_a_folder(bump, source, monkeypatch, compilations):
    for folder in "", source / "below-a-file":
        monkeypatch.setenv("TILEC_CACHE_DIR", str(folder))
        assert bump() == bump() == {1}
    assert len(compilations) == 4


def test_shows_messages_every_time(package, bump):
    for _ in range(2):
        with pytest.warns(package.CompileWarning, match="kernel bump"):
            bump("--print-after=sync")


def test_is_shared_by_concurrent_processes(package, tmp_path):
    script = """
import sys
from tilec import _cache
for turn in range(200):
    _cache.store("entry", sys.argv[1].encode() * 100_000)
    assert _cache.fetch("entry") in [letter * 100_000 for letter in (b"a", b"b", b"c")]
"""
    processes = [subprocess.Popen([sys.executable, "-c", script, letter]) for letter in "abc"]
    assert [process.wait(60) for process in processes] == [0, 0, 0]
    assert [entry.name for entry in (tmp_path / "cache").iterdir()] == ["entry"]


def test_follows_a_tuning_file(package, tmp_path, simulated, fake_torch):
    source = "kernel show<B = 1 in [1, 2, 3, 4]>(x: f32[N], out y: f32[1]) { grid i in 0..1 { y[i] = B; } }"
    torch, tuning = fake_torch(simulated), tmp_path / "show.tuning"
    for small, large in (2, 3), (4, 2):
        entries = (f"kernel show on sm_90a for N = {n}\n    knobs B = {b}\n" for n, b in ((8, small), (800, large)))
        tuning.write_text("tilec tuning 1\n" + "".join(entries))
        show = package.loads(source, tuning=tuning).show
        chosen = [show(torch.put(np.zeros(n, np.float32))).array.fetch()[0] for n in (12, 600, 12, 4)]
        assert chosen == [small, large, small, small]
    with pytest.raises(package.CompileError, match="absent.tuning"):
        package.loads(source, tuning=tmp_path / "absent.tuning").show(np.zeros(4, np.float32))


def test_compiles_again_when_scratch_outgrows_the_code(package, recorded, fake_torch):
    """The tensor's facts are the same throughout, but only the first code relies on extents below 2^30."""
    x = fake_torch(recorded).put(np.zeros(4, np.float32))
    kernel = package.loads("""
        kernel k(inout x: f32[N], rows: i64) {
            let kept = scratch([maximum(rows, 1), 4], f32);
            grid i in 0..1 { kept[rows - 1, :] = x[0 +: 4]; }
            grid i in 0..1 { x[0 +: 4] = kept[rows - 1, :] + 1; }
        }
    """).k
    for rows in 8, 1 << 30, 8:
        recorded.log()
        kernel(x, rows)
        assert len(re.findall(r"(?m)^k_", recorded.log())) == 2


def test_evicts_the_least_recently_used_of_its_own_files(package, bump, tmp_path, monkeypatch, compilations):
    bump(STEP=1)
    (first,) = (tmp_path / "cache").iterdir()
    monkeypatch.setenv("TILEC_CACHE_MB", f"{2.5 * first.stat().st_size / 1e6:f}")
    (tmp_path / "cache/notes.txt").write_text("mine" * 100_000)
    bump(STEP=2)
    for entry in (tmp_path / "cache").iterdir():
        os.utime(entry, (0, entry != first))
    for step in 1, 3, 1, 3:
        bump(STEP=step)
    assert len(compilations) == len(list((tmp_path / "cache").iterdir())) == 3
    monkeypatch.setenv("TILEC_CACHE_MB", "1G")
    with pytest.raises(package.Error, match="TILEC_CACHE_MB must be a number"):
        bump(STEP=2)
