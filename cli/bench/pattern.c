#include "pattern.h"

#include <stdint.h>
#include <string.h>

#include "team.h"

const struct pattern_type pattern_types[] = {
    {"int8", FERRY_INT8, 1, 1, 0, 127},
    {"uint8", FERRY_UINT8, 1, 1, 0, 127},
    {"int16", FERRY_INT16, 2, 1, 0, 500},
    {"uint16", FERRY_UINT16, 2, 1, 0, 1000},
    {"int32", FERRY_INT32, 4, 1, 0, 250000},
    {"uint32", FERRY_UINT32, 4, 1, 0, 250000},
    {"int64", FERRY_INT64, 8, 1, 0, 250000},
    {"uint64", FERRY_UINT64, 8, 1, 0, 250000},
    {"float8-e4m3", FERRY_FLOAT8_E4M3, 1, 1, 3, 7},
    {"float8-e5m2", FERRY_FLOAT8_E5M2, 1, 1, 2, 8},
    {"float16", FERRY_FLOAT16, 2, 1, 10, 1000},
    {"bfloat16", FERRY_BFLOAT16, 2, 1, 7, 256},
    {"float32", FERRY_FLOAT32, 4, 1, 23, 250000},
    {"float64", FERRY_FLOAT64, 8, 1, 52, 250000},
    {"complex64", FERRY_COMPLEX64, 8, 2, 23, 250000},
    {"complex128", FERRY_COMPLEX128, 16, 2, 52, 250000},
    {.name = NULL},
};

/* A peer rounds a 16-bit sum at each rank, so its partial sums must be exact. */
static uint32_t largest_input(const struct pattern_type *type)
{
    uint32_t exact = type->bytes == 2 && type->mantissa_bits
                         ? (2U << type->mantissa_bits) / (uint32_t)team.size
                         : 0;
    return exact > 1 && exact < type->largest ? exact : type->largest;
}

static uint64_t input(const struct pattern_type *type, int rank, size_t scalar)
{
    uint64_t mixed = (scalar * FERRY_MAX_RANKS + (uint64_t)rank + 1) * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 29)) * 0x9e3779b97f4a7c15U;
    return 1 + (uint32_t)(mixed >> 32) % largest_input(type);
}

static uint64_t sum_of_inputs(const struct pattern_type *type, size_t scalar)
{
    uint64_t sum = 0;
    for (int rank = 0; rank < team.size; rank++)
        sum += input(type, rank, scalar);
    return sum;
}

/* A positive integer as a float of `width` bits, rounded to nearest even. */
static uint64_t float_bits(uint64_t value, int width, int mantissa_bits)
{
    int exponent = 63 - __builtin_clzll(value);
    int dropped = exponent - mantissa_bits;
    uint64_t significand =
        dropped <= 0
            ? value << -dropped
            : (value + ((uint64_t)1 << (dropped - 1)) - 1 + ((value >> dropped) & 1)) >> dropped;
    uint64_t bias = ((uint64_t)1 << (width - mantissa_bits - 2)) - 1;
    /* The significand's leading one, and any carry from rounding, add to the exponent. */
    return ((bias + (uint64_t)exponent - 1) << mantissa_bits) + significand;
}

void pattern_write(const struct pattern_type *type, int rank, size_t first, size_t count, char *to)
{
    size_t scalars = (size_t)type->scalars;
    size_t width = type->bytes / scalars;
    size_t fresh = count < PATTERN_PERIOD ? count : PATTERN_PERIOD;
    for (size_t i = 0; i < fresh * scalars; i++) {
        size_t scalar = (first * scalars + i) % (PATTERN_PERIOD * scalars);
        uint64_t bits =
            rank == PATTERN_SUM ? sum_of_inputs(type, scalar) : input(type, rank, scalar);
        if (type->mantissa_bits)
            bits = float_bits(bits, (int)width * 8, type->mantissa_bits);
        memcpy(to + i * width, &bits, width); /* the low bytes: little-endian only */
    }
    for (size_t done = fresh; done < count; done += fresh)
        memcpy(to + done * type->bytes, to,
               (count - done < fresh ? count - done : fresh) * type->bytes);
}
