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
    assert ("the decoder is 4 warps, with up to 32 registers" in explained) == (case != "converted")
    if case == "transposed":  # its products are short, so a turn lasts until the exponentials
        turn = tilec("k.tile", "--variant=fast", "--emit-ir=sync").stdout.split("take_turn")[1].split("pass_turn")[0]
        assert " mma_async " in turn and " reduce " in turn and " exp2 " not in turn
    assert "take turns" in " ".join(explained.split()) or case == "converted"


def test_operands_that_are_only_transposed(checked, integers):
    """The buffer that becomes a ring comes right after the read, where its slot is acquired. The first loop only makes
    the decoder's plan the best."""
    source = """
    kernel k(x: f16[64, 80], y: f16[K, 8], a: e4m3[K, 64], b: e4m3[K, N], out c: f32[2, 64, 8]) {
        grid n in 0..1 {
            var first = zeros([64, 8], f32);
            for k in 0..K by 40 { first += x[:, k +: 40] @ y[k - 3 +: 43, :][3 +: 40, :]; }
            var acc = zeros([64, 8], f32);
            for k in 0..K by 32 { acc += a[k +: 32, :].T @ b[k +: 32, 0 +: 8]; }
            c[0, :, :] = first;
            c[1, :, :] = acc;
        }
    }"""
    checked(source, x=integers(64, 80), y=integers(96, 8), a=integers(96, 64), b=integers(96, 16))
