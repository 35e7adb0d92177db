/* `tilec tune`: finds the knobs and scheduling options with which a kernel is fastest at given shapes.
 *
 * A setting is a knob, or one grid's option. A candidate has a value for each setting, and a search space is the
 * settings of one program with the candidates made so far. For each shape, search.c proposes candidates, candidates.c
 * compiles them, and halving.c keeps the fastest.
 *
 *   - The tuner never opens the GPU or compiles a candidate itself. Child processes do, so a crash or a hang costs one
 *     candidate. The one that runs kernels is the worker.
 *   - A candidate is timed only after its outputs have agreed with the untuned kernel's at that shape.
 *   - Times are compared only within one benchmark, in which the candidates take turns.
 *   - The untuned kernel is in the final benchmark, so a recorded entry never lost to it. */
#ifndef TILEC_SRC_TUNE_TUNER_H
#define TILEC_SRC_TUNE_TUNER_H

#include "src/command/run.h"
#include "src/tune/worker.h"

typedef struct Candidate Candidate;
typedef VEC(Candidate *) Candidates;

/* One value for each setting. */
struct Candidate {
    int number;
    const int *choices; /* 0 leaves a setting as it is, and i takes others[i - 1] */

    int alternative; /* that its code is for: see tilec_alternative */
    bool compiled;
    const char *rejection;   /* why it has no code */
    Candidate *duplicate_of; /* an earlier one with the same code, which runs in its place */
    const char *messages;
    Bytes ptx, cubin;
    int loaded_on; /* the number of the last worker that was given it */

    /* At the shape in hand. */
    double estimate; /* in microseconds; 0 if there is none */
    int tried_on;
    bool dropped;
    double trial_microseconds;
    double microseconds; /* in its last benchmark, */
    double ratio;        /* and against that benchmark's incumbent */
};

/* The shapes at which the kernel is the same program, with tensors of the same facts, share their candidates. */
typedef struct SearchSpace {
    const char *key;
    VEC(TilecSetting) fixed, settings; /* knobs come before options */
    Candidates candidates;             /* the first is the untuned kernel */
    Candidates winners;
} SearchSpace;

typedef struct Tuner {
    Command *command;
    Arena *arena;
    int jobs;
    double timeout;
    bool assembles; /* ptxas works, and the driver takes its output */
    VEC(SearchSpace *) spaces;
    VEC(TilecReport *) reports; /* which hold their settings */
    int candidate_count;

    Process worker;
    int worker_number; /* counts from 1, and goes up with each restart */
    Gpu gpu;
    const char *target; /* null until the GPU is known */

    /* The shape in hand. */
    const char *label;
    Run *run;
    Operand *operands;
    SearchSpace *space;
    bool shape_pending; /* the worker has yet to answer REQUEST_SHAPE */
    int shape_on;       /* the number of the worker that has the shape and its reference */
    int timed, failed;
    uint64_t random;
} Tuner;

/* tune.c */

bool tune_kernel(Command *command);

/* Says on standard error what is going on. A passing remark is shown only on a terminal, until the next. */
void show_progress(const Tuner *tuner, bool passing, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* tuned_shapes.c */

enum { MOST_SHAPES = 4096 };
typedef VEC(Strings) Shapes;

/* Stops soon after MOST_SHAPES. */
Shapes list_shapes(const Command *command);

/* search_space.c */

/* Sets the space of the shape in hand, made if need be. False after an error. */
bool find_search_space(Tuner *tuner);

/* candidates.c */

/* The space's candidate with these choices, made if need be. */
Candidate *candidate_with(Tuner *tuner, const int *choices);

/* Null for an option that is left to the compiler. */
const char *candidate_value(const SearchSpace *space, const Candidate *candidate, int setting);

/* "BM=64 BN=128 stages=5" */
const char *candidate_name(const Tuner *tuner, const Candidate *candidate);

/* Gives each its estimate, and takes away code that suited an earlier shape and does not suit this one. */
void candidates_estimate(Tuner *tuner, Candidates candidates);

/* Gives each its code, or the reason why it has none. */
void candidates_compile(Tuner *tuner, Candidates candidates);

/* worker_client.c: the tuner's side of the worker. Each is false after an error that ends the tuning. */

/* The first starts the worker, and the second waits for it. */
bool worker_start(Tuner *tuner);
bool worker_await_start(Tuner *tuner);

/* Has the worker make the shape's tensors, without waiting. */
void worker_send_shape(Tuner *tuner);

/* Tries each candidate that has not been tried at this shape, and drops those that are wrong, fault or hang. */
bool worker_try(Tuner *tuner, Candidates candidates);

/* Times the candidates in this order, in which each may come many times. If one of them fails there it is dropped, and
 * the times are null. */
bool worker_benchmark(Tuner *tuner, Candidates order, const double **microseconds);

/* halving.c */

/* Narrows the pool down to the few fastest, fastest first. The incumbent runs to the end, as the measure of the rest.
 * A final is longer, and starts once the GPU is at its power limit. */
bool successive_halving(Tuner *tuner, Candidate *incumbent, bool final, Candidates *pool);

/* search.c */

/* Null after an error. The winner's time and the untuned kernel's are from the same benchmark. */
Candidate *search(Tuner *tuner);

static inline Candidate *untuned_of(const Tuner *tuner)
{
    return tuner->space->candidates.items[0];
}

static inline bool is_among(Candidates candidates, const Candidate *candidate)
{
    FOR_EACH (each, &candidates) {
        if (*each == candidate)
            return true;
    }
    return false;
}

#endif
