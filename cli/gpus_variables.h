/* The variables through which programs inherit virtual GPUs. */
#ifndef FERRY_CLI_GPUS_VARIABLES_H
#define FERRY_CLI_GPUS_VARIABLES_H

#include <stdbool.h>

#define SELECTION "CUDA_VISIBLE_DEVICES"
#define PLAN "FERRY_GPUS"

/* Changes them so that programs see the real GPUs under the virtual ones, if there are any. */
void gpus_show_real(void);
bool gpus_are_virtual(void);

#endif
