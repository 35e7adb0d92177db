/* The spellings on which the printer and the reader must agree, beyond those in ops.def and attrs.def. */
#ifndef TILEC_IR_TEXT_SPELLING_H
#define TILEC_IR_TEXT_SPELLING_H

#include "ir/core/ir.h"
#include "ir/core/layout.h"

/* The first word of a file, ahead of the version. */
#define TIR_MAGIC "tile-ir"

extern const char *const type_kind_words[];
extern const int type_kind_count;
extern const char *const level_words[LEVEL_COUNT];

/* The word for an entry of `box`, or null for a length. */
const char *box_word(int entry);

/* Whether the operation's `name` is also that of its result. */
bool names_its_result(const Op *op);

/* The inverse of scalar_string. False unless all of `word` spells a value of the type. */
bool scalar_parse(Elem elem, const char *word, uint64_t *bits);

/* Appends `number` by one of printf's conversions, in the C locale whichever the host program has. NaN has no sign. */
void text_float(Text *out, const char *format, double number);

#endif
