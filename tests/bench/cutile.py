"""cuTile kernels through tilec, against the code that NVIDIA's tileiras makes of them. Needs cuda-tile[tileiras].

Both get the same kernel, tile sizes and hints: those with which tileiras's code was fastest on an H200.
"""

from functools import partial

import attention
import torch
from harness import KERNELS, Case, Contender, normal
from support.project import import_tilec
from support.worker import load
from torch.nn import functional

SM_COUNT = 132


def cdiv(a, b):
    return -(-a // b)


def through_tilec(flags):
    import_tilec()
    from tilec.cutile._launcher import Launcher

    launcher = Launcher()
    launcher.configure(tuple(flags), False, None)
    return launcher.launch


def through_tileiras(*launch):
    import cuda.tile._cext

    cuda.tile._cext.launch(*launch)


def cutile_case(path, grid, constants, hints, **fields):
    """The kernel takes the inputs, the output and then the constants."""
    file, name = path.split(".")
    kernel = getattr(load(KERNELS / f"cutile/{file}.py"), name).replace_hints(**hints)

    def run(launch, *tensors):
        launch(torch.cuda.current_stream() if tensors[0].is_cuda else None, grid, kernel, (*tensors, *constants))
        return tensors[-1]

    return Case(
        source=file,
        kernel=name,
        output_name="",
        tilec=lambda words: partial(run, through_tilec(words[1:])),
        peers=[Contender("tileiras", partial(run, through_tileiras))],
        **{"tolerance": 2**-7, "unit": "TFLOP/s"} | fields,
    )


def matmul(tiles, shape, dtype=torch.bfloat16, blocks=None, **hints):
    m, n, k = shape
    return cutile_case(
        "products.persistent_matmul" if blocks else "products.matmul",
        (blocks or cdiv(m, tiles[0]) * cdiv(n, tiles[1]),),
        tiles,
        hints,
        inputs=lambda: (normal(m, k, dtype=dtype), normal(k, n, dtype=dtype)),
        output=lambda a, _: a.new_empty(m, n),
        reference=lambda a, b: a.double() @ b.double(),
        work=2 * m * n * k,
    )


def batched_matmul(tiles, shape=(32, 1024, 1024, 1024), **hints):
    batch, m, n, k = shape
    return cutile_case(
        "products.batched_matmul",
        (cdiv(m, tiles[0]), cdiv(n, tiles[1]), batch),
        tiles,
        hints,
        inputs=lambda: (normal(batch, m, k), normal(batch, k, n)),
        output=lambda a, _: a.new_empty(batch, m, n),
        reference=lambda a, b: a.double() @ b.double(),
        work=2 * batch * m * n * k,
    )


def linear_gelu(tiles, shape=(8192, 8192, 2048), **hints):
    m, n, k = shape
    return cutile_case(
        "products.linear_gelu",
        (cdiv(m, tiles[0]) * cdiv(n, tiles[1]),),
        tiles,
        hints,
        inputs=lambda: (normal(m, k), normal(n, k, scale=k**-0.5), normal(n)),
        output=lambda x, *_: x.new_empty(m, n),
        reference=lambda x, w, bias: functional.gelu(x.double() @ w.double().T + bias, approximate="tanh"),
        work=2 * m * n * k,
    )


def fused_moe(tiles, shape=(4096, 4096, 2048), experts=8, top_k=2, **hints):
    tokens, n, k = shape
    chosen = torch.rand(tokens, experts, generator=torch.Generator().manual_seed(0)).topk(top_k).indices.flatten()
    groups = [torch.nonzero(chosen == expert)[:, 0] for expert in range(experts)]
    padded = [functional.pad(group, (0, -len(group) % tiles[0]), value=len(chosen)) for group in groups]
    owners = torch.cat([torch.full((len(group) // tiles[0],), expert) for expert, group in enumerate(padded)])

    def inputs():
        routing = (each.to(device="cuda", dtype=torch.int32) for each in (torch.cat(padded), owners))
        return normal(tokens, k), normal(experts, n, k), *routing, normal(len(chosen), dtype=torch.float32)

    def reference(x, weights, slots, owners, gates):
        y = x.new_empty(len(chosen), n, dtype=torch.float64)
        for weight, group in zip(weights, groups, strict=True):
            y[group] = x[group // top_k].double() @ weight.double().T
        return y * gates[:, None]

    return cutile_case(
        "products.fused_moe",
        (len(owners) * cdiv(n, tiles[1]),),
        (top_k, *tiles),
        hints,
        inputs=inputs,
        output=lambda x, *_: x.new_empty(len(chosen), n),
        reference=reference,
        work=2 * len(chosen) * n * k,
    )


def attend(tiles, shape, causal, group=1, **hints):
    batch, heads, length, d = shape

    def reference(q, k, v, scale):
        return attention.forward_reference(q, *(x.repeat_interleave(group, 1) for x in (k, v)), scale, causal)

    return cutile_case(
        "attention.attention",
        (cdiv(length, tiles[0]), batch * heads),
        (d, causal, *tiles),
        hints,
        inputs=lambda: (normal(*shape), *(normal(batch, heads // group, length, d) for _ in "kv"), d**-0.5),
        output=lambda q, *_: torch.empty_like(q),
        reference=reference,
        tolerance=attention.TOLERANCE,
        by_row=True,
        work=attention.operations(shape, causal),
    )


def decode(tiles, shape=(32, 8, 4096, 128), group=8, **hints):
    batch, heads, length, d = shape

    def reference(q, k, v, scale):
        return attention.forward_reference(q.unflatten(1, (heads, group)), k, v, scale).flatten(1, 2)

    return cutile_case(
        "attention.decode",
        (batch, heads),
        (group, d, *tiles),
        hints,
        inputs=lambda: (normal(batch, heads * group, d), normal(*shape), normal(*shape), d**-0.5),
        output=lambda q, *_: torch.empty_like(q),
        reference=reference,
        tolerance=attention.TOLERANCE,
        by_row=True,
        work=4 * batch * heads * length * d,
        unit="TB/s",
    )


def mla_decode(tiles, shape=(64, 128, 4096), d=512, rotary=64, **hints):
    batch, heads, length = shape
    sizes = (heads, d), (heads, rotary), (length, d), (length, rotary)

    def reference(q, q_rotary, latent, k_rotary, scale):
        scores = q.double() @ latent.double().mT + q_rotary.double() @ k_rotary.double().mT
        return (scores * scale).softmax(-1) @ latent.double()

    return cutile_case(
        "attention.mla_decode",
        (heads // tiles[0], batch),
        (d, rotary, *tiles),
        hints,
        inputs=lambda: (*(normal(batch, *size) for size in sizes), (d + rotary) ** -0.5),
        output=lambda q, *_: torch.empty_like(q),
        reference=reference,
        tolerance=attention.TOLERANCE,
        by_row=True,
        work=2 * batch * heads * length * (2 * d + rotary),
    )


def row_case(name, grid, tiles, hints, shape, **fields):
    """By default it reads one tensor of the result's shape."""
    defaults = {"work": 4 * shape[0] * shape[1], "unit": "TB/s", "output": lambda x, *_: x.new_empty(shape)}
    return cutile_case(f"rows.{name}", grid, tiles, hints, **defaults | fields)


def rms_norm(tiles, shape=(16384, 4096), **hints):
    return row_case(
        *("rms_norm", (cdiv(shape[0], tiles[0]),), tiles, hints, shape),
        inputs=lambda: (normal(*shape), normal(shape[1])),
        reference=lambda x, weight: functional.rms_norm(x.double(), shape[1:], weight.double(), 1e-5),
    )


def layer_norm(tiles, shape=(8192, 8192), **hints):
    return row_case(
        *("layer_norm", shape[:1], tiles, hints, shape),
        inputs=lambda: (normal(*shape), normal(shape[1]), normal(shape[1])),
        reference=lambda x, *affine: functional.layer_norm(x.double(), shape[1:], *(each.double() for each in affine)),
    )


def softmax(tiles, blocks, shape=(16384, 4096), **hints):
    return row_case(
        *("softmax", (blocks,), tiles, hints, shape),
        inputs=lambda: (normal(*shape),),
        reference=lambda x: x.double().softmax(-1),
    )


def embedding(tiles, shape=(32768, 2048), words=65536, **hints):
    return row_case(
        *("embedding", tuple(map(cdiv, shape, tiles)), tiles, hints, shape),
        inputs=lambda: (normal(words, shape[1]), torch.randint(words, shape[:1], dtype=torch.int32, device="cuda")),
        reference=lambda table, ids: table[ids].double(),
    )


def silu_and_mul(tiles, shape=(8192, 5632), **hints):
    m, n = shape
    return row_case(
        *("silu_and_mul", (cdiv(n, tiles[0]), m), tiles, hints, shape),
        inputs=lambda: (normal(m, 2 * n),),
        reference=lambda x: functional.silu(x[:, :n].double()) * x[:, n:],
        work=6 * m * n,
    )


EIGHT_WARPS = {"num_worker_warps": 8}

SUITES = {
    "cutile": {
        "matmul 4096x4096x4096": partial(matmul, (128, 256, 64), (4096, 4096, 4096), **EIGHT_WARPS),
        "matmul tf32 4096x4096x4096": partial(matmul, (128, 128, 32), (4096, 4096, 4096), torch.float32, occupancy=2),
        "persistent 8192x8192x1024": partial(
            matmul, (128, 256, 64), (8192, 8192, 1024), blocks=SM_COUNT, occupancy=1, **EIGHT_WARPS
        ),
        "batched 32x1024x1024x1024": partial(batched_matmul, (128, 128, 64), occupancy=2),
        "linear gelu 8192x8192x2048": partial(linear_gelu, (128, 256, 64), **EIGHT_WARPS),
        "moe 4096x4096x2048, 2 of 8": partial(fused_moe, (64, 128, 64), occupancy=3),
        "attention 4x16x4096x128": partial(attend, (64, 128), (4, 16, 4096, 128), False, occupancy=2),
        "causal gqa 4x32x4096x128": partial(attend, (64, 128), (4, 32, 4096, 128), True, group=4, occupancy=2),
        "causal 8x16x2048x64": partial(attend, (64, 128), (8, 16, 2048, 64), True, occupancy=3),
        "decode 32x8x4096x128": partial(decode, (128,), occupancy=2),
        "mla 64x128x4096": partial(mla_decode, (64, 64), **EIGHT_WARPS),
        "rms_norm 16384x4096": partial(rms_norm, (2, 4096), occupancy=4),
        "layer_norm 8192x8192": partial(layer_norm, (4096,), occupancy=4),
        "softmax 16384x4096": partial(softmax, (4096,), 16384, occupancy=12),
        "embedding 32768x2048": partial(embedding, (8, 256), occupancy=8),
        "silu_and_mul 8192x5632": partial(silu_and_mul, (2048,)),
    }
}
