"""Pins the simulator to the hardware: on small integers, whose sums are exact in any order, they give the same bits."""

import numpy as np
import pytest
from support.devices import Device

pytestmark = pytest.mark.gpu

PRODUCT = """
kernel product<T = bf16, Sum = f32>(a: T[M, K], b: T[N, K], out c: Sum[M, N]) {
    grid m in 0..M by 64, n in 0..N by 80 {
        var acc = zeros([64, 80], Sum);
        for k in 0..K by 64 {
            acc = mma(a[m +: 64, k +: 64], b[n +: 80, k +: 64].T, acc, fast = T == f32);
        }
        c[m +: 64, n +: 80] = acc;
    }
}
"""

CHAIN = """
kernel chain(a: f16[M, 64], b: f16[N, 64], v: f16[N, 64], out c: f32[M, 64]) {
    grid m in 0..M by 128 {
        var acc = zeros([128, 64], f32);
        for n in 0..N by 64 {
            let scores = a[m +: 128, :] @ b[n +: 64, :].T;
            acc += f16(scores - max(scores, axis = 1, keep = true)) @ v[n +: 64, :];
        }
        c[m +: 128, :] = acc;
    }
}
"""

FOLDS = """
kernel folds(a: i32[M, N], out c: i32[M, N]) {
    let counts = scratch([8], i32, fill = 0);
    grid m in 0..M by 24 {
        atomic_add(counts[a[m +: 24, 0 +: 96] + 3], 1);
    }
    grid m in 0..M by 24 {
        let x = a[m +: 24, 0 +: 96];
        c[m +: 24, 0 +: 96] = cumsum(x, 1) + sum(x, 0, keep = true) + argmax(x, 1, keep = true) + counts[x + 3];
    }
}
"""

LONG_ROW = """
kernel long_row(a: bf16[M, N], out c: f32[M, N]) {
    grid m in 0..M {
        let row = a[m, 0 +: 40960];
        c[m, 0 +: 40960] = sum(row) - row;
    }
}
"""

ALIGNED = dict(a=(264, 328), b=(272, 328))
SMALL = dict(a=(70, 144), b=(96, 144))

# An example's name or a kernel's text, its inputs' shapes, the inputs stored transposed, and its knobs.
CASES = {
    "matmul": ("matmul", ALIGNED, "", {}),
    "matmul-f16-transposed": ("matmul", ALIGNED, "a b", dict(T="f16")),
    "matmul-odd": ("matmul", dict(a=(129, 71), b=(67, 71)), "", {}),
    "matmul-f32": ("matmul", SMALL, "b", dict(T="f32")),
    "matmul-f64": ("matmul", SMALL, "a", dict(T="f64")),
    "matmul-bias-relu": ("matmul_bias_relu", dict(a=(130, 72), b=(136, 72), bias=(136,)), "b", {}),
    "product-tf32": (PRODUCT, SMALL, "", dict(T="f32")),
    "product-e4m3": (PRODUCT, SMALL, "", dict(T="e4m3")),
    "product-i8": (PRODUCT, SMALL, "", dict(T="i8", Sum="i32")),
    "product-of-a-product": (CHAIN, dict(a=(130, 64), b=(150, 64), v=(150, 64)), "", {}),
    "folds-and-atomics": (FOLDS, dict(a=(50, 91)), "", {}),
    "long-row": (LONG_ROW, dict(a=(3, 40001)), "", {}),
}


@pytest.mark.parametrize("arch", ["", "sm_80"], ids=["native", "sm_80"])
@pytest.mark.parametrize("case", CASES)
def test_same_bits(tilec, simulator, examples, case, arch):
    source, shapes, transposed, knobs = CASES[case]
    source = examples / f"{source}.tile" if source.isidentifier() else source
    random = np.random.default_rng(11)
    arguments = {
        name: random.integers(-3, 4, shape).astype("f4", order="F" if name in transposed.split() else "C")
        for name, shape in shapes.items()
    }
    real = Device(tilec, "gpu", arch).run(source, arguments, "c", **knobs)
    simulated = Device(tilec, "simulator", arch, simulator).run(source, arguments, "c", **knobs)
    assert np.isfinite(real).all() and np.ptp(real) > 0
    np.testing.assert_array_equal(simulated, real)
    assert simulated.tobytes() == real.tobytes()
