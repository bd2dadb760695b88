#include "reference.h"

#include <math.h>
#include <string.h>

enum family {
    SIGNED,
    UNSIGNED,
    BOOLEAN,
    REAL,
    COMPLEX
};

/* A complex element is two parts; any other is one. */
struct format {
    enum family family;
    int part_bytes, exponent_bits, fraction_bits;
};

static const struct format formats[] = {
    [FERRY_INT8] = {SIGNED, 1, 0, 0},         [FERRY_UINT8] = {UNSIGNED, 1, 0, 0},
    [FERRY_INT16] = {SIGNED, 2, 0, 0},        [FERRY_UINT16] = {UNSIGNED, 2, 0, 0},
    [FERRY_INT32] = {SIGNED, 4, 0, 0},        [FERRY_UINT32] = {UNSIGNED, 4, 0, 0},
    [FERRY_INT64] = {SIGNED, 8, 0, 0},        [FERRY_UINT64] = {UNSIGNED, 8, 0, 0},
    [FERRY_BOOL] = {BOOLEAN, 1, 0, 0},        [FERRY_FLOAT8_E4M3] = {REAL, 1, 4, 3},
    [FERRY_FLOAT8_E5M2] = {REAL, 1, 5, 2},    [FERRY_FLOAT16] = {REAL, 2, 5, 10},
    [FERRY_BFLOAT16] = {REAL, 2, 8, 7},       [FERRY_FLOAT32] = {REAL, 4, 8, 23},
    [FERRY_FLOAT64] = {REAL, 8, 11, 52},      [FERRY_COMPLEX64] = {COMPLEX, 4, 8, 23},
    [FERRY_COMPLEX128] = {COMPLEX, 8, 11, 52}};

struct reduction {
    const struct format *format;
    const void *const *inputs;
    const void *const *scales;
    int ranks, op, divisor;
};

bool reference_is_defined(ferry_type type, int op)
{
    if ((unsigned)type > FERRY_COMPLEX128 || op < 0)
        return false;
    bool arithmetic = op == FERRY_SUM || op == FERRY_PROD || op == FERRY_AVG || op > FERRY_LXOR;
    switch (formats[type].family) {
    case BOOLEAN:
        return !arithmetic;
    case REAL:
        return arithmetic || op == FERRY_MIN || op == FERRY_MAX;
    case COMPLEX:
        return arithmetic;
    default:
        return true;
    }
}

/* ---- Bits, least significant byte first ---- */

static uint64_t bit(int position)
{
    return (uint64_t)1 << position;
}

static uint64_t sign_bit(const struct format *f)
{
    return bit(8 * f->part_bytes - 1);
}

static uint64_t read_part(const struct format *f, const void *buffer, size_t index)
{
    const unsigned char *bytes = (const unsigned char *)buffer + index * f->part_bytes;
    uint64_t bits = 0;
    for (int i = 0; i < f->part_bytes; i++)
        bits |= (uint64_t)bytes[i] << 8 * i;
    return bits;
}

static void write_part(const struct format *f, void *buffer, size_t index, uint64_t bits)
{
    unsigned char *bytes = (unsigned char *)buffer + index * f->part_bytes;
    for (int i = 0; i < f->part_bytes; i++)
        bytes[i] = (unsigned char)(bits >> 8 * i);
}

/* ---- Integers and bools ---- */

/* Cuts `bits` to the type's width, and extends it to 64 bits again. */
static uint64_t wrap(const struct format *f, uint64_t bits)
{
    uint64_t mask = sign_bit(f) | (sign_bit(f) - 1);
    return f->family == SIGNED && (bits & sign_bit(f)) ? bits | ~mask : bits & mask;
}

static uint64_t integer_apply(const struct format *f, int op, uint64_t a, uint64_t b)
{
    bool less = f->family == SIGNED ? (int64_t)a < (int64_t)b : a < b;
    switch (op) {
    case FERRY_PROD:
        return a * b;
    case FERRY_MIN:
        return less ? a : b;
    case FERRY_MAX:
        return less ? b : a;
    case FERRY_BAND:
    case FERRY_LAND:
        return a & b;
    case FERRY_BOR:
    case FERRY_LOR:
        return a | b;
    case FERRY_BXOR:
    case FERRY_LXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static uint64_t integer_reduce(const struct reduction *r, size_t index)
{
    const struct format *f = r->format;
    uint64_t result = 0;
    for (int rank = 0; rank < r->ranks; rank++) {
        uint64_t x = wrap(f, read_part(f, r->inputs[rank], index));
        if (f->family == BOOLEAN || r->op >= FERRY_LAND)
            x = x != 0;
        if (r->scales)
            x *= read_part(f, r->scales[rank], 0);
        result = wrap(f, rank == 0 ? x : integer_apply(f, r->op, result, x));
    }
    if (r->op != FERRY_AVG)
        return result;
    return f->family == SIGNED ? (uint64_t)((int64_t)result / r->divisor) : result / r->divisor;
}

/* ---- Floats ---- */

static bool is_e4m3(const struct format *f)
{
    return f->exponent_bits == 4;
}

static uint64_t top_exponent(const struct format *f)
{
    return (bit(f->exponent_bits) - 1) << f->fraction_bits;
}

static uint64_t largest_finite(const struct format *f)
{
    return is_e4m3(f) ? 0x7e : top_exponent(f) - 1;
}

static int bias(const struct format *f)
{
    return (int)bit(f->exponent_bits - 1) - 1;
}

static double double_of(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The value of a positive code narrower than a double, as if no code were infinite or NaN. */
static double magnitude(const struct format *f, uint64_t code)
{
    int exponent = (int)(code >> f->fraction_bits);
    uint64_t significand = code % bit(f->fraction_bits) + (exponent ? bit(f->fraction_bits) : 0);
    int power = (exponent ? exponent : 1) - bias(f) - f->fraction_bits;
    return (double)significand * double_of((uint64_t)(power + 1023) << 52);
}

static double decode(const struct format *f, uint64_t bits)
{
    if (f->part_bytes == 8)
        return double_of(bits);
    uint64_t code = bits & ~sign_bit(f);
    double value = NAN;
    if (code <= largest_finite(f))
        value = magnitude(f, code);
    else if (code == top_exponent(f))
        value = INFINITY;
    return bits & sign_bit(f) ? -value : value;
}

/* The positive code nearest to `value`, or the one after the largest finite if it overflows. */
static uint64_t nearest_code(const struct format *f, double value)
{
    uint64_t below = 0, above = largest_finite(f) + 1;
    while (above - below > 1) {
        uint64_t middle = (below + above) / 2;
        if (magnitude(f, middle) <= value)
            below = middle;
        else
            above = middle;
    }
    double tie = (magnitude(f, below) + magnitude(f, above)) / 2;
    return value < tie || (value == tie && below % 2 == 0) ? below : above;
}

static uint64_t encode(const struct format *f, double value)
{
    if (isnan(value))
        return is_e4m3(f) ? 0x7f : top_exponent(f) | bit(f->fraction_bits - 1);
    if (f->part_bytes == 8) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (f->part_bytes == 4) {
        float single = (float)value;
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    uint64_t code = nearest_code(f, signbit(value) ? -value : value);
    bool saturates = f->part_bytes == 1 && (is_e4m3(f) || !isinf(value));
    if (saturates && code > largest_finite(f))
        code = largest_finite(f);
    return code | (signbit(value) ? sign_bit(f) : 0);
}

/* Rounds to the accumulator's type. A double is wide enough that one operation on floats, rounded
 * twice, gives what float arithmetic would. The store keeps a compiler from fusing operations. */
static double rounded(const struct format *f, double value)
{
    volatile double stored = f->part_bytes == 8 ? value : (float)value;
    return stored;
}

/* Real types leave `imaginary` at 0. */
struct number {
    double real, imaginary;
};

static struct number read_number(const struct format *f, const void *buffer, size_t index)
{
    if (f->family == REAL)
        return (struct number){decode(f, read_part(f, buffer, index)), 0};
    return (struct number){decode(f, read_part(f, buffer, 2 * index)),
                           decode(f, read_part(f, buffer, 2 * index + 1))};
}

static struct number multiply(const struct format *f, struct number a, struct number b)
{
    if (f->family == REAL)
        return (struct number){rounded(f, a.real * b.real), 0};
    return (struct number){
        rounded(f, rounded(f, a.real * b.real) - rounded(f, a.imaginary * b.imaginary)),
        rounded(f, rounded(f, a.real * b.imaginary) + rounded(f, a.imaginary * b.real))};
}

static struct number float_apply(const struct format *f, int op, struct number a, struct number b)
{
    if (op == FERRY_PROD)
        return multiply(f, a, b);
    if (op != FERRY_MIN && op != FERRY_MAX)
        return (struct number){rounded(f, a.real + b.real), rounded(f, a.imaginary + b.imaginary)};
    if (isnan(a.real) || isnan(b.real))
        return (struct number){NAN, 0};
    bool less = a.real < b.real || (a.real == b.real && signbit(a.real));
    return less == (op == FERRY_MIN) ? a : b;
}

static struct number float_reduce(const struct reduction *r, size_t index)
{
    const struct format *f = r->format;
    struct number result = {0, 0};
    for (int rank = 0; rank < r->ranks; rank++) {
        struct number x = read_number(f, r->inputs[rank], index);
        if (r->scales)
            x = multiply(f, read_number(f, r->scales[rank], 0), x);
        result = rank == 0 ? x : float_apply(f, r->op, result, x);
    }
    if (r->op != FERRY_AVG)
        return result;
    return (struct number){rounded(f, result.real / r->divisor),
                           rounded(f, result.imaginary / r->divisor)};
}

void reference_reduce(void *out, const void *const *inputs, int ranks, size_t count,
                      ferry_type type, int op, const void *const *scales)
{
    reference_reduce_part(out, inputs, ranks, count, type, op, scales, ranks);
}

void reference_reduce_part(void *out, const void *const *inputs, int ranks, size_t count,
                           ferry_type type, int op, const void *const *scales, int all_ranks)
{
    const struct format *f = &formats[type];
    struct reduction r = {f, inputs, scales, ranks, scales ? FERRY_SUM : op, all_ranks};
    for (size_t i = 0; i < count; i++) {
        if (f->family == COMPLEX) {
            struct number result = float_reduce(&r, i);
            write_part(f, out, 2 * i, encode(f, result.real));
            write_part(f, out, 2 * i + 1, encode(f, result.imaginary));
        } else if (f->family == REAL) {
            write_part(f, out, i, encode(f, float_reduce(&r, i).real));
        } else {
            write_part(f, out, i, integer_reduce(&r, i));
        }
    }
}

/* ---- Inputs ---- */

static uint64_t next_random(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

static uint64_t random_integer(const struct format *f, uint64_t choice, uint64_t bits)
{
    if (f->family == BOOLEAN)
        return choice % 4 == 0 ? bits : bits % 2;
    const uint64_t special[] = {0, 1, UINT64_MAX, sign_bit(f), sign_bit(f) - 1};
    if (choice % 32 < sizeof special / sizeof *special)
        return special[choice % 32];
    return choice % 2 ? bits : bits % 41 - 20;
}

static uint64_t random_float(const struct format *f, uint64_t choice, uint64_t bits)
{
    uint64_t sign = bits & sign_bit(f), fraction = bits % bit(f->fraction_bits);
    uint64_t nan = is_e4m3(f) ? 0x7f : top_exponent(f) | (fraction ? fraction : 1);
    const uint64_t special[] = {nan, top_exponent(f), 0, 0, fraction, 1, largest_finite(f), bits};
    if (choice % 128 < sizeof special / sizeof *special)
        return sign | special[choice % 128];
    /* From 1/8 to 8, so that the order of a sum shows in its last bits. */
    uint64_t exponent = bias(f) - 3 + choice / 128 % 6;
    return sign | exponent << f->fraction_bits | fraction;
}

void reference_fill(void *buffer, size_t count, ferry_type type, uint64_t seed)
{
    const struct format *f = &formats[type];
    uint64_t state = next_random(&seed);
    size_t parts = f->family == COMPLEX ? 2 * count : count;
    for (size_t i = 0; i < parts; i++) {
        uint64_t choice = next_random(&state), bits = next_random(&state);
        write_part(f, buffer, i,
                   f->exponent_bits ? random_float(f, choice, bits)
                                    : random_integer(f, choice, bits));
    }
}
