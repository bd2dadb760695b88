/* How one rank reaches the others: who they are, the two mailboxes, the flags that streams wait on,
 * and the path that all ranks have agreed on. */
#ifndef FERRY_LINK_LINKS_H
#define FERRY_LINK_LINKS_H

#include <sched.h>
#include <string.h>

#include "base/process.h"
#include "link/arena.h"
#include "link/mailbox.h"
#include "memory/mappings.h"
#include "memory/segment.h"
#include "memory/shareable.h"

enum path {
    PATH_CPU,
    PATH_DIRECT,
    PATH_DEVICE_MAILBOX,
    PATH_HOST_MAILBOX
};

/* From ferry_options. */
struct wishes {
    unsigned flags;
};

/* What a rank tells the others about itself. */
struct profile {
    struct process process;
    uint64_t context_id;
    cu_uuid gpu;
    bool has_gpu;
    bool is_under_mps, is_time_sliced;
    bool is_checked; /* by ferry check, which may run kernels one at a time */
    uint8_t path_setting, algorithm_setting;
    uint32_t notices_given; /* in its process, so far */
    uint64_t mailbox_bytes;
    struct secret inbox;
    cpu_set_t cpus;
};

static inline bool profiles_share_gpu(const struct profile *a, const struct profile *b)
{
    return a->has_gpu && b->has_gpu && memcmp(&a->gpu, &b->gpu, sizeof a->gpu) == 0;
}

/* The start of the pinned flags. The sync flags, the channels' ends and the slots for eager
 * messages follow it. */
struct gpu_flags {
    /* Set once, after a failure: combines no longer start, so streams can be released. */
    alignas(FLAG_SPACING) uint64_t halted;
    struct stream_flags of[FERRY_MAX_RANKS];
};

enum {
    LINKS_LEAST_MAPPING = 2 << 20, /* of a GPU's memory */
    LINKS_LARGE_TABLES = 6,
    /* Across machines: the ranks that send side by side, and the most that one sends at a time. */
    MOST_RAILS = 4,
    MOST_SLOT_BYTES = 512 << 10
};

struct links {
    int local_rank, local_size;
    uint16_t ranks[FERRY_MAX_RANKS]; /* each one's rank over all machines, for messages */
    struct wishes wishes;
    enum path path;
    struct profile *profiles;
    rank_set same_process, same_context, same_gpu; /* each includes this rank */
    rank_set direct;                               /* ranks whose buffers this one can map */
    bool spans_machines;
    bool is_crowded; /* there are more ranks than cores */

    struct segment *segment;
    struct gpu_flags *flags;
    size_t flags_bytes;
    char *eager_slots;  /* [from][to, but for that rank][slot] */
    size_t eager_bytes; /* of each */
    char *host_memory;  /* of gpu_box, when that is in host memory */
    size_t host_memory_bytes;
    struct mailbox cpu_box, gpu_box;
    bool wants_arena; /* then gpu_box has room for it */
    struct arena arena;
    void *registrations; /* link/registrations.c */
    uint64_t registrations_tried[FERRY_MAX_RANKS];
    struct runner runner;
    struct mappings *mappings;

    size_t mailbox_bytes; /* the least FERRY_MAILBOX_SIZE of all ranks */

    /* With gpu_box on the GPUs. */
    struct shareable device_addresses, device_memory; /* of all ranks */
    size_t first_collective_bytes;                    /* that it has for outbox and slots */
    size_t cells, cells_bytes; /* in each rank's part, for reductions across machines */
    bool favours_slots;        /* few calls will use the outboxes */
    struct growth *growth;     /* link/growth.c */

    cu_address scratch; /* the polling kernel's table, room for probes, and the arena's state */
    /* Larger tables for the polling kernels, each four times the one before. Queued calls may use
     * any. */
    cu_address large_tables[LINKS_LARGE_TABLES];
    cu_address bundle; /* coll/bundle.c allocates it at its first use */
    /* With gpu_box in host memory, copy engines bring the outboxes into this image of them on the
     * device, and run on streams of their own. */
    cu_address image;
    cu_stream copy_streams[STREAM_ROLES];
};

/* Satisfies every wait that this rank's streams can hold, calling no CUDA function. True if that
 * changed a flag. */
bool links_release_waits(struct links *links);
/* By any rank. */
bool links_collectives_are_released(const struct links *links);

const char *links_path_name(enum path path);

/* All ranks pin all of the mailbox, so the second divides `bytes` among them, and
 * gives what one takes. */
void links_place_in_host_memory(struct mailbox *mailbox, char *memory, size_t bytes_a_rank);
size_t links_divide_host_mailbox(struct links *links, size_t bytes);

/* The same for the first mailbox in GPU memory. */
size_t links_divide_device_mailbox(struct links *links);

void links_close_device_mailbox(struct links *links);

/* Gives a mailbox in GPU memory an outbox and slots of `bytes` together, and returns its end. */
size_t links_divide_for_collectives(const struct links *links, struct mailbox *mailbox,
                                    size_t bytes, size_t rings_bytes);
/* The `bytes` with which a slot holds `part_bytes` for each peer. */
size_t links_bytes_for_slots(const struct links *links, size_t part_bytes);

#endif
