/* How one thread reduces a few elements of many sources, in rank order. */
#ifndef FERRY_KERNELS_TOTALS_CUH
#define FERRY_KERNELS_TOTALS_CUH

#include "kernels/element.h"
#include "kernels/instructions.cuh"

/* The functions of element.h, by type. */
template <ferry_type Type> struct Element;
#define DEFINE_ELEMENT(constant, name, StoredType, wide, operators)                                \
    template <> struct Element<constant> {                                                         \
        using Stored = StoredType;                                                                 \
        using Wide = wide##_value;                                                                 \
        static constexpr unsigned OPERATORS = operators;                                           \
        static DEVICE_FUNCTION Wide prepare(int op, Stored x, Stored scale)                        \
        {                                                                                          \
            return wide##_prepare(op, name##_widen(x), name##_widen(scale));                       \
        }                                                                                          \
        static DEVICE_FUNCTION Wide step(int op, Wide a, Wide b)                                   \
        {                                                                                          \
            return wide##_step(op, a, b);                                                          \
        }                                                                                          \
        static DEVICE_FUNCTION Wide finish(int op, Wide x, int sources)                            \
        {                                                                                          \
            return wide##_finish(op, x, sources);                                                  \
        }                                                                                          \
        static DEVICE_FUNCTION Stored narrow(Wide x)                                               \
        {                                                                                          \
            return name##_narrow(x);                                                               \
        }                                                                                          \
    };
ELEMENT_TYPES(DEFINE_ELEMENT)

/* A copy is the sum of one source. */
struct Copied : Element<FERRY_UINT32> {
    static constexpr unsigned OPERATORS = 1 << FERRY_SUM;
};

template <typename E> constexpr bool IS_COPY = false;
template <> constexpr inline bool IS_COPY<Copied> = true;

/* The running results of one thread's elements, which come and go packed in `Words`. The operator
 * is chosen here, for many elements at once, so that all operators share one copy of the loads and
 * stores. */
template <typename E, int Lanes> struct Totals {
    using Stored = typename E::Stored;
    static constexpr int SIZE = sizeof(Stored);
    using Words = uint32_t[(Lanes * SIZE + 3) / 4];

    typename E::Wide values[Lanes];

    static DEVICE_FUNCTION Stored unpack(const Words &words, int index)
    {
        Stored x;
        if constexpr (SIZE < 4)
            x = (Stored)(words[index * SIZE / 4] >> (index * SIZE % 4 * 8));
        else
            memcpy(&x, &words[index * SIZE / 4], SIZE);
        return x;
    }

    static DEVICE_FUNCTION void pack(Stored x, int index, Words &words)
    {
        if constexpr (SIZE < 4) {
            int shift = index * SIZE % 4 * 8;
            uint32_t bits = ((uint32_t)x & ((1U << SIZE * 8) - 1)) << shift;
            words[index * SIZE / 4] = shift ? words[index * SIZE / 4] | bits : bits;
        } else {
            memcpy(&words[index * SIZE / 4], &x, SIZE);
        }
    }

    template <int Op = FERRY_SUM>
    DEVICE_FUNCTION void add(int op, bool is_first, const Words &words, const Stored &scale)
    {
        /* Until it is finished, an average is a sum. */
        if constexpr ((E::OPERATORS >> Op & 1) && Op != FERRY_AVG) {
            if (op == Op || (Op == FERRY_SUM && op == FERRY_AVG)) {
#pragma unroll
                for (int i = 0; i < Lanes; i++) {
                    typename E::Wide x = E::prepare(Op, unpack(words, i), scale);
                    values[i] = is_first ? x : E::step(Op, values[i], x);
                }
                return;
            }
        }
        if constexpr (Op < COMBINE_SCALED_SUM)
            add<Op + 1>(op, is_first, words, scale);
    }

    DEVICE_FUNCTION void finish(int op, int divisor, Words &words)
    {
        if ((E::OPERATORS >> FERRY_AVG & 1) && op == FERRY_AVG) {
#pragma unroll
            for (int i = 0; i < Lanes; i++)
                values[i] = E::finish(FERRY_AVG, values[i], divisor);
        }
#pragma unroll
        for (int i = 0; i < Lanes; i++)
            pack(E::narrow(values[i]), i, words);
    }
};

/* Not memcpy: in a chain of those, nvcc 13.0 loses all but the first 16 bytes of some. */
template <typename T, int Count> DEVICE_FUNCTION void assign(T (&to)[Count], const T (&from)[Count])
{
#pragma unroll
    for (int i = 0; i < Count; i++)
        to[i] = from[i];
}

template <int Rows>
DEVICE_FUNCTION void words_of(const uint4 (&rows)[Rows], uint32_t (&words)[Rows * 4])
{
#pragma unroll
    for (int row = 0; row < Rows; row++) {
        words[4 * row] = rows[row].x;
        words[4 * row + 1] = rows[row].y;
        words[4 * row + 2] = rows[row].z;
        words[4 * row + 3] = rows[row].w;
    }
}

DEVICE_FUNCTION uint4 vector_of(const uint32_t *words, int row)
{
    return make_uint4(words[4 * row], words[4 * row + 1], words[4 * row + 2], words[4 * row + 3]);
}

/* `part` fetches, unpacks and stores one thread's elements. Its BATCH is how many sources' loads
 * are in flight together. */
template <typename E, typename Work, typename Part>
DEVICE_FUNCTION void reduce_part(const Work &work, Part part)
{
    Totals<E, Part::LANES> totals = {};
    typename Totals<E, Part::LANES>::Words words;
    int sources = work.sources();
#pragma unroll 1
    for (int first = 0; first < sources; first += Part::BATCH) {
        typename Part::Fetched batch[Part::BATCH] = {};
#pragma unroll
        for (int i = 0; i < Part::BATCH; i++)
            if (first + i < sources)
                part.fetch(work.source(first + i), batch[i]);
                /* Moving the batch down keeps it in registers with one copy of the arithmetic. */
#pragma unroll 1
        for (int source = first; source < min(first + Part::BATCH, sources); source++) {
            part.unpack(work.source(source), batch[0], words);
            totals.add(work.op(), source == 0, words, work.scale(source));
#pragma unroll
            for (int i = 1; i < Part::BATCH; i++)
                assign(batch[i - 1], batch[i]);
        }
    }
    totals.finish(work.op(), work.divisor(), words);
    part.store(work, words);
}

#endif
