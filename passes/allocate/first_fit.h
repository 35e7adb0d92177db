/* Lays out one memory: shared memory in bytes, or tensor memory in columns. Users that are never live together may
 * overlap. Roles run at once, so what belongs to different roles, or to a channel between them, never does. */
#ifndef TILEC_PASSES_ALLOCATE_FIRST_FIT_H
#define TILEC_PASSES_ALLOCATE_FIRST_FIT_H

#include "ir/target/shared_geometry.h"
#include "passes/pass.h"

typedef struct User {
    Op *op;
    const Op *role;
    int first, last; /* its life, in operations from the launch's start */
    Space space;
    int offset;
    int half; /* 1 or 2 if it takes only that half of tensor memory's lanes; otherwise 0 */
} User;

typedef struct Memory {
    Space (*space_of)(const Op *op);
    VEC(User) users;
} Memory;

/* By the id of each operation in the launch: its number in order, or that of the last one inside it. */
int *number_operations(PassContext *cx, const Op *launch);

/* The most aligned and largest go first. Returns how much is used. */
int place_users(Memory *memory);

/* Deepens the open channels by turns, while everything fits. None gets a third stage before all have had the chance of
 * a second. */
void deepen(Kernel *kernel, Ops channels, Memory *memory, int limit);

/* Writes the users' offsets into the IR, and closes the channels' depths. Returns how much is used. */
int settle_users(PassContext *cx, Ops channels, Memory *memory, const char *why_no_deeper);

#endif
