"""The predicted time of a call, and what bounds it."""

import re

import pytest

LOADED_LENGTH = """
kernel k(x: f32[N], n: i32[1], out y: f32[256]) {
    grid i in 0..1 {
        var total = zeros([256], f32);
        for j in 0..i64(n[0]) by 256 { total += x[j +: 256]; }
        y[:] = total;
    }
}
"""


@pytest.fixture
def time_of(tilec):
    def call(source, *words):
        text = " ".join(tilec(source, "--explain", *words, env={"TILEC_PTXAS": ""}).stdout.split())
        found = re.search(r"time about ([\d.]+) us (.*?), limited by (.*?)\. ", text)
        return float(found[1]), found[2], found[3], text

    return call


def test_without_arguments_it_is_for_example_sizes(time_of, examples):
    microseconds, sizes, bound, _ = time_of(examples / "matmul.tile", "--variant=fast")
    assert (sizes, bound) == ("at M = 4096, K = 4096, N = 4096", "the Tensor Cores")
    assert 2 * 4096**3 / 990e6 < microseconds < 2 * 4096**3 / 600e6


def test_a_thin_product_follows_the_bandwidth(time_of, examples):
    sizes = "M=1", "N=16384", "K=16384"
    slow, fast = (time_of(examples / "matmul.tile", *sizes, f"--bandwidth={rate}") for rate in (1, 2))
    assert slow[2] == fast[2] == "DRAM" and 1.9 < slow[0] / fast[0] < 2
    assert 1 < slow[0] / (2 * 16384**2 / 1e6) < 1.25


def test_a_tiny_call_is_its_launch(time_of, examples):
    assert time_of(examples / "vector_add.tile", "N=100")[2] == "launching"


def test_a_loaded_length_makes_it_a_guess(time_of, tilec):
    (tilec.folder / "k.tile").write_text(LOADED_LENGTH)
    assert "so this is a guess" in time_of("k.tile", "N=4096")[3]


def test_arguments_do_not_go_with_compiled_code(tilec, examples):
    done = tilec(examples / "vector_add.tile", "--explain", "N=100", "-o", "k.ptx", status=2)
    assert "'N=100' goes only with --explain or --report" in done.stderr and not (tilec.folder / "k.ptx").exists()
