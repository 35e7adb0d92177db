#include "src/support/ptxas.h"

#include "src/support/file.h"

#include <ctype.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

enum { INSTRUCTION_BYTES = 16, MAX_OUTPUT_BYTES = 1 << 30 };

typedef struct Files {
    char *ptx, *cubin, *log;
} Files;

static bool write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

/* Empty when the file cannot be read. */
static const char *read_file(Arena *arena, const char *path, size_t *length)
{
    char *bytes;
    if (file_read(arena, path, MAX_OUTPUT_BYTES, &bytes, length))
        *length = 0;
    const char *copy = arena_string(arena, bytes, *length);
    free(bytes);
    return copy;
}

/* Returns 0 once the program has ended, or an errno. */
static int spawn(const char *program, const Target *target, const Files *files, int *status)
{
    const char *words[] = {program, "-v", "-arch", target->name, "-o", files->cubin, files->ptx, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, files->log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    int fault = posix_spawnp(&child, program, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!fault && waitpid(child, status, 0) < 0)
        fault = errno == EINTR ? 0 : errno;
    return fault;
}

/* Returns null, or what went wrong. */
static const char *assemble(Arena *arena, const Target *target, const Files *files, Assembly *assembly)
{
    const char *named = getenv("TILEC_PTXAS");
    if (named && !*named)
        return NULL;
    int status = 0, fault = spawn(named ? named : "ptxas", target, files, &status);
    if (fault == ENOENT && !named)
        fault = spawn("/usr/local/cuda/bin/ptxas", target, files, &status);
    if (fault == ENOENT && !named)
        return NULL;
    if (fault)
        return arena_format(arena, "cannot run '%s': %s", named ? named : "ptxas", strerror(fault));

    size_t length;
    assembly->log = read_file(arena, files->log, &length);
    assembly->cubin = read_file(arena, files->cubin, &assembly->cubin_bytes);
    return status ? arena_format(arena, "ptxas failed:\n%s", assembly->log) : NULL;
}

bool ptxas_run(Arena *arena, Diagnostics *diagnostics, const Target *target, const char *ptx, Assembly *assembly)
{
    *assembly = (Assembly){0};
    const char *parent = getenv("TMPDIR");
    char *folder = arena_format(arena, "%s/tilec-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder)) {
        report_error(diagnostics, (Span){0}, "cannot make the folder '%s': %s", folder, strerror(errno));
        return false;
    }
    Files files = {arena_format(arena, "%s/module.ptx", folder), arena_format(arena, "%s/module.cubin", folder),
                   arena_format(arena, "%s/log", folder)};
    const char *fault = write_file(files.ptx, ptx)
                            ? assemble(arena, target, &files, assembly)
                            : arena_format(arena, "cannot write '%s': %s", files.ptx, strerror(errno));
    unlink(files.ptx);
    unlink(files.cubin);
    unlink(files.log);
    rmdir(folder);
    if (fault)
        report_error(diagnostics, (Span){0}, "%s", fault);
    return !fault;
}

bool ptxas_cubin(Diagnostics *diagnostics, const char *ptx, Text *out)
{
    static const char opening[] = "\n// target ", end[] = "\n\n"; /* a blank line follows a description */
    const char *name = strstr(ptx, opening) + strlen(opening);
    const Target *target = target_named(arena_string(out->arena, name, strcspn(name, "\n")));
    Assembly assembly;
    if (!ptxas_run(out->arena, diagnostics, target, ptx, &assembly))
        return false;
    if (!assembly.log) {
        report_error(diagnostics, (Span){0},
                     "a cubin needs NVIDIA's ptxas: put it on the PATH, or name it in TILEC_PTXAS");
        return false;
    }
    text_append(out, assembly.cubin, assembly.cubin_bytes + 1);
    text_append(out, ptx, (size_t)(strstr(ptx, end) - ptx) + 1);
    return true;
}

/* The number before the first `words` in `text`, or -1. */
static long number_before(const char *text, const char *words)
{
    const char *end = text ? strstr(text, words) : NULL, *start = end;
    while (start && start > text && isdigit((unsigned char)start[-1]))
        start--;
    return start == end ? -1 : strtol(start, NULL, 10);
}

static bool read_section(const Assembly *assembly, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section)
{
    if (header->e_shoff > assembly->cubin_bytes || (assembly->cubin_bytes - header->e_shoff) / sizeof *section <= index)
        return false;
    memcpy(section, assembly->cubin + header->e_shoff + index * sizeof *section, sizeof *section);
    return true;
}

/* The size of the cubin's section of this name, or -1. */
static long section_bytes(const Assembly *assembly, const char *name)
{
    Elf64_Ehdr header;
    Elf64_Shdr names, section;
    if (assembly->cubin_bytes < sizeof header)
        return -1;
    memcpy(&header, assembly->cubin, sizeof header);
    if (!read_section(assembly, &header, header.e_shstrndx, &names))
        return -1;
    for (size_t i = 0; i < header.e_shnum && read_section(assembly, &header, i, &section); i++) {
        size_t at = names.sh_offset + section.sh_name;
        if (at < assembly->cubin_bytes && strcmp(assembly->cubin + at, name) == 0)
            return (long)section.sh_size;
    }
    return -1;
}

EntryUsage ptxas_usage(Arena *arena, const Assembly *assembly, const char *symbol)
{
    const char *heading = arena_format(arena, "Function properties for %s\n", symbol);
    const char *properties = assembly->log ? strstr(assembly->log, heading) : NULL;
    long code_bytes = section_bytes(assembly, arena_format(arena, ".text.%s", symbol));
    return (EntryUsage){.registers = number_before(properties, " registers"),
                        .spill_bytes = number_before(properties, " bytes spill stores"),
                        .stack_bytes = number_before(properties, " bytes stack frame"),
                        .instructions = code_bytes < 0 ? -1 : code_bytes / INSTRUCTION_BYTES};
}

int ptxas_remarks(const Assembly *assembly)
{
    static const char *const marks[] = {"warning :", "(C75"};
    int count = 0;
    for (int i = 0; i < LENGTH(marks); i++) {
        for (const char *at = assembly->log; at && (at = strstr(at, marks[i])); at++)
            count++;
    }
    return count;
}
