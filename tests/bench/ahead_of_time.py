"""The matmul example from one .ptx that was compiled with no flags, against the code that Python compiles on demand."""

import subprocess
from dataclasses import replace
from functools import cache, partial

import torch
import untuned
from harness import Contender, kernel_run, on_first_use
from support.project import BUILD, EXAMPLES, import_tilec


@cache
def launcher():
    """Calls the runtime as a C program would, with no compiler to fall back on."""
    tilec = import_tilec()
    ptx = subprocess.run([BUILD / "bin/tilec", EXAMPLES / "matmul.tile"], check=True, capture_output=True).stdout
    device = tilec._devices.open_device(0).handle
    kernel = tilec._native.load_kernel(ptx, device)

    def run(*tensors):
        arguments = tuple((tilec._types.dtype_number(x.dtype), (*x.shape,), x.stride(), x.data_ptr()) for x in tensors)
        tilec._native.launch(kernel, arguments, device, torch.cuda.current_stream().cuda_stream)
        return tensors[-1]

    return run


def matmul(m, n, k):
    on_demand = Contender("on demand", on_first_use(lambda: kernel_run("matmul", "c", ["matmul.tile"])))
    return replace(untuned.matmul(m, n, k), tilec=lambda _: launcher(), peers=[on_demand])


SUITES = {"ahead-of-time": {untuned.spell(shape): partial(matmul, *shape) for shape in untuned.PRODUCTS}}
