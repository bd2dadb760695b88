/* The life of a loan: made, perhaps moved to a copy, and taken. */
#include <sched.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "memory/copy.h"
#include "memory/scratch.h"
#include "p2p/lender.h"

#define HOST_COPY_PATIENCE (5 * SECOND)

_Static_assert(FERRY_MOST_TAKINGS <= KERNEL_MAX_TASKS, "one launch must take them all");

static uint64_t state_of(const ferry_loan *loan, enum loan_phase phase)
{
    return loan->serial * LOAN_PHASES + phase;
}

/* Also frees the copies of loans that have ended, and finds where the host's memory is free. Gives
 * LOAN_SLOTS if all are out. */
static uint32_t find_free_slot(ferry_lender *lender, size_t *host_used)
{
    uint32_t found = lender->slots_used;
    for (uint32_t index = lender->slots_used; index--;) {
        const struct loan_slot *slot = &lender->own->slots[index];
        if (flag_load(&slot->state) % LOAN_PHASES != LOAN_ENDED) {
            *host_used = size_max(*host_used, slot->host_end);
            continue;
        }
        ferry_scratch_give(lender->copies[index]);
        lender->copies[index] = NULL;
        lender->slots_used -= index + 1 == lender->slots_used;
        found = index;
    }
    return found;
}

static struct side side_on_host(struct loan_desk *desk, const struct loan_slot *slot)
{
    return (struct side){.view = {desk->host + slot->host_from, NULL},
                         .pointer = {.kind = POINTER_PAGEABLE}};
}

static ferry_status export_copy(ferry_lender *lender, uint32_t slot, const struct side *from,
                                size_t bytes)
{
    ferry_scratch *copy = NULL;
    TRY(scratch_take(lender->gpu, FERRY_SCRATCH_DEVICE, bytes, &copy));
    struct side to = side_on_gpu(lender->gpu, copy->data);
    struct exported_buffer exported = {0};
    ferry_status status = copy_sides(&to, from, bytes);
    if (status == FERRY_OK)
        status = lender_export_own(lender, copy->data, &exported);
    if (status != FERRY_OK) {
        ferry_scratch_give(copy);
        return status;
    }
    lender->own->slots[slot].exported = exported;
    lender->copies[slot] = copy;
    return FERRY_OK;
}

void ferry_lender_set_short(ferry_lender *lender, size_t bytes)
{
    if (lender)
        lender->short_bytes = bytes;
}

/* Mapping an allocation takes as long as dozens of short copies, and many are used only once. */
static bool is_worth_mapping(ferry_lender *lender, const struct pointer *pointer, size_t bytes)
{
    uint64_t *remembered = &lender->lent_lately[pointer->buffer_id % LENDER_REMEMBERED];
    bool is_known = *remembered == pointer->buffer_id;
    *remembered = pointer->buffer_id;
    return is_known || bytes >= lender->short_bytes;
}

static bool export_in_place(ferry_lender *lender, const struct side *from, size_t bytes,
                            struct exported_buffer *exported)
{
    return !from->view.layout && from->gpu == lender->gpu &&
           is_worth_mapping(lender, &from->pointer, bytes) &&
           lender_export(lender, from->view.base, &from->pointer, false, exported) == EXPORT_MADE;
}

ferry_status ferry_lend(ferry_lender *lender, ferry_view from, size_t bytes, int peer,
                        ferry_loan *loan)
{
    if (!lender || !loan || !bytes || bytes > PTRDIFF_MAX || peer < 0 ||
        peer >= lender->comm->local_size)
        return error_set(FERRY_ERR_ARGUMENT,
                         "ferry_lend: a pointer is NULL, or %zu bytes or peer %d is out of range",
                         bytes, peer);
    struct side side;
    TRY(side_inspect(from, bytes, &side));
    TRY(lender_check_beside(lender, &side));
    if (!lender_reaches(lender, peer))
        return error_set(FERRY_ERR_UNSUPPORTED, "rank %d cannot read this rank's GPU", peer);
    size_t host_used = 0;
    uint32_t index = find_free_slot(lender, &host_used);
    if (index == LOAN_SLOTS)
        return error_set(FERRY_ERR_LIMIT, "a rank can have at most %d loans out", LOAN_SLOTS);
    bool is_short = bytes < lender->short_bytes;
    if (is_short && bytes > LOAN_HOST_BYTES - host_used)
        return error_set(FERRY_ERR_LIMIT, "a rank's short loans can have at most %d bytes",
                         LOAN_HOST_BYTES);
    struct loan_slot *slot = &lender->own->slots[index];
    slot->host_from = is_short ? host_used : 0;
    slot->host_end = is_short ? size_round_up(host_used + bytes, FLAG_SPACING) : 0;
    slot->is_on_host = false;
    if (!export_in_place(lender, &side, bytes, &slot->exported))
        TRY(export_copy(lender, index, &side, bytes));
    lender->slots_used += index == lender->slots_used;
    *loan = (ferry_loan){(uint32_t)lender->comm->local_rank, index, ++lender->serial, bytes};
    slot->peer = (uint64_t)peer;
    flag_add(&lender->desks[peer].incoming, 1);
    flag_store(&slot->state, state_of(loan, LOAN_OPEN));
    return FERRY_OK;
}

static struct loan_slot *slot_of(const ferry_lender *lender, const ferry_loan *loan)
{
    bool is_valid = lender && loan && loan->rank < (uint32_t)lender->comm->local_size &&
                    loan->slot < LOAN_SLOTS;
    return is_valid ? &lender->desks[loan->rank].slots[loan->slot] : NULL;
}

int ferry_loan_is_over(ferry_lender *lender, const ferry_loan *loan)
{
    const struct loan_slot *slot = slot_of(lender, loan);
    uint64_t state = slot ? flag_load(&slot->state) : 0;
    if (!slot || state / LOAN_PHASES != loan->serial || state % LOAN_PHASES == LOAN_ENDED)
        return 1;
    return loan->rank == (uint32_t)lender->comm->local_rank &&
           (slot->host_end ? slot->is_on_host != 0 : lender->copies[loan->slot] != NULL);
}

ferry_status ferry_loan_detach(ferry_lender *lender, const ferry_loan *loan)
{
    struct loan_slot *slot = slot_of(lender, loan);
    if (!slot || loan->rank != (uint32_t)lender->comm->local_rank)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_loan_detach: that is no loan of this rank's");
    if (ferry_loan_is_over(lender, loan))
        return FERRY_OK;
    TRY(lender_check_context(lender));
    if (!flag_replace(&slot->state, state_of(loan, LOAN_OPEN), state_of(loan, LOAN_MOVING)))
        return FERRY_OK;
    struct side from = side_on_gpu(lender->gpu, (void *)slot->exported.address);
    struct side on_host = side_on_host(lender->own, slot);
    ferry_status status = slot->host_end ? copy_sides(&on_host, &from, loan->bytes)
                                         : export_copy(lender, loan->slot, &from, loan->bytes);
    flag_store(&slot->is_on_host, slot->host_end && status == FERRY_OK);
    flag_store(&slot->state, state_of(loan, LOAN_OPEN));
    return status;
}

static bool may_take(const ferry_lender *lender, const ferry_loan *loan, size_t bytes)
{
    const struct loan_slot *slot = slot_of(lender, loan);
    return slot && bytes <= loan->bytes &&
           (slot->peer == (uint64_t)lender->comm->local_rank ||
            (!bytes && loan->rank == (uint32_t)lender->comm->local_rank));
}

/* A rank whose context is gone can still take a short loan, once its lender has detached it. */
static void await_host_copy(ferry_lender *lender, const struct loan_slot *slot)
{
    if (flag_load(&slot->is_on_host) || lender_check_context(lender) == FERRY_OK)
        return;
    for (int64_t deadline = clock_now() + HOST_COPY_PATIENCE;
         !flag_load(&slot->is_on_host) && clock_now() < deadline;)
        sched_yield();
}

static ferry_status claim(ferry_lender *lender, const ferry_taking *taking)
{
    const ferry_loan *loan = &taking->loan;
    if (!may_take(lender, loan, taking->bytes))
        return error_set(FERRY_ERR_ARGUMENT, "ferry_loan_take: this rank was lent no such bytes");
    struct loan_slot *slot = slot_of(lender, loan);
    if (taking->bytes && slot->host_end && pointer_kind_at(taking->to.base) < POINTER_MANAGED)
        await_host_copy(lender, slot);
    while (!flag_replace(&slot->state, state_of(loan, LOAN_OPEN), state_of(loan, LOAN_TAKING))) {
        uint64_t state = flag_load(&slot->state);
        if (state != state_of(loan, LOAN_MOVING) && state != state_of(loan, LOAN_OPEN))
            return error_set(FERRY_ERR_ARGUMENT, "ferry_loan_take: the loan has ended");
        TRY(comm_failure(lender->comm));
        sched_yield();
    }
    return FERRY_OK;
}

/* The copies that go to the GPU together. */
struct planned {
    size_t count;
    struct device_copy copies[FERRY_MOST_TAKINGS];
    ferry_taking *takings[FERRY_MOST_TAKINGS];
    bool has_opened;
};

static ferry_status copy_or_plan(ferry_lender *lender, ferry_taking *taking,
                                 struct planned *planned)
{
    int owner = (int)taking->loan.rank;
    size_t bytes = taking->bytes;
    struct side to;
    struct side from;
    const struct loan_slot *slot = slot_of(lender, &taking->loan);
    TRY(side_inspect(taking->to, bytes, &to));
    if (slot->is_on_host) {
        from = side_on_host(&lender->desks[owner], slot);
        return copy_sides(&to, &from, bytes);
    }
    if (!planned->has_opened) {
        TRY(lender_check_beside(lender, &to));
        lender_let_go(lender);
        planned->has_opened = true;
    }
    TRY(lender_open(lender, owner, &slot->exported, bytes, &from));
    if (!lender_plan_copy(lender, owner, &to, &from, bytes, &planned->copies[planned->count]))
        return copy_sides(&to, &from, bytes);
    planned->takings[planned->count++] = taking;
    return FERRY_OK;
}

static void end(ferry_lender *lender, ferry_taking *taking)
{
    struct loan_slot *slot = slot_of(lender, &taking->loan);
    flag_add(&lender->desks[slot->peer].incoming, -1);
    flag_store(&slot->state, state_of(&taking->loan, LOAN_ENDED));
    /* What a dead rank had lent may have been gone before the copy ended. */
    if (taking->status == FERRY_OK)
        taking->status = comm_failure(lender->comm);
}

ferry_status ferry_loans_take(ferry_lender *lender, ferry_taking *takings, size_t count)
{
    if (!takings || count > FERRY_MOST_TAKINGS)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_loans_take: takings is NULL, or more than %d",
                         FERRY_MOST_TAKINGS);
    struct planned planned;
    planned.count = 0;
    planned.has_opened = false;
    for (ferry_taking *taking = takings; taking < takings + count; taking++) {
        size_t before = planned.count;
        if ((taking->status = claim(lender, taking)) != FERRY_OK)
            continue;
        if (taking->bytes)
            taking->status = copy_or_plan(lender, taking, &planned);
        if (planned.count == before)
            end(lender, taking);
    }
    ferry_status status = FERRY_OK;
    if (planned.count)
        status = side_stream_copy_all(lender->gpu, planned.copies, planned.count, &lender->bells);
    for (size_t i = 0; i < planned.count; i++) {
        planned.takings[i]->status = status;
        end(lender, planned.takings[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (takings[i].status != FERRY_OK)
            status = takings[i].status;
    return status;
}

ferry_status ferry_loan_take(ferry_lender *lender, const ferry_loan *loan, ferry_view to,
                             size_t bytes)
{
    if (!loan)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_loan_take: the loan is NULL");
    return ferry_loans_take(lender, &(ferry_taking){*loan, to, bytes, FERRY_OK}, 1);
}
