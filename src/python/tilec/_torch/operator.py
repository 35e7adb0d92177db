"""Registers a kernel with PyTorch's dispatcher."""

from __future__ import annotations

import functools
import itertools
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._library.autograd import make_autograd_impl
from torch._library.custom_ops import OPDEFS, CustomOpDef
from torch.utils._pytree import tree_map_only

from .. import _cache
from .._errors import Error, LaunchError
from .._kernel import Kernel
from .._source import Knobs
from .._tensors import flattened
from . import autograd
from .autocast import Autocast
from .backward import Backward, BackwardFunction, BackwardKernel
from .shapes import empty_outputs
from .signature import Signature, as_result, as_tuple


class Operator(CustomOpDef):
    """A kernel as the operator `torch.ops.NAMESPACE.NAME`."""

    def __init__(
        self,
        kernel: Kernel,
        name: str,
        signature: Signature,
        backward: Kernel | Callable[..., Any] | None = None,
        knobs: Knobs | None = None,
    ) -> None:
        self.kernel, self.title, self.signature, self.knobs = kernel, name, signature, knobs or {}
        self.given_backward = backward
        for output in signature.outputs:
            if output in kernel._binder.parameters and kernel._binder.parameters[output].is_list:
                raise LaunchError(f"{name}: an operator cannot allocate the list '{output}'; pass it, or make it inout")
        if backward and signature.lists:
            raise ValueError(f"{name} takes a list of tensors, so it cannot have a backward pass")
        self.without_backward = f"{name} has no backward pass; tilec.torch_op takes one as `backward`"
        self.backward: Backward | None = None
        if isinstance(backward, Kernel):
            inner = Operator(backward, f"{name}_backward", Signature.of(backward._binder))
            inner.without_backward = f"{name} has no second derivative, since its backward pass is a kernel"
            self.backward = BackwardKernel(name, signature, inner)
        elif backward:
            self.backward = BackwardFunction(name, signature, backward)
        self.digest = _cache.key(
            kernel._digest,
            signature.schema(),
            list(self.knobs.items()),
            self.backward and self.backward.wanted,
            backward._digest if isinstance(backward, Kernel) else None,
        )

    def __deepcopy__(self, memo: object) -> Operator:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A backward function that cannot be pickled, such as a lambda, must be registered again before loading."""
        if isinstance(self.backward, BackwardFunction):
            try:
                pickle.dumps(self.given_backward)
            except (pickle.PicklingError, AttributeError, TypeError):
                return find_registered, (self.title, self.digest)
        return restore, (self.kernel, self.title, self.signature, self.given_backward)

    def register(self, name: str, *, autocasts: bool = True) -> Operator:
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
        self.pytorchs_autograd = make_autograd_impl(self._opoverload, self)
        self._lib.impl(unqualified, self.run_negated, "Negative")
        for backend in "CPU", "CUDA", "Meta":
            self._lib.impl(
                unqualified, functools.partial(autograd.record, self), f"Autograd{backend}", with_keyset=True
            )
        for device_type in ("cpu", "cuda") if autocasts else ():
            self._lib.impl(unqualified, Autocast(self, device_type), f"Autocast{device_type.upper()}")
        return self

    def run(self, *arguments: Any) -> Any:
        """An output that None has switched off is None."""
        named, binder = self.signature.bind(arguments), self.kernel._binder
        for name in self.signature.having("in"):  # autograd and Inductor choose strides, so these are copied if need be
            if isinstance(named[name], torch.Tensor) and (extra := binder.extra_axes(name, named[name].dim())):
                named[name] = named[name].flatten(0, extra).view(named[name].shape)
        result = self.kernel(**named, **self.knobs)
        returned = (result,) if isinstance(result, list) else as_tuple(result)  # a list is one output
        outputs = [output for output in returned if not any(output is value for value in arguments)]
        if len(outputs) < len(self.signature.outputs):
            allocated = dict(zip(empty_outputs(self.kernel, named, self.knobs), outputs, strict=True))
            outputs = [allocated.get(name) for name in self.signature.outputs]
        return as_result(outputs)

    def run_negated(self, *arguments: Any) -> Any:
        """PyTorch's own rule for lazily negated views cannot write to one."""
        resolved = tree_map_only(torch.Tensor, torch.Tensor.resolve_neg, arguments)
        result = self(*resolved)
        for role, views, copies in zip(self.signature.inputs.values(), arguments, resolved, strict=False):
            for view, copy in zip(flattened([views]), flattened([copies]), strict=True):
                if role == "inout" and view is not copy:
                    view.copy_(copy)
        return result

    def trace(self, *arguments: Any) -> Any:
        self.enter_cache_key()
        outputs = empty_outputs(self.kernel, self.signature.bind(arguments), self.knobs)
        if outputs.keys() - self.signature.outputs:
            raise LaunchError(
                f"{self.title} gives {', '.join(self.signature.outputs)}, but these arguments add an output"
            )
        return as_result([outputs.get(name) for name in self.signature.outputs])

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
        if self.signature.lists:
            raise LaunchError(f"{self.title} takes a list of tensors, so it cannot run under vmap")
        for (name, role), value, axis in zip(self.signature.inputs.items(), arguments, axes, strict=False):
            if role == "inout" and value is not None and axis is None:
                raise LaunchError(f"{self.title} writes '{name}', so under vmap that must be batched too")

        def item(value: Any, axis: int | None, i: int) -> Any:
            if axis is None:
                return value
            return value.select(axis, i) if info.batch_size else value.new_zeros(value.movedim(axis, 0).shape[1:])

        run = self if info.batch_size else self.trace
        calls = [as_tuple(run(*map(item, arguments, axes, itertools.repeat(i)))) for i in range(info.batch_size or 1)]
        outputs = [
            None if each[0] is None else torch.stack(each)[: info.batch_size] for each in zip(*calls, strict=True)
        ]
        return as_result(outputs), as_result([None if each is None else 0 for each in outputs])


def registered(title: str, digest: str) -> Sequence[Operator]:
    operators = (each for each in list(OPDEFS.values()) if isinstance(each, Operator))
    return [each for each in operators if (each.title, each.digest) == (title, digest)]


def find_registered(title: str, digest: str) -> Operator:
    found = registered(title, digest)
    if not found:
        raise Error(f"the backward function of {title} could not be pickled; register that operator before loading it")
    return next((each for each in found if each._qualname == title), found[-1])


def restore(kernel: Kernel, title: str, signature: Signature, backward: Kernel | Callable[..., Any] | None) -> Operator:
    """Unpickles an operator. It never takes a name from a different one."""
    operator = Operator(kernel, title, signature, backward)
    for each in registered(title, operator.digest):
        if isinstance(backward, Kernel) or each.given_backward is backward:
            return each
    return operator.register(f"{title}_{id(operator):x}" if title in OPDEFS else title)
