"""One step of examples/pytorch/llama.py's model, with four of Llama 3 8B's layers, against `transformers`.

Every contender runs in a CUDA graph, so Python's overhead counts against none. The peers get their fastest form: a
cache that is written in place, and attention without a mask. Each one's error against the model in f32 may be half as
large again as eager PyTorch's.
"""

import copy
import functools
import sys
from functools import partial

import torch
import transformers
from harness import Contender, Replay, race, torch_compile
from support.project import BUILD, EXAMPLES
from transformers.integrations.sdpa_attention import sdpa_attention_forward

sys.path[:0] = [str(BUILD / "python"), str(EXAMPLES / "pytorch")]
import llama  # noqa: E402


class FullCache:
    """Holds exactly `length` tokens, so that attention needs no mask."""

    def __init__(self, model, batch, length):
        shape = batch, model.config.num_key_value_heads, length, model.config.head_dim
        empty = partial(torch.empty, shape, dtype=model.dtype, device=model.device)
        self.layers = [(empty(), empty()) for _ in model.model.layers]
        self.positions = torch.arange(length, device=model.device)

    def update(self, keys, values, layer, *_):
        for cache, new in zip(self.layers[layer], (keys, values), strict=True):
            cache.index_copy_(2, self.positions[-new.shape[2] :], new)
        return self.layers[layer]


@functools.cache
def models():
    """In bf16 and in f32. `transformers` makes no mask for an attention function of an unknown name."""
    transformers.AttentionInterface.register("unmasked", sdpa_attention_forward)
    model = llama.seeded_model("cuda", 4, 32000, llama.FULL_WIDTH)
    model.set_attn_implementation("unmasked")
    return model, copy.deepcopy(model).float()


def pytorch_step(model, tokens):
    """Fills a cache with all the tokens, and returns a function that computes the last few again."""
    cache = FullCache(model, *tokens.shape)

    def step(new):
        positions = cache.positions[None, -new.shape[1] :]
        return model(new, position_ids=positions, past_key_values=cache, logits_to_keep=1).logits[:, 0]

    step(tokens)
    return step


def tilec_step(model, tokens):
    ours = llama.Llama(model, *tokens.shape)
    lengths = torch.full(tokens.shape[:1], tokens.shape[1], dtype=torch.int32, device=model.device)
    ours(tokens, lengths)
    return partial(ours, lengths=lengths)


@torch.no_grad()
def measure(case, quick, extras, rounds):
    batch, length, count = case
    model, wide = models()
    tokens = torch.randint(model.config.vocab_size, (batch, length), device=model.device)
    new = tokens[:, -count:].contiguous()
    exact, eager = pytorch_step(wide, tokens)(new), pytorch_step(model, tokens)
    steps = {"tilec": tilec_step(model, tokens)}
    if not quick:
        steps["torch.compile"] = torch_compile(eager, fullgraph=True)
    steps["eager"] = eager

    allowed = 1.5 * llama.error(eager(new), exact)
    for name, step in steps.items():
        if not (error := llama.error(step(new), exact)) <= allowed:
            raise ValueError(f"{name}'s logits have a relative error of {error:.4f}, above {allowed:.4f}")
    results = race([Replay(Contender(name, step), [(new,)]) for name, step in steps.items()], rounds)
    entries = [{"name": name, "is_peer": name != "tilec"} for name in steps]
    return {"contenders": [entry | result for entry, result in zip(entries, results, strict=True)]}


# The batch, each sequence's length, and how many of its tokens are new.
SUITES = {
    "model": {
        "prefill 1x2048": lambda: (1, 2048, 2048),
        "decode 1x2048": lambda: (1, 2048, 1),
        "decode 16x2048": lambda: (16, 2048, 1),
    }
}
