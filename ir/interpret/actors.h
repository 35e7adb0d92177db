/* How the interpreter runs an explicit grid. It takes one cluster at a time, and each role of each of its points is an
 * actor with tiles of its own. */
#ifndef TILEC_IR_INTERPRET_ACTORS_H
#define TILEC_IR_INTERPRET_ACTORS_H

#include "ir/core/explicit.h"
#include "ir/interpret/interpreter.h"

/* A vector clock: for each actor, the last of its epochs that is known to have come before. */
typedef int64_t *Clock;

/* Turns that are this far apart share a clock, which can only hide a race. */
enum { CLOCK_TURNS = 4 };

/* Who last read or wrote an element of an array. An epoch of 0 means no one. */
typedef struct Touch {
    const Actor *actor;
    const Op *op;
    int64_t epoch;
} Touch;

/* A channel, signal or array of one block. */
typedef struct Object {
    const Op *op;
    int64_t count;  /* of sends or arrivals */
    const Op *last; /* the latest of them */
    bool multicast;
    Clock filled[CLOCK_TURNS], freed[CLOCK_TURNS];

    void *data; /* a channel's slots, as cells, or an array's elements */
    size_t slot_cells;
    Touch *writes, *reads;
    struct Object *occupant; /* of a first array: the one among those in its bytes that was written last */
} Object;

/* How far an actor has got with one object of its block. */
typedef struct Progress {
    bool follows; /* it must take every slot, or await every phase */
    int64_t seen, released;
    const Op *last_seen, *last_release;
} Progress;

struct Actor {
    struct Cluster *cluster;
    const Op *op; /* its role, or the grid */
    int index, rank;
    bool padding;
    Cell *pool;
    Array *tensors;

    const Op *stopped_at; /* what it does next; null before it starts and once it has ended */
    bool ended;
    Progress *progress; /* by object */
    Progress syncs;
    int64_t *borrows; /* by the id of a `take`: the number of the slot that it last gave */
    Clock clock;
};

typedef struct Cluster {
    Arena *arena;
    VEC(void *) allocations;
    int blocks;
    VEC(Actor) actors;
    VEC(Object) objects; /* those of each block in turn */
    int block_objects;
    int *object_numbers; /* within a block, by the id of the declaration */
    Clock synced[CLOCK_TURNS], atomics;
} Cluster;

static inline Object *object_in(const Cluster *cluster, int rank, const Op *declaration)
{
    return &cluster->objects.items[rank * cluster->block_objects + cluster->object_numbers[declaration->id]];
}

static inline Progress *progress_with(const Actor *actor, const Op *declaration)
{
    return &actor->progress[actor->cluster->object_numbers[declaration->id]];
}

/* actors.c */

/* Zeroed memory that lasts as long as the cluster, or null after an error. */
void *cluster_allocate(Interpreter *in, Cluster *cluster, const Op *op, size_t count, size_t item_bytes);

/* "role 'fetch' of block 1" */
const char *actor_name(Arena *arena, const Actor *actor);

/* shared_objects.c */
bool create_object(Interpreter *in, Cluster *cluster, const Op *declaration);

/* Whether the actor can do what it has stopped at. */
bool can_go_on(const Actor *actor);

/* actor_faults.c. Those that return a bool give false after an error. */
void report_deadlock(Interpreter *in, const Cluster *cluster);
bool check_balance(Interpreter *in, const Actor *actor);
bool check_borrows(Interpreter *in, const Op *op);

/* Warns, once for each operation, if the running actor's access to this element is not ordered with another's. */
void warn_of_race(Interpreter *in, const Op *op, const Object *array, int64_t position);

/* What the actor has done so far comes before whatever follows an `observe` of the same clock. */
void publish(Actor *actor, Clock *clock);
void observe(Actor *actor, const int64_t *clock);

#endif
