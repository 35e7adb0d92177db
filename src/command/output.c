/* A regular file is written beside its place and then renamed into it, after every other output has been written too.
 * A rename would replace a symbolic link, so links are followed first. It would also replace /dev/null, and would
 * detach the file behind /dev/stdout from the shell that opened it, so those are written in place. */
#include "src/command/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

static bool cannot_write(Command *command, const Output *output, const char *why)
{
    if (strcmp(output->path, "-") == 0)
        return command_fail(command, TILEC_BAD_INPUT, "cannot write to standard output: %s", why);
    return command_fail(command, TILEC_BAD_INPUT, "cannot write '%s': %s", output->path, why);
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The path of `name` in the folder that holds `path`. */
static char *sibling(Arena *arena, const char *path, const char *name)
{
    return arena_format(arena, "%.*s%s", (int)(base_name(path) - path), path, name);
}

static bool same_file(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* Follows links, to a file that need not exist yet or to one of the command's descriptors. */
static void follow_links(Arena *arena, Output *output)
{
    char target[PATH_MAX];
    output->file = output->path;
    for (int i = 0; i < MAX_LINKS; i++) {
        ssize_t length = readlink(output->file, target, sizeof target);
        if (length < 0)
            return;
        if (same_file(sibling(arena, output->file, "."), "/proc/self/fd")) {
            output->descriptor = (int)strtol(base_name(output->file), NULL, 10);
            output->file = NULL;
            return;
        }
        const char *next = arena_string(arena, target, (size_t)length);
        output->file = *next == '/' ? next : sibling(arena, output->file, next);
    }
}

static unsigned new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static bool prepare(Command *command, Output *output)
{
    output->descriptor = strcmp(output->path, "-") == 0 ? STDOUT_FILENO : -1;
    if (output->descriptor >= 0)
        return true;
    struct stat status;
    bool exists = stat(output->path, &status) == 0;
    if (!exists && errno != ENOENT)
        return cannot_write(command, output, strerror(errno));
    if (exists && S_ISDIR(status.st_mode))
        return cannot_write(command, output, strerror(EISDIR));

    follow_links(command->arena, output);
    if (exists && !S_ISREG(status.st_mode)) {
        output->file = NULL;
        return true;
    }
    FOR_EACH (input, &command->inputs) {
        if (same_file(*input, output->path))
            return cannot_write(command, output, arena_format(command->arena, "it is the input '%s'", *input));
    }
    output->mode = exists ? status.st_mode & 0777 : new_file_mode();
    if (output->file && ((exists && access(output->file, W_OK) != 0) ||
                         access(sibling(command->arena, output->file, "."), W_OK | X_OK) != 0))
        return cannot_write(command, output, strerror(errno));
    return true;
}

static bool same_place(Arena *arena, const char *a, const char *b)
{
    return a && b && strcmp(base_name(a), base_name(b)) == 0 &&
           same_file(sibling(arena, a, "."), sibling(arena, b, "."));
}

bool outputs_prepare(Command *command, Output *outputs, int count)
{
    for (int i = 0; i < count; i++) {
        if (!prepare(command, &outputs[i]))
            return false;
        for (int j = 0; j < i; j++) {
            if (same_place(command->arena, outputs[i].file, outputs[j].file))
                return cannot_write(command, &outputs[i], "two outputs name that file");
        }
    }
    return true;
}

static bool write_bytes(int descriptor, Bytes bytes)
{
    for (size_t done = 0; done < bytes.length;) {
        ssize_t written = write(descriptor, (const char *)bytes.data + done, bytes.length - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

/* Takes what opening gave, with its errno if that failed. */
static bool write_and_close(Command *command, const Output *output, int descriptor)
{
    if (descriptor < 0)
        return cannot_write(command, output, strerror(errno));
    int fault = write_bytes(descriptor, output->head) && write_bytes(descriptor, output->body) ? 0 : errno;
    if (close(descriptor) != 0 && !fault)
        fault = errno;
    return !fault || cannot_write(command, output, strerror(fault));
}

static bool write_in_place(Command *command, const Output *output)
{
    fflush(stdout);
    return write_and_close(command, output,
                           output->descriptor >= 0 ? dup(output->descriptor) : open(output->path, O_WRONLY));
}

static bool write_temporary(Command *command, Output *output)
{
    char *name = sibling(command->arena, output->file, ".tilec-XXXXXX");
    int descriptor = mkstemp(name);
    if (descriptor >= 0) {
        output->temporary = name;
        fchmod(descriptor, output->mode); /* some file systems have no modes */
    }
    return write_and_close(command, output, descriptor);
}

static bool replace_files(Command *command, Output *outputs, int count)
{
    bool ok = true;
    for (Output *output = outputs; ok && output < outputs + count; output++)
        ok = !output->file || write_temporary(command, output);
    for (Output *output = outputs; output < outputs + count; output++) {
        if (ok && output->temporary && rename(output->temporary, output->file) != 0)
            ok = cannot_write(command, output, strerror(errno));
        if (!ok && output->temporary)
            unlink(output->temporary);
    }
    return ok;
}

bool outputs_write(Command *command, Output *outputs, int count)
{
    for (int i = 0; i < count; i++) {
        if (!outputs[i].file && !write_in_place(command, &outputs[i]))
            return false;
    }
    /* An interrupt waits, so that it leaves no temporary file and no half of the outputs. */
    sigset_t interrupts, before;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGHUP);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    sigprocmask(SIG_BLOCK, &interrupts, &before);
    bool ok = replace_files(command, outputs, count);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ok;
}

static bool names_locked_file(const Output *output)
{
    struct stat locked, named;
    return fstat(output->lock, &locked) == 0 && stat(output->file, &named) == 0 && locked.st_dev == named.st_dev &&
           locked.st_ino == named.st_ino;
}

/* The lock's last holder has usually renamed another file into the place, and then that is the one to lock. */
bool output_lock(Command *command, Output *output)
{
    for (;;) {
        output->created = access(output->file, F_OK) != 0;
        output->lock = open(output->file, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (output->lock < 0)
            return cannot_write(command, output, strerror(errno));
        int fault = flock(output->lock, LOCK_EX) == 0 ? 0 : errno;
        if (!fault && names_locked_file(output))
            return true;
        output_unlock(output);
        if (fault && fault != EINTR)
            return cannot_write(command, output,
                                arena_format(command->arena, "locking it failed: %s", strerror(fault)));
    }
}

void output_unlock(Output *output)
{
    if (output->created && names_locked_file(output) && lseek(output->lock, 0, SEEK_END) == 0)
        unlink(output->file);
    close(output->lock);
}
