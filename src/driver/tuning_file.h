/* Tuning files. docs/guide/tuning.md has the format. */
#ifndef TILEC_SRC_DRIVER_TUNING_FILE_H
#define TILEC_SRC_DRIVER_TUNING_FILE_H

#include "src/options/schedule_options.h"

enum { TUNING_VERSION = 1, MAX_TUNING_BYTES = 4 << 20 };

typedef struct KnobValue {
    const char *name, *value;
} KnobValue;

typedef VEC(KnobValue) KnobValues;

typedef struct ExtentValue {
    const char *name;
    int64_t value;
} ExtentValue;

typedef VEC(ExtentValue) ExtentValues;

/* The best way found to run one kernel at one shape. */
typedef struct TuningEntry {
    const char *kernel, *target;
    KnobValues fixed; /* the entry is for the kernel that has these */
    ExtentValues shape;

    KnobValues knobs;
    Schedule schedule;
    const char *measured; /* for people; may be null */
    Span span;            /* of all its lines */
} TuningEntry;

typedef struct TuningFile {
    const Source *source;
    VEC(TuningEntry) entries;
} TuningFile;

/* False after an error. The file may hold anything. */
bool tuning_read(Arena *arena, Diagnostics *diagnostics, const char *path, TuningFile *file);

/* The file's text with `entry` in place of the one for the same kernel, target and shape, or else after the last.
 * All else stays as it is, comments too. A zeroed file is a new one. */
const char *tuning_merge(Arena *arena, const TuningFile *file, const TuningEntry *entry);

/* The value of this name, or null. */
const int64_t *extent_value_of(ExtentValues shape, const char *name);

#endif
