#include "src/support/json.h"

#include <utf8proc.h>

json_t *json_of_bytes(Arena *scratch, const char *bytes)
{
    Text text = {.arena = scratch};
    while (*bytes) {
        utf8proc_int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)bytes, -1, &code);
        if (length > 0)
            text_append(&text, bytes, (size_t)length);
        else
            text_put(&text, "\xef\xbf\xbd");
        bytes += length > 0 ? length : 1;
    }
    return json_string(text_string(&text));
}

static int append(const char *bytes, size_t length, void *out)
{
    text_append(out, bytes, length);
    return 0;
}

void json_put(Text *out, const json_t *value, size_t flags)
{
    json_dump_callback(value, append, out, flags | JSON_ENCODE_ANY);
}
