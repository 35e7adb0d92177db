/* Settings from the environment, and global memory. Device addresses are not host addresses, so neither side can use
 * the other's by mistake. */
#include "simulated_device.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const uint64_t FIRST_ADDRESS = UINT64_C(0x7a) << 40;
static const uint64_t GAP_BYTES = UINT64_C(1) << 24;

Result refuse(Result result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("tilec-sim: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return result;
}

static const char *variable(const char *name, const char *otherwise)
{
    const char *text = getenv(name);
    return text && *text ? text : otherwise;
}

static bool read_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end;
}

static bool read_capability(const char *text, Settings *settings)
{
    char *end;
    long major = strtol(text, &end, 10);
    if (major < 1 || major > 99 || end[0] != '.' || !isdigit((unsigned char)end[1]) || end[2])
        return false;
    settings->capability = (int)major * 10 + end[1] - '0';
    return true;
}

static bool read_sm_count(const char *text, Settings *settings)
{
    uint64_t count;
    bool valid = read_number(text, &count) && count >= 1 && count <= 1024;
    settings->sm_count = (int)count;
    return valid;
}

static bool read_schedule(const char *text, Settings *settings)
{
    settings->schedule = strcmp(text, "earliest") == 0 ? SCHEDULE_EARLIEST
                         : strcmp(text, "latest") == 0 ? SCHEDULE_LATEST
                                                       : SCHEDULE_SEEDED;
    return settings->schedule != SCHEDULE_SEEDED || read_number(text, &settings->seed);
}

static bool read_step_limit(const char *text, Settings *settings)
{
    return read_number(text, &settings->step_limit);
}

static bool read_trace(const char *text, Settings *settings)
{
    settings->traced_thread = UINT64_MAX;
    return !*text || read_number(text, &settings->traced_thread);
}

static bool read_allowances(const char *text, Settings *settings)
{
    static const char *const names[] = {"races", "unwritten", "wgmma-fence", "tcgen05-fence"};
    while (*text) {
        size_t length = strcspn(text, ",");
        int i = 0;
        while (i < COUNT_OF(names) && (strlen(names[i]) != length || strncmp(names[i], text, length) != 0))
            i++;
        if (i == COUNT_OF(names))
            return false;
        settings->allowed |= 1U << i;
        text += length + (text[length] == ',');
    }
    return true;
}

Result device_configure(Device *device)
{
    static const struct {
        const char *name, *otherwise, *wanted;
        bool (*read)(const char *text, Settings *settings);
    } variables[] = {
        {"TILEC_SIM_CAPABILITY", "9.0", "a compute capability such as 8.6", read_capability},
        {"TILEC_SIM_SMS", "3", "a number from 1 to 1024", read_sm_count},
        {"TILEC_SIM_SCHEDULE", "1", "earliest, latest or a number", read_schedule},
        {"TILEC_SIM_STEPS", "500000000", "a number", read_step_limit},
        {"TILEC_SIM_TRACE", "", "a thread's number", read_trace},
        {"TILEC_SIM_ALLOW", "", "a list from races,unwritten,wgmma-fence,tcgen05-fence", read_allowances},
    };
    Settings settings = {0};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *text = variable(variables[i].name, variables[i].otherwise);
        if (!variables[i].read(text, &settings))
            return refuse(ERROR_INVALID_VALUE, "%s is '%s', but must be %s", variables[i].name, text,
                          variables[i].wanted);
    }
    device->settings = settings;
    return SUCCESS;
}

int device_shared_per_sm(const Device *device)
{
    int capability = device->settings.capability;
    return 1024 * (capability == 80 || capability == 87 ? 164 : capability >= 90 && capability < 120 ? 228 : 100);
}

int device_threads_per_sm(const Device *device)
{
    return device_shared_per_sm(device) > 100 * 1024 ? 2048 : 1536;
}

Allocation *device_allocate(Device *device, uint64_t size)
{
    Allocation *all = realloc(device->allocations, (device->allocation_count + 1) * sizeof(Allocation));
    if (!all)
        return NULL;
    device->allocations = all;
    uint8_t *bytes = size < UINT64_C(1) << 35 ? malloc(size + 1) : NULL;
    if (!bytes)
        return NULL;
    fill_with_poison(bytes, size);
    Allocation *allocation = &all[device->allocation_count++];
    *allocation = (Allocation){.address = FIRST_ADDRESS + device->address_space_used, .size = size, .bytes = bytes};
    device->address_space_used += round_up(size, GAP_BYTES) + GAP_BYTES;
    return allocation;
}

bool device_release(Device *device, uint64_t address)
{
    Allocation *allocation = device_allocation_before(device, address);
    if (!allocation || allocation->address != address)
        return false;
    free(allocation->bytes);
    Allocation *end = device->allocations + --device->allocation_count;
    memmove(allocation, allocation + 1, (size_t)(end - allocation) * sizeof(Allocation));
    return true;
}

Allocation *device_allocation_before(const Device *device, uint64_t address)
{
    size_t low = 0, high = device->allocation_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (device->allocations[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &device->allocations[low - 1] : NULL;
}

uint8_t *device_bytes(const Device *device, uint64_t address, uint64_t size)
{
    Allocation *allocation = device_allocation_before(device, address);
    return allocation_holds(allocation, address, size) ? allocation->bytes + (address - allocation->address) : NULL;
}
