"""What docs/reference/language.md promises of rounding, on the interpreter, the simulator and the GPU alike."""

import numpy as np
import pytest

HUGE = np.float32([3.3, 517.1, 7.1e10, 9e12, -7.3e20, -1e30, 1.7e34, 1e-30])


def rows_of_equals():
    return HUGE[:, None].repeat(1024, axis=1)


@pytest.mark.parametrize(
    "difference",
    [
        "s * c - max(s * c, axis = 1, keep = true)",
        "s * c - max(s, axis = 1, keep = true) * c",
        "c * min(s, axis = 1, keep = true) - s * c",
        "s * -c + max(s, axis = 1, keep = true) * c",
        "s * c - x[:, 0, none] * c",
        "s * c - tops[:, none]",
        "s * c - sum(s, axis = 1, keep = true) / 1024 * c",
    ],
)
@pytest.mark.parametrize("function", ["1 + ", "exp2", "exp"])
def test_a_product_cancels_with_itself(device, difference, function):
    earlier = "grid _ in 0..1 { tops[:] = max(x[:, :] * c, axis = 1); }" if "tops" in difference else ""
    source = f"""kernel k(x: f32[8, 1024], c: f32, out y: f32[8, 1024]) {{
        let tops = scratch([8], f32);
        {earlier}
        grid _ in 0..1 {{ let s = x[:, :]; y[:, :] = {function}({difference}); }}
    }}"""
    y = device.run(source, {"x": rows_of_equals(), "c": 0.3}, "y")
    np.testing.assert_allclose(y, 1, rtol=0 if function == "1 + " else 5e-6)


def test_a_row_does_not_depend_on_its_neighbours(device):
    source = """kernel k(x: f32[64, 64], c: f32, out y: f32[64, 64]) {
        grid _ in 0..1 { y[:, :] = exp2(x[:, :] * c - max(x[:, :], axis = 1, keep = true) * c); }
    }"""
    x = np.random.default_rng(0).normal(0, 20, (64, 64)).astype(np.float32)
    alone = device.run(source, {"x": x, "c": 0.3}, "y")
    x[::2] = 9e12
    among_large = device.run(source, {"x": x, "c": 0.3}, "y")
    np.testing.assert_array_equal(among_large[::2], 1)
    np.testing.assert_array_equal(among_large[1::2], alone[1::2])


@pytest.mark.parametrize("file", ["attention.tile", "explicit/attention.tile"])
@pytest.mark.parametrize("value", [30720, -98304, 3e14])
def test_attention_on_large_equal_scores(device, examples, file, value):
    q, k = np.full((1, 1, 4, 64), abs(value), np.float32), np.full((1, 1, 300, 64), value, np.float32)
    o = device.run(examples / file, {"q": q, "k": k, "v": np.ones_like(k), "scale": 0.125}, "o", D=64)
    np.testing.assert_array_equal(o, 1)


@pytest.mark.parametrize(
    ("expression", "fused"),
    [("a * b + c", 8), ("c - a * b", 8), ("exp2(a * k - max(a) * k)", 8), ("a * k - max(a) * k", 0)],
)
def test_products_are_fused_where_that_is_safe(tilec, expression, fused):
    (tilec.folder / "k.tile").write_text(f"""kernel k(x: f32[1024], y: f32[1024], k: f32, inout z: f32[1024]) {{
        grid _ in 0..1 with warps = 4 {{ let (a, b, c) = (x[:], y[:], z[:]); z[:] = {expression}; }}
    }}""")
    entry = tilec("k.tile").stdout.split(".entry")[1]
    assert entry.count("fma.rn.f32") == fused
    assert "mul.f32" not in entry and "add.f32" not in entry  # which ptxas would be free to fuse


def any_floats(rng, dtype, shape):
    """A third have any bits, a third are ordinary, and a third lie at the edges."""
    info, bits = np.finfo(dtype), np.dtype(f"u{np.dtype(dtype).itemsize}")
    edges = [0, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 1 / info.tiny, 2 - info.eps, 1, 3, 41]
    kinds = [
        rng.integers(0, np.iinfo(bits).max, shape, bits).view(dtype),
        rng.normal(0, 9, shape).astype(dtype),
        (rng.choice(edges, shape) * rng.choice([-1, 1], shape)).astype(dtype),
    ]
    return np.choose(rng.integers(0, 3, shape), kinds)


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("f32", np.float32), ("f64", np.float64)])
def test_quotients_are_correctly_rounded(device, name, dtype):
    source = """kernel k<T = f32>(x: T[M, 1024], d: T[M], out y: T[5, M, 1024]) {
        grid m in 0..M with warps = 4 {
            static for i in 0..3 { y[i, m, :] = x[m, :] / where(i == 0, d[m], where(i == 1, T(41), T(-0.25))); }
            y[3, m, :] = x[m, :] / broadcast(x[0, :], [1024]);
        }
        grid m in 0..M by 4 with warps = 4 { y[4, m +: 4, :] = x[m +: 4, :] / d[m +: 4, none]; }
    }"""
    rng = np.random.default_rng(1)
    rows = 8192 if device.kind == "gpu" else 192
    x, d = any_floats(rng, dtype, (rows, 1024)), any_floats(rng, dtype, rows)
    # One odd dividend sends its neighbours the long way too, so most rows keep to a few binades, or to zeros.
    with np.errstate(all="ignore"):
        alike = any_floats(rng, dtype, (rows, 1)) * rng.uniform(-4, 4, x.shape).astype(dtype)
        x = np.where(rng.random((rows, 1)) < 0.8, alike, x)
        exact = np.stack([x / d[:, None], x / dtype(41), x / dtype(-0.25), x / x[0], x / d[:, None]])
    y = device.run(source, {"x": x, "d": d}, "y", T=name).astype(dtype)
    np.testing.assert_array_equal(y, exact)
    assert (np.signbit(y) == np.signbit(exact))[~np.isnan(exact)].all()


def to_tf32(x):
    bits = x.view(np.uint32)
    return np.where(np.isnan(x), x, ((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000).view(np.float32))


def tf32_operands():
    """Half are ties, and some are subnormal. The first rows hold what would spoil a whole row of the product."""
    rng = np.random.default_rng(2)
    bits = (rng.normal(0, 1, (64, 64)) * rng.choice([1, 1e30, 1e-30, 1e-38], (64, 64))).astype(np.float32).view("u4")
    bits = np.where(rng.random(bits.shape) < 0.5, bits & 0xFFFFE000 | 0x1000, bits)
    bits[:5, 0] = 0x7FFFFFFF, 0xFFC00000, 0x7F7FFFFF, 0xFF800000, 0x7F800001
    return bits.view(np.float32)


def fast(a, b, accumulator="zeros([64, 64], f32)"):
    return f"mma({a}, {b}, {accumulator}, fast = true)"


def looped(a, b):
    return f"var acc = zeros([64, 64], f32); for k in 0..K by 32 {{ acc = {fast(a, b, 'acc')}; }} c[:, :] = acc;"


SENT = """let both = channel([64, 64], f32, [64, 64], f32);
    role fetch with warps = 1 {{ send(both, {}, one[:, 0 +: 64]); }}
    role math {{ let (p, q) = receive(both); c[:, :] = {}; release(both); }}"""

# Each multiplies `a` by the identity, and so shows what the product took of it.
TF32_PATHS = {
    "loaded once": f"c[:, :] = {fast('a[:, 0 +: 64]', 'one[:, 0 +: 64].T')};",
    "left": looped("a[:, k +: 32]", "one[:, k +: 32].T"),
    "right": looped("one[:, k +: 32]", "a[:, k +: 32].T").replace("= acc;", "= acc.T;"),
    "across its rows": looped("one[:, k +: 32]", "across[k +: 32, :]").replace("= acc;", "= acc.T;"),
    "computed left": looped("-a[:, k +: 32]", "-one[:, k +: 32].T"),
    "computed right": looped("-one[:, k +: 32]", "(-a[:, k +: 32]).T").replace("= acc;", "= acc.T;"),
    "gathered": looped("a[order[:], k +: 32]", "one[:, k +: 32].T"),
    "of a view": "let some = &a[:, 0..K - order[0]]; " + looped("some[:, k +: 32]", "one[:, k +: 32].T"),
    "sent": SENT.format("a[:, 0 +: 64]", fast("p", "q.T")),
    "sent from registers": SENT.format("-a[:, 0 +: 64]", "-" + fast("p", "q.T")),
    "sent from a view": "let some = &a[order[1]..64, :];" + SENT.format("some[-1 +: 64, 0 +: 64]", fast("p", "q.T")),
    "also read whole": SENT.format("a[:, 0 +: 64]", fast("p", "q.T") + "; whole[:, :] = p"),
}


@pytest.mark.parametrize("path", TF32_PATHS)
@pytest.mark.parametrize("depth", [64, 65])  # TMA cannot take the second
def test_fast_products_round_to_tf32(device, path, depth):
    source = f"""kernel k(
        a: f32[64, K], across: f32[K, 64], one: f32[64, K], order: i32[64],
        out c: f32[64, 64], inout whole: f32[64, 64],
    ) {{ grid _ in 0..1 {{ {TF32_PATHS[path]} }} }}"""
    a = np.pad(tf32_operands(), ((0, 0), (0, depth - 64)))
    arguments = {"a": a, "across": a.T.copy(), "one": np.eye(64, depth, dtype=np.float32), "whole": np.zeros((64, 64))}
    c, whole = device.run(source, arguments | {"order": np.arange(64, dtype=np.int32)}, "c whole")
    with np.errstate(invalid="ignore"):
        expected = (to_tf32(a[:, :64, None]) * np.eye(64, dtype=np.float32)).sum(axis=1)
    first = int(path == "sent from a view")
    np.testing.assert_array_equal(c[first:], expected[first:])
    if path == "also read whole":
        np.testing.assert_array_equal(whole, a[:, :64])


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("by_tma", [False, True])
def test_atomic_add_flushes_only_f32_subnormals(device, tilec, name, by_tma):
    source = f"""kernel k(x: {name}[64, 64], z: f16[64, 64], inout y: {name}[64, 64]) {{
        grid _ in 0..1 {{ atomic_add(y[:, :], {name}(where(z[:, :] @ z[:, :] == 0, x[:, :], 0))); }}
    }}""".replace("z[:, :] @ z[:, :]", "z[:, :] @ z[:, :]" if by_tma else "z[:, :]")
    dtype = {"f16": np.float16, "f64": np.float64}.get(name, np.float32)
    tiny = np.finfo(dtype).tiny
    x, y = (np.resize(dtype(terms) * tiny, (64, 64)) for terms in ([0.5, 0, 1.5, 0.5, 2], [0, 0.5, -1, 1, 1]))
    sums = device.run(source, {"x": x, "y": y, "z": np.zeros((64, 64), np.float16)}, "y")
    np.testing.assert_array_equal(sums, np.resize(dtype([0, 0, 0, 1, 3]) * tiny, y.shape) if name == "f32" else x + y)
    assert ("cp.reduce.async.bulk" in tilec("kernel.tile", "--arch=sm_90a").stdout) == (by_tma and name != "f64")
