"""Programs that once went wrong, as run.py shrank them. Each must give the interpreter's result on the simulator."""

import pytest

FOUND = {
    "a store that is known to lie past the end": """
        kernel k(x: i64[256, 2], out y: i64[256]) {
            let t = scratch([256, 1], i64, fill = 1);
            grid _ in 0..1 with warps = 1 { t[0 +: 256, 2 +: 2] = x[:, :]; }
            grid _ in 0..1 { y[:] = t[0 +: 256, 0]; }
        }""",
    "a cut vector, read back by the thread that wrote it": """
        kernel k(x: f32[16, 64], out y: f32[16, 64]) {
            let t = scratch([16, 61], f32);
            grid _ in 0..1 {
                t[:, 0 +: 64] = x[:, :];
                y[:, :] = t[:, 0 +: 64];
            }
        }""",
    "the bytes of a repeated bf16": """
        kernel k(x: i8[12], out y: i8[4, 24]) {
            grid i in 0..4 { y[i, :] = concat(x[:], bitcast(broadcast(bf16(i), [6]), i8), 0); }
        }""",
    "the bytes of a computed f16": """
        kernel k(x: f16[2, 4], out y: i8[2, 8]) {
            grid _ in 0..1 {
                var v = full([2, 8], -1, i8);
                var n = 0;
                while n < 1 { n += 1; v &= bitcast(minimum(x[:, :], 0.0), i8); }
                y[:, :] = v;
            }
        }""",
    "a reduction across blocks that comes round to its first slots again": """
        kernel k(x: i32[8, 17], out y: i32[8, 1]) {
            grid _ in 0..1 with blocks = 4 {
                var top = zeros([8, 1], i32);
                for i in 0..5 { top = max(x[:, :] ^ top, axis = 1, keep = true); }
                y[:, :] = top;
            }
        }""",
}


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("name", FOUND)
def test_agrees_with_the_interpreter(tilec, simulator, tmp_path, name, arch):
    (tmp_path / "k.tile").write_text(FOUND[name])
    done = tilec("run", "k.tile", f"--arch={arch}", "--check", "--no-guards", env={"TILEC_CUDA_DRIVER": simulator})
    assert "agrees with the interpreter" in done.stdout
