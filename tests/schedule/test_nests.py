"""Random nests of loops and branches around products give what the interpreter gives. All values are small integers.

TILEC_NESTS=A..B picks other seeds.
"""

import itertools
import os
import random

import numpy as np
import pytest

KERNEL = """kernel k(a: f16[M, K], b: f16[K, 64], w: i8[64, K], n: i32[4], inout z: f32[M, K], out y: f32[M, 64]) {{
    grid m in 0..M by {rows} {{
        let x = a[m +: {rows}, 0 +: 64];
        var (s, t, count) = (zeros([{rows}, 64], f32), zeros([{rows}, 64], f32), 0);
        {body}
        y[m +: {rows}, :] = s + 3 * t + f32(count);
    }}
}}"""
WORK = [
    "{s} += a[{m}, {k} +: 64] @ b[{k} +: 64, :];",
    "{s} += a[{m}, {k} +: 32] @ b[{k} +: 32, :];",
    "{s} += x @ b[{k} +: 64, :].T;",
    "{s} += x @ f16(w[:, {k} +: 64]).T;",
    "{s} = a[{m}, {k} +: 64] @ b[0 +: 64, :];",
    "{s} += f16(clamp(x @ b[{k} +: 64, :].T, -1, 1)) @ b[{k} + 64 +: 64, :];",
    "{s} = clamp({s}, -9, 9) + f16(clamp(x @ b[{k} +: 64, :].T, -1, 1)) @ b[{k} +: 64, :];",
    "{s} += f16(clamp({t}, -1, 1)) @ b[{k} +: 64, :];",
    "{s} += clamp(max({t}, axis = 1, keep = true), -2, 2);",
    "{s} += f32(a[{m}, {k} +: 64]);",
    "{s} += clamp(z[{m}, {k} +: 64], -3, 3);",
    "z[{m}, {k} +: 64] = {s};",
    "(s, t) = (t, s);",
    "count += 1;",
]


def nest(dice, names, rows, k="0", depth=0):
    def inside(position):
        return nest(dice, names, rows, position, depth + 1)

    lines = []
    for _ in range(dice.choice([1, 1, 2, 2, 3])):
        i, roll = next(names), dice.random()
        end = dice.choice(["K", "192", "n[0]", "n[1]", "n[2]"] if depth == 0 else ["128", "n[1]", "n[2]"])
        test = dice.choice([f"{k} != n[1]", f"{k} < n[0]", "n[3] > 0", "count % 2 == 0"])
        if roll > [0.7, 0.25, 0.1, 0][depth]:
            s, t = dice.sample("st", 2)
            lines.append(dice.choice(WORK).format(s=s, t=t, k=k, m=f"m +: {rows}"))
        else:
            leave = dice.choice([""] * 4 + [f"if {i} == n[1] {{ continue; }}", f"if {i} > n[0] {{ break; }}"])
            forms = [
                *[lambda i=i, end=end, leave=leave: f"for {i} in 0..{end} by 64 {{ {leave} {inside(i)} }}"] * 4,
                lambda i=i, end=end: f"var {i} = 0; while {i} < {end} {{ {inside(i)} {i} += 64; }}",
                lambda test=test: f"if {test} {{ {inside(k)} }}",
                lambda test=test: f"if {test} {{ {inside(k)} }} else {{ {inside(k)} }}",
            ]
            lines.append(dice.choice(forms)())
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("TILEC_NESTS", "0..24").split(".."))))
def test_agrees_with_the_interpreter(tilec, seed):
    dice, values = random.Random(seed), np.random.default_rng(seed)
    rows = dice.choice([64, 128, 128])
    body = nest(dice, (f"i{count}" for count in itertools.count()), rows)
    (tilec.folder / "k.tile").write_text(KERNEL.format(rows=rows, body=body))
    shapes = {"a": (4 * rows + 9, 336), "b": (336, 64), "w": (64, 336), "z": (4 * rows + 9, 336)}
    for name, shape in shapes.items():
        np.save(tilec.folder / f"{name}.npy", values.integers(-1, 2, shape))
    np.save(tilec.folder / "n.npy", np.int32([200, 64, dice.choice([0, 130]), dice.choice([0, 1])]))
    words = [f"{name}={name}.npy" for name in [*shapes, "n"]] + [f"--arch={dice.choice(['sm_90a'] * 3 + ['sm_80'])}"]
    for device in "sim", "cpu":
        tilec("run", "k.tile", f"--device={device}", *words, f"--save=y=y-{device}.npy", f"--save=z=z-{device}.npy")
    for name in "yz":
        assert np.array_equal(*(np.load(tilec.folder / f"{name}-{device}.npy") for device in ("sim", "cpu")))
