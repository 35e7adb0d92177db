/* Line information: the .file and .loc directives by which profilers and sanitisers name a source line. */
#ifndef TILEC_BACKEND_PTX_EMIT_LINE_INFO_H
#define TILEC_BACKEND_PTX_EMIT_LINE_INFO_H

#include "backend-ptx/emit/emitter.h"

/* Until `lines_start` has run, the others do nothing. */
void lines_start(Emitter *e, Span span);
void lines_begin_entry(Emitter *e);
void lines_move_to(Emitter *e, const Op *op);
void lines_end_entry(Emitter *e, Reg function);
void lines_finish(Emitter *e);

#endif
