"""Products whose weights are block-scaled or sparse. cuBLAS multiplies by the same weights, expanded beforehand."""

from functools import cache, partial

import torch
from gemm import operand, product
from harness import Contender
from serving import product_case

E2M1 = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


def dequantize(w, scales):
    pairs = w.view(torch.uint8).int()
    values = torch.tensor(E2M1, dtype=torch.bfloat16, device="cuda")[torch.stack([pairs & 15, pairs >> 4], dim=-1)]
    return (values.view(*scales.shape, 32) * scales.bfloat16()[:, :, None]).view(len(w), -1)


def mxfp4_case(m, n, k):
    """The traffic is that of the 4-bit weights. Their scales are below 2, as those of weights below 8 are."""

    def inputs():
        w = torch.randint(256, (n, k // 2), dtype=torch.uint8, device="cuda")
        scales = torch.randint(118, 128, (n, k // 32), dtype=torch.uint8, device="cuda")
        return operand(m, k, transposed=False), w.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu)

    expanded = cache(dequantize)
    return product_case(
        m,
        n,
        k,
        source="matmul_mxfp4.tile",
        kernel="matmul_mxfp4",
        inputs=inputs,
        reference=lambda a, *weights: product(a, expanded(*weights)),
        traffic=n * k // 2 + n * k // 32 + 2 * (m * k + m * n),
        peers=[Contender("cuBLAS bf16", lambda a, w, scales, c: torch.mm(a, expanded(w, scales).T, out=c))],
        words=["--with=1:warps=16"],
    )


def decompress(kept, positions):
    places = positions.view(torch.int16).long()[:, :, None] >> torch.arange(0, 16, 2, device="cuda") & 3
    fours = kept.new_zeros(len(kept), kept.shape[1] // 2, 4)
    return fours.scatter_(2, places.view(len(kept), -1, 2), kept.view(len(kept), -1, 2)).view(len(kept), -1)


def sparse_case(m, n, k):
    """The work is that of the dense product. PyTorch's gives cᵀ, which suits it best."""

    def inputs():
        pairs = torch.tensor([0x4, 0x8, 0xC, 0x9, 0xD, 0xE], device="cuda")
        drawn = pairs[torch.randint(len(pairs), (n, k // 16, 4), device="cuda")]
        positions = (drawn << torch.arange(0, 16, 4, device="cuda")).sum(-1).to(torch.uint16)
        return operand(m, k, transposed=False), operand(n, k // 2, transposed=False), positions

    expanded = cache(decompress)
    semi_structured = cache(lambda *weights: torch.sparse.to_sparse_semi_structured(expanded(*weights)))
    return product_case(
        m,
        n,
        k,
        source="matmul_sparse.tile",
        kernel="matmul_sparse",
        inputs=inputs,
        reference=lambda a, *weights: product(a, expanded(*weights)),
        peers=[
            Contender("dense cuBLAS", lambda a, kept, at, c: torch.mm(a, expanded(kept, at).T, out=c)),
            Contender("PyTorch 2:4", lambda a, kept, at, _: torch.mm(semi_structured(kept, at), a.T).T),
        ],
        words=["BM=192", "BN=256"],
    )


SUITES = {
    "mxfp4": {f"{m}x28672x8192": partial(mxfp4_case, m, 28672, 8192) for m in (1, 16)},
    "sparse": {"8192x8192x8192": partial(sparse_case, 8192, 8192, 8192)},
}
