#include "link/links.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "link/notice.h"
#include "link/probe.h"

/* Cells of the CPU's mailbox are small enough to stay in the cores' caches. */
#define CPU_CELL (32 * KIB)
#define CPU_LEAST_SLOT (256 * KIB)
#define CPU_MOST_SLOT (512 * KIB)
#define CPU_RING_CELL (32 * KIB)
#define CPU_MOST_RINGS MIB
#define LEAST_PINNED_MAILBOX (128 * KIB)

/* Beyond any value that a stream waits for, and still positive to the GPU's signed comparison. */
#define RELEASED ((uint64_t)1 << 62)

/* What all ranks' settings come to: the most cautious of them. */
struct terms {
    enum setting_path path;
    size_t mailbox_bytes;
    rank_set with_gpu;
    bool can_share_buffers; /* all are on one GPU, and no process has two contexts there */
};

const char *links_path_name(enum path path)
{
    static const char *const names[] = {[PATH_CPU] = "cpu",
                                        [PATH_DIRECT] = "direct",
                                        [PATH_DEVICE_MAILBOX] = "device-mailbox",
                                        [PATH_HOST_MAILBOX] = "host-mailbox"};
    return names[path];
}

static ferry_status exchange_profiles(struct links *links, struct meeting *meeting)
{
    const struct gpu *gpu = links->runner.gpu;
    struct profile own;
    memset(&own, 0, sizeof own);
    own.process = process_self();
    own.has_gpu = gpu != NULL;
    if (gpu) {
        own.context_id = gpu->context_id;
        own.gpu = gpu->uuid;
    }
    own.path_setting = links->wishes.flags & FERRY_THROUGH_HOST ? SETTING_PATH_HOST_MAILBOX
                                                                : (uint8_t)settings()->path;
    own.notices_given = notices_given();
    own.mailbox_bytes = (uint64_t)settings()->mailbox_bytes;
    if (sched_getaffinity(0, sizeof own.cpus, &own.cpus) != 0)
        memset(&own.cpus, 0xff, sizeof own.cpus);
    links->profiles = calloc((size_t)links->size, sizeof own);
    if (!links->profiles)
        return error_system("allocate memory");
    return meeting_exchange(meeting, &own, links->profiles, sizeof own);
}

static bool share_gpu(const struct profile *a, const struct profile *b)
{
    return a->has_gpu && b->has_gpu && memcmp(&a->gpu, &b->gpu, sizeof a->gpu) == 0;
}

static struct terms read_profiles(struct links *links)
{
    struct terms terms = {SETTING_PATH_AUTO, SIZE_MAX, 0, true};
    const struct profile *own = &links->profiles[links->rank];
    cpu_set_t cpus = own->cpus;
    links->same_context = links->same_gpu = rank_bit(links->rank);
    for (int rank = 0; rank < links->size; rank++) {
        const struct profile *profile = &links->profiles[rank];
        bool same_process = process_equal(profile->process, own->process);
        links->same_process |= same_process ? rank_bit(rank) : 0;
        links->same_gpu |= share_gpu(profile, own) ? rank_bit(rank) : 0;
        if (same_process && share_gpu(profile, own) && profile->context_id == own->context_id)
            links->same_context |= rank_bit(rank);
        CPU_OR(&cpus, &cpus, &profile->cpus);

        if (profile->path_setting > terms.path)
            terms.path = profile->path_setting;
        terms.mailbox_bytes = size_min(terms.mailbox_bytes, profile->mailbox_bytes);
        terms.with_gpu |= profile->has_gpu ? rank_bit(rank) : 0;
        terms.can_share_buffers &= share_gpu(profile, own);
        for (const struct profile *other = links->profiles; other < profile; other++)
            if (process_equal(other->process, profile->process))
                terms.can_share_buffers &= other->context_id == profile->context_id;
    }
    links->direct = links->same_context;
    links->is_crowded = CPU_COUNT(&cpus) < links->size;
    return terms;
}

static void place_in_host_memory(struct mailbox *mailbox, char *memory, size_t bytes_a_rank)
{
    for (int rank = 0; rank < mailbox->size; rank++)
        mailbox->memory[rank] = place_on_host(memory + (size_t)rank * bytes_a_rank);
}

/* All ranks pin all of it, so `bytes` is divided among them. Returns what one rank takes. */
static size_t divide_host_mailbox(struct links *links, size_t bytes)
{
    size_t share = bytes / (size_t)links->size;
    size_t taken = mailbox_divide(&links->gpu_box, links->size, share, share / 2);
    links->host_memory_bytes = size_round_up(taken * (size_t)links->size, 64 * KIB);
    return taken;
}

static ferry_status share_host_memory(struct links *links, struct meeting *meeting,
                                      size_t mailbox_bytes)
{
    size_t ranks = (size_t)links->size;
    size_t board_bytes = ranks * sizeof(struct board_row);
    size_t ends_bytes = ranks * ranks * 2 * sizeof(struct channel_end);
    size_t cpu_slot = size_min(size_max(ranks * CPU_CELL, CPU_LEAST_SLOT), CPU_MOST_SLOT);
    size_t cpu_share = mailbox_divide(
        &links->cpu_box, links->size, size_min(MAILBOX_SLOTS * cpu_slot, mailbox_bytes),
        size_min(size_max(ranks - 1, 1) * TRANSFER_RING_CELLS * CPU_RING_CELL, CPU_MOST_RINGS));
    divide_host_mailbox(links, mailbox_bytes);

    size_t total = 0;
    size_append(&total, sizeof(struct gpu_flags) + 2 * board_bytes + ends_bytes);
    links->flags_bytes = total;
    size_t host_memory = size_append(&total, links->host_memory_bytes);
    size_t cpu_flags = size_append(&total, board_bytes + ends_bytes);
    size_t cpu_memory = size_append(&total, ranks * cpu_share);
    size_t exports = size_append(&total, sizeof(struct export_board) +
                                             ranks * sizeof links->mappings.board->slots[0]);
    TRY(segment_share(meeting, "ferry-links", total, &links->segment));

    char *base = segment_base(links->segment);
    links->flags = (struct gpu_flags *)base;
    links->runner.halted = &links->flags->halted;
    links->host_memory = base + host_memory;
    links->gpu_box.board = (struct board_row *)(links->flags + 1);
    links->gpu_box.replay_board = links->gpu_box.board + ranks;
    links->gpu_box.ends = (struct channel_end *)(links->gpu_box.replay_board + ranks);
    links->gpu_box.relay_above = ranks > 2 ? 512 * KIB / ranks : SIZE_MAX;
    links->cpu_box.board = (struct board_row *)(base + cpu_flags);
    links->cpu_box.ends = (struct channel_end *)(links->cpu_box.board + ranks);
    links->cpu_box.relay_above = ranks > 1 ? 0 : SIZE_MAX;
    links->cpu_box.answers_in_place = ranks == 2;
    place_in_host_memory(&links->cpu_box, base + cpu_memory, cpu_share);
    links->mappings = (struct mappings){.rank = links->rank,
                                        .gpu = links->runner.gpu,
                                        .board = (struct export_board *)(base + exports)};
    return FERRY_OK;
}

/* Gives up well before the other ranks would, so that they hear the reason. */
static ferry_status await_earlier_work(const struct links *links, const struct meeting *meeting)
{
    int64_t start = clock_now();
    int64_t timeout = settings()->init_timeout;
    cu_result result = CU_OK;
    while ((result = cu.stream_query(links->runner.gpu->stream)) == CU_ERR_NOT_READY) {
        int64_t now = clock_now();
        if (timeout && now > meeting->deadline - timeout / 4)
            return error_set(FERRY_ERR_TIMEOUT,
                             "earlier work on rank %d's GPU held up start-up for most of "
                             "FERRY_INIT_TIMEOUT.\n  If that is a pending call of another "
                             "communicator, its peers must match it before they make this one.",
                             links->names[links->rank]);
        if (meeting->check)
            TRY(meeting->check(meeting->check_context));
        if (now - start > MILLISECOND)
            clock_sleep(100 * MICROSECOND);
    }
    TRY_CUDA(result, "clear GPU memory");
    return FERRY_OK;
}

/* `meeting` is NULL after start-up. */
static ferry_status prepare_gpu(struct links *links, const struct meeting *meeting,
                                struct cause *slower_waits)
{
    cu_stream stream = links->runner.gpu->stream;
    TRY_CUDA(cu.allocate(&links->scratch, KERNEL_TABLE_BYTES + PROBE_BYTES), "allocate GPU memory");
    TRY_CUDA(cu.fill(links->scratch, 0, KERNEL_TABLE_BYTES, stream), "clear GPU memory");
    /* The program's work may share this hardware queue, and must not use up the probe's deadline.
     */
    if (meeting)
        TRY(await_earlier_work(links, meeting));
    else
        TRY_CUDA(cu.stream_synchronize(stream), "clear GPU memory");
    probe_waits(links, slower_waits);
    return FERRY_OK;
}

static void pin_host_mailbox(struct links *links, struct cause *cause)
{
    struct runner *runner = &links->runner;
    if (runner->gpu && runner->waits != WAIT_BY_HOST && links->size > 1 &&
        segment_pin(links->segment, WINDOW_MAILBOX, links->host_memory, links->host_memory_bytes,
                    &runner->windows[WINDOW_MAILBOX]) != FERRY_OK)
        snprintf(cause->text, sizeof cause->text, "rank %d %.150s", links->names[links->rank],
                 ferry_last_error());
}

/* Without these the path still works, with kernels that read host memory themselves. */
static void prepare_copy_engines(struct links *links)
{
    if (!links->runner.windows[WINDOW_MAILBOX].bytes || links->path == PATH_DIRECT ||
        links->runner.waits != WAIT_BY_MEMORY_OPERATIONS)
        return;
    if (cu.stream_create(&links->lane_streams[LANE_OUT], CU_STREAM_IS_NON_BLOCKING) == CU_OK &&
        cu.stream_create(&links->lane_streams[LANE_IN], CU_STREAM_IS_NON_BLOCKING) == CU_OK &&
        cu.allocate(&links->image, (size_t)links->size * links->gpu_box.outbox_bytes) != CU_OK)
        links->image = 0;
}

/* Shrinks it until all ranks can pin it. A rank that cannot pin even the least has `cannot_pin`. */
static ferry_status open_host_mailbox(struct links *links, struct meeting *meeting, size_t bytes,
                                      struct cause *cannot_pin)
{
    for (struct cause shrunk = {0};; bytes /= 4) {
        place_in_host_memory(&links->gpu_box, links->host_memory,
                             divide_host_mailbox(links, bytes));
        struct cause own = {0};
        pin_host_mailbox(links, &own);
        struct cause any = own;
        TRY(probe_agree(meeting, &any));
        if (!any.text[0] && shrunk.text[0])
            notice_give(links, NOTICE_SMALL_MAILBOX, shrunk.text);
        if (!any.text[0] || bytes <= LEAST_PINNED_MAILBOX) {
            if (own.text[0]) {
                links->runner.waits = WAIT_BY_HOST;
                *cannot_pin = own;
            }
            return FERRY_OK;
        }
        shrunk = any;
        segment_unpin(links->segment, WINDOW_MAILBOX, &links->runner.windows[WINDOW_MAILBOX]);
        /* Ranks of one process share the pinning, which must be gone before it is made anew. */
        TRY(probe_agree(meeting, &any));
    }
}

static ferry_status announce_waits(struct links *links, struct meeting *meeting,
                                   const struct cause *own)
{
    for (enum wait_method method = WAIT_BY_KERNEL; method <= WAIT_BY_HOST; method++) {
        struct cause cause = links->runner.waits == method ? *own : (struct cause){0};
        TRY(probe_agree(meeting, &cause));
        if (cause.text[0])
            notice_give(links, method == WAIT_BY_HOST ? NOTICE_BLOCKING : NOTICE_SPINNING,
                        cause.text);
    }
    return FERRY_OK;
}

static ferry_status announce_path(const struct links *links, const struct terms *terms,
                                  const struct cause *no_device_mailbox, const struct cause *no_ipc)
{
    const char *cause = no_device_mailbox->text[0] ? no_device_mailbox->text : no_ipc->text;
    if ((terms->path == SETTING_PATH_DIRECT && links->path != PATH_DIRECT) ||
        (terms->path == SETTING_PATH_DEVICE_MAILBOX && links->path != PATH_DEVICE_MAILBOX))
        return error_set(FERRY_ERR_UNSUPPORTED,
                         "FERRY_PATH=%s is not possible here, because %s. Unset it, and Ferry "
                         "finds a path that works.",
                         terms->path == SETTING_PATH_DIRECT ? "direct" : "device-mailbox",
                         cause[0] ? cause : "the ranks are on different GPUs or contexts");
    if (links->path == PATH_HOST_MAILBOX && no_device_mailbox->text[0])
        notice_give(links, NOTICE_HOST_MAILBOX, cause);
    else if (no_ipc->text[0])
        notice_give(links, NOTICE_NO_DIRECT, no_ipc->text);
    return FERRY_OK;
}

static ferry_status choose_path(struct links *links, struct meeting *meeting,
                                const struct terms *terms)
{
    struct cause slower_waits = {0};
    struct cause no_device_mailbox = {0};
    struct cause no_ipc = {0};
    if (links->runner.gpu)
        TRY(prepare_gpu(links, meeting, &slower_waits));

    rank_set without_gpu = ranks_below(links->size) & ~terms->with_gpu;
    bool on_device = terms->path != SETTING_PATH_HOST_MAILBOX && links->size > 1;
    size_t bytes = terms->mailbox_bytes;
    if (on_device && without_gpu)
        snprintf(no_device_mailbox.text, sizeof no_device_mailbox.text,
                 "rank %d had no GPU when the communicator was made",
                 links->names[ranks_first(without_gpu)]);
    else if (on_device)
        TRY(probe_device_mailbox(links, meeting, &bytes, &no_device_mailbox));
    on_device &= !no_device_mailbox.text[0];
    if (on_device && bytes < terms->mailbox_bytes)
        notice_give(links, NOTICE_SMALL_MAILBOX, "GPU memory is short");

    links->path = on_device ? PATH_DEVICE_MAILBOX : PATH_HOST_MAILBOX;
    if (terms->path <= SETTING_PATH_DIRECT) {
        TRY(probe_ipc(links, meeting, &no_ipc));
        if (!no_ipc.text[0])
            links->direct |= links->same_gpu & ~links->same_process;
        if (!no_ipc.text[0] && terms->can_share_buffers)
            links->path = PATH_DIRECT;
    }
    /* A context that has broken makes every probe fail, and no path would work in it. */
    cu_result health = links->runner.gpu ? cu.stream_query(links->runner.gpu->stream) : CU_OK;
    if (health != CU_OK && health != CU_ERR_NOT_READY)
        return driver_error(health, "test the links between the ranks");
    if (links->size == 1)
        links->path = PATH_DIRECT;
    else
        TRY(announce_path(links, terms, &no_device_mailbox, &no_ipc));
    if (!on_device) {
        TRY(open_host_mailbox(links, meeting, terms->mailbox_bytes, &slower_waits));
        prepare_copy_engines(links);
    }
    return announce_waits(links, meeting, &slower_waits);
}

ferry_status links_open(struct links *links, struct meeting *meeting, struct gpu *gpu)
{
    links->rank = meeting->rank;
    links->size = meeting->size;
    memcpy(links->names, meeting->names, sizeof links->names);
    links->runner.gpu = gpu;
    links->runner.waits = WAIT_BY_HOST;
    TRY(exchange_profiles(links, meeting));
    struct terms terms = read_profiles(links);
    TRY(share_host_memory(links, meeting, terms.mailbox_bytes));
    if (!terms.with_gpu) {
        links->path = PATH_CPU;
        place_in_host_memory(&links->gpu_box, links->host_memory,
                             divide_host_mailbox(links, terms.mailbox_bytes));
        return FERRY_OK;
    }
    struct gpu_visit visit = gpu_enter(gpu);
    ferry_status status = choose_path(links, meeting, &terms);
    gpu_leave(gpu, visit);
    return status;
}

ferry_status links_attach_late(struct links *links, struct gpu *gpu)
{
    links->runner.gpu = gpu;
    /* The other ranks of this process do not know that they may share its context, so their waits
     * could end up queued ahead of its signals. It therefore stays with blocking calls. */
    if (ranks_count(links->same_process) > 1)
        return FERRY_OK;
    struct gpu_visit visit = gpu_enter(gpu);
    struct cause cause = {0};
    ferry_status status = prepare_gpu(links, NULL, &cause);
    struct cause cannot_pin = {0};
    pin_host_mailbox(links, &cannot_pin);
    if (status != FERRY_OK || cannot_pin.text[0])
        links->runner.waits = WAIT_BY_HOST;
    else
        prepare_copy_engines(links);
    gpu_leave(gpu, visit);
    return status;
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

bool links_release_waits(struct links *links)
{
    const struct mailbox *box = &links->gpu_box;
    bool changed = release(box->board, 2 * (size_t)links->size * sizeof *box->board);
    changed |= release(&links->flags->of[links->rank].bell, sizeof(uint64_t));
    changed |= release(&links->flags->of[links->rank].granted, sizeof(uint64_t));
    for (int peer = 0; peer < links->size; peer++) {
        changed |= release(mailbox_end(box, links->rank, peer, false), sizeof *box->ends);
        changed |= release(mailbox_end(box, peer, links->rank, true), sizeof *box->ends);
    }
    return changed;
}

static void free_in_context(struct links *links)
{
    for (int lane = 0; lane < LANES; lane++)
        if (links->lane_streams[lane])
            cu.stream_destroy(links->lane_streams[lane]);
    if (links->scratch)
        cu.free(links->scratch);
    if (links->image)
        cu.free(links->image);
}

void links_close_gpu(struct links *links)
{
    struct runner *runner = &links->runner;
    if (!runner->gpu)
        return;
    /* What a destroyed context held is gone, and its addresses may be the program's by now. */
    const struct gpu *alive = gpu_is_alive(runner->gpu) ? runner->gpu : NULL;
    struct gpu_visit visit = gpu_enter(alive);
    mappings_close_all(&links->mappings);
    if (alive)
        free_in_context(links);
    for (int rank = 0; rank < links->size; rank++)
        shareable_close(&links->device_memory[rank]);
    for (int index = 0; index <= WINDOW_MAILBOX; index++)
        segment_unpin(links->segment, index, &runner->windows[index]);
    gpu_leave(alive, visit);
}

void links_close(struct links *links)
{
    segment_release(links->segment);
    free(links->profiles);
}
