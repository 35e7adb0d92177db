/* What the files that read a description share. After a fault, each function gives something harmless. */
#ifndef TILEC_RUNTIME_DESCRIPTION_READER_H
#define TILEC_RUNTIME_DESCRIPTION_READER_H

#include "runtime/description/description.h"
#include "runtime/description/tokens.h"

typedef struct Reader {
    Tokens *tokens;
    TilecModule *module;
    TilecKernel *kernel; /* the last of each, or null */
    KernelVariant *variant;
    Launch *launch;
    int numbered[LIMIT_SLOTS]; /* the slot of %0, %1, ... */
    int numbered_count;
    int maps;        /* of the launch */
    int open_repeat; /* the step of the innermost, counted from 1; or 0 */
} Reader;

/* read_value.c */

/* Returns `items` with room for one more, or unchanged after a fault. */
void *reader_reserve(Reader *r, void *items, int count, size_t item_bytes);

/* Appends an item and points to it. Null after any fault. */
#define APPEND(r, list, ...)                                                                                           \
    ((list).items = reader_reserve(r, (list).items, (list).count, sizeof *(list).items),                               \
     (r)->tokens->failed ? NULL : ((list).items[(list).count] = (__VA_ARGS__), &(list).items[(list).count++]))

/* Fails unless there is room for one more than `count`. */
void reader_limit(Reader *r, int count, int limit, const char *what);

/* The parameter's index, or -1. */
int parameter_named(const TilecKernel *kernel, Word name);

/* %3 or $0: the number, if the sigil is there. Otherwise -1. */
int reader_accept_numbered(Reader *r, char sigil, const char *what, int count);

int read_int(Reader *r, const char *what, int least, int most);
TilecType read_type(Reader *r);

TilecType slot_type(const Reader *r, int slot);

/* These two give a slot. */
int read_value(Reader *r);
int read_typed(Reader *r, TilecType wanted);

/* Gives the rank. */
int read_shape(Reader *r, int *slots);

/* Gives the tensor's number. The rank of a list counts its own axis. */
int read_tensor_name(Reader *r, int *rank);
bool reader_is_list(const Reader *r, int tensor);

/* This and those below each read the rest of a line. */
void read_let(Reader *r);

/* read_launch.c */

void read_launch(Reader *r);
void read_value_argument(Reader *r);
void read_address(Reader *r);
void read_stride(Reader *r);
void read_starts(Reader *r);
void read_map(Reader *r);
void read_repeat(Reader *r);
void read_again(Reader *r);

/* Appends a step that comes after all the formulas so far. Null after any fault. */
Step *add_step(Reader *r, Step step);

#endif
