#include "runtime/description/entry_points.h"

#include "runtime/description/tokens.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* An entry point, as the code declares it. */
typedef struct Signature {
    Word symbol;
    int count;
    long bytes[LIMIT_ARGUMENTS]; /* of each parameter */
    long threads;                /* of a block, or 0 if it does not say */
} Signature;

#define DAMAGED "the description is damaged: it gives the entry point %s "

static bool check_launch(const Launch *launch, const Signature *signature, TilecError *error)
{
    if (launch->arguments.count != signature->count)
        return FAIL(error, DAMAGED "%d arguments, but the code takes %d", launch->symbol, launch->arguments.count,
                    signature->count);
    for (int i = 0; i < signature->count; i++) {
        long bytes = (long)argument_bytes(&launch->arguments.items[i]);
        if (bytes != signature->bytes[i])
            return FAIL(error, DAMAGED "%ld bytes as argument %d, but the code takes %ld", launch->symbol, bytes, i,
                        signature->bytes[i]);
    }
    return !signature->threads || signature->threads == (long)launch->warps * WARP_THREADS ||
           FAIL(error, DAMAGED "%d warps, but the code is for %ld threads", launch->symbol, launch->warps,
                signature->threads);
}

static bool check_signature(const TilecModule *module, const Signature *signature, TilecError *error)
{
    FOR_EACH (kernel, &module->kernels)
        FOR_EACH (variant, &kernel->variants)
            FOR_EACH (launch, &variant->launches)
                if (word_is(signature->symbol, launch->symbol) && !check_launch(launch, signature, error))
                    return false;
    return true;
}

/* Reads what follows `.entry`, and returns where that ends.
 *
 *     NAME(.param .u64 a, .param .align 64 .b8 b[128]) .maxntid 256 { */
static const char *read_ptx_signature(const char *at, Signature *signature)
{
    static const char threads[] = ".maxntid", parameter[] = ".param";
    *signature = (Signature){.symbol = {at, (int)strcspn(at, "( \t\r\n")}};
    for (; *at && *at != '{'; at++) {
        if (strncmp(at, threads, strlen(threads)) == 0)
            signature->threads = strtol(at + strlen(threads), NULL, 10);
        else if (strncmp(at, parameter, strlen(parameter)) == 0 && signature->count++ < LIMIT_ARGUMENTS)
            signature->bytes[signature->count - 1] = sizeof(uint64_t);
        else if (*at == '[' && signature->count >= 1 && signature->count <= LIMIT_ARGUMENTS)
            signature->bytes[signature->count - 1] = strtol(at + 1, NULL, 10);
    }
    return at;
}

bool entry_points_check_ptx(const TilecModule *module, TilecError *error)
{
    static const char opening[] = "\n.visible .entry ";
    for (const char *at = strstr(module->text, opening); at; at = strstr(at, opening)) {
        Signature signature;
        at = read_ptx_signature(at + strlen(opening), &signature);
        if (!check_signature(module, &signature, error))
            return false;
    }
    return true;
}

/* An entry point's section `.nv.info.NAME` is a list of these. A sized one is followed by `value` bytes. */
typedef struct InfoRecord {
    uint8_t format, attribute;
    uint16_t value;
} InfoRecord;

typedef struct ParameterInfo {
    uint32_t index;
    uint16_t ordinal, offset;
    uint32_t flags; /* with the size in the high bits */
} ParameterInfo;

enum { FORMAT_SIZED = 4, INFO_MAX_THREADS = 0x05, INFO_PARAMETER = 0x17, INFO_LARGE_PARAMETER = 0x45, SIZE_SHIFT = 18 };

static void read_info(InfoRecord record, const char *payload, Signature *signature)
{
    ParameterInfo parameter;
    uint32_t threads[3];
    if (record.attribute == INFO_MAX_THREADS && record.value == sizeof threads) {
        memcpy(threads, payload, sizeof threads);
        signature->threads = threads[0];
    } else if ((record.attribute == INFO_PARAMETER || record.attribute == INFO_LARGE_PARAMETER) &&
               record.value == sizeof parameter) {
        memcpy(&parameter, payload, sizeof parameter);
        signature->count++;
        if (parameter.ordinal < LIMIT_ARGUMENTS)
            signature->bytes[parameter.ordinal] =
                record.attribute == INFO_PARAMETER ? parameter.flags >> SIZE_SHIFT : (uint16_t)parameter.flags;
    }
}

static void read_cubin_signature(const char *at, size_t length, Signature *signature)
{
    InfoRecord record;
    while (length >= sizeof record) {
        memcpy(&record, at, sizeof record);
        size_t bytes = sizeof record + (record.format == FORMAT_SIZED ? record.value : 0);
        if (bytes > length)
            return;
        if (record.format == FORMAT_SIZED)
            read_info(record, at + sizeof record, signature);
        at += bytes;
        length -= bytes;
    }
}

static Elf64_Shdr section_at(const char *cubin, const Elf64_Ehdr *header, size_t index)
{
    Elf64_Shdr section = {0};
    if (index < header->e_shnum)
        memcpy(&section, cubin + header->e_shoff + index * sizeof section, sizeof section);
    return section;
}

bool entry_points_check_cubin(const TilecModule *module, size_t length, TilecError *error)
{
    static const char prefix[] = ".nv.info.";
    Elf64_Ehdr header;
    memcpy(&header, module->cubin, sizeof header);
    size_t names = section_at(module->cubin, &header, header.e_shstrndx).sh_offset;
    for (size_t i = 0; i < header.e_shnum && names < length; i++) {
        Elf64_Shdr section = section_at(module->cubin, &header, i);
        const char *name = section.sh_name < length - names ? module->cubin + names + section.sh_name : "";
        if (strncmp(name, prefix, strlen(prefix)) != 0 || section.sh_offset > length ||
            section.sh_size > length - section.sh_offset)
            continue;
        Signature signature = {.symbol = {name + strlen(prefix), (int)strlen(name + strlen(prefix))}};
        read_cubin_signature(module->cubin + section.sh_offset, section.sh_size, &signature);
        if (!check_signature(module, &signature, error))
            return false;
    }
    return true;
}
