"""What PyTorch knows about a call beyond its tensors' memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import torch
from torch._C import DispatchKey
from torch.autograd import forward_ad

from .._shortcut import Condition, Guard

# A tensor, or the thread, has one of these dispatch keys while a layer lies between a call and memory.
LAYERS = (
    DispatchKey.Python,  # a subclass with __torch_dispatch__, or a mode
    DispatchKey.PreDispatch,
    DispatchKey.Negative,
    DispatchKey.ZeroTensor,
    DispatchKey.Functionalize,
    DispatchKey.FuncTorchDynamicLayerFrontMode,  # any transform of torch.func
    DispatchKey.FuncTorchGradWrapper,
)

# -1 outside `forward_ad.dual_level`. It is a global of that module, and this reads it without running Python.
dual_level = functools.partial(vars(forward_ad).__getitem__, "_current_level")

# Takes a tuple of tensors that were written, so that autograd refuses to use what it had saved of them.
note_writes = torch._C._increment_version


def is_recording(tensors: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def needs_dispatcher(tensors: Sequence[torch.Tensor]) -> bool:
    """The dispatcher excludes a layer's key once it has dealt with it, so this is false inside an operator."""
    keys = torch._C._dispatch_tls_local_include_set()
    for tensor in tensors:
        keys = keys | torch._C._dispatch_keys(tensor)
    keys = keys - torch._C._dispatch_tls_local_exclude_set()
    if any(map(keys.has, LAYERS)) or any(tensor.is_meta for tensor in tensors) or torch._C._is_tracing():
        return True
    return keys.has(DispatchKey.AutogradFunctionality) and (is_recording(tensors) or dual_level() != -1)


def why_unreadable(tensor: torch.Tensor) -> str | None:
    """Why the tensor's address and strides do not lead to its values."""
    if tensor.layout != torch.strided or tensor.is_nested:
        return "is nested" if tensor.is_nested else f"has the layout {tensor.layout}, but must be strided"
    if tensor.is_neg():
        return "is negated lazily; pass its resolve_neg()"
    if tensor.numel() and not (torch._C._has_storage(tensor) and tensor.untyped_storage().data_ptr()):
        return "has no memory of its own"
    return None


def guards(values: Sequence[object]) -> tuple[Guard, ...]:
    """Tests that pass for tensors with these ones' classes, `requires_grad` and dispatch keys, the thread's included.

    torch.compile makes the same test on each call. It fails if it is given one tensor twice, so a repeated tensor
    starts another test.
    """
    groups: list[dict[int, torch.Tensor]] = []
    lists: list[Guard] = []
    for position, value in enumerate(values):
        if isinstance(value, torch.Tensor):
            if not groups or any(value is other for other in groups[-1].values()):
                groups.append({})
            groups[-1][position] = value
        elif isinstance(value, (list, tuple)) and value and isinstance(value[0], torch.Tensor):
            lists.append(Guard(make_guard(list(value)), (position,)))
    return *(Guard(make_guard(list(group.values())), tuple(group)) for group in groups), *lists


def make_guard(tensors: list[torch.Tensor]) -> Callable[..., bool]:
    free = [[None] * tensor.dim() for tensor in tensors]
    return torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=free, dynamic_dims_strides=free).check


def conditions(tensors: Sequence[torch.Tensor]) -> tuple[Condition, ...]:
    """What else `needs_dispatcher` depends on, for tensors that pass these ones' guards."""
    no_modes = Condition(torch._C._len_torch_dispatch_stack, 0)
    same_level = Condition(dual_level.func, dual_level(), *dual_level.args)
    same_grad_mode = Condition(torch.is_grad_enabled, torch.is_grad_enabled())
    return (no_modes, same_level, same_grad_mode) if any(t.requires_grad for t in tensors) else (no_modes, same_level)
