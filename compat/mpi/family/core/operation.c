#include "core/operation.h"

#include <ferry_check.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "core/status.h"

static LIST_HEAD(, operation) all, abandoned;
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

/* One operation holds the callback, and passes it on when it is destroyed. */
bool operations_defer_free(MPI_Comm comm, void (*free_comm)(MPI_Comm))
{
    struct operation *operation = LIST_FIRST(&all);
    while (operation && operation->comm != comm)
        operation = LIST_NEXT(operation, link);
    if (operation)
        operation->free_comm = free_comm;
    return operation;
}

bool operations_advance_on(MPI_Comm comm)
{
    bool are_done = true;
    for (struct operation *each = LIST_FIRST(&all); each; each = LIST_NEXT(each, link))
        if (each->comm == comm && each->is_active)
            are_done &= operation_advance(each);
    return are_done;
}

void operation_destroy(struct operation *operation)
{
    if (ferry_is_checked)
        ferry_check_quiet((uintptr_t)operation);
    LIST_REMOVE(operation, link);
    needing_tests -= operation->kind->needs_tests;
    request_destroy(operation->request);
    if (operation->inner != MPI_REQUEST_NULL)
        REAL(Request_free)(&operation->inner);
    if (operation->kind->release)
        operation->kind->release(operation);
    if (operation->free_comm && !operations_defer_free(operation->comm, operation->free_comm))
        operation->free_comm(operation->comm);
    free(operation);
}

void operation_abandon(struct operation *operation)
{
    if (!operation->is_active) {
        operation_destroy(operation);
        return;
    }
    request_destroy(operation->request);
    operation->request = NULL;
    LIST_INSERT_HEAD(&abandoned, operation, abandoned_link);
}

int operation_pass(struct operation *operation, const struct call *call)
{
    word words[CALL_WORDS];
    struct call own = *call;
    own.words = memcpy(words, call->words, sizeof words);
    *call_word(&own, ARG_REQUEST) = (word)&operation->inner;
    return layer_pass(&own);
}

int operation_start(struct operation *operation)
{
    operation->is_done = false;
    operation->error = MPI_SUCCESS;
    operation->status = status_empty(MPI_ANY_SOURCE);
    TRY(operation->kind->start(operation));
    operation->is_active = true;
    operation->is_inner_active =
        operation->inner != MPI_REQUEST_NULL && !operation->kind->only_shows_inner;
    return MPI_SUCCESS;
}

static bool finish(struct operation *operation)
{
    if (!operation->is_done && !operation->is_inner_active)
        operation->is_done = !operation->kind->finish || operation->kind->finish(operation);
    return operation->is_done;
}

bool operation_test_inner(struct operation *operation)
{
    if (operation->is_inner_active) {
        int has_ended = 0;
        operation->error = ERROR_OF(REAL(Test)(&operation->inner, &has_ended, &operation->status));
        operation->is_inner_active = !has_ended && !operation->error;
    }
    return !operation->is_inner_active;
}

bool operation_advance(struct operation *operation)
{
    operation_test_inner(operation);
    return finish(operation);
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
    for (int i = 0; i < count; i++) {
        bool is_pending = operations[i] && operations[i]->is_inner_active;
        inners[i] = is_pending ? operations[i]->inner : MPI_REQUEST_NULL;
    }
    int error = ERROR_OF(REAL(Testsome)(count, inners, &ended, indices, statuses));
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
    bool are_tested = test_together(operations, count);
    for (int i = 0; i < count; i++) {
        if (!operations[i] || !operations[i]->is_active)
            continue;
        if (are_tested)
            finish(operations[i]);
        else
            operation_advance(operations[i]);
    }
}

void operation_wait(struct operation *operation)
{
    for (;; operations_progress()) {
        if (operation->kind->help)
            operation->kind->help(operation);
        if (operation_advance(operation))
            return;
    }
}

int operation_cancel(struct operation *operation)
{
    if (operation->kind->cancel)
        return operation->kind->cancel(operation);
    if (operation->is_inner_active)
        return REAL(Cancel)(&operation->inner);
    return MPI_SUCCESS;
}

int operation_complete(struct operation *operation, MPI_Request *request, MPI_Status *status)
{
    if (ferry_is_checked)
        ferry_check_quiet((uintptr_t)operation);
    int error = layer_raise(operation->comm, operation->error);
    status_copy(status, &operation->status);
    operation->is_active = false;
    if (!operation->is_persistent) {
        *request = MPI_REQUEST_NULL;
        operation_destroy(operation);
    }
    return error;
}

static int create_request(struct operation *operation, const struct call *call, MPI_Request *handle)
{
    if (!call_pointer(call, ARG_REQUEST))
        return layer_refuse(MPI_ERR_REQUEST, "the request is NULL");
    MPI_Request native = MPI_REQUEST_NULL;
    if (operation->kind->shows_inner && operation->is_persistent)
        native = operation->inner;
    return request_create(operation, native, &operation->request, handle);
}

int operation_submit(struct operation *operation, const struct call *call)
{
    if (!operation)
        return layer_out_of_memory();
    MPI_Request request = MPI_REQUEST_NULL;
    int error = MPI_SUCCESS;
    if (call_has(call, ARG_REQUEST))
        error = create_request(operation, call, &request);
    if (!error && !operation->is_persistent)
        error = operation_start(operation);
    if (error) {
        operation_destroy(operation);
        return error;
    }
    if (call_has(call, ARG_REQUEST)) {
        *(MPI_Request *)call_pointer(call, ARG_REQUEST) = request;
        return MPI_SUCCESS;
    }
    operation_wait(operation);
    return operation_complete(operation, &request, call_status(call));
}

void operations_reap_abandoned(void)
{
    static bool is_reaping; /* callbacks of the program's may call MPI */
    if (LIST_EMPTY(&abandoned) || is_reaping)
        return;
    is_reaping = true;
    for (struct operation *each = LIST_FIRST(&abandoned), *next = NULL; each; each = next) {
        bool is_done = operation_advance(each);
        next = LIST_NEXT(each, abandoned_link);
        if (is_done) {
            LIST_REMOVE(each, abandoned_link);
            operation_destroy(each);
        }
    }
    is_reaping = false;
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
    operations_reap_abandoned();
    layer_yield();
}

/* The MPI ends what is left, from memory that is never given back. */
void operations_finalize(void)
{
    operations_reap_abandoned();
    for (struct operation *each = LIST_FIRST(&abandoned); each;
         each = LIST_NEXT(each, abandoned_link))
        if (each->inner != MPI_REQUEST_NULL)
            REAL(Request_free)(&each->inner);
    LIST_INIT(&abandoned);
    requests_free();
}
