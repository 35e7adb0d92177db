"""Asynchronous work, and inline PTX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.integers import integers

A, B = integers(64, 32), integers(32, 48)
AB = A @ B


def with_operands(body):
    return f"""fn start(a, b) {{ return async(a @ b); }}
    kernel k<T = f16>(x: T[64, 32], w: T[32, 48], n: i64, out y: f32[64, 48]) {{ grid p in 0..1 {{
        let (a, b) = (x[:, :], w[:, :]);
        let ones = full([64, 48], 1, f32);
        {body}
    }} }}"""


BODIES = {
    "product": ("y[:, :] = wait(async(a @ b));", AB),
    "sum": ("y[:, :] = wait(async(ones + a @ b));", AB + 1),
    "sum reversed": ("y[:, :] = wait(async(a @ b + 2));", AB + 2),
    "mma": ("y[:, :] = wait(async(mma(a, b, ones)));", AB + 1),
    "computed operands": ("y[:, :] = wait(async((a + a) @ -b));", -2 * AB),
    "from a fn": ("y[:, :] = wait(start(a, b));", AB),
    "tile": ("y[:, :] = wait(async(ones));", 0 * AB + 1),
    "chained": ("y[:, :] = wait(async(mma(a, b, async(a @ b))));", 2 * AB),
    "chained without async": ("var f = async(a @ b); f += a @ b; y[:, :] = wait(f);", 2 * AB),
    "in order": ("let f = async(a @ b); let g = async(ones + a @ b); y[:, :] = wait(f) * 2 - wait(g);", AB - 1),
    "out of order": ("let f = async(a @ b); let g = async(ones + a @ b); y[:, :] = wait(g) * 2 - wait(f);", AB + 2),
    "twice": ("let f = async(a @ b); y[:, :] = wait(f) + wait(f);", 2 * AB),
    "never": ("let f = async(a @ b); y[:, :] = ones;", 0 * AB + 1),
    "accumulator kept": ("let f = async(ones + a @ b); y[:, :] = ones + wait(f);", AB + 2),
    "future kept": ("let f = async(a @ b); let g = async(f + a @ b); y[:, :] = wait(g) + wait(f);", 3 * AB),
    "beside a plain product": ("let f = async(a @ b); let c = a @ -b; y[:, :] = wait(f) - c;", 2 * AB),
    "loop": ("var f = async(ones); for j in 0..n { f = async(f + a @ b); } y[:, :] = wait(f);", 3 * AB + 1),
    "empty loop": ("var f = async(a @ b); for j in n..0 { f = async(f + a @ b); } y[:, :] = wait(f);", AB),
    "one ahead": (
        "var f = async(a @ b); var acc = ones; for j in 0..n { acc += wait(f); f = async(a @ b); } y[:, :] = acc;",
        3 * AB + 1,
    ),
    "two in flight": (
        "var f = async(a @ b); var acc = ones;"
        "for j in 0..n { let next = async(a @ b); acc += wait(f); f = next; } y[:, :] = acc + wait(f);",
        4 * AB + 1,
    ),
    "branch taken": ("var f = async(ones); if n > 0 { f = async(a @ b); } y[:, :] = wait(f);", AB),
    "branch skipped": ("var f = async(a @ b); if n < 0 { f = ones; } y[:, :] = wait(f);", AB),
    "break": (
        "var f = async(ones); for j in 0..9 { if j == n { break; } f += a @ b; } y[:, :] = wait(f);",
        3 * AB + 1,
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_future_gives_its_product(run, name):
    body, want = BODIES[name]
    assert_array_equal(run(with_operands(body), x=A, w=B, n=3), want)


@pytest.mark.parametrize("elem", ["bf16", "f32", "e4m3"])
def test_any_product_may_be_asynchronous(run, elem):
    assert_array_equal(run(with_operands(BODIES["loop"][0]), x=A, w=B, n=2, knobs={"T": elem}), 2 * AB + 1)


def test_a_small_batched_integer_product_may_be_asynchronous(run):
    source = """kernel k(x: i8[2, 5, 7], out y: i32[2, 5, 5]) { grid p in 0..1 {
        y[:, :, :] = wait(async(x[:, :, :] @ x[:, :, :].T));
    } }"""
    x = integers(2, 5, 7, dtype=np.int8)
    assert_array_equal(run(source, x=x), x.astype(np.int32) @ x.transpose(0, 2, 1))


@pytest.mark.parametrize(
    "step",
    [
        "acc = async(acc + x @ w.T); if k > 0 { release(c); }",
        "if k > 0 { release(c); } acc = async(acc + x @ w.T);",
        "acc = async(wait(async(acc + x @ w.T))); if k > 0 { release(c); }",
    ],
    ids=["one running", "none running", "waited"],
)
@pytest.mark.parametrize("shape", [(64, 64, 320), (70, 100, 130), (1, 1, 0)])
def test_a_release_waits_for_the_products_that_read_its_slot(run, step, shape):
    source = f"""kernel k(a: f16[M, K], b: f16[N, K], out y: f32[M, N]) {{ grid m in 0..M by 64, n in 0..N by 64 {{
        let c = channel([64, 64], f16, [64, 64], f16) with stages = 2;
        role fetch {{ for k in 0..K by 64 {{ send(c, a[m +: 64, k +: 64], b[n +: 64, k +: 64]); }} }}
        role math {{
            var acc = async(zeros([64, 64], f32));
            for k in 0..K by 64 {{ let (x, w) = receive(c); {step} }}
            if K > 0 {{ release(c); }}
            y[m +: 64, n +: 64] = wait(acc);
        }}
    }} }}"""
    a, b = integers(shape[0], shape[2]), integers(shape[1], shape[2])[::-1].copy()
    assert_array_equal(run(source, a=a, b=b), a @ b.T)


def test_a_product_reads_a_buffer_as_it_was_at_the_start(run):
    source = """kernel k(x: f16[64, 64], out y: f32[64, 64]) { grid p in 0..1 {
        let b = buffer([64, 64], f16);
        b[:, :] = x[:, :];
        let f = async(x[:, :] @ b[:, :]);
        b[:, :] = 1;
        y[:, :] = wait(f) + f32(b[:, :]);
    } }"""
    x = integers(64, 64)
    assert_array_equal(run(source, x=x), x @ x + 1)


def test_a_var_carries_a_store(run):
    source = """kernel k(x: f32[M, 64], out y: f32[M, 64]) { grid p in 0..1 {
        var stored = async(store(y[0, :], x[0, :]));
        for m in 1..M { wait(stored); stored = async(store(y[m, :], x[m, :] + y[m - 1, :])); }
        wait(stored);
    } }"""
    assert_array_equal(run(source, x=integers(4, 64)), integers(4, 64).cumsum(0))


def test_an_atomic_add_gives_the_old_values(run):
    source = """kernel k(inout x: f32[N], out y: f32[N]) { grid p in 0..N by 64 {
        let added = async(atomic_add(x[p +: 64], 1));
        async(atomic_add(x[p +: 64], 2));
        y[p +: 64] = wait(added);
    } }"""
    assert_array_equal(run(source, "x y", x=integers(100)), [integers(100) + 3, integers(100)])


@pytest.mark.parametrize(
    "text", ["xor.b32 $0, $1, $2;", " xor.b32  %0 ,%2,\\t%1 ", "xor.b32", "lop3.b32 $0, $1, $2, 0, 0x3c"]
)
def test_ptx_has_several_spellings(run, text):
    source = f"""fn either(a, b) {{ return a ^ b; }}
    kernel k(x: i32[N], out y: i32[N]) {{ grid p in 0..N by 128 {{
        y[p +: 128] = ptx("{text}", i32, x[p +: 128], 5, fallback = either);
    }} }}"""
    x = integers(200, dtype=np.int32)
    assert_array_equal(run(source, x=x), x ^ 5)


def test_ptx_broadcasts_operands_of_several_types(run):
    source = """fn pick(a, b, c) { if c { return a; } return b; }
    kernel k(x: f32[8], out y: f32[8, 8]) { grid p in 0..1 {
        y[:, :] = ptx("selp.f32", f32, x[:, none], x[none, :], x[:] > 0, fallback = pick);
    } }"""
    x = integers(8)
    assert_array_equal(run(source, x=x), np.where(x > 0, x[:, None], x))


def test_ptx_gives_a_scalar_of_another_type(run):
    source = """fn bits_set(x) { var n = u32(0); for i in 0..64 { n += u32(x >> u64(i)) & 1; } return n; }
    kernel k(x: u64, out y: u32[1]) { grid p in 0..1 { y[0] = ptx("popc.b64", u32, x, fallback = bits_set); } }"""
    assert_array_equal(run(source, x=0xF0F0_0000_0001), [9])


def test_ptx_takes_a_built_in_fallback_and_works_in_a_fold(run):
    source = """fn larger(a, b) { return ptx("max.f32", f32, a, b, fallback = maximum); }
    kernel k(x: f32[4, 64], out y: f32[4]) { grid p in 0..1 {
        y[:] = reduce(larger, ptx("ex2.approx.f32", f32, x[:, :], fallback = exp2), axis = 1);
    } }"""
    x = integers(4, 64) - np.arange(4, dtype=np.float32)[:, None]
    assert_allclose(run(source, x=x), np.exp2(x).max(1), rtol=1e-6)
