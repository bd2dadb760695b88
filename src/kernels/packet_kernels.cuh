/* The kernels that run packet_args: one for copies, and one for each type. A small call's time is
 * a chain of accesses to memory, so all that can wait together does: the first warp awaits the
 * headers while the others await the packets, and these store once it says that they may. */
#ifndef FERRY_KERNELS_PACKET_KERNELS_CUH
#define FERRY_KERNELS_PACKET_KERNELS_CUH

#include "kernels/meeting.cuh"
#include "kernels/packet_args.h"
#include "kernels/totals.cuh"

struct PacketsShared {
    unsigned outcome; /* of the stripe: Meeting's bits, and HEADERS_HAVE_COME */
    uint64_t scales[FERRY_MAX_RANKS][2];
};

DEVICE_FUNCTION void reset(PacketsShared &shared, unsigned outcome)
{
    if (threadIdx.x == 0)
        shared.outcome = outcome;
    __syncthreads();
}

template <typename E> struct Packets {
    static constexpr unsigned HEADERS_HAVE_COME = 8;
    static constexpr unsigned STOPS = Meeting::GAVE_UP | Meeting::LEAVES;
    enum Step {
        PUSH,
        RECEIVE,
        GATHER_RESULTS
    };
#if __CUDA_ARCH__ >= 1000
    static constexpr unsigned BATCH = PACKET_PEERS_A_WARP / 2; /* more would spill registers */
#else
    static constexpr unsigned BATCH = PACKET_PEERS_A_WARP;
#endif

    const packet_args &args;
    Meeting meeting;
    PacketsShared &shared;

    DEVICE_FUNCTION unsigned rank() const
    {
        return args.meeting.rank;
    }

    DEVICE_FUNCTION unsigned size() const
    {
        return args.meeting.size;
    }

    /* Never 0, which is what a wipe leaves. */
    DEVICE_FUNCTION uint32_t flag() const
    {
        return (uint32_t)meeting.calls | 1U << 31;
    }

    DEVICE_FUNCTION unsigned member(packet_ranks ranks, unsigned index) const
    {
        unsigned peer = ranks.first + index;
        return peer < size() ? peer : peer - size();
    }

    /* Results lie behind inputs. */
    DEVICE_FUNCTION uint64_t cell(unsigned from, unsigned to, bool of_result, unsigned offset) const
    {
        unsigned halves = 2 * (from - (from > to)) + of_result;
        return meeting.packets(to) +
               (halves * (args.meeting.packets_peer / 2) + packets_offset(offset));
    }

    DEVICE_FUNCTION uint64_t input(unsigned peer, unsigned offset) const
    {
        return args.send + (peer * args.send_step + offset);
    }

    DEVICE_FUNCTION uint64_t output(unsigned peer, unsigned offset) const
    {
        return args.recv + (peer * args.recv_step + offset);
    }

    DEVICE_FUNCTION unsigned unit_bytes(unsigned owner, unsigned offset) const
    {
        unsigned start = owner * args.slice_bytes + offset;
        return start < args.bytes ? min(args.bytes - start, VECTOR_BYTES) : 0;
    }

    /* ---- Waiting ---- */

    DEVICE_FUNCTION unsigned outcome() const
    {
        return load_fresh(shared.outcome);
    }

    /* Awaits those cells that are not 0, and then the headers. False if nothing may be stored. A
     * peer whose header has come needs nothing in order to push its input, so only the wait for
     * results is ever left. */
    DEVICE_FUNCTION bool receive(uint64_t (&cells)[BATCH], bool of_results,
                                 uint4 (&units)[BATCH]) const
    {
        for (Meeting::Wait wait;;) {
            uint4 packets[BATCH][2];
#pragma unroll
            for (unsigned i = 0; i < BATCH; i++)
                if (cells[i])
                    packets_fetch(cells[i], packets[i]);
            bool lacks_some = false;
#pragma unroll
            for (unsigned i = 0; i < BATCH; i++) {
                if (cells[i] && packets_have_come(packets[i], flag())) {
                    units[i] = packets_data(packets[i]);
                    cells[i] = 0;
                }
                lacks_some |= cells[i] != 0;
            }
            unsigned seen = outcome();
            if (seen & STOPS || (seen && !lacks_some))
                return !(seen & STOPS);
            if (!lacks_some)
                yield_to_block();
            else if (unsigned end = meeting.go_on(wait, of_results))
                atomicOr(&shared.outcome, end);
        }
    }

    /* ---- Moving units. Each thread takes one of a few ranks at a time ---- */

    template <typename Move>
    DEVICE_FUNCTION void each_unit(unsigned stripe, unsigned ranks, Move move) const
    {
        unsigned part_bytes = args.slice_bytes ? args.slice_bytes : args.bytes;
#pragma unroll 1
        for (unsigned row = warp_index() - 1, first = 0; first < ranks;) {
            if (row < args.stripe_rows) {
                unsigned offset = (stripe * args.stripe_rows + row) * COLLECTIVE_ROW_BYTES +
                                  lane() * VECTOR_BYTES;
                if (offset < part_bytes)
                    move(offset, first);
                row += warp_count() - 1;
            }
            if (row >= args.stripe_rows) {
                row -= args.stripe_rows;
                first += BATCH;
            }
        }
    }

    DEVICE_FUNCTION void push(unsigned offset, unsigned first) const
    {
        if (!args.send_step) {
            push_common(unit_load(input(0, offset), unit_bytes(0, offset)), args.pushed, first,
                        min(first + BATCH, (unsigned)args.pushed.count), false, offset);
            return;
        }
        uint4 units[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++) {
            unsigned peer = member(args.pushed, first + i);
            if (first + i < args.pushed.count)
                units[i] = unit_load(input(peer, offset), unit_bytes(peer, offset));
        }
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++)
            if (first + i < args.pushed.count)
                packets_store(cell(rank(), member(args.pushed, first + i), false, offset), units[i],
                              flag());
    }

    DEVICE_FUNCTION void push_common(uint4 unit, packet_ranks ranks, unsigned first, unsigned end,
                                     bool is_result, unsigned offset) const
    {
#pragma unroll 1
        for (unsigned index = first; index < end; index++)
            packets_store(cell(rank(), member(ranks, index), is_result, offset), unit, flag());
    }

    DEVICE_FUNCTION void gather(unsigned offset, unsigned first) const
    {
        uint64_t cells[BATCH];
        uint4 units[BATCH];
        unsigned bytes[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++) {
            unsigned peer = member(args.gathered, first + i);
            bytes[i] = first + i < args.gathered.count ? unit_bytes(peer, offset) : 0;
            cells[i] = bytes[i] ? cell(peer, rank(), args.slice_bytes, offset) : 0;
        }
        unsigned own_bytes = IS_COPY<E> && args.keeps && first == 0 ? unit_bytes(0, offset) : 0;
        uint4 own = unit_load(input(rank(), offset), own_bytes);
        if (!receive(cells, args.slice_bytes, units))
            return;
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++)
            unit_store(output(member(args.gathered, first + i), offset), bytes[i], units[i]);
        unit_store(output(rank(), offset), own_bytes, own);
    }

    DEVICE_FUNCTION void combine(unsigned offset) const
    {
        unsigned bytes = unit_bytes(rank(), offset);
        if (!bytes)
            return;
        uint4 own = unit_load(input(rank(), offset), bytes);
        Totals<E, VECTOR_BYTES / sizeof(typename E::Stored)> totals = {};
        uint32_t words[4];
#pragma unroll 1
        for (unsigned first = 0; first < size(); first += BATCH) {
            uint64_t cells[BATCH];
            uint4 units[BATCH] = {};
#pragma unroll
            for (unsigned i = 0, peer = first; i < BATCH; i++, peer++)
                cells[i] = peer < size() && peer != rank() ? cell(peer, rank(), false, offset) : 0;
            if (!receive(cells, false, units))
                return;
#pragma unroll 1
            for (unsigned peer = first; peer < min(first + BATCH, size()); peer++) {
                typename E::Stored scale;
                memcpy(&scale, shared.scales[peer], sizeof scale);
                words_of({peer == rank() ? own : units[0]}, words);
                totals.add(args.meeting.op, peer == 0, words, scale);
#pragma unroll
                for (unsigned i = 1; i < BATCH; i++)
                    units[i - 1] = units[i];
            }
        }
        totals.finish(args.meeting.op, (int)size(), words);
        push_common(vector_of(words, 0), args.gathered, 0, args.gathered.count, true, offset);
        unit_store(output(rank(), offset), bytes, vector_of(words, 0));
    }

    /* ---- The first warp ---- */

    DEVICE_FUNCTION void send_headers(unsigned stripe) const
    {
        if (meeting.is_scaled()) {
            if (lane() == 0)
                meeting.read_own_scale(sizeof(typename E::Stored), shared.scales[rank()]);
            warp_sync();
        }
#pragma unroll 1
        for (unsigned peer = lane(); peer < size(); peer += WARP_LANES) {
            uint64_t half = meeting.half_of(meeting.line(peer, stripe, rank()));
            if (peer != rank() && meeting.is_scaled()) {
                Meeting::write_scale(half, shared.scales[rank()]);
                flag_store(half, meeting.header());
            } else if (peer != rank()) {
                store_fresh(half, meeting.header());
            }
        }
        if (stripe == 0 && lane() == 0)
            meeting.report(args.meeting.started);
    }

    DEVICE_FUNCTION void await_headers(unsigned stripe) const
    {
        unsigned stops = 0;
#pragma unroll 1
        for (unsigned peer = lane(); peer < size() && !stops; peer += WARP_LANES) {
            uint64_t half = meeting.half_of(meeting.line(rank(), stripe, peer));
            stops = peer == rank() ? 0 : meeting.await(half, meeting.header(), true) & STOPS;
            if (peer != rank() && meeting.is_scaled())
                Meeting::read_scale(half, shared.scales[peer]);
        }
        if (stops)
            atomicOr(&shared.outcome, stops);
        warp_sync();
        if (lane() == 0)
            atomicOr(&shared.outcome, HEADERS_HAVE_COME);
    }

    /* ---- A stripe ---- */

    DEVICE_FUNCTION unsigned run(unsigned stripe, uint64_t &step) const
    {
        bool moves_data = warp_index() > 0;
        if (step != PUSH) {
            __syncthreads(); /* all have read the outcome of the stripe before */
            reset(shared, step == GATHER_RESULTS ? HEADERS_HAVE_COME : 0);
        } else if (moves_data) {
            each_unit(stripe, args.pushed.count,
                      [&](unsigned offset, unsigned first) { push(offset, first); });
        } else {
            send_headers(stripe);
        }
        if (step != GATHER_RESULTS) {
            step = RECEIVE;
            if (args.pushed.count > BATCH)
                __syncthreads(); /* in place, a warp may overwrite what another has pushed */
            if (!moves_data)
                await_headers(stripe);
            if (meeting.is_scaled())
                __syncthreads();
            if (!IS_COPY<E> && moves_data)
                each_unit(stripe, args.combines,
                          [&](unsigned offset, unsigned) { combine(offset); });
            if (args.slice_bytes && !__syncthreads_or(outcome() & STOPS))
                step = GATHER_RESULTS;
        }
        unsigned gathered = args.gathered.count ? args.gathered.count : args.keeps;
        if (moves_data)
            each_unit(stripe, gathered,
                      [&](unsigned offset, unsigned first) { gather(offset, first); });
        __syncthreads();
        return outcome() & Meeting::GAVE_UP ? Meeting::GAVE_UP : outcome() & STOPS;
    }
};

template <typename E> DEVICE_FUNCTION void run_packets(const packet_args &args)
{
    __shared__ PacketsShared shared;
    reset(shared, 0);
    Packets<E> call = {args, Meeting(args.meeting), shared};
    if (call.meeting.run_stripes(
            [&](unsigned stripe, uint64_t &step) { return call.run(stripe, step); }))
        call.meeting.finish();
}

extern "C" __global__ void __launch_bounds__(PACKET_MOST_THREADS, 1)
    ferry_packets_copy(KERNEL_PARAMETER(packet_args) args)
{
    run_packets<Copied>(args);
}

#define DEFINE_PACKET_KERNEL(constant, name, Stored, wide, operators)                              \
    extern "C" __global__ void __launch_bounds__(PACKET_MOST_THREADS, 1)                           \
        ferry_packets_##name(KERNEL_PARAMETER(packet_args) args)                                   \
    {                                                                                              \
        run_packets<Element<constant>>(args);                                                      \
    }
ELEMENT_TYPES(DEFINE_PACKET_KERNEL)

#endif
