/* What the files that write a description share.
 *
 * A variant's formulas are the host values that something in it needs. Each is written when it is first named, so a
 * line is put together apart from the output, and added after the formulas that it uses. */
#ifndef TILEC_BACKEND_PTX_DESCRIBE_DESCRIPTION_WRITER_H
#define TILEC_BACKEND_PTX_DESCRIBE_DESCRIPTION_WRITER_H

#include "backend-ptx/describe/describe.h"
#include "ir/analysis/host_values.h"
#include "ir/core/access.h"

typedef struct Writer {
    Arena *arena;
    Diagnostics *diagnostics;
    Text *out;
    bool failed;
    int version; /* the oldest that can say all that has been written */

    /* Of the variant being written. */
    const Kernel *kernel;
    HostValues host;
    const char **names; /* by id, for values that have been written */
    int formulas, scratch, slots;
} Writer;

#define REFUSE(w, ...) ((w)->failed = true, report_error((w)->diagnostics, __VA_ARGS__))

/* description_writer.c */

void check_limit(Writer *w, int count, int limit, const char *what);

/* How a line spells the value's element type. */
const char *elem_name(Writer *w, const Value *value);

/* How a line spells `value`, which `user` needs as `what`. */
const char *value_name(Writer *w, const Value *value, const Op *user, const char *what);

/* Names a copy of the value, which a loop may then assign. */
const char *write_copy(Writer *w, const Value *value, const Op *user);

/* Adds a tensor's extents. */
void put_shape(Writer *w, Text *line, const Op *op);

/* Adds those of the attributes that the operation has. The format spells them as the IR does. */
void put_attributes(Text *line, const Op *op, const AttrKey *keys, int count);

void add_line(Writer *w, const Text *line);

/* describe_launches.c */

void write_assert(Writer *w, const Op *op);

/* The launches, in order with the loops around them and with the assertions that come after a loop has begun. */
void write_steps(Writer *w, const Variant *variant, const Op *first_repeat);

#endif
