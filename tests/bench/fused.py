"""A product or attention with a little more work, written plainly and untuned, against the library's kernel.

cuBLAS has no SwiGLU and PyTorch cannot ask cuDNN for ALiBi, so there the peer leaves that work out.
"""

from dataclasses import replace
from functools import partial

import torch
from attention import BACKENDS, forward, random_qkv, scores, sdpa
from gemm import gemm, product
from harness import KERNELS, Contender, normal
from torch.nn.functional import silu


def swiglu(m=4096, n=4096, k=4096):
    cublas = Contender(
        "cuBLAS",
        lambda a, w, both: torch.mm(a, w.flatten(0, 1).T, out=both),
        reference=lambda a, w: product(a, w.flatten(0, 1)),
        output=lambda a, _: a.new_empty(m, 2 * n),
    )
    return replace(
        gemm(m, n, k),
        source=str(KERNELS / "fused/swiglu.tile"),
        kernel="swiglu",
        inputs=lambda: (normal(m, k), normal(2, n, k, scale=k**-0.5)),
        reference=lambda a, w: silu(product(a, w[0])) * product(a, w[1]),
        work=4 * m * n * k,
        peers=[cublas],
    )


def accumulate(m=4096, n=4096, k=4096):
    return replace(
        gemm(m, n, k),
        source=str(KERNELS / "fused/accumulate.tile"),
        kernel="accumulate",
        inputs=lambda: (normal(m, k), normal(n, k), normal(m, n, scale=k**0.5)),
        output=lambda *_: (),
        output_name="",
        updated=[2],
        reference=lambda a, b, c: c + product(a, b),
        peers=[Contender("cuBLAS", lambda a, b, c: c.addmm_(a, b.T))],
    )


def biased_reference(q, k, v, scale, bias_of, causal):
    def head(h):
        queries, keys, values = (x[:, h].double() for x in (q, k, v))
        return (scores(queries, keys, scale, causal) + bias_of(h)).softmax(-1) @ values

    return torch.stack([head(h) for h in range(q.shape[1])], dim=1)


def alibi(shape=(4, 16, 4096, 128)):
    case, (_, heads, length, _) = forward(shape, causal=True), shape

    def reference(q, k, v, scale, slopes):
        position = torch.arange(length, dtype=torch.float64, device=q.device)
        return biased_reference(q, k, v, scale, lambda h: slopes[h] * (position - position[:, None]), causal=True)

    return replace(
        case,
        source=str(KERNELS / "fused/attention.tile"),
        kernel="alibi",
        inputs=lambda: (*random_qkv(shape), 2 ** (-8 / heads * torch.arange(1, heads + 1, device="cuda"))),
        reference=reference,
        peers=[replace(case.peers[0], reference=lambda *inputs: case.reference(*inputs[:4]))],
        words=[],
    )


def biased(shape=(4, 16, 4096, 128)):
    _, heads, length, _ = shape
    cudnn = partial(sdpa, BACKENDS["cuDNN"])
    return replace(
        forward(shape, causal=False),
        source=str(KERNELS / "fused/attention.tile"),
        kernel="biased",
        inputs=lambda: (*random_qkv(shape), normal(heads, length, length)),
        reference=lambda q, k, v, scale, bias: biased_reference(q, k, v, scale, lambda h: bias[h], causal=False),
        peers=[Contender("cuDNN", lambda q, k, v, scale, bias, _: cudnn(q, k, v, scale, attn_mask=bias[None]))],
        words=[],
    )


SUITES = {
    "fused": {
        "swiglu 4096x4096x4096": swiglu,
        "c += a @ b 4096x4096x4096": accumulate,
        "alibi 4x16x4096x128 causal": alibi,
        "bias 4x16x4096x128 full": biased,
    }
}
