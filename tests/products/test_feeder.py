"""A role of its own runs a narrow product that feeds a wide one, where warpgroups would have to divide its columns."""

import pytest

ATTENTION = """
fn step(x, keys, n, top, acc, seen) {{
    let y = keys[n +: 64, :];
    let s = x @ y[:, 0 +: 256].T;
    let new_top = maximum(top, max(s, axis = 1, keep = true));
    let p = exp2(floor(clamp(s - new_top, -2, 0)));
    {statement}
    return (new_top, acc * where(new_top > top, 0.5, 1.0) + bf16(p) @ y);
}}

kernel k(q: bf16[M, 256], keys: bf16[N, 512], out c: f32[M, 512], out tops: f32[M], inout seen: f32[M, 64]) {{
    grid m in 0..M by 64 {{
        let x = {query};
        var (top, acc) = (full([64, 1], -1000, f32), zeros([64, 512], f32));
        {loops}
        c[m +: 64, :] = acc + top;
        tops[m +: 64] = top[:, 0];
    }}
}}"""
STEP = "{ (top, acc) = step(x, keys, n, top, acc, &seen[m..m + 64, :]); }"
PLAIN = {"query": "q[m +: 64, :]", "loops": f"for n in 0..N by 64 {STEP}", "statement": ""}
FED = {
    "plain": {},
    "scaled query": {"query": "q[m +: 64, :] * 2"},
    "two loops": {"loops": f"for n in 0..m by 64 {STEP} for n in m..N by 64 {STEP}"},
    "stores its maxima": {"statement": "atomic_add(seen[0 +: 64, 0 +: 1], top);"},
}
UNFED = {
    "reads the sums": {"statement": "let p = p * where(acc[:, 0 +: 64] > 0, 1.0, 2.0);"},
    "reads what it writes": {"statement": "seen[0 +: 64, :] += 1; let p = p * seen[0 +: 64, :];"},
    "branches on a score": {"statement": "if max(s) > 40 { atomic_add(seen[0, 0], 1); }"},
}


@pytest.mark.parametrize(("case", "schedule"), [("plain", "latest"), *((case, "1") for case in FED | UNFED)])
def test_fed_operands(checked, integers, tilec, monkeypatch, case, schedule):
    monkeypatch.setenv("TILEC_SIM_SCHEDULE", schedule)
    tensors = {"q": integers(150, 256), "keys": integers(200, 512), "seen": integers(150, 64)}
    checked(ATTENTION.format(**PLAIN | (FED | UNFED)[case]), **tensors)
    explained = tilec("k.tile", "--variant=fast", "--explain").stdout
    assert ("filled by the feeder" in explained) == (case in FED)
