"""Kernels for Triton to compile for Blackwell. Each writes its result to its last argument."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell as bw
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier


@triton.jit
def places(ROWS: tl.constexpr, COLUMNS: tl.constexpr, pitch, BY_COLUMN: tl.constexpr = False):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return rows + columns * pitch if BY_COLUMN else rows * pitch + columns


@triton.jit
def product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, BK: tl.constexpr, MAJOR: tl.constexpr):
    """MAJOR names the contiguous axis of a, then of b."""
    total = tl.zeros((M, N), c.dtype.element_ty)
    for k in range(0, K, BK):
        x = tl.load(a + k + places(M, BK, K) if MAJOR == "kk" or MAJOR == "kn" else a + k * M + places(M, BK, M, True))
        y = tl.load(b + k + places(BK, N, K, True) if MAJOR == "kk" or MAJOR == "mk" else b + k * N + places(BK, N, N))
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(c + places(M, N, N), total)


@triton.jit
def chained(q, k, v, c, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, STEPS: tl.constexpr):
    """Attention, with a clamp in place of the softmax."""
    queries = tl.load(q + places(M, D, D))
    total = tl.zeros((M, D), tl.float32)
    for step in range(STEPS):
        scores = tl.dot(queries, tl.load(k + step * N * D + places(D, N, D, True)))
        weights = tl.minimum(tl.maximum(scores, -3.0), 4.0).to(v.dtype.element_ty)
        total = tl.dot(weights, tl.load(v + step * N * D + places(N, D, D)), total * 2 + tl.max(scores, 1)[:, None])
    tl.store(c + places(M, D, D), total)


@triton.jit
def by_descriptor(a, b, c, K: tl.constexpr, TRANSPOSED: tl.constexpr, ROLES: tl.constexpr):
    M: tl.constexpr = a.block_shape[0]
    row = tl.program_id(0) * M
    total = tl.zeros(c.block_shape, tl.float32)
    for k in tl.range(0, K, a.block_shape[1], warp_specialize=ROLES):
        total = tl.dot(a.load([row, k]), b.load([0, k]).T if TRANSPOSED else b.load([k, 0]), total)
    c.store([row, 0], total)


@triton.jit
def scaled(
    a, b, a_scales, b_scales, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, BK: tl.constexpr,
    A: tl.constexpr, B: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    PER_A: tl.constexpr = 2 if A == "e2m1" else 1
    PER_B: tl.constexpr = 2 if B == "e2m1" else 1
    total = tl.zeros((M, N), tl.float32)
    for k in range(K // BK):
        x = tl.load(a + k * (BK // PER_A) + places(M, BK // PER_A, K // PER_A))
        y = tl.load(b + k * (BK // PER_B) + places(BK // PER_B, N, K // PER_B, True))
        x_scales = tl.load(a_scales + k * (BK // BLOCK) + places(M, BK // BLOCK, K // BLOCK))
        y_scales = tl.load(b_scales + k * (BK // BLOCK) + places(N, BK // BLOCK, K // BLOCK))
        total = tl.dot_scaled(x, x_scales, A, y, y_scales, B, total)
    tl.store(c + places(M, N, N), total)


@triton.jit
def load_chunks(scales, step):
    """Scales that are stored in chunks of 128 rows by 4."""
    DOWN: tl.constexpr = scales.block_shape[1]
    ACROSS: tl.constexpr = scales.block_shape[2]
    chunks = scales.load([0, 0, step * ACROSS, 0, 0]).reshape(DOWN, ACROSS, 32, 4, 4)
    return chunks.trans(0, 3, 2, 1, 4).reshape(128 * DOWN, 4 * ACROSS)


@triton.jit
def scaled_by_descriptor(a, b, a_scales, b_scales, c, STEPS: tl.constexpr, FORMAT: tl.constexpr):
    total = tl.zeros(c.block_shape, tl.float32)
    for step in range(STEPS):
        x, y = a.load([0, step * a.block_shape[1]]), b.load([0, step * b.block_shape[1]])
        total = tl.dot_scaled(x, load_chunks(a_scales, step), FORMAT, y.T, load_chunks(b_scales, step), FORMAT, total)
    c.store([0, 0], total)


@gluon.jit
def row_major(ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    return rows[:, None] * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def round_trip(x, c, M: gl.constexpr, N: gl.constexpr, STORE: gl.constexpr, LOAD: gl.constexpr):
    """Through tensor memory, with a cell for each element."""
    kind: gl.constexpr = x.dtype.element_ty
    cells = bw.allocate_tensor_memory(kind, [M, N], bw.TensorMemoryLayout((M, N), 32 // kind.primitive_bitwidth))
    stored: gl.constexpr = cells.get_reg_layout(instr_variant=STORE)
    loaded: gl.constexpr = cells.get_reg_layout(instr_variant=LOAD)
    cells.store(gl.load(x + row_major(M, N, stored)))
    gl.store(c + row_major(M, N, loaded), cells.load(loaded))


@gluon.constexpr_function
def shared_layout(rows, columns, bits, swizzle, split):
    """Without a swizzle, 8 rows of 16 bytes lie together."""
    if swizzle:
        return gl.NVMMASharedLayout(swizzle, bits, cga_layout=split)
    down = [[1 << i, 0] for i in range(rows.bit_length() - 1)]
    across = [[0, 1 << i] for i in range(columns.bit_length() - 1)]
    inner = (128 // bits).bit_length() - 1
    return gl.SharedLinearLayout(across[:inner] + down[:3] + across[inner:] + down[3:])


@gluon.jit
def to_shared(x, ROWS: gl.constexpr, COLUMNS: gl.constexpr, SWIZZLE: gl.constexpr, SPLIT: gl.constexpr):
    kind: gl.constexpr = x.dtype.element_ty
    spread: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0], cga_layout=SPLIT)
    layout: gl.constexpr = shared_layout(ROWS, COLUMNS, kind.primitive_bitwidth, SWIZZLE, SPLIT)
    return gl.allocate_shared_memory(kind, [ROWS, COLUMNS], layout, gl.load(x + row_major(ROWS, COLUMNS, spread)))


@gluon.jit
def new_barrier():
    barrier = mbarrier.allocate_mbarrier()
    mbarrier.init(barrier, 1)
    return barrier


@gluon.jit
def finish(barrier, cells, c):
    mbarrier.wait(barrier, 0)
    layout: gl.constexpr = cells.get_reg_layout()
    gl.store(c + row_major(cells.shape[0], cells.shape[1], layout), cells.load(layout))


@gluon.jit
def copied(x, c, N: gl.constexpr, SWIZZLE: gl.constexpr):
    tile, barrier = to_shared(x, 128, N, SWIZZLE, ()), new_barrier()
    cells = bw.allocate_tensor_memory(gl.float32, [128, N], bw.TensorMemoryLayout((128, N), 1))
    bw.fence_async_shared()
    bw.tcgen05_copy(tile, cells)
    bw.tcgen05_commit(barrier)
    finish(barrier, cells, c)


@gluon.jit
def one_product(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr, SWIZZLE: gl.constexpr):
    """Of a K-major a and an MN-major b."""
    x, y, barrier = to_shared(a, M, K, SWIZZLE, ()), to_shared(b, K, N, SWIZZLE, ()), new_barrier()
    cells = bw.allocate_tensor_memory(gl.float32, [M, N], bw.TensorMemoryLayout((M, N), 1))
    bw.fence_async_shared()
    bw.tcgen05_mma(x, y, cells, use_acc=False, mbarriers=[barrier])
    finish(barrier, cells, c)


@gluon.jit
def pair_product(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr):
    x, y, barrier = to_shared(a, M, K, 64, ((1, 0),)), to_shared(b, K, N, 64, ((0, 1),)), new_barrier()
    layout: gl.constexpr = bw.TensorMemoryLayout((M // 2, N), 1, cga_layout=((1, 0),), two_ctas=True)
    cells = bw.allocate_tensor_memory(gl.float32, [M, N], layout)
    bw.fence_async_shared()
    bw.cluster.barrier()
    bw.tcgen05_mma(x, y, cells, use_acc=False, mbarriers=[barrier])
    finish(barrier, cells, c)


@gluon.jit
def pair_by_descriptor(a, b, c):
    """Both blocks' loads signal the even block's barrier."""
    M: gl.constexpr = a.block_shape[0]
    N: gl.constexpr = b.block_shape[1]
    x = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    y = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    full, done = mbarrier.allocate_mbarrier(two_ctas=True), new_barrier()
    mbarrier.init(full, 1)
    layout: gl.constexpr = bw.TensorMemoryLayout((M // 2, N), 1, cga_layout=((1, 0),), two_ctas=True)
    cells = bw.allocate_tensor_memory(gl.float32, [M, N], layout)
    mbarrier.expect(full, a.nbytes_per_cta + b.nbytes_per_cta)
    bw.tma.async_load(a, [0, 0], full, x)
    bw.tma.async_load(b, [0, 0], full, y)
    mbarrier.wait(full, 0)
    bw.tcgen05_mma(x, y, cells, use_acc=False, mbarriers=[done])
    finish(done, cells, c)


@gluon.jit
def to_scales(x, ROWS: gl.constexpr, COLUMNS: gl.constexpr, SPLIT: gl.constexpr):
    cells = bw.allocate_tensor_memory(gl.uint8, [ROWS, COLUMNS], bw.TensorMemoryScalesLayout(SPLIT))
    cells.store(gl.load(x + row_major(ROWS, COLUMNS, cells.get_reg_layout())))
    return cells


@gluon.jit
def pair_scaled(a, b, a_scales, b_scales, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr):
    x, y, barrier = to_shared(a, M, K, 128, ((1, 0),)), to_shared(b, N, K, 128, ((1, 0),)), new_barrier()
    of_x, of_y = to_scales(a_scales, M, K // 32, ((1, 0),)), to_scales(b_scales, N, K // 32, ((0, 0),))
    layout: gl.constexpr = bw.TensorMemoryLayout((M // 2, N), 1, cga_layout=((1, 0),), two_ctas=True)
    cells = bw.allocate_tensor_memory(gl.float32, [M, N], layout)
    bw.fence_async_shared()
    bw.cluster.barrier()
    bw.tcgen05_mma_scaled(x, y.permute((1, 0)), cells, of_x, of_y, "e4m3", "e4m3", use_acc=False, mbarriers=[barrier])
    finish(barrier, cells, c)
