/* A module's lifetime, and what callers may ask about it. */
#include "runtime/error.h"
#include "runtime/residence.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TEXT_BYTES = 1 << 30 }; /* so that every count fits an int */

static bool copy_text(TilecModule *module, const char *text, size_t length, TilecError *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (length > MOST_TEXT_BYTES)
        return FAIL(error, "the module has %zu bytes, but the limit is %d", length, MOST_TEXT_BYTES);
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

TilecModule *tilec_module_load(const char *text, size_t length, TilecError *error)
{
    TilecModule *module = calloc(1, sizeof *module);
    if (!module) {
        error_set(error, "out of memory");
        return NULL;
    }
    pthread_mutex_init(&module->lock, NULL);
    if (copy_text(module, text, length, error) && description_read(module, error))
        return module;
    tilec_module_free(module);
    return NULL;
}

void tilec_module_free(TilecModule *module)
{
    if (!module)
        return;
    residences_free(module);
    description_free(module);
    pthread_mutex_destroy(&module->lock);
    free(module->text);
    free(module);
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
