#include "rma/porter.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "core/slice.h"

/* What the porter knows of the type in use. It has no handle of it. */
struct lesson {
    struct datatype type;
    struct slice slice;
};

void shared_mutex_init(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static void forget(struct lesson *lesson)
{
    ferry_layout_destroy(lesson->type.layout);
    free(lesson->slice.flat.pieces);
    *lesson = (struct lesson){0};
}

static int learn(struct lesson *lesson, const struct hatch *hatch)
{
    const struct errand *errand = &hatch->errand;
    struct flat *flat = &lesson->slice.flat;
    if (!errand->from) {
        forget(lesson);
        flat->pieces = calloc(errand->piece_count, sizeof *flat->pieces);
    }
    if (!flat->pieces)
        return layer_out_of_memory();
    memcpy((char *)flat->pieces + errand->from, hatch->contents, errand->bytes);
    if (errand->from + errand->bytes < errand->piece_count * sizeof *flat->pieces)
        return MPI_SUCCESS;
    flat->count = errand->piece_count;
    flat->bytes = errand->item_bytes;
    lesson->slice.extent = errand->extent;
    ferry_layout *layout = NULL;
    ferry_status status = ferry_layout_create(flat->pieces, flat->count, errand->extent, &layout);
    lesson->type.layout = layout;
    return layer_check(status);
}

static int carry(struct lesson *lesson, struct hatch *hatch)
{
    const struct errand *errand = &hatch->errand;
    bool reads = errand->kind == ERRAND_READ;
    if (errand->piece_count) {
        struct data data = {.base = errand->base, .type = &lesson->type, .bytes = SIZE_MAX};
        lesson->slice.from = errand->from;
        return slice_copy(&lesson->slice, &data, hatch->contents, errand->bytes, reads);
    }
    ferry_view device = {errand->base + errand->from, NULL};
    ferry_view host = {hatch->contents, NULL};
    return layer_check(ferry_copy(reads ? host : device, reads ? device : host, errand->bytes));
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *serve(void *argument)
{
    struct hatch *hatch = argument;
    struct lesson lesson = {0};
    layer_current_symbol = "a one-sided call of another rank";
    for (wait_for(&hatch->asked); hatch->errand.kind != ERRAND_LEAVE; wait_for(&hatch->asked)) {
        bool learns = hatch->errand.kind == ERRAND_LEARN_LAYOUT;
        hatch->error = learns ? learn(&lesson, hatch) : carry(&lesson, hatch);
        sem_post(&hatch->answered);
    }
    forget(&lesson);
    return NULL;
}

int porter_start(struct hatch *hatch, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    shared_mutex_init(&hatch->user);
    sem_init(&hatch->asked, true, 0);
    sem_init(&hatch->answered, true, 0);
    /* The program's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, serve, hatch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return layer_refuse(MPI_ERR_OTHER, "cannot start a thread: %s", strerror(failure));
    return MPI_SUCCESS;
}

void porter_stop(struct hatch *hatch, pthread_t thread)
{
    hatch->errand.kind = ERRAND_LEAVE;
    sem_post(&hatch->asked);
    pthread_join(thread, NULL);
}

static int ask(struct hatch *hatch, int kind, size_t from, size_t bytes)
{
    hatch->errand.kind = kind;
    hatch->errand.from = from;
    hatch->errand.bytes = bytes;
    sem_post(&hatch->asked);
    wait_for(&hatch->answered);
    return hatch->error;
}

static int teach(struct hatch *hatch, MPI_Datatype type)
{
    struct flat flat = {0};
    int error = flatten(type, &flat, &hatch->errand.extent);
    size_t total = flat.count * sizeof *flat.pieces;
    hatch->errand.piece_count = flat.count;
    hatch->errand.item_bytes = flat.bytes;
    for (size_t from = 0; from < total && !error; from += HATCH_BYTES) {
        size_t bytes = MIN(total - from, HATCH_BYTES);
        memcpy(hatch->contents, (char *)flat.pieces + from, bytes);
        error = ask(hatch, ERRAND_LEARN_LAYOUT, from, bytes);
    }
    free(flat.pieces);
    return error;
}

static int pass_slices(struct hatch *hatch, const struct data *own, struct slice *slice,
                       size_t total, bool writes)
{
    for (; slice->from < total; slice->from += HATCH_BYTES) {
        size_t bytes = MIN(total - slice->from, HATCH_BYTES);
        if (writes)
            TRY(slice_copy(slice, own, hatch->contents, bytes, true));
        TRY(ask(hatch, writes ? ERRAND_WRITE : ERRAND_READ, slice->from, bytes));
        if (!writes)
            TRY(slice_copy(slice, own, hatch->contents, bytes, false));
        machine.staged_bytes += bytes;
    }
    return MPI_SUCCESS;
}

int porter_copy(struct hatch *hatch, const struct data *theirs, const struct data *own,
                size_t bytes, bool writes)
{
    ferry_view view;
    struct slice slice = {0};
    TRY(data_view(theirs, &view));
    pthread_mutex_lock(&hatch->user);
    hatch->errand = (struct errand){.base = view.base};
    int error = view.layout ? teach(hatch, theirs->type->handle) : MPI_SUCCESS;
    if (!error)
        error = pass_slices(hatch, own, &slice, bytes, writes);
    pthread_mutex_unlock(&hatch->user);
    free(slice.flat.pieces);
    return error;
}
