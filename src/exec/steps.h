/* A list of waits, signals and combines: all that a call comes down to. Building one touches none
 * of its addresses. runner.h runs it. */
#ifndef FERRY_EXEC_STEPS_H
#define FERRY_EXEC_STEPS_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels/combine.h"
#include "kernels/strided.h"

enum space {
    SPACE_HOST,   /* the CPU reaches it; kernels do too if Ferry has pinned it */
    SPACE_DEVICE, /* kernels of the runner's context reach it */
    SPACE_FOREIGN /* another context's or GPU's: only the driver's copies reach it */
};

struct place {
    uint64_t address;
    enum space space;
};

static inline struct place place_on_host(const void *address)
{
    return (struct place){(uint64_t)address, SPACE_HOST};
}

static inline struct place place_add(struct place place, size_t offset)
{
    return (struct place){place.address + offset, place.space};
}

/* Streams may run side by side, but every list is also right when run in order as one stream. */
enum stream_role {
    MAIN_STREAM,
    COPY_STREAM_OUT,
    COPY_STREAM_IN,
    STREAM_ROLES
};

enum step_kind {
    STEP_WAIT,     /* until `flag` is at least `value` */
    STEP_SIGNAL,   /* set `flag` to `value`, once all before it in its stream is visible */
    STEP_COMBINE,  /* `value` bytes. Neighbouring combines must be independent */
    STEP_OWN_COPY, /* a copy into Ferry's memory: it may use a copy engine, and ignore a halt */
    STEP_STRIDED,  /* these two are the same as the last two, for a strided copy */
    STEP_OWN_STRIDED,
    STEP_LAUNCH /* a whole call in one kernel, on a stream only */
};

struct launch;

struct step {
    uint8_t kind, role;
    uint8_t peer; /* who raises the flag of a wait */
    uint8_t op;
    uint8_t source_count, target_count;
    uint32_t first_place; /* the sources, then the targets */
    union {
        uint64_t *flag;
        size_t strided; /* its index in the list's */
        const struct launch *launch;
    };
    uint64_t value;
};

/* Start it zeroed. Adding cannot fail, but may set `out_of_memory`, which runners report. */
struct steps {
    struct step *items;
    struct place *places;
    struct strided *strided;
    size_t count, capacity, place_count, place_capacity, strided_count, strided_capacity;
    size_t done;
    bool out_of_memory;
    enum stream_role role;    /* of the steps added next */
    bool avoids_copy_engines; /* between two pinned buffers, the driver's copy blocks the host */

    /* For all reductions in the list, as in struct combine. */
    ferry_type type;
    const void *scales;
    size_t scale_stride;
    int divisor;
};

void steps_clear(struct steps *steps);
void steps_free(struct steps *steps);

void steps_wait(struct steps *steps, uint64_t *flag, uint64_t value, int peer);
void steps_signal(struct steps *steps, uint64_t *flag, uint64_t value);

/* `launch` must last until the list has been queued. */
void steps_launch(struct steps *steps, const struct launch *launch);

/* These add nothing for 0 bytes, for no target, or for a copy onto itself. */
void steps_combine(struct steps *steps, int op, size_t bytes, const struct place *sources,
                   int source_count, const struct place *targets, int target_count);
void steps_copy(struct steps *steps, struct place from, struct place to, size_t bytes);

/* For a target that is Ferry's memory and not the program's. */
void steps_copy_to_own(struct steps *steps, struct place from, struct place to, size_t bytes);

/* Puts a few bytes in Ferry's memory: those at `from`, or with address 0 those of `value`. */
void steps_pass_value(struct steps *steps, struct place from, const uint64_t *value, uint64_t *to,
                      size_t bytes);

/* `from` and `to` are where byte `copy->first` would be if both sides were packed. */
void steps_copy_strided(struct steps *steps, struct place from, struct place to,
                        const struct strided *copy, bool to_own);

#endif
