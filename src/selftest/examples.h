/* The examples that `tilec selftest` runs. Their sources are built into the command. */
#ifndef TILEC_SRC_SELFTEST_EXAMPLES_H
#define TILEC_SRC_SELFTEST_EXAMPLES_H

#include "src/options/options.h"

typedef struct Example {
    const char *name, *source, *library; /* that the source imports, or null */
    const char *words;                   /* flags and scalars, as for `tilec run` */
    const char *checked, *timed;         /* extents; those of the check end in part tiles */
    int rows_per_sm;   /* if set, they make the check's M, so that blocks come round to a second point */
    double operations; /* of the timed call; 0 if its speed is that of memory */
} Example;

/* Ended by a row without a name. */
extern const Example selftest_examples[];

/* Its source, with the library after it in place of the import. */
Text example_text(Arena *arena, const Example *example);

#endif
