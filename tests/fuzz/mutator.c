/* Changing bytes seldom gets text past its parser. So half the time this replaces one word with another from the same
 * input that follows the same mark, which tends to keep the syntax and break the meaning. */
#include "tests/fuzz/harness.h"

#include <ctype.h>
#include <string.h>

enum { TRIES = 16 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

typedef struct Word {
    size_t start, length;
    uint8_t mark; /* the last character before it that is no space */
} Word;

static bool is_in_word(uint8_t c)
{
    return isalnum(c) || c == '_';
}

static Word random_word(const uint8_t *data, size_t size, unsigned *seed)
{
    Word word = {.start = (size_t)rand_r(seed) % size};
    while (word.start > 0 && is_in_word(data[word.start - 1]))
        word.start--;
    while (word.start < size && !is_in_word(data[word.start]))
        word.start++;
    while (word.start + word.length < size && is_in_word(data[word.start + word.length]))
        word.length++;
    for (size_t at = word.start; at > 0 && (!word.mark || word.mark == ' '); at--)
        word.mark = data[at - 1];
    return word;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (size == 0 || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(data, size, max_size);
    Word old = random_word(data, size, &seed);
    Word new = random_word(data, size, &seed);
    for (int i = 0; i < TRIES && new.mark != old.mark; i++)
        new = random_word(data, size, &seed);

    uint8_t letters[64];
    if (new.length > sizeof letters || size - old.length + new.length > max_size)
        return size;
    memcpy(letters, data + new.start, new.length);
    memmove(data + old.start + new.length, data + old.start + old.length, size - old.start - old.length);
    memcpy(data + old.start, letters, new.length);
    return size - old.length + new.length;
}
