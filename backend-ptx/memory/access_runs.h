/* An access to global memory of a tile that threads hold, taken in runs along the tensor's contiguous axis. */
#ifndef TILEC_BACKEND_PTX_MEMORY_ACCESS_RUNS_H
#define TILEC_BACKEND_PTX_MEMORY_ACCESS_RUNS_H

#include "backend-ptx/memory/address.h"
#include "ir/target/transfer.h"

typedef struct Walk {
    const Op *op;
    Access access;
    Type type;
    const Layout *held; /* the layout of the tile in the IR; that of `type` differs for an access via shuffles */
    Locator locator;
    Contiguity contiguity;
    const Reg *stored; /* in the layout of `type` */
    bool one_mask;     /* for each vector */
} Walk;

/* The locator points into the walk, which must then stay where it is. */
void start_walk(Emitter *e, Walk *walk, const Op *op, Type type);

/* If `reg` starts a run of `count` along the contiguous axis, gives that run's registers. */
bool find_run(const Walk *walk, int reg, int count, int *run);

/* A load whose contiguity is not `aligned` to whole vectors. */
Reg *load_skewed(Emitter *e, Walk *walk);

/* Takes registers from either of the walk's layouts to the other. */
Reg *trade_registers(Emitter *e, const Walk *walk, Reg *regs);

/* It goes by the read-only path unless the launch writes the tensor. */
Transfer load_transfer(Emitter *e, const Op *op, Location location, Reg *elements, int count);

#endif
