"""The products that serving runs: skinny, quantised and grouped. Shapes are M×N×K, and each result is a · bᵀ.

A suite takes its knobs from tuning/SUITE.tuning. Without that file, it takes the guesses below.
"""

from functools import cache, partial
from pathlib import Path

import torch
from gemm import gemm, operand, product
from harness import Case, Contender
from shapes import FP8_SIDES, GROUP, GROUPED, SWEEP, W4A16


def tuned(suite, **guesses):
    path = Path(__file__).with_name("tuning") / f"{suite}.tuning"
    return [f"--tuning={path}"] if path.exists() else [f"{knob}={value}" for knob, value in guesses.items()]


def product_case(m, n, k, **fields):
    defaults = {"tolerance": 2**-7, "work": 2 * m * n * k, "unit": "TFLOP/s", "output_name": "c"}
    return Case(output=lambda a, *_: a.new_empty(m, n, dtype=torch.bfloat16), **defaults | fields)


def sweep_case(m, n, k, width, splits):
    height, depth = (16, 128) if m <= 16 else (128, 64)
    case = gemm(m, n, k, words=tuned("gemm-sweep", BM=height, BN=width, BK=depth, SPLITS=splits), with_triton=False)
    case.source, case.kernel = "matmul_split_k.tile", "matmul_split_k"
    case.traffic = 2 * (m * k + n * k + m * n)
    return case


def fp8_operands(m, n, k):
    return [operand(rows, k, transposed=False).to(torch.float8_e4m3fn) for rows in (m, n)]


def random_scales(*shape):
    return 0.5 + torch.rand(shape, device="cuda")


def scaled_mm(a, b, a_scales, b_scales, c, fast=False):
    return torch._scaled_mm(a, b.T, a_scales, b_scales.t(), out_dtype=c.dtype, use_fast_accum=fast, out=c)


def fp8_case(m, n, k, fast=False):
    """Both sides move their sums into full f32 as they go; or, if `fast`, neither does, and both keep about 14 bits."""
    return product_case(
        m,
        n,
        k,
        source="matmul_fp8.tile",
        kernel="matmul_fp8",
        inputs=lambda: (*fp8_operands(m, n, k), random_scales(1), random_scales(1)),
        reference=lambda a, b, a_scale, b_scale: product(a, b) * a_scale * b_scale,
        tolerance=2**-5 if fast else 2**-7,
        peers=[Contender("_scaled_mm", partial(scaled_mm, fast=fast))],
        words=[f"FAST={str(fast).lower()}", *tuned("fp8", BN=256 if fast else 128)],
    )


def fp8_blocks_case(m, n, k):
    """cuBLAS wants a's scales with M contiguous, and b's with K contiguous."""

    def reference(a, b, a_scales, b_scales):
        b_scales = b_scales.repeat_interleave(GROUP, 0)
        return product(*(x.double() * s.repeat_interleave(GROUP, 1) for x, s in [(a, a_scales), (b, b_scales)]))

    groups = k // GROUP
    return product_case(
        m,
        n,
        k,
        source="matmul_fp8.tile",
        kernel="matmul_fp8_blocks",
        inputs=lambda: (*fp8_operands(m, n, k), random_scales(groups, m).T, random_scales(n // GROUP, groups)),
        reference=reference,
        peers=[Contender("_scaled_mm", scaled_mm)],
        words=tuned("fp8"),
    )


def dequantize(packed, scales):
    q = torch.stack([packed & 15, packed >> 4], dim=-1).view(*scales.shape, GROUP)
    return ((q.to(scales.dtype) - 8) * scales[:, :, None]).reshape(len(packed), -1)


def w4a16_case(m, n, k):
    """cuBLAS multiplies by the same weights, expanded beforehand. The traffic is that of the 4-bit ones."""

    def inputs():
        packed = torch.randint(256, (n, k // 2), dtype=torch.uint8, device="cuda")
        return operand(m, k, transposed=False), packed, random_scales(k // GROUP, n).bfloat16().T

    expanded = cache(dequantize)
    return product_case(
        m,
        n,
        k,
        source="matmul_w4a16.tile",
        kernel="matmul_w4a16",
        inputs=inputs,
        reference=lambda a, *weights: product(a, expanded(*weights)),
        traffic=n * k // 2 + 2 * (n * k // GROUP + m * k + m * n),
        peers=[Contender("cuBLAS bf16", lambda a, packed, scales, c: torch.mm(a, expanded(packed, scales).T, out=c))],
        words=tuned("w4a16"),
    )


def random_ends(groups, rows):
    """Each row draws its group, and the groups' popularity is uniformly random too. Every run draws the same."""
    seeded = torch.Generator().manual_seed(0)
    drawn = torch.multinomial(torch.rand(groups, generator=seeded), rows, replacement=True, generator=seeded)
    return drawn.bincount(minlength=groups).cumsum(0).to("cuda", torch.int32)


def grouped_case(groups, m, n, k):
    def inputs():
        b = operand(groups * n, k, transposed=False).view(groups, n, k)
        return operand(m, k, transposed=False), b, random_ends(groups, m)

    return product_case(
        m,
        n,
        k,
        source="grouped_matmul.tile",
        kernel="grouped_matmul",
        inputs=inputs,
        reference=lambda a, b, ends: torch.cat(list(map(product, a.tensor_split(ends[:-1].tolist()), b))),
        traffic=2 * (m * k + groups * n * k + m * n),
        peers=[Contender("_grouped_mm", lambda a, b, ends, _: torch._grouped_mm(a, b.mT, ends))],
        words=tuned("grouped"),
    )


FP8_CASES = {"per-tensor": fp8_case, "blocks": fp8_blocks_case, "fast sums": partial(fp8_case, fast=True)}

SUITES = {
    "gemm-sweep": {f"{m}x{n}x{k}": partial(sweep_case, m, n, k, *guess) for (m, n, k), guess in SWEEP.items()},
    "fp8": {f"{n}x{n}x{n} {name}": partial(case, n, n, n) for name, case in FP8_CASES.items() for n in FP8_SIDES},
    "grouped": {f"{groups} groups {m}x{n}x{k}": partial(grouped_case, groups, m, n, k) for groups, m, n, k in GROUPED},
    "w4a16": {f"{m}x{n}x{k}": partial(w4a16_case, m, n, k) for m, n, k in W4A16},
}
