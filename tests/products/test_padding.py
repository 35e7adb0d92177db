"""Extents that are not whole fragments stay on wgmma, and what pads them never reaches a result."""

import re

import numpy as np
import pytest

MATMUL = """
kernel k<T = bf16, BM = 64, BN = 64, BK = 64>(a: T[M, K], b: T[{b}], out c: f32[M, N]) {{
    grid m in 0..M by BM, n in 0..N by BN {{
        var acc = zeros([BM, BN], f32);
        for k in 0..K by BK {{ acc += a[m +: BM, k +: BK] @ {tile}; }}
        c[m +: BM, n +: BN] = acc;
    }}
}}
"""
BY_ROWS = MATMUL.format(b="N, K", tile="b[n +: BN, k +: BK].T")
BY_COLUMNS = MATMUL.format(b="K, N", tile="b[k +: BK, n +: BN]")


def instructions(ptx):
    assert not re.search(r"\smma\.sync", ptx)
    return set(re.findall(r"wgmma.mma_async.sync.aligned.m64(n\d+)", ptx))


@pytest.mark.parametrize("source", [BY_ROWS, BY_COLUMNS], ids=["by rows", "by columns"])
@pytest.mark.parametrize(
    "tile, columns",
    [
        ((96, 256, 64), "n96"),  # transposed
        ((72, 128, 64), "n72"),
        ((112, 128, 64), "n112"),
        ((112, 64, 64), "n112"),
        ((96, 96, 32), "n96"),  # padded
        ((40, 40, 40), "n40"),
        ((64, 72, 72), "n72"),
        ((128, 20, 24), "n24"),
        ((50, 35, 9), "n40"),
    ],
    ids=str,
)
def test_odd_tiles(checked, integers, source, tile, columns):
    knobs = [f"-D{name}={value}" for name, value in zip(["BM", "BN", "BK"], tile, strict=True)]
    b = integers(264, 152) if source is BY_ROWS else integers(152, 264)
    assert instructions(checked(source, *knobs, a=integers(136, 152), b=b)) == {columns}


@pytest.mark.parametrize("rows, columns", [(112, 128), (128, 48)])
def test_sums_that_are_converted_one_by_one_stay_asynchronous(checked, integers, rows, columns):
    source = BY_ROWS.replace("[N, K], out c: f32[M, N]", "[N, K], out c: f16[M, 101]").replace("= acc", "= f16(acc)")
    ptx = checked(source, f"-DBM={rows}", f"-DBN={columns}", a=integers(136, 152), b=integers(101, 152))
    assert "cvt.rn.f16.f32" in ptx


@pytest.mark.parametrize("elem, terms", [("e4m3", 48), ("e4m3", 72), ("f16", 8)])
def test_other_elements(checked, integers, elem, terms):
    assert instructions(checked(BY_ROWS, f"-DT={elem}", f"-DBK={terms}", a=integers(70, 160), b=integers(70, 160)))


@pytest.mark.parametrize(
    "a, b",
    [
        ("a[0 +: 96, 0 +: 40]", "b[0 +: 40, 0 +: 72]"),
        ("(a[0 +: 96, 0 +: 40] + 1)", "(b[0 +: 40, 0 +: 72] + 1)"),
        ("a[0 +: 96, 0 +: 64][:, 0 +: 40]", "b[0 +: 64, 0 +: 128][0 +: 40, 0 +: 72]"),
        ("a[arange(96), 0 +: 40]", "b[arange(40), 0 +: 72]"),
        ("bf16(a[0 +: 96, 0 +: 16] @ b[0 +: 16, 0 +: 40] + 1)", "b[0 +: 40, 0 +: 72]"),
    ],
    ids=["loaded", "computed", "windows", "gathered", "chained"],
)
def test_nans_beside_the_operands_stay_out(checked, integers, a, b):
    source = f"""
    kernel k(a: bf16[M, K], b: bf16[K, N], out c: f32[96, 72]) {{
        grid i in 0..1 {{ c[:, :] = {a} @ {b}; }}
    }}"""
    tensors = np.full((2, 128, 128), np.nan, np.float32)
    tensors[0, :96, :40], tensors[1, :40, :72] = integers(96, 40), integers(40, 72)
    assert "n72" in instructions(checked(source, a=tensors[0], b=tensors[1]))


def test_a_tensor_edge_pads_for_free(checked, integers):
    source = """
    kernel k(a: bf16[M, 72], b: bf16[64, 72], out c: f32[M, 64]) {
        grid m in 0..M by 64 { c[m +: 64, :] = a[m +: 64, :] @ b[:, :].T; }
    }"""
    ptx = checked(source, a=integers(100, 72), b=integers(64, 72))
    assert instructions(ptx) and "cp.async.bulk.tensor" in ptx and "cp.async.cg" not in ptx


@pytest.mark.parametrize("source", [BY_ROWS, BY_COLUMNS], ids=["by rows", "by columns"])
def test_an_instruction_fits_the_registers_that_threads_start_with(checked, integers, source):
    source = source.replace("f32);", "f32) with split = [12, 1];")
    ptx = checked(source, "-DBM=192", "-DBN=216", "--specialize=true", a=integers(200, 200), b=integers(200, 200))
    assert instructions(ptx) >= {"n128", "n88"}


def test_padding_that_registers_cannot_hold_is_declined(checked, integers):
    ptx = checked(BY_ROWS, "-DBM=160", "-DBN=168", "--warps=4", a=integers(160, 64), b=integers(168, 64))
    assert "mma.sync" in ptx and "wgmma" not in ptx
