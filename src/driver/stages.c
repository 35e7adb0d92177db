#include "src/driver/stages.h"

#include <string.h>

int stage_index(const char *stage)
{
    for (int i = 0; stage && pass_name(i); i++) {
        if (strcmp(pass_name(i), stage) == 0)
            return i;
    }
    return -1;
}

const char *stage_check(Arena *arena, const char *user, const char *name)
{
    if (stage_index(name) >= 0)
        return NULL;
    return arena_format(arena, "%s takes the name of a pass (%s), not '%s'", user, stages_between(arena, NULL, NULL),
                        name);
}

Strings stage_list(Arena *arena, const char *names)
{
    Strings list = {0};
    while (names) {
        size_t length = strcspn(names, ",");
        PUSH(arena, &list, arena_string(arena, names, length));
        names = names[length] ? names + length + 1 : NULL;
    }
    return list;
}

const char *stages_between(Arena *arena, const char *from, const char *to)
{
    Text names = {.arena = arena};
    for (int i = stage_index(from) + 1; pass_name(i) && (!to || i <= stage_index(to)); i++)
        text_format(&names, "%s%s", names.length ? "," : "", pass_name(i));
    return text_string(&names);
}
