/* The kernels that run collective_args: one for copies, one for reshapes, and one for each type.
 *
 * In step t a stripe pushes round t, waits until its peers are through step t - 1, combines round
 * t - 1, and gathers round t - 1 or, in a sliced call, t - 2. */
#ifndef FERRY_KERNELS_COLLECTIVE_KERNELS_CUH
#define FERRY_KERNELS_COLLECTIVE_KERNELS_CUH

#include "kernels/collective_moves.cuh"

struct Piece {
    uint64_t offset, bytes;
};

template <typename E, bool HasBoxes> struct Collective {
    const collective_args &args;
    Sync sync;
    Headers &headers;
    Operands &operands;
    bool is_zero_copy = false; /* it works on the peers' buffers, with no cells */

    /* These five are fixed for a reshape, and the compiler needs the registers that this saves. */
    DEVICE_FUNCTION bool is_uneven() const
    {
        return HasBoxes || args.is_uneven;
    }

    DEVICE_FUNCTION bool is_scaled() const
    {
        return !HasBoxes && sync.is_scaled();
    }

    DEVICE_FUNCTION bool is_mapped() const
    {
        return !HasBoxes && args.is_mapped;
    }

    DEVICE_FUNCTION bool is_sliced() const
    {
        return !HasBoxes && args.is_sliced;
    }

    DEVICE_FUNCTION bool is_on_host() const
    {
        return !HasBoxes && args.is_on_host;
    }

    DEVICE_FUNCTION uint64_t rounds() const
    {
        return is_zero_copy ? 1 : args.rounds;
    }

    DEVICE_FUNCTION uint64_t widest_piece() const
    {
        return is_zero_copy ? args.mapped_piece_bytes : args.piece_bytes;
    }

    /* Both ranks of an uneven part know its size, and spread a short one over the stripes. */
    DEVICE_FUNCTION Piece piece_of(uint64_t part_bytes, unsigned stripe, uint64_t round) const
    {
        uint64_t bytes = widest_piece();
        if (is_uneven() && part_bytes < bytes * args.stripes)
            bytes = ((unsigned)part_bytes / COLLECTIVE_ROW_BYTES / args.stripes + 1) *
                    COLLECTIVE_ROW_BYTES;
        uint64_t offset = (round * args.stripes + stripe) * bytes;
        return {offset, offset < part_bytes ? min(part_bytes - offset, bytes) : 0};
    }

    DEVICE_FUNCTION unsigned input_slot(uint64_t round) const
    {
        return (sync.slot + round) % COLLECTIVE_INPUT_SLOTS;
    }

    DEVICE_FUNCTION unsigned result_slot(uint64_t round) const
    {
        return COLLECTIVE_INPUT_SLOTS + round % COLLECTIVE_RESULT_SLOTS;
    }

    DEVICE_FUNCTION uint64_t cell(unsigned from, unsigned to, unsigned stripe, unsigned slot) const
    {
        unsigned index = from - (from > to);
        if (is_on_host())
            index = args.is_common || slot >= COLLECTIVE_INPUT_SLOTS ? 0 : to - (to > from);
        return args.slots + (is_on_host() ? from : to) * args.slots_stride +
               slot * args.slot_bytes + index * args.slot_peer + stripe * args.piece_bytes;
    }

    /* Deals the strips of those peers' pieces to the warps. */
    template <typename Move>
    DEVICE_FUNCTION void each_strip(const collective_peers &peers, Move move) const
    {
        if (!peers.count)
            return;
#pragma unroll 1
        for (unsigned index = warp_index(), strip = 0;; index += warp_count()) {
            unsigned laps = index * peers.reciprocal >> COLLECTIVE_RECIPROCAL_BITS;
            strip += laps;
            index -= laps * peers.count;
            if ((uint64_t)strip * COPY_STRIP_BYTES >= widest_piece())
                return;
            move(peers.ranks[index], (uint64_t)strip * COPY_STRIP_BYTES);
        }
    }

    DEVICE_FUNCTION void push(unsigned stripe, uint64_t round) const
    {
        each_strip(args.pushed, [&](unsigned peer, uint64_t first) {
            const collective_peer &part = args.peers[peer];
            Piece piece = piece_of(part.send_bytes, stripe, round);
            if (first >= piece.bytes)
                return;
            unsigned bytes = (unsigned)min(piece.bytes - first, (uint64_t)COPY_STRIP_BYTES);
            uint64_t to = cell(args.meeting.rank, peer, stripe, input_slot(round));
            if (HasBoxes)
                copy_strided_strip(args.boxes.sent[peer], part.send, to - piece.offset,
                                   piece.offset + first, bytes);
            else
                copy_strip({part.send + piece.offset, to}, first, bytes);
        });
    }

    DEVICE_FUNCTION void gather(unsigned stripe, uint64_t round) const
    {
        each_strip(args.gathered, [&](unsigned peer, uint64_t first) {
            const collective_peer &part = args.peers[peer];
            Piece piece = piece_of(part.recv_bytes, stripe, round);
            bool is_kept = args.kept >> peer & 1;
            if (first >= piece.bytes)
                return;
            unsigned bytes = (unsigned)min(piece.bytes - first, (uint64_t)COPY_STRIP_BYTES);
            uint64_t from = (is_kept ? part.send : headers.sends[peer]) + piece.offset;
            if (!is_kept && !is_zero_copy)
                from = cell(peer, args.meeting.rank, stripe,
                            is_sliced() ? result_slot(round) : input_slot(round));
            if (HasBoxes)
                copy_strided_strip(args.boxes.received[peer], from - piece.offset, part.recv,
                                   piece.offset + first, bytes);
            else
                copy_strip({from, part.recv + piece.offset}, first, bytes);
        });
    }

    DEVICE_FUNCTION uint64_t source_of(unsigned peer, unsigned stripe, uint64_t round,
                                       uint64_t offset) const
    {
        if (peer == args.meeting.rank)
            return args.peers[peer].send + offset;
        return is_zero_copy ? headers.sends[peer] + offset
                            : cell(peer, args.meeting.rank, stripe, input_slot(round));
    }

    DEVICE_FUNCTION uint64_t target_of(unsigned peer, unsigned stripe, uint64_t round,
                                       uint64_t offset) const
    {
        if (peer == args.meeting.rank)
            return args.result ? args.result + offset : 0;
        if (!(args.receivers >> peer & 1))
            return 0;
        return is_zero_copy ? headers.recvs[peer] + offset
                            : cell(args.meeting.rank, peer, stripe, result_slot(round));
    }

    /* A barrier must follow. */
    DEVICE_FUNCTION void list_operands(unsigned stripe, uint64_t round) const
    {
        uint64_t offset = piece_of(args.combined_bytes, stripe, round).offset;
#pragma unroll 1
        for (unsigned peer = blockDim.x - 1 - threadIdx.x; peer < args.meeting.size;
             peer += blockDim.x) {
            operands.sources[peer] = source_of(peer, stripe, round, offset);
            operands.targets[peer] = target_of(peer, stripe, round, offset);
        }
    }

    /* The host maps only buffers that are aligned, and so are all cells. */
    DEVICE_FUNCTION void combine(unsigned stripe, uint64_t round) const
    {
        combine_piece(Reduction<E>{args, operands, headers},
                      piece_of(args.combined_bytes, stripe, round).bytes,
                      !misalignment(args.peers[args.meeting.rank].send | args.result));
    }

    /* Block 0 sends the headers of mapped buffers for all, once it knows that it is not halted. */
    DEVICE_FUNCTION void enter() const
    {
        bool is_reporter = blockIdx.x == 0 && threadIdx.x == 0;
        if (is_reporter)
            sync.report(args.meeting.started);
        if (is_scaled()) {
            if (threadIdx.x == 0)
                sync.read_own_scale(sizeof(typename E::Stored), headers.scales[args.meeting.rank]);
            __syncthreads();
        }
        if (!is_mapped())
            sync.send_headers(1, headers);
        else if (blockIdx.x == 0 && !__syncthreads_or(is_reporter && sync.is_halted_at_start()))
            sync.send_headers(gridDim.x, headers);
    }

    /* A rank whose buffers are mapped needs its peers' headers in order to know how the call goes.
     */
    DEVICE_FUNCTION unsigned choose_way(unsigned stripe)
    {
        unsigned outcome = sync.await_peers(stripe, &headers, 0);
        is_zero_copy = outcome == 0;
        if (is_zero_copy && __syncthreads_or(threadIdx.x == 0 && sync.is_halted_by_now(headers))) {
            sync.await_release();
            return Sync::GAVE_UP;
        }
        return outcome & ~Sync::SOME_NOT_MAPPED;
    }

    /* With zero copy, the others have put their slices in place. */
    DEVICE_FUNCTION bool gathers_in(uint64_t step) const
    {
        return step > is_sliced() && !(is_zero_copy && is_sliced() && !args.kept);
    }

    /* Runs from `step` on, and leaves there where it stopped. Until its wait is over, a step can be
     * begun again. One more step closes a call in which no rank may go on while a peer still reads
     * what it has given. */
    DEVICE_FUNCTION unsigned run(unsigned stripe, uint64_t &step)
    {
        bool needs_headers = !is_mapped();
        if (unsigned outcome = is_mapped() ? choose_way(stripe) : 0)
            return outcome;
        bool has_cells = !is_zero_copy;
        bool closes = is_zero_copy || is_uneven();
        uint64_t last = rounds() + is_sliced();
#pragma unroll 1
        for (; step <= last + closes; step++) {
            if (step < rounds() && !is_zero_copy)
                push(stripe, step);
            if (step > 0) {
                uint64_t awaited = step > last ? args.duration : has_cells * step;
                if (!HasBoxes && step <= rounds())
                    list_operands(stripe, step - 1);
                if (unsigned outcome =
                        sync.await_peers(stripe, needs_headers ? &headers : nullptr, awaited))
                    return outcome;
                needs_headers = false;
                if (step > last)
                    return 0;
                if (!HasBoxes && step <= rounds())
                    combine(stripe, step - 1);
                if (gathers_in(step))
                    gather(stripe, step - 1 - is_sliced());
            }
            if (step > 0 || has_cells)
                __syncthreads();
            if (step == last ? closes : has_cells)
                sync.send_progress(stripe, step == last ? args.duration : step + 1);
        }
        return 0;
    }

    DEVICE_FUNCTION void run_all()
    {
        enter();
        if (sync.run_stripes([&](unsigned stripe, uint64_t &step) { return run(stripe, step); }))
            sync.finish();
    }
};

template <typename E, bool HasBoxes>
DEVICE_FUNCTION void run_collective(const collective_args &args)
{
    __shared__ Headers headers;
    __shared__ Operands operands;
    Collective<E, HasBoxes>{args, Sync(args), headers, operands}.run_all();
}

extern "C" __global__ void __launch_bounds__(COLLECTIVE_MOST_THREADS, 1)
    ferry_collective_copy(KERNEL_PARAMETER(collective_args) args)
{
    run_collective<Copied, false>(args);
}

extern "C" __global__ void __launch_bounds__(COLLECTIVE_MOST_THREADS, 1)
    ferry_collective_reshape(KERNEL_PARAMETER(collective_args) args)
{
    run_collective<Copied, true>(args);
}

#define DEFINE_COLLECTIVE_KERNEL(constant, name, Stored, wide, operators)                          \
    extern "C" __global__ void __launch_bounds__(COLLECTIVE_MOST_THREADS, 1)                       \
        ferry_collective_##name(KERNEL_PARAMETER(collective_args) args)                            \
    {                                                                                              \
        run_collective<Element<constant>, false>(args);                                            \
    }
ELEMENT_TYPES(DEFINE_COLLECTIVE_KERNEL)

#endif
