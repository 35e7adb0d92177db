/* What became of a kernel, in its author's terms: `--explain` prints it, and `--report` makes a page of it.
 *
 * Nothing here guesses at the compiler's choices. They are read from the last IR, each operation's instructions from
 * the PTX that it became, and registers from ptxas. The reasons that only a pass knows are its remarks. */
#ifndef TILEC_SRC_EXPLAIN_EXPLANATION_H
#define TILEC_SRC_EXPLAIN_EXPLANATION_H

#include "src/explain/trace.h"
#include "src/options/options.h"

/* One thing that is said about one place in the source. */
typedef struct Finding {
    Span span;
    const char *topic; /* one word: "copy" */
    const char *text;
    Strings details;     /* lines of instructions, layouts or bytes */
    VEC(Remark) remarks; /* why it is no better */
    int count;           /* of the operations that it is true of */
} Finding;

/* Bytes of shared memory, in equal `parts`. */
typedef struct Region {
    Span span;
    const char *use;
    int offset, bytes, parts;
} Region;

typedef struct GridAccount {
    const Op *launch;
    VEC(Finding) findings; /* in the order of the source */
    VEC(Region) regions;   /* by offset */
} GridAccount;

typedef struct VariantAccount {
    const Kernel *kernel;
    const char *title;
    Strings assumptions;
    const char *time; /* null if there is no prediction */
    VEC(GridAccount) grids;
    Snapshots stages;
    PrintedLines ptx;
} VariantAccount;

typedef struct Explanation {
    const Target *target;
    VEC(VariantAccount) variants; /* in the order in which the launcher tries them */
} Explanation;

void explanation_text(Arena *scratch, const Explanation *explanation, Text *out);
void explanation_page(Arena *scratch, const Explanation *explanation, Text *out);

#endif
