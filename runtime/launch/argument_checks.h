/* The steps of preparing a call. Each is false after a refusal. */
#ifndef TILEC_RUNTIME_LAUNCH_ARGUMENT_CHECKS_H
#define TILEC_RUNTIME_LAUNCH_ARGUMENT_CHECKS_H

#include "runtime/error.h"
#include "runtime/launch/prepare.h"

static inline const TilecParameter *parameter_at(const Call *call, int index)
{
    return &call->kernel->parameters.items[index];
}

static inline bool is_given(const Call *call, int index)
{
    return index < call->count && call->arguments[index].kind != TILEC_ABSENT;
}

static inline bool is_extent(const Call *call, int slot)
{
    return slot < call->kernel->parameters.count && parameter_at(call, slot)->role == TILEC_EXTENT;
}

/* prepare.c. The first starts a message about the call, and the second ends one with a tensor's shape and strides. Both
 * are always false. */
bool call_refuse(const Call *call, const char *format, ...) __attribute__((format(printf, 2, 3), cold));
bool call_show_tensor(const Call *call, int index);

/* choose_variant.c */

/* Sets the call's variant and values, and checks it. Neither facts nor tuning have a say in what is inferred. */
bool call_choose_variant(Call *call, bool inferring);

/* shape_checks.c */

bool call_check_variant(Call *call);

/* Gives a tensor, whose type and rank are set, the shape in these slots. `name` is null for scratch. */
bool call_lay_out(const Call *call, const char *name, const int *shape, TilecTensor *tensor, size_t *bytes);

/* placement_checks.c */

bool call_check_placement(const Call *call);

#endif
