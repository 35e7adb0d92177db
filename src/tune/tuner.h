/* `tilec tune`: finds the knobs and scheduling options with which a kernel is fastest at given shapes. */
#ifndef TILEC_SRC_TUNE_TUNER_H
#define TILEC_SRC_TUNE_TUNER_H

#include "src/command/run.h"
#include "src/tune/worker.h"

typedef struct Candidate Candidate;
typedef VEC(Candidate *) Candidates;

/* One value for each setting. */
struct Candidate {
    int number;
    const int *picks; /* 0 leaves a setting as it is, and i takes others[i - 1] */

    bool compiled;
    const char *unfit; /* why it has no code */
    Candidate *twin;   /* an earlier one with the same code, which runs in its place */
    const char *messages;
    Bytes ptx, cubin;
    int loaded_on; /* the number of the last worker that was given it */

    /* At the shape in hand. */
    int tried_on;
    bool dropped;
    double trial_microseconds;
    double microseconds; /* in its last race, */
    double ratio;        /* and against that race's incumbent */
};

/* The shapes at which the kernel is the same program, with tensors of the same facts, share their candidates. */
typedef struct Family {
    const char *key;
    VEC(TilecSetting) fixed, settings; /* knobs come before options */
    Candidates candidates;             /* the first is the untuned kernel */
    Candidates winners;
} Family;

typedef struct Tuner {
    Command *command;
    Arena *arena;
    int jobs;
    double timeout;
    bool assembles; /* ptxas works, and the driver takes its output */
    VEC(Family *) families;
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
    Family *family;
    bool shape_pending; /* the worker has yet to answer ASK_SHAPE */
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

/* family.c */

/* Sets the family of the shape in hand, made if need be. False after an error. */
bool join_family(Tuner *tuner);

/* candidates.c */

/* The family's candidate with these picks, made if need be. */
Candidate *candidate_with(Tuner *tuner, const int *picks);

/* Null for an option that is left to the compiler. */
const char *candidate_value(const Family *family, const Candidate *candidate, int setting);

/* "BM=64 BN=128 stages=5" */
const char *candidate_name(const Tuner *tuner, const Candidate *candidate);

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
bool worker_race(Tuner *tuner, Candidates order, const double **microseconds);

/* halving.c */

/* Narrows the field down to the few fastest, fastest first. The incumbent runs to the end, as the measure of the rest.
 * A final is longer, and starts once the GPU is at its power limit. */
bool race(Tuner *tuner, Candidate *incumbent, bool final, Candidates *field);

/* search.c */

/* Null after an error. The winner's time and the untuned kernel's are from the same race. */
Candidate *search(Tuner *tuner);

static inline Candidate *untuned_of(const Tuner *tuner)
{
    return tuner->family->candidates.items[0];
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
