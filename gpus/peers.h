/* Peer access and peer copies. Contexts on one GPU always reach each other's memory, so between
 * those the layer only keeps the state and gives the errors. */
#ifndef FERRY_GPUS_PEERS_H
#define FERRY_GPUS_PEERS_H

#include "call.h"

enum {
    COPY_IN_ORDER,
    COPY_ON_STREAM
};

/* In `switch_peer_access`, `detail` is whether to enable it. In `copy_peer` it is one of those. */
handler can_access_peer, get_peer_attribute, get_peer_atomics, switch_peer_access, copy_peer,
    copy_peer_3d;

#endif
