"""`tilec run` on the simulated GPU. Hand-written PTX stands for a faulty compiler."""

import re
from pathlib import Path

import numpy as np
import pytest

# y[at] = x[0], with no check of the bounds.
POKE = """// tilec description 1
// target sm_80
// kernel poke
//   tensor x in f32 rank 1
//   tensor y out f32 rank 1
//   scalar at i64
//   variant
//     shape x [1]
//     shape y [2]
//     launch "poke" blocks 1 warps 1
//       address x
//       address y
//       value at
// end
.version 7.8
.target sm_80
.address_size 64
.visible .entry poke(.param .u64 x, .param .u64 y, .param .u64 at)
{
    .reg .pred %p<1>;
    .reg .b32 %r<2>;
    .reg .b64 %rd<4>;
    mov.u32 %r0, %tid.x;
    setp.eq.u32 %p0, %r0, 0;
    ld.param.u64 %rd0, [x];
    ld.param.u64 %rd1, [y];
    ld.param.u64 %rd2, [at];
    mad.lo.s64 %rd3, %rd2, 4, %rd1;
    ld.global.b32 %r1, [%rd0];
    @%p0 st.global.b32 [%rd3], %r1;
    ret;
}
"""


@pytest.fixture
def cuda(tilec, simulator):
    Path("poke.ptx").write_text(POKE)
    return lambda *words, **options: tilec("run", *words, env={"TILEC_CUDA_DRIVER": simulator}, **options)


def test_runs_stored_ptx(cuda):
    np.save("x.npy", [2.5])
    done = cuda("poke.ptx", "x=x.npy", "at=1", "--save=y=y.npy", "--time")
    np.testing.assert_array_equal(np.load("y.npy"), [np.nan, 2.5])
    assert re.fullmatch(r"time: [\d.]+ us on .+\n", done.stdout)


@pytest.mark.parametrize("at", [-1024, -1, 2, 1025])
def test_guard_bands_catch_a_stray_write(cuda, at):
    done = cuda("poke.ptx", f"at={at}", "--save=y=y.npy", status=70)
    assert f"wrote outside 'y', at byte {4 * at} of its 8" in done.stderr
    assert not Path("y.npy").exists()


def test_without_guard_bands_the_simulator_catches_it(cuda):
    assert "outside an allocation" in cuda("poke.ptx", "at=2", "--no-guards", status=1).stderr


def test_the_simulator_is_a_device(tilec):
    elsewhere = {"TILEC_CUDA_DRIVER": "absent.so"}
    words = "run", "scale.tile", "M=3", "N=20", "gain=2", "--check"
    assert "agrees with the interpreter" in tilec(*words, "--device=sim", env=elsewhere).stdout
    assert "--device=sim runs the kernel" in tilec(*words, env=elsewhere, status=1).stderr
    Path("poke.ptx").write_text(POKE)
    assert "outside an allocation" in tilec("run", "poke.ptx", "--device=sim", "at=2", status=1).stderr


def test_stored_ptx_is_past_the_compilers_flags(cuda):
    assert "compiled for sm_80" in cuda("poke.ptx", "at=0", "--arch=sm_90a", status=1).stderr
    assert "were fixed" in cuda("poke.ptx", "at=0", "-DB=1", status=1).stderr
    assert "warning: --no-tma" in cuda("poke.ptx", "at=0", "--no-tma", "--arch=sm_80").stderr
