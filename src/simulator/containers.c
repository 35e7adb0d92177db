/* Pools, lists, hash tables and random numbers. */
#include "containers.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLAB_BYTES = 1 << 20 };

typedef struct Slab {
    struct Slab *next;
    size_t size;
    alignas(16) char bytes[];
} Slab;

typedef struct TableEntry {
    struct TableEntry *next;
    void *value;
    size_t length;
    char key[];
} TableEntry;

static void next_slab(Pool *pool, size_t bytes)
{
    Slab **link = pool->current ? &pool->current->next : &pool->first;
    if (!*link || (*link)->size < bytes) {
        size_t size = MAX(bytes, (size_t)SLAB_BYTES);
        Slab *slab = malloc(sizeof(Slab) + size);
        if (!slab) {
            fputs("tilec-sim: out of memory\n", stderr);
            abort();
        }
        slab->next = *link;
        slab->size = size;
        *link = slab;
    }
    pool->current = *link;
    pool->used = 0;
}

void *pool_raw(Pool *pool, size_t bytes)
{
    bytes = round_up(bytes, 16);
    if (!pool->current || pool->used + bytes > pool->current->size)
        next_slab(pool, bytes);
    pool->used += bytes;
    return pool->current->bytes + pool->used - bytes;
}

void *pool_alloc(Pool *pool, size_t bytes)
{
    return memset(pool_raw(pool, bytes), 0, bytes);
}

char *pool_string(Pool *pool, const char *text, size_t length)
{
    return memcpy(pool_alloc(pool, length + 1), text, length);
}

void pool_reset(Pool *pool)
{
    pool->current = NULL;
}

void pool_free(Pool *pool)
{
    for (Slab *slab = pool->first, *next; slab; slab = next) {
        next = slab->next;
        free(slab);
    }
    *pool = (Pool){0};
}

void *list_grow(Pool *pool, void *items, int *capacity, size_t item_bytes)
{
    size_t old_bytes = (size_t)*capacity * item_bytes;
    *capacity = *capacity ? 2 * *capacity : 2;
    void *larger = pool_raw(pool, (size_t)*capacity * item_bytes);
    return old_bytes ? memcpy(larger, items, old_bytes) : larger;
}

static TableEntry **bucket(const Table *table, const void *key, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)key)[i]) * 0x100000001b3;
    return &table->buckets[(hash ^ hash >> 32) & (table->size - 1)];
}

static TableEntry *find(const Table *table, const void *key, size_t length)
{
    TableEntry *entry = table->size ? *bucket(table, key, length) : NULL;
    while (entry && (entry->length != length || memcmp(entry->key, key, length) != 0))
        entry = entry->next;
    return entry;
}

static void link_entry(Table *table, TableEntry *entry)
{
    TableEntry **head = bucket(table, entry->key, entry->length);
    entry->next = *head;
    *head = entry;
}

static void grow(Pool *pool, Table *table)
{
    Table old = *table;
    table->size = old.size ? 4 * old.size : 64;
    table->buckets = (TableEntry **)pool_alloc(pool, table->size * sizeof(TableEntry *));
    for (size_t i = 0; i < old.size; i++) {
        for (TableEntry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(table, entry);
        }
    }
}

void *table_get(const Table *table, const void *key, size_t length)
{
    TableEntry *entry = find(table, key, length);
    return entry ? entry->value : NULL;
}

void **table_slot(Pool *pool, Table *table, const void *key, size_t length)
{
    TableEntry *entry = find(table, key, length);
    if (!entry) {
        if (table->count++ == table->size)
            grow(pool, table);
        entry = pool_alloc(pool, sizeof(TableEntry) + length);
        entry->length = length;
        memcpy(entry->key, key, length);
        link_entry(table, entry);
    }
    return &entry->value;
}

uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

void fill_with_poison(void *bytes, size_t count)
{
    const uint64_t poison = 0x7fff7fff7fff7fff;
    size_t whole = count / sizeof poison * sizeof poison;
    for (size_t i = 0; i < whole; i += sizeof poison)
        memcpy((char *)bytes + i, &poison, sizeof poison);
    memcpy((char *)bytes + whole, &poison, count - whole);
}
