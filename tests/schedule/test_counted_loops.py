"""A `while` becomes a `for` only where both run the same iterations."""

import numpy as np
import pytest

KERNEL = """kernel k(x: i32[N], inout y: i64[3]) {{
    grid _ in 0..1 {{
        let n = x[0];
        var (count, total) = (0, 0);
        {loop}
        (y[0], y[1], y[2]) = (count, total, i64(i));
    }}
}}"""
STEP = "count += 1; total += x[i64(i) % N];"


def visits(start, goes_on, step):
    seen = []
    while goes_on(start):
        seen.append(start)
        start += step
    return seen, start


def wrapping(n):
    seen, i = [], 100
    while i < n and len(seen) < 40:
        seen.append(i)
        i = (i + 20 + 128) % 256 - 128
    return seen, i


# The loop, what it visits and ends with for each n, and whether it becomes a `for`.
LOOPS = {
    "up": (f"var i = 0; while i < n {{ {STEP} i += 3; }}", lambda n: visits(0, lambda i: i < n, 3), True),
    "at most": (f"var i = i32(2); while i <= 30 {{ {STEP} i += 4; }}", lambda n: visits(2, lambda i: i <= 30, 4), True),
    "down": (f"var i = i64(n); while i >= 2 {{ {STEP} i -= 3; }}", lambda n: visits(n, lambda i: i >= 2, -3), True),
    "above": (f"var i = i64(n); while i > 2 {{ {STEP} i -= 5; }}", lambda n: visits(n, lambda i: i > 2, -5), True),
    "whole steps": (
        f"var i = 0; while i + 4 <= n {{ {STEP} i += 4; }}",
        lambda n: visits(0, lambda i: i + 4 <= n, 4),
        True,
    ),
    "scaled": (f"var i = 0; while i * 8 < n {{ {STEP} i += 1; }}", lambda n: visits(0, lambda i: i * 8 < n, 1), True),
    "two bounds": (
        f"var i = 0; while i < n && i < N {{ {STEP} i += 2; }}",
        lambda n: visits(0, lambda i: i < min(n, 16), 2),
        True,
    ),
    "leading break": (
        f"var i = 1; while true {{ if i >= n {{ break; }} {STEP} i += 2; }}",
        lambda n: visits(1, lambda i: i < n, 2),
        True,
    ),
    "trailing break": (
        f"var i = 0; while true {{ {STEP} i += 2; if i >= n {{ break; }} }}",
        lambda n: visits(0, lambda i: i < max(n, 1), 2),
        True,
    ),
    "wrapping": (f"var i = i8(100); while i < n && count < 40 {{ {STEP} i += 20; }}", wrapping, False),
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_same_iterations_run(device, name):
    loop, expected, _ = LOOPS[name]
    for n in -3, 0, 1, 24, 126:
        x = np.int32([n, *range(7, 22)])
        seen, end = expected(n)
        y = device.run(KERNEL.format(loop=loop), {"x": x, "y": np.zeros(3, np.int64)}, "y")
        assert list(y) == [len(seen), sum(int(x[i % 16]) for i in seen), end], n


@pytest.mark.parametrize("name", LOOPS)
def test_it_is_counted_where_it_can_be(compiled, name):
    loop, _, counted = LOOPS[name]
    assert ("= while " not in compiled(KERNEL.format(loop=loop), "--emit-ir=simplify").stdout) == counted
