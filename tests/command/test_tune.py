"""`tilec tune` on the simulator, whose times mean nothing: which candidate wins is never tested."""

import fcntl
import re
import signal
import subprocess
from pathlib import Path

import pytest

# B = 8 gives another result, and B = 4096 does not compile.
KERNEL = """
kernel twice<B = 32 in [8, 32, 64, 4096]>(x: f32[N], out y: f32[N]) {
    assert(B < 4096, "too wide");
    grid n in 0..N by B { y[n +: B] = x[n +: B] * where(B == 8, 3.0, 2.0); }
}
"""


@pytest.fixture
def environment(simulator):
    Path("twice.tile").write_text(KERNEL)
    return {"TILEC_CUDA_DRIVER": str(simulator), "TILEC_PTXAS": ""}


@pytest.fixture
def tune(tilec, environment):
    return lambda *words, **options: tilec("tune", "twice.tile", *words, env=environment, **options)


def test_drops_what_is_wrong_and_records_the_rest(tilec, tune, environment):
    done = tune("N=64,128", "--search=none", "--verbose")
    assert re.search(r"B=8 is dropped: y\[0\] is .* as in the untuned kernel", done.stderr)
    assert re.search("B=4096 is dropped: .*too wide", done.stderr)
    assert re.findall(r"for N = (\d+)\n    knobs B = (?:32|64)\n    measured", Path("twice.tuning").read_text()) == [
        "64",
        "128",
    ]

    assert not tilec("twice.tile", "--tuning=twice.tuning", "-o", "twice.ptx").stderr
    assert "tuned [128]" in Path("twice.ptx").read_text()
    tilec("run", "twice.ptx", "N=100", env=environment)
    tilec("run", "twice.tile", "--tuning=twice.tuning", "N=100", "--check", env=environment)


def test_merges_into_the_file(tune):
    other = "// mine\nkernel other on sm_80 for N = 1\n    knobs B = 2\n"
    Path("twice.tuning").write_text(f"tilec tuning 1\n{other}")
    for width in 32, 64:
        tune("N=64", f"-DB={width}", "--search=none")
    text = Path("twice.tuning").read_text()
    assert other in text and re.findall(r"knobs B = (\d+)", text) == ["2", "64"]


def test_tunes_grids_in_a_loop(tilec, tune, environment):
    Path("twice.tile").write_text("""kernel twice<B = 32 in [32, 64]>(x: f32[N], out y: f32[N]) {
        for turn in 0..3 {
            if turn == 0 { grid n in 0..N by B { y[n +: B] = x[n +: B]; } }
            else { grid n in 0..N by B { y[n +: B] *= 2; } }
        }
    }""")
    tried = tune("N=100", "--search=2:warps", "--verbose").stderr
    assert "warps=" in tried and "dropped" not in tried
    tilec("run", "twice.tile", "--tuning=twice.tuning", "N=100", "--check", env=environment)


def test_searches_only_the_named_options(tune):
    tried = tune("N=64", "-DB=64", "--search=1:warps", "--verbose").stderr
    assert set(re.findall(r"(\w+)=\w", tried)) == {"B", "warps"}
    assert "cannot take '2:warps'; the choices are 1:warps, " in tune("N=64", "--search=2:warps", status=1).stderr


@pytest.mark.parametrize("text", ["notes\n", "tilec tuning 2\n"])
def test_leaves_a_file_that_it_cannot_read(tune, text):
    Path("twice.tuning").write_text(text)
    assert "twice.tuning:1:" in tune("N=64", status=1).stderr
    assert Path("twice.tuning").read_text() == text


def test_refuses_a_zero_byte_in_a_comment_and_loses_nothing(tune):
    text = b"tilec tuning 1\n// a\0b\nkernel other on sm_80\n"
    Path("twice.tuning").write_bytes(text)
    assert re.search("twice.tuning:2:5: .*the byte 0x00", tune("N=64", status=1).stderr)
    assert Path("twice.tuning").read_bytes() == text


def test_an_interrupt_keeps_the_finished_shapes(tilec, environment):
    command = [tilec, "tune", "twice.tile", "N=" + ",".join(str(64 * n) for n in range(1, 99)), "--search=none"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline().startswith(b"twice N=64: ")
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert "tuned [64]" in tilec("twice.tile", "--tuning=twice.tuning").stdout


@pytest.mark.parametrize(
    "mask, huge", [("== 4100", "f32.min"), ("!= 4100", "-1e9"), ("% 2 == 0", "-inf")], ids=["one", "most", "infinite"]
)
def test_huge_values_hide_no_wrong_candidate(tune, mask, huge):
    Path("twice.tile").write_text(f"""kernel twice<B = 512 in [1024]>(x: f32[N], out y: f32[N], out h: bf16[N]) {{
        grid n in 0..N by B {{
            y[n +: B] = where((n + arange(B)) {mask}, {huge}, x[n +: B] * where(B == 512, 1.0, 1.01));
            h[n +: B] = bf16(x[n +: B]);
        }}
    }}""")
    assert "B=1024 is dropped: y[" in tune("N=5000", "--search=none").stderr


def test_keeps_a_candidate_that_sums_in_another_order(tune):
    Path("twice.tile").write_text("""kernel twice<B = 16 in [64]>(x: f32[M, 64], out y: f32[M]) {
        grid m in 0..M by 64 {
            var total = zeros([64], f32);
            for n in 0..64 by B { total += sum(x[m +: 64, n +: B], axis = 1); }
            y[m +: 64] = total;
        }
    }""")
    assert "2 tried, 0 failed" in tune("M=2100", "--search=none").stdout
    assert "2 tried, 1 failed" in tune("M=2100", "--search=none", "--tolerance=0").stdout


def test_warns_of_an_output_without_numbers(tune):
    Path("twice.tile").write_text(KERNEL.replace("x[n +: B]", "sqrt(x[n +: B] - 2)"))
    assert "'y' holds only NaN and infinities" in tune("N=64", "--search=none").stderr


@pytest.mark.parametrize("extent", ["cdiv(N, B)", "cdiv(N, 2 * HALF)"])
def test_a_knob_that_shapes_a_tensor_is_not_tuned(tilec, tune, extent):
    Path("twice.tile").write_text(f"""kernel twice<B = 32 in [64], HALF = B / 2>(x: f32[N], out y: f32[{extent}]) {{
        grid n in 0..N by B {{ y[n / B] = max(x[n +: B]); }}
    }}""")
    assert "(1 tried" in tune("N=16", "--search=none").stdout
    Path("twice.tuning").write_text("tilec tuning 1\nkernel twice on sm_90a for N = 16\n    knobs B = 64\n")
    done = tilec("twice.tile", "--tuning=twice.tuning")
    assert "this entry is not used" in done.stderr and done.stdout == tilec("twice.tile").stdout


def test_the_simulator_is_given_no_cubin(tune, environment):
    del environment["TILEC_PTXAS"]
    assert "error" not in tune("N=64", "-DB=64", "--search=none").stderr


def test_waits_for_another_run_and_keeps_its_entry(tilec, environment):
    Path("twice.tuning").write_text("tilec tuning 1\n")
    command = [tilec, "tune", "twice.tile", "N=64", "-DB=64", "--search=none"]
    with open("twice.tuning") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            assert any(b"final: " in line for line in process.stderr)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            Path("new").write_text("tilec tuning 1\nkernel other on sm_80\n")
            Path("new").replace("twice.tuning")
            held.close()
    assert re.findall(r"^kernel (\w+)", Path("twice.tuning").read_text(), re.M) == ["other", "twice"]


def test_starts_from_the_estimates_ranking(tune):
    """Two points leave most of the GPU idle."""
    Path("twice.tile").write_text("""kernel twice<B = 8192 in [8192, 256]>(x: f32[N], out y: f32[N]) {
        grid n in 0..N by B { y[n +: B] = x[n +: B] * 2; }
    }""")
    assert re.search(
        r"estimate: [\d.]+ us with B=256, the best of 2", tune("N=16384", "--search=none", "--verbose").stderr
    )
