/* Which virtual GPUs a job has, and on which real ones. The command writes this in FERRY_GPUS, so
 * that a process can answer questions about them without starting CUDA. */
#ifndef FERRY_GPUS_PLAN_H
#define FERRY_GPUS_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "device/driver.h"

enum {
    PLAN_MOST_GPUS = 64,
    PLAN_NAME_BYTES = 41, /* "GPU-" or "MIG-", and a UUID */
    PLAN_TEXT_BYTES = 64 * (PLAN_MOST_GPUS + 1),
    PLAN_PCI_DOMAIN = 0xfe /* a GPU's bus is its number */
};

struct plan {
    int count, real_count;
    uint64_t memory; /* of --gpu-memory, or 0 */
    bool has_peer_access;
    struct real_gpu {
        char name[PLAN_NAME_BYTES];
        uint64_t memory;
    } real[PLAN_MOST_GPUS];
};

void plan_write(const struct plan *plan, char text[PLAN_TEXT_BYTES]);
bool plan_read(const char *text, struct plan *plan);

static inline int plan_real(const struct plan *plan, int gpu)
{
    return gpu % plan->real_count;
}

/* How many virtual GPUs lie on the same real one, `gpu` included. */
int plan_sharers(const struct plan *plan, int gpu);
uint64_t plan_memory(const struct plan *plan, int gpu);

cu_uuid plan_uuid(const struct plan *plan, int gpu);
void plan_spell(const char *kind, cu_uuid uuid, char name[PLAN_NAME_BYTES]);
void plan_name(const struct plan *plan, int gpu, char name[PLAN_NAME_BYTES]);

/* These give -1 if no GPU, or more than one, is meant. A name may be cut short. */
int plan_find_name(const struct plan *plan, const char *name, size_t length);
int plan_find_bus(const struct plan *plan, const char *bus_id);

/* Lists the GPUs that `selection`, a value of CUDA_VISIBLE_DEVICES or NULL, leaves. */
int plan_select(const struct plan *plan, const char *selection, int gpus[PLAN_MOST_GPUS]);

#endif
