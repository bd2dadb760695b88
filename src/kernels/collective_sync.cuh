/* How the kernels of collective_args wait for each other, round by round. */
#ifndef FERRY_KERNELS_COLLECTIVE_SYNC_CUH
#define FERRY_KERNELS_COLLECTIVE_SYNC_CUH

#include "kernels/collective_args.h"
#include "kernels/meeting.cuh"

/* What the headers have brought, in shared memory. */
struct Headers {
    uint64_t sends[FERRY_MAX_RANKS], recvs[FERRY_MAX_RANKS];
    uint64_t scales[FERRY_MAX_RANKS][2];
};

struct Sync : Meeting {
    static constexpr unsigned PULSE_STEPS = 16;
    /* For so long, what block 0 has read of `halted` holds for the others too. */
    static constexpr uint64_t FRESH_NANOSECONDS = 1000000;

    const collective_args &call;
    unsigned slot;

    DEVICE_FUNCTION explicit Sync(const collective_args &all) : Meeting(all.meeting), call(all)
    {
        const volatile collective_state *fresh = state;
        slot = fresh->slot;
        if (threadIdx.x == blockDim.x - 1)
            time() = fresh->time;
    }

    /* It is in shared memory, since registers are short, and is used only after a barrier. */
    DEVICE_FUNCTION static uint64_t &time()
    {
        __shared__ uint64_t at_start;
        return at_start;
    }

    /* With mapped buffers, a rank's own header tells its blocks when it was not halted. */
    DEVICE_FUNCTION bool gets_header(unsigned peer) const
    {
        return peer != args.rank || call.is_mapped;
    }

    /* ---- Waiting ---- */

    DEVICE_FUNCTION void read_extras(uint64_t half, unsigned rank, Headers &headers) const
    {
        if (call.is_mapped) {
            const auto *theirs = reach((const collective_line::collective_half *)half);
            headers.sends[rank] = load_fresh(theirs->send);
            headers.recvs[rank] = load_fresh(theirs->recv);
        }
        if (is_scaled())
            read_scale(half, headers.scales[rank]);
    }

    /* The whole block waits for all peers: for their headers if `headers` is not NULL, and until
     * they are through `step` unless that is 0. */
    DEVICE_FUNCTION unsigned await_peers(unsigned stripe, Headers *headers, uint64_t step) const
    {
        unsigned outcome = 0;
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < 2U * args.size && !(outcome & (GAVE_UP | LEAVES));
             i += blockDim.x) {
            unsigned peer = i / 2;
            bool is_header = i % 2;
            if (is_header ? !headers || !gets_header(peer) : !step || peer == args.rank)
                continue;
            uint64_t theirs = line(args.rank, stripe, peer);
            outcome |=
                await(is_header ? half_of(theirs) : theirs + offsetof(collective_line, progress),
                      is_header ? header() : time() + step, is_header);
            if (is_header)
                read_extras(half_of(theirs), peer, *headers);
        }
        if (__syncthreads_or(outcome & (GAVE_UP | LEAVES)))
            return __syncthreads_or(outcome & GAVE_UP) ? GAVE_UP : LEAVES;
        return headers && call.is_mapped && __syncthreads_or(outcome) ? SOME_NOT_MAPPED : 0;
    }

    /* The whole block, which has nothing more to do. */
    DEVICE_FUNCTION void await_release() const
    {
        for (Wait wait; threadIdx.x == 0 && !go_on(wait, false);)
            continue;
        __syncthreads();
    }

    /* ---- Telling the peers ---- */

    DEVICE_FUNCTION void send_header(unsigned stripe, unsigned peer, const Headers &own) const
    {
        uint64_t half = half_of(line(peer, stripe, args.rank));
        if (!call.is_mapped && !is_scaled()) {
            store_fresh(half, header());
            return;
        }
        auto *ours = reach((collective_line::collective_half *)half);
        ours->send = peer == args.rank ? read_nanoseconds() : call.peers[peer].send_there;
        ours->recv = call.peers[peer].recv_there;
        write_scale(half, own.scales[args.rank]);
        flag_store(half, header() | call.is_mapped);
    }

    /* To all peers, for `stripes` from the block's own on. */
    DEVICE_FUNCTION void send_headers(unsigned stripes, const Headers &own) const
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < stripes * args.size; i += blockDim.x)
            if (gets_header(i % args.size))
                send_header(blockIdx.x + i / args.size, i % args.size, own);
    }

    /* After a barrier. */
    DEVICE_FUNCTION void send_progress(unsigned stripe, uint64_t step) const
    {
#pragma unroll 1
        for (unsigned peer = threadIdx.x; peer < args.size; peer += blockDim.x)
            if (peer != args.rank)
                flag_store(line(peer, stripe, args.rank) + offsetof(collective_line, progress),
                           time() + step);
        if (stripe == 0 && threadIdx.x == 0 && step % PULSE_STEPS == 0)
            store_fresh(args.pulse, time() + step);
    }

    /* ---- Telling the host ---- */

    DEVICE_FUNCTION bool is_halted() const
    {
        return *reach((const volatile uint64_t *)args.halted);
    }

    /* For the thread that has reported the start. The watchdog halts before it looks who has
     * started, so either it sees this rank and holds the streams back, or this is true. The rank
     * then takes its start back, since without its header no buffer is in use. */
    DEVICE_FUNCTION bool is_halted_at_start() const
    {
        __threadfence_system();
        if (!is_halted())
            return false;
        store_fresh(args.started[0].address, args.not_started);
        return true;
    }

    /* For one thread of a block that is about to use the peers' buffers. */
    DEVICE_FUNCTION bool is_halted_by_now(const Headers &headers) const
    {
        return read_nanoseconds() - headers.sends[args.rank] > FRESH_NANOSECONDS && is_halted();
    }

    DEVICE_FUNCTION void finish() const
    {
        state->time = time() + call.duration;
        state->slot = call.is_uneven ? slot : (slot + call.rounds) % COLLECTIVE_INPUT_SLOTS;
        Meeting::finish();
    }
};

#endif
