/* The checksum on the line after a description's `end`. The compiler and the reader both use this. */
#ifndef TILEC_RUNTIME_DESCRIPTION_CHECKSUM_H
#define TILEC_RUNTIME_DESCRIPTION_CHECKSUM_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define CHECKSUM_OPENING "// checksum " /* and the number, in hexadecimal */

/* The 32-bit FNV-1a hash of the words from `start` up to `end`, with one space before each. So it depends on neither
 * indentation nor line ends. */
static inline uint32_t description_checksum(const char *start, const char *end)
{
    static const uint32_t basis = 0x811c9dc5, prime = 0x01000193;
    uint32_t hash = basis;
    bool in_word = false;
    for (const char *at = start; at < end; at++) {
        bool separates = strchr(" \t\r\n,/", *at) != NULL;
        if (!separates && !in_word)
            hash = (hash ^ ' ') * prime;
        if (!separates)
            hash = (hash ^ (unsigned char)*at) * prime;
        in_word = !separates;
    }
    return hash;
}

#endif
