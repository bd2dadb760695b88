/* The interposed functions at run time: their exported entries, and the real ones behind them. */
#ifndef FERRY_GPUS_ROWS_H
#define FERRY_GPUS_ROWS_H

#include <stdbool.h>

bool rows_have(const char *symbol);

/* The layer's function in place of `real`, or NULL. `symbol` is its exported name, or NULL for a
 * function of the driver. */
void *rows_replace(const void *real, const char *symbol);

#endif
