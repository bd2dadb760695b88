/* Loads and stores from one place that touch each other are told as one. */
#include "base/sizes.h"
#include "record/record.h"

static void append(struct batch *batch, const struct event *event)
{
    if (batch->count == EVENT_BATCH) {
        channel_post(batch->thread, batch->events, batch->count);
        batch->count = 0;
    }
    batch->events[batch->count++] = *event;
}

static void close_range(struct batch *batch, struct event *range)
{
    range->site = batch->site_of(range);
    range->object = 0;
    append(batch, range);
}

void batch_add_access(struct batch *batch, const struct event *access)
{
    uint64_t mixed = (access->object + access->value + access->flags) * 0x9e3779b97f4a7c15U;
    uint16_t index = (uint16_t)((mixed >> 32) % OPEN_RANGES);
    struct event *range = &batch->ranges[index];
    uint64_t end = range->address + range->bytes;
    if (!range->bytes) {
        batch->open[batch->open_count++] = index;
    } else if (range->object == access->object && range->flags == access->flags &&
               range->lane == access->lane && access->address <= end &&
               range->address <= access->address + access->bytes) {
        range->address = size_min(range->address, access->address);
        range->bytes = size_max(end, access->address + access->bytes) - range->address;
        return;
    } else {
        close_range(batch, range);
    }
    *range = *access;
}

void batch_close_ranges(struct batch *batch)
{
    for (size_t i = 0; i < batch->open_count; i++) {
        close_range(batch, &batch->ranges[batch->open[i]]);
        batch->ranges[batch->open[i]].bytes = 0;
    }
    batch->open_count = 0;
}

void batch_add(struct batch *batch, const struct event *event)
{
    batch_close_ranges(batch);
    append(batch, event);
}

void batch_post(struct batch *batch)
{
    batch_close_ranges(batch);
    channel_post(batch->thread, batch->events, batch->count);
    batch->count = 0;
}
