/* From an address in some process to bytes that all processes name alike. */
#ifndef FERRY_CHECK_REGIONS_H
#define FERRY_CHECK_REGIONS_H

#include "check/clocks.h"

/* One rank's copy of a symmetric allocation, or all the other memory of a process. */
struct space {
    struct key key;
    bool is_symmetric;
    int owner;
    uint64_t bytes;
    const struct site *made_at;
    int holders;
    void *pages; /* for shadow.c */
};

struct range {
    struct space *space;
    uint64_t start, end;
};

void regions_add(struct checked_process *process, const struct event *region,
                 const struct site *site);
/* Drops what is known of freed memory. */
void regions_forget(struct checked_process *process, uint64_t address, uint64_t bytes);

/* With a `rank` of -1, the copy that lies at the address. The range ends with its allocation. */
struct range regions_locate(struct checked_process *process, uint64_t address, uint64_t bytes,
                            int rank);

#endif
