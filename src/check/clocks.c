#include "check/clocks.h"

#include <stdlib.h>
#include <string.h>

#include "ferry_check.h"

struct clock {
    uint32_t holders, count;
    uint64_t times[];
};

struct pending {
    struct key key;
    uint32_t slot;
};

static struct slot *slots;
static uint32_t slot_count;
static void *pendings;

struct clock *clock_keep(struct clock *clock)
{
    if (clock)
        clock->holders++;
    return clock;
}

void clock_drop(struct clock *clock)
{
    if (clock && !--clock->holders)
        free(clock);
}

uint64_t clock_time(const struct clock *clock, uint32_t slot)
{
    return clock && slot < clock->count ? clock->times[slot] : 0;
}

static void raise_to(struct clock **clock, uint32_t slot, uint64_t time)
{
    struct clock *old = *clock;
    if (time <= clock_time(old, slot))
        return;
    if (!old || old->holders > 1 || slot >= old->count) {
        *clock = must_allocate(sizeof *old + slot_count * sizeof *old->times);
        **clock = (struct clock){1, slot_count};
        if (old)
            memcpy((*clock)->times, old->times, old->count * sizeof *old->times);
        clock_drop(old);
    }
    (*clock)->times[slot] = time;
}

void clock_join(struct clock **clock, struct stamp stamp)
{
    for (uint32_t slot = 0; stamp.clock && slot < stamp.clock->count; slot++)
        raise_to(clock, slot, stamp.clock->times[slot]);
    raise_to(clock, stamp.slot, stamp.time);
}

static bool is_of(const struct slot *slot, const struct checked_process *process, uint64_t context)
{
    return slot->is_pending && slot->agent->process == process &&
           (slot->context == context || context == FERRY_CHECK_ALL_CONTEXTS);
}

void clock_deliver_fenced(struct clock **clock, const struct slot *call)
{
    for (uint32_t slot = 0; call->target >= 0 && slot < slot_count; slot++)
        if (is_of(&slots[slot], call->agent->process, call->context) &&
            slots[slot].target == call->target)
            raise_to(clock, slot, clock_time(*clock, slot_of_fenced(slot)));
}

static uint32_t add_slot(struct slot slot)
{
    slots = must_grow(slots, slot_count, sizeof slot);
    slots[slot_count] = slot;
    return slot_count++;
}

void agent_open(struct agent *agent, struct checked_process *process, enum agent_kind kind,
                int number)
{
    *agent = (struct agent){.process = process, .kind = kind, .number = number, .time = 1};
    agent->slot = add_slot((struct slot){.agent = agent, .target = -1});
}

uint64_t agent_sees(const struct agent *agent, uint32_t slot)
{
    return slot == agent->slot ? agent->time : clock_time(agent->clock, slot);
}

struct stamp agent_stamp(const struct agent *agent)
{
    return (struct stamp){agent->clock, agent->slot, agent->time};
}

void agent_publish(struct agent *agent, struct clock **clock)
{
    clock_join(clock, agent_stamp(agent));
    agent->time++;
}

void agent_learn(struct agent *agent, struct clock *clock)
{
    clock_join(&agent->clock, (struct stamp){.clock = clock});
}

static void cover(struct agent *agent, uint64_t context, bool finishes)
{
    for (uint32_t slot = 0; slot < slot_count; slot++)
        if (is_of(&slots[slot], agent->process, context))
            raise_to(&agent->clock, finishes ? slot : slot_of_fenced(slot),
                     agent_sees(agent, slots[slot].agent->slot));
    agent->time++;
}

void agent_fence(struct agent *agent, uint64_t context)
{
    cover(agent, context, false);
}

void agent_quiet(struct agent *agent, uint64_t context)
{
    cover(agent, context, true);
}

uint32_t slot_of_pending(struct agent *agent, uint64_t context, int target)
{
    struct key key = {(uint64_t)agent->slot << 8 | (uint8_t)target, context};
    struct pending *pending = table_take(&pendings, key, sizeof *pending);
    if (!pending->slot) {
        pending->slot = add_slot((struct slot){agent, true, context, target});
        add_slot((struct slot){.agent = agent, .target = -1});
    }
    return pending->slot;
}

const struct slot *slot_at(uint32_t slot)
{
    return &slots[slot];
}
