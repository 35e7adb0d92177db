"""Sources that strain the passes and the back end: kinds of kernel at any size, and kernels that must be refused."""

ROWS = "kernel k(x: f32[M, N], out y: f32[M, N])"
PRODUCTS = "kernel k(a: bf16[M, K], b: bf16[N, K], out c: f32[M, N])"


def repeat(template, count):
    """The template once for each number, which stands in for its `#`."""
    return "\n".join(template.replace("#", str(i)) for i in range(count))


def on_a_row(body, width=1024, options=""):
    return f"{ROWS} {{ grid m in 0..M {options} {{\nvar v = x[m, 0 +: {width}];\n{body}\ny[m, 0 +: {width}] = v; }} }}"


def on_a_product(body, rows=128, columns=128):
    return f"""{PRODUCTS} {{ grid m in 0..M by {rows}, n in 0..N by {columns} {{
        var acc = zeros([{rows}, {columns}], f32);
        {body}
        c[m +: {rows}, n +: {columns}] = acc; }} }}"""


def nest(opening, count, body):
    return repeat(opening, count) + body + "}" * count


STEP = "v = v * v + f32(#);"
PRODUCT = "acc += a[m +: 128, k +: 64] @ b[n +: 128, k +: 64].T;"
SMALL_PRODUCT = "acc += a[m +: 32, k +: 16] @ b[n +: 32, k +: 16].T;"

# Each kind has a count that is usual for a large real kernel, and a function from a count to the source.
GROWING = {
    "arithmetic": (200, lambda count: on_a_row(repeat(STEP, count))),
    "loads": (20, lambda count: on_a_row(repeat("v += x[m + #, 1024 +: 1024];", count))),
    "stores": (20, lambda count: on_a_row(repeat("y[m, 1024 * (# + 1) +: 1024] = v + f32(#);", count))),
    "updates": (20, lambda count: on_a_row(repeat("y[m, 4 * # +: 1024] += v;", count))),
    "gathers": (10, lambda count: on_a_row(repeat("v += x[m, i32(v) + #];", count))),
    "reductions": (20, lambda count: on_a_row(repeat("v += sum(v * v);", count))),
    "transpositions": (
        10,
        lambda count: on_a_row(repeat("v += reshape(reshape(v, [32, 32]).T, [1024]);", count)),
    ),
    "branches": (20, lambda count: on_a_row(repeat("if x[m, #] > 0.0 { v = v * v + x[#, 0 +: 1024]; }", count))),
    "product loops": (
        4,
        lambda count: on_a_product(repeat(f"for k in 64 * #..K by 64 {{ {SMALL_PRODUCT} }}", count), 32, 32),
    ),
    "products": (
        32,
        lambda count: on_a_product(f"static for k in 0..{16 * count} by 16 {{ {SMALL_PRODUCT} }}", 32, 32),
    ),
    "wgmma loops": (3, lambda count: on_a_product(repeat(f"for k in 64 * #..K by 64 {{ {PRODUCT} }}", count))),
    "nested loops": (4, lambda count: on_a_row(nest("for i# in 0..N { v += sum(v) + y[m, i#];", count, ""))),
    "nested branches": (10, lambda count: on_a_row(nest("if x[m, #] > 0.0 { v = v * v + 1.0;", count, ""))),
    "grids": (
        5,
        lambda count: f"{ROWS} {{ {repeat('grid m in #..M { y[m, 0 +: 1024] += x[m, # +: 1024]; }', count)} }}",
    ),
    "declined plans": (
        3,
        lambda count: (
            f"{ROWS} {{ "
            + repeat("grid m in #..M with specialize = true { y[m, 0 +: 1024] += x[m, 0 +: 1024]; }", count)
            + " }"
        ),
    ),
}

TOO_LONG = "limit of 250000 instructions"

# Each is within the front end's limits. The text is part of the message that must refuse it.
OVERSIZED = {
    "long code on large tiles": (
        on_a_row("static for i in 0..10000 { v = v * v + f32(i); }", 32000, "with warps = 1"),
        TOO_LONG,
    ),
    "long code on small tiles": (on_a_row("static for i in 0..100000 { v = v * v + f32(i); }"), TOO_LONG),
    "many loads": (on_a_row("static for i in 0..20000 { v += x[m + i, 0 +: 1024]; }"), TOO_LONG),
    "many reductions": (on_a_row("static for i in 0..20000 { v += sum(v); }"), TOO_LONG),
    "many products": (on_a_product(f"static for k in 0..320000 by 64 {{ {PRODUCT} }}"), TOO_LONG),
    "many grids": (
        f"{ROWS} {{ {repeat('grid m in #..M { y[m, 0 +: 1024] = x[m, # +: 1024]; }', 10000)} }}",
        "the limit is 256",
    ),
    "one unroll": (on_a_row("for i in 0..N with unroll = 1000000 { v = v * v + 1.0; }"), TOO_LONG),
    "nested unrolls": (on_a_row(nest("for i# in 0..N with unroll = 16 {", 8, "v = v * v + 1.0;")), TOO_LONG),
    "stages": (on_a_product(f"for k in 0..K by 64 with stages = 1000000 {{ {PRODUCT} }}"), "of shared memory"),
    "large tile": (
        f"{ROWS} {{ grid m in 0..M by 2048 {{ y[m +: 2048, 0 +: 2048] = x[m +: 2048, 0 +: 2048] * 2.0; }} }}",
        "4096 registers in each",
    ),
    "large accumulator": (
        on_a_product("acc += a[m +: 2048, 0 +: 64] @ b[n +: 2048, 0 +: 64].T;", 2048, 2048),
        "8192 registers a thread",
    ),
    "long product": (
        on_a_product("acc += a[m +: 16, 0 +: 262144] @ b[n +: 8, 0 +: 262144].T;", 16, 8),
        "12288 KiB of shared memory",
    ),
    "wide maths": (on_a_row("static for i in 0..100 { v = pow(v, sin(v)); }", 32000, "with warps = 1"), TOO_LONG),
    "warps": (on_a_row("", options="with warps = 1000000"), "from 1 to 32"),
}
