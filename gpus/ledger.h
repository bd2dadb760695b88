/* Which virtual GPU owns each allocation and handle of this process, and how much each has given
 * out. The driver cannot tell: pools and mapped memory belong to no context. */
#ifndef FERRY_GPUS_LEDGER_H
#define FERRY_GPUS_LEDGER_H

#include "devices.h"

/* A bit for each virtual GPU. */
struct grants {
    uint64_t read, write;
};

/* A range of addresses; or a context, a pool or an allocation's handle, which takes one. */
struct record {
    uint64_t start, bytes;
    const struct device *device;
    size_t charge;      /* what it takes of the device's memory */
    cu_context context; /* with which it goes, if any */
    struct grants grants;
    struct record *allocation; /* that a range maps */
    size_t handles, mappings;  /* of an allocation */
    struct record *next, **link;
};

enum book {
    RANGES,
    CONTEXTS,
    POOLS,
    ALLOCATIONS,
    BOOKS
};

/* The functions after these need the lock. It is never held over a call that could wait. */
void ledger_lock(void);
void ledger_unlock(void);

struct record *ledger_find(enum book book, uint64_t key);
/* Takes the place of what overlaps it. Without memory it returns NULL, and gives the charge back.
 */
struct record *ledger_add(enum book book, struct record model);
/* Lists an allocation again, under the handle that the driver has given for its mapping. */
void ledger_relist(struct record *allocation, uint64_t handle);
/* Gives its charge back, once nothing maps it. */
void ledger_remove(enum book book, struct record *record);

/* These take the lock themselves. */
bool ledger_note(enum book book, struct record model);
bool ledger_copy(enum book book, uint64_t key, struct record *copy);
const struct device *ledger_device(enum book book, uint64_t key);
void ledger_forget(enum book book, uint64_t key);
void ledger_forget_context(cu_context context);

/* False if that would pass --gpu-memory. */
bool ledger_charge(const struct device *device, size_t bytes);
void ledger_refund(const struct device *device, size_t bytes);
/* No more than `real_free`. */
size_t ledger_free_bytes(int gpu, size_t real_free);

#endif
