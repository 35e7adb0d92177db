"""Masked, padded and strided loads in a loop of products still run ahead, as copies."""

import pytest

KERNEL = """
kernel k(a: f16[M, K], b: f16[N, K], pages: f16[7, 16, K], flat: f16[M * K], keep: bool[M],
         at: i64, out c: f32[M, N]) {{
    grid m in 0..M by 64, n in 0..N by 64 {{
        let rows = (m + arange(64))[:, none];
        var acc = zeros([64, 64], f32);
        for k in 0..K by 32 {{ acc += {left} @ b[n +: 64, k +: 32].T; }}
        c[m +: 64, n +: 64] = acc;
    }}
}}
"""
A = "a[m +: 64, k +: 32]"

# The left operand, and what copies it on sm_90a.
CASES = {
    "a bound on rows": (f"load({A}, mask = rows < at)", "TMA"),
    "two bounds on rows": (f"load({A}, mask = rows >= 3 && rows < at)", "TMA"),
    "a bound on columns": (f"load({A}, mask = k + arange(32) < at - 30)", "TMA"),
    "a scalar condition": (f"load({A}, mask = k != 32)", "TMA"),
    "a mask of rows": (f"load({A}, mask = keep[m +: 64, none])", "cp.async, 16 bytes"),
    "a mask of gathered rows": ("load(a[rows[:, 0] * 7 % M, k +: 32], mask = rows % 3 > 0)", "cp.async, 16 bytes"),
    "a mask of elements": (f"load({A}, mask = rows > k + arange(32))", "TMA"),
    "a pad": (f"load({A}, pad = 2)", "TMA"),
    "a pad and a bound": (f"load({A}, pad = 2, mask = rows < at)", "TMA"),
    "a pad of gathered rows": ("load(a[rows[:, 0] * rows[:, 0] - 1, k +: 32], pad = 2)", "cp.async, 16 bytes"),
    "flat positions": ("flat[rows * K + k + arange(32)]", "TMA"),
    "flat positions in 32 bits": (
        "flat[at / 8 * 8 + (i32(rows) * i32(K) + i32(k) + arange(32))]",
        "TMA",
    ),
    "flat positions and masks": (
        "load(flat[rows * K + k + arange(32)], mask = rows < at && k + arange(32) < K)",
        "TMA",
    ),
    "rows by quotient and remainder": ("pages[rows[:, 0] / 16, rows[:, 0] % 16, k +: 32]", "TMA"),
    "every third row": ("a[rows * 3 - 4, k + arange(32)]", "TMA"),
    "every other row, to a bound": ("load(a[rows * 2, k + arange(32)], mask = rows * 2 < at)", "TMA"),
}


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("name", CASES)
def test_a_load_is_copied_ahead(check, name, arch):
    left, means = CASES[name]
    explained = check(KERNEL.format(left=left), "M=150", "N=64", "K=72", "at=77", arch=arch)
    assert (
        f"32] to shared memory by {means if arch == 'sm_90a' else 'cp.async, 16 bytes'}" in explained.split(" copy ")[1]
    )
    assert explained.count("on the producer" if arch == "sm_90a" else "ahead of its iteration") == 2


def test_a_load_whose_tile_a_branch_passes_on(check):
    left = "where(k + arange(32) < at, a[m +: 64, (k + arange(32)) * at % K], 0)"
    assert "in single elements" in check(KERNEL.format(left=left), "M=150", "N=64", "K=72", "at=47")


def test_a_load_that_is_only_written_out_gets_no_second_copy(check):
    source = """
    kernel k(q: bf16[M, 32], x: bf16[N, K], v: bf16[N, 21], out y: f32[M, 20]) {
        grid m in 0..M by 64 {
            var acc = zeros([64, 20], f32);
            for n in 0..N by 80 {
                acc += bf16(q[m +: 64, :] @ x[n - 3 +: 99, -3 +: 43][3 +: 80, 3 +: 32].T) @ v[n +: 80, 0 +: 20];
            }
            y[m +: 64, :] = acc;
        }
    }"""
    explained = check(source, "M=64", "N=160", "K=32")
    assert explained.count("bf16[80, 32] to shared memory") + explained.count("bf16[80, 32] from registers") == 1
