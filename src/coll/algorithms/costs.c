#include "coll/algorithms/costs.h"

#include <math.h>

/* What does not depend on the link. */
#define BARRIERS_OF_A_STEP 2500.0F
#define READ_OF_HALTED 2500.0F
#define STREAM_WAITS_A_RANK 6000.0F
#define COPY_STREAMS 30000.0F
#define LOCAL_BYTES_A_NANOSECOND 1000.0F
/* Copy engines move this much more over PCIe than kernels do. */
#define COPY_ENGINES_GAIN 1.05F
/* Packets in host memory also cross the link with the polls that are in vain. */
#define POLLS_ON_HOST 1.2F

static bool is_rooted(const struct shape *shape)
{
    return shape->traits->root_sends || shape->traits->root_receives;
}

/* A root owns no slice, since its link is the busiest. On the host, one cell serves a broadcast. */
bool costs_can_slice(const struct shape *shape, const struct arena *arena)
{
    const struct operation_traits *traits = shape->traits;
    if (traits->varies || traits->splits_send || traits->splits_recv)
        return false;
    if (traits->root_sends)
        return shape->size > 2 && !arena->is_on_host;
    return traits->reduces && shape->size > 1 + traits->root_receives;
}

/* The bytes that the busiest rank sends or receives. */
static float traffic(const struct shape *shape, bool is_sliced)
{
    float block = (float)shape->block_bytes;
    float ranks = (float)shape->size;
    if (!is_sliced)
        return (ranks - 1) * block;
    return is_rooted(shape) ? block : 2 * (ranks - 1) / ranks * block;
}

/* Through the host, a byte is written and then read. */
static float transfer(const struct arena *arena, float bytes)
{
    return bytes / arena->speed.write + (arena->is_on_host ? bytes / arena->speed.read : 0);
}

/* A fence, a flag's flight, and the poll that finds it. */
static float round_trip(const struct arena *arena)
{
    return 2.5F * arena->speed.latency + BARRIERS_OF_A_STEP;
}

/* Within the GPU, the input is copied to cells, and the cells are read. */
static float staged(const struct shape *shape, const struct arena *arena, bool is_sliced)
{
    float bytes = traffic(shape, is_sliced);
    return (float)(1 + is_sliced) * round_trip(arena) + transfer(arena, bytes) +
           2 * bytes / LOCAL_BYTES_A_NANOSECOND;
}

/* Between two ranks slices save nothing on the link, but a fifth of the traffic in GPU memory. */
bool costs_favour_slices(const struct shape *shape, const struct arena *arena)
{
    if (!costs_can_slice(shape, arena))
        return false;
    if (shape->size == 2)
        return transfer(arena, traffic(shape, true)) > 2 * round_trip(arena);
    return staged(shape, arena, true) < staged(shape, arena, false);
}

/* A further flight needs no fence. */
float cost_of_packets(const struct shape *shape, const struct arena *arena, bool is_sliced)
{
    float bytes = 2 * traffic(shape, is_sliced) * (arena->is_on_host ? POLLS_ON_HOST : 1);
    return (is_sliced ? round_trip(arena) / 2 : 0) + transfer(arena, bytes);
}

float cost_of_staged(const struct shape *shape, const struct arena *arena)
{
    return staged(shape, arena, costs_favour_slices(shape, arena));
}

float cost_of_zero_copy(const struct shape *shape, const struct arena *arena)
{
    bool is_sliced = costs_favour_slices(shape, arena);
    float bytes = traffic(shape, is_sliced);
    /* A sliced call reads half of its bytes, and writes the other half. */
    float read = is_sliced ? bytes / 2 : bytes;
    /* The fence before that read costs as much as a round trip's. */
    return READ_OF_HALTED + 3 * round_trip(arena) + read / arena->speed.read +
           (bytes - read) / arena->speed.write;
}

float cost_of_direct(const struct shape *shape, const struct arena *arena)
{
    return STREAM_WAITS_A_RANK * (float)shape->size +
           transfer(arena, traffic(shape, costs_favour_slices(shape, arena)));
}

/* From three ranks on, their many short copies and waits do not keep both directions busy. */
float cost_of_copy_engines(const struct shape *shape, const struct arena *arena)
{
    if (shape->size > 2)
        return INFINITY;
    return COPY_STREAMS + STREAM_WAITS_A_RANK * (float)shape->size +
           transfer(arena, traffic(shape, false)) / COPY_ENGINES_GAIN;
}
