/* Streams, and the mistake that one real GPU lets pass: a launch on another device's stream. */
#ifndef FERRY_GPUS_STREAMS_H
#define FERRY_GPUS_STREAMS_H

#include "call.h"

handler get_stream_device, destroy_stream, launch, launch_in_form;

#endif
