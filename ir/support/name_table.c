#include "ir/support/name_table.h"

const void **name_entry(Arena *arena, NameTable *table, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        NameTable **link = &table->longer;
        while (*link && (*link)->letter != name[i])
            link = &(*link)->sibling;
        if (!*link) {
            *link = NEW(arena, NameTable);
            (*link)->letter = name[i];
        }
        table = *link;
    }
    return &table->entry;
}

const void *name_find(const NameTable *table, const char *name)
{
    for (; table && *name; name++) {
        table = table->longer;
        while (table && table->letter != *name)
            table = table->sibling;
    }
    return table ? table->entry : NULL;
}

bool is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool is_identifier(const char *name)
{
    if (!name || !*name || (*name >= '0' && *name <= '9'))
        return false;
    while (is_name_character(*name))
        name++;
    return !*name;
}
