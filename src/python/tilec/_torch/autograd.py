"""An operator's place in autograd's graph. Each derivative is either right or refused, and never silently zero.

Whatever a kernel computes from a tensor that requires a gradient gets a node, backward pass or not. A node that cannot
give a gradient fails when it is asked for one. Backward kernels are operators too, so that covers second derivatives.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .._errors import GradientError
from .._tensors import flattened
from . import state
from .signature import as_result, as_tuple

if TYPE_CHECKING:
    from .operator import Operator


class Like(NamedTuple):
    """What is kept of a tensor whose values are not needed."""

    shape: Sequence[int]
    dtype: torch.dtype

    @staticmethod
    def of(value: Any) -> Like | None:
        return Like(value.shape, value.dtype) if isinstance(value, torch.Tensor) else None


def raise_refusal(upstream: torch.Tensor, shape: Sequence[int], dtype: torch.dtype, why: str) -> torch.Tensor:
    raise GradientError(why)


# torch.compile traces a backward pass that may never run, so a refusal is an operator that fails only when it does run.
refusal = torch.library.custom_op(
    "tilec::refuse_gradient",
    raise_refusal,
    mutates_args=(),
    schema="(Tensor upstream, SymInt[] shape, ScalarType dtype, str why) -> Tensor",
)
refusal.register_fake(lambda upstream, shape, dtype, why: upstream.new_empty(shape, dtype=dtype))
refusal.register_vmap(lambda info, axes, *arguments: (refusal(*arguments), None))


def refuse(upstream: torch.Tensor, like: Like, why: str) -> Any:
    with torch.no_grad():
        return refusal(upstream, like.shape, like.dtype, why)


def run_below(operator: Operator, keys: Any, arguments: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator._opoverload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


class Call(_SingleLevelFunction):
    """As with PyTorch's own operators, torch.func comes here once for each level, with that level's tensors."""

    @staticmethod
    def forward(ctx: Any, operator: Operator, keys: Any, *arguments: Any) -> Any:
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):  # for the levels below
            outputs = as_tuple(run_below(operator, keys, arguments))
        ctx.operator = operator
        ctx.inputs, ctx.outputs = [Like.of(value) for value in arguments], [Like.of(value) for value in outputs]
        ctx.set_materialize_grads(False)
        if operator.backward:
            operator.backward.save(ctx, arguments, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        operator: Operator = ctx.operator
        inputs = zip(operator.signature.inputs, ctx.inputs, ctx.needs_input_grad[2:], strict=False)
        needed = {name: like for name, like, is_needed in inputs if is_needed}
        arrived = {
            name: each for name, each in zip(operator.signature.outputs, upstream, strict=True) if each is not None
        }
        gradients = differentiate(ctx, operator, arrived, needed) if arrived else {}
        return None, None, *(gradients.get(name) for name in list(operator.signature.inputs)[: len(ctx.inputs)])


def differentiate(ctx: Any, operator: Operator, arrived: dict[str, Any], needed: dict[str, Like]) -> dict[str, Any]:
    """The gradients of the `needed` inputs, from those of the outputs that have `arrived`."""
    backward, some = operator.backward, next(iter(arrived.values()))
    if backward is None:
        return {name: refuse(some, like, operator.without_backward) for name, like in needed.items()}
    for output, gradient in arrived.items():
        if not backward.differentiates(output):
            why = f"a second derivative of {operator.title} needs 'd{output}', which its backward pass does not take"
            return {name: refuse(gradient, like, why) for name, like in needed.items()}
    gradients = backward.run(ctx, arrived, needed)
    for name in needed.keys() - gradients.keys():
        why = f"'{name}' requires a gradient, but the backward pass of {operator.title} gives no 'd{name}'"
        gradients[name] = refuse(some, needed[name], why)
    return gradients


class Overwrite(_SingleLevelFunction):
    """Replaces the history of a tensor that a kernel has written, which no longer explains its values."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, why: str, *others: torch.Tensor) -> torch.Tensor:
        ctx.why, ctx.inputs = why, [Like.of(value) for value in (tensor, why, *others)]
        ctx.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        inputs = zip(ctx.inputs, ctx.needs_input_grad, strict=True)
        return tuple(refuse(upstream[0], like, ctx.why) if is_needed else None for like, is_needed in inputs)


def takes_history(tensor: torch.Tensor) -> bool:
    """A parameter that an optimiser's kernel updates stays a leaf."""
    base = tensor if tensor._base is None else tensor._base
    return tensor.is_floating_point() and not (base.is_leaf and base.requires_grad)


def record(operator: Operator, keys: Any, *arguments: Any) -> Any:
    """The operator's kernel for the autograd keys."""
    tensors = [value for value in flattened(arguments) if isinstance(value, torch.Tensor)]
    if state.dual_level() != -1 and any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise GradientError(
            f"{operator.title} has no forward-mode derivative; use reverse mode, such as torch.func.vjp"
        )
    if not state.is_recording(tensors):
        return run_below(operator, keys, arguments)
    if operator._backward_fn:  # from torch.library.register_autograd
        return operator.pytorchs_autograd(keys, *arguments)

    signature, backward = operator.signature, operator.backward
    with enable_single_level_autograd_function():
        sources = [tensor for tensor in tensors if tensor.requires_grad]
        outputs = Call.apply(operator, keys, *arguments)
        for tensor in outputs if signature.lists else ():  # a node does not see the tensors in a list
            if tensor is not None and tensor.is_floating_point():
                Overwrite.apply(tensor, operator.without_backward, *sources)
        for (name, role), value in zip(signature.inputs.items(), arguments, strict=False):
            for tensor in flattened([value]) if role == "inout" and value is not None else ():
                if takes_history(tensor):
                    why = f"{operator.title} has written '{name}' in place, so no gradient can pass through it"
                    Overwrite.apply(tensor, why, *(other for other in sources if other is not tensor))

    # The node keeps the attached tensor, so that a second derivative that needs it is noticed.
    return as_result(
        [
            tensor.detach() if backward and tensor is not None and not backward.differentiates(name) else tensor
            for name, tensor in zip(signature.outputs, outputs, strict=True)
        ]
    )
