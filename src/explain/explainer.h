/* The parts that fill in a grid's account. */
#ifndef TILEC_SRC_EXPLAIN_EXPLAINER_H
#define TILEC_SRC_EXPLAIN_EXPLAINER_H

#include "ir/analysis/facts.h"
#include "passes/sizes/forecast.h"
#include "src/explain/explanation.h"
#include "src/support/ptxas.h"

typedef struct Explainer {
    Arena *arena;
    const PassOptions *options;
    const Facts *facts;
    bool general;           /* the variant knows nothing of its arguments, which is said once and for all */
    const Strings *opcodes; /* by operation id, in the order of the PTX */
    GridAccount *grid;
    int resident_blocks; /* of that grid, on an SM */
} Explainer;

/* findings.c */

/* Starts a finding with the operation's remarks, and its instructions for memory and Tensor Cores. It is valid until
 * the next one. */
Finding *add_finding(Explainer *x, const Op *op, const char *topic, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Does nothing if `why` is null. */
void add_remark(Explainer *x, Finding *finding, const char *missed, const char *why);
bool has_remark(const Finding *finding, const char *missed);

/* Sorts the findings, and joins those that say the same. */
void settle_findings(Explainer *x);

/* The operation's own words. Of an assignment to a tensor, only what is assigned. */
const char *subject_string(Arena *arena, const Op *op);

/* `64 bytes`, `32.5 KiB` */
const char *bytes_string(Arena *arena, int bytes);

/* `1 warp`, `8 warps` */
const char *count_string(Arena *arena, int count, const char *noun);

/* `bf16[128, 64]`, wherever it lies. */
const char *tile_string(Arena *arena, Type type);

/* And where that is: "shared memory". */
const char *memory_string(const Value *tile);

/* `the producer`, or the author's name for it. */
const char *role_string(Arena *arena, const Op *role);

/* Each of these passes over the operations that are not its own. */
void explain_schedule(Explainer *x, const Op *op);
void explain_loop(Explainer *x, const Op *op);
void explain_access(Explainer *x, const Op *op);
void explain_computation(Explainer *x, const Op *op);

/* explain_time.c */
extern const char *const resource_names[RESOURCE_COUNT];
const char *time_string(Arena *arena, const Kernel *kernel, const int64_t *extents, Prediction prediction);

/* budgets.c */
void explain_registers(Explainer *x, EntryUsage usage);
void explain_shared_memory(Explainer *x);

#endif
