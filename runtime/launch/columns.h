/* Tells the GPU where the items of a call's lists are.
 *
 * A launch's parameters have a fixed size and a list has not, so this goes in the call's scratch block, by one copy
 * that is queued ahead of the launches. Each column holds one 8-byte word for each item of one list, and one more: the
 * total after the starts, and otherwise 0. Only the columns that the code reads are there. */
#ifndef TILEC_RUNTIME_LAUNCH_COLUMNS_H
#define TILEC_RUNTIME_LAUNCH_COLUMNS_H

#include "runtime/launch/prepare.h"

/* From the start of the first. That of a column past the last is the size of all. */
size_t column_offset(const Call *call, int column);

CuResult columns_upload(const Driver *driver, const Call *call, CuStream stream);

#endif
