/* Which machine sends what to which, step by step. Pure arithmetic.
 *
 * Most machines stand in a grid whose sides are 2, 3, 5 or 7 long, and in each step exchange with
 * the others along one side. Each of the few that do not fit hands its data to a partner in the
 * grid at the start, and gets the result from it at the end. That would load the partners unduly in
 * a large all-reduce, so there every machine owns a slice and exchanges with all others. */
#ifndef FERRY_MULTINODE_GRID_H
#define FERRY_MULTINODE_GRID_H

#include <stdbool.h>

#include "base/call.h"

enum {
    LONGEST_SIDE = 7,
    MOST_SIDES = 10,
    MOST_HOPS = 63, /* with more, the slices would be too small to send */
    TO_ALL = -1,
    /* Larger blocks from one rank to another go straight to its machine. */
    MOST_ROUTED = 2048
};

struct grid {
    int machines, core; /* the first `core` are in the grid */
    int side_count, sides[MOST_SIDES];
};

/* How a reduction's result is shared out. */
struct shares {
    size_t bytes;
    /* Machine m of the core and its partner want bounds[m] to bounds[m + 1]. NULL: all want all. */
    const size_t *bounds;
    bool is_large; /* the call, of which this is one round */
    bool is_later; /* than the round that compares the calls */
};

struct grid_hop {
    int machine;
    bool sends, receives;
    struct span out, in;
};

struct leg {
    bool combines, ends_combining; /* otherwise what comes is copied */
    bool joins_all;                /* it has a hop to every other machine */
    int own_place;                 /* among the hops, in the order of combining */
    int count;
    struct grid_hop hops[MOST_HOPS];
};

struct grid grid_make(int machines);

static inline int grid_home(const struct grid *grid, int machine)
{
    return machine < grid->core ? machine : machine - grid->core;
}

/* In, along each side, back along each, and out. Many have no hops. */
static inline int grid_legs(const struct grid *grid)
{
    return 2 * grid->side_count + 2;
}

/* In a first round, the legs up to the last side have the same hops whatever the shares, and by
 * their end every machine in the grid has heard from all. With no bytes, there are no legs back. */
void grid_leg(const struct grid *grid, int machine, int index, struct shares shares,
              struct leg *leg);

/* Whether a block that is on its way from machine `origin` to `target`, or TO_ALL, takes a hop. */
bool grid_routes(const struct grid *grid, int index, int hop, int origin, int target);

static inline bool grid_goes_straight(const struct grid *grid, size_t block_bytes)
{
    return block_bytes > MOST_ROUTED && grid->machines != grid->sides[0];
}

#endif
