/* The build folder, the install and the wheel all keep the simulator in the folder of libtilec.so. */
#define _GNU_SOURCE /* NOLINT: for dladdr */
#include "src/driver/driver.h"

#include <dlfcn.h>
#include <string.h>

const char *tilec_simulator_path(TilecReport *report)
{
    static const char name[] = "libtilec-sim.so";
    Dl_info library;
    const char *slash = dladdr(name, &library) ? strrchr(library.dli_fname, '/') : NULL;
    return slash ? arena_format(report->arena, "%.*s/%s", (int)(slash - library.dli_fname), library.dli_fname, name)
                 : name;
}
