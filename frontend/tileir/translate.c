/* From decoded functions to portable kernels. Each instruction is translated once, in order, by the function in its row
 * of instructions.def. The result is plain and not tidy, since `simplify` tidies every kernel alike. */
#include "frontend/tileir/translator.h"

#include "ir/verify/verify.h"

#include <string.h>

static Translation *const translations[] = {
#define INSTRUCTION(opcode, id, name, since, translation, ...) [opcode] = translate_##translation,
#include "frontend/tileir/instructions.def"
};

void translate_instruction(Translator *t, const Instruction *instruction)
{
    translations[instruction->code](t, instruction);
    count_translated(t, 0);
}

void count_translated(Translator *t, int values)
{
    t->id_limit -= values;
    if (t->b.kernel->ids > t->id_limit)
        unsupported(t, "so large a file: it makes more than %d operations and values", MAX_TRANSLATED_IDS);
}

void translate_unsupported(Translator *t, const Instruction *instruction)
{
    unsupported(t, "Tile IR's operation '%s'", instruction->info->name);
}

/* Accesses keep the order of the source, which satisfies any tokens. */
void translate_ordering(Translator *t, const Instruction *instruction)
{
    if (instruction->results.count != 1 || instruction->results.items[0]->type->tag != TAG_TOKEN)
        invalid(t, "gives no token");
}

static Kernel *translate_function(Arena *arena, Translator t, Arguments arguments)
{
    FOR_EACH (argument, &arguments) {
        if (argument->kind != ARGUMENT_SCALAR)
            PUSH(t.arena, &t.arrays, (Array){.argument = argument});
    }
    do {
        Kernel *kernel = kernel_create(arena, t.function->name, t.function->span);
        t = (Translator){t.arena,           t.diagnostics,
                         t.function,        builder_at_end(kernel, kernel->body),
                         t.id_limit,        .bindings = NEW_ARRAY(t.arena, Binding, t.function->ids),
                         .arrays = t.arrays};
        open_entry(&t, arguments);
        translate_body(&t);
    } while (t.found_more && !t.failed);
    if (!t.failed)
        close_entry(&t);
    return !t.failed && verify_kernel(t.diagnostics, SEVERITY_ERROR, t.b.kernel, NULL) ? t.b.kernel : NULL;
}

Module *bytecode_translate(Arena *arena, Diagnostics *diagnostics, const Bytecode *bytecode, const char *kernel,
                           const char *signature)
{
    Arena *scratch = arena_create();
    Module *module = NEW(arena, Module);
    int id_limit = MAX_TRANSLATED_IDS;
    FOR_EACH (function, &bytecode->functions) {
        if (!module || (kernel && strcmp(function->name, kernel) != 0))
            continue;
        Arguments arguments;
        Translator t = {scratch, diagnostics, function, .id_limit = id_limit};
        Kernel *translated = find_signature(scratch, diagnostics, function, signature, &arguments)
                                 ? translate_function(arena, t, arguments)
                                 : NULL;
        PUSH(arena, &module->kernels, translated);
        id_limit -= translated ? translated->ids : 0;
        module = translated ? module : NULL;
    }
    arena_destroy(scratch);
    return module;
}
