/* Memory pools. Only their GPU and their grants are modelled: nothing is kept for reuse. */
#ifndef FERRY_SIM_POOL_H
#define FERRY_SIM_POOL_H

struct CUmemPoolHandle_st {
    int gpu;
    int flags[64];
};

#endif
