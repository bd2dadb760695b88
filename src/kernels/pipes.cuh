/* How warps run the strands of pipe_args.h. Nothing here waits for long. */
#ifndef FERRY_KERNELS_PIPES_CUH
#define FERRY_KERNELS_PIPES_CUH

#include "kernels/pipe_args.h"
#include "kernels/spinning.cuh"
#include "kernels/units.cuh"
#include "kernels/warp_copy.cuh"

struct Progress {
    bool has_moved, is_pending;

    DEVICE_FUNCTION void operator|=(Progress other)
    {
        has_moved |= other.has_moved;
        is_pending |= other.is_pending;
    }
};

DEVICE_FUNCTION uint64_t *position_of(const pipe_end &end)
{
    return reach((pipe_state *)end.state)->positions[end.peer][end.role];
}

/* All lanes of a warp hold the same. A ring has no fewer slots than strands that use it, so a slot
 * is always the same strand's, and one bit tells its laps apart. */
struct Strand {
    static constexpr unsigned MOST_CHUNKS_A_VISIT = 64;
    static constexpr unsigned NUMBER_BITS = 30;
    static constexpr uint32_t NO_CHUNK = UINT32_MAX;

    const pipe_end &end;
    unsigned polls; /* that may yet be in vain */
    unsigned moves = 0;
    pipe_cursor at = {};

    template <int Ring> DEVICE_FUNCTION unsigned stride() const
    {
        return 1U << min(end.strand_bits, end.slot_bits[Ring]);
    }

    template <int Ring> DEVICE_FUNCTION uint32_t chunk() const
    {
        return at.first[Ring] + at.next[Ring];
    }

    template <int Ring> DEVICE_FUNCTION unsigned slot() const
    {
        return chunk<Ring>() & ((1U << end.slot_bits[Ring]) - 1);
    }

    /* Never 0, which is what a slot holds at first. */
    template <int Ring> DEVICE_FUNCTION uint32_t flag(const pipe_message &message) const
    {
        uint32_t lap = chunk<Ring>() >> end.slot_bits[Ring];
        return (lap | 2) << NUMBER_BITS | message.number % (1U << NUMBER_BITS);
    }

    template <int Ring> DEVICE_FUNCTION uint64_t freed() const
    {
        unsigned first = Ring == PIPE_CELLS ? 1U << end.slot_bits[PIPE_PACKETS] : 0;
        return end.freed + ((first + slot<Ring>()) << end.flag_bits);
    }

    template <int Ring> DEVICE_FUNCTION void start(unsigned index)
    {
        if (end.role != PIPE_COPIES)
            at.first[Ring] = (uint32_t) * (volatile uint64_t *)&position_of(end)[Ring];
        at.next[Ring] =
            index < stride<Ring>() ? (index - at.first[Ring]) & (stride<Ring>() - 1) : NO_CHUNK;
    }

    template <int Ring> DEVICE_FUNCTION uint64_t index_in(const pipe_message &message) const
    {
        return at.next[Ring] -
               (message.ends[Ring] - (uint32_t)pipe_chunks(&message, end.role, Ring));
    }

    template <int Ring> DEVICE_FUNCTION bool has_room() const
    {
        uint32_t count = (uint32_t)load_fresh(*reach((const uint64_t *)freed<Ring>()));
        return !warp_any(chunk<Ring>() - count >= 1U << end.slot_bits[Ring]);
    }

    /* Ranks that replay different graphs put another message in the awaited lap. */
    DEVICE_FUNCTION void note_stray(uint32_t seen, uint32_t wanted) const
    {
        if (lane() == 0 && seen != wanted && (seen ^ wanted) >> NUMBER_BITS == 0)
            store_fresh(end.report + offsetof(channel_end, has_strayed), 1);
    }

    /* What the lanes have loaded from the slot is in their registers by now. */
    template <int Ring> DEVICE_FUNCTION void free_slot() const
    {
        warp_sync();
        if (lane() == 0)
            store_fresh(freed<Ring>(), chunk<Ring>() + 1);
    }

    /* The whole slot is written, so that no flag of an older lap stays. */
    DEVICE_FUNCTION bool move_packets(const pipe_message &message) const
    {
        uint64_t offset =
            (index_in<PIPE_PACKETS>(message) << PIPE_PACKET_BITS) + lane() * VECTOR_BYTES;
        bool has_data = !message.cells && offset < message.bytes;
        unsigned bytes =
            has_data ? (unsigned)min(message.bytes - offset, (uint64_t)VECTOR_BYTES) : 0;
        uint64_t place =
            end.packets + slot<PIPE_PACKETS>() * PIPE_PACKET_SLOT_BYTES + lane() * VECTOR_BYTES;
        uint32_t wanted = flag<PIPE_PACKETS>(message);
        if (end.role == PIPE_SENDS) {
            uint4 unit = unit_load(message.buffer + offset, bytes);
            if (!has_room<PIPE_PACKETS>())
                return false;
            packets_store(place, unit, wanted);
            return true;
        }
        uint4 packets[2];
        packets_fetch(place, packets);
        if (warp_any(!packets_have_come(packets, wanted))) {
            note_stray(packets[0].y, wanted);
            return false;
        }
        free_slot<PIPE_PACKETS>();
        unit_store(message.buffer + offset, bytes, packets_data(packets));
        return true;
    }

    DEVICE_FUNCTION bool move_cell(const pipe_message &message) const
    {
        uint64_t offset = index_in<PIPE_CELLS>(message) << message.chunk_bits;
        uint64_t cell = message.cells + ((uint64_t)slot<PIPE_CELLS>() << message.cell_bits);
        uint64_t filled = end.filled + (slot<PIPE_CELLS>() << end.flag_bits);
        Copy copy = {message.buffer + offset,
                     end.role == PIPE_COPIES ? message.cells + offset : cell,
                     min(message.bytes - offset, (uint64_t)1 << message.chunk_bits)};
        if (end.role == PIPE_SENDS && !has_room<PIPE_CELLS>())
            return false;
        if (end.role == PIPE_RECEIVES) {
            if (warp_any(flag_load(filled) != flag<PIPE_CELLS>(message)))
                return false;
            copy.to = copy.from;
            copy.from = cell;
        }
#pragma unroll 1
        for (unsigned strip = 0, strips = (unsigned)copy_strips(copy); strip < strips; strip++)
            copy_strip(copy, strip);
        if (end.role == PIPE_RECEIVES) {
            free_slot<PIPE_CELLS>();
        } else if (end.role == PIPE_SENDS) {
            warp_sync();
            if (lane() == 0)
                flag_store(filled, flag<PIPE_CELLS>(message));
        }
        return true;
    }

    /* True when it is through its chunks of the message in that ring. */
    template <int Ring> DEVICE_FUNCTION bool move_part(const pipe_message &message)
    {
#pragma unroll 1
        while (at.next[Ring] < message.ends[Ring]) {
            if (!polls || moves == MOST_CHUNKS_A_VISIT)
                return false;
            if (Ring == PIPE_PACKETS ? move_packets(message) : move_cell(message)) {
                at.next[Ring] += stride<Ring>();
                moves++;
            } else {
                polls--;
            }
        }
        return true;
    }

    DEVICE_FUNCTION bool is_past(const uint32_t (&ends)[PIPE_RINGS]) const
    {
        return at.next[PIPE_PACKETS] >= ends[PIPE_PACKETS] &&
               at.next[PIPE_CELLS] >= ends[PIPE_CELLS];
    }

    /* Most messages of a long group have no chunk for this strand. */
    DEVICE_FUNCTION void find_message(const pipe_message *messages)
    {
#pragma unroll 1
        for (unsigned last = end.messages - 1, tried = at.message; at.message < last;
             tried = (at.message + last) / 2) {
            if (is_past(messages[tried].ends))
                at.message = tried + 1;
            else
                last = tried;
        }
    }

    DEVICE_FUNCTION Progress run(const pipe_message *messages)
    {
        messages += end.first_message;
#pragma unroll 1
        while (!is_past(end.chunks)) {
            find_message(messages);
            if (!move_part<PIPE_PACKETS>(messages[at.message]) ||
                !move_part<PIPE_CELLS>(messages[at.message]))
                break;
        }
        collective_state *state = &reach((pipe_state *)end.state)->collectives;
        if (!polls && warp_any(lane() == 0 && is_released(state, end.released)))
            at.next[PIPE_PACKETS] = at.next[PIPE_CELLS] = NO_CHUNK;
        return {moves > 0, !is_past(end.chunks)};
    }
};

struct Pipes {
    const pipe_work &work;
    const pipe_end *ends;

    /* `words` is the list, unless that lies in memory. */
    DEVICE_FUNCTION Pipes(const pipe_work &all, const uint64_t *words) : work(all)
    {
        if (work.list)
            words = reach((const uint64_t *)work.list, pipe_list_words(work));
        ends = (const pipe_end *)words;
    }

    DEVICE_FUNCTION const pipe_end &end_of(unsigned strand) const
    {
        unsigned low = 0;
#pragma unroll 1
        for (unsigned high = work.ends; high - low > 1;) {
            unsigned middle = (low + high) / 2;
            if (ends[middle].first_strand <= strand)
                low = middle;
            else
                high = middle;
        }
        return ends[low];
    }

    DEVICE_FUNCTION Progress visit(unsigned index, bool is_fresh, unsigned polls) const
    {
        Strand strand{end_of(index), polls};
        pipe_cursor &at = strand.at;
        volatile pipe_cursor *kept = reach((pipe_cursor *)work.cursors + index);
        if (is_fresh) {
            strand.start<PIPE_PACKETS>(index - strand.end.first_strand);
            strand.start<PIPE_CELLS>(index - strand.end.first_strand);
        } else {
            at = {
                kept->message, {kept->first[0], kept->first[1]}, {kept->next[0], kept->next[1]}, 0};
        }
        Progress progress = strand.run((const pipe_message *)(ends + work.ends));
        warp_sync();
        if (lane() == 0) {
            kept->message = at.message;
#pragma unroll
            for (int ring = 0; ring < PIPE_RINGS; ring++) {
                kept->first[ring] = at.first[ring];
                kept->next[ring] = at.next[ring];
            }
        }
        warp_sync();
        return progress;
    }

    /* One of `warps` visits each of its strands once. */
    DEVICE_FUNCTION Progress pass(unsigned warp, unsigned warps, bool is_fresh,
                                  unsigned polls) const
    {
        Progress progress = {false, false};
#pragma unroll 1
        for (unsigned index = warp; index < work.strands; index += warps)
            progress |= visit(index, is_fresh, work.strands > warps ? 1 : polls);
        return progress;
    }

    /* The whole block calls the rest. */
    template <typename Note> DEVICE_FUNCTION void each_ring(Note note) const
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < work.ends * PIPE_RINGS; i += blockDim.x)
            if (ends[i / PIPE_RINGS].role != PIPE_COPIES)
                note(ends[i / PIPE_RINGS], i % PIPE_RINGS);
    }

    /* From this the watchdog tells who waits for whom. */
    DEVICE_FUNCTION void announce() const
    {
        each_ring([](const pipe_end &end, unsigned ring) {
            store_fresh(end.report + offsetof(channel_end, piped) + ring * sizeof(uint64_t),
                        *(volatile uint64_t *)&position_of(end)[ring] + end.chunks[ring]);
        });
    }

    /* Once every strand has started. */
    DEVICE_FUNCTION void advance_positions() const
    {
        each_ring([](const pipe_end &end, unsigned ring) {
            atomicAdd((unsigned long long *)&position_of(end)[ring], end.chunks[ring]);
        });
    }
};

#endif
