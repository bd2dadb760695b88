/* The stages of a distributed transform in one direction. Pure arithmetic.
 *
 * Planes of Y and Z are transformed on ranks that hold them whole, and so are lines along X.
 * Reshapes come in where the data does not lie so. Each stage writes to another buffer than it
 * reads: the first reads the program's, the last writes to it, and two work buffers alternate. */
#ifndef FERRY_FFT_SCHEDULE_H
#define FERRY_FFT_SCHEDULE_H

#include "fft/boxes.h"

enum {
    MOST_STAGES = 5
};

enum stage_kind {
    STAGE_RESHAPE,
    STAGE_PLANES,
    STAGE_LINES
};

/* The array between two stages. */
struct station {
    int64_t shape[AXES];
    bool is_real;
    ferry_box boxes[FERRY_MAX_RANKS];
};

struct schedule {
    int count;
    enum stage_kind kinds[MOST_STAGES];
    struct station stations[MOST_STAGES + 1];
    /* The first of two stages, the planes and a reshape, that can overlap slice by slice; or -1.
     * One of them is at an end, or else the second would overwrite what the first has yet to read.
     */
    int paired;
};

void schedule_make(const struct station *first, const struct station *last, int ranks,
                   struct schedule *schedule);

#endif
