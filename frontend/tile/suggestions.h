/* What to say to someone who writes as in Python, Triton, C or Rust. It is appended to an error, and never
 * causes one. */
#ifndef TILEC_FRONTEND_TILE_SUGGESTIONS_H
#define TILEC_FRONTEND_TILE_SUGGESTIONS_H

#include "ir/support/diagnostics.h"

/* Each gives "", or advice that begins with "; ". */
const char *advice_on_name(const char *name);

/* For a syntax error between these two tokens. */
const char *advice_on_syntax(Span previous, Span found);

#endif
