"""The card's limits, as peers for a kernel that no library has. Each has its time scaled to the kernel's work."""

from functools import cache

import torch
from harness import Contender, normal


def memory_ceiling(traffic, elements=2**28):
    """An elementwise pass, which reads and writes that many bf16 elements."""
    source = cache(lambda: normal(elements))
    return Contender(
        "memory",
        lambda *tensors: torch.neg(source(), out=tensors[-1]),
        scale=traffic / (4 * elements),
        reference=lambda *_: -source(),
        output=lambda *_: torch.empty_like(source()),
        is_ceiling=True,
    )


def product_ceiling(operations, n):
    """cuBLAS's square product in bf16."""
    operands = cache(lambda: (normal(n, n), normal(n, n).T))
    return Contender(
        "Tensor Cores",
        lambda *tensors: torch.mm(*operands(), out=tensors[-1]),
        scale=operations / (2 * n**3),
        reference=lambda *_: torch.mm(*(x.double() for x in operands())),
        output=lambda *_: operands()[0].new_empty(n, n),
        is_ceiling=True,
    )
