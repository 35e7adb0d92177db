/* A direct-mapped table. A call that lands on another's memo replaces it, but only once it has come twice:
 * recording costs half as much as all the checks, and many calls never come again. */
#include "runtime/launch/memo.h"

#include "runtime/launch/hash.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENT_WORDS = 2 + 2 * TILEC_MAX_RANK };

/* Only the parts of an argument that count, since callers leave the rest unset. */
static bool add_argument(MemoKey *key, const TilecArgument *argument)
{
    if (key->length + MOST_ARGUMENT_WORDS > MEMO_KEY_WORDS || argument->kind >= TILEC_LIST)
        return false;
    uint64_t *word = &key->words[key->length];
    const TilecTensor *tensor = &argument->tensor;
    if (argument->kind != TILEC_TENSOR) {
        *word++ = argument->kind;
        *word++ = argument->kind == TILEC_ABSENT ? 0 : argument->unsigned_integer;
    } else if (tensor->rank >= 0 && tensor->rank <= TILEC_MAX_RANK && (unsigned)tensor->type < NUMBER_TYPES) {
        *word++ = TILEC_TENSOR | (uint64_t)tensor->type << 32 | (uint64_t)tensor->rank << 48;
        *word++ = tensor->address;
        for (int axis = 0; axis < tensor->rank; axis++) {
            *word++ = (uint64_t)tensor->shape[axis];
            *word++ = (uint64_t)tensor->strides[axis];
        }
    } else {
        return false;
    }
    key->length = (int)(word - key->words);
    return true;
}

Memo *memo_try_lock(Memo table[MEMO_COUNT], const TilecKernel *kernel, const TilecArgument *arguments, int count,
                    MemoKey *key)
{
    key->words[0] = (uintptr_t)kernel;
    key->length = 1;
    for (int i = 0; i < count; i++)
        if (i >= kernel->parameters.count || !add_argument(key, &arguments[i]))
            return NULL;
    uint64_t hash = 0;
    for (int i = 0; i < key->length; i++)
        hash = hash_add(hash, key->words[i]);
    key->hash = (uint32_t)(hash >> 32);
    Memo *memo = &table[(uint64_t)key->hash * MEMO_COUNT >> 32];
    return atomic_exchange_explicit(&memo->locked, true, memory_order_acquire) ? NULL : memo;
}

void memo_unlock(Memo *memo)
{
    atomic_store_explicit(&memo->locked, false, memory_order_release);
}

bool memo_holds(const Memo *memo, const MemoKey *key)
{
    return memo->key_hash == key->hash && memo->key_length == key->length &&
           memcmp(memo->key, key->words, (size_t)key->length * sizeof *key->words) == 0;
}

bool memo_admits(Memo *memo, const MemoKey *key)
{
    bool again = memo->last_missed == key->hash;
    memo->last_missed = key->hash;
    return again;
}

void memo_clear(Memo *memo)
{
    for (RecordedLaunch *recorded = memo->first, *next = NULL; recorded; recorded = next) {
        next = recorded->next;
        free(recorded);
    }
    free(memo->key);
    memo->first = NULL;
    memo->key = NULL;
    memo->key_length = 0;
}

/* One allocation holds the launch, its attributes, pointers to its arguments, and those, each aligned to its size. */
bool memo_add(Memo *memo, const RecordedLaunch *recorded)
{
    const Launch *launch = recorded->launch;
    size_t attribute_bytes = recorded->config.attribute_count * sizeof(CuLaunchAttribute);
    size_t head = sizeof *recorded + attribute_bytes + (size_t)launch->arguments.count * sizeof(void *), room = 0;
    FOR_EACH (argument, &launch->arguments)
        room += 2 * argument_bytes(argument);
    RecordedLaunch *copy = malloc(head + room);
    if (!copy)
        return false;
    *copy = *recorded;
    copy->config.attributes = memcpy(copy + 1, recorded->config.attributes, attribute_bytes);
    copy->arguments = (void **)(copy->config.attributes + copy->config.attribute_count);
    char *next = (char *)copy + head;
    for (int i = 0; i < launch->arguments.count; i++) {
        size_t bytes = argument_bytes(&launch->arguments.items[i]);
        next += -(uintptr_t)next & (bytes - 1);
        copy->arguments[i] = memcpy(next, recorded->arguments[i], bytes);
        next += bytes;
    }

    RecordedLaunch **last = &memo->first;
    while (*last)
        last = &(*last)->next;
    *last = copy;
    return true;
}

/* The fills share the key's allocation. */
void memo_commit(Memo *memo, const MemoKey *key, const ScratchBlock *scratch)
{
    size_t key_bytes = (size_t)key->length * sizeof *key->words;
    size_t fill_bytes = (size_t)scratch->fills.count * sizeof(Fill);
    memo->key = malloc(key_bytes + fill_bytes);
    if (!memo->key)
        return;
    memcpy(memo->key, key->words, key_bytes);
    memo->key_length = key->length;
    memo->key_hash = key->hash;
    memo->scratch = *scratch;
    memo->scratch.fills.items = memcpy(memo->key + key->length, scratch->fills.items, fill_bytes);
}
