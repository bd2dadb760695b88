/* The devices that UCX may use: the interfaces that reach the other machines, and the RDMA adapters
 * that NCCL_IB_HCA and NCCL_IB_DISABLE allow. */
#ifndef FERRY_NET_DEVICES_H
#define FERRY_NET_DEVICES_H

#include "bootstrap/roster.h"

/* In the form of UCX_NET_DEVICES. Fails if there are none. */
ferry_status devices_list(const struct roster *roster, struct text *list);

/* Whether the kernel lets adapters reach GPU memory. */
bool devices_reach_gpus(void);

#endif
