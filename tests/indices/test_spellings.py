"""Ways to write one product. Each must give the interpreter's result, and the plain spelling's code."""

import re

import pytest

PLAIN = """
kernel k(a: f16[M, K], b: f16[N, K], out c: f32[M, N]) {
    grid m in 0..M by 64, n in 0..N by 64 {
        let (rows, columns) = (m + arange(64), n + arange(64));
        var terms = arange(32);
        var acc = zeros([64, 64], f32);
        for k in 0..K by 32 {
            acc += a[m +: 64, k +: 32] @ b[n +: 64, k +: 32].T;
            terms += 32;
        }
        c[m +: 64, n +: 64] = acc;
    }
}
"""
A, B, C = "a[m +: 64, k +: 32]", "b[n +: 64, k +: 32].T", "c[m +: 64, n +: 64] = acc;"

SPELLINGS = {
    "tiles of positions": (A, "a[rows[:, none], k + arange(32)[none, :]]"),
    "rows of positions": (A, "a[rows, k +: 32]"),
    "transposed positions": (B, "b[columns[none, :], k + arange(32)[:, none]]"),
    "32-bit positions": (A, "a[(i32(m) + arange(64))[:, none], i32(k) + arange(32)]"),
    "carried positions": (A, "load(a[rows[:, none], terms], mask = rows[:, none] < M && terms < K)"),
    "reshaped positions": (A, "a[m + reshape(arange(2048), [64, 32]) / 32, k + reshape(arange(2048), [64, 32]) % 32]"),
    "what is left": (A, f"load({A}, mask = arange(32) < K - k)"),
    "at most a tile": (A, f"load({A}, mask = arange(32) < minimum(32, K - k))"),
    "a negated mask": (A, f"load({A}, mask = !(rows[:, none] >= M || k + arange(32) > K - 1))"),
    "where": (A, f"where(k + arange(32) < K, {A}, 0)"),
    "where, transposed": (B, f"where((k + arange(32))[:, none] >= K, 0, {B})"),
    "negative rows": (A, "a[where(rows < M, rows, -1), k +: 32]"),
    "wrapped rows": (B, "b[columns % N, k +: 32].T"),
    "clamped rows": (A, "a[minimum(rows, M - 1), k +: 32]"),
    "clamped and masked terms": (A, "load(a[m +: 64, minimum(terms, K - 1)], mask = terms < K)"),
    "clamped and selected terms": (A, "where(terms <= K - 1, a[m +: 64, terms % K], 0)"),
    "bits": (A, "a[m | arange(64), k +: 32]"),
    "rows sent to the first": (A, "a[where(rows < M, rows, 0), k +: 32]"),
    "a mask at the edge only": (
        f"acc += {A}",
        f"var x = zeros([64, 32], f16); if k + 32 <= K {{ x = {A}; }}"
        f" else {{ x = load({A}, mask = terms < K); }} acc += x",
    ),
    "a masked store": (C, "store(c[rows[:, none], columns], acc, mask = rows[:, none] < M && columns < N);"),
    "a transposed store": (C, "c[rows[none, :], columns[:, none]] = acc.T;"),
}


def operations(tilec, source):
    """Of the fast variant, in no order and without their operands."""
    (tilec.folder / "ir.tile").write_text(source)
    text = tilec("ir.tile", "--emit-ir=sync", "--variant=fast").stdout
    return sorted(re.sub(r"[%#]\w+", "", line) for line in text.splitlines())


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_changes_nothing(check, tilec, name):
    old, new = SPELLINGS[name]
    assert old in PLAIN
    check(PLAIN.replace(old, new), "M=70", "N=68", "K=72")
    assert operations(tilec, PLAIN.replace(old, new)) == operations(tilec, PLAIN)


def test_a_32_bit_counter_follows_from_the_loops_variable(check):
    source = PLAIN.replace("var terms", "var count = i32(0); var terms").replace("terms += 32;", "count += 1;")
    explained = check(source.replace("k +: 32", "i64(count) * 32 +: 32"), "M=70", "N=68", "K=72")
    assert "stages of a[" in explained and "not running ahead" not in explained


@pytest.mark.parametrize(
    "old, new",
    [
        (C, "c[m +: 64, n +: 64] = acc - sum(acc, axis = 0);"),
        (C, "c[m +: 64, n +: 64] = acc + acc.T;"),
        ("a[rows % M, k +: 32]", "a[(rows - 1) % (M - 1), k +: 32]"),
        (C, "store(c[m - 1 +: 64, n +: 64], acc);"),
        ("a[rows % M, k +: 32]", "a[rows % (M - 1), k +: 32]"),
        ("a[rows % M, k +: 32]", "a[m +: 64, terms % K]"),
        ("a[rows % M, k +: 32]", "where(terms <= K, a[m +: 64, terms % K], 0)"),
    ],
)
def test_a_clamp_stays_where_it_shows(check, tilec, old, new):
    source = PLAIN.replace(A, "a[rows % M, k +: 32]").replace(old, new)
    check(source, "M=70", "N=68", "K=72")
    assert any("gather" in line for line in operations(tilec, source))
