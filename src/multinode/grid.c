#include "multinode/grid.h"

#include "base/sizes.h"

/* Up to here a step costs more than its bytes, so ranges are no longer cut. */
#define MOST_WHOLE (32 * KIB)
#define CUT_ALIGNMENT ((size_t)16) /* the largest element */

struct grid grid_make(int machines)
{
    static const int primes[] = {7, 5, 3, 2};
    for (int core = machines;; core--) {
        struct grid grid = {.machines = machines, .core = core};
        int rest = core;
        for (size_t i = 0; i < sizeof primes / sizeof *primes; i++)
            for (; rest % primes[i] == 0; rest /= primes[i])
                grid.sides[grid.side_count++] = primes[i];
        if (rest == 1)
            return grid;
    }
}

static int stride_of(const struct grid *grid, int side)
{
    int stride = 1;
    while (++side < grid->side_count)
        stride *= grid->sides[side];
    return stride;
}

static int place_on(const struct grid *grid, int machine, int side)
{
    return machine / stride_of(grid, side) % grid->sides[side];
}

static struct span between(const size_t *bounds, int first, int count)
{
    return (struct span){bounds[first], bounds[first + count] - bounds[first]};
}

/* Two machines that swap the last range whole send no more than in two steps with its halves. */
static bool stays_whole(const struct grid *grid, int side, size_t bytes, struct shares shares)
{
    if (side == grid->side_count - 1 && grid->sides[side] == 2)
        return true;
    return !shares.is_large && bytes * (size_t)(grid->sides[side] - 1) <= MOST_WHOLE;
}

static struct span slice_of(struct span range, int place, int places)
{
    size_t units = size_pieces(range.bytes, CUT_ALIGNMENT);
    size_t start = units * (size_t)place / (size_t)places * CUT_ALIGNMENT;
    size_t end =
        size_min(units * (size_t)(place + 1) / (size_t)places * CUT_ALIGNMENT, range.bytes);
    return (struct span){range.offset + start, end - start};
}

/* The range whose partial result a machine holds once it has been along `sides` sides. */
static struct span held(const struct grid *grid, int machine, int sides, struct shares shares)
{
    struct span range = {0, shares.bytes};
    if (shares.bounds && sides) {
        int stride = stride_of(grid, sides - 1);
        return between(shares.bounds, machine / stride * stride, stride);
    }
    for (int side = 0; side < sides; side++)
        if (!stays_whole(grid, side, range.bytes, shares))
            range = slice_of(range, place_on(grid, machine, side), grid->sides[side]);
    return range;
}

static void add_swap(struct leg *leg, int other, struct span own, struct span theirs)
{
    leg->hops[leg->count++] = leg->combines ? (struct grid_hop){other, true, true, theirs, own}
                                            : (struct grid_hop){other, true, true, own, theirs};
}

static void along(const struct grid *grid, int machine, int side, bool is_back,
                  struct shares shares, struct leg *leg)
{
    if (is_back &&
        (shares.bounds || stays_whole(grid, side, held(grid, machine, side, shares).bytes, shares)))
        return;
    leg->combines = !is_back;
    leg->ends_combining = !is_back && side == grid->side_count - 1;
    leg->own_place = place_on(grid, machine, side);
    struct span own = held(grid, machine, side + 1, shares);
    for (int place = 0; place < grid->sides[side]; place++) {
        int other = machine + (place - leg->own_place) * stride_of(grid, side);
        if (other != machine)
            add_swap(leg, other, own, held(grid, other, side + 1, shares));
    }
}

static void with_partner(const struct grid *grid, int machine, bool is_out, struct shares shares,
                         struct leg *leg)
{
    bool is_extra = machine >= grid->core;
    int partner = is_extra ? machine - grid->core : machine + grid->core;
    if (partner >= grid->machines)
        return;
    struct span range = is_out && shares.bounds
                            ? between(shares.bounds, grid_home(grid, machine), 1)
                            : (struct span){0, shares.bytes};
    leg->combines = !is_out && !is_extra;
    leg->hops[leg->count++] =
        (struct grid_hop){partner, is_extra != is_out, is_extra == is_out, range, range};
}

static void with_all(const struct grid *grid, int machine, bool is_back, size_t bytes,
                     struct leg *leg)
{
    struct span all = {0, bytes};
    leg->joins_all = true;
    leg->combines = leg->ends_combining = !is_back;
    leg->own_place = machine;
    for (int other = 0; other < grid->machines; other++)
        if (other != machine)
            add_swap(leg, other, slice_of(all, machine, grid->machines),
                     slice_of(all, other, grid->machines));
}

void grid_leg(const struct grid *grid, int machine, int index, struct shares shares,
              struct leg *leg)
{
    /* The hops stay as they are: clearing all would take longer than the rest. */
    leg->combines = leg->ends_combining = leg->joins_all = false;
    leg->own_place = leg->count = 0;
    int past_sides = index - grid->side_count;
    if (shares.is_large && !shares.bounds && grid->core < grid->machines &&
        grid->machines <= MOST_HOPS + 1) {
        if (past_sides == 1 || past_sides == 2)
            with_all(grid, machine, past_sides == 2, shares.bytes, leg);
        if (past_sides > 0 || shares.is_later)
            return;
        shares = (struct shares){0};
    }
    if (index == 0 || index == grid_legs(grid) - 1)
        with_partner(grid, machine, index != 0, shares, leg);
    else if (machine < grid->core)
        along(grid, machine, past_sides > 0 ? grid->side_count - past_sides : index - 1,
              past_sides > 0, shares, leg);
}

bool grid_routes(const struct grid *grid, int index, int hop, int origin, int target)
{
    if (index == 0)
        return target != origin;
    if (index > grid->side_count)
        return target == TO_ALL ? origin != hop : target == hop;
    return target == TO_ALL ||
           place_on(grid, grid_home(grid, target), index - 1) == place_on(grid, hop, index - 1);
}
