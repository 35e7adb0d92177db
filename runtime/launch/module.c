/* A module's lifetime, and what callers may ask about it. */
#include "runtime/description/entry_points.h"
#include "runtime/error.h"
#include "runtime/launch/loaded_module.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TEXT_BYTES = 1 << 30 }; /* so that every count fits an int */

static bool copy_text(TilecModule *module, const char *text, size_t length, TilecError *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (length >= 3 && memcmp(text, byte_order_mark, 3) == 0) {
        text += 3;
        length -= 3;
    }
    while (length && text[length - 1] == '\0')
        length--;
    if (length == 0 || memchr(text, '\0', length))
        return FAIL(error, "this is not PTX from tilec: it %s", length ? "holds a zero byte" : "is empty");
    module->text = calloc(length + 1, 1);
    if (!module->text)
        return FAIL(error, "out of memory");
    memcpy(module->text, text, length);
    return true;
}

/* The driver is not told an image's length, so it would read past the end of one that was cut short. */
static bool is_whole_elf(const char *bytes, size_t length)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (length < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    if (header.e_shoff > length || header.e_shnum * sizeof section > length - header.e_shoff ||
        header.e_phoff > length || header.e_phnum * sizeof(Elf64_Phdr) > length - header.e_phoff)
        return false;
    for (size_t i = 0; i < header.e_shnum; i++) {
        memcpy(&section, bytes + header.e_shoff + i * sizeof section, sizeof section);
        if (section.sh_type == SHT_PROGBITS &&
            (section.sh_offset > length || section.sh_size > length - section.sh_offset))
            return false;
    }
    return true;
}

/* A .cubin from tilec is the assembler's file, a zero byte and the description. How a cubin records parameters is not
 * documented and may change, so they are only consulted for a description without a checksum. */
static bool read_cubin(TilecModule *module, const char *bytes, size_t length, TilecError *error)
{
    static const char opening[] = DESCRIPTION_OPENING;
    while (bytes[length - 1] == '\0')
        length--;
    size_t code = length;
    while (code && bytes[code - 1])
        code--;
    if (length - code < strlen(opening) || memcmp(bytes + code, opening, strlen(opening)) != 0)
        return FAIL(error, "this is not a cubin from tilec, or it is cut short: no description ends it");
    if (!is_whole_elf(bytes, code))
        return FAIL(error, "this cubin is damaged: parts of it lie past its end");
    module->cubin = malloc(code);
    if (!module->cubin)
        return FAIL(error, "out of memory");
    memcpy(module->cubin, bytes, code);
    return copy_text(module, bytes + code, length - code, error) && description_read(module, error) &&
           (module->has_checksum || entry_points_check_cubin(module, code, error));
}

static bool read_file(TilecModule *module, const char *bytes, size_t length, TilecError *error)
{
    if (length > MOST_TEXT_BYTES)
        return FAIL(error, "the module has %zu bytes, but the limit is %d", length, MOST_TEXT_BYTES);
    if (length >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0)
        return read_cubin(module, bytes, length, error);
    return copy_text(module, bytes, length, error) && description_read(module, error) &&
           entry_points_check_ptx(module, error);
}

TilecModule *tilec_module_load(const char *text, size_t length, TilecError *error)
{
    TilecModule *module = calloc(1, sizeof *module);
    if (!module) {
        error_set(error, "out of memory");
        return NULL;
    }
    pthread_mutex_init(&module->lock, NULL);
    if (read_file(module, text, length, error))
        return module;
    tilec_module_free(module);
    return NULL;
}

void tilec_module_free(TilecModule *module)
{
    if (!module)
        return;
    loaded_modules_free(module);
    description_free(module);
    pthread_mutex_destroy(&module->lock);
    free(module->text);
    free(module->cubin);
    free(module);
}

TilecModule *tilec_module_once(TilecModule **slot, const char *text, size_t length, TilecError *error)
{
    TilecModule *first = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    TilecModule *loaded = first ? NULL : tilec_module_load(text, length, error);
    if (loaded && __atomic_compare_exchange_n(slot, &first, loaded, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return loaded;
    tilec_module_free(loaded);
    return first;
}

bool tilec_module_prepare(TilecModule *module, TilecError *error)
{
    return loaded_module_find(module, error) != NULL;
}

const char *tilec_module_target(const TilecModule *module)
{
    return module->target;
}

const TilecKernel *tilec_module_kernel(const TilecModule *module, int index)
{
    return index >= 0 && index < module->kernels.count ? &module->kernels.items[index] : NULL;
}

const TilecKernel *tilec_module_find(const TilecModule *module, const char *name, TilecError *error)
{
    FOR_EACH (kernel, &module->kernels)
        if (name ? strcmp(kernel->name, name) == 0 : module->kernels.count == 1)
            return kernel;

    if (name)
        error_set(error, "there is no kernel '%s'; ", name);
    else
        error_set(error, "a kernel must be named; ");
    error_append(error, "the module has %s", module->kernels.count ? "" : "none");
    FOR_EACH (kernel, &module->kernels)
        error_append(error, "%s'%s'", kernel == module->kernels.items ? "" : ", ", kernel->name);
    return NULL;
}

const char *tilec_kernel_name(const TilecKernel *kernel)
{
    return kernel->name;
}

const TilecParameter *tilec_kernel_parameters(const TilecKernel *kernel, int *count)
{
    *count = kernel->parameters.count;
    return kernel->parameters.items;
}
