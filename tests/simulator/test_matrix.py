"""Tensor Core instructions and TMA against NumPy. Operands are laid out here, from the ISA's formulas."""

import numpy as np
import pytest

BYTES = {"f16": 2, "bf16": 2, "tf32": 4, "e4m3": 1, "e5m2": 1, "s8": 1, "u8": 1}
SMALL_FLOATS = {"e4m3": [0, 0x38, 0x40, 0x44], "e5m2": [0, 0x3C, 0x40, 0x42]}  # 0, 1, 2 and 3
PAIRS = [("f16", "f16"), ("bf16", "bf16"), ("tf32", "tf32"), ("e4m3", "e5m2"), ("s8", "u8")]
WAIT = "again: mbarrier.try_wait.parity.shared.b64 %p0, [%s + 4096], 0; @!%p0 bra again;"


def draw(rng, kind, shape):
    return rng.integers(0 if kind == "u8" else -3, 200 if kind == "u8" else 4, shape)


def encode(kind, values):
    """The matrix's rows as bytes."""
    values = np.ascontiguousarray(values)
    if kind in SMALL_FLOATS:
        return (np.take(SMALL_FLOATS[kind], abs(values)) | (values < 0) << 7).astype(np.uint8)
    words = values.astype(np.float32).view(np.uint32)
    others = {"f16": values.astype(np.float16), "bf16": (words >> 16).astype(np.uint16), "tf32": words | 0x1FFF}
    return others.get(kind, values.astype(np.uint8)).view(np.uint8)


def fragment_a(rows):
    """Four registers for each thread, of 16 rows for each warp."""
    t, j = np.ogrid[: 2 * len(rows), :4]
    return np.ascontiguousarray(rows.view(np.uint32)[t // 32 * 16 + t % 32 // 4 + j % 2 * 8, t % 4 + j // 2 * 4])


def fragment_d(matrix):
    t, i = np.ogrid[: 2 * len(matrix), : matrix.shape[1] // 2]
    return matrix[t // 32 * 16 + t % 32 // 4 + i // 2 % 2 * 8, i // 4 * 8 + t % 4 * 2 + i % 2]


def registers(first, count):
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"


def store(pointer, first, count):
    stores = "".join(f"st.global.b32 [%d9 + {4 * i}], %r{first + i};" for i in range(count))
    return f"mad.wide.u32 %d9, %t, {4 * count}, {pointer}; {stores}"


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_mma(gpu, rng, left, right):
    k, kind = 32 // BYTES[left], "s32" if left == "s8" else "f32"
    a, b = draw(rng, left, (16, k)), draw(rng, right, (8, k))
    lane, j = np.ogrid[:32, :2]
    b_words = np.ascontiguousarray(encode(right, b).view(np.uint32)[lane // 4, lane % 4 + 4 * j])
    d = np.zeros((32, 4), np.int32 if kind == "s32" else np.float32)
    body = f"""mad.wide.u32 %d0, %t, 16, %a0; ld.global.v4.b32 {registers(0, 4)}, [%d0];
        mad.wide.u32 %d0, %t, 8, %a1; ld.global.v2.b32 {registers(4, 2)}, [%d0];
        mov.b32 %r6, {"1" if kind == "s32" else "0f3F800000"};
        mma.sync.aligned.m16n8k{k}.row.col.{kind}.{left}.{right}.{kind}
            {registers(8, 4)}, {registers(0, 4)}, {registers(4, 2)}, {{%r6, %r6, %r6, %r6}};
        {store("%a2", 8, 4)}"""
    gpu.run(body, fragment_a(encode(left, a)), b_words, d)
    assert np.array_equal(d, fragment_d(a @ b.T + 1))


@pytest.mark.parametrize(("m", "k"), [(8, 4), (16, 4), (16, 8), (16, 16)])
def test_mma_of_f64(gpu, rng, m, k):
    a, b = rng.integers(-(2**24), 2**24, (m, k)), rng.integers(-(2**24), 2**24, (8, k))
    halves, steps = m // 8, k // 4
    lane, i = np.ogrid[:32, : halves * steps]
    left, right = a[lane // 4 + i % halves * 8, lane % 4 + i // halves * 4], b[lane // 4, lane % 4 + 4 * i[:, :steps]]
    words = np.ascontiguousarray(np.hstack([left, right, np.ones((32, 2 * halves))]))
    count, d = words.shape[1], np.zeros((32, 2 * halves))
    x, y, sums = (", ".join(f"%w{j}" for j in part) for part in np.split(range(count), [i.size, i.size + steps]))
    body = f""".reg .f64 %w<{count}>; mad.wide.u32 %d0, %t, {8 * count}, %a0; mad.wide.u32 %d1, %t, {16 * halves}, %a1;
        {"".join(f"ld.global.f64 %w{j}, [%d0 + {8 * j}];" for j in range(count))}
        mma.sync.aligned.m{m}n8k{k}.row.col.f64.f64.f64.f64 {{{sums}}}, {{{x}}}, {{{y}}}, {{{sums}}};
        {"".join(f"st.global.f64 [%d1 + {8 * j}], %w{i.size + steps + j};" for j in range(2 * halves))}"""
    gpu.run(body, words, d)
    assert np.array_equal(d, fragment_d(np.resize(a @ b.T + 1, (16, 8)))[:, : 2 * halves])


def lay_out(rows, width):
    """Panels that are `width` bytes wide and swizzled, in 8 KiB."""
    r, b = np.indices(rows.shape)
    at = b // width * len(rows) * width + r * width + b % width
    image = np.zeros(8192, np.uint8)
    image[at ^ (at >> 7 & width // 16 - 1) << 4] = rows
    return image


def descriptor(start, width, lines, transposed):
    """Of the second K step, in a tile that has two or more."""
    if transposed:
        leading, stride = (128, 16 * lines) if width == 16 else (lines * width, 8 * width)
        start += 16 * width
    else:
        leading, stride = (16 * lines, 128) if width == 16 else (16, 8 * width)
        start += 32 // width * lines * width + 32 % width
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | {16: 0, 128: 1, 64: 2, 32: 3}[width] << 62


FILL_SHARED = """mov.u32 %r0, %t;
    fill: mad.wide.u32 %d0, %r0, 16, %a0; mad.lo.u32 %r1, %r0, 16, %s; cp.async.cg.shared.global [%r1], [%d0], 16;
    add.u32 %r0, %r0, 128; setp.lt.u32 %p0, %r0, 1024; @%p0 bra fill;
    cp.async.wait_all; fence.proxy.async; bar.sync 0;"""


@pytest.mark.parametrize("width", [16, 32, 64, 128])
@pytest.mark.parametrize("from_registers", [False, True])
@pytest.mark.parametrize(("left", "right", "transposed"), [(*pair, False) for pair in PAIRS] + [("f16", "f16", True)])
def test_wgmma(gpu, rng, left, right, transposed, from_registers, width):
    k, kind = 32 // BYTES[left], "s32" if left == "s8" else "f32"
    a, b = draw(rng, left, (64, 4 * k)), draw(rng, right, (64, 4 * k))
    image = np.concatenate([lay_out(encode(t, x.T if transposed else x), width) for t, x in ((left, a), (right, b))])
    a, b = a[:, k : 2 * k], b[:, k : 2 * k]
    options = "" if kind == "s32" else ", -1, 1"
    options += f", {int(transposed)}" * (2 - from_registers) if BYTES[left] == 2 else ""
    d = np.zeros((128, 32), np.int32 if kind == "s32" else np.float32)
    body = f"""{FILL_SHARED} mad.wide.u32 %d0, %t, 16, %a1; ld.global.v4.b32 {registers(4, 4)}, [%d0];
        shr.u32 %r2, %s, 4; cvt.u64.u32 %d0, %r2; add.u64 %d1, %d0, {descriptor(0, width, 64, transposed)};
        add.u64 %d2, %d0, {descriptor(8192, width, 64, transposed)}; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n64k{k}.{kind}.{left}.{right}
            {registers(16, 32)}, {registers(4, 4) if from_registers else "%d1"}, %d2, 0{options};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; {store("%a2", 16, 32)}"""
    gpu.run(body, image, fragment_a(encode(left, a)), d, threads=128, shared=16384)
    assert np.array_equal(d, fragment_d(a @ b.T * (1 if kind == "s32" else -1)))


def test_registers_in_flight(gpu):
    def kernel(between):
        start = "mov.b32 %r4, 0x3c003c00; mov.b32 %r5, %r4; mov.b32 %r6, %r4; mov.b32 %r7, %r4;"
        product = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {}, {{%r4, %r5, %r6, %r7}}, %d0, {}, 1, 1, 0;"
        copies = "".join(f"mov.b32 %r{12 + i}, %r{8 + i};" for i in range(4))
        return f"""{FILL_SHARED} {start} shr.u32 %r2, %s, 4; mov.b64 %d0, {{%r2, 8}}; wgmma.fence.sync.aligned;
            {product.format(registers(8, 4), 0)} {copies} {product.format(registers(12, 4), 1)}
            wgmma.commit_group.sync.aligned; mov.b32 %r20, %r12; {between} wgmma.wait_group.sync.aligned 0;
            {store("%a1", 20, 1)}"""

    arguments, shape = (np.ones(8192, np.float16), np.zeros(128, np.float32)), {"threads": 128, "shared": 16384}
    gpu.run(kernel("mov.b32 %r21, %r4; mov.b32 %r4, %r21;"), *arguments, **shape)
    assert (arguments[1] == 32).all()
    gpu.fails("accumulator register is read", kernel("add.f32 %r21, %r20, %r20;"), *arguments, **shape)
    gpu.fails("accumulator register is written", kernel("mov.b32 %r13, 0;"), *arguments, **shape)
    gpu.fails("an A register is written", kernel("ld.shared.b32 %r4, [%s];"), *arguments, **shape)
    gpu.fails("an A register is written", kernel("mov.b32 %r4, 0;"), *arguments, **shape)
    gpu.fails("race: a write.*in flight", kernel("@%first st.shared.b32 [%s], 0;"), *arguments, **shape)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("transposed", ["", ".trans"])
def test_ldmatrix_and_stmatrix(gpu, count, transposed):
    matrices = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    fragments, copy = np.zeros((32, count, 2), np.uint16), np.zeros_like(matrices)
    form = f"sync.aligned.m8n8.x{count}{transposed}.shared.b16"
    body = f"""mad.wide.u32 %d0, %t, 16, %a0; mad.lo.u32 %r0, %t, 16, %s; cp.async.cg.shared.global [%r0], [%d0], 16;
        cp.async.wait_all; bar.warp.sync -1; ldmatrix.{form} {registers(4, count)}, [%r0]; {store("%a1", 4, count)}
        stmatrix.{form} [%r0 + 512], {registers(4, count)}; bar.warp.sync -1; setp.ge.u32 %p0, %t, {8 * count};
        @%p0 ret; ld.shared.v4.b32 {registers(8, 4)}, [%r0 + 512]; {store("%a2", 8, 4)}"""
    gpu.run(body, matrices, fragments, copy)
    seen = (matrices.transpose(0, 2, 1) if transposed else matrices)[:count]
    assert np.array_equal(fragments, seen.reshape(count, 32, 2).transpose(1, 0, 2))
    assert np.array_equal(copy[:count], matrices[:count])


def coordinates(start):
    moves = "".join(f"mov.s32 %r{i}, {x};" for i, x in enumerate(reversed(start)))
    return moves, registers(0, len(start))


def load_box(start, size, offset=0):
    """Loads a box of %a0, and copies its bytes as they lie to %a1."""
    moves, vector = coordinates(start)
    return f"""{moves} mbarrier.init.shared.b64 [%s + 4096], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [%s + 4096], {size};
        createpolicy.fractional.L2::evict_first.b64 %d0, 1.0;
        cp.async.bulk.tensor.{len(start)}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.L2::cache_hint
            [%s + {offset}], [%a0, {vector}], [%s + 4096], %d0;
        {WAIT} cp.async.bulk.global.shared::cta.bulk_group [%a1], [%s], {size};
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""


ONE = {"threads": 1, "shared": 8192}


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_tma_load_clips_to_zero(gpu, rng, rank):
    tensor = rng.integers(1, 99, (3, 2, 3, 4, 12)[-rank:]).astype(np.int32)
    start, box = (2, -1, 1, -1, 4)[-rank:], (2, 2, 3, 3, 8)[-rank:]
    shape = (*tensor.shape[:-1], 9)
    out = np.ones(box, np.int32)
    gpu.run(load_box(start, out.nbytes), gpu.Tiled(tensor, box, shape=shape), out, **ONE)
    window = tuple(slice(4 + x, 4 + x + n) for x, n in zip(start, box, strict=True))
    assert np.array_equal(out, np.pad(tensor[..., :9], 4)[window])


@pytest.mark.parametrize("width", [32, 64, 128])
def test_tma_swizzles(gpu, rng, width):
    tensor, out = rng.integers(0, 256, (16, width)).astype(np.uint8), np.zeros(16 * width, np.uint8)
    gpu.run(load_box((0, 0), out.nbytes), gpu.Tiled(tensor, tensor.shape, width), out, **ONE)
    assert np.array_equal(out, lay_out(tensor, width)[: out.size])


def store_box(start, operation="cp.async"):
    moves, vector = coordinates(start)
    ones = "".join(f"st.shared.b32 [%s + {4 * i}], 0f3F800000;" for i in range(24))
    return f"""{moves} {ones} fence.proxy.async;
        {operation}.bulk.tensor.2d.global.shared::cta{".add" * ("reduce" in operation)}.bulk_group
            [%a0, {vector}], [%s];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"""


@pytest.mark.parametrize(("operation", "value"), [("cp.async", 1), ("cp.reduce.async", 3)])
def test_tma_store_clips_in_whole_chunks(scheduled, operation, value):
    tensor = np.full((3, 12), 2, np.float32)
    scheduled.run(store_box((1, 0), operation), scheduled.Tiled(tensor, (2, 12), shape=(2, 5)), **ONE)
    assert tensor.tolist() == [[2] * 12, [value] * 8 + [2] * 4, [2] * 12]


def test_tma_faults(gpu):
    tiled, out = gpu.Tiled(np.zeros((4, 12), np.float32), (2, 12)), np.zeros(24, np.float32)
    gpu.fails("inner coordinate 2", load_box((0, 2), 96), tiled, out, **ONE)
    gpu.fails("not a multiple of 128", load_box((0, 0), 96, offset=64), tiled, out, **ONE)
    gpu.fails("has rank 2", load_box((0,), 96), tiled, out, **ONE)
    gpu.fails("coordinate -1 on axis 1", store_box((-1, 0)), tiled, **ONE)
    gpu.fails("never encoded", load_box((0, 0), 96), np.zeros(128, np.uint8), out, **ONE)
    too_long = gpu.Tiled(tiled.array, (2, 12), shape=(5, 12))
    gpu.fails("outside an allocation", load_box((3, 0), 96), too_long, out, **ONE)


@pytest.mark.parametrize(
    ("pitch", "box", "options", "message"),
    [
        (64, (8, 8), {"shape": (0, 8)}, "extent 0"),
        (10, (8, 8), {}, "stride of 40 bytes"),
        (64, (257, 8), {}, "extent 257"),
        (64, (8, 6), {}, "24 bytes, not a multiple of 16"),
        (64, (8, 64), {"swizzle": 128}, "more than the swizzle's 128"),
    ],
)
def test_tensor_map_is_validated(gpu, pitch, box, options, message):
    gpu.fails(f"(?s)INVALID_VALUE.*{message}", "", gpu.Tiled(np.zeros((8, pitch), np.float32), box, **options))
