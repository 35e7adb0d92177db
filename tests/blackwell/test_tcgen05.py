"""Products on tcgen05: who starts them, and when their sums leave tensor memory."""

import re
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ISSUER, IN_STEP = "started by the issuer", "started by one of its own threads"
STEP = "acc += a[m +: BM, k +: BK] @ b[n +: BN, k +: BK].T;"


def product(body=f"for k in 0..K by BK {{ {STEP} }}", start="0", options="", b="N, K", more=""):
    return f"""
    kernel k<T = bf16, S = f32, BM = 128, BN = 64, BK = 64>(a: T[M, K], b: T[{b}], {more} out c: S[M, N]) {{
        grid m in 0..M by BM, n in 0..N by BN {options} {{
            var acc = full([BM, BN], {start}, S);
            {body}
            c[m +: BM, n +: BN] = acc;
        }}
    }}"""


@pytest.fixture
def operands(integers):
    """Enough points that each block goes round its ring of sums."""
    return {"a": integers(300, 160), "b": integers(136, 160)}


@pytest.mark.parametrize(
    ("knobs", "warps", "rows"),
    [
        ("BM=128 BN=256", 8, 128),
        ("BM=128 BN=72", 4, 128),
        ("BM=128 BN=48", 16, 128),
        ("BM=256", 8, 128),
        ("BM=256", 4, 128),
        ("BM=100 BK=24", 8, 128),
        ("BM=64 BN=320 BK=32", 8, 64),
        ("BM=192", 12, 64),
        ("BM=192", 4, 64),
        ("T=f16 BK=16", 8, 128),
        ("T=f32 BK=32", 8, 128),
        ("T=e5m2 BK=128", 8, 128),
    ],
)
def test_an_issuer_takes_any_shape(checked, operands, knobs, warps, rows):
    source = product(options=f"with warps = {warps}, tf32 = true, blocks_per_sm = 1")
    code = checked(source, *(f"-D{knob}" for knob in knobs.split()), **operands)
    assert ISSUER in code.explanation and "mma.sync" not in code.ptx
    assert ("it goes 64 rows at a time" in code.explanation) == (rows == 64)


def test_operands_may_be_stored_across_the_summed_axis(checked, integers):
    source = product("for k in 0..K by BK { acc += a[k +: BK, m +: BM].T @ b[k +: BK, n +: BN]; }", b="K, N")
    code = checked(source.replace("T[M, K]", "T[K, M]"), "-DBN=128", a=integers(100, 136), b=integers(100, 200))
    assert ISSUER in code.explanation


@pytest.mark.parametrize(("cluster", "rows"), [("1, 2", 128), ("2, 1", 256), ("2, 2", 128)])
def test_a_cluster_shares_the_issuers_operands(checked, operands, cluster, rows):
    code = checked(product(options=f"with cluster = [{cluster}]"), f"-DBM={rows}", **operands)
    assert re.search(r"tcgen05\.commit\S*multicast", code.ptx) and "cta_group::2" not in code.ptx


@pytest.mark.parametrize(("columns", "is_across"), [(256, False), (48, False), (128, True)])
def test_two_blocks_along_the_rows_multiply_together(checked, operands, columns, is_across):
    """Three rows of points leave the last pair a block with nothing of its own to do."""
    source = product(options="with cluster = [2, 1]")
    if is_across:
        source = source.replace("T[N, K]", "T[K, N]").replace("b[n +: BN, k +: BK].T", "b[k +: BK, n +: BN]")
        operands["b"] = np.ascontiguousarray(operands["b"].T)
    code = checked(source, f"-DBN={columns}", **operands)
    assert "the issuer of a pair of blocks" in code.explanation and "cta_group::1" not in code.ptx


def test_a_role_that_multiplies_may_follow_one_of_a_single_warp(checked, operands):
    source = f"""kernel k<BM = 128, BN = 32, BK = 32>(a: bf16[M, K], b: bf16[N, K], out c: f32[M, N], out d: i32[M]) {{
        grid m in 0..M by BM, n in 0..N by BN {{
            role first with warps = 1 {{ if n == 0 {{ d[m +: BM] = arange(BM); }} }}
            role second with warps = 4 {{
                var acc = zeros([BM, BN], f32);
                for k in 0..K by BK {{ {STEP} }}
                c[m +: BM, n +: BN] = acc;
            }}
        }}
    }}"""
    assert IN_STEP in checked(source, **operands).explanation


@pytest.mark.parametrize("steps", [0, 2])
def test_a_loop_that_may_not_run_gives_zeros(checked, operands, steps):
    body = f"for k in 0..steps * BK by BK {{ {STEP} }} acc += 1;"
    assert ISSUER in checked(product(body, more="steps: i32,"), steps=steps, **operands).explanation


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (product(start="3"), "its sum does not start from zeros"),
        (
            product(f"for k in 0..K by BK {{ if a[0, k] > T(0) && n > 0 {{ {STEP} }} }}"),
            "a branch or an inner loop may skip all the products",
        ),
    ],
)
def test_a_sum_stays_in_tensor_memory_without_an_issuer(checked, operands, source, reason):
    operands["a"][0, ::64] = 1, 0, 1
    code = checked(source, **operands)
    assert IN_STEP in code.explanation and reason in code.explanation
    assert len(re.findall(r"= read ", code.ir)) == 1 and re.search(r": tmem f32\[128, 64\].* = (for|while)", code.ir)


def test_the_general_variant_needs_no_producer(checked, integers):
    checked(product(), a=integers(130, 77), b=integers(70, 77))


@pytest.mark.parametrize(("rows", "warps"), [(128, 8), (128, 4), (64, 4), (192, 12), (256, 16)])
def test_a_result_becomes_an_operand_and_a_sum_is_rescaled(checked, operands, rows, warps):
    body = """let x = a[m +: BM, 0 +: BK];
        for j in 0..N by 32 {
            let s = x @ b[j +: 32, 0 +: BK].T;
            acc = acc * where(max(s, axis = 1, keep = true) > 30, -1.0, 1.0) + T(s) @ b[j +: 32, n +: BN];
        }"""
    source = product(body, options=f"with warps = {warps}, blocks_per_sm = 1")
    code = checked(source, f"-DBM={rows}", **operands)
    assert ISSUER in code.explanation and "in tensor memory times" in code.explanation


def test_what_tensor_memory_cannot_hold_goes_to_mma_sync(checked, operands):
    """Each of four blocks on an SM has 128 columns, and a sum of 64 rows takes as many as one of 128."""
    code = checked(product(options="with warps = 4, blocks_per_sm = 4"), "-DBM=64", "-DBN=136", "-DBK=32", **operands)
    assert "tcgen05" not in code.ptx and "not tcgen05: " in code.explanation


def test_integers_go_to_mma_sync(checked, operands):
    code = checked(product(), "-DT=i8", "-DS=i32", **{name: x.astype(np.int8) for name, x in operands.items()})
    assert "tcgen05" not in code.ptx and "only for dense products of floats" in code.explanation


def test_no_more_blocks_fit_an_sm_than_its_columns_serve(checked, operands):
    code = checked(product(options="with specialize = false"), "-DBN=200", "-DBK=16", **operands)
    columns, shared = (int(re.search(rf"launch .*{key} = (\d+)", code.ir)[1]) for key in ("columns", "shared_bytes"))
    assert columns == 256 and 228 * 1024 // (shared + 1024) == 2


def test_staged_ir_compiles_on(tilec):
    words = EXAMPLES / "attention.tile", "--arch=sm_100f", "--variant=fast"
    for stage in "pipeline", "schedule", "sync":
        tilec(*words, f"--emit-ir={stage}", "-o", "staged.tir")
        assert tilec("staged.tir", "--arch=sm_100f").stdout.count("tcgen05.mma") == 24


@pytest.mark.parametrize(
    "name",
    ["matmul", "batched_matmul", "gated_matmul", "matmul_fp8", "moe", "attention", "attention_fp8", "attention_varlen"],
)
def test_examples_have_an_issuer_and_do_not_spill(compiled, name):
    code = compiled(EXAMPLES / f"{name}.tile")
    assert ISSUER in code.explanation and "they stay resident" in code.explanation and code.spill_bytes == 0


def test_roles_of_64_rows_share_columns(tilec, compiled):
    path = EXAMPLES / "explicit" / "attention.tile"
    assert "mma.sync" not in compiled(path).ptx
    tilec("run", path, "--arch=sm_100f", "--device=sim", "--check", "B=1", "H=1", "HK=1", "M=150", "N=300", "scale=0.1")
