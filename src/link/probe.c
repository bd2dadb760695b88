#include "link/probe.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/sizes.h"

#define PROBE_DEADLINE (10 * SECOND)

enum {
    CELL = MAILBOX_ALIGNMENT
};

__attribute__((format(printf, 2, 3))) static void blame(struct cause *cause, const char *format,
                                                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!cause->text[0])
        vsnprintf(cause->text, sizeof cause->text, format, arguments);
    va_end(arguments);
}

ferry_status probe_agree(struct bootstrap *bootstrap, struct cause *cause)
{
    struct cause all[FERRY_MAX_RANKS];
    TRY(bootstrap_exchange(bootstrap, cause, all, sizeof *cause));
    for (int rank = bootstrap->local_size; rank--;)
        if (all[rank].text[0])
            *cause = all[rank];
    return FERRY_OK;
}

static ferry_status finish(const struct gpu *gpu)
{
    int64_t start = clock_now();
    cu_result result = CU_OK;
    while ((result = cu.stream_query(gpu->stream)) == CU_ERR_NOT_READY) {
        int64_t waited = clock_now() - start;
        if (waited > PROBE_DEADLINE)
            return error_set(FERRY_ERR_TIMEOUT, "a test did not finish in time");
        if (waited > MILLISECOND)
            clock_sleep(100 * MICROSECOND);
    }
    TRY_CUDA(result, "finish a test");
    return FERRY_OK;
}

ferry_status probe_run(struct links *links, struct steps *steps)
{
    cu_stream streams[STREAM_ROLES] = {links->runner.gpu->stream};
    ferry_status status = runner_queue(&links->runner, steps, streams);
    steps_free(steps);
    return status == FERRY_OK ? finish(links->runner.gpu) : status;
}

static bool can_wait_by(struct links *links, enum wait_method method)
{
    uint64_t *flag = &links->flags->of[links->local_rank].probe;
    uint64_t start = flag_load(flag) + 1;
    flag_store(flag, start);
    struct steps steps = {0};
    steps_wait(&steps, flag, start, links->local_rank);
    steps_signal(&steps, flag, start + 1);
    links->runner.waits = method;
    if (probe_run(links, &steps) != FERRY_OK)
        return false;
    if (flag_load(flag) != start + 1)
        error_describe("the GPU's write to pinned memory was lost");
    return flag_load(flag) == start + 1;
}

void probe_waits(struct links *links, struct cause *cause)
{
    struct runner *runner = &links->runner;
    runner->waits = WAIT_BY_HOST;
    if (settings()->wait == SETTING_WAIT_HOST)
        return;
    if (segment_pin(links->segment, WINDOW_FLAGS, links->flags, links->flags_bytes,
                    &runner->windows[WINDOW_FLAGS]) != FERRY_OK) {
        blame(cause, "rank %d %s", links->ranks[links->local_rank], ferry_last_error());
        return;
    }
    if (settings()->wait == SETTING_WAIT_AUTO) {
        int offered = 0;
        cu.device_attribute(&offered, CU_DEVICE_64_BIT_MEMORY_OPERATIONS, runner->gpu->device);
        if (offered && can_wait_by(links, WAIT_BY_MEMORY_OPERATIONS))
            return;
    }
    if (can_wait_by(links, WAIT_BY_KERNEL)) {
        if (settings()->wait == SETTING_WAIT_AUTO)
            blame(cause, "rank %d's driver has no working stream memory operations",
                  links->ranks[links->local_rank]);
        return;
    }
    blame(cause, "rank %d cannot use pinned memory: %s", links->ranks[links->local_rank],
          ferry_last_error());
    runner->waits = WAIT_BY_HOST;
    segment_unpin(links->segment, WINDOW_FLAGS, &runner->windows[WINDOW_FLAGS]);
}

static unsigned char pattern_of(int rank)
{
    return (unsigned char)(0x80 + rank);
}

static struct place scratch_cell(const struct links *links, int index)
{
    return (struct place){links->scratch + KERNEL_TABLE_BYTES + (size_t)index * CELL, SPACE_DEVICE};
}

static struct place mailbox_cell(const struct links *links, int owner, int writer)
{
    return place_add(links->gpu_box.memory[owner], (size_t)writer * CELL);
}

/* Fills this rank's first scratch cell with its pattern, and copies that to `targets`. */
static ferry_status write_pattern(struct links *links, const struct place *targets, int count)
{
    struct place own = scratch_cell(links, 0);
    TRY_CUDA(cu.fill(own.address, pattern_of(links->local_rank), CELL, links->runner.gpu->stream),
             "fill device memory");
    struct steps steps = {0};
    steps_combine(&steps, COMBINE_COPY, CELL, &own, 1, targets, count);
    return probe_run(links, &steps);
}

/* Reads `cells` with a kernel. Gives the first that lacks its writer's pattern, or `count`. */
static ferry_status find_wrong(struct links *links, const struct place *cells, const int *writers,
                               int count, int *wrong)
{
    struct steps steps = {0};
    for (int i = 0; i < count; i++)
        steps_copy(&steps, cells[i], scratch_cell(links, 1 + i), CELL);
    TRY(probe_run(links, &steps));
    unsigned char bytes[PROBE_BYTES];
    TRY(runner_copy(&links->runner, scratch_cell(links, 1), place_on_host(bytes),
                    (size_t)count * CELL));
    int at = 0;
    while (at < count * CELL && bytes[at] == pattern_of(writers[at / CELL]))
        at++;
    *wrong = at / CELL;
    return FERRY_OK;
}

/* Each rank writes into every mailbox. It then reads all that was written into its own, and what
 * each owner wrote into theirs. */
static ferry_status move_test_data(struct links *links, struct bootstrap *bootstrap,
                                   struct cause *cause)
{
    struct place cells[2 * FERRY_MAX_RANKS];
    int writers[2 * FERRY_MAX_RANKS];
    int count = 0;
    for (int rank = 0; rank < links->local_size; rank++)
        cells[rank] = mailbox_cell(links, rank, links->local_rank);
    if (write_pattern(links, cells, links->local_size) != FERRY_OK)
        blame(cause, "rank %d cannot write to the others' GPU memory: %s",
              links->ranks[links->local_rank], ferry_last_error());
    TRY(probe_agree(bootstrap, cause));
    if (cause->text[0])
        return FERRY_OK;
    for (int rank = 0; rank < links->local_size; rank++) {
        if (rank == links->local_rank)
            continue;
        writers[count] = writers[count + 1] = rank;
        cells[count++] = mailbox_cell(links, links->local_rank, rank);
        cells[count++] = mailbox_cell(links, rank, rank);
    }
    int wrong = 0;
    if (find_wrong(links, cells, writers, count, &wrong) != FERRY_OK)
        blame(cause, "rank %d cannot read the others' GPU memory: %s",
              links->ranks[links->local_rank], ferry_last_error());
    else if (wrong < count)
        blame(cause,
              "peer access between the GPUs of ranks %d and %d is granted, but data is lost on the "
              "way; an IOMMU or PCIe ACS often does that",
              links->ranks[links->local_rank], links->ranks[writers[wrong]]);
    return probe_agree(bootstrap, cause);
}

/* Gives each rank's bytes, which are whole granules of every rank's GPU. */
static ferry_status allocate(struct links *links, struct bootstrap *bootstrap, size_t *bytes,
                             int *descriptor, struct cause *cause)
{
    const struct gpu *gpu = links->runner.gpu;
    size_t granule = 1;
    size_t granules[FERRY_MAX_RANKS];
    ferry_status status = shareable_granule(gpu, &granule);
    TRY(bootstrap_exchange(bootstrap, &granule, granules, sizeof granule));
    *bytes = links_divide_device_mailbox(links);
    for (int rank = 0; rank < links->local_size; rank++)
        *bytes = size_round_up(*bytes, granules[rank]);
    if (status == FERRY_OK)
        status = shareable_export_new(gpu, *bytes, descriptor);
    if (status == FERRY_OK)
        status = shareable_reserve((size_t)links->local_size * *bytes, 0, &links->device_addresses);
    if (status != FERRY_OK)
        blame(cause, "rank %d cannot share GPU memory by IPC: %s", links->ranks[links->local_rank],
              ferry_last_error());
    return probe_agree(bootstrap, cause);
}

/* Fresh memory may still hold the patterns and flags of an earlier communicator. */
static bool clear_mailbox(const struct links *links)
{
    const struct gpu *gpu = links->runner.gpu;
    cu_address own = links->gpu_box.memory[links->local_rank].address;
    return cu.fill(own, 0, links->gpu_box.stride, gpu->stream) == CU_OK && finish(gpu) == FERRY_OK;
}

static ferry_status map_all(struct links *links, struct bootstrap *bootstrap, size_t bytes,
                            int own_descriptor, struct cause *cause)
{
    struct shareable *memory = &links->device_memory;
    memory->address = links->device_addresses.address;
    links->gpu_box.stride = bytes;
    for (int owner = 0; owner < links->local_size; owner++) {
        int descriptor = own_descriptor;
        TRY(bootstrap_share(bootstrap, owner == links->local_rank, &descriptor));
        links->gpu_box.memory[owner] =
            (struct place){memory->address + memory->bytes, SPACE_DEVICE};
        if (!cause->text[0] &&
            shareable_extend_from(links->runner.gpu, descriptor, bytes, memory) != FERRY_OK)
            blame(cause, "rank %d has no %s access to rank %d's GPU memory: %s",
                  links->ranks[links->local_rank],
                  links->same_gpu & rank_bit(owner) ? "IPC" : "peer", links->ranks[owner],
                  ferry_last_error());
        if (owner != links->local_rank)
            close(descriptor);
    }
    if (!cause->text[0] && !clear_mailbox(links))
        blame(cause, "rank %d cannot write to its mailbox", links->ranks[links->local_rank]);
    return probe_agree(bootstrap, cause);
}

ferry_status probe_device_mailbox(struct links *links, struct bootstrap *bootstrap,
                                  struct cause *cause)
{
    size_t bytes = 0;
    int descriptor = -1;
    ferry_status status = allocate(links, bootstrap, &bytes, &descriptor, cause);
    if (status == FERRY_OK && !cause->text[0])
        status = map_all(links, bootstrap, bytes, descriptor, cause);
    if (descriptor >= 0)
        close(descriptor);
    if (status == FERRY_OK && !cause->text[0])
        status = move_test_data(links, bootstrap, cause);
    if (cause->text[0])
        links_close_device_mailbox(links);
    return status;
}

ferry_status probe_ipc(struct links *links, struct bootstrap *bootstrap, struct cause *cause)
{
    rank_set peers = links->same_gpu & ~links->same_process;
    struct exported_buffer mine = {0};
    if (peers) {
        struct pointer pointer;
        mine.address = scratch_cell(links, 0).address;
        pointer_inspect((const void *)mine.address, &pointer);
        if (write_pattern(links, NULL, 0) != FERRY_OK ||
            !mappings_export_now(links->mappings, &pointer, &mine))
            blame(cause, "the driver refuses to export rank %d's memory by IPC",
                  links->ranks[links->local_rank]);
    }
    struct exported_buffer all[FERRY_MAX_RANKS];
    TRY(bootstrap_exchange(bootstrap, &mine, all, sizeof mine));
    TRY(probe_agree(bootstrap, cause));
    if (peers && !cause->text[0]) {
        rank_set later = peers & ~ranks_below(links->local_rank + 1);
        int peer = ranks_first(later ? later : peers);
        struct place cell = {0, SPACE_DEVICE};
        int wrong = 0;
        if (mappings_open(links->mappings, peer, links->profiles[peer].process, &all[peer], false,
                          &cell.address) != FERRY_OK ||
            find_wrong(links, &cell, &peer, 1, &wrong) != FERRY_OK || wrong == 0)
            blame(cause, "rank %d cannot read rank %d's memory by IPC",
                  links->ranks[links->local_rank], links->ranks[peer]);
    }
    return probe_agree(bootstrap, cause);
}
