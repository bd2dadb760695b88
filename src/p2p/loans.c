/* The life of a loan: made, perhaps moved to a copy, and taken. */
#include <sched.h>

#include "base/sizes.h"
#include "memory/copy.h"
#include "memory/scratch.h"
#include "p2p/lender.h"

#define LEAST_MAPPED_AT_ONCE (256 * KIB)

_Static_assert(FERRY_MOST_TAKINGS <= KERNEL_MAX_TASKS, "one launch must take them all");

static uint64_t state_of(const ferry_loan *loan, enum loan_phase phase)
{
    return loan->serial * LOAN_PHASES + phase;
}

/* Also frees the copies of loans that have ended. Gives LOAN_SLOTS if all are out. */
static uint32_t find_free_slot(ferry_lender *lender)
{
    uint32_t found = lender->slots_used;
    for (uint32_t slot = lender->slots_used; slot--;)
        if (flag_load(&lender->own->slots[slot].state) % LOAN_PHASES == LOAN_ENDED) {
            ferry_scratch_give(lender->copies[slot]);
            lender->copies[slot] = NULL;
            lender->slots_used -= slot + 1 == lender->slots_used;
            found = slot;
        }
    return found;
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

/* Mapping an allocation takes as long as dozens of short copies, and many are used only once. */
static bool is_worth_mapping(ferry_lender *lender, const struct pointer *pointer, size_t bytes)
{
    uint64_t *remembered = &lender->lent_lately[pointer->buffer_id % LENDER_REMEMBERED];
    bool is_known = *remembered == pointer->buffer_id;
    *remembered = pointer->buffer_id;
    return is_known || bytes >= LEAST_MAPPED_AT_ONCE;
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
    TRY(lender_check_context(lender));
    if (!lender_reaches(lender, peer))
        return error_set(FERRY_ERR_UNSUPPORTED, "rank %d cannot read this rank's GPU", peer);
    uint32_t index = find_free_slot(lender);
    if (index == LOAN_SLOTS)
        return error_set(FERRY_ERR_LIMIT, "a rank can have at most %d loans out", LOAN_SLOTS);
    struct loan_slot *slot = &lender->own->slots[index];
    struct side side;
    TRY(side_inspect(from, bytes, &side));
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
    return !slot || state / LOAN_PHASES != loan->serial || state % LOAN_PHASES == LOAN_ENDED ||
           (loan->rank == (uint32_t)lender->comm->local_rank && lender->copies[loan->slot]);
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
    ferry_status status = export_copy(lender, loan->slot, &from, loan->bytes);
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

static ferry_status claim(ferry_lender *lender, const ferry_taking *taking)
{
    const ferry_loan *loan = &taking->loan;
    if (!may_take(lender, loan, taking->bytes))
        return error_set(FERRY_ERR_ARGUMENT, "ferry_loan_take: this rank was lent no such bytes");
    struct loan_slot *slot = slot_of(lender, loan);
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
    if (!planned->has_opened) {
        TRY(lender_check_context(lender));
        lender_let_go(lender);
        planned->has_opened = true;
    }
    TRY(side_inspect(taking->to, bytes, &to));
    TRY(lender_open(lender, owner, &slot_of(lender, &taking->loan)->exported, bytes, &from));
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
        status = side_stream_copy_all(lender->gpu, planned.copies, planned.count);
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
