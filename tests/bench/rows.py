"""Kernels that read each bf16 row once, against the speed of memory and against torch.compile.

The speed of memory is that of an elementwise pass over the same input, with its time scaled to the bytes that the
kernel must move.
"""

from functools import partial

import torch
from harness import Case, Contender, normal, torch_compile

EPS = 1e-5


def softmax(wide, x):
    return x.to(wide).softmax(1)


def rmsnorm(wide, x, weight, eps):
    x = x.to(wide)
    return x * (x.square().mean(1, keepdim=True) + eps).rsqrt() * weight.to(wide)


def cross_entropy(wide, logits, labels):
    return torch.nn.functional.cross_entropy(logits.to(wide), labels, reduction="none")


def compiled(function):
    """`function` in f32, rounded to the output's type, as torch.compile makes it for one shape."""
    built = None

    def run(*tensors):
        nonlocal built
        if not built:
            dtype = tensors[-1].dtype
            built = torch_compile(lambda *inputs: function(torch.float32, *inputs).to(dtype))
        return built(*tensors[:-1])

    return Contender("torch.compile", run, compiles=True)


def row_case(function, elements, moved, **fields):
    elementwise = Contender(
        "elementwise",
        lambda x, *rest: torch.neg(x, out=rest[-1]),
        scale=moved / (4 * elements),
        reference=lambda x, *_: -x.double(),
        output=lambda x, *_: torch.empty_like(x),
    )
    defaults = {"kernel": function.__name__, "output": elementwise.output, "output_name": "y", "tolerance": 2**-7}
    return Case(
        source=f"{function.__name__}.tile",
        reference=partial(function, torch.float64),
        work=moved,
        unit="TB/s",
        peers=[elementwise, compiled(function)],
        **defaults | fields,
    )


def softmax_case(m, n):
    return row_case(softmax, m * n, moved=4 * m * n, kernel="softmax_rows", inputs=lambda: (normal(m, n),))


def rmsnorm_case(m, n):
    return row_case(
        rmsnorm,
        m * n,
        moved=4 * m * n + 2 * n,
        inputs=lambda: (normal(m, n), normal(n), EPS),
        words=["RESIDUAL=false"],
    )


def cross_entropy_case(m, n):
    """The loss alone: it reads the logits and the labels, and writes one f32 a row."""
    return row_case(
        cross_entropy,
        m * n,
        moved=2 * m * n + 12 * m,
        inputs=lambda: (normal(m, n), torch.randint(n, (m,), device="cuda")),
        output=lambda logits, _: logits.new_empty(m, dtype=torch.float32),
        output_name="loss",
        tolerance=1e-5,
        words=["GRADIENT=false"],
    )


CASES = {"softmax": softmax_case, "rmsnorm": rmsnorm_case, "cross-entropy": cross_entropy_case}
SHAPES = [(32768, 4096), (4096, 32768), (2048, 131072), (8192, 50257)]

SUITES = {"rows": {f"{name} {m}x{n}": partial(case, m, n) for name, case in CASES.items() for m, n in SHAPES}}
