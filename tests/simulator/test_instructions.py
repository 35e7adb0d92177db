"""Scalar and warp instructions against known answers and NumPy, memory faults, and what the driver refuses."""

import ctypes
import re

import numpy as np
import pytest

# Each leaves its answer in %r0, or in %d0 if it names that.
ANSWERS = {
    "mul.hi.s32 %r0, -2, 0x40000001;": -1,
    "mul.hi.u64 %d0, -1, -1;": -2,
    "mul.wide.s32 %d0, -3, 0x7fffffff;": -3 * 0x7FFFFFFF,
    "mad.wide.u32 %d0, -1, 2, 5;": 2 * 0xFFFFFFFF + 5,
    "div.s32 %r0, -7, 2;": -3,
    "rem.s64 %d0, -7, 2;": -1,
    "div.s64 %d0, 0x8000000000000000, -1;": 1 << 63,
    "add.sat.s32 %r0, 0x7fffffff, 1;": 0x7FFFFFFF,
    "add.cc.u32 %r1, -1, 2; addc.u32 %r0, 5, 0;": 6,
    "sub.cc.u32 %r1, 1, 2; subc.u32 %r0, 5, 0;": 4,
    "min.u32 %r0, -1, 3;": 3,
    "min.s32 %r0, -1, 3;": -1,
    "mov.b32 %r1, 0xffff0001; max.s16x2 %r0, %r1, %t;": 1,
    "shr.s32 %r0, -8, 40;": -1,
    "shr.u32 %r0, -8, 28;": 15,
    "shl.b64 %d0, 1, 64;": 0,
    "shf.l.wrap.b32 %r0, 0x80000000, 1, 33;": 3,
    "shf.r.clamp.b32 %r0, 5, 9, 40;": 9,
    "bfe.s32 %r0, 0x0f00, 8, 4;": -1,
    "bfe.u32 %r0, 0xf0000000, 30, 8;": 3,
    "bfi.b32 %r0, 0xab, 0x11111111, 12, 4;": 0x1111B111,
    "prmt.b32 %r0, 0x03028100, 0x07060504, 0x7419U;": 0x070481FF,
    "prmt.b32.f4e %r0, 0x03028100, 0x07060504, 5;": 0x04030281,
    "lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a;": 0x6A,
    "clz.b32 %r0, 0x100;": 23,
    "popc.b64 %r0, -2;": 63,
    "brev.b32 %r0, 6;": 0x60000000,
    "bfind.shiftamt.u32 %r0, 0x100;": 23,
    "szext.wrap.s32 %r0, 0x1f, 5;": -1,
    "bmsk.clamp.b32 %r0, 4, 3;": 0x70,
    "mov.b32 %r1, 0xff02; dp4a.s32.s32 %r0, %r1, %r1, 1;": 6,
    "cvt.s32.s8 %r0, 0x180;": -128,
    "cvt.sat.u8.s32 %r0, 300;": 255,
    "cvt.rzi.s32.f32 %r0, 0fCF800000;": 1 << 31,
    "cvt.rzi.u32.f32 %r0, 0f7FC00000;": 0,
    "cvt.rzi.s64.f32 %d0, 0f7FC00000;": 1 << 63,
    "cvt.rni.s32.f32 %r0, 2.5;": 2,
    "cvt.rmi.f32.f32 %r0, -0.5;": 0xBF800000,
    "cvt.rn.f32.u64 %r0, 0x8000008000000001;": 0x5F000001,
    "cvt.rz.f32.s32 %r0, 0x7fffffff;": 0x4EFFFFFF,
    "cvt.rp.f32.f64 %r0, 0d0000000000000001;": 1,
    "cvt.rna.tf32.f32 %r0, 0f3F801000;": 0x3F802000,
    "cvt.sat.f32.f32 %r0, 0f7FC00000;": 0,
    "cvt.rn.bf16x2.f32 %r0, 1.0, 0f3F818000;": 0x3F803F82,
    "cvt.rz.relu.f16x2.f32 %r0, -1.0, 1.0e9;": 0x7BFF,
    "cvt.rn.satfinite.e4m3x2.f32 %h0, 0fFF800000, 0f7FC00000; cvt.u32.u16 %r0, %h0;": 0xFE7F,
    "cvt.rn.satfinite.e5m2x2.f32 %h0, 0f7F800000, 1.125; cvt.u32.u16 %r0, %h0;": 0x7B3C,
    "mov.b16 %h0, 0x7e01; cvt.rn.f16x2.e4m3x2 %r0, %h0;": 0x5F001800,
    "add.rp.f32 %r0, 1.0, 0f00000001;": 0x3F800001,
    "sub.rm.f64 %d0, 1.0, 1.0;": 1 << 63,
    "mul.ftz.f32 %r0, 0f80800000, 0.5;": 1 << 31,
    "fma.rn.f32 %r0, 0f3F800800, 0f3F800800, 0f00000001;": 0x3F801001,
    "min.f32 %r0, 0f7FC00000, 2.0;": 0x40000000,
    "min.NaN.f32 %r0, 0f7FC00000, 2.0;": 0x7FFFFFFF,
    "max.f32 %r0, 0f00000000, 0f80000000;": 0,
    "copysign.f32 %r0, -1.0, 2.0;": 0xC0000000,
    "ex2.approx.ftz.f32 %r0, -130.0;": 0,
    "rsqrt.approx.f32 %r0, 0.25;": 0x40000000,
    "div.approx.f32 %r0, 0f7F000000, 0f7F000000;": 0,
    "testp.subnormal.f32 %p0, 0f00000001; selp.b32 %r0, 4, 5, %p0;": 4,
    "setp.ltu.f32 %p0|%p1, 0f7FC00000, 1.0; selp.b32 %r0, 4, 5, %p1;": 5,
    "setp.lt.and.s32 %p0, -1, 0, !%first; selp.b32 %r0, 4, 5, %p0;": 5,
    "mov.b32 %r1, 0xbc003c00; set.lt.u32.f16x2 %r0, %r1, %t;": 0xFFFF0000,
    "mov.b32 %r1, 0x40003c00; fma.rn.f16x2 %r0, %r1, %r1, %r1;": 0x46004000,
    "{ .reg .b32 low; mov.b64 %d1, 0x500000007; mov.b64 {low, %r0}, %d1; }": 5,
    "st.shared.u32 [smem + 8], 0x8000; cvta.shared.u64 %d1, smem; ld.s8 %r0, [%d1 + 9];": -128,
    "st.shared.u32 [%s], 5; atom.shared.inc.u32 %r1, [%s], 5; ld.shared.u32 %r0, [%s];": 0,
    "st.shared.u32 [%s], 5; atom.shared.min.s32 %r1, [%s], -2; atom.shared.exch.b32 %r0, [%s], 1;": -2,
    "mov.b32 %r1, 0x3f80; st.global.u32 [%a0], %r1; red.global.add.noftz.bf16x2 [%a0], %r1; ld.u32 %r0, [%a0];": 0x4000,
}


@pytest.mark.parametrize("text", ANSWERS)
def test_known_answer(gpu, text):
    bits, register = (64, "%d0") if "%d0" in text else (32, "%r0")
    out = np.zeros(1, np.uint64)
    gpu.run(f"{text} st.global.b{bits} [%a0], {register};", out, threads=1)
    assert hex(out[0]) == hex(ANSWERS[text] % (1 << bits))


def test_half_precision_matches_numpy(gpu, rng):
    """Every f16 is widened, multiplied and narrowed again, over 256 blocks."""
    x = np.arange(65536).astype(np.uint16).view(np.float16)
    y = rng.uniform(-2, 2, 65536).astype(np.float32)
    out = np.zeros((65536, 2), np.float16)
    body = """mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 256, %t; mad.wide.u32 %d0, %r0, 2, %a0;
        ld.global.nc.L1::no_allocate.L2::128B.b16 %h0, [%d0]; mad.wide.u32 %d0, %r0, 4, %a1; ld.global.f32 %r1, [%d0];
        cvt.f32.f16 %r2, %h0; mul.rn.f32 %r2, %r2, %r1; cvt.rn.f16.f32 %h1, %r2; add.rn.f16 %h2, %h0, %h1;
        mad.wide.u32 %d0, %r0, 4, %a2; st.global.v2.b16 [%d0], {%h1, %h2};"""
    gpu.run(body, x, y, out, threads=256, blocks=256)
    with np.errstate(all="ignore"):
        product = (x.astype(np.float32) * y).astype(np.float16)
        assert np.array_equal(out, np.stack([product, x + product], 1), equal_nan=True)


LANE = np.arange(32)
COLLECTIVES = {
    "shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;": LANE ^ 5,
    "shfl.sync.idx.b32 %r0, %t, 2, 0x181f, -1;": LANE // 8 * 8 + 2,
    "shfl.sync.up.b32 %r0, %t, 3, 0x1000, -1;": np.where(LANE % 16 < 3, LANE, LANE - 3),
    "shfl.sync.down.b32 %r0|%p0, %t, 4, 31, -1; selp.b32 %r0, %r0, 99, %p0;": np.where(LANE < 28, LANE + 4, 99),
    "setp.lt.u32 %p0, %t, 3; vote.sync.ballot.b32 %r0, %p0, -1;": np.full(32, 7),
    "vote.sync.all.pred %p0, !%first, -1; selp.b32 %r0, 1, 2, %p0;": np.full(32, 2),
    "and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; redux.sync.add.u32 %r0, %t, %r1;": np.where(LANE < 16, 120, 376),
    "mov.u32 %r0, 0; more: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %t; @%p0 bra more;"
    "shfl.sync.bfly.b32 %r0, %r0, 31, 31, -1;": np.maximum(31 - LANE, 1),
}


@pytest.mark.parametrize("text", COLLECTIVES)
def test_collective(gpu, text):
    out = np.zeros(32, np.int32)
    gpu.run(f"{text} mad.wide.u32 %d0, %t, 4, %a0; st.global.u32 [%d0], %r0;", out)
    assert out.tolist() == COLLECTIVES[text].tolist()


def test_calls_tables_and_local_memory(gpu):
    before = """.const .align 4 .b8 table[12] = {10, 0, 0, 0, 20};
        .func (.param .b32 result) twice(.param .b64 pointer) {
            .reg .b32 %v; .reg .b64 %p; ld.param.b64 %p, [pointer]; ld.b32 %v, [%p]; add.s32 %v, %v, %v;
            st.param.b32 [result], %v; ret; }"""
    body = """.local .align 4 .b8 depot[4]; rem.u32 %r1, %t, 3; mov.u64 %d0, table; mad.wide.u32 %d0, %r1, 4, %d0;
        ld.const.u32 %r0, [%d0]; list: .branchtargets done, twofold, done; brx.idx %r1, list;
        twofold: st.local.b32 [depot], %r0; cvta.local.u64 %d1, depot;
        { .param .b64 in; .param .b32 out; st.param.b64 [in], %d1; call (out), twice, (in); ld.param.b32 %r0, [out]; }
        done: mad.wide.u32 %d0, %t, 4, %a0; st.global.u32 [%d0], %r0;"""
    out = np.ones(6, np.int32)
    gpu.run(body, out, before=before, threads=6)
    assert out.tolist() == [10, 40, 0] * 2


def test_each_lane_has_its_own_local_memory(gpu):
    out = np.zeros(32, np.int32)
    body = """.local .align 4 .b8 depot[4]; st.local.b32 [depot], %t; ld.local.b32 %r0, [depot];
        mad.wide.u32 %d0, %t, 4, %a0; st.global.u32 [%d0], %r0;"""
    gpu.run(body, out)
    assert out.tolist() == LANE.tolist()


def test_vprintf(gpu, capfd):
    text = ", ".join(map(str, b"%d%% %5.2f %llu\n\0"))
    before = f""".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
        .global .b8 format[17] = {{{text}}};"""
    body = """.local .align 8 .b8 depot[24]; st.local.b32 [depot], -4; st.local.f64 [depot + 8], 1.5;
        st.local.b64 [depot + 16], -1; cvta.local.u64 %d1, depot; cvta.global.u64 %d0, format;
        { .param .b64 a; .param .b64 b; .param .b32 r; st.param.b64 [a], %d0; st.param.b64 [b], %d1;
          call.uni (r), vprintf, (a, b); }"""
    gpu.run(body, before=before, threads=1)
    assert capfd.readouterr().out == f"-4%  1.50 {2**64 - 1}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "mad.wide.u32 %d0, %t, 4, %a0; st.global.u32 [%d0], 0;",
            "(?s)ILLEGAL_ADDRESS.*offset 124 of the 124.*lane 31",
        ),
        ("ld.global.u32 %r0, [%a0 + -4];", "offset -4 of"),
        ("ld.global.v2.u32 {%r0, %r1}, [%a0 + 4];", "MISALIGNED_ADDRESS"),
        ("st.shared.u32 [%s + 4096], 0;", "outside shared memory"),
        ("st.global.u32 [%d5], 0;", "outside an allocation"),
        ("shfl.sync.idx.b32 %r0, %t, 0, 31, 1;", "not in its own mask"),
        ("trap;", "trapped"),
    ],
)
def test_fault(gpu, text, message):
    gpu.fails(message, text, np.zeros(31, np.int32))


def test_fresh_memory_and_registers_hold_poison(gpu):
    out, fresh = np.zeros(2, np.float32), ctypes.c_uint64()
    gpu.call("cuMemAllocAsync", ctypes.byref(fresh), ctypes.c_size_t(8), None)
    gpu.launch(gpu.kernel("st.global.b32 [%a0], %r9;", out), [fresh])
    gpu.download(out, fresh)
    gpu.call("cuMemFreeAsync", fresh, None)
    assert np.isnan(out).all()
    with pytest.raises(gpu.Fault, match="outside an allocation"):
        gpu.launch(gpu.kernel("st.global.b32 [%a0], 0;", out), [fresh])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frobnicate.u32 %r0;", "unknown instruction"),
        ("add.quickly.u32 %r0, 1, 2;", "unknown instruction, modifier or type in 'add.quickly.u32'"),
        ("add.u32 %r0, 1;", "needs more than 2 operands"),
        ("add.u32 1, 1, 2;", "operand 1"),
        ("add.u32 %r64, 1, 2;", "'%r64' is not a register"),
        ("bra nowhere;", "no label 'nowhere'"),
    ],
)
def test_unknown_text_fails_the_load(gpu, text, message):
    with pytest.raises(gpu.Fault, match=f"(?s)INVALID_PTX.*PTX line 11: .*{re.escape(message)}"):
        gpu.kernel(f"ret; {text}", legal=False)


def test_every_truncated_module_is_refused(gpu):
    ptx = """.version 8.7\n.target sm_90a\n.global .u32 x[2] = {1, 2};\n.file 1 "a"
        .entry k(.param .u64 a) .maxntid 32 { .reg .b64 %d<2>; l: @%d0 ld.v2.b64 {%d0, %d1}, [a + 8]; bra l; }"""
    gpu.load(ptx, legal=False)
    for length in range(len(ptx)):
        with pytest.raises(gpu.Fault, match="INVALID_PTX|NOT_FOUND"):
            gpu.load(ptx[:length], legal=False)


def test_launches_are_validated(gpu):
    gpu.fails("64 threads a block, outside 1..32", "", directives=".maxntid 32", threads=64)
    gpu.fails("0 blocks", "", blocks=0)
    gpu.fails("not a multiple of its cluster's 2", "", blocks=3, cluster=2)
    gpu.fails("clusters of 16 blocks", "", blocks=16, cluster=16)
    gpu.fails("there are 232448", "", shared=232449)
    gpu.set(capability="8.6")
    gpu.fails("there are 101376", "", shared=101377)


def test_trace_follows_one_thread(gpu, capfd):
    gpu.set(trace=64 + 35)
    gpu.run("mov.u32 %r0, %ctaid.x; mad.lo.u32  %r0, %r0, 256, %t;", threads=64, blocks=3)
    assert re.findall("mad.*", capfd.readouterr().err) == ["mad.lo.u32 %r0, %r0, 256, %t  -> 0x123"]


def test_settings(gpu):
    gpu.set(capability="12.0", sms=5)
    value = ctypes.c_int()
    for attribute, expected in [(16, 5), (75, 12), (76, 0)]:
        gpu.call("cuDeviceGetAttribute", ctypes.byref(value), attribute, 0)
        assert value.value == expected
    with pytest.raises(gpu.Fault, match="TILEC_SIM_SCHEDULE is 'soon', but must be"):
        gpu.set(schedule="soon")


def test_seeds_give_different_but_repeatable_orders(gpu):
    def order(seed):
        gpu.set(schedule=seed)
        out = np.zeros(9, np.uint32)
        body = """setp.ne.u32 %p0, %lane, 0; @%p0 ret; atom.global.add.u32 %r0, [%a0], 1;
            mad.wide.u32 %d0, %r0, 4, %a0; st.global.u32 [%d0 + 4], %w;"""
        gpu.run(body, out, threads=256)
        return tuple(out)

    assert order(5) == order(5)
    assert len({order(seed) for seed in range(6)}) > 1
