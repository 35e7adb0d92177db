"""Feeds a backward pass by the names of its parameters, where `dy` is the gradient of `y`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch._subclasses.fake_tensor import is_fake

from .._errors import GradientError
from .autograd import Like
from .signature import SCHEMA_TYPES, Signature

if TYPE_CHECKING:
    from .operator import Operator


class Backward:
    """`wanted` names what the pass takes, and `results` what it gives."""

    def __init__(self, name: str, forward: Signature, wanted: list[str], results: list[str]) -> None:
        self.name, self.forward, self.wanted, self.results = name, forward, wanted, results
        for written in forward.having("inout"):
            raise TypeError(f"{name} writes '{written}' in place, so it cannot have a backward pass")
        offered = [*forward.inputs, *forward.outputs, *(f"d{output}" for output in forward.outputs)]
        gradients = [f"d{tensor}" for tensor in forward.having("in")]
        for verb, names, known in ("takes", wanted, offered), ("gives", results, gradients):
            for each in names:
                if each not in known:
                    raise TypeError(f"the backward pass of {name} {verb} '{each}', none of {', '.join(known)}")

    def differentiates(self, output: str) -> bool:
        return f"d{output}" in self.wanted

    def save(self, ctx: Any, arguments: Sequence[Any], outputs: Sequence[Any]) -> None:
        values = self.forward.bind(arguments) | dict(zip(self.forward.outputs, outputs, strict=True))
        kept = {name: values[name] for name in self.wanted if name in values}
        ctx.tensor_names = [name for name, value in kept.items() if isinstance(value, torch.Tensor)]
        ctx.numbers = {name: value for name, value in kept.items() if name not in ctx.tensor_names}
        ctx.save_for_backward(*(kept[name] for name in ctx.tensor_names))

    def run(self, ctx: Any, arrived: dict[str, Any], needed: dict[str, Like]) -> dict[str, Any]:
        """The gradient of each needed input that the pass has one for."""
        some = next(iter(arrived.values()))
        values = {f"d{name}": gradient for name, gradient in arrived.items()}
        for name, like in zip(self.forward.outputs, ctx.outputs, strict=True):
            if name not in arrived and self.differentiates(name):
                values[f"d{name}"] = like and some.new_zeros(like.shape, dtype=like.dtype)
        values |= ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        return self.compute([values[name] for name in self.wanted], needed, some)

    def compute(self, arguments: list[Any], needed: dict[str, Like], upstream: torch.Tensor) -> dict[str, Any]:
        raise NotImplementedError

    def by_input(self, returned: Any) -> dict[str, Any]:
        gradients = returned if isinstance(returned, tuple | list) else [returned]
        required = [name for name in self.results if name[1:] not in self.forward.off_inputs()]
        if len(gradients) not in (len(required), len(self.results)):
            raise GradientError(f"the backward pass of {self.name} must give {', '.join(self.results)}")
        return {name[1:]: gradient for name, gradient in zip(self.results, gradients, strict=False)}


class BackwardKernel(Backward):
    def __init__(self, name: str, forward: Signature, operator: Operator) -> None:
        signature = operator.signature
        wanted = [each for each in signature.inputs if each not in signature.off_inputs() or each in forward.inputs]
        super().__init__(name, forward, wanted, signature.outputs)
        self.operator = operator

    def compute(self, arguments: list[Any], needed: dict[str, Like], upstream: torch.Tensor) -> dict[str, Any]:
        gradients = self.by_input(self.operator(**dict(zip(self.wanted, arguments, strict=True))))
        return {name: gradients[name] for name in needed if gradients.get(name) is not None}


class BackwardFunction(Backward):
    """torch.compile sees the function as one operator. If it traced inside, it would keep what it found on disk, under
    a key that knows nothing of the function or of the kernels that it calls."""

    def __init__(self, name: str, forward: Signature, function: Callable[..., Any]) -> None:
        wanted = list(inspect.signature(function).parameters)
        super().__init__(name, forward, wanted, [f"d{tensor}" for tensor in forward.having("in")])
        self.function = function

    def register(self, name: str) -> None:
        parameters = [f"{SCHEMA_TYPES[self.forward.inputs.get(each, 'in')]}? {each}" for each in self.wanted]
        likes = [f"SymInt[]? _{each}_shape, ScalarType? _{each}_dtype" for each in self.results]
        schema = f"({', '.join([*parameters, *likes, 'Device _device'])}) -> Tensor[]"
        self.opaque = torch.library.custom_op(name, self.run_opaque, mutates_args=(), schema=schema)
        self.opaque.register_fake(self.trace_opaque)

    def compute(self, arguments: list[Any], needed: dict[str, Like], upstream: torch.Tensor) -> dict[str, Any]:
        if torch.is_grad_enabled() or not is_fake(upstream):  # not traced, or perhaps differentiated again
            gradients = self.by_input(self.function(*arguments))
            return {name: gradients[name] for name in needed if name in gradients}
        likes = [item for name in self.results for item in needed.get(name[1:], (None, None))]
        return dict(zip(needed, self.opaque(*arguments, *likes, upstream.device), strict=True))

    def needed_by(self, arguments: Sequence[Any]) -> dict[str, Like]:
        likes = arguments[len(self.wanted) : -1]
        described = zip(self.results, likes[::2], likes[1::2], strict=True)
        return {name[1:]: Like(shape, dtype) for name, shape, dtype in described if shape is not None}

    def trace_opaque(self, *arguments: Any) -> list[torch.Tensor]:
        likes = self.needed_by(arguments).values()
        return [torch.empty(shape, dtype=dtype, device=arguments[-1]) for shape, dtype in likes]

    def run_opaque(self, *arguments: Any) -> list[torch.Tensor]:
        """An operator's results are as its shape function says, and share no memory with each other or its inputs."""
        gradients = self.by_input(self.function(*arguments[: len(self.wanted)]))
        taken = {value.untyped_storage().data_ptr() for value in arguments if isinstance(value, torch.Tensor)}
        results = []
        for name, (shape, dtype) in self.needed_by(arguments).items():
            if gradients[name] is None:
                result = torch.zeros(shape, dtype=dtype, device=arguments[-1])
            else:
                result = gradients[name].sum_to_size(shape).to(dtype)
            if result.untyped_storage().data_ptr() in taken or result.storage_offset() or not result.is_contiguous():
                result = result.clone(memory_format=torch.contiguous_format)
            taken.add(result.untyped_storage().data_ptr())
            results.append(result)
        return results
