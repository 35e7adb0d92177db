"""`tilec baseline` passes what it recorded, and fails what has grown. tests/examples uses it on baseline.json."""

import json
from pathlib import Path

import pytest

SOURCE = """kernel k<STEPS = 1>(inout x: f32[N]) {
    grid i in 0..N by 128 { static for _ in 0..STEPS { x[i +: 128] = sqrt(x[i +: 128]); } }
}"""
FAST = "k.tile sm_90a k fast#0 grid 0"


@pytest.fixture
def baseline(tilec, tmp_path, monkeypatch):
    """Without ptxas, on a baseline that is already recorded."""
    monkeypatch.chdir(tmp_path)
    Path("k.tile").write_text(SOURCE)

    def run(*words, status=0):
        done = tilec("baseline", "old.json", "k.tile", *words, status=status, env={"TILEC_PTXAS": ""})
        return done.stdout + done.stderr

    assert "there is no ptxas" in run("--update")
    return run


def test_growth_fails(baseline):
    assert "2 entry points are within the baseline" in baseline()
    assert f"{FAST}: ptx_instructions grew from" in baseline("--flags=-D 'STEPS=2 * (1 + 1)'", status=1)
    baseline("--flags", "-D STEPS=4", "--slack=9")
    baseline("--flags=")


def test_shared_memory_has_no_slack(baseline):
    rows = json.loads(Path("old.json").read_text())
    rows[FAST]["shared_bytes"] = -1
    Path("old.json").write_text(json.dumps(rows))
    assert "shared_bytes grew from -1 to 0" in baseline("--slack=9", status=1)


def test_an_entry_point_may_not_come_or_go(baseline):
    text = baseline("--arch=sm_80", status=1)
    assert "sm_80 k fast#0 grid 0: is not in the baseline" in text and f"{FAST}: is in the baseline, but" in text


def test_the_file_has_a_sorted_row_to_a_line(baseline):
    Path("é").mkdir()
    Path("é/k.tile").write_text(SOURCE)
    baseline("./é//k.tile", "--arch", "sm_90a", "--arch", "sm_80", "--update")
    lines = Path("old.json").read_text().splitlines()
    labels = [label for line in lines[1:-1] for label in json.loads("{" + line.rstrip(",") + "}")]
    assert len(labels) == len(lines) - 2 == 8 and labels == sorted(labels)
    assert {FAST, "é/k.tile sm_80 k general#1 grid 0"} < set(labels)


def test_records_what_ptxas_says(tilec, baseline, ptxas):
    assert not tilec("baseline", "old.json", "k.tile", "--update", env={"TILEC_PTXAS": ptxas}).stderr
    assert json.loads(Path("old.json").read_text())[FAST]["registers"] > 0


def test_reads_a_file_saved_on_windows(baseline):
    Path("old.json").write_bytes(Path("old.json").read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert "2 entry points" in baseline()


@pytest.mark.parametrize(
    "text, message",
    [("{\n<<<", "damaged at line 2"), ('{"k": 1}', "no baseline"), ('{"k": {"a": "1"}}', "no baseline")],
)
def test_a_damaged_baseline_fails_until_it_is_recorded_anew(baseline, text, message):
    Path("old.json").write_text(text)
    assert message in baseline(status=1)
    baseline("--update")
    baseline()


def test_a_failed_update_loses_nothing(tilec, baseline):
    before = Path("old.json").read_text()
    assert "'absent.tile' does not compile" in baseline("absent.tile", "--update", status=1)
    assert "cannot run 'absent'" in baseline("--tilec=absent", "--update", status=1)
    assert "printed no statistics" in baseline("--tilec=true", "--update", status=1)
    assert Path("old.json").read_text() == before

    Path("first.tile").write_text(SOURCE)
    assert "is no baseline" in tilec("baseline", "first.tile", "k.tile", "--update", status=1).stderr
    assert Path("first.tile").read_text() == SOURCE


def test_wrong_usage(tilec, baseline):
    assert "quotes are closed" in baseline("--flags='-D", status=2)
    assert "does not go with 'tilec baseline'" in baseline("--check", status=2)
    assert "needs 'tilec baseline'" in tilec("k.tile", "--update", status=2).stderr
    tilec("baseline", "old.json", status=2)
