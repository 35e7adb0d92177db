"""Loads run ahead wherever that is safe, and the estimate picks the plan."""

import json
import re

import numpy as np
import pytest

ROWS = """kernel k(inout x: f32[M, N]) {{ grid m in 0..M {{
    var top = f32(-inf);
    for n in 0..N by 2048 {{ top = maximum(top, max(load(x[m, n +: 2048], pad = -inf))); }}
    for n in 0..N by 2048 {{ x[m, n + {shift} +: 2048] = x[m, n +: 2048] - top; }}
}} }}"""


@pytest.mark.parametrize("shift", [0, 1024])
def test_rows_are_updated_in_place(device, shift):
    x = np.random.default_rng(0).integers(-900, -100, (7, 9000)).astype(np.float32)
    expected = x.copy()
    for n in range(0, 9000, 2048):
        tile = expected[:, n : n + 2048] - x.max(axis=1, keepdims=True)
        expected[:, n + shift : n + shift + 2048] = tile[:, : max(0, 9000 - n - shift)]
    assert (device.run(ROWS.format(shift=shift), {"x": x}, "x") == expected).all()


@pytest.mark.parametrize(("shift", "copies"), [(0, 2), (1024, 1)])
def test_a_producer_fetches_only_what_no_earlier_step_writes(compiled, shift, copies):
    producer = compiled(ROWS.format(shift=shift), "--emit-ir=sync").stdout.rpartition(" role ")[2]
    assert producer.count("copy %x") == copies


UPDATE = """kernel k(a: f16[M, K], b: f16[N, K], inout c: f32[M, N]) {{ grid m in 0..M by 128, n in 0..N by {0} {{
    var acc = zeros([128, {0}], f32);
    for k in 0..K by 64 {{ acc += a[m +: 128, k +: 64] @ b[n +: {0}, k +: 64].T; }}
    c[m +: 128, n +: {0}] += acc;
}} }}"""


@pytest.mark.parametrize(("columns", "way"), [(64, "copy %c"), (256, "prefetch %c")])
def test_the_last_loads_are_fetched_ahead(device, compiled, columns, way):
    assert way in compiled(UPDATE.format(columns), "--emit-ir=sync").stdout
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, (rows, 136)).astype(np.float16) for rows in (300, 264))
    c = random.integers(-9, 9, (300, 264)).astype(np.float32)
    assert (device.run(UPDATE.format(columns), {"a": a, "b": b, "c": c}, "c") == c + a @ b.T.astype(float)).all()


def test_a_plan_that_spills_gives_way(tilec, examples, ptxas):
    words = examples / "attention_backward.tile", "-DD=192", "--variant=fast"
    stats = json.loads(tilec(*words, "--stats=json").stdout)
    assert {entry["spill_bytes"] for entry in stats["variants"][0]["entries"]} == {0}
    assert "not the first plan: it would spill registers" in tilec(*words, "--explain").stdout


@pytest.mark.parametrize("stage", ["simplify", "tiling", "place", "pipeline", "layout", "schedule", "shared-alloc"])
def test_each_stage_is_that_of_the_plan_which_wins(tilec, examples, stage):
    words = examples / "attention_backward.tile", "-DD=192", "--variant=fast"
    tilec(*words, f"--emit-ir={stage}", "-o", "k.tir")
    launches = [re.findall(r"launch .*", tilec(*start, "--emit-ir=sync").stdout) for start in (words, ["k.tir"])]
    assert launches[0] == launches[1]


@pytest.mark.parametrize("causal", ["false", "true"])
def test_operands_are_not_read_early_where_registers_are_short(tilec, examples, ptxas, causal):
    words = examples / "attention_backward.tile", "-DD=64", f"-DCAUSAL={causal}", "--variant=fast", "--stats=json"
    assert {entry["spill_bytes"] for entry in json.loads(tilec(*words).stdout)["variants"][0]["entries"]} == {0}


TAKING_TURNS = """
kernel k(a: f16[16, 512], inout b: f16[2, 128, 512], out c: f32[16, 512]) {
    grid _ in 0..1 {
        let (keys, values) = (b[0, :, :], b[1, :, :]);
        let weights = f16(a[:, :] @ keys.T);
        b[1, 0, 0] = 7;
        c[:, :] = weights @ values;
    }
}
"""


def test_operands_that_do_not_fit_together_take_turns(device):
    random = np.random.default_rng(0)
    a, b = (random.integers(-1, 2, shape).astype(np.float16) for shape in [(16, 512), (2, 128, 512)])
    got = device.run(TAKING_TURNS, {"a": a, "b": b}, "c")
    assert (got == a @ b[0].T.astype(float) @ b[1]).all()


CHAINED = """kernel k(q: f16[64, {0}], k: f16[N, {0}], v: f16[N, {0}], out c: f32[64, {0}]) with blocks_per_sm = {2} {{
    grid _ in 0..1 {{
        let queries = q[:, :];
        var acc = zeros([64, {0}], f32);
        for n in 0..N by {1} {{ acc += f16(queries @ k[n +: {1}, :].T) @ v[n +: {1}, :]; }}
        c[:, :] = acc;
    }}
}}"""


@pytest.mark.parametrize("width, step, blocks", [(128, 128, 2), (256, 128, 1)])
def test_rings_of_one_slot_keep_the_producer(device, compiled, width, step, blocks):
    source = CHAINED.format(width, step, blocks)
    assert re.search(r"channel \{stages = 1\b.* role .* copy %v", compiled(source, "--emit-ir=sync").stdout, re.S)
    q, k, v = (np.random.default_rng(rows).integers(-1, 2, (rows, width)).astype("f2") for rows in (64, 400, 400))
    assert (device.run(source, {"q": q, "k": k, "v": v}, "c") == q.astype(float) @ k.T @ v).all()


TAIL = """kernel k(a: f16[128, K], b: f16[128, K], out c: f32[128, 128]) {{ grid _ in 0..1 {{
    var acc = zeros([128, 128], f32);
    for i in {}..cdiv(K, 64) {{ acc += a[:, i * 64 +: 64] @ b[:, i * 64 +: 64].T; }}
    c[:, :] = acc;
}} }}"""


@pytest.mark.parametrize("start, overlaps", [("K / 64", False), ("(K - 1) / 64", False), ("(K - 9) / 64", True)])
def test_a_loop_of_one_trip_is_not_pipelined(compiled, start, overlaps):
    assert ("stage = 1" in compiled(TAIL.format(start), "--emit-ir=sync").stdout) == overlaps


def test_an_operand_is_packed_before_the_wait_for_the_other(compiled):
    first_product = compiled(CHAINED.format(128, 128, 2)).stdout.partition("wgmma.commit_group")[2]
    assert first_product.partition("try_wait")[0].count("cvt.rn.f16x2.f32") == 32
