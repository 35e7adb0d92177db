/* A quick hash of words, for tables whose hits are checked. Its high bits are the best. */
#ifndef TILEC_RUNTIME_LAUNCH_HASH_H
#define TILEC_RUNTIME_LAUNCH_HASH_H

#include <stdint.h>

static inline uint64_t hash_add(uint64_t hash, uint64_t word)
{
    return ((hash << 29 | hash >> 35) ^ word) * 0x9e3779b97f4a7c15;
}

#endif
