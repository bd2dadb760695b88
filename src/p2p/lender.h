/* One rank's own side of the loan table. lender.c finds out who can read whom; loans.c lends. */
#ifndef FERRY_P2P_LENDER_H
#define FERRY_P2P_LENDER_H

#include "comm/comm.h"
#include "exec/side_streams.h"
#include "ferry_buffers.h"
#include "memory/copy.h"
#include "p2p/loan_table.h"

enum {
    LENDER_REMEMBERED = 256
};

struct ferry_lender {
    ferry_comm *comm;
    struct loan_desk *desks, *own;
    struct gpu *gpu; /* NULL until it is bound */
    bool has_tried_to_bind, must_show_sample;
    struct mappings *mappings;
    ferry_scratch *sample, *bell_memory;
    struct bells bells;
    uint64_t news_seen;
    rank_set invited;

    uint64_t serial;
    uint32_t slots_used;               /* the rest hold no loan */
    ferry_scratch *copies[LOAN_SLOTS]; /* lent in place of the program's memory */
    size_t short_bytes;
    uint64_t lent_lately[LENDER_REMEMBERED]; /* allocations, each in the place of its id */
};

/* Whether `peer` can take loans from this rank. The first time, it gives the peer a moment. */
bool lender_reaches(ferry_lender *lender, int peer);

/* Whether this rank can map `peer`'s memory. The first time, it tries. */
bool lender_reads(ferry_lender *lender, int peer);

/* Fails once the program has destroyed the lender's context, and then tells the peers. */
ferry_status lender_check_context(ferry_lender *lender);

/* The same, at no cost if that context holds `side`, which has just been inspected. */
static inline ferry_status lender_check_beside(ferry_lender *lender, const struct side *side)
{
    return side->gpu && side->gpu == lender->gpu ? FERRY_OK : lender_check_context(lender);
}

/* Describes `address`, which `pointer` tells of. What `lasts` is never put off, and stays mapped
 * until it is freed. */
enum export_outcome lender_export(ferry_lender *lender, const void *address,
                                  const struct pointer *pointer, bool lasts,
                                  struct exported_buffer *exported);

/* The same for scratch memory of the lender's GPU. FERRY_ERR_LIMIT means that it may work later. */
ferry_status lender_export_own(ferry_lender *lender, const void *address,
                               struct exported_buffer *exported);

/* Closes mappings that are no longer needed, and so voids what lender_open has given. */
void lender_let_go(ferry_lender *lender);

/* Where this rank finds what `owner` has exported. */
ferry_status lender_open(ferry_lender *lender, int owner, const struct exported_buffer *exported,
                         size_t bytes, struct side *side);

/* False unless the sides, one of which is `owner`'s, can go to side_stream_copy_all. */
bool lender_plan_copy(const ferry_lender *lender, int owner, const struct side *to,
                      const struct side *from, size_t bytes, struct device_copy *copy);

#endif
