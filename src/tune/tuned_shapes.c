/* From the command's words to the shapes that are tuned: each is the words of one `tilec run`. */
#include "src/tune/tuner.h"

#include <string.h>

/* Adds a shape for each combination of the numbers in words such as M=1,16,128. */
static void expand(Arena *arena, Strings words, int from, Shapes *shapes)
{
    for (int i = from; i < words.count; i++) {
        const char *word = words.items[i], *list = strchr(word, '=');
        if (!list || !strchr(list, ',') || list[1 + strspn(list + 1, "0123456789,")])
            continue;
        for (const char *at = list; *at && shapes->count <= MOST_SHAPES; at += 1 + strcspn(at + 1, ",")) {
            Strings one = {arena_copy(arena, (const void *)words.items, (size_t)words.count * sizeof word), words.count,
                           words.count};
            one.items[i] =
                arena_format(arena, "%.*s=%.*s", (int)(list - word), word, (int)strcspn(at + 1, ","), at + 1);
            expand(arena, one, i + 1, shapes);
        }
        return;
    }
    PUSH(arena, shapes, words);
}

/* Commas and spaces part the words of a --shape, but a number after a comma belongs to the word before. */
static void split_shape(Arena *arena, const char *text, Strings *words)
{
    while (*(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ", ");
        while (text[length] == ',' && text[length + 1] >= '0' && text[length + 1] <= '9')
            length += 1 + strcspn(text + length + 1, ", ");
        PUSH(arena, words, arena_string(arena, text, length));
        text += length;
    }
}

Shapes list_shapes(const Command *command)
{
    const Options *options = &command->options;
    Shapes shapes = {0};
    for (int shape = 0; shape == 0 || shape < options->shapes.count; shape++) {
        Strings words = {0};
        for (int i = 1; i < options->operands.count; i++)
            PUSH(command->arena, &words, options->operands.items[i]);
        if (options->shapes.count)
            split_shape(command->arena, options->shapes.items[shape], &words);
        expand(command->arena, words, 0, &shapes);
    }
    return shapes;
}
