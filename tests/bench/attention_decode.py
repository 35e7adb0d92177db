"""Attention for one new token a sequence, in bf16, over a cache in shuffled pages.

Paged decoding runs against PyTorch on the same cache unpaged. MLA has no such peer, so it stands beside the card's two
ceilings: an elementwise pass of the cache's size, and a large cuBLAS product.
"""

from functools import partial

import torch
from attention import BACKENDS, TOLERANCE, forward_reference, sdpa
from ceilings import memory_ceiling, product_ceiling
from harness import Case, Contender, kernel_run, normal

PAGE = 64


def shuffled_table(batch, length, page=PAGE):
    """The table, and the lengths."""
    table = torch.randperm(batch * length // page, dtype=torch.int32, device="cuda").view(batch, -1)
    return table, table.new_full((batch,), length)


def unpage(pages, table):
    return pages[table.long()].flatten(1, 2)


def decode(batch, heads, key_heads, length, size):
    """The inputs are the unpaged keys and values, and then the kernel's own."""

    def inputs():
        table, lengths = shuffled_table(batch, length)
        k, v = (normal(table.numel(), PAGE, key_heads, size) for _ in "kv")
        unpaged = (unpage(x, table).transpose(1, 2).contiguous() for x in (k, v))
        return *unpaged, normal(batch, heads, size), k, v, table, lengths, size**-0.5

    def tilec(words):
        run = kernel_run("attention_decode", "o", words)
        return lambda _k, _v, *tensors: run(*tensors)

    def unpaged(attend, query_heads):
        """With fewer heads than the queries have, those of one key head become the positions of a short sequence."""
        return lambda k, v, q, *_: attend(q.view(batch, query_heads, -1, size), k, v, size**-0.5).reshape(q.shape)

    return Case(
        source="attention_decode.tile",
        kernel="attention_decode",
        tilec=tilec,
        inputs=inputs,
        output=lambda _k, _v, q, *_: torch.empty_like(q),
        output_name="o",
        reference=unpaged(forward_reference, key_heads),
        tolerance=TOLERANCE,
        by_row=True,
        work=4 * batch * size * (key_heads * length + heads),
        unit="TB/s",
        peers=[
            Contender("cuDNN", unpaged(partial(sdpa, BACKENDS["cuDNN"], enable_gqa=True), heads)),
            Contender("cuDNN, folded", unpaged(partial(sdpa, BACKENDS["cuDNN"]), key_heads)),
            Contender("FA2", unpaged(partial(sdpa, BACKENDS["FA2"], enable_gqa=True), heads)),
        ],
    )


def mla(batch, heads, length, product_size=8192):
    latent, width = 512, 576

    def inputs():
        table, lengths = shuffled_table(batch, length)
        return normal(batch, heads, width), normal(table.numel(), PAGE, width), table, lengths, width**-0.5

    def reference(q, pages, table, _lengths, scale):
        rows = unpage(pages, table)[:, None]
        return forward_reference(q[:, None], rows, rows[..., :latent], scale)[:, 0]

    operations, cache_bytes = 2 * batch * heads * length * (width + latent), 2 * batch * length * width
    traffic = cache_bytes + 2 * batch * heads * (width + latent)
    ceilings = [memory_ceiling(traffic, cache_bytes // 2), product_ceiling(operations, product_size)]
    return Case(
        source="attention_mla.tile",
        kernel="attention_mla",
        inputs=inputs,
        output=lambda q, *_: q.new_empty(batch, heads, latent),
        output_name="o",
        reference=reference,
        tolerance=TOLERANCE,
        by_row=True,
        work=operations,
        unit="TFLOP/s",
        traffic=traffic,
        peers=ceilings,
    )


SUITES = {
    "decode": {"32x32/8x8192x128": partial(decode, 32, 32, 8, 8192, 128)},
    "mla": {f"128x{heads}x4096": partial(mla, 128, heads, 4096) for heads in (16, 128)},
}
