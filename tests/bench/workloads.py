"""Kernels as users write them, untuned, against a library or else against the card's limit.

The sources in kernels/workloads were written without regard to what the compiler does well. They must stay as they are.
"""

from functools import partial

import torch
import torch.nn.functional as F
from attention import TOLERANCE, forward_reference
from attention_decode import shuffled_table, unpage
from builds import load_kernel
from ceilings import memory_ceiling, product_ceiling
from gemm import product
from harness import KERNELS, Case, Contender, kernel_run, normal

F32 = torch.float32
CEILING_SIDE = 4096
SCAN_CHECKED = 200  # steps, which span several chunks; the reference is too slow for them all


def workload(file, kernel, **fields):
    defaults = {"output_name": "c", "tolerance": 2**-7, "unit": "TFLOP/s"}
    return Case(source=str(KERNELS / f"workloads/{file}.tile"), kernel=kernel, **defaults | fields)


def bound_by_memory(traffic):
    return {"work": traffic, "unit": "TB/s", "peers": [memory_ceiling(traffic)]}


def paged_decode(batch=32, length=8192, splits=4):
    heads, key_heads, size, page = 32, 8, 128, 16

    def inputs():
        table, lengths = shuffled_table(batch, length, page)
        k, v = (normal(table.numel(), key_heads, page, size).to(torch.float8_e4m3fn) for _ in "kv")
        return normal(batch, heads, size), k, v, table, lengths, size**-0.5

    def tilec(words):
        partials, merge = load_kernel("paged_decode", words), kernel_run("merge", "o", words)
        return lambda *tensors: merge(*partials(*tensors[:-1], S=splits), tensors[-1])

    def reference(q, k, v, table, _lengths, scale):
        k, v = (unpage(x.bfloat16().transpose(1, 2), table).transpose(1, 2) for x in (k, v))
        return forward_reference(q.view(batch, key_heads, -1, size), k, v, scale).view(q.shape)

    return workload(
        "paged_decode",
        "paged_decode",
        tilec=tilec,
        inputs=inputs,
        output=lambda q, *_: torch.empty_like(q),
        reference=reference,
        tolerance=TOLERANCE,
        by_row=True,
        **bound_by_memory(2 * batch * key_heads * length * size),
    )


def mla_decode(batch=128, heads=128, length=4096):
    latent, width, page = 512, 576, 64

    def inputs():
        table, lengths = shuffled_table(batch, length, page)
        return normal(batch, heads, width), normal(table.numel(), page, width), table, lengths, width**-0.5

    def reference(q, pages, table, _lengths, scale):
        rows = unpage(pages, table)[:, None]
        return forward_reference(q[:, None], rows, rows[..., :latent], scale).transpose(1, 2)

    operations = 2 * batch * heads * length * (width + latent)
    return workload(
        "mla_decode",
        "mla_decode",
        inputs=inputs,
        output=lambda q, *_: q.new_empty(batch, heads, 1, latent, dtype=F32),
        output_name="po",
        reference=reference,
        tolerance=TOLERANCE,
        by_row=True,
        work=operations,
        peers=[product_ceiling(operations, CEILING_SIDE)],
    )


def scan_reference(x, dt, dt_bias, a, skip, b, c, state):
    """The recurrence, one step at a time."""
    x, state, ys = x[:, :SCAN_CHECKED].double(), state.double(), []
    for t in range(x.shape[1]):
        step = F.softplus(dt[:, t].double() + dt_bias)[..., None]
        into, out_of = (m[:, t].double().repeat_interleave(x.shape[2] // m.shape[2], 1) for m in (b, c))
        state = state * (step * a[:, None]).exp()[..., None] + into[..., None] * (x[:, t] * step)[:, :, None]
        ys.append((out_of[..., None] * state).sum(2) + x[:, t] * skip[:, None])
    return torch.stack(ys, dim=1)


def mamba2(batch=8, length=4096, heads=64, groups=8):
    size, states = 64, 128

    def inputs():
        x, dt = normal(batch, length, heads, size), normal(batch, length, heads)
        dt_bias, a, skip = (normal(heads, dtype=F32) for _ in range(3))
        b, c = (normal(batch, length, groups, states, scale=0.3) for _ in "bc")
        return x, dt, dt_bias - 3, -a.abs(), skip, b, c, x.new_zeros(batch, heads, states, size, dtype=F32)

    def tilec(words):
        scan = load_kernel("chunk_scan", words)
        return lambda *tensors: scan(*tensors[:-2], tensors[-2].zero_(), y=tensors[-1])[:, :SCAN_CHECKED]

    return workload(
        "mamba2",
        "chunk_scan",
        tilec=tilec,
        inputs=inputs,
        output=lambda x, *_: torch.empty_like(x),
        reference=scan_reference,
        tolerance=TOLERANCE,
        by_row=True,
        **bound_by_memory(4 * batch * length * (heads * size + groups * states) + 8 * batch * heads * states * size),
    )


def w4a16(m=16, n=28672, k=8192):
    group = 128

    def inputs():
        integers = partial(torch.randint, dtype=torch.uint8, device="cuda")
        scales = normal(n, k // group, dtype=torch.float16, scale=0.01)
        return normal(m, k, dtype=torch.float16), integers(256, (n, k // 2)), scales, integers(16, scales.shape)

    def reference(a, packed, scales, zeros):
        levels = torch.stack([packed & 15, packed >> 4], dim=2).view(n, -1, group).half()
        return product(a, ((levels - zeros[..., None]) * scales[..., None]).view(n, k))

    return workload(
        "w4a16",
        "w4a16",
        inputs=inputs,
        output=lambda a, *_: a.new_empty(m, n),
        reference=reference,
        **bound_by_memory(n * k // 2 + 3 * n * k // group),
    )


def gemm_gelu(m=16384, n=3072, k=768):
    """cuBLAS's GELU is the form with tanh, which lies within the tolerance of the exact one."""
    return workload(
        "gemm_gelu",
        "gemm_bias_act",
        inputs=lambda: (normal(m, k), normal(n, k, scale=0.04), normal(n)),
        output=lambda a, *_: a.new_empty(m, n),
        reference=lambda a, w, bias: F.gelu(product(a, w) + bias),
        work=2 * m * n * k,
        peers=[Contender("cuBLAS", lambda a, w, bias, _: torch._addmm_activation(bias, a, w.T, use_gelu=True))],
    )


def conv3x3(stride, batch=64, side=64, channels=256):
    out_side = -(-side // stride)

    def cudnn(x, w, _):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            return F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), stride=stride, padding=1).permute(0, 2, 3, 1)

    def reference(x, w):
        padded = F.pad(x, (0, 0, 1, 1, 1, 1))
        taps = [(r, s) for r in range(3) for s in range(3)]
        return sum(product(padded[:, r : r + side : stride, s : s + side : stride], w[:, r, s]) for r, s in taps)

    return workload(
        "conv3x3",
        "conv3x3",
        inputs=lambda: (normal(batch, side, side, channels), normal(channels, 3, 3, channels, scale=0.02)),
        output=lambda x, _: x.new_empty(batch, out_side, out_side, channels),
        output_name="y",
        reference=reference,
        work=18 * batch * out_side**2 * channels**2,
        peers=[Contender("cuDNN", cudnn)],
        words=[f"S={stride}"],
    )


def softmax(m=4096, n=32768):
    return workload(
        "softmax",
        "softmax_rows",
        inputs=lambda: (normal(m, n),),
        output=torch.empty_like,
        output_name="y",
        reference=lambda x: x.double().softmax(1),
        **bound_by_memory(4 * m * n),
    )


def rope(interleaved, tokens=32768):
    heads, key_heads, size, positions = 32, 8, 128, 4096

    def inputs():
        angles, at = normal(positions, size // 2, dtype=F32), torch.randint(positions, (tokens,), device="cuda")
        table = torch.stack([angles.cos(), angles.sin()], dim=1)
        return normal(tokens, heads, size), normal(tokens, key_heads, size), at, table

    def rotate(x, cos, sin):
        a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, dim=-1)
        return torch.stack([a * cos - b * sin, b * cos + a * sin], dim=-1 if interleaved else -2).view(x.shape)

    return workload(
        "rope",
        "rope",
        inputs=inputs,
        output=lambda *_: (),
        output_name="",
        updated=[0, 1],
        reference=lambda q, k, at, table: [rotate(x.double(), *table[at].chunk(2, dim=1)) for x in (q, k)],
        words=[f"INTERLEAVED={str(interleaved).lower()}"],
        **bound_by_memory(4 * tokens * (heads + key_heads) * size),
    )


def cross_entropy(m=4096, n=128256):
    """The gradient replaces the logits."""

    def reference(logits, labels, *_):
        gradient = logits.double().softmax(1)
        at = torch.arange(m, device=labels.device), labels
        loss = -gradient[at].log()
        gradient[at] -= 1
        return loss, gradient

    return workload(
        "cross_entropy",
        "cross_entropy",
        inputs=lambda: (normal(m, n), torch.randint(n, (m,), device="cuda"), -100, torch.ones(1, device="cuda")),
        output=lambda logits, *_: logits.new_empty(m, dtype=F32),
        output_name="loss",
        updated=[0],
        reference=reference,
        **bound_by_memory(4 * m * n),
    )


def layernorm_backward(m=32768, n=4096, parts=264):
    def inputs():
        x = normal(m, n)
        return normal(m, n), x, normal(n), x.float().mean(1), x.float().var(1, correction=0).rsqrt()

    def tilec(words):
        rows, total = load_kernel("layernorm_bwd", words), load_kernel("layernorm_bwd_sum", words)

        def run(dy, x, w, mean, rstd, dx, dw, db):
            return dx, *total(rows(dy, x, w, mean, rstd, dx=dx, P=parts)[1], dw=dw, db=db)

        return run

    def reference(dy, x, w, mean, rstd):
        dy, normalised = dy.double(), (x.double() - mean[:, None]) * rstd[:, None]
        scaled = dy * w
        along = normalised * (normalised * scaled).mean(1, keepdim=True) + scaled.mean(1, keepdim=True)
        return (scaled - along) * rstd[:, None], (dy * normalised).sum(0), dy.sum(0)

    return workload(
        "layernorm_bwd",
        "layernorm_bwd",
        tilec=tilec,
        inputs=inputs,
        output=lambda _dy, x, w, *_: tuple(map(torch.empty_like, (x, w, w))),
        reference=reference,
        **bound_by_memory(6 * m * n),
    )


def expert_gemm(tokens=4096, experts=128, n=768, k=2048):
    """Each expert has the same number of rows, gathered from anywhere. At this size the two ceilings about meet."""
    top, height = 8, 128
    pairs = tokens * top

    def inputs():
        slots = torch.randperm(pairs, dtype=torch.int32, device="cuda").view(-1, height)
        owners = torch.arange(len(slots), dtype=torch.int32, device="cuda") * experts // len(slots)
        return normal(tokens, k), normal(experts, 2, n, k, scale=0.02), slots, owners

    def reference(a, w, slots, _owners):
        c = a.new_empty(pairs, n, dtype=torch.float64)
        for rows, (gate, up) in zip(slots.long().view(experts, -1), w, strict=True):
            c[rows] = F.silu(product(a[rows // top], gate)) * product(a[rows // top], up)
        return c

    operations, traffic = 4 * pairs * n * k, 2 * (tokens * k + 2 * experts * n * k + pairs * n)
    return workload(
        "expert_gemm",
        "expert_gemm",
        inputs=inputs,
        output=lambda a, *_: a.new_empty(pairs, n),
        reference=reference,
        work=operations,
        traffic=traffic,
        peers=[product_ceiling(operations, CEILING_SIDE), memory_ceiling(traffic)],
    )


SUITES = {
    "workloads": {
        "paged_decode fp8 cache": paged_decode,
        "mla_decode 128 heads": mla_decode,
        "mamba2 chunk scan": mamba2,
        "w4a16 M=16": w4a16,
        "gemm+bias+gelu": gemm_gelu,
        "conv3x3": partial(conv3x3, 1),
        "conv3x3 stride 2": partial(conv3x3, 2),
        "softmax two-pass": softmax,
        "rope halves": partial(rope, False),
        "rope interleaved": partial(rope, True),
        "cross_entropy in place": cross_entropy,
        "layernorm_bwd": layernorm_backward,
        "expert_gemm gathered": expert_gemm,
    }
}
