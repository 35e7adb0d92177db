/* Gives every tile a place in one pool before anything runs. Tiles that are never live together share a place, so a
 * long unrolled kernel needs no more memory than its widest moment, and a running one allocates nothing.
 *
 * A value lives until its last user in its own block has finished, so a use inside a loop holds it for the whole loop.
 * Results get their places before the operands give theirs up: no operation ever writes over what it reads. */
#include "ir/interpret/interpreter.h"

#include <stdlib.h>
#include <unistd.h>

enum { SIZE_CLASSES = 23 };
_Static_assert(MAX_TILE_ELEMENTS <= 1 << (SIZE_CLASSES - 1), "a place holds a power of two of cells");

typedef struct Planner {
    Arena *arena;
    Slot *slots;
    Values *dying; /* by operation id */
    VEC(size_t) vacant[SIZE_CLASSES];
    size_t pool_cells;
    int tensor_count;
} Planner;

static int size_class(int count)
{
    int class = 0;
    while (1 << class < count)
        class++;
    return class;
}

static void place(Planner *p, const Values *values)
{
    FOR_EACH (each, values) {
        Type type = (*each)->type;
        Slot *slot = &p->slots[(*each)->id];
        slot->count = type.kind == TYPE_TILE || type.kind == TYPE_FUTURE ? shape_elements(type.shape) : 1;
        slot->tensor = type.kind == TYPE_TENSOR ? p->tensor_count++ : 0;
        int class = size_class(slot->count);
        if (p->vacant[class].count) {
            slot->offset = p->vacant[class].items[--p->vacant[class].count];
        } else {
            slot->offset = p->pool_cells;
            p->pool_cells += (size_t)1 << class;
        }
    }
}

static void vacate(Planner *p, const Values *values)
{
    FOR_EACH (each, values) {
        const Slot *slot = &p->slots[(*each)->id];
        PUSH(p->arena, &p->vacant[size_class(slot->count)], slot->offset);
    }
}

static void find_deaths(Planner *p, const Kernel *kernel)
{
    const Op **last_user = NEW_ARRAY(p->arena, const Op *, kernel->ids);
    bool repeats = false; /* the launcher may then come back to any value of the kernel's body */
    FOR_NESTED_OPS (op, kernel->body) {
        for (int i = 0; i < op->operand_count; i++)
            last_user[operand(op, i)->id] = op;
        repeats |= op->kind == OP_REPEAT;
    }
    FOR_NESTED_OPS (op, kernel->body) {
        FOR_EACH (each, &op->results) {
            const Op *user = last_user[(*each)->id];
            const Op *end = repeats && !op_parent(op) ? op->block->last : user ? op_ancestor_in(user, op->block) : op;
            PUSH(p->arena, &p->dying[end->id], *each);
        }
    }
}

static void plan_block(Planner *p, const Block *block)
{
    place(p, &block->arguments);
    FOR_OPS (op, block) {
        place(p, &op->results);
        for (int i = 0; i < op_info[op->kind].regions; i++)
            plan_block(p, op->regions[i]);
        vacate(p, &p->dying[op->id]);
    }
    vacate(p, &block->arguments);
}

bool plan_storage(Interpreter *in, const Kernel *kernel)
{
    in->slots = NEW_ARRAY(in->arena, Slot, kernel->ids);
    Planner p = {.arena = in->arena, .slots = in->slots, .dying = NEW_ARRAY(in->arena, Values, kernel->ids)};
    find_deaths(&p, kernel);
    plan_block(&p, kernel->body);
    in->ids = kernel->ids;
    in->raced = NEW_ARRAY(in->arena, bool, kernel->ids);
    in->tensor_count = p.tensor_count;
    in->tensors = NEW_ARRAY(in->arena, Array, p.tensor_count);
    in->pool_cells = p.pool_cells;
    in->pool = allocate_zeroed(in, kernel->span, p.pool_cells, sizeof(Cell), "this kernel's tiles");
    return in->pool != NULL;
}

/* A system that overcommits would grant more than it has, and kill the process later. */
void *allocate_zeroed(Interpreter *in, Span span, size_t count, size_t item_bytes, const char *purpose)
{
    const double mebibyte = 1 << 20;
    double bytes = (double)count * (double)item_bytes;
    double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    void *memory = bytes < physical ? calloc(count + 1, item_bytes) : NULL;
    if (!memory)
        report_error(in->diagnostics, span, "the interpreter cannot get %.0f MiB of memory for %s", bytes / mebibyte,
                     purpose);
    return memory;
}

void *workspace_reserve(Interpreter *in, const Op *op, Workspace *space, size_t bytes)
{
    if (bytes > space->bytes) {
        free(space->data);
        space->data = allocate_zeroed(in, op->span, bytes, 1, "this operation");
        space->bytes = space->data ? bytes : 0;
    }
    return space->data;
}
