/* PEs make seeded accesses between barriers, and work out byte by byte whether any two race.
 *
 *     random_races SEED PHASES
 *
 * With a seed of 0 none do. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/random.h"

enum {
    PES = 3,
    BYTES = 3 * 4096,
    STEPS = 4
};

enum kind {
    LOAD,
    STORE,
    GET,
    PUT,
    KINDS
};

struct step {
    enum kind kind;
    int by, on;
    size_t start, bytes;
};

static struct step draw(uint64_t *random, int by, int index, bool stays_apart)
{
    struct step step = {(enum kind)random_below(random, KINDS), by, by, 0, 0};
    size_t room = stays_apart ? BYTES / PES / STEPS : BYTES;
    step.on = step.kind >= GET ? (int)random_below(random, PES) : by;
    step.bytes = 1 + random_below(random, (size_t)1 << random_below(random, 11));
    step.start = random_below(random, room - step.bytes + 1) + (stays_apart ? index * room : 0);
    return step;
}

/* A PE's own steps are ordered, unless the first is a put. */
static bool race(struct step first, struct step second)
{
    return first.on == second.on && (first.kind % 2 || second.kind % 2) &&
           first.start < second.start + second.bytes && second.start < first.start + first.bytes &&
           (first.by != second.by || first.kind == PUT);
}

static void take(struct step step, char *bytes)
{
    char own[1024] = {0};
    if (step.kind == GET)
        shmem_getmem(own, bytes + step.start, step.bytes, step.on);
    else if (step.kind == PUT)
        shmem_putmem(bytes + step.start, own, step.bytes, step.on);
    for (size_t i = 0; step.kind < GET && i < step.bytes; i++)
        if (step.kind == LOAD)
            own[i] = ((volatile char *)bytes)[step.start + i];
        else
            bytes[step.start + i] = (char)i;
}

int main(int argc, char **argv)
{
    uint64_t seed = argc > 2 ? strtoull(argv[1], NULL, 10) : 0;
    long phases = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    uint64_t random = seed;
    bool has_race = false;
    shmem_init();
    for (long phase = 0; phase < phases; phase++) {
        char *bytes = shmem_malloc(BYTES);
        for (int half = 0; half < 2; half++, shmem_barrier_all()) {
            struct step steps[PES * STEPS];
            for (int i = 0; i < PES * STEPS; i++) {
                steps[i] = draw(&random, i / STEPS, i, seed == 0);
                for (int earlier = 0; earlier < i; earlier++)
                    has_race |= race(steps[earlier], steps[i]);
                if (steps[i].by == shmem_my_pe())
                    take(steps[i], bytes);
            }
        }
        shmem_free(bytes);
    }
    puts(has_race ? "has a race" : "has none");
    shmem_finalize();
    return EXIT_SUCCESS;
}
