/* The state of the back end, and the few words in which it writes LLVM IR.
 *
 * The back end writes one thread's code and decides nothing. A tile is an array of LLVM scalars, one for each register
 * of its layout; a scalar is an array of one; a shared tile is its 32-bit address; one in tensor memory is an
 * i32 that says whether its cells hold anything yet. Memory, barriers and Tensor Cores
 * are reached through inline PTX, in program order. */
#ifndef TILEC_BACKEND_PTX_EMIT_EMITTER_H
#define TILEC_BACKEND_PTX_EMIT_EMITTER_H

#include "backend-ptx/backend.h"
#include "ir/analysis/facts.h"
#include "ir/core/layout.h"
#include "ir/support/integers.h"

#include <llvm-c/Core.h>

typedef LLVMValueRef Reg;
typedef VEC(Reg) Regs;

enum { NO_BARRIER = -1 };

/* The threads that run the code being written. */
typedef struct Threads {
    Reg thread, warp, lane; /* counted from the role's first */
    int warps;
    int barrier; /* their named barrier; a role of one warp needs none */
    bool one_thread;
} Threads;

typedef struct Emitter {
    Arena *arena;
    const BackendOptions *options;
    const Target *target;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef i1, i8, i16, i32, i64, f16, f32, f64;
    struct Lines *lines; /* null without line information */
    bool needs_libdevice;

    /* Of the entry being written. */
    Entry *entry;
    Regs arguments; /* stand-ins for its parameters, which are found as they are needed */
    const Facts *facts;
    Reg function;
    Reg **values; /* by the id of a value; by that of an operation, any variables that it keeps */
    Reg shared;   /* the address of shared memory */
    Reg peers_awaited;
    Reg tmem;                               /* the address of the block's tensor memory */
    Reg products_started, products_retired; /* variables: of those that the role has given tcgen05 */
    Threads threads;
    bool coherent_loads; /* others may write any tensor while the launch runs, which rules out ld.global.nc */
} Emitter;

typedef void Lowering(Emitter *e, const Op *op);

/* Lowers a block up to its yield, whose operands the caller takes. It sends each operation to its Lowering. */
void lower_block(Emitter *e, const Block *block);

/* Values. */
Reg *regs_of(Emitter *e, const Value *value);
Reg *new_regs(Emitter *e, int count);
Reg *define_regs(Emitter *e, const Value *value); /* room for them, to fill in */
Reg entry_argument(Emitter *e, EntryArgument argument);
LLVMTypeRef elem_type(const Emitter *e, Elem elem);
Reg elem_constant(Emitter *e, Elem elem, uint64_t bits);

static inline int register_count(Type type)
{
    return layout_size(type.layout, LEVEL_REGISTER);
}

/* A register of a tile, or a scalar whatever `reg` is. */
static inline Reg reg_of(Emitter *e, const Value *value, int reg)
{
    return regs_of(e, value)[value->type.layout ? reg : 0];
}

static inline Reg scalar_of(Emitter *e, const Value *value)
{
    return regs_of(e, value)[0];
}

/* Integers. Those that take a constant give it the type of `a`. */
Reg int32(const Emitter *e, int64_t number);
Reg int64(const Emitter *e, int64_t number);
Reg like(Reg a, int64_t number);
Reg add(Emitter *e, Reg a, Reg b);
Reg sub(Emitter *e, Reg a, Reg b);
Reg mul(Emitter *e, Reg a, Reg b);
Reg plus(Emitter *e, Reg a, int64_t number);
Reg times(Emitter *e, Reg a, int64_t number);
Reg over(Emitter *e, Reg a, int64_t number); /* unsigned, as is the next */
Reg modulo(Emitter *e, Reg a, int64_t number);
Reg bits_and(Emitter *e, Reg a, int64_t mask);
Reg clamp(Emitter *e, Reg a, int64_t low, int64_t high);
Reg resize(Emitter *e, Reg a, LLVMTypeRef type); /* signed */
Reg compare(Emitter *e, LLVMIntPredicate predicate, Reg a, Reg b);
Reg equals(Emitter *e, Reg a, int64_t number);
Reg below(Emitter *e, Reg a, int64_t number);

/* Conditions. A null one is true. */
Reg both(Emitter *e, Reg a, Reg b);
Reg pick(Emitter *e, Reg condition, Reg a, Reg b);

Reg reinterpret(Emitter *e, Reg a, LLVMTypeRef type);

/* Calls an intrinsic or an outside function, which it declares from these types. */
Reg call(Emitter *e, const char *name, LLVMTypeRef type, Reg *arguments, int count);

/* Calls an intrinsic that is overloaded on the type of its first argument. */
Reg call_overloaded(Emitter *e, const char *name, Reg *arguments, int count);

#define REGS(...) (Reg[]){__VA_ARGS__}, LENGTH(((Reg[]){__VA_ARGS__}))

/* A thread's mutable variable. `variable_at_entry` gives it its first value when the kernel starts. */
Reg variable(Emitter *e, LLVMTypeRef type);
Reg variable_at_entry(Emitter *e, Reg initial);
Reg variable_get(Emitter *e, Reg variable);
void variable_set(Emitter *e, Reg variable, Reg value);

/* Control. `begin_if` returns the block that follows; `end_if` goes on there. */
LLVMBasicBlockRef new_block(Emitter *e);
void enter_block(Emitter *e, LLVMBasicBlockRef block);
LLVMBasicBlockRef begin_if(Emitter *e, Reg condition);
LLVMBasicBlockRef begin_else(Emitter *e, LLVMBasicBlockRef otherwise);
void end_if(Emitter *e, LLVMBasicBlockRef after);

/* A loop whose body runs at least once, and again while `again` holds. */
LLVMBasicBlockRef begin_repeat(Emitter *e);
void end_repeat(Emitter *e, LLVMBasicBlockRef head, Reg again);

/* This thread's share of an element's coordinate, from the levels `low` to `high` of a layout. */
Reg thread_coordinate(Emitter *e, const Layout *layout, int axis, Level low, Level high);
Reg digit_value(Emitter *e, const Layout *layout, const Digit *digit);

/* Whether this thread holds the first copy among those that the levels up to `high` make. Null layouts are scalars'. */
Reg is_owner(Emitter *e, const Layout *layout, Level high);

Reg special_register(Emitter *e, const char *name);

/* The address of the shared memory that was allotted to `op`. */
Reg space_address(Emitter *e, const Op *op);

#endif
