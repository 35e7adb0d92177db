/* The words of a description, a line at a time.
 *
 * The first fault is kept, and everything after it yields an empty word, a least value or false. So a rule may read
 * all of its line, and need look at `failed` only before it uses something as an index. */
#ifndef TILEC_RUNTIME_DESCRIPTION_TOKENS_H
#define TILEC_RUNTIME_DESCRIPTION_TOKENS_H

#include "runtime/error.h"

typedef struct Word {
    const char *start;
    int length;
} Word;

typedef struct Tokens {
    const char *at;
    int line;
    char *strings; /* room for what is kept, as long as the text */
    TilecError *error;
    bool failed;
} Tokens;

/* Records a fault on this line. Always false. */
bool tokens_fail(Tokens *tokens, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool tokens_expected(Tokens *tokens, const char *what);

/* Moves just past `opening`, in the first line that starts with it. */
bool tokens_seek_line(Tokens *tokens, const char *opening);

/* Requires the end of this line, and moves to the next comment line that is not blank. */
bool tokens_next_line(Tokens *tokens);

/* The next word or bracket; empty at the end of the line. Commas count as spaces. */
Word tokens_peek(Tokens *tokens);
void tokens_skip(Tokens *tokens, Word word);

bool tokens_accept(Tokens *tokens, const char *word);
void tokens_expect(Tokens *tokens, const char *word);
int64_t tokens_integer(Tokens *tokens, const char *what, int64_t least, int64_t most);
uint64_t tokens_hexadecimal(Tokens *tokens);

/* These two keep a copy. */
const char *tokens_name(Tokens *tokens);
const char *tokens_string(Tokens *tokens);

bool word_is(Word word, const char *text);

#endif
