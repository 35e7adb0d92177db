#!/usr/bin/env python3
"""A gated MLP whose hidden units are divided among ranks, checked against PyTorch's undivided one.

    torchrun --standalone --nproc-per-node=2 tensor_parallel.py

Each rank takes its own GPU, and NCCL adds their results. With too few GPUs the ranks share them and use gloo, and with
none they run a tiny layer on the interpreter.
"""

import os
import sys
from pathlib import Path

import tilec
import torch
import torch.distributed as dist

LIBRARY = Path(__file__).resolve().parent.parent

gated_matmul = tilec.torch_op(tilec.load(LIBRARY / "gated_matmul.tile").gated_matmul, "example::gated_matmul")
matmul = tilec.torch_op(tilec.load(LIBRARY / "matmul.tile").matmul, "example::matmul")


def mlp(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    """The weights are this rank's: rows of `gate` and `up`, and columns of `down`."""
    y = matmul(gated_matmul(x, gate, up), down).float()
    dist.all_reduce(y)
    return y


def main() -> int:
    gpus = torch.cuda.device_count()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    tokens, width, hidden = (512, 4096, 14336) if gpus else (8, 64, 96)
    torch.manual_seed(0)  # the same on every rank
    x = torch.randn(tokens, width, device=device).bfloat16()
    shapes = (hidden, width), (hidden, width), (width, hidden)
    gate, up, down = (torch.randn(shape, device=device).mul(shape[1] ** -0.5).bfloat16() for shape in shapes)

    y = mlp(x, *(weight.tensor_split(ranks, axis)[rank] for weight, axis in ((gate, 0), (up, 0), (down, 1))))

    x, gate, up, down = (tensor.float() for tensor in (x, gate, up, down))
    exact = (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T
    error = float((y - exact).norm() / exact.norm())
    print(f"rank {rank} of {ranks}, on {device} with {dist.get_backend()}: relative error {error:.4f}\n", end="")
    dist.destroy_process_group()
    return 0 if error < 2**-7 else 1


if __name__ == "__main__":
    sys.exit(main())
