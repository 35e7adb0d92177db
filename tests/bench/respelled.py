"""The matmul and attention, rewritten in ways that mean the same, each against the kernel as first written."""

from dataclasses import replace
from functools import partial

from attention import forward
from gemm import gemm
from harness import KERNELS, Contender, kernel_run, on_first_use

A, B = "a[m +: BM, k +: BK]", "b[n +: BN, k +: BK]"
STEP = f"acc += {A} @ {B}.T;"
LAST = "acc = acc * shrink + T(p) @ v[b, h, n +: BN, :];"

# Each rewrite replaces pieces of the source, in order.
MATMUL = {
    "index tiles": {
        A: "a[m + arange(BM)[:, none], k + arange(BK)[none, :]]",
        B: "b[n + arange(BN)[:, none], k + arange(BK)[none, :]]",
    },
    "index rows": {A: "a[m + arange(BM), k +: BK]"},
    "mask on k": {A: f"load({A}, mask = (k + arange(BK))[none, :] < K)"},
    "mask on rows": {A: f"load({A}, mask = (m + arange(BM))[:, none] < M)"},
    "while": {"for k in 0..K by BK {": "var k = 0; while k < K {", STEP: STEP + " k += BK;"},
    "if in loop": {STEP: "if k != M + 1 { " + STEP + " }"},
    "scaled operand": {A: f"({A} * 2)", "T(acc)": "T(acc * 0.5)"},
    "96 rows": {"BM = 128": "BM = 96"},
}
ATTENTION = {
    "counter": {
        LAST: LAST + " steps += 1;",
        "var acc": "var steps = 0; var acc",
        "1 / total": "f32(steps > 0) / total",
    },
    "v loaded first": {
        LAST: "acc = acc * shrink + T(p) @ values;",
        "let key =": "let values = v[b, h, n +: BN, :]; let key =",
    },
    "if in loop": {"let key =": "if n != M + 1 { let key =", LAST: LAST + " }"},
    "state last": {
        "(top, total) = (new_top, new_total);": "",
        LAST: LAST + " (top, total) = (new_top, total * shrink + sum(p, axis = 1, keep = true));",
    },
}


def respelled(case, edits):
    source, run = str(KERNELS / f"respelled/{case.kernel}.tile"), partial(kernel_run, case.kernel, case.output_name)
    original = Contender("original", on_first_use(lambda: run([source])))
    return replace(case, source=source, words=[], tilec=partial(run, edits=edits), peers=[original])


def matmul(edits, shape=(4096, 4096, 4096)):
    return respelled(gemm(*shape), edits)


def attention(edits, shape=(4, 16, 4096, 128)):
    return respelled(forward(shape, causal=False), edits)


SUITES = {
    "respelled": {f"matmul: {name}": partial(matmul, edits) for name, edits in MATMUL.items()}
    | {f"attention: {name}": partial(attention, edits) for name, edits in ATTENTION.items()}
}
