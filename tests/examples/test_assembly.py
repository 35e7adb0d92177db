"""What ptxas makes of the examples.

- Each assembles for every target without a warning or a (C75…) remark, which means that ptxas has serialised wgmma or
  ignored setmaxnreg.
- With its default knobs, no fast variant spills on sm_90a.
- Other spills are pinned in tests/stats/baseline.json: they may not grow, and there may be no new one. For sm_90a and
  sm_80 it also pins registers, shared memory and instructions. After a wanted change, record it anew:

    TILEC_UPDATE=1 python3 -m pytest tests/examples/test_assembly.py
"""

import functools
import itertools
import json
import os
import subprocess

import pytest
from support.project import EXAMPLES, ROOT

PLAIN = sorted(path.stem for path in EXAMPLES.glob("*.tile"))
EXPLICIT = sorted(f"explicit/{path.stem}" for path in EXAMPLES.glob("explicit/*.tile"))
NAMES = PLAIN + EXPLICIT
BASELINE = ROOT / "tests/stats/baseline.json"
BASELINE_PTXAS = "release 13.0"

# One target for each way of multiplying gets every choice of every knob. The others get one row length.
MAIN_TARGETS = ["sm_90a", "sm_80"]
OTHER_TARGETS = ["sm_86", "sm_89", "sm_100", "sm_100f", "sm_120", "sm_120f"]

# As docs/guide/attention.md and serving.md give them.
SMALL_TARGETS = ["sm_86", "sm_89", "sm_120", "sm_120f"]
SMALL_KNOBS = {"attention_backward": ["BN=64"], "attention_mla": ["BM=32", "BN=32"], "matmul_mxfp4": ["BN=64"]}

# With registers to spare, ptxas still spills these bytes to stay at 56, which fits one more block on an SM.
LONG_ROW_SPILLS = {("softmax", 51200): 8}


def knobs_for(name, target):
    if target in OTHER_TARGETS and "row_tile" in (EXAMPLES / f"{name}.tile").read_text(encoding="utf-8"):
        return ["BN=4096"]
    return SMALL_KNOBS.get(name, []) if target in SMALL_TARGETS else []


@pytest.fixture(scope="module")
def assembled():
    return {}


@pytest.fixture
def baseline(tilec):
    """`tilec baseline` on old.json. A stand-in for the compiler repeats the last statistics, which saves assembling."""
    stand_in = tilec.folder / "repeat"
    stand_in.write_text("#!/bin/sh\nexec cat stats.json\n")
    stand_in.chmod(0o755)
    return lambda name, *words: tilec("baseline", "old.json", f"{name}.tile", "--tilec", stand_in, *words, status=None)


@pytest.fixture
def assemble(tilec, ptxas, assembled, baseline):
    """Gives each entry point's figures, under its label in the baseline."""

    def assemble(name, target, knobs):
        words = (EXAMPLES / f"{name}.tile", "--stats=json", f"--arch={target}", *(f"-D{knob}" for knob in knobs))
        if words not in assembled:
            assembled[words] = tilec(*words, env={"TILEC_PTXAS": ptxas})
        assert not assembled[words].stderr
        assert json.loads(assembled[words].stdout)["ptxas_remarks"] == 0
        (tilec.folder / "stats.json").write_text(assembled[words].stdout)
        assert baseline(name, "--update").returncode == 0
        return relabelled(json.loads((tilec.folder / "old.json").read_text()), name)

    return assemble


def relabelled(rows, name):
    return {f"{name}.tile {label.partition(' ')[2]}": row for label, row in rows.items()}


def record(rows):
    lines = (f"  {json.dumps(label)}: {json.dumps(row)}" for label, row in sorted(rows.items()))
    BASELINE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@functools.cache
def version_of(ptxas):
    return subprocess.run([ptxas, "--version"], capture_output=True, text=True, check=True).stdout


def spills(figures):
    return {label: {"spill_bytes": row["spill_bytes"]} for label, row in figures.items() if row["spill_bytes"]}


@pytest.mark.parametrize(
    ("name", "target"),
    [*itertools.product(PLAIN, MAIN_TARGETS + OTHER_TARGETS), *itertools.product(EXPLICIT, ["sm_90a"])],
)
def test_assembles_within_the_baseline(tilec, assemble, baseline, ptxas, name, target):
    new = assemble(name, target, knobs_for(name, target))
    if BASELINE_PTXAS not in version_of(ptxas):
        pytest.skip(f"it assembles, but the baseline is that of ptxas {BASELINE_PTXAS}")
    rows = json.loads(BASELINE.read_text())
    old = {label: rows.pop(label) for label in list(rows) if label.startswith(f"{name}.tile {target} ")}
    if os.environ.get("TILEC_UPDATE") == "1":
        old = new if target in MAIN_TARGETS else spills(new)
        record(rows | old)
    if target in OTHER_TARGETS:
        old = dict.fromkeys(new, {"spill_bytes": 0}) | old
    (tilec.folder / "old.json").write_text(json.dumps(relabelled(old, name.rpartition("/")[2])))
    done = baseline(name)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("target", ["sm_80", *OTHER_TARGETS])
@pytest.mark.parametrize("name", EXPLICIT)
def test_explicit_examples_assemble_elsewhere(tilec, ptxas, name, target):
    """They are written for Hopper, so here options that are not honoured draw warnings."""
    knobs = ["-DPARTS=1" if name == "explicit/softmax" else "-DSTAGES=1"]
    knobs += ["-DBN=64"] * (name == "explicit/attention" and target in SMALL_TARGETS)
    words = ["--variant=fast", f"--arch={target}", *knobs, "-o", "k.cubin"]
    tilec(EXAMPLES / f"{name}.tile", *words, env={"TILEC_PTXAS": ptxas})
    assert (tilec.folder / "k.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("name", NAMES)
def test_fast_variants_do_not_spill_on_sm_90a(assemble, name):
    assert not {label: row for label, row in spills(assemble(name, "sm_90a", [])).items() if " fast#" in label}


@pytest.mark.parametrize("length", [32768, 51200, 131072])
@pytest.mark.parametrize("name", ["softmax", "rmsnorm", "cross_entropy"])
def test_long_rows_do_not_spill(assemble, name, length):
    spilt = sum(row["spill_bytes"] for row in assemble(name, "sm_90a", [f"BN={length}"]).values())
    assert spilt <= LONG_ROW_SPILLS.get((name, length), 0)


def test_an_epilogue_of_several_blocks_leaves_wgmma_asynchronous(tilec, ptxas):
    """A store to a view branches after each piece, which parts a transposed tile's conversions from their packing."""
    (tilec.folder / "k.tile").write_text("""
        kernel k(a: bf16[M, K], b: bf16[N, K], rows: i32[2], out c: bf16[N, M]) {
            grid m in 0..M by 256 {
                var acc = zeros([256, 128], f32);
                for k in 0..K by 64 { acc += a[m +: 256, k +: 64] @ b[0 +: 128, k +: 64].T; }
                let some = &c[rows[0]..rows[1], :];
                some[0 +: 128, m +: 256] = bf16(acc).T;
            }
        }
    """)
    stats = tilec("k.tile", "--variant=fast", "--stats=json", env={"TILEC_PTXAS": ptxas}).stdout
    assert json.loads(stats)["ptxas_remarks"] == 0


@pytest.mark.parametrize("name", NAMES)
def test_same_input_gives_the_same_bytes(tilec, name):
    """glibc fills fresh memory from MALLOC_PERTURB_, which exposes output that depends on uninitialised bytes."""
    first, second = (tilec(EXAMPLES / f"{name}.tile", env={"MALLOC_PERTURB_": fill}).stdout for fill in (0, 165))
    assert ".entry" in first
    assert first == second
