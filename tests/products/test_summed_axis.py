"""Operands of 8 and 32 bits, which Tensor Cores take only along the summed axis."""

import re

import pytest

UNITS = pytest.mark.parametrize("flags", [[], ["--no-wgmma"]], ids=["wgmma", "mma.sync"])


def moves_single_bytes(ptx):
    return re.search(r"(ld|st)\.(shared|global)[.a-z]*\.[ub](8|16)\b", ptx)


@UNITS
@pytest.mark.parametrize("elem, sums", [("e4m3", "f32"), ("i8", "i32"), ("f32", "f32")])
@pytest.mark.parametrize("a, b", [("T", ""), ("", ""), ("T", "T")], ids=["both", "second", "first"])
def test_operands_stored_across_are_turned_in_bulk(checked, integers, elem, sums, a, b, flags):
    source = f"""
    kernel k(a: {elem}[{"K, M" if a else "M, K"}], b: {elem}[{"N, K" if b else "K, N"}], out c: {sums}[M, N]) {{
        grid m in 0..M by 64, n in 0..N by 128 {{
            var acc = zeros([64, 128], {sums});
            for k in 0..K by 64 {{
                let x = {"a[k +: 64, m +: 64].T" if a else "a[m +: 64, k +: 64]"};
                acc = mma(x, {"b[n +: 128, k +: 64].T" if b else "b[k +: 64, n +: 128]"}, acc, fast = true);
            }}
            c[m +: 64, n +: 128] = acc;
        }}
    }}"""
    kind = "int8" if elem == "i8" else "float32"
    ptx = checked(source, *flags, a=integers(144, 144).astype(kind), b=integers(144, 144).astype(kind))
    assert not moves_single_bytes(ptx) and not re.search(r"ld\.global[.a-z]*\.b32", ptx)


CHAIN = """
kernel k<T = e4m3, BM = 128, BN = 64, D = 64>(q: T[BM, 32], keys: T[N, 32], v: T[{v}], out c: f32[BM, D]) {{
    grid i in 0..1 {{
        let x = q[:, :];
        var acc = zeros([BM, D], f32);
        for n in 0..N by BN {{
            let p = T(clamp(mma(x, keys[n +: BN, :].T, zeros([BM, BN], f32), fast = true), -3, 3));
            acc = mma(p, {values}, acc, fast = true);
        }}
        c[:, :] = acc;
    }}
}}"""


@UNITS
@pytest.mark.parametrize("elem", ["e4m3", "e5m2", "f32"])
def test_a_narrowed_accumulator_feeds_the_next_product_as_it_lies(checked, integers, elem, flags):
    source = CHAIN.format(v="N, D", values="v[n +: BN, :]")
    ptx = checked(source, f"-DT={elem}", *flags, q=integers(128, 32), keys=integers(150, 32), v=integers(150, 64))
    ahead_of_the_store = ptx.rpartition("mma")[0]
    assert not moves_single_bytes(ptx) and (elem == "f32" and flags or ahead_of_the_store.count("shfl") <= 1)


def test_shuffles_feed_it_if_the_other_operand_stays_in_place(checked, integers):
    source = CHAIN.format(v="D, N", values="v[:, n +: BN].T")
    ptx = checked(source, q=integers(128, 32), keys=integers(160, 32), v=integers(64, 160))
    assert not moves_single_bytes(ptx) and ptx.count("shfl") > 1


@pytest.mark.parametrize("rows, keys, size", [(96, 80, 48), (64, 72, 80), (192, 48, 32)])
def test_odd_chains(checked, integers, rows, keys, size):
    source = CHAIN.format(v="N, D", values="v[n +: BN, :]")
    tensors = {"q": integers(rows, 32), "keys": integers(150, 32), "v": integers(150, size)}
    assert "wgmma" in checked(source, f"-DBM={rows}", f"-DBN={keys}", f"-DD={size}", **tensors)
