#include "check/actions.h"

#include "check/shadow.h"
#include "check/signals.h"
#include "ferry.h"

struct lock {
    struct key key;
    struct clock *clock;
};

struct team {
    struct key key;
    struct event event;
};

/* A member of a group, which counts its own meetings. */
struct member {
    struct key key;
    uint64_t arrived, left;
};

struct meeting {
    struct key key;
    uint64_t leavers;
    struct clock *arrivals[];
};

static void *locks, *teams, *members, *meetings;

void actions_add_team(const struct checked_process *process, const struct event *team)
{
    struct team *record =
        table_take(&teams, (struct key){process->key.high, team->value}, sizeof *record);
    record->event = *team;
}

static void meet(struct agent *agent, const struct event *event)
{
    const struct event *group = event;
    if (event->flags & EVENT_IN_KERNEL) {
        const struct team *team =
            table_find(&teams, (struct key){agent->process->key.high, event->object});
        if (!team)
            return;
        group = &team->event;
    }
    bool arrives = event->kind == EVENT_ARRIVE;
    struct member *member =
        table_take(&members, (struct key){group->object, (uint64_t)group->rank}, sizeof *member);
    struct meeting *meeting = table_take(
        &meetings, (struct key){group->object, arrives ? member->arrived++ : member->left++},
        sizeof *meeting + group->bytes * sizeof(struct clock *));
    if (arrives) {
        agent_publish(agent, &meeting->arrivals[group->rank]);
        return;
    }
    for (uint64_t rank = 0; rank < group->bytes; rank++)
        if (event->value >> rank & 1)
            agent_learn(agent, meeting->arrivals[rank]);
    if (++meeting->leavers < group->bytes)
        return;
    for (uint64_t rank = 0; rank < group->bytes; rank++)
        clock_drop(meeting->arrivals[rank]);
    table_remove(&meetings, meeting);
}

static struct range range_of(const struct agent *agent, const struct event *event)
{
    return regions_locate(agent->process, event->address, event->bytes,
                          event->flags & EVENT_LOCAL ? -1 : event->rank);
}

static void access(struct agent *agent, const struct event *event, const struct site *site)
{
    if (!event->bytes)
        return;
    struct range range = range_of(agent, event);
    uint32_t slot = shadow_access(agent, event, site, range);
    if (event->kind == EVENT_SIGNAL)
        signals_raise(agent, event, range, slot);
    else if (event->flags & EVENT_SIGNALLED)
        signals_attach(agent, event, slot);
    /* Whoever waits on these bytes must not learn of what the agent does next. */
    if (event->flags & EVENT_BY_CALL && event->flags & EVENT_WRITES)
        agent->time++;
}

static struct clock **lock_at(const struct agent *agent, uint64_t address)
{
    struct key key = {agent->process->key.high, address};
    return &((struct lock *)table_take(&locks, key, sizeof(struct lock)))->clock;
}

void actions_do(struct agent *agent, const struct event *event, const struct site *site)
{
    switch (event->kind) {
    case EVENT_ACCESS:
    case EVENT_SIGNAL:
        access(agent, event, site);
        break;
    case EVENT_WAIT:
        signals_await(agent, event, range_of(agent, event));
        break;
    case EVENT_FENCE:
        agent_fence(agent, event->object);
        break;
    case EVENT_QUIET:
        agent_quiet(agent, event->object);
        break;
    case EVENT_ARRIVE:
    case EVENT_LEAVE:
        meet(agent, event);
        break;
    case EVENT_RELEASE:
        agent_publish(agent, lock_at(agent, event->object));
        break;
    case EVENT_ACQUIRE:
        agent_learn(agent, *lock_at(agent, event->object));
        break;
    default:
        break;
    }
}
