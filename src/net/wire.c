#include "net/wire.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/settings.h"
#include "net/trunk.h"

enum {
    /* A worker takes about five, and one or two for each peer. Most are left to the program. */
    DESCRIPTORS_PER_WORKER = 128,
    /* Each takes a port. */
    WORKERS_IN_PORT_RANGE = 2
};

/* It has one of the two. */
struct wire {
    struct worker *worker;
    struct tap *tap;
};

static atomic_long own_workers;

static long most_own_workers(void)
{
    return settings_ports().first ? WORKERS_IN_PORT_RANGE
                                  : sysconf(_SC_OPEN_MAX) / DESCRIPTORS_PER_WORKER;
}

ferry_status wire_open(struct receiver receiver, struct secret token, const struct roster *roster,
                       struct wire **wire)
{
    struct wire *opened = calloc(1, sizeof *opened);
    if (!opened)
        return error_system("allocate memory");
    ferry_status status = atomic_fetch_add(&own_workers, 1) < most_own_workers()
                              ? worker_open(receiver, roster, &opened->worker)
                              : tap_open(receiver, token, roster, &opened->tap);
    if (!opened->worker)
        atomic_fetch_sub(&own_workers, 1);
    if (status == FERRY_OK)
        *wire = opened;
    else
        free(opened);
    return status;
}

void wire_close(struct wire *wire)
{
    if (wire->tap) {
        tap_close(wire->tap);
    } else {
        worker_close(wire->worker);
        atomic_fetch_sub(&own_workers, 1);
    }
    free(wire);
}

bool wire_outlasts_ferry(void)
{
    return worker_outlasts_ferry();
}

const void *wire_address(const struct wire *wire, size_t *bytes)
{
    return wire->tap ? tap_address(wire->tap, bytes) : worker_address(wire->worker, bytes);
}

bool wire_takes_gpu_memory(const struct wire *wire)
{
    return wire->worker && worker_takes_gpu_memory(wire->worker);
}

bool wire_register(struct wire *wire, void *address, size_t bytes)
{
    return worker_register(wire->worker, address, bytes);
}

bool wire_is_rdma(struct wire_end *end)
{
    return worker_is_rdma((struct worker_end *)end);
}

struct wire_end *wire_connect(struct wire *wire, const void *address,
                              struct error_handler *on_error)
{
    if (wire->tap)
        return (struct wire_end *)tap_connect(wire->tap, address, on_error);
    return (struct wire_end *)worker_connect(wire->worker, address, on_error);
}

void wire_disconnect(struct wire *wire, struct wire_end *end)
{
    if (wire->tap)
        tap_disconnect(wire->tap, (struct tap_end *)end);
    else
        worker_disconnect((struct worker_end *)end);
}

void wire_send(struct wire *wire, struct wire_end *end, struct packet *packet, const void *data,
               size_t bytes)
{
    if (wire->tap)
        tap_send(wire->tap, (struct tap_end *)end, packet, data, bytes);
    else
        worker_send(wire->worker, (struct worker_end *)end, packet, data, bytes);
}

bool wire_progress(struct wire *wire)
{
    return wire->tap ? tap_progress(wire->tap) : worker_progress(wire->worker);
}

int wire_arm(struct wire *wire)
{
    return wire->tap ? tap_arm(wire->tap) : worker_arm(wire->worker);
}
