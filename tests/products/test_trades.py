"""A tile that warpgroups write for each other is multiplied an iteration later, and they need no barrier."""

import pytest

GRADIENT = """
kernel k(keys: bf16[N, 128], q: bf16[M, 128], inout c: f32[M, 128], out d: f32[N, 128]) {{
    grid n in 0..N by 128 {{
        let x = keys[n +: 128, :];
        var acc = zeros([128, 128], f32);
        for m in n..M by 64 {{
            let y = q[m +: 64, :];
            let p = bf16(exp2(floor(clamp(x @ y.T, -2, 0))));
            {products}
        }}
        d[n +: 128, :] = acc;
    }}
}}"""
TRADED, KEPT = "atomic_add(c[m +: 64, :], p.T @ x);", "acc += p @ y;"


@pytest.mark.parametrize(("products", "schedule"), [(TRADED + KEPT, "1"), (KEPT + TRADED, "latest")])
def test_traded_operand(checked, integers, monkeypatch, products, schedule):
    """The points' loops have 5, 3, 1 and no iterations."""
    monkeypatch.setenv("TILEC_SIM_SCHEDULE", schedule)
    tensors = {"keys": integers(500, 128), "q": integers(300, 128), "c": integers(300, 128)}
    assert "bar.sync 1" not in checked(GRADIENT.format(products=products), **tensors)


def test_the_backward_example_keeps_its_operands_in_their_lanes(tilec, examples):
    """One of them is computed from a loaded row, and is still no decoded operand."""
    passed = tilec(examples / "attention_backward.tile", "--variant=fast", "--emit-ir=sync").stdout
    assert "relayout" not in passed and "barrier" not in passed


def test_sums_that_change_places(checked, integers):
    source = """
    kernel k(a: bf16[M, K], b: bf16[128, K], out c: f32[M, 128]) {
        grid m in 0..M by 128 {
            var (x, y) = (zeros([128, 128], f32), zeros([128, 128], f32));
            for k in 0..K by 64 { (x, y) = (y, x + a[m +: 128, k +: 64] @ b[:, k +: 64].T); }
            c[m +: 128, :] = x - y;
        }
    }"""
    checked(source, a=integers(130, 192), b=integers(128, 192))
