/* From a launch to an LLVM function. */
#ifndef TILEC_BACKEND_PTX_CONTROL_FUNCTION_H
#define TILEC_BACKEND_PTX_CONTROL_FUNCTION_H

#include "backend-ptx/emit/emitter.h"

/* Writes the function of one launch, and fills in the entry's arguments. `shared` is the module's shared memory. */
void emit_entry(Emitter *e, const Kernel *kernel, Entry *entry, Reg shared);

#endif
