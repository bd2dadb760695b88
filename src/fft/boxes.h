/* Checks of the boxes that ranks bring. Pure arithmetic. */
#ifndef FERRY_FFT_BOXES_H
#define FERRY_FFT_BOXES_H

#include "coll/exchange.h"

#define BOX_MOST_COORDINATE ((int64_t)1 << 40)

/* The same elements, with no gaps between them. */
ferry_box box_packed(ferry_box box);

/* Checks one box, and fills in the strides that are missing or do not matter. */
ferry_status box_accept(const char *name, const ferry_box *given, size_t element_bytes,
                        ferry_box *box);

/* Grows `hull`, which starts zeroed, until it holds the boxes. */
void boxes_enclose(const ferry_box *boxes, int count, ferry_box *hull);

/* Refuses unless each element of `array` is in one box, and no other element is. */
ferry_status boxes_check_cover(const char *name, const ferry_box *boxes, int count,
                               const ferry_box *array);

#endif
