#include "link/path.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/reminder.h"
#include "base/sizes.h"
#include "link/notice.h"
#include "link/probe.h"
#include "link/speed.h"

#define LEAST_PINNED_MAILBOX (128 * KIB)

enum {
    /* More would fill no link, and leave less of the GPU for the program's own kernels. */
    MOST_STRIPES_OVER_A_LINK = 32
};

/* Gives up well before the other ranks would, so that they hear the reason. */
static ferry_status await_earlier_work(const struct links *links, const struct bootstrap *bootstrap)
{
    int64_t start = clock_now();
    int64_t timeout = settings()->init_timeout;
    struct reminder reminder = reminder_start();
    cu_result result = CU_OK;
    while ((result = cu.stream_query(links->runner.gpu->stream)) == CU_ERR_NOT_READY) {
        int64_t now = clock_now();
        if (timeout && now > bootstrap->deadline - timeout / 4)
            return error_set(FERRY_ERR_TIMEOUT,
                             "earlier work on rank %d's GPU held up start-up for most of "
                             "FERRY_INIT_TIMEOUT.\n  If that is a pending call of another "
                             "communicator, its peers must match it before they make this one.",
                             links->ranks[links->local_rank]);
        if (reminder_is_due(&reminder))
            reminder_give(&reminder, links->ranks[links->local_rank],
                          "earlier work on its GPU. If that is a pending call of another "
                          "communicator, its peers must match it before they make this one.");
        if (bootstrap->check)
            TRY(bootstrap->check(bootstrap->check_context));
        if (now - start > MILLISECOND)
            clock_sleep(100 * MICROSECOND);
    }
    TRY_CUDA(result, "clear GPU memory");
    return FERRY_OK;
}

/* `bootstrap` is NULL after start-up. */
static ferry_status prepare_gpu(struct links *links, const struct bootstrap *bootstrap,
                                struct cause *slower_waits)
{
    cu_stream stream = links->runner.gpu->stream;
    size_t bytes = KERNEL_TABLE_BYTES + PROBE_BYTES + sizeof(struct pipe_state);
    TRY_CUDA(cu.allocate(&links->scratch, bytes), "allocate GPU memory");
    TRY_CUDA(cu.fill(links->scratch, 0, bytes, stream), "clear GPU memory");
    links->arena.state = links->scratch + KERNEL_TABLE_BYTES + PROBE_BYTES;
    /* The program's work may share this hardware queue, and must not use up the probe's deadline.
     */
    if (bootstrap)
        TRY(await_earlier_work(links, bootstrap));
    else
        TRY_CUDA(cu.stream_synchronize(stream), "clear GPU memory");
    probe_waits(links, slower_waits);
    return FERRY_OK;
}

static void pin_host_mailbox(struct links *links, struct cause *cause)
{
    struct runner *runner = &links->runner;
    if (runner->gpu && runner->waits != WAIT_BY_HOST && links->local_size > 1 &&
        segment_pin(links->segment, WINDOW_MAILBOX, links->host_memory, links->host_memory_bytes,
                    &runner->windows[WINDOW_MAILBOX]) != FERRY_OK)
        snprintf(cause->text, sizeof cause->text, "rank %d %.150s", links->ranks[links->local_rank],
                 ferry_last_error());
}

/* Without these the path still works, with kernels that read host memory themselves. */
static void prepare_copy_engines(struct links *links)
{
    if (!links->runner.windows[WINDOW_MAILBOX].bytes || links->path == PATH_DIRECT ||
        links->runner.waits != WAIT_BY_MEMORY_OPERATIONS)
        return;
    if (cu.stream_create(&links->copy_streams[COPY_STREAM_OUT], CU_STREAM_IS_NON_BLOCKING) == CU_OK)
        cu.stream_create(&links->copy_streams[COPY_STREAM_IN], CU_STREAM_IS_NON_BLOCKING);
}

/* Shrinks it until all ranks can pin it. A rank that cannot pin even the least has `cannot_pin`. */
static ferry_status open_host_mailbox(struct links *links, struct bootstrap *bootstrap,
                                      size_t bytes, struct cause *cannot_pin)
{
    for (struct cause shrunk = {0};; bytes /= 4) {
        links_place_in_host_memory(&links->gpu_box, links->host_memory,
                                   links_divide_host_mailbox(links, bytes));
        struct cause own = {0};
        pin_host_mailbox(links, &own);
        struct cause any = own;
        TRY(probe_agree(bootstrap, &any));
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
        TRY(probe_agree(bootstrap, &any));
    }
}

static ferry_status announce_waits(struct links *links, struct bootstrap *bootstrap,
                                   const struct cause *own)
{
    for (enum wait_method method = WAIT_BY_KERNEL; method <= WAIT_BY_HOST; method++) {
        struct cause cause = links->runner.waits == method ? *own : (struct cause){0};
        TRY(probe_agree(bootstrap, &cause));
        if (cause.text[0])
            notice_give(links, method == WAIT_BY_HOST ? NOTICE_BLOCKING : NOTICE_SPINNING,
                        cause.text);
    }
    return FERRY_OK;
}

static ferry_status refuse_path(const char *setting, const char *cause)
{
    return error_set(
        FERRY_ERR_UNSUPPORTED,
        "%s is not possible here, because %s. Unset it, and Ferry finds a path that works.",
        setting, cause[0] ? cause : "the ranks are on different GPUs or contexts");
}

static ferry_status announce_path(const struct links *links, const struct terms *terms,
                                  const struct cause *no_device_mailbox, const struct cause *no_ipc)
{
    const char *cause = no_device_mailbox->text[0] ? no_device_mailbox->text : no_ipc->text;
    bool is_for_algorithm = settings()->algorithm && !settings()->path;
    if (terms->path == SETTING_PATH_DIRECT && links->path != PATH_DIRECT)
        return refuse_path(is_for_algorithm ? "FERRY_ALGORITHM=direct" : "FERRY_PATH=direct",
                           cause);
    if (terms->path == SETTING_PATH_DEVICE_MAILBOX && links->path != PATH_DEVICE_MAILBOX)
        return refuse_path("FERRY_PATH=device-mailbox", cause);
    if (links->path == PATH_HOST_MAILBOX && no_device_mailbox->text[0])
        notice_give(links, NOTICE_HOST_MAILBOX, cause);
    else if (no_ipc->text[0])
        notice_give(links, NOTICE_NO_DIRECT, no_ipc->text);
    return FERRY_OK;
}

/* A multiprocessor holds one block of a call. This leaves room for other kernels, except in a long
 * call within one GPU, whose memory it takes all of them to keep busy. */
static unsigned count_blocks(const struct links *links, bool is_long)
{
    const struct gpu *gpu = links->runner.gpu;
    size_t share = (size_t)(gpu->kernels.multiprocessors / (1 + gpu->other_processes));
    size_t blocks = gpu->other_processes ? share * 3 / 4 : share / 2;
    if (links->arena.is_on_host || links->same_gpu != ranks_below(links->local_size))
        blocks = size_min(blocks, MOST_STRIPES_OVER_A_LINK);
    else if (is_long && gpu->other_processes)
        blocks = share;
    return (unsigned)size_max(blocks, 1);
}

/* If all ranks can queue kernels. The slowest link and the smallest GPU count for all. */
static ferry_status open_arena(struct links *links, struct bootstrap *bootstrap,
                               const struct terms *terms, bool is_on_host)
{
    struct arena *arena = &links->arena;
    struct ability {
        struct link_speed speed;
        unsigned stripes, long_stripes; /* 0 if it cannot */
    } own = {0}, all[FERRY_MAX_RANKS];
    if (links->runner.waits != WAIT_BY_HOST) {
        TRY(speed_measure(links, &own.speed));
        own.stripes = count_blocks(links, false);
        own.long_stripes = count_blocks(links, true);
    }
    arena->long_stripes = arena->stripes;
    TRY(bootstrap_exchange(bootstrap, &own, all, sizeof own));
    struct link_speed *speed = &arena->speed;
    *speed = own.speed;
    for (const struct ability *each = all; each < all + links->local_size; each++) {
        arena->stripes = (unsigned)size_min(arena->stripes, each->stripes);
        arena->long_stripes = (unsigned)size_min(arena->long_stripes, each->long_stripes);
        if (each->speed.latency > speed->latency)
            speed->latency = each->speed.latency;
        if (each->speed.write < speed->write)
            speed->write = each->speed.write;
        if (each->speed.read < speed->read)
            speed->read = each->speed.read;
    }
    arena->is_open = arena->stripes > 0;
    arena->may_map_buffers = arena->is_open && !is_on_host && terms->path != SETTING_PATH_MAILBOX;
    if (arena->is_open && links->ranks[links->local_rank] == 0)
        log_line(SETTING_LOG_INFO,
                 "kernels reach %s memory in %.1f us, write %.0f GB/s and read %.0f GB/s",
                 is_on_host ? "host" : "each other's", speed->latency / 1000, speed->write,
                 speed->read);
    return FERRY_OK;
}

ferry_status path_choose(struct links *links, struct bootstrap *bootstrap,
                         const struct terms *terms)
{
    struct cause slower_waits = {0};
    struct cause no_device_mailbox = {0};
    struct cause no_ipc = {0};
    if (links->runner.gpu)
        TRY(prepare_gpu(links, bootstrap, &slower_waits));

    rank_set without_gpu = ranks_below(links->local_size) & ~terms->with_gpu;
    bool on_device = terms->path != SETTING_PATH_HOST_MAILBOX && links->local_size > 1;
    bool may_be_direct = terms->path <= SETTING_PATH_DIRECT && terms->can_share_buffers;
    links->favours_slots = links->wants_arena && !may_be_direct;
    if (on_device && without_gpu)
        snprintf(no_device_mailbox.text, sizeof no_device_mailbox.text,
                 "rank %d had no GPU when the communicator was made",
                 links->ranks[ranks_first(without_gpu)]);
    else if (on_device)
        TRY(probe_device_mailbox(links, bootstrap, &no_device_mailbox));
    on_device &= !no_device_mailbox.text[0];

    links->path = on_device ? PATH_DEVICE_MAILBOX : PATH_HOST_MAILBOX;
    if (terms->path <= SETTING_PATH_DIRECT) {
        TRY(probe_ipc(links, bootstrap, &no_ipc));
        if (!no_ipc.text[0])
            links->direct |= links->same_gpu & ~links->same_process;
        if (!no_ipc.text[0] && terms->can_share_buffers)
            links->path = PATH_DIRECT;
    }
    /* A context that has broken makes every probe fail, and no path would work in it. */
    cu_result health = links->runner.gpu ? cu.stream_query(links->runner.gpu->stream) : CU_OK;
    if (health != CU_OK && health != CU_ERR_NOT_READY)
        return driver_error(health, "test the links between the ranks");
    if (links->local_size == 1)
        links->path = PATH_DIRECT;
    else
        TRY(announce_path(links, terms, &no_device_mailbox, &no_ipc));
    if (!on_device) {
        TRY(open_host_mailbox(links, bootstrap, links->mailbox_bytes, &slower_waits));
        prepare_copy_engines(links);
    }
    TRY(announce_waits(links, bootstrap, &slower_waits));
    return links->wants_arena ? open_arena(links, bootstrap, terms, !on_device) : FERRY_OK;
}

ferry_status path_attach_late(struct links *links, struct gpu *gpu)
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
