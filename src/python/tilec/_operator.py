"""Registers a kernel with PyTorch's dispatcher, and a backward pass with autograd."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._errors import Error
from ._kernel import Kernel


class Signature:
    """A kernel's parameters as an operator has them: `out` tensors are results."""

    def __init__(self, kernel: Kernel, extents: Sequence[str] = ()) -> None:
        source = kernel._source
        declared = _native.declared_parameters(source.program, source.flags_for(kernel.name, None), ())
        self.inputs = {name: role for name, role in declared if role != "out"} | dict.fromkeys(extents, "extent")
        self.tensors = [name for name, role in declared if role in ("in", "inout")]
        self.mutated = [name for name, role in declared if role == "inout"]
        self.outputs = [name for name, role in declared if role == "out"]

    def schema(self) -> str:
        types = {"in": "Tensor", "inout": "Tensor(a{}!)", "scalar": "Scalar", "extent": "SymInt"}
        inputs = ", ".join(f"{types[role].format(i)} {name}" for i, (name, role) in enumerate(self.inputs.items()))
        results = "Tensor" if len(self.outputs) == 1 else f"({', '.join(['Tensor'] * len(self.outputs))})"
        return f"({inputs}) -> {results}"


class Backward:
    """Feeds a backward pass by the names of its parameters, where `dy` is the gradient of `y`."""

    def __init__(self, name: str, forward: Signature, backward: Kernel | Callable[..., Any]) -> None:
        self.name, self.forward = name, forward
        if isinstance(backward, Kernel):
            signature = Signature(backward)
            self.wanted, self.results = list(signature.inputs), signature.outputs
        else:
            self.wanted = list(inspect.signature(backward).parameters)
            self.results = [f"d{tensor}" for tensor in forward.tensors]
        self.check_names()
        self.run = torch_op(backward, f"{name}_backward") if isinstance(backward, Kernel) else backward

    def check_names(self) -> None:
        forward = self.forward
        if forward.mutated:
            raise TypeError(f"{self.name} writes '{forward.mutated[0]}' in place, so it cannot have a backward pass")
        offered = [*forward.inputs, *forward.outputs, *(f"d{output}" for output in forward.outputs)]
        gradients = [f"d{tensor}" for tensor in forward.tensors]
        for verb, names, known in ("takes", self.wanted, offered), ("gives", self.results, gradients):
            for name in names:
                if name not in known:
                    raise TypeError(f"the backward pass of {self.name} {verb} '{name}', none of {', '.join(known)}")

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = dict(zip(self.forward.outputs, as_tuple(output), strict=True))
        values = dict(zip(self.forward.inputs, inputs, strict=True)) | outputs
        wanted = [name for name in self.wanted if name in values]
        ctx.tensor_names = [name for name in wanted if name in outputs or name in self.forward.tensors]
        ctx.numbers = {name: values[name] for name in wanted if name not in ctx.tensor_names}
        ctx.save_for_backward(*(values[name] for name in ctx.tensor_names))
        ctx.mark_non_differentiable(*(tensor for name, tensor in outputs.items() if f"d{name}" not in self.wanted))

    def differentiate(self, ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        values = {f"d{name}": gradient for name, gradient in zip(self.forward.outputs, upstream, strict=True)}
        values |= ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        results = as_tuple(self.run(*(values[name] for name in self.wanted)))
        if len(results) != len(self.results):
            raise Error(f"the backward pass of {self.name} must give {', '.join(self.results)}")
        gradients = dict(zip(self.results, results, strict=True))
        for name, is_needed in zip(self.forward.inputs, ctx.needs_input_grad, strict=True):
            if is_needed and f"d{name}" not in gradients:
                raise Error(f"'{name}' requires a gradient, but the backward pass of {self.name} gives no 'd{name}'")
        return tuple(gradients.get(f"d{name}") for name in self.forward.inputs)


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def torch_op(
    kernel: Kernel, name: str, *, backward: Kernel | Callable[..., Any] | None = None, extents: Sequence[str] = ()
) -> Callable[..., Any]:
    """Registers the kernel as the PyTorch operator `name`, such as "mine::layernorm", and returns that.

    The operator takes the parameters that are not `out`, then the `extents` that no input binds, and returns the `out`
    tensors. The parameters of `backward` are named after those, with `dy` for the gradient of an output `y`. A kernel
    gives the gradient of an input `x` as `out dx`; a function returns one for each input tensor, in order.
    """
    import torch

    from ._shapes import empty_outputs

    signature = Signature(kernel, extents)
    gradient = Backward(name, signature, backward) if backward else None

    def run(*arguments: Any) -> Any:
        split = len(arguments) - len(extents)
        return kernel(*arguments[:split], **dict(zip(extents, arguments[split:], strict=True)))

    def trace(*arguments: Any) -> Any:
        outputs = empty_outputs(kernel, dict(zip(signature.inputs, arguments, strict=True)))
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    operator = torch.library.custom_op(name, run, mutates_args=signature.mutated, schema=signature.schema())
    operator.register_fake(trace)
    if gradient:
        operator.register_autograd(gradient.differentiate, setup_context=gradient.save)
    registered: Callable[..., Any] = operator
    return registered
