"""Registers a kernel with PyTorch's dispatcher."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS, CustomOpDef

from .. import _cache
from .._errors import LaunchError
from .._kernel import Kernel
from . import autograd
from .backward import Backward, BackwardFunction, BackwardKernel
from .shapes import empty_outputs
from .signature import Signature, as_result, as_tuple


class Operator(CustomOpDef):
    """A kernel as the operator `torch.ops.NAMESPACE.NAME`."""

    def __init__(
        self, kernel: Kernel, name: str, signature: Signature, backward: Kernel | Callable[..., Any] | None = None
    ) -> None:
        self.kernel, self.title, self.signature = kernel, name, signature
        self.without_backward = f"{name} has no backward pass; tilec.torch_op takes one as `backward`"
        self.backward: Backward | None = None
        if isinstance(backward, Kernel):
            inner = Operator(backward, f"{name}_backward", Signature.of(backward))
            inner.without_backward = f"{name} has no second derivative, since its backward pass is a kernel"
            self.backward = BackwardKernel(name, signature, inner)
        elif backward:
            self.backward = BackwardFunction(name, signature, backward)
        self.digest = _cache.key(
            kernel._digest,
            signature.schema(),
            self.backward and self.backward.wanted,
            backward._digest if isinstance(backward, Kernel) else None,
        )

    def register(self, name: str) -> Operator:
        """An operator that has the name already gets another, so that those who hold it still run its own kernel."""
        if isinstance(previous := OPDEFS.get(name), Operator):
            previous.register(f"{name}_{id(previous):x}")
        if isinstance(self.backward, BackwardKernel):
            self.backward.operator.register(f"{name}_backward")
        elif isinstance(self.backward, BackwardFunction):
            self.backward.register(f"{name}_backward_function")

        namespace, separator, unqualified = name.partition("::")
        if not separator:
            raise ValueError(f"an operator's name has a namespace, as in 'mine::{name}'")
        super().__init__(namespace, unqualified, self.signature.schema(), self.run)
        self.register_kernel(None, self.run)
        self.register_fake(self.trace)
        self.register_vmap(self.run_batch)
        self._lib.impl(unqualified, self.run_negated, "Negative")
        for backend in "CPU", "CUDA", "Meta":
            self._lib.impl(
                unqualified, functools.partial(autograd.record, self), f"Autograd{backend}", with_keyset=True
            )
        return self

    def run(self, *arguments: Any) -> Any:
        named = self.signature.bind(arguments)
        outputs = as_tuple(self.kernel(**named))
        return as_result([output for output in outputs if not any(output is value for value in arguments)])

    def run_negated(self, *arguments: Any) -> Any:
        """PyTorch's own rule for lazily negated views cannot write to one."""
        resolved = [value.resolve_neg() if isinstance(value, torch.Tensor) else value for value in arguments]
        result = self(*resolved)
        for role, view, copy in zip(self.signature.inputs.values(), arguments, resolved, strict=False):
            if role == "inout" and view is not copy:
                view.copy_(copy)
        return result

    def trace(self, *arguments: Any) -> Any:
        self.enter_cache_key()
        return as_result(empty_outputs(self.kernel, self.signature.bind(arguments)))

    def enter_cache_key(self) -> None:
        """torch.compile's disk caches know an operator by its name alone, but their keys also cover this setting.

        Settings belong to a thread. The shape function runs on the one that compiles, before the keys are made.
        """
        config: Any = sys.modules.get("torch._inductor.config")
        if config:
            marked = config.unsafe_marked_cacheable_functions
            config.unsafe_marked_cacheable_functions = marked | {self._qualname: self.digest}

    def run_batch(self, info: Any, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Any, Any]:
        """The rule for torch.func.vmap. Nothing says that a kernel's rows are independent, so each item is a call."""
        for (name, role), value, axis in zip(self.signature.inputs.items(), arguments, axes, strict=False):
            if role == "inout" and value is not None and axis is None:
                raise LaunchError(f"{self.title} writes '{name}', so under vmap that must be batched too")
        calls = [
            as_tuple(
                self(
                    *(
                        value if axis is None else value.select(axis, i)
                        for value, axis in zip(arguments, axes, strict=True)
                    )
                )
            )
            for i in range(info.batch_size)
        ]
        outputs = [None if each[0] is None else torch.stack(each) for each in zip(*calls, strict=True)]
        return as_result(outputs), as_result([None if each is None else 0 for each in outputs])
