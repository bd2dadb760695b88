/* Loads Ferry's kernels into a context, and launches them with the right grid. */
#ifndef FERRY_DEVICE_MODULE_H
#define FERRY_DEVICE_MODULE_H

#include "device/driver.h"
#include "kernels/collective_args.h"
#include "kernels/combine.h"
#include "kernels/heap_args.h"
#include "kernels/kernel_args.h"
#include "kernels/pack.h"
#include "kernels/packet_args.h"
#include "kernels/strided.h"

struct kernels {
    cu_function copy, copy_even, reduce[COMBINE_TYPES], flags, pack, transfers_load, transfers_poll;
    cu_function heap, short_copy, strided, collective_copy, collective_reshape,
        collective[COMBINE_TYPES];
    cu_function packets_copy, packets[COMBINE_TYPES], pipes_short, pipes_long, pipes_load;
    int multiprocessors;
    bool start_early; /* those of a struct launch */
};

/* Its kernel begins with await_earlier_kernel. */
struct launch {
    cu_function kernel;
    unsigned blocks, threads;
    void *args;
};

struct collective_launch {
    int type; /* of a reduction, or -1 */
    bool in_packets;
    union {
        struct collective_args args;
        struct packet_args packets;
    };
    struct launch launch;
};

static inline struct meeting_args *launch_meeting(struct collective_launch *call)
{
    return call->in_packets ? &call->packets.meeting : &call->args.meeting;
}

/* Completes `call->launch`, whose blocks and threads have been set. */
void kernels_choose_collective(const struct kernels *kernels, struct collective_launch *call);

/* The rest need the context to be current. */

/* Loads every kernel now: a lazy load later would wait for streams that are waiting for peers. */
ferry_status kernels_load(int device, struct kernels *kernels);

cu_result kernels_launch(const struct kernels *kernels, const struct launch *what,
                         cu_stream stream);
cu_result kernels_combine(const struct kernels *kernels, ferry_type type, struct combine_args *args,
                          cu_stream stream);
cu_result kernels_flags(const struct kernels *kernels, struct flags_args *args, cu_stream stream);
cu_result kernels_pack(const struct kernels *kernels, struct pack_args *args, cu_stream stream);
/* `*blocks` gets how many will ring. */
cu_result kernels_short_copy(const struct kernels *kernels, struct short_copy_args *args,
                             cu_stream stream, unsigned *blocks);
cu_result kernels_strided(const struct kernels *kernels, struct strided_args *args,
                          cu_stream stream);
cu_result kernels_heap(const struct kernels *kernels, struct heap_args *args, cu_stream stream);
cu_result kernels_transfers_load(const struct kernels *kernels, struct load_args *args,
                                 cu_stream stream);
/* `bytes` is the largest single copy among the transfers, which sizes the grid. */
cu_result kernels_transfers_poll(const struct kernels *kernels, struct poll_args *args,
                                 uint64_t bytes, cu_stream stream);

#endif
