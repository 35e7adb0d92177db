/* A module's code in one CUDA context, with what the driver was asked once so that launches need not ask again. */
#ifndef TILEC_RUNTIME_LAUNCH_LOADED_MODULE_H
#define TILEC_RUNTIME_LAUNCH_LOADED_MODULE_H

#include "runtime/launch/memo.h"
#include "runtime/launch/prepare.h"
#include "runtime/launch/workspace.h"

typedef struct EntryPoint {
    CuFunction function;
    unsigned most_blocks; /* in whole clusters; 0 when the launch is resident and not even one fits */
} EntryPoint;

typedef struct LoadedModule {
    struct LoadedModule *next;
    CuContext context;
    unsigned long long context_id; /* a new context may have a destroyed one's address, but never its id */
    CuModule code;
    Gpu gpu;
    Workspace *workspace;
    Memo memos[MEMO_COUNT];
    EntryPoint entries[]; /* by the launches' indices; unset for a variant that does not fit the GPU */
} LoadedModule;

/* The module in the current context. The first use there loads the code, and later ones take no lock. */
LoadedModule *loaded_module_find(TilecModule *module, TilecError *error);

void loaded_modules_free(TilecModule *module);

/* How to start `launch` with this many blocks. `attributes` is room for the result to point to. */
CuLaunchConfig launch_configure(const Launch *launch, unsigned blocks, CuStream stream,
                                CuLaunchAttribute attributes[2]);

#endif
