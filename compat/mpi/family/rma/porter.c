#include "rma/porter.h"

#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "core/slice.h"
#include "core/thread.h"

enum {
    ERROR_CLASSES = 1 << 16 /* an answer is one word, so that one read gets all of it */
};

/* What the porter knows of the type in use. It has no handle of it. */
struct lesson {
    struct datatype type;
    struct slice slice;
};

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

/* No bell can be rung from another machine. */
static bool await_errand(const struct porter *porter, int64_t served)
{
    struct page *page = porter->board->own;
    for (double since = thread_seconds(); page->asked == served && !porter->must_stop;)
        if (porter->board->is_shared)
            sem_wait(&page->bell);
        else
            thread_nap(thread_seconds() - since);
    return !porter->must_stop;
}

static void *serve(void *argument)
{
    const struct porter *porter = argument;
    struct page *page = porter->board->own;
    struct hatch *hatch = &page->hatch;
    struct lesson lesson = {0};
    layer_current_symbol = "a one-sided call of another rank";
    for (int64_t served = 0; await_errand(porter, served);) {
        bool learns = hatch->errand.kind == ERRAND_LEARN_LAYOUT;
        int error = learns ? learn(&lesson, hatch) : carry(&lesson, hatch);
        page->answer = ++served * ERROR_CLASSES - error;
    }
    forget(&lesson);
    return NULL;
}

int porter_start(struct porter *porter, const struct board *board)
{
    if (porter->board)
        return MPI_SUCCESS;
    sem_init(&((struct page *)board->own)->bell, true, 0);
    porter->board = board;
    int error = thread_start("ferry-mpi-rma", serve, porter, &porter->thread);
    if (error)
        porter->board = NULL;
    return error;
}

void porter_stop(struct porter *porter)
{
    if (!porter->board)
        return;
    porter->must_stop = true;
    sem_post(&((struct page *)porter->board->own)->bell);
    pthread_join(porter->thread, NULL);
    porter->board = NULL;
}

/* An origin that has a porter to itself. */
struct visit {
    const struct board *board;
    int rank;
    struct page *page;   /* NULL unless the board is shared */
    struct hatch *hatch; /* the porter's, or else a copy */
};

static int ask(const struct visit *visit, int kind, size_t from, size_t bytes)
{
    const struct board *board = visit->board;
    struct hatch *hatch = visit->hatch;
    hatch->errand.kind = kind;
    hatch->errand.from = from;
    hatch->errand.bytes = bytes;
    board_write(board, visit->rank, ON_PAGE(hatch), hatch,
                offsetof(struct hatch, contents) + (kind == ERRAND_READ ? 0 : bytes));
    int64_t number = (int64_t)board_add(board, visit->rank, ON_PAGE(asked), 1) + 1;
    if (visit->page)
        sem_post(&visit->page->bell);
    int64_t answer = 0;
    for (int spins = 0; answer / ERROR_CLASSES != number; board_pause(&spins))
        board_read(board, visit->rank, ON_PAGE(answer), &answer, sizeof answer);
    if (answer % ERROR_CLASSES)
        return layer_refuse((int)(answer % ERROR_CLASSES), "rank %d could not copy its part",
                            visit->rank);
    if (kind == ERRAND_READ)
        board_read(board, visit->rank, ON_PAGE(hatch.contents), hatch->contents, bytes);
    return MPI_SUCCESS;
}

static int teach(const struct visit *visit, MPI_Datatype type)
{
    struct hatch *hatch = visit->hatch;
    struct flat flat = {0};
    int error = flatten(type, &flat, &hatch->errand.extent);
    size_t total = flat.count * sizeof *flat.pieces;
    hatch->errand.piece_count = flat.count;
    hatch->errand.item_bytes = flat.bytes;
    for (size_t from = 0; from < total && !error; from += HATCH_BYTES) {
        size_t bytes = MIN(total - from, HATCH_BYTES);
        memcpy(hatch->contents, (char *)flat.pieces + from, bytes);
        error = ask(visit, ERRAND_LEARN_LAYOUT, from, bytes);
    }
    free(flat.pieces);
    return error;
}

static int pass_slices(const struct visit *visit, const struct data *own, struct slice *slice,
                       size_t total, bool writes)
{
    char *contents = visit->hatch->contents;
    for (; slice->from < total; slice->from += HATCH_BYTES) {
        size_t bytes = MIN(total - slice->from, HATCH_BYTES);
        if (writes)
            TRY(slice_copy(slice, own, contents, bytes, true));
        TRY(ask(visit, writes ? ERRAND_WRITE : ERRAND_READ, slice->from, bytes));
        if (!writes)
            TRY(slice_copy(slice, own, contents, bytes, false));
        machine.staged_bytes += bytes;
    }
    return MPI_SUCCESS;
}

int porter_copy(const struct board *board, int rank, const struct data *theirs,
                const struct data *own, size_t bytes, bool writes)
{
    struct visit visit = {board, rank, board_map(board, rank), NULL};
    ferry_scratch *copy = NULL;
    ferry_view view;
    struct slice slice = {0};
    TRY(data_view(theirs, &view));
    if (!visit.page)
        TRY(layer_check(
            ferry_scratch_take(own->on_gpu, FERRY_SCRATCH_HOST, sizeof *visit.hatch, &copy)));
    visit.hatch = visit.page ? &visit.page->hatch : copy->data;
    board_lock(board, rank, ON_PAGE(hatch_lock), true);
    visit.hatch->errand = (struct errand){.base = view.base};
    int error = view.layout ? teach(&visit, theirs->type->handle) : MPI_SUCCESS;
    if (!error)
        error = pass_slices(&visit, own, &slice, bytes, writes);
    board_unlock(board, rank, ON_PAGE(hatch_lock), true);
    ferry_scratch_give(copy);
    free(slice.flat.pieces);
    return error;
}
