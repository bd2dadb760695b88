#include "support/levels.h"

#include <stdlib.h>
#include <string.h>

#include "support/reference.h"
#include "support/system.h"

static int largest_factor(int number)
{
    int factor = 2;
    while (number > factor)
        if (number % factor)
            factor++;
        else
            number /= factor;
    return number;
}

static int reduce_each_machine(const struct call *call, char *parts, const void *const *inputs,
                               size_t count, int op, const void *const *scales)
{
    for (int machine = 0;; machine++) {
        const void *own_inputs[FERRY_MAX_RANKS];
        const void *own_scales[FERRY_MAX_RANKS];
        int here = 0;
        for (int rank = 0; rank < call->size; rank++)
            if (call->machine_of[rank] == machine) {
                own_scales[here] = scales ? scales[rank] : NULL;
                own_inputs[here++] = inputs[rank];
            }
        if (!here)
            return machine;
        reference_reduce_part(parts + (size_t)machine * count * ferry_type_size(call->type),
                              own_inputs, here, count, call->type, op, scales ? own_scales : NULL,
                              call->size);
    }
}

void levels_reduce(const struct call *call, void *out, const void *const *inputs, size_t count,
                   const void *const *scales)
{
    size_t bytes = count * ferry_type_size(call->type);
    bool divides_first = call->type >= FERRY_FLOAT8_E4M3 && call->type <= FERRY_FLOAT16;
    int op = call->op == FERRY_AVG || scales ? FERRY_SUM : call->op;
    int first_op = call->op == FERRY_AVG && divides_first ? FERRY_AVG : op;
    int last_op = call->op == FERRY_AVG && !divides_first ? FERRY_AVG : op;
    char *parts = allocate(bytes * (size_t)call->size);
    int machines = reduce_each_machine(call, parts, inputs, count, first_op, scales);
    int left = machines;
    while (largest_factor(left) > 7)
        left--;
    for (size_t extra = (size_t)left; extra < (size_t)machines; extra++) {
        char *home = parts + (extra - (size_t)left) * bytes;
        reference_reduce(home, (const void *[]){home, parts + extra * bytes}, 2, count, call->type,
                         op, NULL);
    }
    while (left > 1) {
        int side = largest_factor(left);
        left /= side;
        for (int first = 0; first < left; first++) {
            const void *row[7];
            for (int i = 0; i < side; i++)
                row[i] = parts + (size_t)(first + i * left) * bytes;
            reference_reduce_part(parts + (size_t)first * bytes, row, side, count, call->type,
                                  left == 1 ? last_op : op, NULL, call->size);
        }
    }
    memcpy(out, parts, bytes);
    free(parts);
}
