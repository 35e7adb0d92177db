"""A loop that takes one narrow column in each iteration loads several at once, and still sees each in its turn."""

import pytest

SOURCE = """kernel k(x: i16[64, N], z: u8[64, N], first: i64, last: i64, out y: i32[64]) {{
    grid _ in 0..1 {{
        var hash = zeros([64], i32);
        for k in {low}..clamp(last, -9, 9999) by {step} {{
            hash = hash * 31 + load(x[:, k / {period}], pad = 7) - z[0 +: 64, k / {period}];
        }}
        y[:] = hash;
    }}
}}"""


@pytest.mark.parametrize(
    "low, step, period, together",
    [
        ("0", 1, 1, True),
        ("clamp(first, 0, 99) * 4", 4, 8, True),
        ("0", 3, 3, True),
        ("clamp(first, 0, 99)", 4, 4, False),
        ("first", 1, 1, False),
        ("0", 2, 1, False),
    ],
)
def test_columns(tilec, simulator, low, step, period, together):
    (tilec.folder / "k.tile").write_text(SOURCE.format(low=low, step=step, period=period))
    assert ("i16[64, 16]" in tilec("k.tile", "--variant=fast", "--emit-ir=tiling").stdout) == together
    for first, last in (5, 53 * period), (35, 21 * period), (0, -1):
        words = ["N=48", f"first={first}", f"last={last}"]
        done = tilec("run", "k.tile", "--check", *words, env={"TILEC_CUDA_DRIVER": simulator})
        assert "agrees with the interpreter" in done.stdout


@pytest.mark.parametrize(
    "low, step, together", [("0", 16, True), ("clamp(first, 0, 9) * 16", 16, True), ("4", 16, False), ("0", 8, False)]
)
def test_a_few_columns(tilec, simulator, low, step, together):
    source = SOURCE.replace("load(x[:, k / {period}], pad = 7) - z[0 +: 64, k / {period}]", "sum(some * arange(4), 1)")
    source = source.replace("hash = hash *", "let some = load(x[:, k / 4 +: 4], pad = 7); hash = hash *")
    (tilec.folder / "k.tile").write_text(source.format(low=low, step=step))
    assert ("i16[64, 32]" in tilec("k.tile", "--variant=fast", "--emit-ir=tiling").stdout) == together
    done = tilec("run", "k.tile", "--check", "N=72", "first=5", "last=300", env={"TILEC_CUDA_DRIVER": simulator})
    assert "agrees with the interpreter" in done.stdout
