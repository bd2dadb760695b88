#include "operations.h"

#include <ferry_check.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"
#include "seats.h"
#include "stash.h"
#include "statuses.h"

/* A communicator that the program has freed, and the MPI has not been told of. A persistent
 * operation may still start on it, and Intel MPI crashes on a token whose communicator is gone. */
struct doomed {
    MPI_Comm comm;
    struct doomed *next;
};

static LIST_HEAD(, operation) all, orphans;
static struct doomed *doomed;
static size_t needing_tests;

void *operation_create(const struct operation_kind *kind, const struct call *call)
{
    struct operation *operation = calloc(1, kind->bytes);
    if (!operation)
        return NULL;
    operation->kind = kind;
    operation->comm = call_comm(call);
    operation->inner = MPI_REQUEST_NULL;
    operation->is_persistent = call_is(call, PERSISTENT);
    LIST_INSERT_HEAD(&all, operation, link);
    needing_tests += kind->needs_tests;
    return operation;
}

static bool is_needed(MPI_Comm comm)
{
    const struct operation *operation = LIST_FIRST(&all);
    while (operation && operation->comm != comm)
        operation = LIST_NEXT(operation, link);
    return operation;
}

static bool advance_all_on(MPI_Comm comm)
{
    bool are_done = true;
    for (struct operation *each = LIST_FIRST(&all); each; each = LIST_NEXT(each, link))
        if (each->comm == comm && each->is_active)
            are_done &= operation_advance(each);
    return are_done;
}

int handle_comm_free(struct call *call)
{
    MPI_Comm *comm = call_pointer(call, 'c');
    if (!comm || *comm == MPI_COMM_NULL || *comm == MPI_COMM_WORLD || *comm == MPI_COMM_SELF)
        return layer_pass(call);
    while (call->index == CALL_MPI_Comm_disconnect && !advance_all_on(*comm))
        operations_progress();
    struct doomed *entry = NULL;
    if (call->index != CALL_MPI_Comm_free || !is_needed(*comm) ||
        !(entry = malloc(sizeof *entry))) {
        stash_forget(*comm);
        return layer_pass(call);
    }
    *entry = (struct doomed){*comm, doomed};
    doomed = entry;
    *comm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

static void free_if_doomed(MPI_Comm comm)
{
    struct doomed **link = &doomed;
    while (*link && (*link)->comm != comm)
        link = &(*link)->next;
    struct doomed *entry = *link;
    if (!entry || is_needed(comm))
        return;
    *link = entry->next;
    free(entry);
    stash_forget(comm);
    REAL(Comm_free)(&comm);
}

void operation_destroy(struct operation *operation)
{
    MPI_Comm comm = operation->comm;
    if (ferry_is_checked)
        ferry_check_quiet((uintptr_t)operation);
    LIST_REMOVE(operation, link);
    needing_tests -= operation->kind->needs_tests;
    seat_leave(operation->seat);
    if (operation->inner != MPI_REQUEST_NULL)
        REAL(Request_free)(&operation->inner);
    if (operation->kind->release)
        operation->kind->release(operation);
    free(operation);
    free_if_doomed(comm);
}

void operation_abandon(struct operation *operation)
{
    if (!operation->is_active) {
        operation_destroy(operation);
        return;
    }
    seat_leave(operation->seat);
    operation->seat = NULL;
    LIST_INSERT_HEAD(&orphans, operation, orphan_link);
}

int operation_pass(struct operation *operation, const struct call *call)
{
    word words[CALL_WORDS];
    struct call own = *call;
    own.words = memcpy(words, call->words, sizeof words);
    *call_word(&own, 'q') = (word)&operation->inner;
    return layer_pass(&own);
}

int operation_start(struct operation *operation)
{
    operation->is_done = false;
    operation->error = MPI_SUCCESS;
    operation->status = status_empty(MPI_ANY_SOURCE);
    TRY(operation->kind->start(operation));
    operation->is_active = true;
    operation->is_inner_active = operation->inner != MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

static bool conclude(struct operation *operation)
{
    if (!operation->is_done && !operation->is_inner_active)
        operation->is_done = !operation->kind->conclude || operation->kind->conclude(operation);
    return operation->is_done;
}

bool operation_advance(struct operation *operation)
{
    if (operation->is_inner_active) {
        int has_ended = 0;
        operation->error = REAL(Test)(&operation->inner, &has_ended, &operation->status);
        operation->is_inner_active = !has_ended && !operation->error;
    }
    return conclude(operation);
}

/* Without the memory for it, the operations are tested one by one. */
static bool test_together(struct operation *const *operations, int count)
{
    MPI_Status *statuses = calloc(count, sizeof *statuses + sizeof(MPI_Request) + sizeof(int));
    if (!statuses)
        return false;
    MPI_Request *inners = (MPI_Request *)(statuses + count);
    int *indices = (int *)(inners + count);
    int ended = 0;
    for (int i = 0; i < count; i++)
        inners[i] = operations[i] && operations[i]->is_inner_active ? operations[i]->inner
                                                                    : MPI_REQUEST_NULL;
    int error = REAL(Testsome)(count, inners, &ended, indices, statuses);
    for (int i = 0; ended != MPI_UNDEFINED && i < ended; i++) {
        struct operation *operation = operations[indices[i]];
        operation->inner = inners[indices[i]];
        operation->status = statuses[i];
        operation->error = error ? statuses[i].MPI_ERROR : MPI_SUCCESS;
        operation->is_inner_active = false;
    }
    free(statuses);
    return true;
}

void operations_advance(struct operation *const *operations, int count)
{
    bool (*step)(struct operation *) =
        test_together(operations, count) ? conclude : operation_advance;
    for (int i = 0; i < count; i++)
        if (operations[i] && operations[i]->is_active)
            step(operations[i]);
}

void operation_wait(struct operation *operation)
{
    while (!operation_advance(operation))
        operations_progress();
}

int operation_cancel(struct operation *operation)
{
    if (operation->kind->cancel)
        return operation->kind->cancel(operation);
    return operation->is_inner_active ? REAL(Cancel)(&operation->inner) : MPI_SUCCESS;
}

int operation_collect(struct operation *operation, MPI_Request *request, MPI_Status *status)
{
    if (ferry_is_checked)
        ferry_check_quiet((uintptr_t)operation);
    int error = layer_raise(operation->comm, operation->error);
    status_give(status, &operation->status);
    operation->is_active = false;
    if (!operation->is_persistent) {
        *request = MPI_REQUEST_NULL;
        operation_destroy(operation);
    }
    return error;
}

int operation_submit(struct operation *operation, const struct call *call)
{
    if (!operation)
        return layer_out_of_memory();
    MPI_Request request = MPI_REQUEST_NULL;
    int error = MPI_SUCCESS;
    if (call_has(call, 'q'))
        error = call_pointer(call, 'q') ? seat_take(operation, &request)
                                        : layer_refuse(MPI_ERR_REQUEST, "the request is NULL");
    if (!error && !operation->is_persistent)
        error = operation_start(operation);
    if (error) {
        operation_destroy(operation);
        return error;
    }
    if (call_has(call, 'q')) {
        *(MPI_Request *)call_pointer(call, 'q') = request;
        return MPI_SUCCESS;
    }
    operation_wait(operation);
    return operation_collect(operation, &request,
                             call_has(call, 'u') ? call_pointer(call, 'u') : MPI_STATUS_IGNORE);
}

void operations_tend_orphans(void)
{
    static bool is_tending; /* callbacks of the program's may call MPI */
    if (LIST_EMPTY(&orphans) || is_tending)
        return;
    is_tending = true;
    for (struct operation *each = LIST_FIRST(&orphans), *next = NULL; each; each = next) {
        bool is_done = operation_advance(each);
        next = LIST_NEXT(each, orphan_link);
        if (is_done) {
            LIST_REMOVE(each, orphan_link);
            operation_destroy(each);
        }
    }
    is_tending = false;
}

void operations_progress(void)
{
    ferry_lender_poll(machine.lender, NULL);
    bool has_loans = ferry_lender_has_incoming(machine.lender);
    if (has_loans || needing_tests)
        for (struct operation *each = LIST_FIRST(&all); each; each = LIST_NEXT(each, link))
            if (each->is_active &&
                (each->kind->needs_tests || (has_loans && each->kind->takes_loans)))
                operation_advance(each);
    operations_tend_orphans();
    layer_yield();
}

/* The MPI ends what is left, from memory that is never given back. */
void operations_finish(void)
{
    operations_tend_orphans();
    for (struct operation *each = LIST_FIRST(&orphans); each; each = LIST_NEXT(each, orphan_link))
        if (each->inner != MPI_REQUEST_NULL)
            REAL(Request_free)(&each->inner);
    LIST_INIT(&orphans);
    seats_free();
}
