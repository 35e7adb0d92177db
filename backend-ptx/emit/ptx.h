/* Inline PTX. */
#ifndef TILEC_BACKEND_PTX_EMIT_PTX_H
#define TILEC_BACKEND_PTX_EMIT_PTX_H

#include "backend-ptx/emit/emitter.h"

/* One instruction. In its text, $0 and up are the outputs and then the inputs. */
typedef struct Ptx {
    const char *text;
    Reg guard; /* null to run always */
    Reg *outputs;
    int output_count;
    LLVMTypeRef output_type; /* null when `outputs` also holds values that go in, in the same registers */
    Reg *inputs;
    int input_count;
    bool pure;
    bool early_clobber; /* no output may take the register of an input */
} Ptx;

void emit_ptx(Emitter *e, Ptx ptx);

/* The common cases: no result; one result; one result that depends on the inputs alone. */
void ptx_do(Emitter *e, Reg guard, const char *text, Reg *inputs, int count);
Reg ptx_get(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count);
Reg ptx_pure(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count);

/* Ties the registers through an instruction that names none of them. */
void tie_through(Emitter *e, const char *text, Reg *regs, int count);

/* `{$2, $3, $4}` */
const char *ptx_list(Emitter *e, int first, int count);

#endif
