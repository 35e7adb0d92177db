"""One step of AdamW on every parameter of a GPT-2, in f32, against the kernel of `torch.optim.AdamW(fused=True)`."""

import torch
from builds import load_kernel
from harness import Contender, Replay, compare, normal, race

STEP = 3
SETTINGS = dict(lr=1e-2, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.1)


def gpt2_shapes(layers, width):
    norm = [(width,), (width,)]
    linears = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    layer = [*norm, *norm, *(shape for weight in linears for shape in (weight, weight[1:]))]
    return [(50257, width), (1024, width), *layer * layers, *norm]


def exact_step(p, g, m, v, lr, beta1, beta2, eps, weight_decay):
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    update = m / (1 - beta1**STEP) / ((v / (1 - beta2**STEP)).sqrt() + eps)
    return p * (1 - lr * weight_decay) - lr * update, m, v


def tilec_step(words):
    kernel, step = load_kernel("adamw", ["adamw.tile", *words]), torch.tensor([STEP], device="cuda")
    return lambda *lists: kernel(*lists, step, **SETTINGS)


def fused_step(count):
    steps = [torch.tensor(float(STEP), device="cuda")] * count
    return lambda *lists: torch._fused_adamw_(*lists, [], steps, amsgrad=False, maximize=False, **SETTINGS)


def check(step, lists):
    params, grads, means, variances = ([each.clone() for each in tensors] for tensors in lists)
    step(params, grads, means, variances)
    for before, after in zip(zip(*lists, strict=True), zip(params, means, variances, strict=True), strict=True):
        for got, want in zip(after, exact_step(*(each.double() for each in before), **SETTINGS), strict=True):
            compare(got, want, 1e-5)


def measure(shapes, quick, extras, rounds):
    lists = [[normal(*shape, dtype=torch.float32) for shape in shapes] for _ in range(3)]
    lists.append([torch.rand(shape, device="cuda") + 0.01 for shape in shapes])
    steps = {f"tilec {extra}".strip(): tilec_step(extra.split()) for extra in ["", *extras]}
    steps["fused AdamW"] = fused_step(len(shapes))
    for step in steps.values():
        check(step, lists)
    results = race([Replay(Contender(name, step), [lists]) for name, step in steps.items()], rounds)
    entries = [{"name": name, "is_peer": not name.startswith("tilec")} for name in steps]
    contenders = [entry | result for entry, result in zip(entries, results, strict=True)]
    return {"work": 7 * sum(each.nbytes for each in lists[0]), "unit": "TB/s", "traffic": 0, "contenders": contenders}


SUITES = {"adamw": {"gpt2": lambda: gpt2_shapes(12, 768), "gpt2-medium": lambda: gpt2_shapes(24, 1024)}}
