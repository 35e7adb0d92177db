"""The way into `_torch` for a program that asks for an operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ._kernel import Kernel


def torch_op(
    kernel: Kernel, name: str, *, backward: Kernel | Callable[..., Any] | None = None, extents: Sequence[str] = ()
) -> Callable[..., Any]:
    """Registers the kernel as the PyTorch operator `name`, such as "mine::layernorm", and returns that.

    The operator takes the parameters that are not `out`, then the `extents` that no input binds, and returns the `out`
    tensors. The parameters of `backward` are named after those, with `dy` for the gradient of an output `y`. A kernel
    gives the gradient of an input `x` as `out dx`; a function returns one for each input tensor, in order.
    """
    from ._torch.operator import Operator
    from ._torch.signature import Signature

    return Operator(kernel, name, Signature.of(kernel._binder, extents), backward).register(name)
