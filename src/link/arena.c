#include "link/arena.h"

#include "base/sizes.h"

#define MOST_PACKET_PART (128 * KIB)
#define MOST_PACKET_DATA (192 * KIB) /* from all peers */

enum {
    MOST_LINES = 1024,
    HOST_LINE_BYTES = 128,
    MOST_PIPE_PACKETS = 256, /* these two are slots, from all peers */
    MOST_PIPE_CELLS = 1024,
    LEAST_PIPE_SLOTS = 4
};

static void divide_pipes(struct arena *arena, size_t peers, size_t mailbox_bytes, size_t most_cells)
{
    size_t slots[PIPE_RINGS] = {
        [PIPE_PACKETS] =
            size_min(MOST_PIPE_PACKETS, mailbox_bytes / 4 / PIPE_PACKET_SLOT_BYTES) / peers,
        [PIPE_CELLS] = size_min(MOST_PIPE_CELLS / peers, most_cells)};
    for (int ring = 0; ring < PIPE_RINGS; ring++) {
        arena->pipe_slot_bits[ring] = size_floor_log2(size_max(slots[ring], LEAST_PIPE_SLOTS));
        slots[ring] = (size_t)1 << arena->pipe_slot_bits[ring];
    }
    /* The GPU serves reads of one line of host memory in turn. */
    arena->pipe_flag_bits = size_floor_log2(arena->is_on_host ? HOST_LINE_BYTES : sizeof(uint64_t));
    size_t flags = slots[PIPE_PACKETS] + 2 * slots[PIPE_CELLS];
    arena->pipe_bytes = slots[PIPE_PACKETS] * PIPE_PACKET_SLOT_BYTES +
                        size_round_up(flags << arena->pipe_flag_bits, COLLECTIVE_ROW_BYTES);
}

size_t arena_divide(struct arena *arena, int size, size_t mailbox_bytes, size_t most_cells,
                    size_t taken)
{
    size_t peers = (size_t)size - 1;
    size_t part = size_min(size_min(MOST_PACKET_DATA, mailbox_bytes / 8) / peers, MOST_PACKET_PART);
    arena->packet_part_bytes =
        size_max(size_round_down(part, COLLECTIVE_ROW_BYTES), COLLECTIVE_ROW_BYTES);
    arena->stripes = (unsigned)size_min(COLLECTIVE_MOST_STRIPES, MOST_LINES / (size_t)size);
    arena->offset = size_round_up(taken, COLLECTIVE_ROW_BYTES);
    arena->packets = size_round_up(arena->stripes * (size_t)size * sizeof(struct collective_line),
                                   COLLECTIVE_ROW_BYTES);
    /* There are two halves, and half of a packet is its flag. */
    arena->pipes = arena->packets + 4 * peers * arena->packet_part_bytes;
    divide_pipes(arena, peers, mailbox_bytes, most_cells);
    return arena->offset + arena->pipes + peers * arena->pipe_bytes;
}
