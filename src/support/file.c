#include "src/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_CAPACITY = 1 << 16 };

/* Returns 0 or an errno. The buffer always has room for one more byte than was read. */
static int read_all(int file, size_t limit, char **bytes, size_t *length)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return errno;
    if ((size_t)status.st_size > limit)
        return EFBIG;
    for (size_t capacity = 0;;) {
        if (*length == capacity) {
            capacity = capacity ? 2 * capacity : (size_t)status.st_size + FIRST_CAPACITY;
            char *larger = realloc(*bytes, capacity);
            if (!larger)
                return ENOMEM;
            *bytes = larger;
        }
        ssize_t got = read(file, *bytes + *length, capacity - *length);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return errno;
        *length += got < 0 ? 0 : (size_t)got;
        if (*length > limit)
            return EFBIG;
    }
}

const char *file_read(Arena *arena, const char *path, size_t limit, char **bytes, size_t *length)
{
    *bytes = NULL;
    *length = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return strerror(errno);
    int fault = read_all(file, limit, bytes, length);
    close(file);
    if (!fault) {
        (*bytes)[*length] = '\0';
        return NULL;
    }
    free(*bytes);
    *bytes = NULL;
    return fault == EFBIG ? arena_format(arena, "it is larger than the limit of %zu MiB", limit >> 20)
                          : strerror(fault);
}

const Source *file_source(Arena *arena, const char *path, const char *text, size_t length)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skipped = length >= 3 && memcmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    Source *source = NEW(arena, Source);
    *source = (Source){arena_string(arena, path, strlen(path)), arena_string(arena, text + skipped, length - skipped),
                       length - skipped};
    return source;
}

bool has_suffix(const char *path, const char *suffix)
{
    return strlen(path) >= strlen(suffix) && strcasecmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}

bool is_bytecode(const char *path)
{
    return has_suffix(path, ".tilebc") || has_suffix(path, ".tileirbc");
}

bool is_compiled(const char *path)
{
    return has_suffix(path, ".ptx") || has_suffix(path, ".cubin");
}
