/* Stopping a kernel with a message, through the driver's __assertfail. */
#ifndef TILEC_BACKEND_PTX_EMIT_TRAP_H
#define TILEC_BACKEND_PTX_EMIT_TRAP_H

#include "backend-ptx/emit/emitter.h"

/* A generic pointer to a copy of the text in global memory. */
Reg string_constant(Emitter *e, const char *text);

/* Stops the kernel with a message where the condition holds. */
void fail_if(Emitter *e, Reg condition, Span span, const char *message);

#endif
