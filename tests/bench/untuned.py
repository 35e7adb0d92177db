"""The matmul, attention and softmax examples with no knobs given, on shapes that are not large and square."""

from functools import partial

import attention
import rows
import torch
from gemm import gemm
from harness import normal

TOLERANCES = {torch.bfloat16: 2**-7, torch.float32: 2**-14, torch.float64: 2**-40}


def matmul(m, n, k, dtype=torch.bfloat16):
    case = gemm(m, n, k, with_triton=False)
    case.inputs = lambda: (normal(m, k, dtype=dtype), normal(n, k, dtype=dtype))
    case.tolerance = TOLERANCES[dtype]
    return case


def attend(b, h, m, n, d, causal):
    """`m` queries and `n` keys."""
    case = attention.forward((b, h, m, d), causal)
    case.inputs = lambda: (normal(b, h, m, d), normal(b, h, n, d), normal(b, h, n, d), d**-0.5)
    case.work *= n / m
    case.peers = case.peers[:1]
    return case


def softmax(m, n):
    case = rows.softmax_case(m, n)
    case.peers = case.peers[:1]
    return case


PRODUCTS = [
    (1, 4096, 4096),
    (16, 4096, 14336),
    (128, 6144, 4096),
    (512, 4096, 4096),
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (3000, 3000, 3000),
    (4096, 50257, 768),
    (4095, 4095, 4095),
    (256, 256, 65536),
    (65536, 64, 4096),
    (16384, 4096, 128),
]
HEADS = [
    (4, 16, 4096, 4096, 72, False),
    (4, 16, 4096, 4096, 96, True),
    (2, 16, 4096, 4096, 256, True),
    (256, 12, 197, 197, 64, False),
    (8, 16, 4096, 77, 64, False),
    (1, 8, 512, 512, 128, True),
    (4, 32, 4096, 4096, 32, False),
]
ROWS = [(2097152, 64), (524288, 197), (262144, 512)]


def spell(shape):
    return "x".join(map(str, shape))


WIDE = {
    "matmul f32 4096x4096x4096": partial(matmul, 4096, 4096, 4096, dtype=torch.float32),
    "matmul f64 2048x2048x2048": partial(matmul, 2048, 2048, 2048, dtype=torch.float64),
}

SUITES = {
    "gemm-wide": WIDE,
    "untuned": {
        **{f"matmul {spell(shape)}": partial(matmul, *shape) for shape in PRODUCTS},
        **WIDE,
        **{f"attention {spell(s[:-1])} {'causal' if s[-1] else 'full'}": partial(attend, *s) for s in HEADS},
        **{f"softmax {spell(shape)}": partial(softmax, *shape) for shape in ROWS},
    },
}
