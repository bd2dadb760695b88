#include "net/trunk.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/sizes.h"

/* It stays open with no users, since the other side may be using it. */
struct connection {
    struct connection *next;
    struct trunk *trunk;
    struct secret destination;
    struct worker_end *end;
    struct error_handler on_error;
    int users; /* taps' ends, and sends */
    bool has_failed;
};

struct tap_end {
    struct tap_end *next;
    struct connection *connection;
    struct error_handler *on_error; /* NULL once it has been told */
};

/* A packet of the trunk's own follows it. */
struct copy {
    _Alignas(struct packet) struct copy *next;
    struct trunk *trunk;
    struct connection *connection; /* of a send */
    bool is_whole, is_returned;
};

enum sleep {
    AWAKE,
    SLEEPS_ON_BELL,
    SLEEPS_ON_WORKER
};

struct tap {
    struct tap *next;
    struct trunk *trunk;
    struct secret token;
    struct receiver receiver;
    struct tap_end *ends;
    struct copy *inbox, **inbox_end;
    bool has_bad_news; /* a connection has failed */
    enum sleep sleep;
    int bell;
};

/* Its lock guards all that hangs on it. */
struct trunk {
    struct trunk *next;
    pthread_mutex_t lock;
    bool is_on_loopback;
    struct route route;
    struct worker *worker;
    struct connection *connections;
    struct tap *taps; /* only the first sleeps on the worker, so that a message wakes no crowd */
};

static pthread_mutex_t trunks_lock = PTHREAD_MUTEX_INITIALIZER;
static struct trunk *trunks;

static void forget_parent(void)
{
    pthread_mutex_init(&trunks_lock, NULL);
    trunks = NULL;
}

__attribute__((constructor)) static void register_handler(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static void wake(struct tap *tap)
{
    if (tap->sleep == SLEEPS_ON_BELL)
        eventfd_write(tap->bell, 1);
    else if (tap->sleep == SLEEPS_ON_WORKER)
        worker_wake(tap->trunk->worker);
    tap->sleep = AWAKE;
}

static struct tap *find_tap(const struct trunk *trunk, struct secret token)
{
    struct tap *tap = trunk->taps;
    while (tap && !secret_equal(tap->token, token))
        tap = tap->next;
    return tap;
}

/* ---- Copies ---- */

static struct packet *packet_of(struct copy *copy)
{
    return (struct packet *)(copy + 1);
}

static struct copy *copy_of(struct packet *packet)
{
    return (struct copy *)packet - 1;
}

static struct copy *new_copy(struct trunk *trunk, const struct envelope *envelope, size_t bytes,
                             void (*complete)(struct packet *packet, bool is_whole))
{
    size_t alignment = _Alignof(struct copy);
    struct copy *copy = aligned_alloc(alignment, sizeof *copy + sizeof(struct packet) +
                                                     size_round_up(bytes, alignment));
    if (!copy)
        return NULL;
    *copy = (struct copy){.trunk = trunk};
    *packet_of(copy) = (struct packet){.complete = complete, .envelope = *envelope, .bytes = bytes};
    return copy;
}

/* ---- Connections ---- */

static void on_failure(void *argument)
{
    struct connection *connection = argument;
    connection->has_failed = true;
    for (struct tap *tap = connection->trunk->taps; tap; tap = tap->next) {
        tap->has_bad_news = true;
        wake(tap);
    }
}

static void close_failed_connections(struct trunk *trunk)
{
    for (struct connection **link = &trunk->connections; *link;) {
        struct connection *connection = *link;
        if (connection->has_failed && connection->end)
            worker_disconnect(connection->end);
        if (connection->has_failed)
            connection->end = NULL;
        if (connection->end || connection->users) {
            link = &connection->next;
        } else {
            *link = connection->next;
            free(connection);
        }
    }
}

static struct connection *connection_to(struct trunk *trunk, const void *address)
{
    struct secret destination;
    memcpy(&destination, address, sizeof destination);
    struct connection *connection = trunk->connections;
    for (; connection; connection = connection->next)
        if (!connection->has_failed && secret_equal(connection->destination, destination))
            return connection;
    if (!(connection = malloc(sizeof *connection)))
        return NULL;
    *connection = (struct connection){trunk->connections, trunk, destination,
                                      .on_error = {on_failure, connection}};
    if ((connection->end = worker_connect(trunk->worker, address, &connection->on_error)))
        return trunk->connections = connection;
    free(connection);
    return NULL;
}

struct tap_end *tap_connect(struct tap *tap, const void *address, struct error_handler *on_error)
{
    pthread_mutex_lock(&tap->trunk->lock);
    struct connection *connection = connection_to(tap->trunk, address);
    struct tap_end *end = connection ? malloc(sizeof *end) : NULL;
    if (end) {
        *end = (struct tap_end){tap->ends, connection, on_error};
        tap->ends = end;
        connection->users++;
    }
    pthread_mutex_unlock(&tap->trunk->lock);
    return end;
}

void tap_disconnect(struct tap *tap, struct tap_end *end)
{
    pthread_mutex_lock(&tap->trunk->lock);
    struct tap_end **link = &tap->ends;
    while (*link != end)
        link = &(*link)->next;
    *link = end->next;
    end->connection->users--;
    close_failed_connections(tap->trunk);
    pthread_mutex_unlock(&tap->trunk->lock);
    free(end);
}

/* ---- Sending ---- */

static void on_sent(struct packet *packet, bool is_whole)
{
    struct connection *connection = copy_of(packet)->connection;
    if (!is_whole && !connection->has_failed)
        on_failure(connection);
    connection->users--;
    free(copy_of(packet));
}

void tap_send(struct tap *tap, struct tap_end *end, struct packet *packet, const void *data,
              size_t bytes)
{
    struct connection *connection = end->connection;
    struct copy *copy = new_copy(tap->trunk, &packet->envelope, bytes, on_sent);
    if (!copy) {
        packet->complete(packet, false);
        return;
    }
    if (bytes)
        memcpy(packet_of(copy)->data, data, bytes);
    copy->connection = connection;
    pthread_mutex_lock(&tap->trunk->lock);
    connection->users++;
    /* A failure is told by tap_progress, after the peer's last words. */
    if (connection->has_failed)
        on_sent(packet_of(copy), false);
    else
        worker_send(tap->trunk->worker, connection->end, packet_of(copy), packet_of(copy)->data,
                    bytes);
    pthread_mutex_unlock(&tap->trunk->lock);
    packet->complete(packet, true);
}

/* ---- Receiving ---- */

static void on_arrived(struct packet *packet, bool is_whole)
{
    struct copy *copy = copy_of(packet);
    struct tap *tap = find_tap(copy->trunk, packet->envelope.token);
    if (!tap) {
        free(copy);
        return;
    }
    copy->is_whole = is_whole;
    *tap->inbox_end = copy;
    tap->inbox_end = &copy->next;
    wake(tap);
}

static struct packet *on_arriving(void *trunk, const struct envelope *envelope, size_t bytes)
{
    struct copy *copy =
        find_tap(trunk, envelope->token) ? new_copy(trunk, envelope, bytes, on_arrived) : NULL;
    return copy ? packet_of(copy) : NULL;
}

static void on_returned(void *trunk, const struct envelope *envelope)
{
    struct packet *packet = on_arriving(trunk, envelope, 0);
    if (!packet)
        return;
    copy_of(packet)->is_returned = true;
    on_arrived(packet, true);
}

static void hand_over(const struct receiver *receiver, struct copy *copy)
{
    const struct packet *arrived = packet_of(copy);
    if (copy->is_returned) {
        receiver->on_returned(receiver->owner, &arrived->envelope);
        return;
    }
    struct packet *packet =
        receiver->on_arriving(receiver->owner, &arrived->envelope, arrived->bytes);
    if (!packet)
        return;
    if (copy->is_whole)
        memcpy(packet->data, arrived->data, arrived->bytes);
    packet->complete(packet, copy->is_whole);
}

static void tell_bad_news(struct tap *tap)
{
    tap->has_bad_news = false;
    for (struct tap_end *end = tap->ends; end; end = end->next)
        if (end->connection->has_failed && end->on_error) {
            end->on_error->handle(end->on_error->peer);
            end->on_error = NULL;
        }
    close_failed_connections(tap->trunk);
}

static struct copy *take_from_inbox(struct tap *tap)
{
    struct copy *copy = tap->inbox;
    if (copy && !(tap->inbox = copy->next))
        tap->inbox_end = &tap->inbox;
    return copy;
}

bool tap_progress(struct tap *tap)
{
    pthread_mutex_lock(&tap->trunk->lock);
    bool has_moved = worker_progress(tap->trunk->worker);
    has_moved |= tap->inbox || tap->has_bad_news;
    for (struct copy *copy = NULL; (copy = take_from_inbox(tap)); free(copy))
        hand_over(&tap->receiver, copy);
    if (tap->has_bad_news)
        tell_bad_news(tap);
    pthread_mutex_unlock(&tap->trunk->lock);
    return has_moved;
}

int tap_arm(struct tap *tap)
{
    struct trunk *trunk = tap->trunk;
    int events = -1;
    pthread_mutex_lock(&trunk->lock);
    if (tap->inbox || tap->has_bad_news) {
        tap->sleep = AWAKE;
    } else if (tap == trunk->taps) {
        events = worker_arm(trunk->worker);
        tap->sleep = SLEEPS_ON_WORKER;
    } else {
        eventfd_read(events = tap->bell, &(eventfd_t){0});
        tap->sleep = SLEEPS_ON_BELL;
    }
    pthread_mutex_unlock(&trunk->lock);
    return events;
}

/* ---- Opening and closing ---- */

/* Two ranks of one communicator have the same token, and so need a trunk each. */
static bool suits(const struct trunk *trunk, struct secret token, const struct roster *roster)
{
    const struct route *route = &roster->route;
    if (trunk->is_on_loopback != roster->are_posed || find_tap(trunk, token))
        return false;
    return roster->are_posed ||
           (trunk->route.is_ipv6 == route->is_ipv6 &&
            memcmp(trunk->route.interfaces, route->interfaces, sizeof route->interfaces) == 0);
}

static ferry_status find_trunk(struct secret token, const struct roster *roster,
                               struct trunk **found)
{
    for (*found = trunks; *found; *found = (*found)->next)
        if (suits(*found, token, roster))
            return FERRY_OK;
    struct trunk *trunk = malloc(sizeof *trunk);
    if (!trunk)
        return error_system("allocate memory");
    *trunk = (struct trunk){trunks, PTHREAD_MUTEX_INITIALIZER, roster->are_posed,
                            .route = roster->route};
    ferry_status status = worker_open(
        (struct receiver){on_arriving, on_returned, trunk, NULL, false}, roster, &trunk->worker);
    if (status == FERRY_OK)
        *found = trunks = trunk;
    else
        free(trunk);
    return status;
}

static struct tap **find_link(struct trunk *trunk, const struct tap *tap)
{
    struct tap **link = &trunk->taps;
    while (*link != tap)
        link = &(*link)->next;
    return link;
}

static ferry_status attach(struct tap *tap, const struct roster *roster)
{
    pthread_mutex_lock(&trunks_lock);
    ferry_status status = find_trunk(tap->token, roster, &tap->trunk);
    if (status == FERRY_OK) {
        pthread_mutex_lock(&tap->trunk->lock);
        *find_link(tap->trunk, NULL) = tap;
        pthread_mutex_unlock(&tap->trunk->lock);
    }
    pthread_mutex_unlock(&trunks_lock);
    return status;
}

ferry_status tap_open(struct receiver receiver, struct secret token, const struct roster *roster,
                      struct tap **opened)
{
    struct tap *tap = malloc(sizeof *tap);
    if (!tap)
        return error_system("allocate memory");
    *tap = (struct tap){.token = token,
                        .receiver = receiver,
                        .inbox_end = &tap->inbox,
                        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    ferry_status status =
        tap->bell < 0 ? error_system("make an event descriptor") : attach(tap, roster);
    if (status == FERRY_OK) {
        *opened = tap;
        return FERRY_OK;
    }
    if (tap->bell >= 0)
        close(tap->bell);
    free(tap);
    return status;
}

static void close_trunk(struct trunk *trunk)
{
    struct trunk **link = &trunks;
    while (*link != trunk)
        link = &(*link)->next;
    *link = trunk->next;
    for (struct connection *each = trunk->connections; each; each = each->next)
        each->has_failed = true;
    close_failed_connections(trunk);
    /* That ends the sends, which were the last users. */
    worker_close(trunk->worker);
    close_failed_connections(trunk);
    free(trunk);
}

void tap_close(struct tap *tap)
{
    struct trunk *trunk = tap->trunk;
    pthread_mutex_lock(&trunks_lock);
    pthread_mutex_lock(&trunk->lock);
    *find_link(trunk, tap) = tap->next;
    if (trunk->taps && trunk->taps->sleep == SLEEPS_ON_BELL)
        wake(trunk->taps);
    pthread_mutex_unlock(&trunk->lock);
    if (!trunk->taps)
        close_trunk(trunk);
    pthread_mutex_unlock(&trunks_lock);
    while (tap->inbox)
        free(take_from_inbox(tap));
    close(tap->bell);
    free(tap);
}

const void *tap_address(const struct tap *tap, size_t *bytes)
{
    return worker_address(tap->trunk->worker, bytes);
}
