#include "link/speed.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "kernels/collective_args.h"
#include "link/probe.h"

#define MOST_OPERAND_BYTES ((size_t)KERNEL_TABLE_BYTES)

enum {
    TRIES = 2,
    OPERANDS = 8
};

/* Other work on the GPU can spoil a measurement, but never by more than these allow. */
static const struct link_speed fastest = {300, 1000, 1000};
static const struct link_speed slowest = {4000, 2, 0.5F};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct measured {
    struct link {
        cu_uuid from, to;
        bool is_on_host;
    } link;
    struct link_speed speed;
    struct measured *next;
} * all_measured;

typedef ferry_status trial(struct links *links, struct place far, size_t amount);

/* The polling kernel's table, which is still zeroes and stays so. */
static struct place zeroes(const struct links *links)
{
    return (struct place){links->scratch, SPACE_DEVICE};
}

/* They lie in the next rank's slots, some at the same place, since no cache keeps them here. */
static size_t operand_bytes(const struct links *links)
{
    return size_min(COLLECTIVE_SLOTS * mailbox_slot_bytes(&links->gpu_box), MOST_OPERAND_BYTES);
}

static int spread_operands(const struct links *links, struct place far, struct place *places)
{
    size_t fitting = COLLECTIVE_SLOTS * mailbox_slot_bytes(&links->gpu_box) / operand_bytes(links);
    for (size_t i = 0; i < OPERANDS; i++)
        places[i] = place_add(far, links->gpu_box.slots + i % fitting * operand_bytes(links));
    return OPERANDS;
}

static ferry_status write_far(struct links *links, struct place far, size_t bytes)
{
    struct place source = zeroes(links);
    struct place targets[OPERANDS];
    int count = spread_operands(links, far, targets);
    struct steps steps = {0};
    steps_combine(&steps, COMBINE_COPY, bytes, &source, 1, targets, count);
    return probe_run(links, &steps);
}

static ferry_status read_far(struct links *links, struct place far, size_t bytes)
{
    struct place sources[1 + OPERANDS] = {zeroes(links)};
    int count = spread_operands(links, far, sources + 1);
    struct steps steps = {.type = FERRY_UINT32};
    steps_combine(&steps, FERRY_BAND, bytes, sources, 1 + count, sources, 1);
    return probe_run(links, &steps);
}

/* Each wait for 0 is one read, and the next starts when it is back. */
static ferry_status poll_far(struct links *links, struct place far, size_t polls)
{
    struct flags_args args = {.waits = UINT64_MAX, .count = polls};
    for (size_t i = 0; i < polls; i++)
        args.flags[i].address = runner_device_address(&links->runner, far) + links->arena.offset +
                                offsetof(struct collective_line, unused);
    TRY_CUDA(kernels_flags(&links->runner.gpu->kernels, &args, links->runner.gpu->stream),
             "launch a kernel");
    return probe_run(links, &(struct steps){0});
}

/* What `amount` takes more than `least`, in nanoseconds. */
static ferry_status time_extra(struct links *links, struct place far, trial *run, size_t least,
                               size_t amount, float *extra)
{
    int64_t best[2] = {INT64_MAX, INT64_MAX};
    for (int i = 0; i < 2 * TRIES; i++) {
        int64_t start = clock_now();
        TRY(run(links, far, i % 2 ? amount : least));
        int64_t taken = clock_now() - start;
        if (taken < best[i % 2])
            best[i % 2] = taken;
    }
    *extra = best[1] > best[0] ? (float)(best[1] - best[0]) : 1;
    return FERRY_OK;
}

static float clamp(float value, float least, float most)
{
    if (value < least)
        return least;
    return value > most ? most : value;
}

static ferry_status measure(struct links *links, struct place far, struct link_speed *speed)
{
    size_t bytes = operand_bytes(links);
    struct link_speed times;
    TRY(time_extra(links, far, poll_far, 1, KERNEL_MAX_FLAGS, &times.latency));
    TRY(time_extra(links, far, write_far, COLLECTIVE_ROW_BYTES, bytes, &times.write));
    TRY(time_extra(links, far, read_far, COLLECTIVE_ROW_BYTES, bytes, &times.read));
    float moved = (float)(OPERANDS * bytes);
    /* The GPU's cache may serve reads of host memory, which in truth never beat writes. */
    if (links->arena.is_on_host && times.read < times.write)
        times.read = times.write;
    *speed = (struct link_speed){
        clamp(times.latency / (KERNEL_MAX_FLAGS - 1), fastest.latency, slowest.latency),
        clamp(moved / times.write, slowest.write, fastest.write),
        clamp(moved / times.read, slowest.read, fastest.read)};
    return FERRY_OK;
}

ferry_status speed_measure(struct links *links, struct link_speed *speed)
{
    int next = (links->local_rank + 1) % links->local_size;
    struct link link = {.from = links->runner.gpu->uuid, .is_on_host = links->arena.is_on_host};
    if (!link.is_on_host)
        link.to = links->profiles[next].gpu;
    pthread_mutex_lock(&lock);
    struct measured *known = all_measured;
    while (known && memcmp(&known->link, &link, sizeof link) != 0)
        known = known->next;
    pthread_mutex_unlock(&lock);
    if (known) {
        *speed = known->speed;
        return FERRY_OK;
    }
    TRY(measure(links, links->gpu_box.memory[next], speed));
    /* A small mailbox gives a poor measurement, which later communicators should not inherit. */
    if (2 * operand_bytes(links) >= MOST_OPERAND_BYTES && (known = malloc(sizeof *known))) {
        pthread_mutex_lock(&lock);
        *known = (struct measured){link, *speed, all_measured};
        all_measured = known;
        pthread_mutex_unlock(&lock);
    }
    return FERRY_OK;
}
