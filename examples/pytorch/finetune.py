#!/usr/bin/env python3
"""Fine-tunes a GPT-2 from `transformers` twice, on tilec's kernels and on PyTorch's, and compares the losses.

Both compute in bf16 on a GPU, and in f32 on the CPU, where tilec's kernels run on the interpreter. AdamW updates f32
copies of the parameters. There is no dropout. Of tilec's step, only the embeddings and a few sums are PyTorch's.
"""

import argparse
import copy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tilec
import torch
import transformers
from torch import Tensor

HERE = Path(__file__).resolve().parent
LIBRARY = HERE.parent

SIZES: dict[str, dict[str, Any]] = {
    "tiny": dict(n_layer=2, n_embd=32, n_head=2, n_positions=64, vocab_size=99, initializer_range=0.1),
    "full": dict(n_layer=6),  # distilgpt2's
}
ADAMW: dict[str, Any] = dict(lr=1e-4, eps=1e-8, weight_decay=0.1)
BETAS = 0.9, 0.95
IGNORED = -100

# The interpreter computes the whole of each tile, so without a GPU they are small.
TILES: dict[str, Any] = {} if torch.cuda.is_available() else dict(BM=16, BN=64, BK=16)
QUERY_TILES: dict[str, Any] = {} if torch.cuda.is_available() else dict(BM=16, BN=16)

own = tilec.load(HERE / "gpt2.tile", **TILES)
matmul = tilec.load(LIBRARY / "matmul.tile", **TILES).matmul
attention = tilec.load(LIBRARY / "attention.tile", CAUSAL=True, LSE=True, **QUERY_TILES).attention
attention_backward = tilec.load(LIBRARY / "attention_backward.tile", CAUSAL=True, **QUERY_TILES).attention_backward
adamw = tilec.load(LIBRARY / "adamw.tile").adamw

norms = tilec.load(LIBRARY / "layernorm.tile")
layernorm = tilec.torch_op(norms.layernorm, "finetune::layernorm", backward=norms.layernorm_backward)
losses = tilec.load(LIBRARY / "linear_cross_entropy.tile", **TILES)
head = tilec.torch_op(losses.linear_cross_entropy, "finetune::head", backward=losses.linear_cross_entropy_backward)


def weight_and_bias_gradients(x: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    return matmul(x.T, dy.T), own.column_sums(dy)


def by_head(x: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, ...]:
    """Views the q, k and v in each row, or the one result, as [batch, heads, length, depth]."""
    batch, heads, length, depth = shape
    return tuple(x.view(batch, length, -1, heads, depth).permute(2, 0, 3, 1, 4))


class Attention(torch.autograd.Function):  # type: ignore[misc]
    """residual + attention(x · w1 + b1) · w2 + b2. The kernels read and write each head where it lies."""

    @staticmethod
    def forward(ctx: Any, shape: tuple[int, ...], residual: Tensor, x: Tensor, *parameters: Tensor) -> Tensor:
        w1, b1, w2, b2 = parameters
        qkv, mixed = own.linear(x, w1, b1), torch.empty_like(x)
        _, lse = attention(*by_head(qkv, shape), shape[-1] ** -0.5, o=by_head(mixed, shape)[0])
        ctx.shape = shape
        ctx.save_for_backward(x, w1, w2, qkv, mixed, lse)
        return own.linear(mixed, w2, b2, residual)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (dy,), shape, (x, w1, w2, qkv, mixed, lse) = upstream, ctx.shape, ctx.saved_tensors
        (o,), (do,), dqkv = by_head(mixed, shape), by_head(matmul(dy, w2), shape), torch.empty_like(qkv)
        dq, dk, dv = by_head(dqkv, shape)
        attention_backward(*by_head(qkv, shape), shape[-1] ** -0.5, o, lse, do, dq=dq, dk=dk, dv=dv)
        return None, dy, matmul(dqkv, w1), *weight_and_bias_gradients(x, dqkv), *weight_and_bias_gradients(mixed, dy)


class Mlp(torch.autograd.Function):  # type: ignore[misc]
    """residual + gelu(x · w1 + b1) · w2 + b2"""

    @staticmethod
    def forward(ctx: Any, residual: Tensor, x: Tensor, *parameters: Tensor) -> Tensor:
        w1, b1, w2, b2 = parameters
        z, active = own.linear(x, w1, b1, GELU=True)
        ctx.save_for_backward(x, w1, w2, z, active)
        return own.linear(active, w2, b2, residual)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, ...]:
        (dy,), (x, w1, w2, z, active) = upstream, ctx.saved_tensors
        dz = own.gelu_linear_backward(dy, w2, z)
        return dy, matmul(dz, w1), *weight_and_bias_gradients(x, dz), *weight_and_bias_gradients(active, dy)


def labels_of(tokens: Tensor) -> Tensor:
    """Each token's is the next one."""
    return torch.nn.functional.pad(tokens[:, 1:], (0, 1), value=IGNORED).flatten()


def tilec_loss(model: Any, tokens: Tensor) -> Tensor:
    body, config, (batch, length) = model.transformer, model.config, tokens.shape
    shape = batch, config.n_head, length, config.n_embd // config.n_head

    def norm(layer: Any, x: Tensor) -> Tensor:
        return layernorm(x, layer.weight, layer.bias, layer.eps)[0]

    x = (body.wte(tokens) + body.wpe.weight[:length]).flatten(0, 1)
    for block in body.h:
        x = Attention.apply(shape, x, norm(block.ln_1, x), *block.attn.parameters())
        x = Mlp.apply(x, norm(block.ln_2, x), *block.mlp.parameters())
    return head(norm(body.ln_f, x), model.lm_head.weight, labels_of(tokens))[0].sum() / (batch * (length - 1))


def pytorch_loss(model: Any, tokens: Tensor) -> Tensor:
    logits = model(tokens, use_cache=False).logits.flatten(0, 1)
    return torch.nn.functional.cross_entropy(logits.float(), labels_of(tokens), ignore_index=IGNORED)


class Trainer:
    """Trains its own copy of an f32 model. A step can be captured in a CUDA graph."""

    def __init__(self, model: Any, loss: Callable[[Any, Tensor], Tensor]) -> None:
        self.exact = [each.detach().clone() for each in model.parameters()]
        self.model = copy.deepcopy(model).to(torch.bfloat16 if model.device.type == "cuda" else torch.float32)
        self.parameters, self.loss = list(self.model.parameters()), loss

    def step(self, tokens: Tensor) -> Tensor:
        """Gives the loss before the update."""
        loss = self.loss(self.model, tokens)
        gradients = torch.autograd.grad(loss, self.parameters)
        with torch.no_grad():
            self.update(list(gradients))
        return loss.detach()

    def update(self, gradients: list[Tensor]) -> None:
        raise NotImplementedError


class TilecTrainer(Trainer):
    def __init__(self, model: Any) -> None:
        super().__init__(model, tilec_loss)
        self.moments = [[torch.zeros_like(each) for each in self.exact] for _ in range(2)]
        self.steps = torch.zeros(1, dtype=torch.int64, device=model.device)

    def update(self, gradients: list[Tensor]) -> None:
        self.steps += 1
        adamw(self.exact, gradients, *self.moments, self.steps, beta1=BETAS[0], beta2=BETAS[1], **ADAMW)
        own.round_all(self.exact, self.parameters)


class PyTorchTrainer(Trainer):
    def __init__(self, model: Any, loss: Callable[[Any, Tensor], Tensor] = pytorch_loss) -> None:
        super().__init__(model, loss)
        self.gradients = [torch.empty_like(each) for each in self.exact]
        for each, gradient in zip(self.exact, self.gradients, strict=True):
            each.grad = gradient
        self.optimiser = torch.optim.AdamW(
            self.exact, betas=BETAS, fused=True, capturable=self.exact[0].is_cuda, **ADAMW
        )

    def update(self, gradients: list[Tensor]) -> None:
        torch._foreach_copy_(self.gradients, gradients)
        self.optimiser.step()
        torch._foreach_copy_(self.parameters, self.exact)


def seeded_model(size: str, device: str) -> Any:
    """With biases and norms that are not trivial, as they would be at the start of training."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **SIZES[size])
    with torch.device(device):
        model: Any = transformers.GPT2LMHeadModel(config)
    for each in model.parameters():
        if each.dim() == 1:
            each.detach().add_(torch.randn_like(each), alpha=0.1)
    return model.eval()


def pretrained_model(name: str, text: Path, device: str) -> tuple[Any, Tensor]:
    """And the text's tokens."""
    model: Any = transformers.GPT2LMHeadModel.from_pretrained(name, dtype=torch.float32)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text.read_text(encoding="utf-8-sig"), verbose=False).input_ids
    return model.to(device).eval(), torch.tensor(tokens, dtype=torch.int64, device=device)


def parse_options(device: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--model", default="distilbert/distilgpt2", help="a GPT-2 on Hugging Face, or a folder (default: %(default)s)")
    add(
        "--text",
        type=Path,
        default=LIBRARY.parent / "docs/guide/tutorial.md",
        help="what to learn (default: the tutorial)",
    )
    add("--seeded", choices=SIZES, help="take seeded weights and tokens instead; full is the size of distilgpt2")
    add("--steps", type=int, default=20 if device == "cuda" else 4, help="(default: %(default)s)")
    add("--batch", type=int, default=4 if device == "cuda" else 1, help="sequences in a step (default: %(default)s)")
    add("--length", type=int, default=64 if device == "cuda" else 16, help="tokens in each (default: %(default)s)")
    options = parser.parse_args()
    if options.steps < 1 or options.batch < 1 or options.length < 2:
        parser.error("it takes at least one step, one sequence and two tokens")
    if not options.seeded and not options.text.is_file():
        parser.error(f"there is no file {options.text}")
    return options


def main() -> int:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    options = parse_options(device)
    size = options.batch * options.length
    if options.seeded:
        model = seeded_model(options.seeded, device)
        tokens = torch.randint(model.config.vocab_size, (2 * size,), device=device)
    else:
        model, tokens = pretrained_model(options.model, options.text, device)
    if len(tokens) < size or options.length > model.config.n_positions:
        sys.exit(f"the text has {len(tokens)} tokens, and the model takes up to {model.config.n_positions} in a row")
    batches = tokens[: len(tokens) // size * size].view(-1, options.batch, options.length)

    trainers, tolerance = (TilecTrainer(model), PyTorchTrainer(model)), 1e-2 if device == "cuda" else 1e-4
    del model
    follows = True
    print("step     tilec   PyTorch")
    for step in range(options.steps):
        ours, theirs = (float(each.step(batches[step % len(batches)])) for each in trainers)
        print(f"{step + 1:4} {ours:9.5f} {theirs:9.5f}", flush=True)
        follows &= abs(ours - theirs) <= tolerance * max(theirs, 1)
    print("the loss follows PyTorch's" if follows else "THE LOSSES DIFFER")
    return 0 if follows else 1


if __name__ == "__main__":
    sys.exit(main())
