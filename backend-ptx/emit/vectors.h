/* Elements packed into words, and moved to and from memory that way. */
#ifndef TILEC_BACKEND_PTX_EMIT_VECTORS_H
#define TILEC_BACKEND_PTX_EMIT_VECTORS_H

#include "backend-ptx/emit/ptx.h"

/* Neighbouring elements as one register of their total size, which is at least 16 bits; and back. */
Reg pack(Emitter *e, Elem elem, const Reg *elements, int count);
Reg pack_byte_pair(Emitter *e, Reg low, Reg high); /* at no cost if they are half of a word */
void unpack(Emitter *e, Elem elem, Reg word, Reg *elements, int count);

/* The word that `unpack` took exactly these elements from, if it did. */
Reg unpacked_from(const Reg *elements, int count);

/* A load or store of up to 16 bytes. A load leaves `elements` as they are where its guard is false. */
typedef struct Transfer {
    const char *instruction; /* `ld.shared` */
    Reg guard, address;
    Reg policy; /* for L2, or null */
    Elem elem;
    Reg *elements;
    int count;
} Transfer;

void load_vector(Emitter *e, Transfer transfer);
void store_vector(Emitter *e, Transfer transfer);

/* The L2 policy that the operation's `cache` option asks for, or null. */
Reg cache_policy(Emitter *e, const Op *op);

#endif
