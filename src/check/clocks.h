/* Vector clocks. An agent is whatever does things in a row: a thread, a stream, or some of a
 * kernel's blocks. Its time has a slot in every clock. Its unfinished calls have further slots, one
 * pair for each context and target: up to which time they have finished, and have been fenced. */
#ifndef FERRY_CHECK_CLOCKS_H
#define FERRY_CHECK_CLOCKS_H

#include <stdbool.h>

#include "base/event.h"
#include "base/table.h"

/* Shared, and copied on writing. NULL is all zeroes. */
struct clock;

struct checked_process {
    struct key key;
    int rank;
    int threads, streams; /* so far, for their numbers */
    struct stream *first_stream;
    void *regions;
};

enum agent_kind {
    AGENT_THREAD,
    AGENT_STREAM,
    AGENT_BLOCKS
};

struct agent {
    struct checked_process *process;
    enum agent_kind kind;
    int number; /* of the thread or the stream; 0 is the first thread or a default stream */
    uint32_t slot;
    uint64_t time;
    struct clock *clock;         /* whose own slot may lag */
    struct delivery *deliveries; /* for signals.c */
};

struct slot {
    struct agent *agent;
    bool is_pending;
    uint64_t context;
    int target; /* -1 for calls that no fence orders */
};

/* What an agent knew at one moment. */
struct stamp {
    struct clock *clock;
    uint32_t slot;
    uint64_t time;
};

struct clock *clock_keep(struct clock *clock);
void clock_drop(struct clock *clock);
uint64_t clock_time(const struct clock *clock, uint32_t slot);
void clock_join(struct clock **clock, struct stamp stamp);
/* Counts as finished what was fenced before a call with this slot, since that has arrived. */
void clock_deliver_fenced(struct clock **clock, const struct slot *call);

void agent_open(struct agent *agent, struct checked_process *process, enum agent_kind kind,
                int number);
uint64_t agent_sees(const struct agent *agent, uint32_t slot);
/* The stamp does not keep the clock. */
struct stamp agent_stamp(const struct agent *agent);
/* Adds what the agent knows to `clock`, and then moves its time on. */
void agent_publish(struct agent *agent, struct clock **clock);
void agent_learn(struct agent *agent, struct clock *clock);
/* These cover every call of the process that the agent knows to have begun. */
void agent_fence(struct agent *agent, uint64_t context);
void agent_quiet(struct agent *agent, uint64_t context);

uint32_t slot_of_pending(struct agent *agent, uint64_t context, int target);
const struct slot *slot_at(uint32_t slot);

/* The slot that follows a pending one. */
static inline uint32_t slot_of_fenced(uint32_t pending)
{
    return pending + 1;
}

#endif
