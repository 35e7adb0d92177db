/* One reading of the explicit level's operations. docs/reference/explicit.md says what they mean.
 *
 * A grid's body declares channels, signals and arrays, and then runs either as one team of warps or, from its first
 * `role` on, as several. What comes before the roles changes nothing, so each role may compute it for itself. */
#ifndef TILEC_IR_CORE_EXPLICIT_H
#define TILEC_IR_CORE_EXPLICIT_H

#include "ir/core/ir.h"

enum { MAX_CLUSTER_BLOCKS = 16, MAX_CHANNEL_STAGES = 64, MAX_ARRIVALS = 1 << 10 };
enum { MAX_OBJECTS = 256, MAX_SLOT_TILES = 16, MAX_INLINE_OPERANDS = 9 };
enum { MIN_ROLE_REGISTERS = 24, MAX_ROLE_REGISTERS = 256 };

/* Whether it is a `channel`, a `ring`, a `signal` or an `array`. */
bool op_declares(const Op *op);

static inline bool writes_array(const Op *op)
{
    return op->kind == OP_PUT || op->kind == OP_UPDATE;
}

/* For messages: "the channel 'tiles'", "role 'fetch'". */
const char *object_string(Arena *arena, const Op *object);
const char *actor_string(Arena *arena, const Op *actor);

/* Whether it is one through which roles or blocks wait for each other, or let each other go on. */
bool op_coordinates(const Op *op);

/* The first `role` of a grid or a launch, or null. The others follow it. */
Op *first_role(const Op *grid);

bool has_several_roles(const Op *launch);

/* The `role` that runs `op`, or else its grid: either is called an actor. */
Op *actor_of(const Op *op);

/* Whether the actor does an operation of this kind anywhere: on `subject`, unless that is null. The actors that take
 * from a channel get every slot, those that await a signal see each phase, and those with a `cluster_sync` meet. */
bool actor_does(const Op *actor, OpKind kind, const Value *subject);

/* The ring of a channel's tile number `index`, or null past the last. The rings follow their channel directly. */
Op *channel_ring(const Op *channel, int index);

/* The `array` or `signal` behind a value, which may be a peer's. */
Op *shared_object(const Value *value);

/* The first of the arrays that take the same bytes as this one. */
Op *array_root(const Op *array);

/* The points in one of the grid's clusters: along an axis; and in all, saturating above MAX_CLUSTER_BLOCKS. */
int cluster_length(const Op *grid, int axis);
int cluster_points(const Op *grid);

/* An operation through which the grid's points can tell that they form clusters, or null. With one, `cluster` is part
 * of the grid's meaning: each axis is padded to whole clusters with points whose variables go on past the bound. These
 * run like any other, except that their stores, atomics, prints and assertions are masked off. */
Op *cluster_observer(const Op *grid);

/* The `take` in whose slot this tile lies, or null. A rearrangement of a received tile still lies there. A scalar never
 * does, nor does what a `hint`, a loop or a branch gives: those are copies. */
Op *borrowed_from(const Value *value);

/* An operation that is sure to use a tile of the channel after `release`; or, without that, to release with nothing
 * held. Both are null if there is none. */
typedef struct BorrowFault {
    const Op *op, *release;
} BorrowFault;

BorrowFault find_borrow_fault(const Kernel *kernel, const Op *channel);
void report_use_after_release(Diagnostics *diagnostics, Severity severity, const Op *use, const Op *release);

static inline bool has_ptx_register(Elem elem)
{
    return elem == ELEM_BOOL || elem_bytes(elem) > 1;
}

/* Null if the text of an `inline` is one pure PTX instruction over $0 to $`operands`, and otherwise what is wrong. */
const char *instruction_fault(Arena *arena, const char *text, int operands);

#endif
