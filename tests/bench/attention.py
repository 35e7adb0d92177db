"""Attention in bf16 against PyTorch's cuDNN and FlashAttention-2 back ends. Shapes are batch×heads×length×size.

A causal case counts half the operations of a full one, and the backward pass 2.5 times those of the forward pass.
"""

from functools import partial

import torch
from harness import Case, Contender
from support.project import EXAMPLES
from torch.nn.attention import SDPBackend, sdpa_kernel

BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FA2": SDPBackend.FLASH_ATTENTION}

# Rounding the weights to bf16 errs by about 2⁻⁹ of a row's size, and the worst of 10⁸ elements by six times that.
TOLERANCE = 2**-6


def normal(*shape):
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def random_qkv(shape):
    return normal(*shape), normal(*shape), normal(*shape), shape[-1] ** -0.5


def scores(q, k, scale, causal):
    s = (q * scale) @ k.mT
    return s.masked_fill_(torch.ones_like(s[0], dtype=torch.bool).triu_(1), -torch.inf) if causal else s


def by_heads(function, *tensors):
    """Applies `function` in float64 to as many heads at a time as have 2 GiB of scores, and joins its results."""
    q, k = tensors[:2]
    count = max(1, 2**28 // (q.shape[2] * k.shape[2]))
    parts = zip(*(x.flatten(0, 1).split(count) for x in tensors), strict=True)
    results = [function(*(x.double() for x in part)) for part in parts]
    return tuple(torch.cat(pieces).unflatten(0, q.shape[:2]) for pieces in zip(*results, strict=True))


def forward_reference(q, k, v, scale, causal=False):
    return by_heads(lambda q, k, v: [scores(q, k, scale, causal).softmax(-1) @ v], q, k, v)[0]


def sdpa(backend, q, k, v, scale, *_, **options):
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=scale, **options)


def triton_attention(*tensors, causal):
    import triton_attention  # only on use: the import is slow

    return triton_attention.attention(*tensors, causal)


def operations(shape, causal):
    b, h, n, d = shape
    return 4 * b * h * n * n * d / (2 if causal else 1)


def forward(shape, causal, source="attention.tile"):
    peers = [Contender(name, partial(sdpa, backend, is_causal=causal)) for name, backend in BACKENDS.items()]
    return Case(
        source=source,
        kernel="attention",
        inputs=partial(random_qkv, shape),
        output=lambda q, *_: torch.empty_like(q),
        output_name="o",
        reference=partial(forward_reference, causal=causal),
        tolerance=TOLERANCE,
        by_row=True,
        work=operations(shape, causal),
        unit="TFLOP/s",
        peers=[*peers, Contender("Triton", partial(triton_attention, causal=causal), compiles=True)],
        words=[f"D={shape[-1]}", f"CAUSAL={str(causal).lower()}"],
    )


def cases(make, shapes, **options):
    return {
        "x".join(map(str, shape)) + (" causal" if causal else " full"): partial(make, shape, causal, **options)
        for shape in shapes
        for causal in (False, True)
    }


SHAPES = [(4, 16, 4096, 128), (1, 16, 16384, 128), (16, 16, 1024, 128), (4, 32, 4096, 64)]

SUITES = {
    "attention": cases(forward, SHAPES),
    "attention-explicit": cases(forward, SHAPES, source=str(EXAMPLES / "explicit/attention.tile")),
}
