"""ptxas merges an instruction that reads a wgmma's accumulator with the same one after it. The simulator cannot show
that, so the PTX must not hold such a pair."""

import re

import pytest

FRAME = """kernel k(a: bf16[64, 64], b: bf16[64, 64], first: f32[64, 64], times: i64[1], out c: f32[64, 64]) {{
    grid _ in 0..1 {{
        let (x, y, s) = (a[:, :], b[:, :], first[0, 0]);
        var (acc, seen) = (first[:, :] + 1, zeros([64, 64], f32));
        {}
        c[:, :] = seen;
    }}
}}"""
IN_A_LOOP = "for i in 0..times[0] { let before = acc * s; acc += bf16(before) @ y; seen += maximum(acc * s, before); }"
AROUND_A_LOOP = "let before = acc * s; for i in 0..3 { acc += x @ y; } seen = maximum(acc * s, before);"


@pytest.fixture
def ptx_of(checked, integers):
    tensors = dict(a=integers(64, 64), b=integers(64, 64), first=integers(64, 64), times=integers(1) * 0 + 2)
    tensors["first"][0, 0] = 2
    return lambda body: checked(FRAME.format(body), **tensors)


def test_what_was_read_is_copied_before_it_is_an_accumulator(ptx_of):
    before, _, after = ptx_of(IN_A_LOOP).partition("wgmma.mma_async")
    accumulators = re.findall(r"%r\d+", after.partition("}")[0])
    factors = re.findall(r"mul.rn.f32\s+%r\d+, (%r\d+), (%r\d+);", before)
    assert len(accumulators) == len(factors) == 32
    assert not set(accumulators) & {register for pair in factors for register in pair}


def test_a_short_loop_of_products_stays_a_loop(ptx_of):
    assert "nounroll" in ptx_of(AROUND_A_LOOP)


@pytest.mark.gpu
@pytest.mark.parametrize("body", [IN_A_LOOP, AROUND_A_LOOP], ids=["in", "around"])
def test_on_the_gpu(ptx_of, tilec, body):
    ptx_of(body)
    tilec("run", "k.tile", "--check", "--tolerance=0", *(f"{name}={name}.npy" for name in ("a", "b", "first", "times")))
