#include "net/beacon.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "bootstrap/line.h"
#include "bootstrap/ports.h"

/* However many communicators ask. */
#define LOOK_EVERY (5 * MILLISECOND)

enum {
    /* With these, a call ends about 3 s after the other kernel's last answer. */
    KEEPALIVE_SECONDS = 1,
    KEEPALIVE_PROBES = 2,
    MOST_HANG_UPS = 64
};

/* Communicators that miss the same process share them. */
struct beacon_calls {
    struct beacon_calls *next;
    int users;
    uint16_t port;
    int64_t followed_at;
    struct contact machine;
    struct call {
        int socket;
        int64_t dialled_at, open_since;
        bool was_answered, was_refused; /* the latest time that it had an outcome */
    } to[CONTACT_ADDRESSES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int listener = -1;
static _Atomic int64_t hung_up_at;
static struct beacon_calls *all_calls;

/* A child would keep a dead rank's beacon alight. */
static void forget_parent(void)
{
    pthread_mutex_init(&lock, NULL);
    if (listener >= 0)
        close(listener);
    listener = -1;
    all_calls = NULL;
}

__attribute__((constructor)) static void register_handler(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static ferry_status listen_on(void *unused, uint16_t port)
{
    (void)unused;
    listener = line_listen(port);
    return listener >= 0 ? FERRY_OK : error_system("listen on a TCP port");
}

ferry_status beacon_open(uint16_t *port)
{
    pthread_mutex_lock(&lock);
    ferry_status status = listener < 0 ? ports_take(listen_on, NULL) : FERRY_OK;
    pthread_mutex_unlock(&lock);
    *port = line_find_own_port(listener);
    return status;
}

void beacon_hang_up(int64_t now)
{
    if (now - hung_up_at < LOOK_EVERY)
        return;
    hung_up_at = now;
    for (int count = 0; listener >= 0 && count < MOST_HANG_UPS; count++) {
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (socket < 0)
            return;
        close(socket);
    }
}

static void dial(struct call *call, struct address address, uint16_t port, int64_t now)
{
    call->socket = line_dial(address, port);
    call->dialled_at = now;
    call->open_since = 0;
    if (call->socket < 0) {
        call->was_answered = false;
        call->was_refused = errno == ECONNREFUSED;
        return;
    }
    setsockopt(call->socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(call->socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(call->socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(call->socket, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}

static void follow(struct call *call, int64_t now)
{
    struct pollfd state = {call->socket, POLLIN | POLLOUT, 0};
    if (poll(&state, 1, 0) <= 0)
        return;
    int error = 0;
    getsockopt(call->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    call->was_answered = !error;
    call->was_refused = error == ECONNREFUSED;
    if (state.revents != POLLOUT) {
        close(call->socket);
        call->socket = -1;
        call->open_since = 0;
    } else if (!call->open_since) {
        call->open_since = now;
    }
}

static struct beacon_calls *join_calls(const struct contact *machine, uint16_t port)
{
    struct beacon_calls *calls = all_calls;
    while (calls && (calls->machine.machine != machine->machine || calls->port != port))
        calls = calls->next;
    if (!calls && (calls = malloc(sizeof *calls))) {
        *calls = (struct beacon_calls){all_calls, .port = port,
                                       .machine = contact_as_seen(*machine, contact_machine())};
        for (int i = 0; i < CONTACT_ADDRESSES; i++)
            calls->to[i].socket = -1;
        all_calls = calls;
    }
    if (calls)
        calls->users++;
    return calls;
}

static struct beacon_news keep_calling(struct beacon_calls *calls, int64_t least, int64_t now)
{
    struct beacon_news news = {0};
    bool is_due = now - calls->followed_at >= LOOK_EVERY;
    if (is_due)
        calls->followed_at = now;
    for (int i = 0; i < contact_count(&calls->machine); i++) {
        struct call *call = &calls->to[i];
        if (call->socket < 0 && now - call->dialled_at >= least)
            dial(call, contact_address(&calls->machine, i), calls->port, now);
        if (is_due)
            follow(call, now);
        news.is_stopped |= call->open_since && now - call->open_since >= least;
        news.answered |= (unsigned)call->was_answered << i;
        news.refused |= (unsigned)call->was_refused << i;
    }
    return news;
}

struct beacon_news beacon_call(struct beacon_calls **calls, const struct contact *machine,
                               uint16_t port, int64_t least, int64_t now)
{
    pthread_mutex_lock(&lock);
    if (!*calls)
        *calls = join_calls(machine, port);
    struct beacon_news news = *calls ? keep_calling(*calls, least, now) : (struct beacon_news){0};
    pthread_mutex_unlock(&lock);
    return news;
}

static void close_calls(struct beacon_calls *calls)
{
    struct beacon_calls **link = &all_calls;
    while (*link != calls)
        link = &(*link)->next;
    *link = calls->next;
    for (int i = 0; i < CONTACT_ADDRESSES; i++)
        if (calls->to[i].socket >= 0)
            close(calls->to[i].socket);
    free(calls);
}

void beacon_end_calls(struct beacon_calls **calls)
{
    if (!*calls)
        return;
    pthread_mutex_lock(&lock);
    if (!--(*calls)->users)
        close_calls(*calls);
    pthread_mutex_unlock(&lock);
    *calls = NULL;
}
