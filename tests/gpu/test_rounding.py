"""Arithmetic with a rounding direction or with flushing, and rounding to tf32, against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

EXACT = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "fma": lambda x, y: x * y + x,
}
DIRECTIONS = "zero", "down", "up"
N = 64


def run_lines(device, element, lines, x, y):
    """Each line is an operation on %a and %b, and gives one row of the result."""
    body = "".join(
        f"%i{i}: i64 = const {i}\n%r{i}: {element}[{N}] = {line}\n"
        f"store %r, %i{i}, %0, %true, %r{i} {{box = [point, {N}]}}\n"
        for i, line in enumerate(lines)
    )
    path = device.tilec.folder / "kernel.tir"
    path.write_text(f"""tile-ir 2
kernel rounding {{
%0: i64 = const 0\n%1: i64 = const 1\n%n: i64 = const {N}\n%rows: i64 = const {len(lines)}
%true: bool = const true\n%pad: {element} = const 0.0
%x: {element}[?] = tensor %n {{index = 0}}
%y: {element}[?] = tensor %n {{index = 1}}
%r: {element}[?, ?] = tensor %rows, %n {{index = 2, access = out}}
grid %0, %1, %1 (%p: i64) {{
%a: {element}[{N}] = load %x, %0, %true, %pad {{box = [{N}]}}
%b: {element}[{N}] = load %y, %0, %true, %pad {{box = [{N}]}}
{body}}}
}}
""")
    return device.run(path, dict(x=x, y=y), "r")


def rounded(exact, direction, dtype):
    nearest = dtype(float(exact))
    upwards = direction == "up" or (direction == "zero" and exact < 0)
    error = Fraction(float(nearest)) - exact
    return np.nextafter(nearest, dtype(np.inf if upwards else -np.inf)) if error and (error < 0) == upwards else nearest


@pytest.mark.parametrize("element, dtype", [("f32", np.float32), ("f64", np.float64)])
def test_directions(device, element, dtype):
    x, y = (np.random.default_rng(1).standard_normal((2, N)) * [[1], [37]]).astype(dtype)
    cases = [(name, direction) for name in EXACT for direction in DIRECTIONS]
    lines = [f"rounded %a, %b{', %a' * (n == 'fma')} {{computes = {n}, rounding = {way}}}" for n, way in cases]
    for (name, direction), got in zip(cases, run_lines(device, element, lines, x, y), strict=True):
        exact = [EXACT[name](Fraction(float(a)), Fraction(float(b))) for a, b in zip(x, y, strict=True)]
        assert list(got) == [rounded(each, direction, dtype) for each in exact], (name, direction)


def test_roots_flushing_and_tf32(device):
    x = np.resize(np.array([2, 3, 1e-40, 1e-30, 1 + 2**-11, 1 + 3 * 2**-11], "f4"), N)
    lines = [f"rounded %a {{computes = sqrt, rounding = {way}}}" for way in ("down", "up")]
    lines += ["rounded %a, %b {computes = mul, flush}", "tf32 %a"]
    below, above, product, short = run_lines(device, "f32", lines, x, np.full(N, 2**-30, "f4"))
    assert (below.astype("f8") ** 2 < x).all() and np.array_equal(np.nextafter(below, np.float32(9)), above)
    assert list(product[:4]) == [2**-29, 3 * 2**-30, 0, 0]
    assert list(short[[0, 4, 5]]) == [2, 1, 1 + 2**-9]
