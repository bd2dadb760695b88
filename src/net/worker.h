/* All that Ferry asks of UCX. It is loaded by the first job that spans machines. One thread at a
 * time may call a worker. */
#ifndef FERRY_NET_WORKER_H
#define FERRY_NET_WORKER_H

#include <stdbool.h>

#include "bootstrap/roster.h"
#include "net/packet.h"

struct worker;
struct worker_end;

/* Is shown the data of an arriving packet. If it gives true, it has used that, and the packet is
 * not filled. */
struct lander {
    bool (*land)(void *owner, const struct packet *packet, const void *data);
    void *owner;
};

struct receiver {
    /* Gives a packet for an arriving message to fill, or NULL to drop the message. */
    struct packet *(*on_arriving)(void *owner, const struct envelope *envelope, size_t bytes);
    /* A heartbeat that its destination drops comes back. */
    void (*on_returned)(void *owner, const struct envelope *envelope);
    void *owner;
    const struct lander *lander; /* or NULL */
    bool has_gpu;
};

struct error_handler {
    void (*handle)(void *peer);
    void *peer;
};

ferry_status worker_open(struct receiver receiver, const struct roster *roster,
                         struct worker **opened);
/* Every end must have been closed. */
void worker_close(struct worker *worker);

/* Whether the loader, at exit, will run Ferry's destructors before UCX's. */
bool worker_outlasts_ferry(void);

/* It starts with a struct secret that no other worker has. */
const void *worker_address(const struct worker *worker, size_t *bytes);

/* Whether UCX reports that it can send GPU memory. The second gives it one range of that, until the
 * worker closes. */
bool worker_takes_gpu_memory(const struct worker *worker);
bool worker_register(struct worker *worker, void *address, size_t bytes);
bool worker_is_rdma(struct worker_end *end);

/* NULL on failure, with a message. `on_error` must last as long as the end. */
struct worker_end *worker_connect(struct worker *worker, const void *address,
                                  struct error_handler *on_error);
/* Its sends fail. */
void worker_disconnect(struct worker_end *end);

/* Sends the envelope and `data`, and completes the packet once neither is needed. */
void worker_send(const struct worker *worker, struct worker_end *end, struct packet *packet,
                 const void *data, size_t bytes);

/* True if anything happened. */
bool worker_progress(struct worker *worker);
/* A descriptor that turns readable at the next event, or -1 if one has come already. */
int worker_arm(struct worker *worker);
/* Counts as an event. */
void worker_wake(struct worker *worker);

#endif
