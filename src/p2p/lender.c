#include "p2p/lender.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sizes.h"
#include "kernels/kernel_grid.h"
#include "memory/reclaim.h"
#include "memory/scratch.h"

#define FIRST_ANSWER (20 * MILLISECOND)

enum {
    SAMPLE_BYTES = 256
};

ferry_status ferry_lender_create(ferry_comm *comm, ferry_lender **lender)
{
    if (!comm || !lender || !comm->loan_table)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_lender_create: a pointer is NULL, or the "
                                             "communicator has had a lender already");
    if (comm->multinode)
        return error_set(FERRY_ERR_UNSUPPORTED,
                         "ferry_lender_create: the ranks must be on one machine");
    ferry_lender *made = calloc(1, sizeof *made);
    if (!made)
        return error_system("allocate memory");
    made->comm = comm;
    made->desks = comm->loan_table;
    made->own = &made->desks[comm->local_rank];
    comm->loan_table = NULL;
    *lender = made;
    return FERRY_OK;
}

static void close_desk(ferry_lender *lender)
{
    flag_store(&lender->own->is_bound, 0);
    flag_store(&lender->own->reads, 0);
}

/* Withdraws the loans that are out, and frees their copies. */
static void end_loans(ferry_lender *lender)
{
    for (uint32_t index = 0; index < lender->slots_used; index++) {
        struct loan_slot *slot = &lender->own->slots[index];
        uint64_t ended = flag_load(&slot->state) / LOAN_PHASES * LOAN_PHASES + LOAN_ENDED;
        if (flag_replace(&slot->state, ended + LOAN_OPEN, ended))
            flag_add(&lender->desks[slot->peer].incoming, -1);
        /* A copy that the peer is reading stays out of the pool for good. */
        if (flag_load(&slot->state) == ended)
            ferry_scratch_give(lender->copies[index]);
    }
}

void ferry_lender_destroy(ferry_lender *lender)
{
    if (!lender)
        return;
    close_desk(lender);
    end_loans(lender);
    const struct gpu *alive = gpu_is_alive(lender->gpu) ? lender->gpu : NULL;
    struct gpu_visit visit = gpu_enter(alive);
    mappings_close_all(lender->mappings);
    gpu_leave(alive, visit);
    mappings_destroy(lender->mappings);
    ferry_scratch_give(lender->sample);
    ferry_scratch_give(lender->bell_memory);
    free(lender);
}

ferry_status lender_check_context(ferry_lender *lender)
{
    if (!lender->gpu || gpu_is_alive(lender->gpu))
        return FERRY_OK;
    close_desk(lender);
    return error_set(FERRY_ERR_UNSUPPORTED,
                     "the program has destroyed the CUDA context that this rank's loans were in");
}

enum export_outcome lender_export(ferry_lender *lender, const void *address,
                                  const struct pointer *pointer, bool lasts,
                                  struct exported_buffer *exported)
{
    enum export_outcome outcome = EXPORT_REFUSED;
    exported->address = (cu_address)address;
    struct gpu_visit visit = gpu_enter(lender->gpu);
    if (!lasts)
        outcome = mappings_export(lender->mappings, pointer, exported);
    else if (mappings_export_now(lender->mappings, pointer, exported) &&
             mappings_keep(lender->mappings, exported))
        outcome = EXPORT_MADE;
    gpu_leave(lender->gpu, visit);
    return outcome;
}

ferry_status lender_export_own(ferry_lender *lender, const void *address,
                               struct exported_buffer *exported)
{
    struct pointer pointer;
    pointer_inspect(address, &pointer);
    enum export_outcome outcome = lender_export(lender, address, &pointer, false, exported);
    if (outcome == EXPORT_REFUSED)
        return error_set(FERRY_ERR_UNSUPPORTED, "the driver refuses to share GPU memory (IPC)");
    if (outcome == EXPORT_PUT_OFF)
        return error_set(FERRY_ERR_LIMIT, "a peer still maps freed memory where the copy lies");
    return FERRY_OK;
}

void lender_let_go(ferry_lender *lender)
{
    struct gpu_visit visit = gpu_enter(lender->gpu);
    mappings_let_go(lender->mappings, NULL);
    gpu_leave(lender->gpu, visit);
}

ferry_status lender_open(ferry_lender *lender, int owner, const struct exported_buffer *exported,
                         size_t bytes, struct side *side)
{
    const struct links *links = &lender->comm->links;
    /* It may lie in another context, which this one's kernels do not reach. */
    if (links->same_process & rank_bit(owner))
        return side_inspect((ferry_view){(void *)exported->address, NULL}, bytes, side);
    struct gpu_visit visit = gpu_enter(lender->gpu);
    cu_address opened = 0;
    ferry_status status = mappings_open(lender->mappings, owner, links->profiles[owner].process,
                                        exported, false, &opened);
    gpu_leave(lender->gpu, visit);
    *side = side_on_gpu(lender->gpu, (void *)opened);
    return status;
}

static ferry_status hang_bells(ferry_lender *lender)
{
    size_t bytes = GRID_SHORT_COPY_BLOCKS * sizeof(uint64_t);
    struct side side;
    TRY(scratch_take(lender->gpu, FERRY_SCRATCH_HOST, bytes, &lender->bell_memory));
    void *words = memset(lender->bell_memory->data, 0, bytes);
    TRY(side_inspect((ferry_view){words, NULL}, bytes, &side));
    lender->bells.on_device = side_reach_from(lender->gpu, &side);
    lender->bells.words = lender->bells.on_device ? words : NULL;
    return FERRY_OK;
}

static ferry_status bind_to(ferry_lender *lender, const void *near)
{
    const ferry_comm *comm = lender->comm;
    TRY(gpu_for_address(near, &lender->gpu));
    TRY(mappings_create(&lender->desks[comm->local_size], comm->local_rank, lender->gpu, true,
                        &lender->mappings));
    unsigned char sample[SAMPLE_BYTES];
    memset(sample, comm->local_rank + 1, sizeof sample);
    TRY(scratch_take(lender->gpu, FERRY_SCRATCH_DEVICE, sizeof sample, &lender->sample));
    TRY(side_stream_copy(lender->gpu, lender->sample->data, sample, sizeof sample));
    TRY(hang_bells(lender));
    lender->must_show_sample = true;
    return reclaim_start_thread();
}

/* It may have to wait until a peer has let go of freed memory. */
static ferry_status show_sample(ferry_lender *lender)
{
    ferry_status status = lender_export_own(lender, lender->sample->data, &lender->own->sample);
    if (status == FERRY_ERR_LIMIT)
        return FERRY_OK;
    lender->must_show_sample = false;
    TRY(status);
    lender->own->gpu = lender->gpu->uuid;
    flag_store(&lender->own->is_bound, 1);
    for (int rank = 0; rank < lender->comm->local_size; rank++)
        flag_add(&lender->desks[rank].news, 1);
    return FERRY_OK;
}

static ferry_status read_sample(ferry_lender *lender, int peer)
{
    struct side side;
    unsigned char sample[SAMPLE_BYTES];
    TRY(lender_open(lender, peer, &lender->desks[peer].sample, sizeof sample, &side));
    TRY(side_stream_copy(lender->gpu, sample, side.view.base, sizeof sample));
    for (size_t i = 0; i < sizeof sample; i++)
        if (sample[i] != peer + 1)
            return error_set(FERRY_ERR_UNSUPPORTED, "a test read the wrong bytes from its GPU");
    return FERRY_OK;
}

static void give_notice(const ferry_lender *lender)
{
    if (flag_claim(&lender->comm->shared->loans_noticed, 1))
        log_line(SETTING_LOG_NOTICE, "messages go through host memory, because on rank %d: %.*s",
                 lender->comm->local_rank, (int)strcspn(ferry_last_error(), "\n"),
                 ferry_last_error());
}

static bool shares_gpu(const ferry_lender *lender, int peer)
{
    return memcmp(&lender->desks[peer].gpu, &lender->own->gpu, sizeof lender->own->gpu) == 0;
}

bool lender_plan_copy(const ferry_lender *lender, int owner, const struct side *to,
                      const struct side *from, size_t bytes, struct device_copy *copy)
{
    *copy = (struct device_copy){(cu_address)to->view.base, (cu_address)from->view.base, bytes,
                                 shares_gpu(lender, owner)};
    return to->gpu == lender->gpu && from->gpu == lender->gpu && !to->view.layout &&
           !from->view.layout && to->pointer.kind == POINTER_DEVICE &&
           from->pointer.kind == POINTER_DEVICE;
}

/* Tests a bound peer, unless that has been done. */
static void test_peer(ferry_lender *lender, int peer)
{
    struct loan_desk *own = lender->own;
    const struct loan_desk *desk = &lender->desks[peer];
    if ((own->reads | own->refuses) & rank_bit(peer) || !flag_load(&desk->is_bound))
        return;
    if (shares_gpu(lender, peer) && !lender->gpu->under_mps &&
        !(lender->comm->links.same_process & rank_bit(peer)))
        lender->gpu->is_time_sliced = true;
    if (read_sample(lender, peer) == FERRY_OK) {
        flag_store(&own->reads, own->reads | rank_bit(peer));
    } else {
        flag_store(&own->refuses, own->refuses | rank_bit(peer));
        /* A peer that has just left has taken its sample with it. */
        if (flag_load(&desk->is_bound))
            give_notice(lender);
    }
}

/* Mapping another GPU's memory enables peer access, so that waits until there is a use for it. */
static void test_peers(ferry_lender *lender)
{
    rank_set invitations = flag_load(&lender->own->invitations);
    for (int peer = 0; peer < lender->comm->local_size; peer++)
        if (flag_load(&lender->desks[peer].is_bound) &&
            (shares_gpu(lender, peer) || invitations & rank_bit(peer)))
            test_peer(lender, peer);
}

bool lender_reads(ferry_lender *lender, int peer)
{
    if (lender->own->is_bound)
        test_peer(lender, peer);
    return lender->own->reads & rank_bit(peer);
}

void ferry_lender_poll(ferry_lender *lender, const void *near)
{
    if (!lender)
        return;
    if (!lender->has_tried_to_bind && pointer_kind_at(near) >= POINTER_MANAGED) {
        lender->has_tried_to_bind = true;
        /* The mailbox settings promise that none of the program's memory is mapped. */
        if (settings()->path <= SETTING_PATH_DIRECT && bind_to(lender, near) != FERRY_OK)
            give_notice(lender);
    }
    if (lender->must_show_sample && gpu_is_alive(lender->gpu) && show_sample(lender) != FERRY_OK)
        give_notice(lender);
    uint64_t news = flag_load(&lender->own->news);
    if (!lender->own->is_bound || news == lender->news_seen)
        return;
    lender->news_seen = news;
    if (lender_check_context(lender) == FERRY_OK)
        test_peers(lender);
}

int ferry_lender_takes_turns(const ferry_lender *lender)
{
    return lender && lender->gpu && lender->gpu->is_time_sliced;
}

void *ferry_lender_commons(ferry_lender *lender, int rank)
{
    bool exists = lender && rank >= 0 && rank < lender->comm->local_size;
    return exists ? lender->desks[rank].commons : NULL;
}

int ferry_lender_has_incoming(const ferry_lender *lender)
{
    return lender && flag_load(&lender->own->incoming);
}

bool lender_reaches(ferry_lender *lender, int peer)
{
    struct loan_desk *desk = &lender->desks[peer];
    rank_set own = rank_bit(lender->comm->local_rank);
    if (lender->own->is_bound && !(lender->invited & rank_bit(peer))) {
        lender->invited |= rank_bit(peer);
        flag_add(&desk->invitations, (int64_t)own);
        flag_add(&desk->news, 1);
        for (int64_t deadline = clock_now() + FIRST_ANSWER;
             !((flag_load(&desk->reads) | flag_load(&desk->refuses)) & own) &&
             clock_now() < deadline;
             sched_yield())
            ferry_lender_poll(lender, NULL);
    }
    return flag_load(&desk->reads) & own;
}
