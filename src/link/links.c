#include "link/links.h"

#include "base/sizes.h"

/* Beyond any value that a stream waits for, and still positive to the GPU's signed comparison. */
#define RELEASED ((uint64_t)1 << 62)

/* Of a pipe. Two for each warp that it takes to fill the link. */
enum {
    MOST_CELLS = 512,
    MOST_CELLS_ON_HOST = 128
};

const char *links_path_name(enum path path)
{
    static const char *const names[] = {[PATH_CPU] = "cpu",
                                        [PATH_DIRECT] = "direct",
                                        [PATH_DEVICE_MAILBOX] = "device-mailbox",
                                        [PATH_HOST_MAILBOX] = "host-mailbox"};
    return names[path];
}

void links_place_in_host_memory(struct mailbox *mailbox, char *memory, size_t bytes_a_rank)
{
    mailbox->stride = bytes_a_rank;
    for (int rank = 0; rank < mailbox->size; rank++)
        mailbox->memory[rank] = place_on_host(memory + (size_t)rank * bytes_a_rank);
}

size_t links_divide_host_mailbox(struct links *links, size_t bytes)
{
    size_t share = bytes / (size_t)links->local_size;
    size_t taken = mailbox_divide(&links->gpu_box, links->local_size, share, share / 2);
    if (links->wants_arena) {
        taken = mailbox_add_slots(&links->gpu_box, taken, share / 4);
        size_t cells = links->gpu_box.ring_cell_bytes * TRANSFER_RING_CELLS / PIPE_STRIP_BYTES;
        links->arena.is_on_host = true;
        taken = arena_divide(&links->arena, links->local_size, share / 2,
                             size_min(cells, MOST_CELLS_ON_HOST), taken);
    }
    links->host_memory_bytes = size_round_up(taken * (size_t)links->local_size, 64 * KIB);
    return taken;
}

enum {
    EIGHTHS = 8
};

static size_t eighths_for_outbox(const struct links *links)
{
    if (links->favours_slots)
        return links->local_size > COLLECTIVE_MOST_STRIDED_RANKS ? 4 : 1;
    return links->wants_arena ? 6 : EIGHTHS;
}

size_t links_bytes_for_slots(const struct links *links, size_t part_bytes)
{
    size_t cells = COLLECTIVE_SLOTS * (size_t)(links->local_size - 1);
    /* With a margin, since each stripe's piece is whole rows. */
    size_t cell = size_min(part_bytes, links->mailbox_bytes) / EIGHTHS * (EIGHTHS + 1);
    return cells * cell * EIGHTHS / size_max(EIGHTHS - eighths_for_outbox(links), 1);
}

size_t links_divide_for_collectives(const struct links *links, struct mailbox *mailbox,
                                    size_t bytes, size_t rings_bytes)
{
    size_t for_outbox = bytes / EIGHTHS * eighths_for_outbox(links);
    size_t taken = mailbox_divide(mailbox, links->local_size, for_outbox, rings_bytes);
    if (!rings_bytes)
        taken = mailbox->outbox_bytes;
    return links->wants_arena ? mailbox_add_slots(mailbox, taken, bytes - for_outbox) : taken;
}

/* It fits the least mapping. */
static size_t divide_for_one_machine(struct links *links)
{
    size_t for_rings = size_min(links->mailbox_bytes / 2, (links->wants_arena ? 256 : 512) * KIB);
    links->first_collective_bytes =
        size_min(links->mailbox_bytes, (links->wants_arena ? 576 : 1536) * KIB);
    size_t taken = links_divide_for_collectives(links, &links->gpu_box,
                                                links->first_collective_bytes, for_rings);
    if (!links->wants_arena)
        return taken;
    size_t most_rings =
        links->mailbox_bytes / 2 < LINKS_LEAST_MAPPING ? for_rings : links->mailbox_bytes / 2;
    size_t cells = most_rings / (size_t)(links->local_size - 1) / PIPE_STRIP_BYTES;
    links->arena.is_on_host = false;
    return arena_divide(&links->arena, links->local_size, links->mailbox_bytes,
                        size_min(cells, MOST_CELLS), taken);
}

size_t links_divide_device_mailbox(struct links *links)
{
    size_t ranks = (size_t)links->local_size;
    size_t most_bytes = 2 * (ranks + size_min(ranks, MOST_RAILS)) * MOST_SLOT_BYTES;
    links->cells = size_round_up(divide_for_one_machine(links), MAILBOX_ALIGNMENT);
    links->cells_bytes = links->spans_machines ? size_min(most_bytes, links->mailbox_bytes / 2) : 0;
    return links->cells + links->cells_bytes;
}

void links_close_device_mailbox(struct links *links)
{
    shareable_unmap(&links->device_memory);
    shareable_unreserve(&links->device_addresses);
    links->device_memory = links->device_addresses = (struct shareable){0};
}

static bool release(void *flags, size_t bytes)
{
    bool changed = false;
    for (uint64_t *flag = flags; flag < (uint64_t *)flags + bytes / sizeof *flag; flag++)
        if (flag_load(flag) != RELEASED) {
            flag_store(flag, RELEASED);
            changed = true;
        }
    return changed;
}

bool links_collectives_are_released(const struct links *links)
{
    return flag_load(&links->gpu_box.sync->granted) == RELEASED;
}

bool links_release_waits(struct links *links)
{
    const struct mailbox *box = &links->gpu_box;
    bool changed = release(box->sync, 2 * (size_t)links->local_size * sizeof *box->sync);
    changed |= release(&links->flags->of[links->local_rank].bell, sizeof(uint64_t));
    changed |= release(&links->flags->of[links->local_rank].granted, sizeof(uint64_t));
    for (int peer = 0; peer < links->local_size; peer++) {
        changed |=
            release(mailbox_end(box, links->local_rank, peer, false), mailbox_end_bytes(box));
        changed |= release(mailbox_end(box, peer, links->local_rank, true), mailbox_end_bytes(box));
    }
    return changed;
}
