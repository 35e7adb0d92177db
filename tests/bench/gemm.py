"""Matrix products in bf16 against cuBLAS. Shapes are M×N×K, and the result is a · bᵀ however those are stored."""

from functools import partial

import torch
from harness import Case, Contender


def operand(rows, k, transposed):
    """A [rows, k] tensor, which is a view of a [k, rows] one if `transposed`."""
    x = torch.randn((k, rows) if transposed else (rows, k), dtype=torch.bfloat16, device="cuda")
    return x.T if transposed else x


def product(a, b, *_):
    return a.double() @ b.double().T


def triton_matmul(*tensors):
    import triton_peers  # only on use: the import is slow

    return triton_peers.matmul(*tensors)


def gemm(m, n, k, transposed="", words=(), with_triton=True):
    cublas = Contender("cuBLAS", lambda a, b, *rest: torch.mm(a, b.T, out=rest[-1]))
    return Case(
        source="matmul.tile",
        kernel="matmul",
        inputs=lambda: (operand(m, k, "a" in transposed), operand(n, k, "b" in transposed)),
        output=lambda a, *_: a.new_empty(m, n),
        output_name="c",
        reference=product,
        tolerance=2**-7,
        work=2 * m * n * k,
        unit="TFLOP/s",
        peers=[cublas, Contender("Triton", triton_matmul, compiles=True)] if with_triton else [cublas],
        words=list(words),
    )


def gemm_bias_relu(m, n, k):
    """cuBLAS computes the bare product, so the ratio shows what the epilogue costs."""
    case = gemm(m, n, k)
    operands = case.inputs
    case.source, case.kernel = "matmul_bias_relu.tile", "matmul_bias_relu"
    case.inputs = lambda: (*operands(), k**0.5 * torch.randn(n, dtype=torch.bfloat16, device="cuda"))
    case.reference = lambda a, b, bias: (product(a, b) + bias.double()).relu()
    case.peers[0].reference = product
    return case


SQUARE = 4096, 4096, 4096

SUITES = {
    "gemm": {
        f"{m}x{n}x{k}": partial(gemm, m, n, k)
        for m, n, k in [SQUARE, (8192, 8192, 8192), (4096, 4096, 14336), (8192, 28672, 8192)]
    },
    "gemm-variants": {
        "4000x4104x4072": partial(gemm, 4000, 4104, 4072),
        "4096x4096x4096 b[K,N]": partial(gemm, *SQUARE, transposed="b"),
        "4096x4096x4096 a[K,M]": partial(gemm, *SQUARE, transposed="a"),
        "4096x4096x4096 bias+relu": partial(gemm_bias_relu, *SQUARE),
    },
    "gemm-sm80": {"4096x4096x4096": partial(gemm, *SQUARE, words=["--arch=sm_80"], with_triton=False)},
}
