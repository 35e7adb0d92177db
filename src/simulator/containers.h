/* Containers for the simulator, which borrows nothing from the compiler that it checks. */
#ifndef SIM_SUPPORT_H
#define SIM_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* Memory that is given up all at once. A zeroed Pool is empty. */
typedef struct Pool {
    struct Slab *first, *current;
    size_t used;
} Pool;

/* Zeroed bytes, or bytes of any content. */
void *pool_alloc(Pool *pool, size_t bytes);
void *pool_raw(Pool *pool, size_t bytes);
char *pool_string(Pool *pool, const char *text, size_t length);
/* Forgets every allocation and keeps the memory, whose pages are already mapped. */
void pool_reset(Pool *pool);
void pool_free(Pool *pool);

#define LIST(T)                                                                                                        \
    struct {                                                                                                           \
        T *items;                                                                                                      \
        int count, capacity;                                                                                           \
    }
#define PUSH(pool, list, ...)                                                                                          \
    do {                                                                                                               \
        if ((list).count == (list).capacity)                                                                           \
            (list).items = list_grow(pool, (list).items, &(list).capacity, sizeof(__typeof__(*(list).items)));         \
        (list).items[(list).count] = (__VA_ARGS__);                                                                    \
        (list).count++;                                                                                                \
    } while (0)
#define FOR_EACH(item, list)                                                                                           \
    for (__typeof__(*(list).items) *item = (list).items; (list).count && item < (list).items + (list).count; item++)

void *list_grow(Pool *pool, void *items, int *capacity, size_t item_bytes);

/* A hash table from byte strings to pointers. A zeroed Table is empty. */
typedef struct Table {
    struct TableEntry **buckets;
    size_t size, count;
} Table;

/* The key's value, or NULL. */
void *table_get(const Table *table, const void *key, size_t length);
/* Where the key's value is kept, for good; a new one is NULL. */
void **table_slot(Pool *pool, Table *table, const void *key, size_t length);

uint64_t random_next(uint64_t *state);
/* Bytes that are large as integers and addresses, and NaN in every float type. */
void fill_with_poison(void *bytes, size_t count);

static inline uint64_t round_up(uint64_t value, uint64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline uint64_t zero_extend(uint64_t value, int bits)
{
    return value & (UINT64_MAX >> (64 - bits));
}

static inline int64_t sign_extend(uint64_t value, int bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return (int64_t)((zero_extend(value, bits) ^ sign) - sign);
}

#endif
