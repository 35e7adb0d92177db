"""A role of its own prepares the operands that would otherwise bring all warps to a barrier."""

import pytest

ATTENTION = """
kernel k(q: {q}[M, 128], keys: e4m3[N, 128], v: e4m3[N, 128], factor: f32[1], out c: f32[M, 128]) {{
    grid m in 0..M by 128 {{
        let x = q[m +: 128, :];
        var acc = zeros([128, 128], f32);
        for n in 0..N by 128 {{
            let y = keys[n +: 128, :];
            let s = x @ {keys}.T;
            let p = exp2(floor(clamp(s - max(s, axis = 1, keep = true), -2, 0)));
            acc += {q}(p) @ {values};
        }}
        c[m +: 128, :] = acc;
    }}
}}"""
CASES = {
    "transposed": ("e4m3", "y", "v[n +: 128, :]"),
    "also in place": ("e4m3", "y", "y"),
    "converted": ("bf16", "bf16(y)", "(bf16(v[n +: 128, :]) * bf16(factor[0]))"),
}


@pytest.mark.parametrize("schedule", ["1", "latest"])
@pytest.mark.parametrize("case", CASES)
def test_decoded_operands(checked, integers, tilec, monkeypatch, case, schedule):
    monkeypatch.setenv("TILEC_SIM_SCHEDULE", schedule)
    elem, keys, values = CASES[case]
    tensors = {"q": integers(400, 128), "keys": integers(600, 128), "v": integers(600, 128), "factor": [2.0]}
    checked(ATTENTION.format(q=elem, keys=keys, values=values), **tensors)
    explained = tilec("k.tile", "--variant=fast", "--explain").stdout
    assert "filled by the decoder" in explained and "the warps wait" not in explained
    assert "take turns" in " ".join(explained.split()) or case == "converted"
