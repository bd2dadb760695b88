/* A rank's access to the network. A process's first wires each have a worker of their own, which is
 * fastest. Once descriptors could run short, further ones are taps on a worker that they share. The
 * functions are those of worker.h. */
#ifndef FERRY_NET_WIRE_H
#define FERRY_NET_WIRE_H

#include "net/worker.h"

struct wire;
struct wire_end;

/* `token` is that of the envelopes which are for this wire. */
ferry_status wire_open(struct receiver receiver, struct secret token, const struct roster *roster,
                       struct wire **wire);
void wire_close(struct wire *wire);

bool wire_outlasts_ferry(void);

const void *wire_address(const struct wire *wire, size_t *bytes);

/* A tap never does, since its data is copied. The other two need one that does. */
bool wire_takes_gpu_memory(const struct wire *wire);
bool wire_register(struct wire *wire, void *address, size_t bytes);
bool wire_is_rdma(struct wire_end *end);

struct wire_end *wire_connect(struct wire *wire, const void *address,
                              struct error_handler *on_error);
void wire_disconnect(struct wire *wire, struct wire_end *end);

void wire_send(struct wire *wire, struct wire_end *end, struct packet *packet, const void *data,
               size_t bytes);

bool wire_progress(struct wire *wire);
int wire_arm(struct wire *wire);

#endif
