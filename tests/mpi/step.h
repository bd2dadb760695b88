/* What the steps of a random program share. A step must write the same transcript whatever the
 * memory and the timing, so it records only what MPI defines. */
#ifndef FERRY_TESTS_MPI_STEP_H
#define FERRY_TESTS_MPI_STEP_H

#include "mpi/shape.h"

/* The ranks draw the same numbers from `plan`, and each its own from `local`. */
extern uint64_t plan, local;
/* Only such programs have persistent collectives, which hang in MPICH 4.0 after other requests. */
extern bool has_only_collectives;

void step_begin(uint64_t seed);
int pick(uint64_t *state, int choices);
/* A size in bytes, most often near one at which a protocol changes. */
int size_random(uint64_t *state);

/* Calls MPI_name, or by chance its large-count form. */
#if MPI_VERSION >= 4
#define CALL(name, ...)                                                                            \
    (random_one_in(&local, 3) ? MPI_##name##_c(__VA_ARGS__) : MPI_##name(__VA_ARGS__))
#else
#define CALL(name, ...) MPI_##name(__VA_ARGS__)
#endif

/* ---- The transcript ---- */

void transcript_open(const char *path);
/* What follows a '#' is not compared. */
void record(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* `type` may be MPI_DATATYPE_NULL. */
void record_status(const char *name, const MPI_Status *status, MPI_Datatype type);
/* Records a digest of host memory. */
void record_bytes(const char *name, const char *bytes, size_t count);

/* ---- Buffers ---- */

struct region {
    struct buffer memory;
    void *base; /* with count and type, what a call gets */
    int count;
    MPI_Datatype type;
};

/* Filled at random. It takes `type` over. */
struct region region_create(MPI_Datatype type, int count);
/* The same data as one item at MPI_BOTTOM. */
void region_make_absolute(struct region *region);
static inline bool region_is_on_device(const struct region *region)
{
    return 1 << region->memory.kind & (KINDS_DEVICE | 1 << MEMORY_OTHER_CONTEXT);
}
void region_refill(struct region *region);
/* Records a digest of all of it, gaps and guards included. */
void region_record(const char *name, const struct region *region);
/* For a region of which MPI defines only the first `bytes`. */
void region_record_start(const char *name, const struct region *region, size_t bytes);
/* Both accept a zeroed region. */
void region_free(struct region *region);
void region_finish(const char *name, struct region *region);

/* ---- Communicators ---- */

enum {
    TEAM_INTER = 1,
    TEAM_TOPOLOGY = 2
};

/* Ranks are given as in MPI_COMM_WORLD, or as MPI_PROC_NULL. */
struct team {
    MPI_Comm comm;
    bool is_inter, is_temporary;
    int rank, size;
    int source_count, sources[MAX_RANKS]; /* the group, the remote group, or the neighbours */
    int target_count, targets[MAX_RANKS];
};

void teams_create(void);
void teams_free(void);
/* With TEAM_INTER it may be an inter-communicator. With TEAM_TOPOLOGY it has neighbours. */
struct team team_random(int flags);
/* Frees a temporary communicator. */
void team_leave(struct team *team);

/* Completes the requests by any of the wait and test calls. `statuses` may be NULL. */
void complete(int count, MPI_Request *requests, MPI_Status *statuses);

/* ---- The steps ---- */

void step_messages(void);
void step_exchange(void);
void step_persistent(void);
void step_truncation(void);
void step_cancel(void);
void step_layouts(void);
void step_partitioned(void);
void step_movement(void);
void step_neighbours(void);
void step_reduction(void);
void step_reduce_local(void);
void step_pack(void);
void step_file(void);
void step_window(void);
void step_created_window(void);

#endif
