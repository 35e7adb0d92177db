"""Products of f32 at full precision, which run on FMAs, and of f64, which run on Tensor Cores; and `with tf32`."""

import numpy as np
import pytest

STORAGE = pytest.mark.parametrize(
    "a, b", [("", "T"), ("", ""), ("T", "T"), ("T", "")], ids=["ABt", "AB", "AtBt", "AtB"]
)
TYPES = {"f32": np.float32, "f64": np.float64}


def product(a="", b="T"):
    return f"""
    kernel k<T = f32, BM = 64, BN = 128, BK = 32>(a: T[{"K, M" if a else "M, K"}], b: T[{"N, K" if b else "K, N"}],
                                                  out c: T[M, N]) {{
        grid m in 0..M by BM, n in 0..N by BN {{
            var acc = zeros([BM, BN], T);
            for k in 0..K by BK {{
                let x = {"a[k +: BK, m +: BM].T" if a else "a[m +: BM, k +: BK]"};
                acc += x @ {"b[n +: BN, k +: BK].T" if b else "b[k +: BK, n +: BN]"};
            }}
            c[m +: BM, n +: BN] = acc;
        }}
    }}"""


def operands(integers, elem, a="", b="T", k=44):
    """The first has more digits than the next narrower type holds."""
    first = integers(*((k, 76) if a else (76, k))).astype(TYPES[elem]) * (2**30 + 1 if elem == "f64" else 2**12 + 1)
    return {"a": first, "b": integers(*((140, k) if b else (k, 140))).astype(TYPES[elem])}


@STORAGE
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_f32_takes_the_widest_vectors_of_its_operands(checked, integers, a, b, arch):
    ptx = checked(product(a, b), f"--arch={arch}", **operands(integers, "f32", a, b))
    assert "fma.rn.f32" in ptx and "mma" not in ptx and ("cp.async.bulk" in ptx) == (arch == "sm_90a")
    assert ("ld.shared.v4" in ptx) == (not a or bool(b)) and ("ld.shared.v2" in ptx) == (not b)


@STORAGE
@pytest.mark.parametrize("arch, shape", [("sm_80", "m8n8k4"), ("sm_90a", "m16n8k8")])
def test_f64_runs_on_tensor_cores(checked, integers, a, b, arch, shape):
    ptx = checked(product(a, b), "-DT=f64", "-DBK=16", f"--arch={arch}", **operands(integers, "f64", a, b))
    assert f"mma.sync.aligned.{shape}.row.col.f64" in ptx and "fma.rn.f64" not in ptx
    assert ("ld.shared.v2.b64" in ptx) == (not a or bool(b))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_f64_operands_in_registers_have_their_terms_in_the_same_order(checked, integers, arch):
    source = """
    kernel k(a: f64[40, 32], b: f64[32, 48], v: f64[48, 24], out c: f64[40, 24]) {
        grid i in 0..1 { c[:, :] = ((a[:, :] + 1) @ b[:, :]) @ (v[:, :] * 2); }
    }"""
    shapes = {"a": (40, 32), "b": (32, 48), "v": (48, 24)}
    checked(source, f"--arch={arch}", **{name: integers(*shape).astype(np.float64) for name, shape in shapes.items()})


@STORAGE
def test_f32_with_few_rows_is_transposed(checked, tilec, integers, a, b):
    checked(product(a, b), "-DBM=16", **operands(integers, "f32", a, b))
    assert "times f32[32, 16]" in " ".join(tilec("k.tile", "-DBM=16", "--explain").stdout.split())


@pytest.mark.parametrize("elem", TYPES)
@pytest.mark.parametrize("tile", [(1, 1, 1), (5, 7, 3), (24, 20, 6), (40, 9, 12), (128, 8, 17), (48, 136, 72)], ids=str)
def test_tiles_of_any_size(checked, integers, elem, tile):
    knobs = [f"-D{name}={size}" for name, size in zip(["BM", "BN", "BK"], tile, strict=True)]
    tensors = {name: x[: 2 * tile[i] + 1] for i, (name, x) in enumerate(operands(integers, elem, k=21).items())}
    checked(product(), f"-DT={elem}", *knobs, **tensors)


@pytest.mark.parametrize("elem", TYPES)
def test_a_batch_of_products_feeds_another(checked, integers, elem):
    source = """
    kernel k<T = f32>(a: T[3, 20, 12], b: T[3, 12, 10], v: T[3, 10, 16], out c: T[3, 20, 16]) {
        grid i in 0..1 { c[:, :, :] = (a[:, :, :] @ b[:, :, :] + 1) @ v[:, :, :]; }
    }"""
    shapes = {"a": (3, 20, 12), "b": (3, 12, 10), "v": (3, 10, 16)}
    checked(source, f"-DT={elem}", **{name: integers(*shape).astype(TYPES[elem]) for name, shape in shapes.items()})


OPTION = """
fn times(x, y) {{ return x @ y; }}
kernel k(a: f32[64, 8], b: f32[8, 8], out c: f32[4, 64, 8]) {kernel} {{
    grid i in 0..1 {grid} {{
        let (x, y, zero) = (a[:, :], b[:, :], zeros([64, 8], f32));
        c[0, :, :] = times(x, y);
        c[1, :, :] = mma(x, y, zero);
        c[2, :, :] = mma(x, y, zero, fast = false);
    }}
    grid i in 0..1 {{ c[3, :, :] = a[:, :] @ b[:, :]; }}
}}"""


@pytest.mark.parametrize(
    "kernel, grid, rounded",
    [
        ("", "", []),
        ("with tf32 = true", "", [0, 1, 3]),
        ("", "with tf32 = true", [0, 1]),
        ("with tf32 = true", "with tf32 = false", [3]),
    ],
)
def test_the_option_rounds_the_products_of_its_grids(checked, tmp_path, kernel, grid, rounded):
    a = np.full((64, 8), 1 + 2**-12, np.float32)
    checked(OPTION.format(kernel=kernel, grid=grid), a=a, b=np.eye(8, dtype=np.float32))
    for i, result in enumerate(np.load(tmp_path / "sim.npy")):
        assert (result == (1 if i in rounded else a)).all()


def test_the_option_leaves_8_bit_sums_promoted(tilec, tmp_path):
    (tmp_path / "k.tile").write_text("""
    kernel k(a: e4m3[64, 256], b: e4m3[256, 8], out c: f32[64, 8]) with tf32 = true {
        grid i in 0..1 { c[:, :] = a[:, :] @ b[:, :]; }
    }""")
    ir = tilec("k.tile", "--emit-ir").stdout
    assert "mma" in ir and "fast" not in ir


def test_no_flag_or_tuning_file_allows_tf32(tilec, examples, tmp_path):
    (tmp_path / "k.tuning").write_text(
        "tilec tuning 1\nkernel matmul<T = f32> on sm_90a for M = 8, K = 8, N = 8\n    grid 1 with tf32 = true\n"
    )
    for flag, status in ("--with=tf32=true", 2), ("--tuning=k.tuning", 1):
        done = tilec(examples / "matmul.tile", "-DT=f32", flag, status=status)
        assert "'tf32' is no scheduling option" in done.stderr


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("elem", ["f16", "bf16", "f32", "f64", "e4m3", "e5m2", "i8", "u8"])
def test_the_example_takes_every_type(tilec, examples, tmp_path, integers, elem, arch):
    stored = {"i8": np.int8, "u8": np.uint8}.get(elem, np.float32)
    scale = 1 if stored is np.float32 else 60
    a, b = (abs(integers(rows, 144)) * scale for rows in (9, 20))
    b[:, 1:] *= scale > 1  # so that the narrowest floats hold the result
    np.save(tmp_path / "a.npy", a.astype(stored))
    np.save(tmp_path / "b.npy", b.astype(stored))
    words = f"-DT={elem} --arch={arch} --device=sim a=a.npy b=b.npy --save c=c.npy"
    tilec("run", examples / "matmul.tile", *words.split())
    assert np.array_equal(np.load(tmp_path / "c.npy"), a @ b.T)
