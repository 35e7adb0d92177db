/* Where the elements of an access lie in global memory, and whether they are in range.
 *
 * The 64-bit work is done once for each axis: the index joins a base address, and is clamped to give the range of the
 * box that lies in the tensor. Each element then costs a constant offset and a 32-bit comparison. */
#ifndef TILEC_BACKEND_PTX_MEMORY_ADDRESS_H
#define TILEC_BACKEND_PTX_MEMORY_ADDRESS_H

#include "backend-ptx/memory/shared.h"
#include "ir/core/access.h"

typedef struct Locator {
    const Access *access;
    Reg base;
    Position at; /* of the base, from the thread's first element */
    Reg guard;
    Reg stride[MAX_RANK]; /* in bytes, between neighbours in a box */

    /* A position's offset from this thread's is in range between these; null for no limit. */
    Reg low[MAX_RANK], high[MAX_RANK];
    int inside[MAX_RANK];      /* offsets under this are known to be short of `high`, in every thread */
    Reg gather_high[MAX_RANK]; /* for the axes of the gathers' shape, if they are padded */
} Locator;

/* For a thread at these coordinates, whose elements lie in a box of `reach`, padding included. */
Locator locate(Emitter *e, const Access *access, Coordinates thread, Shape reach);

/* How many of a box's first positions the facts show to be short of the tensor's end. */
int positions_inside(const Emitter *e, const Access *access, int axis);

/* For this thread's share of a tile in `layout`, which is null for a scalar. */
Locator locate_tile(Emitter *e, const Access *access, const Layout *layout);

/* Moves the base. Equal steps need one register between them, where a loop would keep each multiple of a stride. */
void locator_step(Emitter *e, Locator *locator, Position to);

typedef struct Location {
    Reg address, guard;
} Location;

Location locate_element(Emitter *e, const Locator *locator, Position position);

/* The index on one axis of the source, for the register at `position`. Only a gather's depends on that. */
Reg access_index(Emitter *e, const Access *access, int axis, Position position);

#endif
