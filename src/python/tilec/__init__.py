"""Compiles tile kernels on demand, and runs them on CUDA tensors, or on NumPy arrays with the interpreter.

c = tilec.load("examples/matmul.tile", BM=128).matmul(a, b)
"""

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
