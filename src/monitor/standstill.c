#include "monitor/standstill.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/site.h"
#include "ferry_buffers.h"
#include "monitor/watch.h"

/* Odd during a wait. */
static uint64_t noted_waits;
static uint64_t noted_site;
static int64_t noted_since; /* by the watchdog */

void ferry_note_wait(const char *function, const void *return_address)
{
    if (function)
        flag_store(&noted_site, site_at(function, return_address));
    flag_store(&noted_waits, (noted_waits | 1) + 1 + (function != NULL));
}

struct noted_wait standstill_noted_wait(void)
{
    return (struct noted_wait){flag_load(&noted_site), noted_since};
}

static void follow_noted_wait(int64_t now)
{
    static uint64_t known;
    uint64_t noted = flag_load(&noted_waits);
    if (noted != known)
        noted_since = noted % 2 ? now : 0;
    known = noted;
}

/* A number that stays the same while the process is in one wait, or 0. */
static uint64_t identify_wait(void)
{
    uint64_t noted = flag_load(&noted_waits);
    if (noted % 2)
        return noted;
    uint64_t ids = 0;
    for (const struct wait *wait = waits_first(); wait; wait = wait->next)
        if (wait->kind == WAIT_OF_THREAD || wait->kind == WAIT_OF_STREAM)
            ids += wait->id;
    return ids ? ids + noted : 0;
}

void standstill_publish(ferry_comm *comms, int64_t now)
{
    static uint64_t known_wait;
    static int64_t since;
    static int64_t looked_at;
    follow_noted_wait(now);
    uint64_t wait = identify_wait();
    /* A process that was stopped has had no chance to move. */
    if (wait != known_wait || now - looked_at > FRESH)
        since = now;
    known_wait = wait;
    looked_at = now;
    for (ferry_comm *comm = comms; comm; comm = comm->watch->next) {
        flag_store(&comm->own->stuck_since, wait ? (uint64_t)since : 0);
        flag_store(&comm->own->looked_at, (uint64_t)now);
    }
}

int ferry_comm_is_stuck(const ferry_comm *comm)
{
    if (!comm || comm->multinode || !settings()->grace)
        return 0;
    int64_t now = clock_now();
    int64_t began = 0;
    int64_t lasted_until = now;
    for (int rank = 0; rank < comm->local_size; rank++) {
        const struct member *member = &comm->shared->members[rank];
        int64_t looked_at = (int64_t)flag_load(&member->looked_at);
        int64_t since = (int64_t)flag_load(&member->stuck_since);
        if (!since || now - looked_at > FRESH)
            return 0;
        began = since > began ? since : began;
        lasted_until = looked_at < lasted_until ? looked_at : lasted_until;
    }
    return lasted_until - began >= settings()->grace;
}
