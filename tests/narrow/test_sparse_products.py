"""2:4 sparse products, against NumPy."""

import subprocess

import numpy as np
import pytest

SOURCE = """
kernel k<A = bf16, B = A, BM = 64, BN = 32, BK = 128>(
    a: A[M, K / 2], positions: u16[M, cdiv(K, 16)], b: B[N, K], out c: f32[M, N],
) {
    grid m in 0..M by BM, n in 0..N by BN {
        var acc = full([BM, BN], 3, where(A == i8 || A == u8, i32, f32));
        for k in 0..K by BK {
            let (kept, at) = (a[m +: BM, k / 2 +: BK / 2], positions[m +: BM, k / 16 +: BK / 16]);
            let dense = b[n +: BN, k +: BK].T;
            acc = mma_sparse(kept, at, dense, acc);
        }
        c[m +: BM, n +: BN] = acc;
    }
}"""
PRODUCT = "acc = mma_sparse(kept, at, dense, acc);"


def sparse_matrix(generator, *shape):
    """The kept terms, their positions, and the matrix that they stand for."""
    *rows, terms = shape
    places = np.sort(generator.random((*rows, terms // 4, 4)).argsort()[..., :2])
    kept = generator.integers(-3, 4, places.shape)
    dense = np.zeros((*rows, terms // 4, 4))
    np.put_along_axis(dense, places, kept, -1)
    places = np.pad(places.reshape(*rows, -1), [(0, 0)] * len(rows) + [(0, -terms % 16 // 2)])
    positions = (places.reshape(*rows, -1, 8) << 2 * np.arange(8)).sum(-1)
    return kept.reshape(*rows, -1), positions.astype(np.uint16), dense.reshape(shape)


def check(device, source=SOURCE, terms=256, order="C", **knobs):
    generator = np.random.default_rng(0)
    a, positions, dense = sparse_matrix(generator, knobs.get("BM", 64) + 16, terms)
    b = generator.integers(0 if knobs.get("B") == "u8" else -3, 4, (knobs.get("BN", 32) + 16, terms))
    tensors = {name: np.array(x, order=order) for name, x in {"a": a, "positions": positions, "b": b}.items()}
    assert np.array_equal(device.run(source, tensors, "c", **knobs), 3 + dense @ b.T)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("types", ["f16 f16", "bf16 bf16", "e4m3 e5m2", "i8 u8"])
def test_types_and_strides(device, types, order):
    left, right = types.split()
    check(device, order=order, A=left, B=right)


@pytest.mark.parametrize("tile", [(128, 256, 64), (256, 64, 32), (16, 8, 16), (48, 24, 96), (70, 9, 48)], ids=str)
@pytest.mark.parametrize(("elem", "terms"), [("bf16", 192), ("bf16", 100), ("i8", 192)])
def test_shapes(device, elem, terms, tile):
    check(device, terms=terms, A=elem, **dict(zip(["BM", "BN", "BK"], tile, strict=True)))


@pytest.mark.parametrize("tile", [(64, 64, 512), (256, 128, 128), (128, 256, 128)], ids=str)
def test_8_bit_floats_are_promoted(device, tile):
    check(device, terms=512, A="e4m3", **dict(zip(["BM", "BN", "BK"], tile, strict=True)))


SPELLINGS = {
    "computed operand": "acc = mma_sparse(-kept, at, -dense, acc);",
    "added afterwards": "acc += mma_sparse(kept, at, dense, 0);",
    "beside a dense product": f"acc += kept @ zeros([BK / 2, BN], A); {PRODUCT}",
    "asynchronous": "acc = wait(async(mma_sparse(kept, at, dense, acc)));",
    "a window": "acc = mma_sparse(kept, at, b[n +: BN, k - 16 +: BK + 32][:, 16 +: BK].T, acc);",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(device, name):
    check(device, SOURCE.replace(PRODUCT, SPELLINGS[name]))


def test_batches(device):
    source = """kernel k(a: f16[3, 20, 24], at: u16[3, 20, 3], b: f16[3, 48, 8], out c: f32[3, 20, 8]) {
        grid _ in 0..1 { c[:, :, :] = mma_sparse(a[:, :, :], at[:, :, :], b[:, :, :], 0); }
    }"""
    generator = np.random.default_rng(0)
    (a, at, dense), b = sparse_matrix(generator, 3, 20, 48), generator.integers(-3, 4, (3, 48, 8))
    assert np.array_equal(device.run(source, {"a": a, "at": at, "b": b}, "c"), dense @ b)


def test_a_dropped_term_is_not_multiplied(device):
    b = np.tile(np.float32([1, np.nan, np.inf, 2]), (8, 16))
    tensors = {"a": np.ones((64, 32)), "positions": np.full((64, 4), 0xCCCC, np.uint16), "b": b}
    assert np.all(device.run(SOURCE, tensors, "c") == 3 + 16 * 3)


def test_positions_that_do_not_ascend(tilec, tmp_path):
    """The interpreter refuses them, and Tensor Cores never see them."""
    (tmp_path / "k.tile").write_text(SOURCE)
    np.save(tmp_path / "at.npy", np.arange(64 * 8, dtype=np.uint16).reshape(64, 8))
    words = ["run", "k.tile", "positions=at.npy", "N=8", "K=128"]
    errors = tilec(*words, "--device=cpu", status=1).stderr
    assert "k.tile:10:" in errors and "row 0 has 1 and 0 for its terms from 16 on" in errors
    tilec(*words, "--device=sim")


@pytest.mark.parametrize(("arch", "instruction"), [("sm_90a", "wgmma.mma_async.sp"), ("sm_80", "mma.sp::")])
@pytest.mark.parametrize("elem", ["bf16", "i8", "e4m3"])
def test_sparse_instructions_assemble(tilec, ptxas, tmp_path, elem, arch, instruction):
    (tmp_path / "k.tile").write_text(SOURCE)
    tilec("k.tile", f"--arch={arch}", "--variant=fast", f"-DA={elem}", "-o", "k.ptx")
    done = subprocess.run([ptxas, f"-arch={arch}", "k.ptx"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert instruction in (tmp_path / "k.ptx").read_text() and "(C75" not in done.stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("mma_sparse(b.T, at, b, 0)", "needs a second operand of 64 rows"),
        ("mma_sparse(a, u8(at), b, 0)", "'positions' must be a tile u16[8, 2]"),
        ("mma_sparse(a, at.T, b, 0)", "'positions' must be a tile u16[8, 2]"),
        ("mma_sparse(a, 4, b, 0)", "'positions' must be a tile u16[8, 2]"),
        ("mma_sparse(a[:, 0 +: 4], at, b[0 +: 8, :], 0)", "a multiple of 8 terms"),
        ("mma_sparse(f32(a), at, f32(b), 0)", "operands of 8 or 16 bits, but got f32"),
        ("mma_sparse(a, at, f16(b), 0)", "they are bf16 and f16"),
        ("mma_sparse(1, at, b, 0)", "both need two axes"),
    ],
)
def test_misuse(tilec, tmp_path, call, message):
    (tmp_path / "k.tile").write_text(f"""kernel k(out c: f32[8, 8]) {{ grid _ in 0..1 {{
        let (a, at, b) = (zeros([8, 16], bf16), zeros([8, 2], u16), zeros([32, 8], bf16));
        c[:, :] = {call};
    }} }}""")
    errors = tilec("k.tile", status=1).stderr
    assert "k.tile:3:" in errors and message in errors
