#include "support/boxes.h"

#include "support/check.h"
#include "support/random.h"

void random_shape(uint64_t *random, int64_t shape[3])
{
    static const int64_t lengths[] = {1, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 16, 17, 23};
    for (int axis = 0; axis < 3; axis++)
        shape[axis] = lengths[random_below(random, LENGTH(lengths))];
}

static void cut_bricks(uint64_t *random, const int64_t shape[3], int ranks, ferry_box *boxes)
{
    boxes[0] = (ferry_box){.upper = {shape[0], shape[1], shape[2]}};
    for (int rank = 1; rank < ranks; rank++) {
        ferry_box *box = &boxes[random_below(random, (uint64_t)rank)];
        uint64_t axis = random_below(random, 3);
        int64_t cut =
            box->lower[axis] +
            (int64_t)random_below(random, (uint64_t)(box->upper[axis] - box->lower[axis] + 1));
        boxes[rank] = *box;
        if (random_one_in(random, 2))
            boxes[rank].lower[axis] = box->upper[axis] = cut;
        else
            boxes[rank].upper[axis] = box->lower[axis] = cut;
    }
}

static void lay_out(uint64_t *random, bool pads, bool transposes, ferry_box *box)
{
    uint64_t turn = transposes ? random_below(random, 6) : 0;
    int64_t stride = transposes ? 1 + (int64_t)random_below(random, 2) : 1;
    for (uint64_t i = 0; i < 3; i++) {
        uint64_t axis = (turn + (turn < 3 ? 2 - i : i)) % 3;
        box->strides[axis] = stride;
        if (box->upper[axis] > box->lower[axis])
            stride *= box->upper[axis] - box->lower[axis];
        stride += pads ? (int64_t)random_below(random, 3) : 0;
    }
}

void random_boxes(uint64_t *random, const int64_t shape[3], int ranks, ferry_box *boxes)
{
    int parts[3] = {1, 1, 1};
    int factor = ranks % 2 || random_one_in(random, 2) ? 1 : 2;
    parts[random_below(random, 3)] = ranks / factor;
    parts[random_below(random, 3)] *= factor;
    for (int rank = 0; rank < ranks; rank++)
        CHECK_OK(ferry_box_split(shape, parts, rank, &boxes[rank]));
    if (random_one_in(random, 3))
        cut_bricks(random, shape, ranks, boxes);
    bool pads = random_one_in(random, 3);
    bool transposes = random_one_in(random, 5);
    for (int rank = 0; rank < ranks; rank++)
        lay_out(random, pads, transposes, &boxes[rank]);
}

bool next_element(const ferry_box *box, const int64_t shape[3], struct element *element)
{
    int64_t rest = element->number++;
    int64_t global_stride = 1;
    element->local = element->global = 0;
    for (int axis = 2; axis >= 0; axis--) {
        int64_t length = box->upper[axis] - box->lower[axis];
        if (!length)
            return false;
        element->local += rest % length * box->strides[axis];
        element->global += (box->lower[axis] + rest % length) * global_stride;
        global_stride *= shape[axis];
        rest /= length;
    }
    return !rest;
}
