#include "ir/target/target.h"

#include "ir/core/layout.h"
#include "ir/support/arena.h"
#include "ir/support/integers.h"

#include <string.h>

/* clang-format off */
const Target targets[] = {
    /* name     capability  PTX  shared      warps  cluster  tensor  f32  f64  memory  MHz   wgmma  TMA    fp8    multicast  family tcgen05 */
    {"sm_80",   80,         78,  163 * 1024, 64,    1,       256,    64,  64,  12,     1410, false, false, false, false,     false, false},
    {"sm_86",   86,         78,  99 * 1024,  48,    1,       64,     128, 2,   6,      1695, false, false, false, false,     false, false},
    {"sm_89",   89,         78,  99 * 1024,  48,    1,       64,     128, 2,   3,      2520, false, false, true,  false,     false, false},
    {"sm_90a",  90,         80,  227 * 1024, 64,    8,       512,    128, 128, 13,     1755, true,  true,  true,  true,      false, false},
    {"sm_100",  100,        86,  227 * 1024, 64,    8,       256,    128, 64,  26,     1755, false, true,  true,  true,      false, false},
    {"sm_100f", 100,        88,  227 * 1024, 64,    8,       1024,   128, 64,  26,     1755, false, true,  true,  true,      true,  true},
    {"sm_120",  120,        87,  99 * 1024,  48,    8,       64,     128, 2,   4,      2400, false, true,  true,  false,     false, false},
    {"sm_120f", 120,        88,  99 * 1024,  48,    8,       64,     128, 2,   4,      2400, false, true,  true,  false,     true,  false},
};
/* clang-format on */
const int target_count = LENGTH(targets);

/* Each scheduler has its own share of the register file, so the fullest one sets the limit. */
int allotted_registers(int resident_warps)
{
    int share = SM_REGISTERS / WARP_LANES / round_up(resident_warps, WARP_SCHEDULERS);
    return least(THREAD_REGISTERS + 1, share / REGISTER_GRAIN * REGISTER_GRAIN);
}

const Target *target_named(const char *name)
{
    for (int i = 0; i < target_count; i++) {
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    }
    return NULL;
}

const Target *target_for_capability(int capability)
{
    for (int i = target_count - 1; i >= 0; i--) {
        if (targets[i].is_family)
            continue;
        /* Code that may use wgmma runs on that one architecture alone. */
        if (targets[i].has_wgmma ? targets[i].capability == capability : targets[i].capability <= capability)
            return &targets[i];
    }
    return NULL;
}
