#include "ir/support/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_BYTES = 0 }; /* one chunk an allocation, so that the sanitiser sees overruns */
#else
enum { CHUNK_BYTES = 32 * 1024 };
#endif

typedef struct Chunk {
    struct Chunk *next;
    alignas(max_align_t) char bytes[];
} Chunk;

struct Arena {
    Chunk *chunks;
    char *free;
    size_t room;
};

static void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory) {
        fputs("tilec: out of memory\n", stderr);
        abort();
    }
    return memory;
}

static char *add_chunk(Arena *arena, size_t bytes)
{
    Chunk *chunk = zeroed(sizeof(Chunk) + bytes);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

Arena *arena_create(void)
{
    return zeroed(sizeof(Arena));
}

void arena_destroy(Arena *arena)
{
    while (arena && arena->chunks) {
        Chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    free(arena);
}

void *arena_alloc(Arena *arena, size_t bytes)
{
    if (bytes >= CHUNK_BYTES / 4 + 1 || !CHUNK_BYTES)
        return add_chunk(arena, bytes);
    bytes = (bytes + alignof(max_align_t) - 1) & -alignof(max_align_t);
    if (bytes >= arena->room) {
        arena->free = add_chunk(arena, CHUNK_BYTES);
        arena->room = CHUNK_BYTES;
    }
    arena->free += bytes;
    arena->room -= bytes;
    return arena->free - bytes;
}

void *arena_copy(Arena *arena, const void *data, size_t bytes)
{
    void *copy = arena_alloc(arena, bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_vformat(Arena *arena, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *arena_format(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *larger = arena_alloc(arena, (size_t)*capacity * item_bytes);
    return count ? memcpy(larger, items, (size_t)count * item_bytes) : larger;
}
