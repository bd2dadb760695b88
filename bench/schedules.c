/* Counts the steps and bytes of calls across machines, from the library's own schedule. Nothing is
 * sent. A size is the largest buffer of one rank. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "multinode/grid.h"

/* A large call repeats the same schedule for each round, and all rounds overlap. */
#define ROUND_BYTES (512 * KIB)
#define SMALL_BYTES ((size_t)64)

/* Of the busiest machine. */
struct cost {
    int steps, peers;
    double bytes; /* that it sends, in sizes */
};

struct ledger {
    bool has_step[2 * MOST_SIDES + 3];
    bool (*is_peer)[FERRY_MAX_JOB_RANKS];
    double bytes[FERRY_MAX_JOB_RANKS];
};

static void book(struct ledger *ledger, int step, int from, int to, double bytes)
{
    ledger->has_step[step] = ledger->is_peer[from][to] = true;
    ledger->bytes[from] += bytes;
}

static void reduce(struct ledger *ledger, const struct grid *grid, struct shares shares)
{
    for (int machine = 0; machine < grid->machines; machine++)
        for (int index = 0; index < grid_legs(grid); index++) {
            struct leg leg;
            grid_leg(grid, machine, index, shares, &leg);
            for (const struct grid_hop *hop = leg.hops; hop < leg.hops + leg.count; hop++)
                if (hop->sends)
                    book(ledger, index, machine, hop->machine,
                         shares.bytes ? (double)hop->out.bytes / (double)shares.bytes : 0);
        }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as there are legs */
static void route(struct ledger *ledger, const struct grid *grid, int machine, int index,
                  int origin, int target, double bytes)
{
    for (; index < grid_legs(grid); index++) {
        struct leg leg;
        grid_leg(grid, machine, index, (struct shares){0}, &leg);
        for (const struct grid_hop *hop = leg.hops; hop < leg.hops + leg.count; hop++) {
            if (!hop->sends || !grid_routes(grid, index, hop->machine, origin, target))
                continue;
            book(ledger, index, machine, hop->machine, bytes);
            route(ledger, grid, hop->machine, index + 1, origin, target, bytes);
            if (target != TO_ALL)
                return;
        }
    }
}

static void swap(struct ledger *ledger, const struct grid *grid, int each, size_t block_bytes)
{
    double bytes = (double)each / grid->machines;
    for (int from = 0; from < grid->machines; from++)
        for (int to = 0; to < grid->machines; to++)
            if (from != to && grid_goes_straight(grid, block_bytes))
                book(ledger, 1, from, to, bytes);
            else
                route(ledger, grid, from, 0, from, to, bytes);
}

enum call {
    SMALL_ALLREDUCE,
    LARGE_ALLREDUCE,
    REDUCE_SCATTER,
    ALLGATHER,
    BROADCAST,
    SMALL_ALLTOALL,
    LARGE_ALLTOALL,
    CALLS
};

static void enter(struct ledger *ledger, const struct grid *grid, int each, enum call call)
{
    size_t bounds[FERRY_MAX_JOB_RANKS + 1];
    for (int machine = 0; machine <= grid->core; machine++)
        bounds[machine] = ROUND_BYTES * (size_t)machine / (size_t)grid->core;
    /* Every call goes along the grid, if only to compare the ranks' arguments. */
    reduce(ledger, grid,
           (struct shares){call > REDUCE_SCATTER     ? 0
                           : call == SMALL_ALLREDUCE ? SMALL_BYTES
                                                     : ROUND_BYTES,
                           call == REDUCE_SCATTER ? bounds : NULL, call == LARGE_ALLREDUCE, true});
    for (int from = 0; call == ALLGATHER && from < grid->machines; from++)
        route(ledger, grid, from, 0, from, TO_ALL, 1.0 / grid->machines);
    if (call == BROADCAST)
        route(ledger, grid, 0, 0, 0, TO_ALL, 1);
    if (call >= SMALL_ALLTOALL)
        swap(ledger, grid, each, call == SMALL_ALLTOALL ? SMALL_BYTES : ROUND_BYTES);
}

static struct cost count(int machines, int each, enum call call)
{
    struct grid grid = grid_make(machines);
    struct ledger ledger = {.is_peer = calloc((size_t)machines, sizeof *ledger.is_peer)};
    struct cost cost = {0};
    if (!ledger.is_peer)
        exit(EXIT_FAILURE);
    enter(&ledger, &grid, each, call);
    for (int step = 0; step < grid_legs(&grid); step++)
        cost.steps += ledger.has_step[step];
    for (int machine = 0; machine < machines; machine++) {
        int peers = 0;
        for (int other = 0; other < machines; other++)
            peers += ledger.is_peer[machine][other];
        cost.peers = peers > cost.peers ? peers : cost.peers;
        cost.bytes = ledger.bytes[machine] > cost.bytes ? ledger.bytes[machine] : cost.bytes;
    }
    free(ledger.is_peer);
    return cost;
}

int main(void)
{
    static const char *const names[CALLS] = {
        "All-reduce, 64 B", "All-reduce, large",       "Reduce-scatter",   "All-gather",
        "Broadcast",        "All-to-all, 64 B blocks", "All-to-all, large"};
    static const int jobs[][2] = {{2, 4}, {8, 8}, {11, 8}, {128, 8}};
    puts("| Call | 8 ranks on 2 machines | 64 on 8 | 88 on 11 | 1,024 on 128 "
         "|\n|---|---|---|---|---|");
    for (enum call call = 0; call < CALLS; call++) {
        printf("| %s |", names[call]);
        for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
            struct cost cost = count(jobs[i][0], jobs[i][1], call);
            printf(" %d, %d, %.3g |", cost.steps, cost.peers, cost.bytes);
        }
        putchar('\n');
    }
    return EXIT_SUCCESS;
}
