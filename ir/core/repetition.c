#include "ir/core/repetition.h"

Op *enclosing_repeat(const Op *op)
{
    int closed = 0;
    for (Op *at = op->prev; at; at = at->prev) {
        if (at->kind == OP_REPEAT && closed-- == 0)
            return at;
        closed += at->kind == OP_AGAIN;
    }
    return NULL;
}

Op *closing_again(const Op *repeat)
{
    int opened = 0;
    for (Op *at = repeat->next; at; at = at->next) {
        if (at->kind == OP_AGAIN && opened-- == 0)
            return at;
        opened += at->kind == OP_REPEAT;
    }
    return NULL;
}
