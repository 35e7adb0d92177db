"""Grids in branches and loops: the launcher must run the same ones as the interpreter, with the same values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def logging(body):
    """In `body`, LOG(x) is a grid that appends x to the log."""
    body = body.replace("LOG(", "grid _ in 0..1 { append(log, length, ").replace(")!", "); }")
    return f"""
fn append(log, length, x) {{ log[atomic_add(length[0], 1)] = i64(x); }}
kernel k(a: i64, b: i64, c: i64, out log: i64[24], out length: i32[1]) {{
    grid _ in 0..1 {{ log[:] = 0; length[0] = 0; }}
    {body}
}}"""


# The body, the values of a, b and c, and the log.
PROGRAMS = {
    "a loop": ("for i in a..b by c { LOG(i)! LOG(-i)! }", (1, 8, 3), [1, -1, 4, -4, 7, -7]),
    "downwards": ("for i in a..b by c { LOG(i)! }", (5, -2, -3), [5, 2, -1]),
    "no step": ("for i in a..b by c { LOG(i)! } LOG(9)!", (1, 8, 0), [9]),
    "near the limit": ("for i in a..b by c { LOG(i)! }", (2**63 - 9, 2**63 - 1, 5), [2**63 - 9, 2**63 - 4]),
    "branches": (
        "for i in 0..4 { if i == a { LOG(10)! } else if i > b { LOG(20 + i)! } else { LOG(30)! } }",
        (1, 2, 0),
        [30, 10, 30, 23],
    ),
    "nested": ("for i in 0..a { for j in i..b { LOG(10 * i + j)! } LOG(i + b)! }", (3, 2, 0), [0, 1, 2, 11, 3, 4]),
    "unrolled": (
        "static for i in 0..3 { if i != 1 { if a > i { LOG(arange(i + 1).shape[0])! } } } if false { LOG(no)! }",
        (5, 0, 0),
        [1, 3],
    ),
    "carried": (
        "var (x, y) = (a, b); for i in 0..c { LOG(x)! (x, y) = (y, x); } LOG(x + 1)! LOG(y + 1)!",
        (1, 2, 3),
        [1, 2, 1, 3, 2],
    ),
    "carried past no trip": ("var x = f32(a); for i in 0..c { LOG(x + 1)! x *= 2; } LOG(x + 1)!", (7, 0, 0), [8]),
    "doubling": ("var w = a; while w < b { LOG(w)! w *= 2; } LOG(w)!", (3, 20, 0), [3, 6, 12, 24]),
    "jumps": ("for i in 0..9 { if i == a { continue; } LOG(i)! if i == b { break; } }", (1, 3, 0), [0, 2, 3]),
    "a jump out of unrolled code": ("static for i in 0..4 { if i == a { break; } LOG(i)! }", (2, 0, 0), [0, 1]),
    "assigned in a branch": (
        "var n = a; for i in 0..3 { if i != b { for j in 0..c { LOG(n)! n += 1; } } LOG(-n)! }",
        (5, 1, 2),
        [5, 6, -7, -7, 7, 8, -9],
    ),
    "shared with a skipped arm": ("for i in 0..3 { if i == a { LOG(i * b)! } LOG(i * b)! }", (1, 7, 0), [0, 7, 7, 14]),
    "computed on the GPU": (
        "for i in 0..a { let ones = popcount(i); grid p in 0..ones { append(log, length, ones); } }",
        (4, 0, 0),
        [1, 1, 2, 2],
    ),
    "claimed points": (
        "for i in 1..a { grid p in 0..5 with persistent = dynamic { append(log, length, i); } }",
        (4, 0, 0),
        [1] * 5 + [2] * 5 + [3] * 5,
    ),
    "roles": (
        """for i in 0..a { grid _ in 0..1 {
            let passed = channel([], i64);
            role first { send(passed, i + b); }
            role second { append(log, length, receive(passed)); release(passed); }
        } }""",
        (2, 5, 0),
        [5, 6],
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_grids_run_in_the_order_of_the_source(device, name):
    body, values, want = PROGRAMS[name]
    log, length = device.run(logging(body), dict(zip("abc", values, strict=True)), "log length")
    assert log[: length[0]].tolist() == want


def test_passes_of_a_scan_take_turns_with_two_views(device):
    source = """kernel k(x: i32[N], out y: i32[N]) {
        let halves = scratch([2, N], i32);
        grid i in 0..N by 128 { halves[0, i +: 128] = x[i +: 128]; }
        var (from, to, gap) = (&halves[0, :], &halves[1, :], 1);
        while gap < N {
            grid i in 0..N by 128 { to[i +: 128] = from[i +: 128] + from[i - gap +: 128]; }
            (from, to, gap) = (to, from, 2 * gap);
        }
        grid i in 0..N by 128 { y[i +: 128] = from[i +: 128]; }
    }"""
    x = np.arange(700, dtype=np.int32) % 13
    assert_array_equal(device.run(source, {"x": x}, "y"), x.cumsum())


def test_a_product_in_a_loop_may_be_divided_among_blocks(device, tilec):
    source = """kernel k(a: f16[16, K], b: f16[3, 16, K], n: i64, inout c: f32[16, 16]) {
        for i in 0..n { grid _ in 0..1 {
            var acc = zeros([16, 16], f32);
            for k in 0..K by 64 { acc += a[:, k +: 64] @ b[i, :, k +: 64].T; }
            c[:, :] = 2 * c[:, :] + acc;
        } }
    }"""
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in [(16, 8192), (3, 16, 8192)])
    want = sum(2 ** (2 - i) * (a.astype(np.float32) @ b[i].T.astype(np.float32)) for i in range(3))
    assert_array_equal(device.run(source, {"a": a, "b": b, "n": 3, "c": np.zeros((16, 16), np.float32)}, "c"), want)
    assert "//     scratch $0 f32" in tilec("kernel.tile", "-o", "-").stdout


def test_a_flat_tensor_is_read_at_an_offset_that_the_loop_moves(device):
    source = """kernel k(a: f16[L], b: f16[64, 64], pitch: i64, n: i64, out c: f32[3, 64, 64]) {
        var rows_apart = pitch;
        for i in 0..n {
            grid _ in 0..1 {
                let at = arange(64)[:, none] * pitch + arange(64)[none, :];
                let wider = arange(64)[:, none] * rows_apart + arange(64)[none, :];
                c[i, :, :] = (a[i * 8 * pitch + at] @ b[:, :]) + a[wider] @ b[:, :];
            }
            rows_apart += 3;
        }
    }"""
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in [(80 * 64,), (64, 64)])
    rows, columns = np.ogrid[:64, :64]
    want = [(a[512 * i + 64 * rows + columns] + a[(64 + 3 * i) * rows + columns]) @ b.astype("f4") for i in range(3)]
    assert_array_equal(device.run(source, {"a": a, "b": b, "pitch": 64, "n": 3}, "c"), want)


@pytest.mark.parametrize("n, bits", [(0, 8), (1, 32), (700, 32), (700, 11)])
def test_the_radix_sort_is_stable(device, examples, n, bits):
    keys = np.random.default_rng(n).integers(0, 2**32, n, np.uint32)
    got = device.run(examples / "radix_sort.tile", {"keys": keys, "bits": bits}, "sorted", B=256)
    assert_array_equal(got, keys[np.argsort(keys & np.uint32(2**bits - 1), kind="stable")])


@pytest.mark.parametrize(
    "body, message",
    [
        ('for i in 0..5 { LOG(i)! assert(i != a, "not that one"); }', "not that one"),
        ('for i in 0..5 { grid p in 0..2 { assert(i != a, "not that one"); } }', "not that one"),
        ("for i in 0..5 { grid p in 0..9 by a - i { } }", "a grid's step must be positive"),
        ("var w = b; while w < 9 { LOG(w)! w *= 2; }", "repeat more than 4194304 times"),
    ],
)
def test_a_call_is_refused_before_anything_runs(device, tilec, body, message):
    with pytest.raises(AssertionError, match=message):
        device.run(logging('print("started");' + body), {"a": 3, "b": 0, "c": 0}, "log")
    assert tilec("run", "kernel.tile", "--device=cpu", "a=3", "b=0", "c=0", status=1).stdout == ""


def test_an_assertion_counts_only_where_it_is_reached(device):
    body = "if a > 0 { assert(b > 0); LOG(1)! } for i in 0..a { assert(c > i); LOG(i)! } LOG(5)!"
    assert device.run(logging(body), {"a": 0, "b": 0, "c": 0}, "log")[0] == 5


# § marks the place of the error.
MISUSE = {
    "§if exp(f32(a)) > 2 { LOG(1)! }": "the launcher must compute this condition",
    "§for i in 0..popcount(a) { LOG(i)! }": "the launcher must compute how often this loop runs",
    "var x = 1.0; §while x < 9 { LOG(1)! x = exp(x); }": "the launcher must compute",
    "var t = arange(4); §for i in 0..a { LOG(1)! t += 1; }": "each var that this loop assigns",
    "if §length[0] > 0 { LOG(1)! }": "only inside a grid",
    "var n = 1; for i in 0..a { LOG(1)! n *= 2; } let s = §scratch([n], f32);": "must compute this tensor's shape",
    "for i in 0..a { let s = §scratch([4], f32); LOG(1)! }": "outside any grid, loop or run-time branch",
    "for i in 0..a { grid p in 0..2 { §break; } }": "outside any loop of its grid",
    "grid p in 0..2 { if a > 0 { §grid q in 0..2 { } } }": "not in a fn or another grid",
    "var n = 0; for i in 0..a { grid p in 0..2 { §n += 1; } }": "cannot assign it",
    "if a > 0 { §return; } LOG(1)!": "put the grids under an 'if'",
}


@pytest.mark.parametrize("body", MISUSE)
def test_misuse_is_an_error_with_its_place(tilec, body):
    source = logging(body)
    column = source.splitlines()[4].index("§") + 1
    (tilec.folder / "k.tile").write_text(source.replace("§", ""))
    first = tilec("k.tile", "--emit-ir", status=1).stderr.splitlines()[0]
    assert first.startswith(f"k.tile:5:{column}: error:") and MISUSE[body] in first


def test_explain_says_when_a_grid_is_launched(tilec):
    (tilec.folder / "k.tile").write_text(logging("for i in 0..a {\n if i != b { LOG(i)! } }"))
    explained = " ".join(tilec("k.tile", "--explain").stdout.split())
    assert "only on its side of the branch on line 6; launched in each iteration of the loop on line 5" in explained
