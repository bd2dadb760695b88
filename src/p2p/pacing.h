/* A stream that waits for an event keeps its process's turn on a time-sliced GPU, for 2 ms, while
 * the peer that the event depends on cannot run. A program puts messages on a high-priority stream
 * in order to wait for them so. Its thread is therefore held back until the peers have done their
 * part.
 */
#ifndef FERRY_P2P_PACING_H
#define FERRY_P2P_PACING_H

#include "p2p/batch_shape.h"

/* For a queued batch of one communicator. Needs the context current. */
ferry_status pacing_await_peers(const struct batch *batch);

#endif
