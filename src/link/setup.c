#include "link/setup.h"

#include <stdlib.h>
#include <string.h>

#include "base/recorder.h"
#include "base/sizes.h"
#include "link/growth.h"
#include "link/inbox.h"
#include "link/notice.h"
#include "link/path.h"
#include "link/registrations.h"

/* Cells of the CPU's mailbox are small enough to stay in the cores' caches. */
#define CPU_CELL (32 * KIB)
#define CPU_LEAST_SLOT (256 * KIB)
#define CPU_MOST_SLOT (512 * KIB)
#define CPU_RING_CELL (32 * KIB)
#define CPU_MOST_RINGS MIB
#define ALL_EAGER_SLOTS MIB
#define MOST_EAGER_BYTES (32 * KIB)

enum {
    ALL_REPLAYS = 8192, /* over all channels */
    LEAST_REPLAYS = 16
};

static enum setting_path wanted_path(const struct links *links)
{
#define NEEDED_PATH(file, name, path) SETTING_PATH_##path,
    static const enum setting_path needed[] = {SETTING_PATH_AUTO, ALGORITHMS(NEEDED_PATH)};
    if (links->wishes.flags & FERRY_THROUGH_HOST)
        return SETTING_PATH_HOST_MAILBOX;
    return size_max((size_t)settings()->path, needed[settings()->algorithm]);
}

static ferry_status exchange_profiles(struct links *links, struct bootstrap *bootstrap)
{
    const struct gpu *gpu = links->runner.gpu;
    struct profile own;
    memset(&own, 0, sizeof own);
    own.process = process_self();
    own.has_gpu = gpu != NULL;
    if (gpu) {
        own.context_id = gpu->context_id;
        own.gpu = gpu->uuid;
        if (!inbox_open(&own.inbox))
            return error_system("open a socket for the other ranks' GPU memory");
        own.is_under_mps = gpu->under_mps;
        own.is_time_sliced = gpu->is_time_sliced;
    }
    own.is_checked = recorder != NULL;
    own.path_setting = wanted_path(links);
    own.algorithm_setting = (uint8_t)settings()->algorithm;
    own.notices_given = notices_given();
    own.mailbox_bytes = (uint64_t)settings()->mailbox_bytes;
    if (sched_getaffinity(0, sizeof own.cpus, &own.cpus) != 0)
        memset(&own.cpus, 0xff, sizeof own.cpus);
    links->profiles = calloc((size_t)links->local_size, sizeof own);
    if (!links->profiles)
        return error_system("allocate memory");
    return bootstrap_exchange(bootstrap, &own, links->profiles, sizeof own);
}

static struct terms read_profiles(struct links *links)
{
    struct terms terms = {SETTING_PATH_AUTO, 0, true};
    links->mailbox_bytes = SIZE_MAX;
    const struct profile *own = &links->profiles[links->local_rank];
    cpu_set_t cpus = own->cpus;
    links->same_context = links->same_gpu = rank_bit(links->local_rank);
    for (int rank = 0; rank < links->local_size; rank++) {
        const struct profile *profile = &links->profiles[rank];
        bool same_process = process_equal(profile->process, own->process);
        links->same_process |= same_process ? rank_bit(rank) : 0;
        links->same_gpu |= profiles_share_gpu(profile, own) ? rank_bit(rank) : 0;
        if (same_process && profiles_share_gpu(profile, own) &&
            profile->context_id == own->context_id)
            links->same_context |= rank_bit(rank);
        CPU_OR(&cpus, &cpus, &profile->cpus);

        if (profile->path_setting > terms.path)
            terms.path = profile->path_setting;
        links->mailbox_bytes = size_min(links->mailbox_bytes, profile->mailbox_bytes);
        terms.with_gpu |= profile->has_gpu ? rank_bit(rank) : 0;
        terms.can_share_buffers &= profiles_share_gpu(profile, own);
        for (const struct profile *other = links->profiles; other < profile; other++)
            if (process_equal(other->process, profile->process))
                terms.can_share_buffers &= other->context_id == profile->context_id;
    }
    links->direct = links->same_context;
    links->is_crowded = CPU_COUNT(&cpus) < links->local_size;
    return terms;
}

/* Later communicators need this too, since a part of the job may have one rank on each GPU. */
static void note_other_processes(struct links *links)
{
    struct gpu *gpu = links->runner.gpu;
    int others = ranks_count(links->same_gpu & ~links->same_process);
    if (gpu && others && !gpu->under_mps)
        gpu->is_time_sliced = true;
    if (gpu && others > gpu->other_processes)
        gpu->other_processes = others;
}

/* Ranks in one process may share a hardware queue, so that a kernel stands behind the one that
 * waits for it. Ranks that take turns would only be slow. */
static bool can_spin(const struct links *links, bool may_be_slow)
{
    const struct profile *end = links->profiles + links->local_size;
    for (const struct profile *rank = links->profiles; rank < end; rank++) {
        if (!rank->has_gpu || rank->is_checked || (rank->is_time_sliced && !may_be_slow))
            return false;
        for (const struct profile *other = links->profiles; other < rank; other++)
            if (profiles_share_gpu(rank, other) &&
                (process_equal(rank->process, other->process) ||
                 !(may_be_slow || (rank->is_under_mps && other->is_under_mps))))
                return false;
    }
    return links->local_size > 1;
}

static bool wants_arena(const struct links *links)
{
#define ROW_NAME(file, name, path) ROW_##file,
#define IS_FORCED(file, name, path) || forced == ROW_##file
    enum {
        NO_ROW,
        ALGORITHMS(ROW_NAME)
    };
    int forced = links->profiles[0].algorithm_setting;
    if (false ALGORITHMS_IN_ONE_KERNEL(IS_FORCED))
        return can_spin(links, true);
    return (forced == NO_ROW || forced == ROW_eager) && can_spin(links, false);
}

static ferry_status share_host_memory(struct links *links, struct bootstrap *bootstrap,
                                      void **for_growth)
{
    size_t mailbox_bytes = links->mailbox_bytes;
    size_t ranks = (size_t)links->local_size;
    size_t sync_bytes = ranks * sizeof(struct sync_flags);
    size_t replays =
        size_min(size_max(ALL_REPLAYS / (ranks * ranks), LEAST_REPLAYS), TRANSFER_MOST_REPLAYS);
    links->gpu_box.fewer_replays = links->cpu_box.fewer_replays =
        size_floor_log2(TRANSFER_MOST_REPLAYS) - size_floor_log2(replays);
    size_t ends_bytes = ranks * ranks * 2 * mailbox_end_bytes(&links->gpu_box);
    size_t cpu_slot = size_min(size_max(ranks * CPU_CELL, CPU_LEAST_SLOT), CPU_MOST_SLOT);
    size_t cpu_share = mailbox_divide(
        &links->cpu_box, links->local_size, size_min(MAILBOX_SLOTS * cpu_slot, mailbox_bytes),
        size_min(size_max(ranks - 1, 1) * TRANSFER_RING_CELLS * CPU_RING_CELL, CPU_MOST_RINGS));
    links_divide_host_mailbox(links, mailbox_bytes);

    size_t total = 0;
    size_t slots = size_max(ranks * (ranks - 1), 1) * TRANSFER_EAGER_SLOTS;
    links->eager_bytes =
        (size_t)1 << size_floor_log2(
            size_max(size_min(ALL_EAGER_SLOTS / slots, MOST_EAGER_BYTES), MAILBOX_ALIGNMENT));
    size_t eager_slots =
        size_round_up(sizeof(struct gpu_flags) + 2 * sync_bytes + ends_bytes, MAILBOX_ALIGNMENT);
    size_append(&total, eager_slots + (ranks > 1 ? slots * links->eager_bytes : 0));
    links->flags_bytes = total;
    size_t host_memory = size_append(&total, links->host_memory_bytes);
    size_t cpu_flags = size_append(&total, sync_bytes + ends_bytes);
    size_t cpu_memory = size_append(&total, ranks * cpu_share);
    size_t exports = size_append(&total, mappings_table_bytes(ranks));
    size_t registrations = size_append(&total, links->wants_arena ? registrations_bytes(ranks) : 0);
    size_t growth = size_append(&total, growth_shared_bytes(ranks));
    TRY(segment_share(bootstrap, "ferry-links", total, &links->segment));

    char *base = segment_base(links->segment);
    links->flags = (struct gpu_flags *)base;
    links->eager_slots = base + eager_slots;
    links->runner.halted = &links->flags->halted;
    *for_growth = base + growth;
    links->registrations = base + registrations;
    links->host_memory = base + host_memory;
    links->gpu_box.sync = (struct sync_flags *)(links->flags + 1);
    links->gpu_box.replay_sync = links->gpu_box.sync + ranks;
    links->gpu_box.ends = (char *)(links->gpu_box.replay_sync + ranks);
    links->gpu_box.two_shot_above = ranks > 2 ? 512 * KIB / ranks : SIZE_MAX;
    links->cpu_box.sync = (struct sync_flags *)(base + cpu_flags);
    links->cpu_box.ends = (char *)(links->cpu_box.sync + ranks);
    links->cpu_box.two_shot_above = ranks > 1 ? 0 : SIZE_MAX;
    links->cpu_box.answers_in_place = ranks == 2;
    links_place_in_host_memory(&links->cpu_box, base + cpu_memory, cpu_share);
    return mappings_create(base + exports, links->local_rank, links->runner.gpu, false,
                           &links->mappings);
}

ferry_status links_open(struct links *links, struct bootstrap *bootstrap, struct gpu *gpu,
                        struct secret secret)
{
    links->local_rank = bootstrap->local_rank;
    links->local_size = bootstrap->local_size;
    memcpy(links->ranks, bootstrap->ranks, sizeof links->ranks);
    links->spans_machines = bootstrap->roster.machines > 1;
    links->runner.gpu = gpu;
    links->runner.waits = WAIT_BY_HOST;
    TRY(exchange_profiles(links, bootstrap));
    struct terms terms = read_profiles(links);
    note_other_processes(links);
    links->wants_arena = wants_arena(links);
    void *for_growth = NULL;
    TRY(share_host_memory(links, bootstrap, &for_growth));
    if (!terms.with_gpu) {
        links->path = PATH_CPU;
        links_place_in_host_memory(&links->gpu_box, links->host_memory,
                                   links_divide_host_mailbox(links, links->mailbox_bytes));
        return FERRY_OK;
    }
    struct gpu_visit visit = gpu_enter(gpu);
    ferry_status status = path_choose(links, bootstrap, &terms);
    gpu_leave(gpu, visit);
    if (status != FERRY_OK || !links->device_memory.address)
        return status;
    return growth_open(links, for_growth, secret_derive_text(secret, "growth"));
}

static void free_in_context(struct links *links)
{
    for (int role = 0; role < STREAM_ROLES; role++)
        if (links->copy_streams[role])
            cu.stream_destroy(links->copy_streams[role]);
    if (links->scratch)
        cu.free(links->scratch);
    for (int i = 0; i < LINKS_LARGE_TABLES; i++)
        if (links->large_tables[i])
            cu.free(links->large_tables[i]);
    if (links->bundle)
        cu.free(links->bundle);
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
    mappings_close_all(links->mappings);
    if (alive)
        free_in_context(links);
    growth_close(links);
    links_close_device_mailbox(links);
    for (int index = 0; index <= WINDOW_MAILBOX; index++)
        segment_unpin(links->segment, index, &runner->windows[index]);
    gpu_leave(alive, visit);
}

void links_close(struct links *links)
{
    mappings_destroy(links->mappings);
    segment_release(links->segment);
    free(links->profiles);
}
