/* Shared memory has 32 banks, each a word wide, and serves one word of each at a time. One such turn is a wavefront. */
#ifndef TILEC_IR_TARGET_BANKS_H
#define TILEC_IR_TARGET_BANKS_H

#include "ir/core/layout.h"

/* What a warp spends to write all its registers of a tile to shared memory, or to read them. */
typedef struct SharedTraffic {
    int instructions, wavefronts;
    int conflicts; /* how many times more wavefronts that is than its bytes need */
} SharedTraffic;

SharedTraffic shared_traffic(Type tile, Type shared);

#endif
