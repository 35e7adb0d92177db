/* Sends each operation to its lowering. */
#include "backend-ptx/arithmetic/arithmetic.h"
#include "backend-ptx/control/control.h"
#include "backend-ptx/memory/items.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/product/product.h"
#include "backend-ptx/reduce/collect.h"
#include "backend-ptx/reduce/reduce.h"
#include "backend-ptx/sync/sync_ops.h"

#include "backend-ptx/emit/line_info.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"

#include <assert.h>

static void define_scalar(Emitter *e, const Op *op, Reg scalar)
{
    *define_regs(e, result(op, 0)) = scalar;
}

/* `prefix` is "" for the cluster's place along a dimension of the launch, and "n" for their number. */
static Reg cluster_position(Emitter *e, const char *prefix, char dimension)
{
    const char *unit = attr_has(e->entry->launch, ATTR_CLUSTER_SIZE) ? "cluster" : "cta";
    return LLVMBuildZExt(e->builder, special_register(e, arena_format(e->arena, "%s%sid.%c", prefix, unit, dimension)),
                         e->i64, "");
}

static Reg cluster_index(Emitter *e, const Op *op)
{
    Reg index = cluster_position(e, "", 'x');
    if (attr_int(op, ATTR_MAX, 0) < INT32_MAX / attr_int(e->entry->launch, ATTR_CLUSTER_SIZE, 1) ||
        attr_has(e->entry->launch, ATTR_RESIDENT))
        return index;
    return add(e, index, mul(e, cluster_position(e, "", 'y'), cluster_position(e, "n", 'x')));
}

static Reg cluster_rank(Emitter *e, int axis)
{
    IntList cluster = attr_list(e->entry->launch, ATTR_CLUSTER);
    return resize(
        e,
        modulo(e, over(e, special_register(e, "cluster.ctarank"), cluster_stride(cluster, axis)), cluster.items[axis]),
        e->i64);
}

static void lower_barrier(Emitter *e, const Op *op)
{
    if (!attr_has(op, ATTR_ACROSS_BLOCKS)) {
        role_barrier(e);
        return;
    }
    await_peers(e);
    cluster_barrier(e);
}

static Reg slot_address(Emitter *e, const Op *op)
{
    return add(e, scalar_of(e, operand(op, 0)),
               times(e, scalar_of(e, operand(op, 1)), shared_bytes(result(op, 0)->type)));
}

static void lower_shared_tile(Emitter *e, const Op *op)
{
    define_scalar(e, op, op->kind == OP_SLOT ? slot_address(e, op) : space_address(e, shared_home(result(op, 0))));
}

static Reg address_at_peer(Emitter *e, const Op *op)
{
    int64_t blocks = attr_int(e->entry->launch, ATTR_CLUSTER_SIZE, 1);
    Reg rest = LLVMBuildSRem(e->builder, scalar_of(e, operand(op, 1)), int64(e, blocks), "");
    return peer_address(e, scalar_of(e, operand(op, 0)), modulo(e, plus(e, resize(e, rest, e->i32), blocks), blocks));
}

static void lower_staged_load(Emitter *e, const Op *op)
{
    (stages_short_rows(op) ? lower_dense_rows_load : lower_long_row_load)(e, op);
}

static void lower_staged_store(Emitter *e, const Op *op)
{
    (stages_short_rows(op) ? lower_dense_rows_store : lower_long_row_store)(e, op);
}

static void lower_op(Emitter *e, const Op *op)
{
    Via via = via_of(op);
    switch (op->kind) {
    case OP_IOTA: lower_iota(e, op); break;
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_PERMUTE: lower_rearrangement(e, op); break;
    case OP_REPACK: lower_repack(e, op); break;
    case OP_UNPACK4: lower_unpack4(e, op); break;
    case OP_BOUND:
    case OP_READY: e->values[result(op, 0)->id] = regs_of(e, operand(op, 0)); break;
    case OP_MMA:
    case OP_MMA_ASYNC: lower_mma(e, op); break;
    case OP_WAIT: (attr_has(e->entry->launch, ATTR_COLUMNS) ? lower_tcgen05_wait : lower_wait)(e, op); break;
    case OP_REDUCE:
    case OP_SCAN: lower_fold(e, op); break;
    case OP_HISTOGRAM: lower_histogram(e, op); break;
    case OP_COUNT: lower_count(e, op); break;
    case OP_COMPACT: lower_compact(e, op); break;
    case OP_SORT: lower_sort(e, op); break;
    case OP_UPDATE: lower_atomic(e, op); break;
    case OP_FETCH:
    case OP_EXTRACT: lower_extract(e, op); break;
    case OP_PUT: lower_put(e, op); break;
    case OP_LOAD: (via == VIA_STAGING ? lower_staged_load : lower_load)(e, op); break;
    case OP_STORE:
        (via == VIA_TMA ? lower_tma_store : via == VIA_STAGING ? lower_staged_store : lower_store)(e, op);
        break;
    case OP_PREFETCH: lower_prefetch(e, op); break;
    case OP_COPY: (via == VIA_TMA ? lower_tma_copy : lower_copy)(e, op); break;
    case OP_ATOMIC: (via == VIA_TMA ? lower_tma_store : lower_atomic)(e, op); break;
    case OP_FOR: lower_for(e, op); break;
    case OP_WHILE: lower_while(e, op); break;
    case OP_IF: lower_if(e, op); break;
    case OP_ROLE: lower_role(e, op); break;
    case OP_PRINT: lower_print(e, op); break;
    case OP_ASSERT: lower_assert(e, op); break;
    case OP_CLUSTER_INDEX: define_scalar(e, op, cluster_index(e, op)); break;
    case OP_CLUSTER_COUNT: define_scalar(e, op, cluster_position(e, "n", 'x')); break;
    case OP_CLUSTER_RANK: define_scalar(e, op, cluster_rank(e, (int)attr_int(op, ATTR_AXIS, 0))); break;
    case OP_ARRAY:
    case OP_BUFFER:
    case OP_RING:
    case OP_SLOT: (in_tmem(result(op, 0)) ? lower_tmem_tile : lower_shared_tile)(e, op); break;
    case OP_PEER: define_scalar(e, op, address_at_peer(e, op)); break;
    case OP_WINDOW: lower_window(e, op); break;
    case OP_WRITE: (moves_tmem(op) ? lower_tmem_write : lower_write)(e, op); break;
    case OP_READ: (moves_tmem(op) ? lower_tmem_read : lower_read)(e, op); break;
    case OP_SLICE:
    case OP_RELAYOUT: lower_movement(e, op); break;
    case OP_AWAIT_STORES: lower_await_stores(e, op); break;
    case OP_AWAIT_COPIES: ptx_do(e, NULL, "cp.async.wait_all;", NULL, 0); break;
    case OP_CHANNEL: lower_channel(e, op); break;
    case OP_LOOKAHEAD: define_scalar(e, op, int64(e, stages_of(operand(op, 0)->def) - 1)); break;
    case OP_ACQUIRE: lower_acquire(e, op); break;
    case OP_COMMIT: lower_commit(e, op); break;
    case OP_RECEIVE: lower_receive(e, op); break;
    case OP_RELEASE: lower_release(e, op); break;
    case OP_HOLDS_SEVERAL: lower_holds_several(e, op); break;
    case OP_SIGNAL: lower_signal(e, op); break;
    case OP_ARRIVE: lower_arrive(e, op); break;
    case OP_AWAIT: lower_await(e, op); break;
    case OP_BARRIER: lower_barrier(e, op); break;
    case OP_TAKE_TURN: take_turn(e); break;
    case OP_PASS_TURN: pass_turn(e); break;
    case OP_PROXY_FENCE: proxy_fence(e); break;
    case OP_ITEM_EXTENT:
    case OP_ITEM_START: lower_item(e, op); break;

    /* Their users do all that there is to do. */
    case OP_CONST:
    case OP_VIEW:
    case OP_YIELD: break;

    /* These stand outside launches, or the passes have replaced them. */
    case OP_EXTENT:
    case OP_SCALAR:
    case OP_TENSOR:
    case OP_SCRATCH:
    case OP_STRIDED:
    case OP_CHOICE:
    case OP_SM_COUNT:
    case OP_REPEAT:
    case OP_AGAIN:
    case OP_GRID:
    case OP_LAUNCH:
    case OP_CONCAT:
    case OP_MMA_SCALED:
    case OP_SEND:
    case OP_TAKE:
    case OP_CLUSTER_SYNC:
    case OP_HINT: assert(!"an operation that cannot stand in a launch"); break;

    case OP_INLINE:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV:
    case OP_MULHI:
    case OP_MIN:
    case OP_MAX:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR:
    case OP_NOT:
    case OP_POPCOUNT:
    case OP_CLZ:
    case OP_NEG:
    case OP_ABS:
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
    case OP_SELECT:
    case OP_CONVERT:
    case OP_BITCAST:
    case OP_FMA:
    case OP_MINNUM:
    case OP_MAXNUM:
    case OP_ROUNDED:
    case OP_TF32:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_SQRT:
    case OP_RSQRT:
    case OP_EXP:
    case OP_EXP2:
    case OP_EXPM1:
    case OP_LOG:
    case OP_LOG2:
    case OP_LOG1P:
    case OP_POW:
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
    case OP_ERFC:
    case OP_ATAN2:
    case OP_SINH:
    case OP_COSH:
    case OP_TANH:
    case OP_ERF: lower_elementwise(e, op); break;
    }
}

void lower_block(Emitter *e, const Block *block)
{
    FOR_OPS (op, block) {
        lines_move_to(e, op);
        lower_op(e, op);
    }
}
