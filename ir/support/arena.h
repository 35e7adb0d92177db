/* Arena allocation, on which the rest of this folder and the whole compiler rest. Nothing in this folder knows the IR.
 *
 * One arena owns a compilation, and nothing in it is freed alone, so no other code releases memory. A pointer stays
 * valid until its arena is destroyed, except into a VEC or a Text, which move as they grow. An arena is for one thread
 * at a time. */
#ifndef TILEC_IR_SUPPORT_ARENA_H
#define TILEC_IR_SUPPORT_ARENA_H

#include <stdarg.h>
#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

/* Zeroed memory, aligned for any type. Never null: exhausted memory ends the process. */
void *arena_alloc(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *data, size_t bytes);
char *arena_string(Arena *arena, const char *text, size_t length);
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *arena_vformat(Arena *arena, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

#define NEW(arena, T) ((T *)arena_alloc(arena, sizeof(T)))
#define NEW_ARRAY(arena, T, n) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(n)))

/* A growable array, empty when zeroed: `VEC(int) v = {0}; PUSH(arena, &v, 3); FOR_EACH (x, &v) use(*x);` */
#define VEC(T)                                                                                                         \
    struct {                                                                                                           \
        T *items;                                                                                                      \
        int count, capacity;                                                                                           \
    }
#define PUSH(arena, v, ...)                                                                                            \
    ((v)->items = (__typeof__((v)->items))vec_reserve(arena, (void *)(v)->items, (v)->count, &(v)->capacity,           \
                                                      sizeof *(v)->items),                                             \
     (void)((v)->items[(v)->count++] = (__VA_ARGS__)))
#define FOR_EACH(item, v)                                                                                              \
    for (__typeof__(&*(v)->items) item = (v)->items; item && item < (v)->items + (v)->count; item++)

/* Returns `items`, or a larger copy of them, with room for one more. */
void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_bytes);

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

#endif
