/* The schedule across machines, for numbers of machines that no test can start. */
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "bootstrap/rendezvous.h"
#include "bootstrap/trade.h"
#include "multinode/grid.h"
#include "support/check.h"
#include "support/random.h"

enum {
    SAMPLES = 16
};

/* Follows a few bytes, each of which holds the sum of its machines' weights. */
struct samples {
    size_t places[SAMPLES];
    uint64_t now[FERRY_MAX_JOB_RANKS][SAMPLES], next[FERRY_MAX_JOB_RANKS][SAMPLES];
};

static void check_counterpart(const struct grid *grid, int machine, int index, struct shares shares,
                              const struct grid_hop *hop)
{
    struct leg theirs;
    grid_leg(grid, hop->machine, index, shares, &theirs);
    const struct grid_hop *back = theirs.hops;
    while (back < theirs.hops + theirs.count && back->machine != machine)
        back++;
    CHECK(back < theirs.hops + theirs.count && back->sends == hop->receives);
    CHECK(!hop->receives || memcmp(&back->out, &hop->in, sizeof hop->in) == 0);
}

static void run_leg(const struct grid *grid, int index, struct shares shares, struct samples *all)
{
    size_t bytes = (size_t)grid->machines * sizeof *all->now;
    memcpy(all->next, all->now, bytes);
    for (int machine = 0; machine < grid->machines; machine++) {
        struct leg leg;
        grid_leg(grid, machine, index, shares, &leg);
        for (const struct grid_hop *hop = leg.hops; hop < leg.hops + leg.count; hop++) {
            check_counterpart(grid, machine, index, shares, hop);
            for (int i = 0; hop->receives && i < SAMPLES; i++)
                if (all->places[i] - hop->in.offset < hop->in.bytes)
                    all->next[machine][i] =
                        all->now[hop->machine][i] + (leg.combines ? all->next[machine][i] : 0);
        }
    }
    memcpy(all->now, all->next, bytes);
}

static void check_reduction(const struct grid *grid, uint64_t *random, bool scatters)
{
    static struct samples all;
    size_t bounds[FERRY_MAX_JOB_RANKS + 1] = {0};
    for (int machine = 0; machine < grid->core; machine++)
        bounds[machine + 1] =
            bounds[machine] + 1 + random_below(random, 2) * random_below(random, 999);
    struct shares shares = {1 + random_below(random, (uint64_t)2 << random_below(random, 20)), NULL,
                            random_one_in(random, 2), random_one_in(random, 2)};
    if (scatters)
        shares = (struct shares){.bytes = bounds[grid->core], .bounds = bounds};
    uint64_t total = 0;
    for (int i = 0; i < SAMPLES; i++)
        all.places[i] = i ? random_below(random, shares.bytes) : shares.bytes - 1;
    for (int machine = 0; machine < grid->machines; machine++) {
        uint64_t weight = random_next(random);
        total += weight;
        for (int i = 0; i < SAMPLES; i++)
            all.now[machine][i] = weight;
    }
    for (int index = 0; index < grid_legs(grid); index++)
        run_leg(grid, index, shares, &all);
    for (int machine = 0; machine < grid->machines; machine++)
        for (int i = 0, home = grid_home(grid, machine); i < SAMPLES; i++)
            if (!scatters || (all.places[i] >= bounds[home] && all.places[i] < bounds[home + 1]))
                CHECK_THAT(all.now[machine][i] == total, "machine %d of %d has a wrong sum",
                           machine, grid->machines);
}

/* A parcel ends on its machine alone, or once on each. */
static void check_route(const struct grid *grid, int origin, int target)
{
    int copies[FERRY_MAX_JOB_RANKS] = {0};
    copies[origin] = 1;
    for (int index = 0; index < grid_legs(grid); index++) {
        int before[FERRY_MAX_JOB_RANKS];
        memcpy(before, copies, sizeof before);
        for (int machine = 0; machine < grid->machines; machine++) {
            struct leg leg;
            if (!before[machine])
                continue;
            grid_leg(grid, machine, index, (struct shares){0}, &leg);
            for (const struct grid_hop *hop = leg.hops; hop < leg.hops + leg.count; hop++)
                if (hop->sends && grid_routes(grid, index, hop->machine, origin, target)) {
                    copies[hop->machine]++;
                    copies[machine] -= target != TO_ALL;
                }
        }
    }
    for (int machine = 0; machine < grid->machines; machine++)
        CHECK_THAT(copies[machine] == (target == TO_ALL || target == machine),
                   "from %d to %d, of %d", origin, target, grid->machines);
}

struct cost {
    int steps;    /* in which any machine sends */
    size_t bytes; /* that the busiest sends */
};

static struct cost count_allreduce(const struct grid *grid, struct shares shares)
{
    struct cost cost = {0};
    size_t sent[FERRY_MAX_JOB_RANKS] = {0};
    for (int index = 0; index < grid_legs(grid); index++) {
        bool is_step = false;
        for (int machine = 0; machine < grid->machines; machine++) {
            struct leg leg;
            grid_leg(grid, machine, index, shares, &leg);
            for (const struct grid_hop *hop = leg.hops; hop < leg.hops + leg.count; hop++)
                sent[machine] += hop->sends ? hop->out.bytes : 0;
            is_step |= leg.count > 0;
            cost.bytes = size_max(cost.bytes, sent[machine]);
        }
        cost.steps += is_step;
    }
    return cost;
}

static void check_costs(const struct grid *grid, uint64_t *random)
{
    size_t machines = (size_t)grid->machines;
    int steps = count_allreduce(grid, (struct shares){.bytes = 64}).steps;
    CHECK_THAT(steps <= size_floor_log2(machines) + 2, "%zu machines take %d steps", machines,
               steps);
    if (machines > 64)
        return;
    /* A round that is a multiple of the slices' 16 bytes meets the bound exactly. */
    size_t even = 16 * machines * (1 + random_below(random, 999));
    CHECK(count_allreduce(grid, (struct shares){even, NULL, true, false}).bytes ==
          even / machines * 2 * (machines - 1));
    size_t any = 128 * KIB + random_below(random, 384 * KIB);
    size_t sent = count_allreduce(grid, (struct shares){any, NULL, true, true}).bytes;
    CHECK_THAT(sent <= any * 2 * (machines - 1) / machines + 16 * machines,
               "one of %zu machines sends %zu bytes for %zu", machines, sent, any);
}

/* Ranks whose calls differ must still meet. */
static void check_first_legs(const struct grid *grid, int machine)
{
    for (int index = 0; index <= grid->side_count; index++) {
        struct leg small, large;
        grid_leg(grid, machine, index, (struct shares){0}, &small);
        grid_leg(grid, machine, index, (struct shares){MIB, NULL, true, false}, &large);
        CHECK(small.count == large.count);
        for (int i = 0; i < small.count; i++)
            CHECK(small.hops[i].machine == large.hops[i].machine);
    }
}

int main(void)
{
    uint64_t random = 1;
    for (int machines = 2; machines <= FERRY_MAX_JOB_RANKS; machines++) {
        struct grid grid = grid_make(machines);
        int neighbours = 1;
        for (int side = 0; side < grid.side_count; side++)
            neighbours += grid.sides[side] - 1;
        CHECK(neighbours <= MOST_NEIGHBOURS && 1 << grid.side_count <= machines);
        if (machines > 70 && machines < FERRY_MAX_JOB_RANKS - 3 && !random_one_in(&random, 20))
            continue;
        check_costs(&grid, &random);
        for (int trial = 0; trial < 8; trial++) {
            int last = trial % 2 ? machines - 1 : (int)random_below(&random, (uint64_t)machines);
            int any = (int)random_below(&random, (uint64_t)machines);
            check_reduction(&grid, &random, trial % 2);
            check_first_legs(&grid, last);
            check_route(&grid, last, TO_ALL);
            check_route(&grid, last, any);
            check_route(&grid, any, last);
        }
    }
    return 0;
}
