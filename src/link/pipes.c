#include "link/pipes.h"

#include "base/sizes.h"

/* Packets take twice the room on the link, but spare a fence. */
#define MOST_IN_PACKETS (128 * KIB)
#define MOST_IN_PACKETS_ON_HOST (8 * KIB)
/* A smaller cell is not worth its fence. */
#define LEAST_CELL (2 * KIB)

enum {
    SLOTS_A_STRAND = 4
};

/* The part of `owner`'s arena for its pipes to and from `peer`. */
static uint64_t part_of(const struct links *links, int owner, int peer)
{
    const struct arena *arena = &links->arena;
    return runner_device_address(&links->runner, links->gpu_box.memory[owner]) + arena->offset +
           arena->pipes + (size_t)(peer - (peer > owner)) * arena->pipe_bytes;
}

struct pipe_end pipes_describe_end(const struct links *links, int peer, enum pipe_role role)
{
    const uint8_t *bits = links->arena.pipe_slot_bits;
    uint8_t flag_bits = links->arena.pipe_flag_bits;
    int from = role == PIPE_SENDS ? links->local_rank : peer;
    int to = role == PIPE_SENDS ? peer : links->local_rank;
    size_t filled = (size_t)PIPE_PACKET_SLOT_BYTES << bits[PIPE_PACKETS];
    return (struct pipe_end){
        .state = links->arena.state,
        .packets = part_of(links, to, from),
        .filled = part_of(links, to, from) + filled,
        .freed = part_of(links, from, to) + filled + ((size_t)1 << (flag_bits + bits[PIPE_CELLS])),
        .report = runner_flag_address(&links->runner,
                                      mailbox_end(&links->gpu_box, from, to, role == PIPE_SENDS)),
        .released = runner_flag_address(&links->runner, &links->flags->of[links->local_rank].bell),
        .slot_bits = {bits[PIPE_PACKETS], bits[PIPE_CELLS]},
        .flag_bits = flag_bits,
        .role = (uint8_t)role,
        .peer = (uint8_t)peer};
}

size_t pipes_ring_bytes(const struct links *links, size_t bytes)
{
    const struct arena *arena = &links->arena;
    size_t most = size_min(arena->is_on_host ? MOST_IN_PACKETS_ON_HOST : MOST_IN_PACKETS,
                           (size_t)1 << (PIPE_PACKET_BITS + arena->pipe_slot_bits[PIPE_PACKETS]));
    if (bytes <= most)
        return 0;
    return size_max(size_min(bytes, links->mailbox_bytes),
                    LEAST_CELL << arena->pipe_slot_bits[PIPE_CELLS]);
}

void pipes_choose_cells(const struct links *links, const struct mailbox *box, int from, int to,
                        struct pipe_message *message)
{
    uint8_t slot_bits = links->arena.pipe_slot_bits[PIPE_CELLS];
    size_t cell_bytes = box->ring_cell_bytes * TRANSFER_RING_CELLS >> slot_bits;
    if (cell_bytes < LEAST_CELL)
        return;
    message->cells = runner_device_address(&links->runner, mailbox_ring(box, from, to));
    message->cell_bits = size_floor_log2(cell_bytes);
    /* A short message is spread over the warps, but each chunk costs its warp a fence. */
    size_t chunks = ((size_t)1 << slot_bits) / (links->arena.is_on_host ? 1 : SLOTS_A_STRAND);
    message->chunk_bits =
        size_floor_log2(size_min(size_max(message->bytes / chunks, PIPE_STRIP_BYTES), cell_bytes));
}

bool pipes_end_awaits_peer(const struct links *links, const struct channel_end *own,
                           const struct channel_end *peer, bool sends)
{
    for (int ring = 0; ring < PIPE_RINGS; ring++) {
        uint64_t room = (uint64_t)sends << links->arena.pipe_slot_bits[ring];
        if (flag_load(&peer->piped[ring]) + room < flag_load(&own->piped[ring]))
            return true;
    }
    return false;
}
