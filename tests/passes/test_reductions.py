"""Reductions that are deferred or merged give the interpreter's result, with no more barriers than they need."""

import pytest

# Each is a kernel's body, and how many of its reductions trade between warps.
BODIES = {
    "a sum that a loop only accumulates": (
        """var total = i32(7);
           for r in 0..R { total += sum(x[r, :]); }
           y[0, 0] = total;""",
        1,
    ),
    "through two loops, of which one may not run": (
        """var top = i32(-5);
           for r in 0..R { for s in 0..r { top = maximum(max(x[r, :] - x[s, :]), top); } }
           y[0, 0] = top;""",
        1,
    ),
    "a tile of maxima": (
        """var top = zeros([4], i32);
           for r in 0..R by 4 { top = maximum(top, max(x[r +: 4, :], axis = 1)); }
           y[0, 0 +: 4] = top;""",
        0,
    ),
    "sums down columns, beside sums along rows": (
        """var total = zeros([1024], i32);
           for r in 0..R by 4 { total += sum(x[r +: 4, :] * sum(x[r +: 4, :], axis = 1, keep = true), axis = 0); }
           y[0, :] = total;""",
        1,
    ),
    "a sum that the loop reads": (
        """var total = i32(0);
           for r in 0..R { total += sum(x[r, :]); y[r, 0] = total; }""",
        1,
    ),
    "three that are independent": (
        """let v = x[0, :];
           let low = min(v) * 2;
           y[0, :] = v - low + i32(max(f64(v))) * sum(v * v);""",
        1,
    ),
    "one that needs another": (
        """let v = x[0, :];
           y[0, :] = v + sum(v - max(v));""",
        2,
    ),
}


def kernel(body, options):
    return f"""kernel k(x: i32[R, 1024], inout y: i32[R, 1024]) {{ grid _ in 0..1 with {options} {{ {body} }} }}"""


@pytest.mark.parametrize("options", ["warps = 4", "warps = 3", "warps = 2, blocks = 2"])
@pytest.mark.parametrize("name", BODIES)
def test_agrees_with_the_interpreter(tilec, simulator, name, options):
    (tilec.folder / "k.tile").write_text(kernel(BODIES[name][0], options))
    done = tilec("run", "k.tile", "--check", "R=7", env={"TILEC_CUDA_DRIVER": simulator})
    assert "agrees with the interpreter" in done.stdout


@pytest.mark.parametrize("name", BODIES)
def test_exchanges(tilec, name):
    body, exchanges = BODIES[name]
    (tilec.folder / "k.tile").write_text(kernel(body, "warps = 4, specialize = false"))
    lines = tilec("k.tile", "--variant=fast", "--emit-ir=sync").stdout.splitlines()
    trades = [line for line in lines if " reduce " in line and "offset" in line]
    assert len(trades) == exchanges
    assert all(("alternates" in line) == (len(line) - len(line.lstrip()) > 8) for line in trades)
