"""Attention in bf16 against PyTorch's cuDNN and FlashAttention-2 back ends. Shapes are batch×heads×length×size.

A causal case counts half the operations of a full one, and the backward pass 2.5 times those of the forward pass.
"""

from dataclasses import replace
from functools import cache, partial

import torch
from harness import Case, Contender, kernel_run, normal, on_first_use
from support.project import EXAMPLES
from torch.nn.attention import SDPBackend, sdpa_kernel

BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FA2": SDPBackend.FLASH_ATTENTION}

# Rounding the weights to bf16 errs by about 2⁻⁹ of a row's size, and the worst of 10⁸ elements by six times that.
TOLERANCE = 2**-6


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


def knobs(shape, causal):
    return [f"D={shape[-1]}", f"CAUSAL={str(causal).lower()}"]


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
        words=knobs(shape, causal),
    )


def forward_fp8(shape, causal):
    """The peers take the same numbers in bf16."""
    case = forward(shape, causal, "attention_fp8.tile")

    def inputs():
        *wide, scale = random_qkv(shape)
        narrow = [x.to(torch.float8_e4m3fn) for x in wide]
        return *(x.bfloat16() for x in narrow), scale, *narrow

    def tilec(words):
        run = kernel_run("attention_fp8", "o", words)
        return lambda _q, _k, _v, scale, q, k, v, o: run(q, k, v, scale, 1.0, o)

    return replace(
        case,
        kernel="attention_fp8",
        inputs=inputs,
        tilec=tilec,
        reference=lambda *inputs: case.reference(*inputs[:4]),
        tolerance=16 * TOLERANCE,  # the weights have four bits fewer
        peers=case.peers[:1],
    )


def backward_inputs(shape, causal):
    """Every contender starts from the same o and lse, so that the reference need not allow for how those were made."""
    q, k, v, scale = random_qkv(shape)
    (lse,) = by_heads(lambda q, k: [scores(q, k, scale, causal).logsumexp(-1)], q, k)
    return q, k, v, scale, forward_reference(q, k, v, scale, causal).bfloat16(), lse.float(), normal(*shape)


def backward_reference(q, k, v, scale, o, _, do, causal):
    def gradients(q, k, v, o, do):
        p = scores(q, k, scale, causal).softmax(-1)
        ds = (do @ v.mT).sub_((do * o).sum(-1, keepdim=True)).mul_(p)
        return scale * (ds @ k), scale * (ds.mT @ q), p.mT @ do

    return by_heads(gradients, q, k, v, o, do)


def backward_peers(shape, causal):
    """The operators behind autograd, which would run them outside the graph's stream.

    Each also wants some things that its forward operator returns, and that depend only on the shape.
    """
    aten = torch.ops.aten

    @cache
    def saved(operator, *options):
        return operator(*random_qkv(shape)[:3], *options)

    def cudnn(q, k, v, scale, o, lse, do, *_):
        _, like, *lengths, seed, offset, _ = saved(aten._scaled_dot_product_cudnn_attention, None, True)
        return aten._scaled_dot_product_cudnn_attention_backward(
            do, q, k, v, o, lse.view_as(like), seed, offset, None, *lengths, 0.0, causal, scale=scale
        )

    def flash(q, k, v, scale, o, lse, do, *_):
        _, _, *lengths, seed, offset, _ = saved(aten._scaled_dot_product_flash_attention)
        return aten._scaled_dot_product_flash_attention_backward(
            do, q, k, v, o, lse, *lengths, 0.0, causal, seed, offset, scale=scale
        )

    return [Contender("cuDNN", cudnn), Contender("FA2", flash)]


def backward(shape, causal):
    """PyTorch copies some of FlashAttention-2's arguments into another layout, and its time includes that."""
    return Case(
        source="attention_backward.tile",
        kernel="attention_backward",
        inputs=partial(backward_inputs, shape, causal),
        output=lambda q, k, v, *_: tuple(map(torch.empty_like, (q, k, v))),
        output_name="dq dk dv",
        reference=partial(backward_reference, causal=causal),
        tolerance=2 * TOLERANCE,  # both p and ds may be rounded
        by_row=True,
        work=2.5 * operations(shape, causal),
        unit="TFLOP/s",
        peers=backward_peers(shape, causal),
        words=knobs(shape, causal),
    )


def plain_forward(shape, causal):
    """The `run` of attention.tile, as a peer for its variants."""
    return on_first_use(lambda: kernel_run("attention", "o", ["attention.tile", *knobs(shape, causal)]))


def varlen(shape, causal):
    """Sequences of one length, so that the plain kernel can work on the same memory."""
    b, h, n, d = shape
    plain = plain_forward(shape, causal)

    def inputs():
        starts = torch.arange(0, (b + 1) * n, n, dtype=torch.int32, device="cuda")
        q, k, v, scale = random_qkv((b * n, h, d))
        return q, k, v, starts, starts, n, scale

    def unpack(*tensors):
        return [x.view(b, n, h, d).transpose(1, 2) for x in tensors]

    def run_plain(q, k, v, _q_starts, _k_starts, _longest, scale, o):
        plain(*unpack(q, k, v), scale, *unpack(o))
        return o

    def reference(q, k, v, *rest):
        return forward_reference(*unpack(q, k, v), rest[-1], causal).transpose(1, 2).flatten(0, 1)

    return replace(
        forward(shape, causal, "attention_varlen.tile"),
        kernel="attention_varlen",
        inputs=inputs,
        reference=reference,
        peers=[Contender("plain tilec", run_plain)],
    )


def window_reference(q, k, v, scale, window, cap):
    def attend(q, k, v):
        s = scores(q, k, scale / cap, causal=False).tanh_().mul_(cap)
        seen = torch.ones_like(s[0], dtype=torch.bool).tril_().triu_(1 - window)
        return [s.masked_fill_(~seen, -torch.inf).softmax(-1) @ v]

    return by_heads(attend, q, k, v)[0]


def windowed(shape, window, cap=50.0):
    """Against the plain causal kernel, with its time scaled to the same number of scores."""
    case, plain = forward(shape, True, "attention_window.tile"), plain_forward(shape, True)
    share = 1 - (1 - window / shape[2]) ** 2
    peer = Contender(
        "plain tilec",
        lambda *tensors: plain(*tensors[:4], tensors[-1]),
        scale=share,
        reference=lambda *inputs: case.reference(*inputs[:4]),
    )
    return replace(
        case,
        kernel="attention_window",
        inputs=lambda: (*random_qkv(shape), window, cap),
        reference=window_reference,
        work=share * case.work,
        peers=[peer],
        words=[],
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
    "attention-fp8": cases(forward_fp8, SHAPES[:2]),
    "attention-backward": cases(backward, SHAPES[:1]),
    "attention-variants": cases(varlen, [SHAPES[0], SHAPES[2]]),
    "attention-window": {"4x16x4096x128 window 1024": partial(windowed, SHAPES[0], 1024)},
}
