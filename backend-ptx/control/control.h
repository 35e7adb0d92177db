/* The frame around a thread's work: the launch, its roles, loops, branches and debugging output.
 *
 * A scalar is the same in every thread of a role, so they all take the same branches, and a barrier may stand in
 * any. */
#ifndef TILEC_BACKEND_PTX_CONTROL_CONTROL_H
#define TILEC_BACKEND_PTX_CONTROL_CONTROL_H

#include "backend-ptx/emit/emitter.h"

Lowering lower_launch, lower_role;         /* launch_roles.c */
Lowering lower_for, lower_while, lower_if; /* control_flow.c */
Lowering lower_print, lower_assert;        /* debug.c */

#endif
