/* A quick hash for keys of caches. It keeps no secret. */
#ifndef FERRY_BASE_HASH_H
#define FERRY_BASE_HASH_H

#include <stdint.h>

static inline uint64_t hash_add(uint64_t hash, uint64_t bits)
{
    hash = (hash * UINT64_C(0x9e3779b97f4a7c15) ^ bits) * UINT64_C(0xff51afd7ed558ccd);
    return hash ^ hash >> 32;
}

static inline uint64_t hash_add_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = hash_add(hash, (uint8_t)*text);
    return hash;
}

#endif
