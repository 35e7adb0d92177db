"""Sums of 8-bit floats move into f32 as they go, and large ones do so in halves."""

import re

import pytest

SOURCE = """
kernel k<BM = 128, BN = 128, BK = 128>(a: e4m3[M, K], b: e4m3[N, K], scales: f32[M], out c: f32[M, N]) {{
    grid m in 0..M by BM, n in 0..N by BN {{
        var acc = full([BM, BN], 3, f32);
        for k in 0..K by BK {{ acc = {sum}; }}
        c[m +: BM, n +: BN] = acc;
    }}
}}"""
PRODUCT = "a[m +: BM, k +: BK] @ b[n +: BN, k +: BK].T"
SUMS = {
    "plain": f"acc + {PRODUCT}",
    "scaled product": f"acc + {PRODUCT} * scales[m +: BM, none]",
    "scaled accumulator": f"acc * scales[m +: BM, none] + {PRODUCT}",
}


@pytest.mark.parametrize("tile", [(128, 256, 128), (256, 128, 128), (64, 256, 256), (64, 64, 208)], ids=str)
@pytest.mark.parametrize("name", SUMS)
def test_no_sum_runs_past_128_terms(checked, integers, name, tile):
    knobs = [f"-D{knob}={value}" for knob, value in zip(["BM", "BN", "BK"], tile, strict=True)]
    if name == "scaled product" and tile == (64, 256, 256):
        knobs.append("--warps=8")  # it holds a sum of partial sums too
    ptx = checked(
        SOURCE.format(sum=SUMS[name]), *knobs, a=integers(140, 320), b=integers(260, 320), scales=integers(140)
    )
    adds = "".join(re.findall(r"e4m3\.e4m3 .*, ([01]), 1, 1;", ptx))
    assert adds.startswith("0") and "1111" not in adds
