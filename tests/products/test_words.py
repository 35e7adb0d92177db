"""A decoded operand is read in whole words, as its product's terms or rows are reordered to suit."""

import numpy as np
import pytest

KERNEL = """
kernel k(a: {T}[16, K], w: {stored}, z: u8[N], first: f32[16, N], out c: f32[16, N]) {{
    grid n in 0..N by 128 {{
        var acc = first[:, n +: 128];
        let fixed = a[:, 0 +: 64];
        for k in 0..K by 64 {{ acc += {left} @ {right}; }}
        c[:, n +: 128] = acc;
    }}
}}
"""
N, K = 144, 192
MOVING, FIXED = "a[:, k +: 64]", "fixed"
NIBBLES = "w[n +: 128, k / 2 +: 32]"
BY_WORDS = "(w[((k + arange(64)) / 8)[:, none], n + arange(128)] >> (i32(k + arange(64)) % 8 * 4)[:, none] & 15)"

# The weights' type and shape, the two operands, and the instruction that reads the weights.
CASES = {
    "nibbles": ("u8", (N, K // 2), MOVING, f"(T(unpack4({NIBBLES})) - T(z[n +: 128, none] & 15)).T", "ldmatrix"),
    "signed nibbles": ("i8", (N, K // 2), MOVING, f"T(unpack4({NIBBLES})).T", "ldmatrix"),
    "nibbles by shifts": (
        "u8",
        (N, K // 2),
        MOVING,
        f"T(reshape(concat({NIBBLES}[:, :, none] & 15, {NIBBLES}[:, :, none] >> 4, axis = 2), [128, 64])).T",
        "ldmatrix",
    ),
    "fields of two bits": (
        "i32",
        (N, K // 16),
        MOVING,
        "T(reshape(w[n +: 128, k / 16 +: 4, none] >> arange(16) * 2 & 3, [128, 64])).T",
        "ldmatrix",
    ),
    "words in rows": ("i32", (K // 8, N), MOVING, f"T({BY_WORDS} - i32(z[n +: 128] & 15))", "ld.shared.b32"),
    "bytes and a fixed operand": ("i8", (N, K), FIXED, "T(w[n +: 128, k +: 64]).T", "ldmatrix"),
    "e4m3 and a fixed operand": ("e4m3", (N, K), FIXED, "T(w[n +: 128, k +: 64]).T", "ldmatrix"),
    "bytes in rows": ("i8", (K, N), MOVING, "T(w[k +: 64, n +: 128])", "trans"),
    "e5m2 in rows": ("e5m2", (K, N), MOVING, "T(w[k +: 64, n +: 128])", "trans"),
}


def source_of(name, wide):
    elem, shape, left, right, _ = CASES[name]
    extents = {N: "N", K: "K"} | {K // parts: f"K / {parts}" for parts in (2, 8, 16)}
    stored = f"{elem}[{', '.join(extents[each] for each in shape)}]"
    return KERNEL.format(T=wide, stored=stored, left=left, right=right.replace("T(", f"{wide}("))


def weights(elem, shape):
    generator = np.random.default_rng(1)
    if elem in ("e4m3", "e5m2"):
        return generator.integers(-7, 8, shape).astype("f4")
    limits = np.iinfo({"u8": np.uint8, "i8": np.int8, "i32": np.int32}[elem])
    return generator.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)


@pytest.mark.parametrize("wide, flags", [("f16", []), ("bf16", []), ("f16", ["--no-wgmma"])])
@pytest.mark.parametrize("name", CASES)
def test_weights_come_in_words(checked, integers, tilec, name, wide, flags):
    elem, shape, left, _, instruction = CASES[name]
    source = source_of(name, wide)
    checked(source, *flags, a=integers(16, K), w=weights(elem, shape), z=weights("u8", N), first=integers(16, N))

    explained = tilec("k.tile", "--explain", "--variant=fast", *flags, env={"TILEC_PTXAS": ""}).stdout
    if "nibbles" in name and wide == "f16":
        instruction = "ld.shared.v4"  # in their own order
    elif flags and left == MOVING and instruction != "trans":
        instruction = "ld.shared"  # there is no decoder to reorder the other operand
    assert instruction in explained.partition("read       w[")[2].partition("\n  ")[2].split(" x ")[1].split()[0]
    assert "relayout" not in explained.partition("for k in")[2].partition("c[:, n")[0]


def test_a_padded_accumulator_follows_its_rows(checked, integers):
    source = """
    kernel k(a: bf16[4, K], w: i8[K, 64], out c: f32[4, 64]) {
        grid p in 0..1 {
            var acc = zeros([4, 64], f32);
            for k in 0..K by 32 { acc = acc * 2 + a[:, k +: 32] @ bf16(w[k +: 32, :]); }
            c[:, :] = acc;
        }
    }
    """
    ptx = checked(source, a=integers(4, 96), w=weights("i8", (96, 64)))
    assert "ld.shared.u8" not in ptx and "shfl" not in ptx.partition("wgmma")[2]


@pytest.mark.parametrize("name", ["nibbles", "fields of two bits", "bytes in rows"])
def test_a_thin_product_keeps_its_producer_and_shares_an_sm(tilec, name):
    (tilec.folder / "k.tile").write_text(source_of(name, "f16"))
    launch = tilec("k.tile", "--variant=fast", "--emit-ir=tiling").stdout.partition("launch")[2].splitlines()[0]
    assert "warps = 4, blocks_per_sm = 2, specialize = true" in launch
