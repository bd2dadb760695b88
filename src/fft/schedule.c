#include "fft/schedule.h"

#include <string.h>

static bool holds_whole(const struct station *station, int ranks, enum stage_kind kind)
{
    for (const ferry_box *box = station->boxes; box < station->boxes + ranks; box++)
        for (int axis = 0; axis < AXES && !box_is_empty(box); axis++)
            if ((axis == 0) == (kind == STAGE_LINES) &&
                box_length(box, axis) != station->shape[axis])
                return false;
    return true;
}

/* cuFFT has one loop around a transform, so the lines of a box must follow each other evenly. */
static bool suits(const struct station *station, int ranks, enum stage_kind kind)
{
    for (const ferry_box *box = station->boxes; box < station->boxes + ranks; box++)
        if (!box_is_empty(box) &&
            (box->strides[2] != 1 || box->strides[0] < box->strides[1] * box_length(box, 1) ||
             box->strides[1] < box_length(box, 2) ||
             (kind == STAGE_LINES && box->strides[1] != box_length(box, 2))))
            return false;
    return holds_whole(station, ranks, kind);
}

static bool have_same_elements(const struct station *a, const struct station *b, int ranks)
{
    for (int rank = 0; rank < ranks; rank++)
        if (!(box_is_empty(&a->boxes[rank]) && box_is_empty(&b->boxes[rank])) &&
            memcmp(&a->boxes[rank], &b->boxes[rank], offsetof(ferry_box, strides)) != 0)
            return false;
    return true;
}

static struct station *add_stage(struct schedule *schedule, enum stage_kind kind,
                                 const struct station *like)
{
    struct station *next = &schedule->stations[schedule->count + 1];
    schedule->kinds[schedule->count++] = kind;
    *next = *like;
    return next;
}

/* Gives the station the boxes of `model`, packed. If the two differ in Z, those hold it whole. */
static void take_boxes(struct station *station, const struct station *model, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        ferry_box box = model->boxes[rank];
        if (!box_is_empty(&box) && station->shape[2] != model->shape[2])
            box.upper[2] = station->shape[2];
        station->boxes[rank] = box_packed(box);
    }
}

static void take_slabs(struct station *station, int ranks, enum stage_kind kind)
{
    const int64_t *shape = station->shape;
    int parts[AXES] = {1, 1, 1};
    parts[kind == STAGE_PLANES ? 0 : shape[1] >= ranks || shape[1] >= shape[2] ? 1 : 2] = ranks;
    for (int rank = 0; rank < ranks; rank++)
        ferry_box_split(shape, parts, rank, &station->boxes[rank]);
}

static void add_transform(struct schedule *schedule, enum stage_kind kind, bool is_last,
                          const struct station *last, int ranks)
{
    const struct station *now = &schedule->stations[schedule->count];
    if (!suits(now, ranks, kind)) {
        struct station *next = add_stage(schedule, STAGE_RESHAPE, now);
        if (is_last && holds_whole(last, ranks, kind))
            take_boxes(next, last, ranks);
        else if (holds_whole(now, ranks, kind))
            take_boxes(next, now, ranks);
        else
            take_slabs(next, ranks, kind);
        now = next;
    }
    struct station *result = add_stage(schedule, kind, kind == STAGE_PLANES ? last : now);
    take_boxes(result, now, ranks);
    if (is_last && suits(last, ranks, kind) && have_same_elements(result, last, ranks))
        *result = *last;
    else if (is_last)
        add_stage(schedule, STAGE_RESHAPE, last);
}

static int find_pair(const struct schedule *schedule)
{
    int ends[] = {0, schedule->count - 2};
    for (int i = 0; i < 2; i++) {
        const enum stage_kind *kinds = schedule->kinds + ends[i];
        if (kinds[0] != STAGE_LINES && kinds[1] != STAGE_LINES)
            return ends[i];
    }
    return -1;
}

static void make_in_order(const struct station *first, const struct station *last, int ranks,
                          bool planes_first, struct schedule *schedule)
{
    schedule->count = 0;
    schedule->stations[0] = *first;
    add_transform(schedule, planes_first ? STAGE_PLANES : STAGE_LINES, false, last, ranks);
    add_transform(schedule, planes_first ? STAGE_LINES : STAGE_PLANES, true, last, ranks);
    schedule->paired = find_pair(schedule);
}

void schedule_make(const struct station *first, const struct station *last, int ranks,
                   struct schedule *schedule)
{
    make_in_order(first, last, ranks, !last->is_real, schedule);
    if (first->is_real || last->is_real)
        return;
    int planes_first_count = schedule->count;
    make_in_order(first, last, ranks, false, schedule);
    if (schedule->count >= planes_first_count)
        make_in_order(first, last, ranks, true, schedule);
}
