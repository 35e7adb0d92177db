/* For a list of tensors, each argument of an entry point is the address of a column that the launcher has put in the
 * GPU's memory. It has a word for each item, and one more, which stands for every item that is out of range. */
#ifndef TILEC_BACKEND_PTX_MEMORY_ITEMS_H
#define TILEC_BACKEND_PTX_MEMORY_ITEMS_H

#include "backend-ptx/emit/emitter.h"

/* The item's address, stride or start, as `column` says. */
Reg load_item_word(Emitter *e, EntryArgument column, Reg item);

void lower_item(Emitter *e, const Op *op);

#endif
