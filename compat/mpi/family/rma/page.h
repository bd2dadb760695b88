/* What each rank of a device window has on its board. */
#ifndef FERRY_MPI_RMA_PAGE_H
#define FERRY_MPI_RMA_PAGE_H

#include <semaphore.h>
#include <stdatomic.h>
#include <stddef.h>

#include "rma/board.h"

enum {
    HATCH_BYTES = 256 << 10,
    MOST_REGIONS = 512 /* half of them on the host */
};

/* Memory that a rank has in a window. */
struct region {
    char *base; /* in its own process */
    size_t bytes;
    bool is_on_device, is_exposed;
    bool has_tried_to_map, is_mapped; /* in another rank's copy */
    ferry_exposure exposure;
};

/* What an origin asks of the porter, and the data. See porter.h. */
struct hatch {
    struct errand {
        enum {
            ERRAND_LEARN_LAYOUT,
            ERRAND_READ,
            ERRAND_WRITE
        } kind;
        char *base;
        size_t piece_count; /* 0 for contiguous data */
        MPI_Count extent, item_bytes;
        size_t from, bytes; /* the part of the data, or of the pieces, that is in the hatch */
    } errand;
    char contents[HATCH_BYTES];
};

struct page {
    struct board_lock epoch_lock, accumulate_lock, hatch_lock;

    _Atomic int64_t asked;  /* errands so far */
    _Atomic int64_t answer; /* the number of the latest, and its error */
    sem_t bell;             /* rung for each, on a shared board */

    _Atomic int64_t version; /* of the attached regions. It is odd while they change */
    struct region_list {
        int count;
        bool is_partial; /* there are more on the host */
    } list;

    /* Only the above, and the last, start as zeros. */
    struct region regions[MOST_REGIONS];
    struct hatch hatch;
    _Atomic int64_t posts_to[]; /* by rank */
};

#define ON_PAGE(member) offsetof(struct page, member)

#endif
