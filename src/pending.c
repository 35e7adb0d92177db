/* Stand-ins for the pass runner and the back end. They are weak, so the real ones replace them. */
#include "backend-ptx/backend.h"
#include "ir/build.h"
#include "ir/verify.h"
#include "passes/passes.h"
#include "passes/simplify.h"

__attribute__((weak)) const char *pass_name(int index)
{
    return index == 0 ? "simplify" : NULL;
}

__attribute__((weak)) Kernel *passes_run(Arena *arena, Diagnostics *diagnostics, const PassOptions *options,
                                         const Kernel *kernel)
{
    if (!options->only && !options->stop_after) {
        report_error(diagnostics, (Span){0}, "this build of tilec lacks the passes");
        return NULL;
    }
    Kernel *copy = kernel_clone(arena, kernel);
    simplify(arena, copy);
    return verify_kernel(diagnostics, SEVERITY_BUG, copy, "simplify") ? copy : NULL;
}

__attribute__((weak)) bool backend_emit(Arena *arena, Diagnostics *diagnostics, const BackendOptions *options,
                                        Variant *variants, int count, Text *out)
{
    (void)arena, (void)options, (void)variants, (void)count, (void)out;
    report_error(diagnostics, (Span){0}, "this build of tilec lacks the back end");
    return false;
}

__attribute__((weak)) const char *backend_llvm_version(void)
{
    return "22";
}
