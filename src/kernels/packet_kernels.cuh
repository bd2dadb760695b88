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

/* Where a thread finds up to 16 bytes, or puts them. */
struct UnitPlace {
    uint64_t address;
    bool is_in_packets;
};

template <typename E> struct Packets {
    static constexpr unsigned HEADERS_HAVE_COME = 8;
    static constexpr unsigned STOPS = Meeting::GAVE_UP | Meeting::LEAVES;
    enum Step {
        PUSH,
        RECEIVE,
        GATHER_RESULTS
    };
    using Fetched = uint4[2];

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

    /* Results lie behind inputs. */
    DEVICE_FUNCTION UnitPlace cell(unsigned from, unsigned to, bool of_result,
                                   unsigned offset) const
    {
        unsigned halves = 2 * (from - (from > to)) + of_result;
        return {packets_at(meeting.packets(to) + halves * (args.meeting.packets_peer / 2), offset),
                true};
    }

    DEVICE_FUNCTION UnitPlace input(unsigned peer, unsigned offset) const
    {
        return {args.send + peer * args.send_step + offset, false};
    }

    DEVICE_FUNCTION uint64_t output(unsigned peer, unsigned offset) const
    {
        return args.recv + peer * args.recv_step + offset;
    }

    DEVICE_FUNCTION unsigned unit_bytes(unsigned owner, unsigned offset) const
    {
        unsigned start = owner * args.slice_bytes + offset;
        return start < args.bytes ? min(args.bytes - start, VECTOR_BYTES) : 0;
    }

    /* ---- Units ---- */

    static DEVICE_FUNCTION void fetch(UnitPlace from, unsigned bytes, Fetched &fetched)
    {
        if (from.is_in_packets)
            packets_fetch(from.address, fetched);
        else if (unit_is_vector(from.address, bytes))
            fetched[0] = load_fresh_vector(from.address);
    }

    /* What has been fetched once, or else the long way to it, which is not unrolled. A peer whose
     * header has come needs nothing in order to push its input, so that wait is never left. */
    DEVICE_FUNCTION uint4 await(UnitPlace from, unsigned bytes, Fetched &fetched,
                                bool is_result) const
    {
        if (!from.is_in_packets)
            return unit_is_vector(from.address, bytes) ? fetched[0]
                                                       : unit_load(from.address, bytes);
        for (Meeting::Wait wait; !packets_have_come(fetched, flag()) && !(outcome() & STOPS);) {
            if (unsigned end = meeting.go_on(wait, is_result))
                atomicOr(&shared.outcome, end);
            packets_fetch(from.address, fetched);
        }
        return packets_data(fetched);
    }

    DEVICE_FUNCTION unsigned outcome() const
    {
        return load_fresh(shared.outcome);
    }

    DEVICE_FUNCTION bool may_store() const
    {
        unsigned seen = 0;
        while (!(seen = outcome()))
            yield_to_block();
        return !(seen & STOPS);
    }

    /* ---- Copies ---- */

    DEVICE_FUNCTION unsigned member(packet_ranks ranks, unsigned index) const
    {
        unsigned peer = ranks.first + index;
        return peer < size() ? peer : peer - size();
    }

    /* Deals the stripe's rows to the warps, each for a few of `count` ranks. */
    template <typename Move>
    DEVICE_FUNCTION void each_unit(unsigned stripe, unsigned count, Move move) const
    {
        unsigned part_bytes = args.slice_bytes ? args.slice_bytes : args.bytes;
#pragma unroll 1
        for (unsigned row = warp_index() - 1, first = 0; first < count;) {
            if (row >= args.stripe_rows) {
                row -= args.stripe_rows;
                first += PACKET_PEERS_A_WARP;
                continue;
            }
            unsigned offset =
                (stripe * args.stripe_rows + row) * COLLECTIVE_ROW_BYTES + lane() * VECTOR_BYTES;
            if (offset < part_bytes)
                move(offset, first);
            row += warp_count() - 1;
        }
    }

    template <bool Pushes> DEVICE_FUNCTION void copy(unsigned stripe) const
    {
        packet_ranks ranks = Pushes ? args.pushed : args.gathered;
        bool are_results = args.slice_bytes;
        each_unit(stripe, ranks.count, [&](unsigned offset, unsigned first) {
            auto source = [&](unsigned peer) {
                return Pushes || peer == rank() ? input(peer, offset)
                                                : cell(peer, rank(), are_results, offset);
            };
            unsigned end = min(first + PACKET_PEERS_A_WARP, (unsigned)ranks.count);
            Fetched batch[PACKET_PEERS_A_WARP] = {};
#pragma unroll
            for (unsigned i = 0; i < PACKET_PEERS_A_WARP; i++) {
                unsigned peer = member(ranks, first + i);
                if (first + i < end)
                    fetch(source(peer), unit_bytes(peer, offset), batch[i]);
            }
#pragma unroll 1
            for (unsigned index = first; index < end; index++) {
                unsigned peer = member(ranks, index);
                if (unsigned bytes = unit_bytes(peer, offset)) {
                    uint4 unit = await(source(peer), bytes, batch[0], are_results);
                    if (Pushes)
                        packets_store(cell(rank(), peer, false, offset).address, unit, flag());
                    else if (may_store())
                        unit_store(output(peer, offset), bytes, unit);
                }
#pragma unroll
                for (unsigned i = 1; i < PACKET_PEERS_A_WARP; i++)
                    assign(batch[i - 1], batch[i]);
            }
        });
    }

    /* ---- Reductions. This is both what reduce_part works for, and its part ---- */

    struct Reduced {
        static constexpr int LANES = VECTOR_BYTES / sizeof(typename E::Stored);
        static constexpr int BATCH = PACKET_PEERS_A_WARP;
        using Fetched = Packets::Fetched;

        const Packets &call;
        unsigned offset, bytes;

        DEVICE_FUNCTION int op() const
        {
            return call.args.meeting.op;
        }

        DEVICE_FUNCTION int sources() const
        {
            return (int)call.size();
        }

        DEVICE_FUNCTION UnitPlace source(unsigned peer) const
        {
            return peer == call.rank() ? call.input(peer, offset)
                                       : call.cell(peer, call.rank(), false, offset);
        }

        DEVICE_FUNCTION typename E::Stored scale(int peer) const
        {
            typename E::Stored value;
            memcpy(&value, call.shared.scales[peer], sizeof value);
            return value;
        }

        DEVICE_FUNCTION void fetch(UnitPlace from, Fetched &fetched) const
        {
            Packets::fetch(from, bytes, fetched);
        }

        DEVICE_FUNCTION void unpack(UnitPlace from, Fetched &fetched, uint32_t (&words)[4]) const
        {
            uint4 unit[1] = {call.await(from, bytes, fetched, false)};
            words_of(unit, words);
        }

        DEVICE_FUNCTION void store(const Reduced &, const uint32_t (&words)[4]) const
        {
            if (!call.may_store())
                return;
            uint4 unit = vector_of(words, 0);
#pragma unroll 1
            for (unsigned i = 0; i < call.args.gathered.count; i++)
                packets_store(
                    call.cell(call.rank(), call.member(call.args.gathered, i), true, offset)
                        .address,
                    unit, call.flag());
            unit_store(call.output(call.rank(), offset), bytes, unit);
        }
    };

    DEVICE_FUNCTION void combine(unsigned stripe) const
    {
        each_unit(stripe, args.combines, [&](unsigned offset, unsigned) {
            Reduced unit = {*this, offset, unit_bytes(rank(), offset)};
            if (unit.bytes)
                reduce_part<E>(unit, unit);
        });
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

    /* The first barrier also lets a call in place overwrite what it has pushed. */
    DEVICE_FUNCTION unsigned run(unsigned stripe, uint64_t &step) const
    {
        bool moves_data = warp_index() > 0;
        if (step != PUSH)
            __syncthreads(); /* all have read the outcome of the stripe before */
        if (threadIdx.x == 0)
            shared.outcome = step == GATHER_RESULTS ? HEADERS_HAVE_COME : 0;
        if (step == PUSH && moves_data)
            copy<true>(stripe);
        else if (step == PUSH)
            send_headers(stripe);
        __syncthreads();
        if (step != GATHER_RESULTS) {
            step = RECEIVE;
            if (!moves_data)
                await_headers(stripe);
            if (meeting.is_scaled())
                __syncthreads();
            if (!IS_COPY<E> && moves_data)
                combine(stripe);
            if (args.slice_bytes && !__syncthreads_or(outcome() & STOPS))
                step = GATHER_RESULTS;
        }
        if (moves_data)
            copy<false>(stripe);
        __syncthreads();
        return outcome() & Meeting::GAVE_UP ? Meeting::GAVE_UP : outcome() & STOPS;
    }
};

template <typename E> DEVICE_FUNCTION void run_packets(const packet_args &args)
{
    __shared__ PacketsShared shared;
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
