/* Works around a fault of ptxas 13.0. When it looks for repeated instructions in a basic block, it can miss that a
 * wgmma has written its accumulators:
 *
 *     x = f(a);  wgmma a;  y = f(a);  use x        uses y
 *
 * That takes the same PTX register before and after. So a value that anything else reads is copied to a register of its
 * own before it becomes an accumulator. ptxas removes the copy again where it can. */
#ifndef TILEC_BACKEND_PTX_PRODUCT_ACCUMULATORS_H
#define TILEC_BACKEND_PTX_PRODUCT_ACCUMULATORS_H

#include "backend-ptx/emit/emitter.h"

/* The instruction through which accumulators that are at rest are tied before their first wgmma. */
#define WGMMA_FENCE "wgmma.fence.sync.aligned;"

/* Comes after LLVM's passes, since only then is it known which registers have turned out to be one. */
void separate_accumulators(Emitter *e);

#endif
