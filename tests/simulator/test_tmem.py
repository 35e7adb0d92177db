"""Blackwell's rules that Triton's kernels cannot pin (test_triton.py), by small kernels that keep or break them."""

import numpy as np
import pytest

BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
HAND_OVER = f"{BEFORE} bar.sync 0; {AFTER}"
WAIT_LD, WAIT_ST = "tcgen05.wait::ld.sync.aligned;", "tcgen05.wait::st.sync.aligned;"
RELINQUISH = "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
F16_PRODUCT, MXFP8_PRODUCT = 0x08040010, 0x08840000  # 128 by 16
OPERANDS, BARRIER, ADDRESS = 8192, 8192, 8200  # their bytes; then places in shared memory


def alloc(columns, guard=""):
    return f"{guard} tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s + {ADDRESS}], {columns};"


def dealloc(columns, guard=""):
    return f"{guard} tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r0, {columns};"


READ_ADDRESS = f"bar.sync 0; ld.shared.b32 %r0, [%s + {ADDRESS}]; bar.sync 0;"


def kernel(body):
    """Four warps, with 64 columns at %r0, each warp's own lanes at %r1, and shared operands of zeros at %d0."""
    zeros = "".join(f"st.shared.v4.b32 [%r2 + {at}], {{0, 0, 0, 0}};" for at in range(0, OPERANDS, 2048))
    return f"""
    setp.eq.u32 %p0, %w, 0; setp.ne.u32 %p1, 0, 0; setp.eq.u32 %p2, 0, 0; mov.b32 %r4, 0;
    mad.lo.u32 %r2, %t, 16, %s; {zeros} fence.proxy.async; @%first mbarrier.init.shared.b64 [%s + {BARRIER}], 1;
    {alloc(64, "@%p0")} {READ_ADDRESS} mad.lo.u32 %r1, %w, {32 << 16}, %r0;
    shr.u32 %r2, %s, 4; cvt.u64.u32 %d0, %r2; or.b64 %d0, %d0, {1 << 46 | 16 << 32 | 8 << 16};
    {body}
    bar.sync 0; {dealloc(64, "@%p0")}"""


def store(column, count=1, value="%r4"):
    return f"tcgen05.st.sync.aligned.32x32b.x{count}.b32 [%r1 + {column}], {{{', '.join([value] * count)}}};"


def load(column):
    return f"tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r5}}, [%r1 + {column}];"


def mma(column=0, a="%d0", adds=False, descriptor=F16_PRODUCT, guard="@%first"):
    return f"{guard} tcgen05.mma.cta_group::1.kind::f16 [%r0 + {column}], {a}, %d0, {descriptor}, %p{1 + adds};"


COMMIT = f"@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%s + {BARRIER}];"
WAIT = f"{{ again: mbarrier.try_wait.parity.shared.b64 %p3, [%s + {BARRIER}], 0; @!%p3 bra again; }} {AFTER}"
FINISH = COMMIT + WAIT
COPY = "@%first tcgen05.cp.cta_group::1.32x128b.warpx4 [%r0 + 32], %d0;"
SCALED = (
    "@%first tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.block32 "
    f"[%r0], %d0, %d0, {MXFP8_PRODUCT}, [%r0 + 32], [%r0 + 32], %p1;"
)
STORE_A = store(16, 8) + WAIT_ST + HAND_OVER
SECOND_THREAD = "setp.eq.u32 %p4, %t, 32;"


@pytest.fixture
def b200(scheduled):
    scheduled.target = "sm_100f"
    return scheduled


@pytest.mark.parametrize(
    "body",
    [
        mma() + mma(adds=True) + FINISH + load(15) + WAIT_LD,
        COPY + SCALED + COPY + SCALED + FINISH + load(0) + WAIT_LD,
        STORE_A + mma(a="[%r0 + 16]") + mma(16) + FINISH + load(16) + WAIT_LD,
        FINISH + store(0) + WAIT_ST + load(0) + WAIT_LD + store(0) + WAIT_ST + load(0) + WAIT_LD,
    ],
    ids=["one accumulator", "copies and products", "overwriting A", "one warp"],
)
def test_what_needs_no_more_order(b200, body):
    out = np.ones(128, np.uint32)
    save = "mad.wide.u32 %d1, %t, 4, %a0; st.global.b32 [%d1], %r5;"
    b200.run(kernel(body + save), out, threads=128, shared=8208)
    assert not out.any()


UNCOMMITTED = "has not observed a tcgen05.commit"
MISUSES = {
    "another shape": (mma() + mma(descriptor=F16_PRODUCT - (1 << 17)) + FINISH, UNCOMMITTED),
    "another accumulator": (mma() + mma(8) + FINISH, UNCOMMITTED),
    "another thread": (SECOND_THREAD + mma() + HAND_OVER + mma(guard="@%p4") + FINISH, UNCOMMITTED),
    "another thread's commit": (SECOND_THREAD + mma(guard="@%p4") + HAND_OVER + FINISH + load(0), UNCOMMITTED),
    "an earlier commit": (COMMIT + mma() + HAND_OVER + WAIT + load(0), UNCOMMITTED),
    "a result as A": (mma(16) + mma(a="[%r0 + 16]") + FINISH, UNCOMMITTED),
    "A within its own D": (STORE_A + mma(16, a="[%r0 + 16]") + FINISH, UNCOMMITTED),
    "two copies": (COPY + COPY + FINISH, UNCOMMITTED),
    "a store over A": (STORE_A + mma(a="[%r0 + 16]") + HAND_OVER + store(16), UNCOMMITTED),
    "dealloc in flight": (mma(), "a release of tensor memory .* may still be in flight"),
    "a commit for a store": (store(0) + FINISH + load(0), "no tcgen05.wait::st"),
    "the wrong wait": (store(0) + WAIT_ST + load(0) + WAIT_ST + store(0), "no tcgen05.wait::ld"),
    "a fence before the wait": (store(0, 16) + BEFORE + WAIT_ST + "bar.sync 0;" + AFTER + mma(), "fence::before"),
    "a fence before the barrier": (store(0, 16) + WAIT_ST + BEFORE + AFTER + "bar.sync 0;" + mma(), "fence::after"),
    "one lane's fence": (mma() + FINISH.replace(AFTER, "@%first " + AFTER) + load(0), "fence::after"),
    "an operand in flight": (mma() + "bar.sync 0; @%first st.shared.b32 [%s], 1;" + FINISH, "may still be in flight"),
    "an unwritten accumulator": (mma(adds=True), "unwritten tensor memory"),
    "past the allocation": (store(63, 2), "outside an allocation of tensor memory"),
    "an address for each lane": ("add.u32 %r1, %r1, %lane;" + store(0), "in the warp's first lane"),
    "a lane for D": (mma(16 << 16), "must have lane 0"),
    "a larger allocation": (alloc(128, "@%p0"), "follows a smaller one"),
    "no permit": (f"@%p0 {RELINQUISH}" + alloc(32, "@%p0"), "relinquished"),
    "dealloc twice": (dealloc(64, "@%p0"), "does not hold column"),
}


@pytest.mark.parametrize("name", MISUSES)
def test_misuse_is_reported(b200, name):
    body, message = MISUSES[name]
    b200.fails(message, kernel(body), threads=128, shared=8208)


def product_of(gpu, image, instructions):
    """The first 32 columns, after instructions whose shared memory starts with the 8 KiB of `image`."""
    fill = "mad.wide.u32 %d1, %t, 16, %a0; mad.lo.u32 %r2, %t, 16, %s;" + "".join(
        f"ld.global.v2.b64 {{%d2, %d3}}, [%d1 + {at}]; st.shared.v2.b64 [%r2 + {at}], {{%d2, %d3}};"
        for at in range(0, OPERANDS, 2048)
    )
    save = "mad.wide.u32 %d1, %t, 128, %a1;" + "".join(
        f"{load(i)} st.global.b32 [%d1 + {4 * i}], %r5;" for i in range(32)
    )
    out = np.zeros((128, 32), np.float32)
    body = f"{fill} fence.proxy.async; {instructions} {FINISH} {save} {WAIT_LD}"
    gpu.run(kernel(body), image, out, threads=128, shared=8208)
    return out


def test_mn_major_tf32_is_swizzled_in_32_byte_atoms(b200, rng):
    """A is its own B. Lines of 32 elements come in fours, 512 bytes apart along K and 1024 along M."""
    a, image = rng.integers(-9, 9, (128, 8)).astype(np.float32), np.zeros(OPERANDS // 4, np.float32)
    m, k = np.indices(a.shape)
    image[m // 32 * 256 + k * 32 + (m % 32 ^ k % 4 * 8)] = a
    describe = f"and.b64 %d0, %d0, 0x3fff; or.b64 %d0, %d0, {1 << 61 | 1 << 46 | 32 << 32 | 64 << 16};"
    product = mma(descriptor=0x08098910).replace("f16", "tf32")
    assert (product_of(b200, image, HAND_OVER + describe + product) == a @ a[:32].T).all()


def test_a_and_b_have_their_own_scale_ids(b200):
    """All elements are 1.0 in e4m3. A's scales are 1, 2, 4 and 8, and B's 1, 16, 256 and 4096."""
    scales = "mov.b32 %r4, 0x8281807f;" + store(32, 4) + "mov.b32 %r4, 0x8b87837f;" + store(36) + WAIT_ST + HAND_OVER
    descriptor = MXFP8_PRODUCT + (2 << 17) | 1 << 29 | 2 << 4
    product = SCALED.replace(str(MXFP8_PRODUCT), str(descriptor)).replace("32], %p1", "36], %p1")
    assert (product_of(b200, np.full(OPERANDS, 0x38, np.uint8), scales + product) == 32 * 2 * 256).all()


def test_an_allocation_waits_for_free_columns(b200):
    first = "setp.eq.u32 %p0, %w, 0;" + alloc(512, "@%p0") + READ_ADDRESS
    second = alloc(32, "@!%p0") + READ_ADDRESS + dealloc(32, "@%p0")
    b200.run(first + dealloc(512, "@%p0") + second, threads=64, shared=8208)
    b200.fails("(?s)deadlock.*waits for free columns .* holds 512", first + second, threads=64, shared=8208)


def test_an_allocation_is_a_power_of_two(b200):
    b200.fails("96 columns are not", "mov.b32 %r1, 96;" + alloc("%r1"), shared=8208)


def test_a_pair_allocates_together(b200):
    body = "mov.u32 %r1, %cluster_ctarank; setp.eq.u32 %p0, %r1, 0;" + alloc(32, "@%p0").replace("::1", "::2")
    shape = {"blocks": 2, "shared": 8208}
    b200.fails("waits for the other block", body + "barrier.cluster.arrive; barrier.cluster.wait;", cluster=2, **shape)
    b200.fails("does not divide into pairs", body, **shape)


def test_a_pair_loads_onto_one_mbarrier(b200):
    x, out = np.arange(64, dtype=np.uint32).reshape(2, 32), np.zeros((2, 32), np.uint32)
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    body = f"""
    mov.u32 %r1, %cluster_ctarank; add.u32 %r2, %s, {BARRIER}; mapa.shared::cluster.u32 %r3, %r2, 0;
    @%first mbarrier.init.shared.b64 [%r2], 1; {meet}
    @%first cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes
        [%s], [%a0, {{0, %r1}}], [%r3];
    setp.ne.u32 %p0, %r1, 0; @%p0 bra loaded;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%r2], 256; {WAIT}
    loaded: {meet} mad.lo.u32 %r4, %t, 4, %s; ld.shared.b32 %r5, [%r4];
    mad.lo.u32 %r4, %r1, 32, %t; mad.wide.u32 %d1, %r4, 4, %a1; st.global.b32 [%d1], %r5;"""
    shape = {"blocks": 2, "cluster": 2, "shared": 8208}
    b200.run(body, b200.Tiled(x, (1, 32)), out, **shape)
    assert (out == x).all()
    b200.fails("different blocks", body.replace(".cta_group::2", ""), b200.Tiled(x, (1, 32)), out, **shape)


@pytest.mark.parametrize("a_selector, b_selector", [((0, 0), (0, 0)), ((3, 1), (1, 2)), ((2, 0), (3, 3))])
def test_scale_selectors_of_mma_sync(gpu, rng, a_selector, b_selector):
    """A is all 1.0 in e4m3, and B all 1.5 in e2m1, which lies in bits 2 to 5."""
    gpu.target = "sm_120f"
    scales, out = rng.integers(120, 135, (2, 32, 4), np.uint8), np.zeros((32, 4), np.float32)
    body = f"""
    mad.wide.u32 %d0, %t, 4, %a0; ld.global.b32 %r0, [%d0]; ld.global.b32 %r1, [%d0 + 128];
    mov.b32 %r2, 0x38383838; mov.b32 %r3, 0x0c0c0c0c; mov.b32 %r4, 0;
    mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e2m1.f32.ue8m0
        {{%r8, %r9, %r10, %r11}}, {{%r2, %r2, %r2, %r2}}, {{%r3, %r3}}, {{%r4, %r4, %r4, %r4}},
        %r0, {{{a_selector[0]}, {a_selector[1]}}}, %r1, {{{b_selector[0]}, {b_selector[1]}}};
    mad.wide.u32 %d0, %t, 16, %a1; st.global.v4.b32 [%d0], {{%r8, %r9, %r10, %r11}};"""
    gpu.run(body, scales, out)
    of_a = scales[0, :, a_selector[0]].reshape(8, 2, 2)[:, a_selector[1]].T.ravel()
    of_b = scales[1, b_selector[1] :: 4, b_selector[0]]
    expected = 48 * np.outer(2.0 ** (of_a - 127.0), 2.0 ** (of_b - 127.0))
    assert (out.reshape(8, 4, 2, 2).transpose(2, 0, 1, 3).reshape(16, 8) == expected).all()


def convert(gpu, values, instructions):
    """Runs instructions from %r0, an f32, to the two 16-bit halves of %r1."""
    gpu.target = "sm_100f"
    cells = np.resize(np.float32(values), 32)
    body = f"mad.wide.u32 %d0, %t, 4, %a0; ld.global.b32 %r0, [%d0]; {instructions} st.global.b32 [%d0], %r1;"
    gpu.run(body, cells)
    return cells.view(np.uint16).reshape(32, 2)[: len(values)]


def test_e2m1_rounds_to_even_and_saturates(gpu):
    cases = {
        0.25: 0,
        0.26: 0.5,
        0.75: 1,
        1.25: 1,
        1.75: 2,
        -2.5: -2,
        3.5: 4,
        5: 4,
        5.1: 6,
        7: 6,
        -np.inf: -6,
        np.nan: 6,
    }
    both = "{ .reg .b8 %b; cvt.rn.satfinite.e2m1x2.f32 %b, 0f3fc00000, %r0; cvt.rn.f16x2.e2m1x2 %r1, %b; }"
    assert convert(gpu, list(cases), both).view(np.float16).tolist() == [[x, 1.5] for x in cases.values()]


@pytest.mark.parametrize(
    "rounding, codes", [("rz", [0, 127, 127, 128, 254, 255, 255]), ("rp.satfinite", [0, 127, 128, 129, 254, 254, 255])]
)
def test_ue8m0_keeps_an_exponent(gpu, rounding, codes):
    both = f"cvt.{rounding}.ue8m0x2.f32 %h0, 0f40800000, %r0; cvt.rn.bf16x2.ue8m0x2 %r1, %h0;"
    bf16 = [{0: 0x40, 255: 0x7FFF}.get(code, code << 7) for code in codes]
    assert convert(gpu, [0, 1, 1.5, 3, 3e38, np.inf, np.nan], both).tolist() == [[x, 129 << 7] for x in bf16]
