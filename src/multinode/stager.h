/* The half of a call that copies the program's data to and from the slots, as steps. */
#ifndef FERRY_MULTINODE_STAGER_H
#define FERRY_MULTINODE_STAGER_H

#include "multinode/state.h"

enum stager_stage {
    STAGER_PREPARE,
    STAGER_RUN,
    STAGER_DONE
};

struct stager {
    struct multinode *multi;
    struct job *job,
        copy; /* the progress engine may free a queued job before its last steps are added */
    struct request *const *requests; /* one for a collective, or one for each message */

    /* Messages go in two parts, with those within the machine in between. */
    bool is_second_part;
    uint64_t phase;
    struct cursor cursor;

    enum stager_stage stage;
    bool has_opened, has_all_steps;
    ferry_status status;
};

/* Adds the next few steps of the current part. True if they are its last. */
bool stager_add_steps(struct stager *stager, struct steps *steps);

/* gpu_stager.c: the same for any job, including those that are reduced on the GPUs. It is made of
 * the rest. Opening twice does nothing, and closing gives true. */
bool gpu_stager_add_steps(struct stager *stager, struct steps *steps);
void stager_open_collective(struct stager *stager, struct steps *steps);
bool stager_close_collective(const struct stager *stager, struct steps *steps);
void stager_await_grant(const struct stager *stager, uint64_t count, struct steps *steps);
void stager_report(const struct stager *stager, uint64_t count, struct steps *steps);
/* The blocks of a reduction are packed at `target`. Others have places of their own. */
void stager_copy_in(const struct stager *stager, uint64_t round, struct place target,
                    struct steps *steps);
void stager_copy_out(const struct stager *stager, uint64_t round, struct steps *steps);

/* calls.c. A NULL job stands for a lack of memory. The second takes all through their current part,
 * and the last gives the first failure. */
struct stager stager_start(struct job *job, struct request *const *requests);
void stagers_run(struct stager *stagers, size_t count);
ferry_status stagers_finish(struct stager *stagers, size_t count);

#endif
