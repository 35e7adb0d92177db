"""Block-scaled products: MXFP8, MXFP4 and NVFP4, against NumPy."""

import numpy as np
import pytest

SOURCE = """
kernel k<A = e2m1, B = e2m1, S = e8m0, BLOCK = 32, BM = 64, BN = 32, BK = 128>(
    a: A[M, K], sa: S[M, cdiv(K, BLOCK)], b: B[N, K], sb: S[N, cdiv(K, BLOCK)], out c: f32[M, N],
) {
    grid m in 0..M by BM, n in 0..N by BN {
        var acc = full([BM, BN], 3, f32);
        for k in 0..K by BK {
            let (x, y) = (a[m +: BM, k +: BK], b[n +: BN, k +: BK]);
            let (sx, sy) = (sa[m +: BM, k / BLOCK +: BK / BLOCK], sb[n +: BN, k / BLOCK +: BK / BLOCK]);
            if A.bits == 16 { acc = mma_scaled(x, y.T, acc, b_scale = sy.T); }
            else if B.bits == 16 { acc = mma_scaled(x, y.T, acc, a_scale = sx); }
            else { acc = mma_scaled(x, y.T, acc, sx, sy.T); }
        }
        c[m +: BM, n +: BN] = acc;
    }
}"""
VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.5, -1, -1.5, -2, -3, -4, -6]
SCALES = {"e8m0": [0.5, 1, 2], "e4m3": [0.75, 1, 1.25]}
CASES = {
    "mxfp4": ("e2m1", "e2m1", "e8m0", 32, (64, 32, 128)),
    "mxfp8": ("e4m3", "e5m2", "e8m0", 32, (64, 32, 64)),
    "nvfp4": ("e2m1", "e2m1", "e4m3", 16, (64, 32, 64)),
    "mixed": ("e4m3", "e2m1", "e8m0", 32, (16, 64, 128)),
    "bf16 by mxfp4": ("bf16", "e2m1", "e8m0", 32, (16, 128, 256)),
    "f16 by mxfp4": ("f16", "e2m1", "e8m0", 32, (8, 64, 64)),
    "nvfp4 by f16": ("e2m1", "f16", "e4m3", 16, (64, 8, 128)),
    "odd tiles": ("bf16", "e2m1", "e8m0", 6, (3, 5, 18)),
}


def operand(generator, elem, scale, block, rows, terms):
    """Its elements, its scales, and what they stand for."""
    x = generator.choice(VALUES, (rows, terms)).astype(np.float32)
    scales = generator.choice(SCALES[scale], (rows, -(-terms // block))).astype(np.float32)
    return x, scales, x if "f16" in elem else x * np.repeat(scales, block, axis=1)[:, :terms]


@pytest.mark.parametrize("terms", [512, 150])
@pytest.mark.parametrize("name", CASES)
def test_each_block_has_its_scale(device, name, terms):
    left, right, scale, block, (bm, bn, bk) = CASES[name]
    generator = np.random.default_rng(0)
    a, sa, x = operand(generator, left, scale, block, bm + 3, terms)
    b, sb, y = operand(generator, right, scale, block, bn + 5, terms)
    knobs = {"A": left, "B": right, "S": scale, "BLOCK": block, "BM": bm, "BN": bn, "BK": bk}
    c = device.run(SOURCE, {"a": a, "sa": sa, "b": b, "sb": sb}, "c", **knobs)
    assert np.array_equal(c, 3 + x.astype(np.float64) @ y.T)


@pytest.mark.parametrize("left", ["bf16", "f16"])
def test_scales_have_their_whole_range(device, left):
    scales = np.float32([2.0**-127, 2.0**-126, 2.0**-40, 2.0**20, 2.0**124, np.nan])[:, None]
    b = np.tile(np.float32([0, 1, 6, -4]), (6, 8))
    arguments = {"a": np.eye(32, dtype=np.float32), "sa": np.ones((32, 1), np.float32), "b": b, "sb": scales}
    c = device.run(SOURCE.replace("3, f32", "0, f32"), arguments, "c", A=left, BK=32)
    assert np.array_equal(c, (b * scales).T, equal_nan=True)


@pytest.mark.parametrize("exponents", [[-127, -126, -60, 0], [-127, 0, 1], [-3, 2, 124]], ids=str)
def test_scales_on_either_side_of_2(device, exponents):
    """Those below take in a power of two that the others cannot."""
    generator = np.random.default_rng(0)
    b, scales = generator.choice([0, 1, -3, 6], (128, 512)), 2.0 ** generator.choice(exponents, (128, 16))
    a = np.eye(512)[5::32]
    arguments = {"a": a, "sa": np.ones((16, 16)), "b": b, "sb": scales}
    c = device.run(SOURCE.replace("3, f32", "0, f32"), arguments, "c", A="bf16", BM=16, BN=128)
    assert np.array_equal(c, (b[:, 5::32] * scales).T)


def test_batches_scalar_scales_and_none(device):
    source = """kernel k(a: e2m1[2, 16, 64], b: e4m3[2, 64, 8], s: e8m0[2, 2, 8], out c: f32[2, 16, 8]) {
        grid _ in 0..1 {
            let (x, y) = (a[:, :, :], b[:, :, :]);
            c[:, :, :] = mma_scaled(x, y, x @ y, e8m0(4), s[:, :, :]);
        }
    }"""
    generator = np.random.default_rng(0)
    a, b = generator.choice(VALUES, (2, 16, 64)), generator.choice(VALUES, (2, 64, 8))
    s = generator.choice(SCALES["e8m0"], (2, 2, 8))
    c = device.run(source, {"a": a, "b": b, "s": s}, "c")
    assert np.array_equal(c, a @ b + 4 * a @ (b * np.repeat(s, 32, axis=1)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("mma_scaled(h, h.T, 0)", "takes one operand of e2m1, e4m3 or e5m2"),
        ("mma_scaled(f32(h), q.T, 0)", "they are f32 and e2m1"),
        ("mma_scaled(h, q.T, 0, s, s.T)", "but 'a' is a tile bf16[8, 64]; leave out 'a_scale'"),
        ("mma_scaled(h, q.T, 0, b_scale = s)", "is a .T missing?"),
        ("mma_scaled(q, q.T, 0, f32(s))", "'a_scale' must hold e8m0 or e4m3"),
        ("mma_scaled(q, q.T, 0, bitcast(s, u8))", "bitcast(x, e8m0)"),
        ("mma_scaled(q, q.T, 0, zeros([8, 3], e8m0))", "a divisor of 64 for its columns"),
        ("mma_scaled(q, q, 0)", "cannot multiply [8, 64] by [8, 64]"),
        ("s @ s.T", "e8m0 is a type for scales"),
    ],
)
def test_misuse(tilec, tmp_path, call, message):
    (tmp_path / "k.tile").write_text(f"""kernel k(out c: f32[8, 8]) {{ grid _ in 0..1 {{
        let (h, q, s) = (zeros([8, 64], bf16), zeros([8, 64], e2m1), zeros([8, 2], e8m0));
        c[:, :] = {call};
    }} }}""")
    errors = tilec("k.tile", status=1).stderr
    assert "k.tile:3:" in errors and message in errors
