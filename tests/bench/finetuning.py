"""One training step of examples/pytorch/finetune.py's model, at the size of distilgpt2, against `transformers`.

Every contender runs in a CUDA graph, computes in bf16, and updates f32 copies of the parameters with a fused AdamW. The
losses of their first steps must agree.
"""

import sys

import torch
from harness import Contender, Replay, race, torch_compile
from support.project import BUILD, EXAMPLES

sys.path[:0] = [str(BUILD / "python"), str(EXAMPLES / "pytorch")]
import finetune  # noqa: E402

CHECKED_STEPS = 4


def measure(shape, quick, extras, rounds):
    model = finetune.seeded_model("full", "cuda")
    tokens = torch.randint(model.config.vocab_size, shape, device="cuda")
    trainers = {"tilec": finetune.TilecTrainer(model)}
    if not quick:
        trainers["torch.compile"] = finetune.PyTorchTrainer(model, torch_compile(finetune.pytorch_loss, fullgraph=True))
    trainers["eager"] = finetune.PyTorchTrainer(model)

    losses = {name: [float(each.step(tokens)) for _ in range(CHECKED_STEPS)] for name, each in trainers.items()}
    for name, curve in losses.items():
        if not all(abs(got - want) <= 2e-3 * want for got, want in zip(curve, losses["eager"], strict=True)):
            raise ValueError(f"{name}'s losses are {curve}, and eager PyTorch's {losses['eager']}")
    results = race([Replay(Contender(name, each.step), [(tokens,)]) for name, each in trainers.items()], rounds)
    entries = [{"name": name, "is_peer": name != "tilec"} for name in trainers]
    return {"contenders": [entry | result for entry, result in zip(entries, results, strict=True)]}


# The batch, and each sequence's length.
SUITES = {"finetune": {"distilgpt2 8x1024": lambda: (8, 1024)}}
