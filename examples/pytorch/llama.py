#!/usr/bin/env python3
"""Runs a Llama model from `transformers` on tilec's kernels, and compares its logits with PyTorch's.

The model is built from a config, with seeded weights. Without a GPU a tiny one runs on the interpreter.
"""

import copy
import sys
from pathlib import Path
from typing import Any

import tilec
import torch
import transformers

HERE = Path(__file__).resolve().parent
LIBRARY = HERE.parent

# Llama 3 8B's layers, but few of them.
FULL_WIDTH = dict(hidden_size=4096, intermediate_size=14336, num_attention_heads=32, num_key_value_heads=8)
TINY = dict(hidden_size=64, intermediate_size=96, num_attention_heads=4, num_key_value_heads=2)
PAGE = 64

# A product of few rows is bound by reading its weights: narrow, deep tiles spread that over every multiprocessor.
FEW_ROWS = 64
SKINNY: dict[str, Any] = dict(BM="clamp(next_pow2(M), 16, 64)", BN=32)

matmul = tilec.load(LIBRARY / "matmul.tile").matmul
skinny_matmul = tilec.load(LIBRARY / "matmul.tile", BK=256, **SKINNY).matmul
gated = tilec.load(LIBRARY / "gated_matmul.tile").gated_matmul
skinny_gated = tilec.load(LIBRARY / "gated_matmul.tile", BK=128, **SKINNY).gated_matmul
norm = tilec.load(LIBRARY / "rmsnorm.tile", RESIDUAL=False).rmsnorm
add_and_norm = tilec.load(LIBRARY / "rmsnorm.tile").rmsnorm
attention = tilec.load(LIBRARY / "attention.tile", CAUSAL=True).attention
attention_decode = tilec.load(LIBRARY / "attention_decode.tile").attention_decode
own = tilec.load(HERE / "llama.tile")


def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (skinny_matmul if len(x) <= FEW_ROWS else matmul)(x, weight)


class Layer:
    def __init__(self, source: Any, cache_shape: tuple[int, ...]) -> None:
        mixer, mlp = source.self_attn, source.mlp
        self.qkv = torch.cat([mixer.q_proj.weight, mixer.k_proj.weight, mixer.v_proj.weight]).detach()
        self.o, self.scale = mixer.o_proj.weight, mixer.scaling
        self.gate, self.up, self.down = mlp.gate_proj.weight, mlp.up_proj.weight, mlp.down_proj.weight
        self.attention_norm, self.mlp_norm = source.input_layernorm.weight, source.post_attention_layernorm.weight
        self.keys, self.values = self.qkv.new_empty(cache_shape), self.qkv.new_empty(cache_shape)


class Llama:
    """Inference with a `LlamaForCausalLM`'s weights, for `batch` sequences of up to `capacity` tokens."""

    def __init__(self, model: Any, batch: int, capacity: int) -> None:
        self.config = config = model.config
        if config.attention_bias or config.mlp_bias or config.hidden_act != "silu":
            raise ValueError("only models with SiLU and without biases are supported")
        pages = -(-capacity // PAGE)
        cache_shape = batch, pages * PAGE, config.num_key_value_heads, config.head_dim
        self.layers = [Layer(layer, cache_shape) for layer in model.model.layers]
        self.embedding, self.norm = model.model.embed_tokens.weight, model.model.norm.weight
        self.head = model.lm_head.weight
        self.page_table = torch.arange(batch * pages, dtype=torch.int32, device=model.device).view(batch, pages)
        positions = torch.arange(pages * PAGE, device=model.device)[None]
        self.angles = [table[0].chunk(2, -1)[0] for table in model.model.rotary_emb(positions.float(), positions)]

    def __call__(self, tokens: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        """The next token's logits, after a whole prompt or one more token. `lengths` (int32) counts these too."""
        eps, last = self.config.rms_norm_eps, slice(tokens.shape[1] - 1, None, tokens.shape[1])
        residual = own.embed(tokens.flatten(), self.embedding)
        update = None
        for layer in self.layers:
            if update is None:
                x = norm(residual, layer.attention_norm, eps)
            else:
                x = add_and_norm(update, residual, layer.attention_norm, eps)
            update = linear(self.attend(layer, x, lengths), layer.o)
            x = add_and_norm(update, residual, layer.mlp_norm, eps)
            update = linear((skinny_gated if len(x) <= FEW_ROWS else gated)(x, layer.gate, layer.up), layer.down)
        assert update is not None
        return linear(add_and_norm(update[last], residual[last], self.norm, eps), self.head)

    def attend(self, layer: Layer, x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        batch, _, key_heads, depth = layer.keys.shape
        heads = linear(x, layer.qkv).view(batch, len(x) // batch, -1, depth)
        q, k, v = heads.split([self.config.num_attention_heads, key_heads, key_heads], dim=2)
        q = own.rope_and_cache(q, k, v, lengths, *self.angles, layer.keys, layer.values)
        if q.shape[1] == 1:
            k, v = (cache.view(-1, PAGE, key_heads, depth) for cache in (layer.keys, layer.values))
            mixed = attention_decode(q[:, 0], k, v, self.page_table, lengths, layer.scale)
        else:
            k, v = (cache[:, : q.shape[1]].transpose(1, 2) for cache in (layer.keys, layer.values))
            mixed = torch.empty_like(q)
            attention(q.transpose(1, 2), k, v, layer.scale, o=mixed.transpose(1, 2))
        return mixed.view(len(x), -1)


def seeded_model(device: str, layers: int, vocabulary: int, widths: dict[str, int]) -> Any:
    """In bf16, with weights of a size that lets every layer move the logits."""
    config = transformers.LlamaConfig(
        num_hidden_layers=layers, vocab_size=vocabulary, initializer_range=widths["hidden_size"] ** -0.5, **widths
    )
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).requires_grad_(False)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.uniform_(0.5, 1.5)
    return model.eval()


def error(logits: torch.Tensor, exact: torch.Tensor) -> float:
    return float((logits.float() - exact).norm() / exact.norm())


def main() -> int:
    if torch.cuda.is_available():
        model, prompt = seeded_model("cuda", 4, 32000, FULL_WIDTH), 500
    else:
        model, prompt = seeded_model("cpu", 2, 100, TINY), 35
    batch, steps = 2, 3
    tokens = torch.randint(model.config.vocab_size, (batch, prompt + steps), device=model.device)
    theirs, exact = (each(tokens, logits_to_keep=steps + 1).logits for each in (model, copy.deepcopy(model).float()))

    llama, agrees = Llama(model, batch, prompt + steps), True
    for step, end in enumerate(range(prompt, prompt + steps + 1)):
        lengths = torch.full((batch,), end, dtype=torch.int32, device=model.device)
        ours = llama(tokens[:, end - 1 if step else 0 : end], lengths)
        errors = [error(logits, exact[:, step]) for logits in (ours, theirs[:, step])]
        print(f"{'decode' if step else 'prefill':8} error against f32: tilec {errors[0]:.4f}, PyTorch {errors[1]:.4f}")
        agrees &= errors[0] <= 1.5 * errors[1]
    print("the logits match" if agrees else "THE LOGITS DIFFER")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
