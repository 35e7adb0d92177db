"""Synchronisation: each kernel is right as it stands, and is reported once the marked part is taken out."""

import re

import numpy as np
import pytest

OWN = "mad.lo.u32 %r0, %t, 4, %s;"
OUT = "mad.wide.u32 %d0, %t, 4, %a0;"
BARRIER = "%s + 1024"
OTHER_BARRIER = "%s + 1032"


def wait(parity=0, scope="cta", barrier=BARRIER):
    test = f"mbarrier.try_wait.parity.acquire.{scope}.shared::cta.b64 %p0, [{barrier}], {parity};"
    return f"{{ again: {test} @!%p0 bra again; }}"


def init(count, barrier=BARRIER):
    return f"@%first mbarrier.init.shared.b64 [{barrier}], {count};"


def partner(mask):
    return f"xor.b32 %r1, %t, {mask}; mad.lo.u32 %r1, %r1, 4, %s;"


CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
PEER = "mov.u32 %r5, %cluster_ctarank; xor.b32 %r5, %r5, 1;"
READ_BACK = f"ld.shared.u32 %r2, [%r1]; {OUT} st.global.u32 [%d0], %r2;"
BULK_OUT = "cp.async.bulk.global.shared::cta.bulk_group [%a0], [%s], 256; cp.async.bulk.commit_group;"
BULK_IN = f"""mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 256;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%a0], 256, [{BARRIER}];"""
# Odd lanes copy, and arrive at BARRIER. Before them, even lanes arrive at OTHER_BARRIER.
ODD_LANES_COPY = f"""{init(32)} {init(32, OTHER_BARRIER)} bar.sync 0; {OWN} {OUT}
    and.b32 %r3, %t, 1; setp.eq.u32 %p1, %r3, 1; @%p1 cp.async.ca.shared.global [%r0], [%d0], 4;
    @!%p1 cp.async.mbarrier.arrive.noinc.shared.b64 [{OTHER_BARRIER}];
    @%p1 cp.async.mbarrier.arrive.noinc.shared.b64 [{BARRIER}]; or.b32 %r1, %t, 1; mad.lo.u32 %r1, %r1, 4, %s;"""
THREADS = np.arange(64)

# name: kernel with <<the part that it needs>>, its result, the message without that part
CASES = {
    "barrier before a read": (
        f"{OWN} st.shared.u32 [%r0], %t; <<bar.sync 0;>> {partner(32)} {READ_BACK}",
        THREADS ^ 32,
        "race: a read.*another warp|unwritten",
    ),
    "barrier before a write": (
        f"""{OWN} st.shared.u32 [%r0], %t; bar.sync 0; {partner(32)} {READ_BACK}
        <<barrier.sync 1, 64;>> st.shared.u32 [%r0], 99;""",
        THREADS ^ 32,
        "race: .* of shared address.*another warp",
    ),
    "warp barrier": (
        f"{OWN} st.shared.u32 [%r0], %t; <<bar.warp.sync -1;>> {partner(1)} {READ_BACK}",
        THREADS ^ 1,
        "race: a read.*another lane",
    ),
    "warp barriers on both sides of a branch": (
        f"""{OWN} st.shared.u32 [%r0], %t; and.b32 %r3, %t, 1; setp.eq.u32 %p1, %r3, 0; @%p1 bra even;
        <<bar.warp.sync -1;>> bra join; even: <<bar.warp.sync -1;>> join: {partner(1)} {READ_BACK}""",
        THREADS ^ 1,
        "another lane",
    ),
    "barrier in global memory": (
        f"""{OUT} st.global.u32 [%d0], %t; <<bar.sync 0;>> xor.b32 %r1, %t, 32; mad.wide.u32 %d1, %r1, 4, %a0;
        ld.global.u32 %r2, [%d1]; bar.sync 0; st.global.u32 [%d0], %r2;""",
        THREADS ^ 32,
        "race: .* of global address",
    ),
    "barrier between two writes": (
        f"""{OWN} {partner(32)} st.shared.u32 [%r1], 99; <<bar.sync 0;>> st.shared.u32 [%r0], %t; bar.sync 0;
        {READ_BACK}""",
        THREADS ^ 32,
        "race: a write.*meets a write",
    ),
    "arrive and sync": (
        f"""{OWN} {partner(32)} setp.eq.u32 %p1, %w, 0; @%p1 bra reader;
        st.shared.u32 [%r0], %t; <<bar.arrive 3, 64;>> ret; reader: bar.sync 3, 64; {READ_BACK}""",
        np.where(THREADS < 32, THREADS + 32, 100 + THREADS),
        "(?s)deadlock.*barrier 3, which has 32 of 64 threads",
    ),
    "an elected lane speaks for its warp": (
        f"""{init(2)} bar.sync 0; {OWN} st.shared.u32 [%r0], %t; <<bar.warp.sync -1;>> elect.sync _|%p1, -1;
        @%p1 mbarrier.arrive.shared.b64 _, [{BARRIER}]; {wait()} {partner(33)} {READ_BACK}""",
        THREADS ^ 33,
        "race: a read",
    ),
    "an elected lane waits for its warp": (
        f"""{init(64)} bar.sync 0; {OWN} st.shared.u32 [%r0], %t; mbarrier.arrive.shared.b64 %d1, [{BARRIER}];
        elect.sync _|%p1, -1; @!%p1 bra done; {wait()} done: <<bar.warp.sync -1;>> {partner(32)} {READ_BACK}""",
        THREADS ^ 32,
        "race: a read|unwritten",
    ),
    "wait for cp.async": (
        f"""{OWN} {OUT} cp.async.ca.shared.global [%r0], [%d0], 4; cp.async.commit_group; cp.async.commit_group;
        <<cp.async.wait_group 1;>> bar.sync 0; {partner(32)} {READ_BACK}""",
        100 + (THREADS ^ 32),
        "race: a read.*still in flight",
    ),
    "barrier after cp.async": (
        f"""{OWN} {OUT} cp.async.ca.shared.global [%r0], [%d0], 4; cp.async.wait_all;
        <<bar.warp.sync -1;>> {partner(1)} {READ_BACK}""",
        100 + (THREADS ^ 1),
        "race: a read.*may still be in flight",
    ),
    "cp.async arrives": (
        f"""{init(64)} bar.sync 0; {OWN} {OUT} cp.async.ca.shared.global [%r0], [%d0], 4, 1;
        cp.async.mbarrier.arrive.noinc.shared.b64 [{BARRIER}]; <<{wait()}>> {partner(32)} {READ_BACK}""",
        100 + (THREADS ^ 32),
        "in flight|unwritten",
    ),
    "lanes announce their own copies": (
        f"{ODD_LANES_COPY} <<{wait()}>> {READ_BACK}",
        100 + (THREADS | 1),
        "in flight|unwritten",
    ),
    "lanes do not announce the copies of others": (
        f"{ODD_LANES_COPY} {wait(barrier=OTHER_BARRIER)} <<{wait()}>> {READ_BACK}",
        100 + (THREADS | 1),
        "in flight|unwritten",
    ),
    "writer's proxy fence": (
        f"""{partner(32)} st.shared.u32 [%r1], %t; <<fence.proxy.async;>> bar.sync 0; @!%first ret;
        {BULK_OUT} cp.async.bulk.wait_group.read 0;""",
        THREADS ^ 32,
        "missing proxy fence",
    ),
    "reader's proxy fence": (
        f"""{partner(32)} st.shared.u32 [%r1], %t; @%first fence.proxy.async; bar.sync 0; @!%first ret;
        <<fence.proxy.async.shared::cta;>> {BULK_OUT} cp.async.bulk.wait_group 0;""",
        THREADS ^ 32,
        "missing proxy fence",
    ),
    "global proxy fence": (
        f"""{init(1)} {OUT} st.global.u32 [%d0], %t; fence.proxy.async.shared::cta; <<fence.proxy.async.global;>>
        bar.sync 0; @!%first bra on; {BULK_IN} on: {wait()} {partner(32)} {READ_BACK}""",
        THREADS ^ 32,
        "missing proxy fence: a read of global",
    ),
    "wait for a bulk store's writes": (
        f"""{partner(32)} st.shared.u32 [%r1], %t; fence.proxy.async; bar.sync 0; @!%first ret;
        {BULK_OUT} cp.async.bulk.wait_group.read 0; <<cp.async.bulk.wait_group 0;>> ld.global.u32 %r2, [%a0];
        st.global.u32 [%a0], %r2;""",
        THREADS ^ 32,
        "race: a read of global.*still in flight",
    ),
    "release and acquire": (
        f"""@%first st.shared.u32 [{BARRIER}], 0; bar.sync 0; {OWN} st.shared.u32 [%r0], %t;
        red<<.release.cta>>.shared.add.u32 [{BARRIER}], 1;
        spin: ld.acquire.cta.shared.u32 %r3, [{BARRIER}]; setp.lt.u32 %p1, %r3, 64; @%p1 bra spin;
        {partner(32)} {READ_BACK}""",
        THREADS ^ 32,
        "race: a read",
    ),
    "cluster barrier before a peer's read": (
        f"""{OWN} st.shared.u32 [%r0], %t; <<{CLUSTER_SYNC}>> {PEER} {partner(7)}
        mapa.shared::cluster.u32 %r1, %r1, %r5; {READ_BACK.replace("shared", "shared::cluster")} {CLUSTER_SYNC}""",
        THREADS ^ 7,
        "race: a read|unwritten",
    ),
    "cluster barrier before exit": (
        f"""{OWN} st.shared.u32 [%r0], %t; {CLUSTER_SYNC} {PEER} {partner(7)}
        mapa.shared::cluster.u32 %r1, %r1, %r5; {READ_BACK.replace("shared", "shared::cluster")} <<{CLUSTER_SYNC}>>""",
        THREADS ^ 7,
        "has exited|a block exits while another block",
    ),
    "cluster st.async": (
        f"""{init(1)} @%first mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 256; {CLUSTER_SYNC} {PEER} {OWN}
        mapa.shared::cluster.u32 %r0, %r0, %r5; mapa.shared::cluster.u32 %r6, %s, %r5;
        st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r0], %t, [%r6 + 1024];
        <<{wait(scope="cluster")}>> {partner(9)} {READ_BACK}""",
        THREADS ^ 9,
        "in flight|unwritten",
    ),
    "cluster arrival": (
        f"""{init(64)} {CLUSTER_SYNC} {PEER} {OWN}
        mapa.shared::cluster.u32 %r0, %r0, %r5; mapa.shared::cluster.u32 %r6, %s, %r5;
        st.shared::cluster.u32 [%r0], %t; <<mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r6 + 1024];>>
        {wait(scope="cluster")} {partner(9)} {READ_BACK}""",
        THREADS ^ 9,
        "(?s)deadlock.*block 0, warp 1.*lacks 64 of 64 arrivals.*block 1, warp 0",
    ),
    "cluster multicast": (
        f"""{init(1)} @%first mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 256; <<{CLUSTER_SYNC}>> {PEER}
        mad.lo.u32 %r6, %r5, 128, %s; mad.wide.u32 %d1, %r5, 128, %a0; mov.b16 %h0, 3;
        @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
            [%r6], [%d1], 128, [{BARRIER}], %h0;
        {wait()} {CLUSTER_SYNC} {partner(32)} {READ_BACK}""",
        100 + (THREADS ^ 32),
        "no mbarrier is at|race",
    ),
}


def shape(name):
    blocks = 2 if name.startswith("cluster") else 1
    return {"threads": 64, "blocks": blocks, "cluster": blocks}


@pytest.mark.parametrize("name", CASES)
def test_ordered_kernel_passes(scheduled, name):
    body, expected, _ = CASES[name]
    data = (100 + THREADS).astype(np.uint32)
    scheduled.run(re.sub("<<|>>", "", body), data, **shape(name))
    assert data.tolist() == expected.tolist()


@pytest.mark.parametrize("name", CASES)
def test_missing_order_is_found(scheduled, name):
    body, _, message = CASES[name]
    scheduled.fails(message, re.sub("(?s)<<.*?>>", "", body), (100 + THREADS).astype(np.uint32), **shape(name))


def test_race_names_both_lines_and_threads(gpu):
    body = f"{OWN}\n.loc 1 4 9\nst.shared.u32 [%r0], %t;\n.loc 1 7 3\n{partner(1)} ld.shared.u32 %r2, [%r1];"
    text = gpu.fails("race", body, before='.file 1 "my kernel.tile"')
    assert re.search(r"at my kernel.tile:7:3, PTX line \d+, block 0, thread 0 .*\n +ld.shared.u32 %r2", text)
    assert re.search(r"the write: my kernel.tile:4:9, PTX line \d+, block 0, thread 1 .*\n +st.shared.u32", text)
    gpu.set(allow="races")
    gpu.run(body, before='.file 1 "my kernel.tile"')


def test_equal_writes_and_scatters_do_not_race(scheduled):
    data = np.zeros(2, np.uint32)
    body = "st.shared.u32 [%s], 7; ld.shared.u32 %r0, [%s]; st.global.u32 [%a0], %r0; st.global.u32 [%a0 + 4], %t;"
    scheduled.run(body, data, threads=96, blocks=4)
    assert data[0] == 7 and data[1] < 96


def test_neighbouring_bytes_do_not_race(gpu):
    data = np.zeros(64, np.uint8)
    body = """add.u32 %r0, %s, %t; st.shared.u8 [%r0], %t; ld.shared.u8 %r1, [%r0];
        cvt.u64.u32 %d0, %t; add.u64 %d0, %d0, %a0; st.global.u8 [%d0], %r1;"""
    gpu.run(body, data, threads=64)
    assert data.tolist() == list(range(64))


def test_unwritten_shared_memory(gpu):
    body = "st.shared.u16 [%s], 1; ld.shared.u32 %r0, [%s];"
    gpu.fails("unwritten shared memory at address 1026", body, threads=1)
    gpu.set(allow="unwritten")
    gpu.run(body, threads=1)


def test_barrier_misuse(gpu):
    gpu.fails("is given .* threads here", "mad.lo.u32 %r0, %w, 32, 64; bar.sync 1, %r0;", threads=96)
    gpu.fails("arrives at barrier 1 twice", "bar.arrive 1, 64; bar.arrive 1, 64;")
    gpu.fails("(?s)deadlock.*other lanes", "@%first bra other; bar.sync 0; ret; other: bar.sync 0;")
    gpu.fails("overflows", f"{init(1)} bar.sync 0; mbarrier.arrive.shared.b64 _, [{BARRIER}], 2;")
    gpu.fails("overwritten", f"{init(1)} st.shared.u32 [{BARRIER}], 0; {wait(1)}", threads=1)


def test_exited_warps_leave_a_barrier(scheduled):
    data = np.zeros(1, np.uint32)
    body = """setp.eq.u32 %p1, %w, 1; @%p1 ret; setp.lt.u32 %p2, %lane, 5; bar.red.popc.u32 %r0, 0, %p2;
        st.global.u32 [%a0], %r0;"""
    scheduled.run(body, data, threads=96)
    assert data[0] == 10


def test_probe_of_an_mbarrier_gives_false(scheduled):
    data = np.ones(1, np.uint32)
    body = f"""{init(1)} mbarrier.test_wait.parity.shared.b64 %p0, [{BARRIER}], 0; selp.u32 %r0, 1, 0, %p0;
        st.global.u32 [%a0], %r0;"""
    scheduled.run(body, data, threads=1)
    assert data[0] == 0


def test_watchdog_fires_and_the_waiters_are_listed(gpu):
    body = f"""{init(1)} bar.sync 0; setp.eq.u32 %p1, %w, 0; @%p1 bra watch; {wait()} ret;
        watch: mov.u64 %d0, %globaltimer;
        poll: mbarrier.try_wait.parity.shared.b64 %p0, [{BARRIER}], 0; @%p0 ret; nanosleep.u32 100;
        mov.u64 %d1, %globaltimer; sub.u64 %d1, %d1, %d0; setp.lt.u64 %p1, %d1, 10000000000; @%p1 bra poll; trap;"""
    gpu.fails("(?s)trapped.*warp 1", body, threads=64)


def test_endless_loop_is_stopped(gpu):
    gpu.set(steps=10000)
    gpu.fails("still running after 10000 instructions", "again: bra again;")


def test_lanes_take_turns_at_a_lock(gpu):
    data = np.zeros(2, np.uint32)
    body = """take: atom.acquire.gpu.global.cas.b32 %r0, [%a0], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra take;
        ld.global.u32 %r1, [%a0 + 4]; add.u32 %r1, %r1, 1; st.global.u32 [%a0 + 4], %r1;
        st.release.gpu.global.u32 [%a0], 0;"""
    gpu.run(body, data, threads=3)
    assert data.tolist() == [0, 3]


def test_dependent_launch_must_wait(gpu):
    data = np.zeros(1, np.uint32)
    address = gpu.upload(data)
    add = "red.global.add.u32 [%a0], 1;"
    gpu.launch(gpu.kernel(f"griddepcontrol.launch_dependents; {add}", data), [address])
    gpu.launch(gpu.kernel(f"griddepcontrol.wait; {add}", data), [address], dependent=True)
    gpu.download(data, address)
    assert data[0] == 64
    with pytest.raises(gpu.Fault, match="before griddepcontrol.wait"):
        gpu.launch(gpu.kernel(add, data), [address], dependent=True)


@pytest.mark.parametrize("arrives", [True, False])
def test_arrival_of_copies_may_overtake_expected_bytes(scheduled, arrives):
    announce = "mbarrier.arrive.expect_tx.shared.b64 _," if arrives else "mbarrier.expect_tx.shared.b64"
    body = f"""{init(64 + arrives)} bar.sync 0; @%first {announce} [{BARRIER}], 256;
        @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%a0], 256, [{BARRIER}];
        cp.async.mbarrier.arrive.noinc.shared.b64 [{BARRIER}]; {wait()} {partner(32)} {READ_BACK}"""
    data = (100 + THREADS).astype(np.uint32)
    if arrives:
        scheduled.run(body, data, threads=64)
        assert data.tolist() == (100 + (THREADS ^ 32)).tolist()
    else:
        scheduled.fails("may end early", body, data, threads=64)
