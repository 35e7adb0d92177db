"""The host's time for one call from Python, with its checks and tensor maps, on work too small to hold the host up."""

import itertools
import random
import time
from functools import partial

import torch
import triton
import triton.language as tl
from harness import compare
from host_times import summarize
from support.project import load_kernel
from support.worker import wait_for_gpu
from triton.tools.tensor_descriptor import TensorDescriptor

CALLS = 256  # in one round: too few to fill the driver's queue
LENGTH, SIDE = 4096, 64
BOX = tl.constexpr(SIDE)
LONG_DEPTH = 16384  # so that tilec divides the loop among blocks, which takes scratch and a second launch


@triton.jit
def add_kernel(x, y, z, length, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(z + i, tl.load(x + i, i < length) + tl.load(y + i, i < length), i < length)


@triton.jit
def matmul_kernel(a, b, c):
    sums = tl.zeros((BOX, BOX), tl.float32)
    for k in range(0, a.shape[1], BOX):
        sums = tl.dot(a.load([0, k]), b.load([0, k]).T, sums)
    c.store([0, 0], sums.to(tl.bfloat16))


def triton_add(x, y, z):
    add_kernel[(2,)](x, y, z, LENGTH, BLOCK=2048)
    return z


def triton_matmul(a, b, c):
    describe, box = TensorDescriptor.from_tensor, [SIDE, SIDE]
    matmul_kernel[(1,)](describe(a, box), describe(b, box), describe(c, box))
    return c


def tensor_sets(count, shapes, dtype):
    return [tuple(torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes) for _ in range(count)]


def add(allocates):
    kernel = load_kernel("vector_add", ["vector_add.tile"])
    if allocates:
        runs = (
            lambda x, y, _: kernel(x, y),
            lambda x, y, _: triton_add(x, y, torch.empty_like(x)),
            lambda x, y, _: x + y,
        )
    else:
        runs = lambda x, y, z: kernel(x, y, z=z), triton_add, lambda x, y, z: torch.add(x, y, out=z)
    return runs, tensor_sets(1, [LENGTH] * 3, torch.float32), torch.add


def matmul(sets, depth=SIDE):
    """With many sets of tensors, no call can reuse a recent one's tensor maps."""
    kernel = load_kernel("matmul", ["matmul.tile"])
    runs = lambda a, b, c: kernel(a, b, c=c), triton_matmul, lambda a, b, c: torch.mm(a, b.T, out=c)
    shapes = (SIDE, depth), (SIDE, depth), (SIDE, SIDE)
    return runs, tensor_sets(sets, shapes, torch.bfloat16), lambda a, b: a @ b.T


def time_calls(run, calls):
    wait_for_gpu()
    start = time.perf_counter()
    for first, second, output in calls:
        run(first, second, output)
    return 1e6 * (time.perf_counter() - start) / len(calls)


def measure(case, quick, extras, rounds):
    runs, sets, reference = case
    contenders = dict(zip(["tilec", "Triton", "PyTorch"], runs, strict=True))
    if quick:
        del contenders["Triton"]
    for run in contenders.values():
        for first, second, output in sets[0], sets[-1]:
            compare(run(first, second, output.fill_(torch.nan)), reference(first.double(), second.double()), 2**-7)

    calls, times = list(itertools.islice(itertools.cycle(sets), CALLS)), {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            times[name].append(time_calls(contenders[name], calls))
    return summarize(times)


SUITES = {
    "launch": {
        "plain": partial(add, allocates=False),
        "plain, allocating": partial(add, allocates=True),
        "TMA": partial(matmul, sets=1),
        "TMA, changing tensors": partial(matmul, sets=CALLS),
        "TMA, divided loop": partial(matmul, sets=1, depth=LONG_DEPTH),
    }
}
