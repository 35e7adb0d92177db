"""The largest elements of each row against torch.topk, and histograms against the speed of memory."""

from functools import partial

import torch
from ceilings import memory_ceiling
from harness import Case, Contender, normal

BINS = 256


def largest(k, x):
    """torch.topk may give equals in any order, and a stable sort may not."""
    values, at = x.sort(dim=1, descending=True, stable=True)
    return values[:, :k], at[:, :k]


def topk_case(k, dtype, m=4096, n=32768):
    peer = Contender("torch.topk", lambda x, *_: x.topk(k, dim=1)[0], reference=lambda x: largest(k, x)[0])
    return Case(
        source="topk.tile",
        kernel="topk",
        inputs=lambda: (normal(m, n, dtype=dtype),),
        output=lambda x: (x.new_empty(m, k), x.new_empty(m, k, dtype=torch.int32)),
        output_name="values at",
        reference=partial(largest, k),
        tolerance=0,
        work=m * n * dtype.itemsize,
        unit="TB/s",
        peers=[peer],
        words=[f"K={k}"],
    )


def uniform_keys(n, dtype):
    return torch.randint(BINS, (n,), dtype=dtype, device="cuda")


def skewed_keys(n, dtype):
    """Half of them are 0, and each later bin has fewer."""
    return (torch.rand(n, device="cuda") ** 8 * BINS).clamp(max=BINS - 1).to(dtype)


def histogram_case(keys, dtype, size=2**28):
    return Case(
        source="histogram.tile",
        kernel="histogram",
        inputs=lambda: (keys(size // dtype.itemsize, dtype),),
        output=lambda x: x.new_empty(BINS, dtype=torch.int32),
        output_name="counts",
        reference=lambda x: x.bincount(minlength=BINS),
        tolerance=0,
        work=size,
        unit="TB/s",
        peers=[memory_ceiling(size)],
    )


FLOATS = {"f32": torch.float32, "bf16": torch.bfloat16}
KEYS = {"uniform": uniform_keys, "skewed": skewed_keys}
INTEGERS = {"i32": torch.int32, "u8": torch.uint8}

SUITES = {
    "topk": {f"{k} of 32768 {name}": partial(topk_case, k, FLOATS[name]) for name in FLOATS for k in (64, 2048)},
    "histogram": {
        f"{how} {name}": partial(histogram_case, KEYS[how], INTEGERS[name]) for name in INTEGERS for how in KEYS
    },
}
