"""The PyTorch examples, which check their own results: on the GPU if there is one, and otherwise on the interpreter."""

import subprocess
import sys

import pytest


def run(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_llama_matches_pytorch(package, real_torch, examples):
    pytest.importorskip("transformers")
    assert "the logits match" in run(examples / "pytorch/llama.py")


def test_the_loss_of_a_fine_tuned_gpt2_follows_pytorchs(package, real_torch, examples):
    """The third step meets the first one's batch again."""
    pytest.importorskip("transformers")
    printed = run(examples / "pytorch/finetune.py", "--seeded=tiny", "--steps=3", "--batch=2", "--length=19")
    first, _, third = (float(line.split()[1]) for line in printed.splitlines()[1:4])
    assert "the loss follows PyTorch's" in printed and third < first - 0.02


def test_tensor_parallel_mlp_on_two_ranks(package, real_torch, examples):
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    printed = run(*torchrun, examples / "pytorch/tensor_parallel.py")
    assert "rank 0 of 2" in printed and "rank 1 of 2" in printed
