"""A persistent, warp-specialised TMA and wgmma product, whole and with one fault planted at a time."""

import numpy as np
import pytest

BM, BN, BK, STAGES = 128, 256, 64, 3
A_BYTES, B_BYTES = BM * BK * 2, BN * BK * 2
SLOT = A_BYTES + B_BYTES
C_AT = STAGES * SLOT
FULL = C_AT + BM * BN * 2
EMPTY = FULL + 8 * STAGES
ACCUMULATORS = ", ".join(f"%c{i}" for i in range(BN // 2))


def wait(barrier, parity):
    return f"{{ again: mbarrier.try_wait.parity.shared::cta.b64 %p0, [{barrier}], {parity}; @!%p0 bra again; }}"


def products():
    return "\n".join(
        f"""add.s64 %d2, %d0, {2 * step}; add.s64 %d3, %d1, {2 * step}; setp.ne.or.u32 %p1, %k, 0, {int(step > 0)};
        wgmma.mma_async.sync.aligned.m64n{BN}k16.f32.f16.f16 {{{ACCUMULATORS}}}, %d2, %d3, %p1, 1, 1, 0, 0;"""
        for step in range(BK // 16)
    )


def epilogue():
    """Each warpgroup has four panels of 64 rows by 128 bytes."""
    text = ""
    for s in range(BN // 16):
        text += "".join(f"cvt.rn.f16x2.f32 %r{20 + j}, %c{8 * s + 2 * j + 1}, %c{8 * s + 2 * j};" for j in range(4))
        text += f"""add.u32 %r24, %r11, {s % 4 * 32}; xor.b32 %r24, %r24, %r12; add.u32 %r24, %r24, %r10;
        stmatrix.sync.aligned.m8n8.x4.shared.b16 [%r24 + {s // 4 * 8192}], {{%r20, %r21, %r22, %r23}};\n"""
    return text


def source(m, n, k):
    across, tiles, steps = -(-n // BN), -(-m // BM) * -(-n // BN), -(-k // BK)
    position = f"div.u32 %m, %tile, {across}; mul.lo.u32 %m, %m, {BM}; rem.u32 %n, %tile, {across};"
    position += f"mul.lo.u32 %n, %n, {BN}; mov.u32 %k, 0;"
    slot = f"""rem.u32 %r0, %count, {STAGES}; div.u32 %r1, %count, {STAGES}; and.b32 %r1, %r1, 1;
        mad.lo.u32 %r2, %r0, 8, %s; mad.lo.u32 %r3, %r0, {SLOT}, %s;"""
    next_step = f"add.u32 %count, %count, 1; add.u32 %k, %k, {BK}; setp.lt.u32 %p1, %k, {steps * BK};"
    next_tile = f"mov.u32 %r0, %nctaid.x; add.u32 %tile, %tile, %r0; setp.lt.u32 %p1, %tile, {tiles};"
    load = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
    barriers = "".join(
        f"mbarrier.init.shared.b64 [%s + {FULL + 8 * i}], 1; mbarrier.init.shared.b64 [%s + {EMPTY + 8 * i}], 8;"
        for i in range(STAGES)
    )
    stores = "".join(
        f"""add.u32 %r15, %n, {64 * i};
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%a2, {{%r15, %m}}], [%r9 + {8192 * i}];"""
        for i in range(BN // 64)
    )
    return f"""
    .reg .f32 %c<{BN // 2}>; .reg .b32 %tile, %count, %m, %n, %k, %group, %previous; .reg .pred %leader, %elected;
    @!%first bra ready;
    prefetch.tensormap [%a0]; {barriers} fence.mbarrier_init.release.cluster;
ready:
    bar.sync 0; /* start */
    mov.u32 %tile, %ctaid.x; mov.u32 %count, 0; shr.u32 %group, %t, 7; elect.sync _|%elected, -1;
    setp.lt.u32 %p1, %group, 2; @%p1 bra consumer;
    setmaxnreg.dec.sync.aligned.u32 40;
    setp.ne.u32 %p1, %t, 256; @%p1 ret;
produce_tile:
    {position}
produce:
    {slot} xor.b32 %r1, %r1, 1; /* phase */
    {wait(f"%r2 + {EMPTY}", "%r1")}
    mbarrier.arrive.expect_tx.shared::cta.b64 _, [%r2 + {FULL}], {SLOT};
    .loc 1 6 20
    {load} [%r3], [%a0, {{%k, %m}}], [%r2 + {FULL}];
    {load} [%r3 + {A_BYTES}], [%a1, {{%k, %n}}], [%r2 + {FULL}];
    {next_step} @%p1 bra produce;
    {next_tile} @%p1 bra produce_tile;
    ret;
consumer:
    setmaxnreg.inc.sync.aligned.u32 232;
    and.b32 %r8, %t, 127; setp.eq.u32 %leader, %r8, 0;
    mad.lo.u32 %r9, %group, {BN * 128}, %s; add.u32 %r9, %r9, {C_AT};
    and.b32 %r10, %w, 3; and.b32 %r11, %lane, 15; mad.lo.u32 %r10, %r10, 16, %r11; mad.lo.u32 %r10, %r10, 128, %r9;
    and.b32 %r11, %lane, 16; and.b32 %r12, %lane, 7; shl.b32 %r12, %r12, 4; add.u32 %r13, %group, 1;
consume_tile:
    {position}
consume:
    {slot}
    {wait(f"%r2 + {FULL}", "%r1")}
    mad.lo.u32 %r4, %group, {A_BYTES // 2}, %r3; shr.u32 %r4, %r4, 4; mov.b64 %d0, {{%r4, 0x40000040}};
    add.u32 %r5, %r3, {A_BYTES}; shr.u32 %r5, %r5, 4; mov.b64 %d1, {{%r5, 0x40000040}};
    .loc 1 6 40
    wgmma.fence.sync.aligned;
    {products()}
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 1;
    setp.ne.and.u32 %p1, %k, 0, %elected; @%p1 mbarrier.arrive.shared::cta.b64 _, [%previous + {EMPTY}];
    mov.u32 %previous, %r2;
    {next_step} @%p1 bra consume;
    wgmma.wait_group.sync.aligned 0;
    @%elected mbarrier.arrive.shared::cta.b64 _, [%previous + {EMPTY}]; /* last */
    .loc 1 8 9
    @%leader cp.async.bulk.wait_group.read 0; /* reuse */
    bar.sync %r13, 128;
    {epilogue()}
    fence.proxy.async.shared::cta;
    bar.sync %r13, 128; /* filled */
    @!%leader bra stored;
    mad.lo.u32 %m, %group, 64, %m; {stores} cp.async.bulk.commit_group;
stored:
    {next_tile} @%p1 bra consume_tile;
    @%leader cp.async.bulk.wait_group 0; /* end */
    """


def multiply(gpu, rng, shape, change=("", ""), blocks=2):
    m, n, k = shape
    a, b = (rng.integers(-2, 3, (rows, k)).astype(np.float16) for rows in (m, n))
    c = np.full((m, n), np.nan, np.float16)
    body = source(m, n, k)
    assert change[0] in body
    maps = gpu.Tiled(a, (BM, BK), 128), gpu.Tiled(b, (BN, BK), 128), gpu.Tiled(c, (64, 64), 128)
    options = {"before": '.file 1 "ring.tile"', "directives": ".maxntid 384 .minnctapersm 1"}
    gpu.run(body.replace(*change), *maps, threads=384, blocks=blocks, shared=EMPTY + 8 * STAGES, **options)
    return np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)


@pytest.mark.parametrize("shape", [(256, 512, 256), (300, 264, 72)])
def test_ring_multiplies(scheduled, rng, shape):
    assert multiply(scheduled, rng, shape)


FAULTS = {
    "no barrier after init": ("bar.sync 0; /* start */", "", "race|no mbarrier is at"),
    "no barrier before the store": ("bar.sync %r13, 128; /* filled */", "", "race|unwritten"),
    "no proxy fence": ("fence.proxy.async.shared::cta;", "", r"(?s)missing proxy fence.*the write: ring.tile:8:9"),
    "wrong phase": ("xor.b32 %r1, %r1, 1; /* phase */", "", "(?s)deadlock.*waits for parity 0 of the mbarrier"),
    "early release": (
        "wait_group.sync.aligned 1",
        "wait_group.sync.aligned 2",
        r"(?s)race.*6:20.*read: ring.tile:6:40",
    ),
    "no wgmma wait": ("wgmma.wait_group.sync.aligned 0;", "", "in flight"),
    "no wgmma fence": ("wgmma.fence.sync.aligned;", "", "missing wgmma.fence"),
    "too many bytes": (f"], {SLOT};", f"], {SLOT + 16};", "(?s)deadlock.*0 of 1 arrivals and 16 bytes"),
    "too few bytes": (f"], {SLOT};", f"], {A_BYTES};", "race|deadlock|overflows"),
    "no wait for the last store": ("@%leader cp.async.bulk.wait_group 0; /* end */", "", "a block exits while"),
    "no wait before reuse": ("@%leader cp.async.bulk.wait_group.read 0; /* reuse */", "", "race.*still in flight"),
    "too many registers": ("u32 232", "u32 240", "(?s)deadlock.*has 168 registers a thread and wants 240"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault_is_found(scheduled, rng, name):
    *change, message = FAULTS[name]
    with pytest.raises(scheduled.Fault, match=message):
        multiply(scheduled, rng, (256, 256, 256), change, blocks=1)


def test_wrong_swizzle_gives_a_wrong_product(gpu, rng):
    assert not multiply(gpu, rng, (256, 256, 256), ("xor.b32 %r24, %r24, %r12;", ""), blocks=1)
