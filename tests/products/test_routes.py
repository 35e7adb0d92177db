"""Operands reach their products by the shortest way."""

import numpy as np
import pytest


def passes_through_threads(ptx):
    return "st.shared" in ptx or "stmatrix" in ptx


WINDOWS = {
    "prefix": "bf16(x[:, 0 +: 64] @ y[:, 64 +: 64].T) @ y[:, 0 +: 64]",
    "halves of columns": "x[:, 0 +: 64] @ y[:, 64 +: 64].T + x[:, 64 +: 64] @ y[:, 0 +: 64].T",
    "halves of rows": "x[:, 0 +: 32] @ y[32 +: 32, 64 +: 64] + x[:, 96 +: 32] @ y[0 +: 32, 0 +: 64]",
    "narrow panels": "x[:, 8 +: 32] @ y[:, 24 +: 32].T",
    "plain and transposed": "bf16(x @ y.T) @ y.T[64 +: 64, :]",
    "window of a window": "x[:, 64 +: 64][:, 32 +: 32] @ y[16 +: 48, :][16 +: 32, 0 +: 64]",
    "ending with the tile": "x[:, 104 +: 24] @ y[40 +: 24, 0 +: 64]",
    "of a stack": "x[:, 0 +: 32] @ z[1, :, 64 +: 64] + x[:, 32 +: 32] @ z[0, :, 0 +: 64]",
}


@pytest.mark.parametrize("flags", [[], ["--no-wgmma"]], ids=["wgmma", "mma.sync"])
@pytest.mark.parametrize("product", WINDOWS.values(), ids=WINDOWS)
def test_windows_stay_in_place(checked, integers, product, flags):
    source = f"""
    kernel k(a: bf16[64, 128], b: bf16[N, 128], w: bf16[2, 32, 128], inout c: f32[64, 64]) {{
        grid i in 0..1 {{
            var acc = zeros([64, 64], f32);
            for n in 0..N by 64 {{
                let (x, y, z) = (a[:, :], b[n +: 64, :], w[:, :, :]);
                acc += {product};
            }}
            atomic_max(c[:, :], acc);
        }}
    }}"""
    tensors = {"a": integers(64, 128), "b": integers(200, 128), "w": integers(2, 32, 128), "c": integers(64, 64)}
    assert not passes_through_threads(checked(source, *flags, **tensors))


def test_interleaved_matrices_are_loaded_apart(checked, integers):
    source = """
    kernel k(a: bf16[64, 64], b: bf16[N, 2, 64], inout c: f32[64, 64]) {
        grid i in 0..1 { let y = b[1 +: 64, :, :]; atomic_max(c[:, :], bf16(a[:, :] @ y[:, 0, :].T) @ y[:, 1, :]); }
    }"""
    assert not passes_through_threads(checked(source, a=integers(64, 64), b=integers(60, 2, 64), c=integers(64, 64)))


def test_a_decoded_tile_is_written_once_for_all_its_windows(checked, integers, tilec):
    source = """
    kernel k(a: bf16[64, 576], b: e4m3[64, 576], out c: f32[64, 512]) {
        grid i in 0..1 { let y = bf16(b[:, :]); c[:, :] = bf16(clamp(a[:, :] @ y.T, -9, 9)) @ y[:, 64 +: 512]; }
    }"""
    checked(source, a=integers(64, 576), b=integers(64, 576))
    assert (
        tilec("k.tile", "--variant=fast", "--emit-ir=place").stdout.count(", 512] <inner 1, swizzle 128> = window") == 1
    )


def test_a_window_at_an_odd_place_is_copied(checked, integers, tilec):
    source = """
    kernel k(a: bf16[64, 64], b: bf16[64, 64], out c: f32[64, 32]) {
        grid i in 0..1 { let y = b[:, :]; c[:, :] = a[:, :] @ y[:, 3 +: 32] + y @ y[:, 32 +: 32]; }
    }"""
    assert "wgmma" in checked(source, a=integers(64, 64), b=integers(64, 64))
    assert "! not in place: a part of a loaded tile" in tilec("k.tile", "--variant=fast", "--explain").stdout


def test_thin_products_keep_decoded_operands_in_registers(checked, integers, tilec):
    source = """
    kernel k(q: bf16[4, 128], keys: e4m3[N, 128], values: e4m3[N, 128], out c: f32[4, 128]) {
        grid i in 0..1 {
            let x = q[:, :];
            var acc = zeros([4, 128], f32);
            for n in 0..N by 64 {
                let s = x @ bf16(keys[n +: 64, :]).T;
                acc = acc * 2 + bf16(s - max(s, axis = 1, keep = true)) @ bf16(values[n +: 64, :]);
            }
            c[:, :] = acc;
        }
    }"""
    checked(source, q=integers(4, 128), keys=integers(150, 128), values=integers(150, 128))
    explained = " ".join(tilec("k.tile", "--variant=fast", "--explain").stdout.split())
    assert "bf16[64, 128] in registers times bf16[128, 4]" in explained
    assert "bf16[128, 64] in registers times bf16[64, 4]" in explained


def test_a_store_that_may_start_before_its_tensor_leaves_products_asynchronous(checked, integers):
    source = """
    kernel k(a: bf16[128, K], b: bf16[K, 256], shift: i32[1], inout c: bf16[128, 256]) {
        grid i in 0..1 {
            var acc = zeros([128, 256], f32);
            for k in 0..K by 64 { acc += a[:, k +: 64] @ b[k +: 64, :]; }
            c[shift[0] +: 128, :] = bf16(acc);
        }
    }"""
    ptx = checked(source, a=integers(128, 64), b=integers(64, 256), shift=np.int32([-3]), c=integers(128, 256))
    assert "cp.async.bulk.tensor.2d.global" in ptx
