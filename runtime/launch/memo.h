/* Remembers recent calls. A model launches the same kernels on the same buffers again and again, and checking arguments
 * and encoding tensor maps would otherwise cost a good part of what the driver's own launch does. */
#ifndef TILEC_RUNTIME_LAUNCH_MEMO_H
#define TILEC_RUNTIME_LAUNCH_MEMO_H

#include "runtime/description/description.h"

#include <stdatomic.h>

enum { MEMO_COUNT = 512, MEMO_KEY_WORDS = 160 };

/* All that the driver needs for one launch, but the stream. */
typedef struct RecordedLaunch {
    struct RecordedLaunch *next;
    const Launch *launch;
    CuFunction function;
    CuLaunchConfig config;
    void **arguments;
} RecordedLaunch;

/* Sets each element of some scratch tensors. */
typedef struct Fill {
    CuAddress address;
    size_t bytes;
    int element_bytes;
    uint64_t bits;
} Fill;

/* The memory that a call borrowed for its scratch tensors. Its launches serve again only at the same address. */
typedef struct ScratchBlock {
    CuAddress address;
    size_t bytes;
    LIST(Fill) fills;
} ScratchBlock;

/* Everything about a call's arguments that bears on its launches. */
typedef struct MemoKey {
    int length;
    uint32_t hash;
    uint64_t words[MEMO_KEY_WORDS];
} MemoKey;

/* Zeroed at first. Only the thread that has locked it may look further than `locked`. */
typedef struct Memo {
    atomic_bool locked;
    int key_length; /* 0 while it holds no whole call */
    uint32_t key_hash, last_missed;
    uint64_t *key;
    ScratchBlock scratch;
    RecordedLaunch *first;
} Memo;

/* Makes the call's key, and locks the one memo of the table that could hold the call. Null when another thread has it,
 * or the arguments are too many or include a list: no thread ever waits. */
Memo *memo_try_lock(Memo table[MEMO_COUNT], const TilecKernel *kernel, const TilecArgument *arguments, int count,
                    MemoKey *key);
void memo_unlock(Memo *memo);

bool memo_holds(const Memo *memo, const MemoKey *key);

/* Notes a call that the memo does not hold, and tells whether to record it. */
bool memo_admits(Memo *memo, const MemoKey *key);

/* To record a call: clear, add a copy of each launch, and commit. Adding is false when memory is short. */
void memo_clear(Memo *memo);
bool memo_add(Memo *memo, const RecordedLaunch *recorded);
void memo_commit(Memo *memo, const MemoKey *key, const ScratchBlock *scratch);

#endif
