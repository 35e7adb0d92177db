/* Reads a file and its imports, each once, and gathers their consts and fns. */
#define _XOPEN_SOURCE 700 /* NOLINT: asks the C library for realpath */

#include "frontend/tile/program.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Loader {
    Arena *arena;
    Diagnostics *diagnostics;
    const SourceInput *input;
    Program *program;
    size_t bytes;
} Loader;

static const char *system_error(Arena *arena)
{
    enum { ROOM = 128 };
    char *message = arena_alloc(arena, ROOM);
    return strerror_r(errno, message, ROOM) == 0 ? message : "unknown error";
}

/* Stops soon after the limit, since the path may name something endless. */
static const char *read_from_disk(void *context, Arena *arena, const char *path, const char **bytes, size_t *length)
{
    (void)context;
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return system_error(arena);
    Text text = {.arena = arena};
    char chunk[4096];
    while (text.length <= MAX_SOURCE_BYTES && !feof(stream) && !ferror(stream))
        text_append(&text, chunk, fread(chunk, 1, sizeof chunk, stream));
    const char *failure = ferror(stream) ? system_error(arena) : NULL;
    fclose(stream);
    *bytes = text_string(&text);
    *length = text.length;
    return failure;
}

/* The path without its `.` and `folder/..` steps. */
static const char *tidy_path(Arena *arena, const char *path)
{
    VEC(const char *) steps = {0};
    for (const char *at = path; *at; at += *at == '/') {
        const char *step = arena_string(arena, at, strcspn(at, "/"));
        at += strlen(step);
        if (strcmp(step, "..") == 0 && steps.count && strcmp(steps.items[steps.count - 1], "..") != 0)
            steps.count--;
        else if (*step && strcmp(step, ".") != 0)
            PUSH(arena, &steps, step);
    }
    Text tidy = {.arena = arena};
    for (int i = 0; i < steps.count; i++)
        text_format(&tidy, "%s%s", i > 0 || *path == '/' ? "/" : "", steps.items[i]);
    return text_string(&tidy);
}

static const char *identify(const Loader *loader, const char *path)
{
    char *real = loader->input->read ? NULL : realpath(path, NULL);
    const char *identity = tidy_path(loader->arena, real ? real : path);
    free(real);
    return identity;
}

static const char *path_beside(Arena *arena, const char *neighbour, const char *path)
{
    const char *slash = strrchr(neighbour, '/');
    return *path == '/' || !slash ? path : arena_format(arena, "%.*s/%s", (int)(slash - neighbour), neighbour, path);
}

static const Source *read_source(Loader *loader, const char *path, Span import)
{
    const SourceInput *input = loader->input;
    const char *bytes = import.source ? NULL : input->bytes;
    size_t length = input->length;
    ReadFile *read = input->read ? input->read : read_from_disk;
    const char *failure = bytes ? NULL : read(input->context, loader->arena, path, &bytes, &length);
    if (failure) {
        report_error(loader->diagnostics, import, "cannot read '%s': %s", path, failure);
        return NULL;
    }
    loader->bytes += length;
    if (loader->bytes > MAX_SOURCE_BYTES) {
        report_error(loader->diagnostics, import, "'%s' takes the source past its limit of %d MiB", path,
                     MAX_SOURCE_BYTES >> 20);
        return NULL;
    }
    return source_create(loader->arena, loader->diagnostics, path, bytes, length);
}

static const File *load_file(Loader *loader, const char *path, Span import, int depth)
{
    Program *program = loader->program;
    const char *identity = identify(loader, path);
    FOR_EACH (known, &program->files) {
        if (strcmp((*known)->identity, identity) == 0)
            return *known;
    }
    if (depth > MAX_IMPORT_DEPTH || program->files.count == MAX_FILES) {
        report_error(loader->diagnostics, import, "this import is past the limit of %d files, nested at most %d deep",
                     MAX_FILES, MAX_IMPORT_DEPTH);
        return NULL;
    }
    const Source *source = read_source(loader, path, import);
    if (!source)
        return NULL;

    int errors = loader->diagnostics->errors;
    File *file = NEW(loader->arena, File);
    *file = (File){.source = source, .identity = identity, .index = program->files.count};
    file->syntax = parse_file(loader->arena, loader->diagnostics, source);
    PUSH(loader->arena, &program->files, file);
    if (loader->diagnostics->errors > errors)
        return NULL;
    FOR_EACH (name, &file->syntax.imports) {
        if (loader->diagnostics->errors >= errors + MAX_ERRORS || loader->bytes > MAX_SOURCE_BYTES)
            break;
        const File *other = load_file(loader, path_beside(loader->arena, path, name->text), name->span, depth + 1);
        if (other && !file->sees[other->index]) {
            file->sees[other->index] = true;
            PUSH(loader->arena, &file->imports, other);
        }
    }
    return file;
}

/* Lets `viewer` see whatever `file` imports, at any depth. */
static void reveal_imports(File *viewer, const File *file)
{
    FOR_EACH (import, &file->imports) {
        if (!viewer->sees[(*import)->index]) {
            viewer->sees[(*import)->index] = true;
            reveal_imports(viewer, *import);
        }
    }
}

/* Enters something whose first member is its Name, unless that name is taken. */
static void declare(Loader *loader, NameTable *table, const Name *name)
{
    const void **entry = name_entry(loader->arena, table, name->text, strlen(name->text));
    const Name *earlier = *entry;
    if (!earlier) {
        *entry = name;
        return;
    }
    report_error(loader->diagnostics, name->span, "'%s' is defined twice", name->text);
    report_note(loader->diagnostics, earlier->span, "the other definition is here");
}

static void declare_globals(Loader *loader, NameTable *table, File *file)
{
    FOR_EACH (global, &file->syntax.globals) {
        global->file = file;
        global->index = loader->program->globals.count;
        PUSH(loader->arena, &loader->program->globals, global);
        declare(loader, table, &global->name);

        NameTable parameters = {0};
        FOR_EACH (parameter, &global->parameters)
            declare(loader, &parameters, &parameter->name);
    }
}

static void declare_kernels(Loader *loader, File *file)
{
    NameTable kernels = {0};
    FOR_EACH (kernel, &file->syntax.kernels) {
        declare(loader, &kernels, &kernel->name);
        NameTable names = {0};
        FOR_EACH (knob, &kernel->knobs)
            declare(loader, &names, &knob->name);
        FOR_EACH (parameter, &kernel->parameters)
            declare(loader, &names, &parameter->name);
    }
}

static void link_program(Loader *loader)
{
    Program *program = loader->program;
    File *library = &program->library;
    library->source =
        source_create(loader->arena, loader->diagnostics, "<library>", (const char *)library_text, library_length);
    library->syntax = parse_file(loader->arena, loader->diagnostics, library->source);
    declare_globals(loader, &program->library_names, library);

    for (int i = program->files.count - 1; i >= 0; i--) {
        File *file = program->files.items[i];
        file->sees[i] = true;
        FOR_EACH (import, &file->imports)
            reveal_imports(file, *import);
        declare_globals(loader, &program->names, file);
    }
    declare_kernels(loader, program->files.items[0]);
}

const Program *frontend_parse(Arena *arena, Diagnostics *diagnostics, const SourceInput *input)
{
    Program *program = NEW(arena, Program);
    Loader loader = {arena, diagnostics, input, program, 0};
    int errors = diagnostics->errors;
    load_file(&loader, input->path, (Span){0}, 0);
    if (diagnostics->errors == errors)
        link_program(&loader);
    return diagnostics->errors == errors ? program : NULL;
}

const Source *program_source(const Program *program, int index)
{
    return index < program->files.count ? program->files.items[index]->source : NULL;
}

const char *program_kernel(const Program *program, int index)
{
    const FileSyntax *syntax = &program->files.items[0]->syntax;
    return index < syntax->kernels.count ? syntax->kernels.items[index].name.text : NULL;
}

const Global *program_find(const Program *program, const File *file, const char *name)
{
    if (file == &program->library)
        return name_find(&program->library_names, name);
    const Global *global = name_find(&program->names, name);
    if (global && file->sees[global->file->index])
        return global;
    return *name == '_' ? NULL : name_find(&program->library_names, name);
}
