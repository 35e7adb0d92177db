"""The Triton kernels to compare with, each in a fixed configuration that suits Hopper."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

BM, BN, BK = 128, 256, 64


@triton.jit
def load_operand(source, row, k, TRANSPOSED: tl.constexpr):
    if TRANSPOSED:  # noqa: SIM108 (Triton folds a statement)
        tile = source.load([k, row]).T
    else:
        tile = source.load([row, k])
    return tile


@triton.jit
def matmul_kernel(
    a,
    b,
    bias,
    c,
    M,
    N,
    K,
    A_TRANSPOSED: tl.constexpr,
    B_TRANSPOSED: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCKS: tl.constexpr,
):
    """Persistent, with TMA copies, tiles in grouped order, and one pipeline that runs across them."""
    rows, columns = tl.cdiv(M, BM), tl.cdiv(N, BN)
    stored = tl.program_id(0) - BLOCKS  # the epilogue counts tiles itself, so it does not hold the next loads back
    for tile in tl.range(tl.program_id(0), rows * columns, BLOCKS, flatten=True):
        row, column = grouped(tile, rows, columns, GROUP)
        acc = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            x = load_operand(a, row * BM, step * BK, A_TRANSPOSED)
            y = load_operand(b, column * BN, step * BK, B_TRANSPOSED)
            acc = tl.dot(x, y.T, acc)

        stored += BLOCKS
        out_row, out_column = grouped(stored, rows, columns, GROUP)
        if bias is not None:
            n = out_column * BN + tl.arange(0, BN)
            acc = tl.maximum(acc + tl.load(bias + n, mask=n < N, other=0).to(tl.float32)[None, :], 0.0)
        # Storing a half at a time leaves shared memory for a fourth stage.
        left, right = tl.split(tl.permute(tl.reshape(acc, (BM, 2, BN // 2)), (0, 2, 1)))
        c.store([out_row * BM, out_column * BN], left.to(tl.bfloat16))
        c.store([out_row * BM, out_column * BN + BN // 2], right.to(tl.bfloat16))


@triton.jit
def grouped(tile, rows, columns, GROUP: tl.constexpr):
    first = tile // (GROUP * columns) * GROUP
    height = tl.minimum(rows - first, GROUP)
    within = tile % (GROUP * columns)
    return first + within % height, within // height


def describe_operand(x, rows):
    if x.is_contiguous():
        return TensorDescriptor.from_tensor(x, [rows, BK])
    return TensorDescriptor.from_tensor(x.T, [BK, rows])


def matmul(a, b, *rest):
    """c = a · bᵀ, given (a, b, c); or relu(a · bᵀ + bias), given (a, b, bias, c)."""
    bias, c = rest if len(rest) == 2 else (None, *rest)
    blocks = torch.cuda.get_device_properties(0).multi_processor_count
    matmul_kernel[(blocks,)](
        describe_operand(a, BM),
        describe_operand(b, BN),
        bias,
        TensorDescriptor.from_tensor(c, [BM, BN // 2]),
        *c.shape,
        a.shape[1],
        A_TRANSPOSED=not a.is_contiguous(),
        B_TRANSPOSED=not b.is_contiguous(),
        BM=BM,
        BN=BN,
        BK=BK,
        GROUP=8,
        BLOCKS=blocks,
        num_warps=8,
        num_stages=4,
    )
    return c
