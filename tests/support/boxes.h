/* Random distributions of an array, which every rank works out alike. */
#ifndef FERRY_TESTS_BOXES_H
#define FERRY_TESTS_BOXES_H

#include <stdbool.h>

#include "ferry_fft.h"

/* Small lengths, with primes and 1 among them. */
void random_shape(uint64_t *random, int64_t shape[3]);

/* Slabs, pencils, or uneven bricks with empty ones among them; packed, padded or transposed. */
void random_boxes(uint64_t *random, const int64_t shape[3], int ranks, ferry_box *boxes);

/* An element of a box: its place in the rank's buffer, and in the whole array if that is packed. */
struct element {
    int64_t number, local, global;
};

/* Start `element` zeroed. False after the last. */
bool next_element(const ferry_box *box, const int64_t shape[3], struct element *element);

#endif
