/* A random MPI program. Rank R writes what it saw to the file TRANSCRIPT.R.
 *
 *     random MEMORY TRANSCRIPT all|collectives|files|windows|created SEED STEPS [FIRST_STEP] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/step.h"

enum {
    COLLECTIVE_KINDS = 3 /* the first */
};

bool has_only_collectives;

static const struct {
    const char *name;
    void (*run)(void);
    int weight;
} kinds[] = {
    {"movement", step_movement, 10},
    {"neighbours", step_neighbours, 3},
    {"reduction", step_reduction, 8},
    {"messages", step_messages, 9},
    {"exchange", step_exchange, 2},
    {"persistent", step_persistent, 1},
    {"truncation", step_truncation, 1},
    {"cancel", step_cancel, 1},
    {"layouts", step_layouts, 1},
    {"pack", step_pack, 1},
    {"reduce_local", step_reduce_local, 1},
#if MPI_VERSION >= 4
    {"partitioned", step_partitioned, 1},
#endif
    /* These are slow to set up, so they have programs of their own. */
    {"files", step_file, 0},
    {"windows", step_window, 0},
    {"created", step_created_window, 0},
};

static size_t kind_random(const char *program)
{
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (strcmp(kinds[i].name, program) == 0)
            return i;
    int total = 0;
    for (size_t i = 0; i < (has_only_collectives ? COLLECTIVE_KINDS : LENGTH(kinds)); i++)
        total += kinds[i].weight;
    size_t kind = 0;
    for (int left = pick(&plan, total); left >= kinds[kind].weight; kind++)
        left -= kinds[kind].weight;
    return kind;
}

int main(int count, char **arguments)
{
    if (count < 6) {
        fprintf(
            stderr,
            "usage: %s MEMORY TRANSCRIPT all|collectives|files|windows SEED STEPS [FIRST_STEP]\n",
            arguments[0]);
        return 2;
    }
    has_only_collectives = strcmp(arguments[3], "collectives") == 0;
    uint64_t seed = strtoull(arguments[4], NULL, 0);
    long steps = strtol(arguments[5], NULL, 0);
    long first = count > 6 ? strtol(arguments[6], NULL, 0) : 0;

    process_start(arguments[1], seed % 2 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    transcript_open(fact("%s.%d", arguments[2], self.index));
    teams_create();
    for (long step = first; step < first + steps; step++) {
        step_begin(random_derive(seed, step));
        size_t kind = kind_random(arguments[3]);
        check_describe("step %ld, %s", step, kinds[kind].name);
        record("step %ld: %s", step, kinds[kind].name);
        kinds[kind].run();
    }
    teams_free();
    process_finish();
    record("finished");
    return 0;
}
