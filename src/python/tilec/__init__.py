"""Compiles tile kernels on demand, and runs them on CUDA tensors, or on NumPy arrays with the interpreter or simulator.

c = tilec.load("examples/matmul.tile", BM=128).matmul(a, b)
"""

# A call passes through these modules in order. Each step's result is cached, and no cache changes what a call means.
#
#   _kernel     takes the call, unless the extension can repeat an earlier one by its _shortcut
#   _torch      takes over when a tensor of PyTorch's is more than its memory, and calls back with plain ones
#   _tensors    reads each argument's type, shape, strides and address, and never copies it
#   _binding    matches arguments with parameters and knobs
#   _plans      finds or compiles the code, which _cache keeps on disk
#   _launch     runs it

from . import _native
from ._errors import CompileError, CompileWarning, Error, GradientError, LaunchError
from ._kernel import Kernel
from ._operator import torch_op
from ._program import Program, load, loads

__all__ = [
    "CompileError",
    "CompileWarning",
    "Error",
    "GradientError",
    "Kernel",
    "LaunchError",
    "Program",
    "load",
    "loads",
    "torch_op",
]
__version__ = _native.version().partition(" ")[0]
