"""A whole mixture-of-experts layer, from the router's logits to the weighted sum, against Triton and PyTorch.

Each expert's gate and up weights are the halves of one tensor, so that the peers multiply by both at once.
"""

from functools import partial

import torch
from harness import Case, Contender, kernel_run, normal
from serving import tuned
from shapes import MOE_LAYERS, MOE_TOKENS
from torch.nn.functional import silu

TOLERANCE = 2**-5  # PyTorch rounds to bf16 seven times on the way


def random_layer(tokens, experts, hidden, inner):
    gate_up = normal(experts, 2 * inner, hidden, scale=hidden**-0.5)
    down = normal(experts, hidden, inner, scale=inner**-0.5)
    return normal(tokens, hidden), gate_up, down, torch.randn(tokens, experts, device="cuda")


def route(logits, top):
    best, ids = logits.topk(top, dim=1)
    return ids, best.softmax(1)


def activate(both):
    gates, ups = both.chunk(2, dim=1)
    return silu(gates) * ups


def reference(x, gate_up, down, logits, top):
    ids, weights = route(logits.double(), top)
    y = torch.zeros_like(x, dtype=torch.float64)
    for e in range(len(down)):
        tokens, places = (ids == e).nonzero(as_tuple=True)
        hidden = activate(x[tokens].double() @ gate_up[e].double().T)
        y[tokens] += weights[tokens, places, None] * (hidden @ down[e].double().T)
    return y


def pytorch_moe(x, gate_up, down, logits, y, top):
    """Nothing here reads a size back to the host, so a graph can capture it."""
    ids, weights = route(logits, top)
    experts, pair_of = ids.flatten().short().sort()
    every_expert = torch.arange(len(down), dtype=experts.dtype, device=x.device)
    ends = torch.searchsorted(experts, every_expert, right=True, out_int32=True)
    row_of = torch.empty_like(pair_of).scatter_(0, pair_of, torch.arange(len(pair_of), device=x.device))

    hidden = activate(torch._grouped_mm(x.index_select(0, pair_of // top), gate_up.mT, ends))
    results = torch._grouped_mm(hidden, down.mT, ends).index_select(0, row_of)
    torch.bmm(weights.to(x.dtype)[:, None], results.view(len(x), top, -1), out=y[:, None])
    return y


def triton_moe(*tensors, top):
    import triton_moe  # only on use: the import is slow

    return triton_moe.moe(*tensors, top)


def tilec_moe(words):
    run = kernel_run("moe", "y", words)
    return lambda x, gate_up, *rest: run(x, gate_up.unflatten(1, (2, -1)), *rest)


def moe_case(tokens, experts, top, hidden, inner):
    """The traffic counts the experts that even routing is expected to use."""
    used = experts * (1 - (1 - top / experts) ** tokens)
    height = next((rows for rows in (16, 32, 64) if rows >= 2 * tokens * top / experts), 128)
    return Case(
        source="moe.tile",
        kernel="moe",
        tilec=tilec_moe,
        inputs=partial(random_layer, tokens, experts, hidden, inner),
        output=lambda x, *_: torch.empty_like(x),
        output_name="y",
        reference=partial(reference, top=top),
        tolerance=TOLERANCE,
        by_row=True,
        work=6 * tokens * top * hidden * inner,
        unit="TFLOP/s",
        traffic=6 * used * hidden * inner + 4 * tokens * hidden,
        peers=[
            Contender("Triton", partial(triton_moe, top=top), compiles=True),
            Contender("PyTorch", partial(pytorch_moe, top=top)),
        ],
        words=[f"TOP={top}", *tuned("moe", BM=height, BH=256 if height == 128 else 128)],
    )


SUITES = {
    "moe": {
        f"{top} of {experts}, {tokens} tokens": partial(moe_case, tokens, experts, top, hidden, inner)
        for experts, top, hidden, inner in MOE_LAYERS
        for tokens in MOE_TOKENS
    },
}
