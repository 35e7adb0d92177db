"""Compiles tile kernels on demand, and runs them on CUDA tensors.

c = tilec.load("examples/matmul.tile", BM=128).matmul(a, b)
"""

from ._errors import CompileError, CompileWarning, Error, LaunchError
from ._kernel import Kernel
from ._program import Program, load

__all__ = ["CompileError", "CompileWarning", "Error", "Kernel", "LaunchError", "Program", "load"]
