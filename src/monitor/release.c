#include "monitor/release.h"

#include "base/clock.h"
#include "base/sizes.h"
#include "monitor/arrivals.h"
#include "monitor/watch.h"

/* After a mismatch, earlier calls still complete: until no flag has moved for the first of these,
 * and for the second at most. */
#define QUIET (500 * MILLISECOND)
#define LONGEST_SETTLING (10 * SECOND)
/* An executor says when it has stopped. If it cannot, being dead or stuck, this is how long a
 * combine that it began before the halt may last: a fixed time, and more for each byte. */
#define LONGEST_COMBINE (300 * MILLISECOND)
#define BYTES_A_NANOSECOND 2

static uint64_t sum_flags(const struct links *links)
{
    uint64_t sum = 0;
    for (const uint64_t *flag = (const uint64_t *)links->flags;
         flag < (const uint64_t *)links->eager_slots; flag++)
        sum += flag_load(flag);
    return sum;
}

static enum settling find_settling(ferry_comm *comm, uint64_t first_void)
{
    const struct queue_entry *next = queue_next(comm->queue);
    if (queue_looks_drained(comm->queue) || (next && next->label.number >= first_void))
        return SETTLING_DONE;
    struct queue_entry running;
    return queue_find_running(comm->queue, &running) ? SETTLING_IN_CALL : SETTLING_BEHIND;
}

static bool valid_calls_are_over(ferry_comm *comm, uint64_t first_void, int64_t now)
{
    struct watch *watch = comm->watch;
    flag_store(&comm->own->settling, find_settling(comm, first_void));
    uint64_t least = SETTLING_DONE;
    for (int rank = 0; rank < comm->local_size; rank++) {
        const struct member *member = &comm->shared->members[rank];
        if (flag_load(&member->presence) < PRESENCE_LEFT)
            least = size_min(least, flag_load(&member->settling));
    }
    uint64_t sum = sum_flags(&comm->links);
    if (sum != watch->flags_sum || least == SETTLING_BEHIND)
        watch->quiet_since = now;
    watch->flags_sum = sum;
    return least == SETTLING_DONE || now - watch->quiet_since > QUIET ||
           now - watch->failed_at > LONGEST_SETTLING;
}

/* A collective's combine starts only once all ranks have arrived, and none starts after the halt.
 * All its ranks hold back alike, because the flags that one releases are the others' too. After
 * that, every call seems to have begun. */
static bool buffers_may_be_in_use(ferry_comm *comm, int64_t halted_for)
{
    struct queue_entry call;
    if (!queue_find_running(comm->queue, &call) || !call.exported_bytes)
        return false;
    if (call.label.number && (arrivals_find_missing(comm, &call).arrivals ||
                              links_collectives_are_released(&comm->links)))
        return false;
    return halted_for < LONGEST_COMBINE + (int64_t)(call.exported_bytes / BYTES_A_NANOSECOND);
}

bool release_streams(ferry_comm *comm, int64_t now)
{
    struct watch *watch = comm->watch;
    uint64_t *halted = &comm->links.flags->halted;
    if (!watch->failed_at)
        watch->failed_at = watch->quiet_since = now;
    if (!watch->halted_at) {
        const struct failure *failure = comm_standing_failure(comm);
        uint64_t first_void = failure ? failure->first_void : 0;
        if (first_void && !flag_load(halted) && !valid_calls_are_over(comm, first_void, now))
            return false;
        flag_exchange(halted, 1);
        watch->halted_at = now;
    }
    if (comm->links.runner.waits == WAIT_BY_HOST)
        return false;
    watch->may_release = watch->may_release || !buffers_may_be_in_use(comm, now - watch->halted_at);
    if (watch->may_release && links_release_waits(&comm->links))
        watch->quiet_since = now;
    return !queue_looks_drained(comm->queue) || now - watch->quiet_since < QUIET;
}
