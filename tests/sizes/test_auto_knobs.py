"""`auto` knobs take the values that suit each call's sizes."""

import json
import re

import numpy as np
import pytest

MATMUL = """
kernel k<BM = auto in [16, 64, 128], BN = auto in [64, 256], BK = 64>(a: f16[M, K], b: f16[N, K], out y: f32[M, N]) {
    grid m in 0..M by BM, n in 0..N by BN {
        var acc = zeros([BM, BN], f32);
        for k in 0..K by BK { acc += a[m +: BM, k +: BK] @ b[n +: BN, k +: BK].T; }
        y[m +: BM, n +: BN] = acc;
    }
}
"""
BARE = re.sub(r"auto in \[.*?\]|(?<=BK = )64", "auto", MATMUL)

# Breaks the promise of `auto`, so that its result shows the choice.
REVEALING = """
kernel k<B = auto in [4096, 256]>(x: f32[N], out y: f32[N]) {
    grid i in 0..N by B { y[i +: B] = exp(exp(exp(x[i +: B]))) * 0.0 + B; }
}
"""


def fixed(bm, bn):
    return MATMUL.replace("auto in [16, 64, 128]", str(bm)).replace("auto in [64, 256]", str(bn))


def ir(tilec, source, *flags):
    (tilec.folder / "k.tile").write_text(source)
    return tilec("k.tile", "--emit-ir", *flags).stdout


@pytest.mark.parametrize("source", [MATMUL, BARE], ids=["listed", "bare"])
def test_large_sizes_get_the_large_tile(tilec, source):
    assert ir(tilec, source) == ir(tilec, fixed(128, 256))


def test_a_definition_wins(tilec, described):
    assert ir(tilec, MATMUL, "-DBM=32", "-DBN=48") == ir(tilec, fixed(32, 48))
    assert all("box [64, 32]" in each for each in described(MATMUL, "-DBM=32") if " map a " in each)


@pytest.mark.parametrize("shape", [(1, 520, 256), (200, 264, 128), (40, 40, 4096)], ids=str)
def test_every_choice_is_right(run, described, shape):
    m, n, k = shape
    a, b = (np.random.default_rng(rows).integers(-2, 3, (rows, k)).astype("f2") for rows in (m, n))
    assert 3 < len(described(MATMUL)) <= 16
    for source in "k.ptx", MATMUL:
        assert np.array_equal(run(source, a=a, b=b), a.astype("f4") @ b.astype("f4").T)


def test_the_launcher_and_the_compiler_choose_alike(run, described):
    described(REVEALING)
    for length, value in (2048, 256), (1 << 20, 4096):
        x = np.zeros(length, "f4")
        assert set(run("k.ptx", x=x)) == set(run(REVEALING, x=x)) == {value}


def test_an_invariant_kernel_has_one_value(run):
    source = REVEALING.replace("[N]) {", "[N]) with invariant = true {")
    assert set(run(source, x=np.zeros(2048, "f4"))) == {4096}


def test_values_that_the_kernel_refuses_are_passed_over(run):
    source = REVEALING.replace("    grid", '    assert(N % 512 == 0 || B > 256, "ragged");\n    grid')
    assert set(run(source, x=np.zeros(2048, "f4"))) == {256}
    assert set(run(source, x=np.zeros(2000, "f4"))) == {4096}


def test_a_knob_may_follow_an_auto_one_and_an_extent(run, described):
    source = REVEALING.replace("]>", "], W = minimum(cdiv(N, B), 2) in [1, 2]>").replace("+ B;", "+ B + W;")
    x = np.zeros(2048, "f4")
    described(source)
    assert set(run("k.ptx", x=x)) == set(run(source, x=x)) == {258}


@pytest.mark.parametrize(
    "source, message",
    [
        ("kernel k<B = auto>(out y: f32[B]) { grid i in 0..1 { y[0] = 1.0; } }", "'B' cannot be 'auto'"),
        (BARE.replace("<", "<A = auto, ", 1), "more than 256 combinations"),
    ],
)
def test_errors(tilec, source, message):
    (tilec.folder / "k.tile").write_text(source)
    assert message in tilec("k.tile", status=1).stderr


@pytest.mark.parametrize("entry", ["k<B = 512> on sm_90a for N = 2048", "k on sm_90a for N = 2048\n    knobs B = 512"])
def test_a_tuning_file_wins_even_from_before_the_knob_was_auto(run, described, tmp_path, entry):
    (tmp_path / "k.tuning").write_text(f"tilec tuning 1\n\nkernel {entry}\n")
    x = np.zeros(2048, "f4")
    described(REVEALING, "--tuning=k.tuning")
    assert set(run("k.ptx", x=x)) == set(run(REVEALING, "--tuning=k.tuning", x=x)) == {512}


def test_alternatives_do_not_spill_and_stay_out_of_baselines(tilec, examples, ptxas):
    stats = json.loads(tilec(examples / "matmul.tile", "--stats=json", env={"TILEC_PTXAS": ptxas}).stdout)
    others = [variant for variant in stats["variants"] if variant["variant"] == "alternative"]
    assert len(others) == 14 and not any(entry["spill_bytes"] for each in others for entry in each["entries"])
    tilec("baseline", "old.json", examples / "matmul.tile", "--update", env={"TILEC_PTXAS": ""})
    assert len(json.loads((tilec.folder / "old.json").read_text())) == 2


ROWS = """
kernel k<B = auto in [64, 512, 4096]>(x: f32[R, N], out y: f32[R, N]) {
    assert(N <= B, "a row must fit in one tile");
    grid r in 0..R { y[r, 0 +: B] = softmax(x[r, 0 +: B], axis = 0) * 0.0 + B; }
}
"""


def test_a_call_that_some_value_admits_runs_everywhere(run, described, tilec):
    x = np.zeros((2, 3001), "f4")
    described(ROWS)
    assert set(run(ROWS, x=x, device="cpu").flat) == set(run("k.ptx", x=x).flat) == set(run(ROWS, x=x).flat) == {4096}
    assert "B = 512" in tilec("k.tile", "--explain", "R=100000", "N=304").stdout


IN_CHUNKS = """
kernel k<BM = auto in [128, 16]>(a: f16[M, K], b: f16[N, K], out y: f32[M, N]) {
    for first in 0..N by 1024 {
        grid m in 0..M by BM, n in first..minimum(first + 1024, N) by 128 {
            var acc = zeros([BM, 128], f32);
            for k in 0..K by 64 { acc += a[m +: BM, k +: 64] @ b[n +: 128, k +: 64].T; }
            y[m +: BM, n +: 128] = acc + BM;
        }
    }
}
"""


def test_a_grid_whose_range_follows_the_launchers_loop_gets_its_choice(run, tilec):
    a, b = np.ones((8, 2048), "f2"), np.ones((1100, 2048), "f2")
    assert set(run(IN_CHUNKS, a=a, b=b).flat) == {2048 + 16}
    text = tilec("k.tile", "--explain", "M=8192", "N=8192", "K=4096").stdout
    assert "BM = 128" in text and "guess" not in text


def test_the_time_of_a_grid_in_a_branch_is_no_guess(tilec):
    (tilec.folder / "k.tile").write_text(IN_CHUNKS.replace("for first in 0..N by 1024", "let first = 0; if M > 1"))
    assert "guess" not in tilec("k.tile", "--explain", "M=8192", "N=1024", "K=4096").stdout


@pytest.mark.parametrize("flag", ["--stages=6", "--warps=4", "--blocks-per-sm=2"])
def test_values_that_do_not_fit_the_options_are_passed_over(run, described, tilec, flag):
    source = MATMUL.replace("[16, 64, 128]", "[128]").replace("= acc;", "= acc + BN;")
    a, b = np.ones((9, 72), "f2"), np.ones((8, 72), "f2")
    described(source, flag)
    assert set(run("k.ptx", a=a, b=b).flat) == set(run("k.ptx", a=a.T.copy().T, b=b).flat) == {72 + 64}
    assert "BN = 64" in tilec("k.tile", "--explain", flag, "M=8192", "N=8192", "K=8192").stdout


def test_if_no_values_fit_the_error_is_that_of_the_first(tilec):
    (tilec.folder / "k.tile").write_text(MATMUL)
    messages = tilec("k.tile", "--stages=32", status=1).stderr
    assert messages.count("error:") == 1 and "1536 KiB of shared memory" in messages.replace(",", "")
