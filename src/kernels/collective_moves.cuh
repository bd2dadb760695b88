/* How a block of the kernels of collective_args copies and combines one piece. */
#ifndef FERRY_KERNELS_COLLECTIVE_MOVES_CUH
#define FERRY_KERNELS_COLLECTIVE_MOVES_CUH

#include "kernels/collective_sync.cuh"
#include "kernels/strided_kernel.cuh"
#include "kernels/totals.cuh"
#include "kernels/units.cuh"

/* ---- Copies, of which each warp takes a strip at a time ---- */

constexpr unsigned COPY_ROWS = 8;
constexpr unsigned COPY_STRIP_BYTES = COPY_ROWS * COLLECTIVE_ROW_BYTES;

struct PieceCopy {
    uint64_t from, to;
};

DEVICE_FUNCTION void copy_rows(const PieceCopy &copy, uint64_t first, unsigned bytes)
{
    unsigned own = lane() * VECTOR_BYTES;
    uint4 rows[COPY_ROWS] = {};
#pragma unroll
    for (unsigned row = 0; row < COPY_ROWS; row++)
        if (own + row * COLLECTIVE_ROW_BYTES < bytes)
            rows[row] = load_fresh_vector(copy.from + first + own + row * COLLECTIVE_ROW_BYTES);
#pragma unroll
    for (unsigned row = 0; row < COPY_ROWS; row++)
        if (own + row * COLLECTIVE_ROW_BYTES < bytes)
            store_vector(copy.to + first + own + row * COLLECTIVE_ROW_BYTES, rows[row]);
}

DEVICE_FUNCTION void copy_strip(const PieceCopy &copy, uint64_t first, unsigned bytes)
{
    unsigned in_rows = misalignment(copy.from | copy.to) ? 0 : bytes - bytes % VECTOR_BYTES;
    if (in_rows)
        copy_rows(copy, first, in_rows);
#pragma unroll 1
    for (unsigned at = in_rows + lane() * VECTOR_BYTES; at < bytes; at += COLLECTIVE_ROW_BYTES) {
        unsigned unit_bytes = min(bytes - at, VECTOR_BYTES);
        unit_store(copy.to + first + at, unit_bytes, unit_load(copy.from + first + at, unit_bytes));
    }
}

/* `from` and `to` are where the part's byte 0 is, or would be. */
template <typename Word>
DEVICE_FUNCTION void copy_words(const strided &box, uint64_t from, uint64_t to, uint64_t first,
                                unsigned bytes)
{
    uint32_t end = (uint32_t)((first + bytes) / sizeof(Word));
#pragma unroll 1
    for (uint32_t word = (uint32_t)(first / sizeof(Word)) + lane(); word < end;
         word += GRID_STRIDED_ROWS * WARP_LANES)
        move_words<Word, uint32_t, WARP_LANES>(box, from, to, word, end);
}

DEVICE_FUNCTION void copy_strided_strip(const collective_box &box, uint64_t from, uint64_t to,
                                        uint64_t first, unsigned bytes)
{
    with_word(box.word_bytes,
              [&](auto word) { copy_words<decltype(word)>(box.copy, from, to, first, bytes); });
}

/* ---- Combines ---- */

/* Where one piece of each lies, in shared memory. Sources are by rank, and so are the targets,
 * of which those that are 0 are left out. */
struct Operands {
    uint64_t sources[FERRY_MAX_RANKS], targets[FERRY_MAX_RANKS];
};

/* What reduce_part needs to know. */
template <typename E> struct Reduction {
    const collective_args &args;
    const Operands &operands;
    const Headers &headers;

    DEVICE_FUNCTION int op() const
    {
        return args.meeting.op;
    }

    DEVICE_FUNCTION int divisor() const
    {
        return sources();
    }

    DEVICE_FUNCTION int sources() const
    {
        return args.sources;
    }

    DEVICE_FUNCTION uint64_t source(int index) const
    {
        return operands.sources[args.first_source + index];
    }

    DEVICE_FUNCTION typename E::Stored scale(int index) const
    {
        typename E::Stored value;
        memcpy(&value, headers.scales[index], sizeof value);
        return value;
    }

    template <typename Store> DEVICE_FUNCTION void each_target(Store store) const
    {
        unsigned count = args.is_sliced ? args.meeting.size : 1;
        /* Starting with the next rank spreads the writers over the links. */
#pragma unroll 1
        for (unsigned i = 0, rank = args.meeting.rank; i < count; i++) {
            if (operands.targets[rank])
                store(operands.targets[rank]);
            rank = rank + 1 == args.meeting.size ? 0 : rank + 1;
        }
    }
};

/* A lane's aligned vectors in a few rows. */
template <typename E> struct RowsPart {
    static constexpr int SIZE = sizeof(typename E::Stored);
    /* Each element takes a register. */
    static constexpr int ROWS = SIZE < 4 ? SIZE : 4;
    static constexpr int LANES = ROWS * VECTOR_BYTES / SIZE;
    static constexpr int BATCH = ROWS == 4 ? 2 : 4;
    using Fetched = uint4[ROWS];

    uint64_t offset, end;

    DEVICE_FUNCTION void fetch(uint64_t source, Fetched &rows) const
    {
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (offset + row * COLLECTIVE_ROW_BYTES < end)
                rows[row] = load_fresh_vector(source + offset + row * COLLECTIVE_ROW_BYTES);
    }

    DEVICE_FUNCTION void unpack(uint64_t, Fetched &rows, uint32_t (&words)[ROWS * 4]) const
    {
        words_of(rows, words);
    }

    DEVICE_FUNCTION void store(const Reduction<E> &work, const uint32_t (&words)[ROWS * 4]) const
    {
        work.each_target([&](uint64_t target) {
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                if (offset + row * COLLECTIVE_ROW_BYTES < end)
                    store_vector(target + offset + row * COLLECTIVE_ROW_BYTES,
                                 vector_of(words, row));
        });
    }
};

template <typename E> struct UnitPart {
    static constexpr int LANES = VECTOR_BYTES / sizeof(typename E::Stored);
    static constexpr int BATCH = 4;
    using Fetched = uint4[1];

    uint64_t offset;
    unsigned bytes;

    DEVICE_FUNCTION void fetch(uint64_t source, Fetched &fetched) const
    {
        if (unit_is_vector(source + offset, bytes))
            fetched[0] = load_fresh_vector(source + offset);
    }

    /* The long way to load is here, where it is not unrolled. */
    DEVICE_FUNCTION void unpack(uint64_t source, Fetched &fetched, uint32_t (&words)[4]) const
    {
        if (!unit_is_vector(source + offset, bytes))
            fetched[0] = unit_load(source + offset, bytes);
        words_of(fetched, words);
    }

    DEVICE_FUNCTION void store(const Reduction<E> &work, const uint32_t (&words)[4]) const
    {
        work.each_target(
            [&](uint64_t target) { unit_store(target + offset, bytes, vector_of(words, 0)); });
    }
};

template <typename E>
DEVICE_FUNCTION void combine_piece(const Reduction<E> &work, uint64_t bytes, bool is_aligned)
{
    constexpr unsigned STRIP_BYTES = RowsPart<E>::ROWS * COLLECTIVE_ROW_BYTES;
    uint64_t in_rows = is_aligned ? bytes - bytes % VECTOR_BYTES : 0;
#pragma unroll 1
    for (uint64_t at = warp_index() * STRIP_BYTES + lane() * VECTOR_BYTES; at < in_rows;
         at += warp_count() * STRIP_BYTES)
        reduce_part<E>(work, RowsPart<E>{at, in_rows});
#pragma unroll 1
    for (uint64_t at = in_rows + threadIdx.x * VECTOR_BYTES; at < bytes;
         at += blockDim.x * VECTOR_BYTES)
        reduce_part<E>(work, UnitPart<E>{at, (unsigned)min(bytes - at, (uint64_t)VECTOR_BYTES)});
}

#endif
