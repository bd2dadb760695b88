/* The packets of ranks that have joined. The hub relays everything, failures included. */
#include "bootstrap/bootstrap.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/reminder.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "base/text.h"

enum {
    POLL_MS = 20,
    POLL_MS_BETWEEN_MACHINES = 1, /* whose sockets are looked at in between */
    NO_DESCRIPTOR = -1
};

/* A packet is a status and then data; or, after a failure, its message. Every version of the
 * protocol keeps this form, so that it can refuse another. */
struct packet {
    void *data;
    size_t bytes;
    int descriptor;
};

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static bool send_packet(int socket, int32_t status, struct packet packet)
{
    struct iovec parts[] = {{&status, sizeof status}, {packet.data, packet.bytes}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    union descriptor_space space;
    if (packet.descriptor != NO_DESCRIPTOR) {
        memset(&space, 0, sizeof space);
        space.header.cmsg_len = CMSG_LEN(sizeof(int));
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), &packet.descriptor, sizeof(int));
        message.msg_control = &space;
        message.msg_controllen = sizeof space;
    }
    /* A rank that has gone is found, with its last words, by the next receive. */
    return sendmsg(socket, &message, MSG_NOSIGNAL) >= 0 || errno == EPIPE || errno == ECONNRESET;
}

void bootstrap_refuse(int socket, ferry_status status)
{
    const char *text = ferry_last_error();
    send_packet(socket, status, (struct packet){(void *)text, strlen(text), NO_DESCRIPTOR});
}

ferry_status bootstrap_poll(struct bootstrap *bootstrap, struct pollfd *sockets, int count)
{
    const struct rendezvous *rendezvous = &bootstrap->rendezvous;
    bool spans =
        rendezvous->lines || (bootstrap->is_hub && rendezvous->placement.spread == SPREAD_MACHINES);
    int ready = poll(sockets, (nfds_t)count, spans ? POLL_MS_BETWEEN_MACHINES : POLL_MS);
    if (ready < 0 && errno != EINTR)
        return error_system("wait for the other ranks");
    if (ready <= 0 && bootstrap->check)
        TRY(bootstrap->check(bootstrap->check_context));
    /* The hub knows who is missing, so the others leave it time to say so. */
    int64_t slack = bootstrap->is_hub ? 0 : 2 * SECOND;
    if (bootstrap->rendezvous.lines && !bootstrap->rendezvous.is_root)
        slack = SECOND;
    bool late = settings()->init_timeout && clock_now() > bootstrap->deadline + slack;
    return late ? FERRY_ERR_TIMEOUT : FERRY_OK;
}

static ferry_status report_silence(const struct bootstrap *bootstrap, int from, ferry_status status)
{
    struct text who = {0};
    if (bootstrap->is_hub)
        text_add(&who, "rank %d", bootstrap->ranks[from]);
    else
        text_add(&who, "the rank that came first");
    if (status == FERRY_ERR_TIMEOUT)
        return error_set(status, "%s did not answer during start-up, within FERRY_INIT_TIMEOUT",
                         who.chars);
    return error_set(status, "%s died during start-up", who.chars);
}

static ferry_status receive_packet(struct bootstrap *bootstrap, int from, struct packet *packet,
                                   bool *heard)
{
    struct pollfd socket = {bootstrap->sockets[from], POLLIN, 0};
    struct reminder reminder = reminder_start();
    while (!socket.revents) {
        if (bootstrap->is_hub && reminder_is_due(&reminder)) {
            struct text who = {0};
            text_add(&who, "rank %d to answer.", bootstrap->ranks[from]);
            reminder_give(&reminder, bootstrap->ranks[bootstrap->local_rank], who.chars);
        }
        ferry_status status = bootstrap_poll(bootstrap, &socket, 1);
        if (status != FERRY_OK && !socket.revents)
            return status == FERRY_ERR_TIMEOUT ? report_silence(bootstrap, from, status) : status;
    }
    int32_t status = 0;
    char data[FERRY_MAX_RANKS * BOOTSTRAP_MAX_BYTES];
    struct iovec parts[] = {{&status, sizeof status}, {data, sizeof data}};
    union descriptor_space space;
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &space, .msg_controllen = sizeof space};
    ssize_t length = recvmsg(socket.fd, &message, MSG_CMSG_CLOEXEC);
    /* A peer that closed with our packet unread gives this once, ahead of its last words. */
    if (length < 0 && errno == ECONNRESET)
        length = recvmsg(socket.fd, &message, MSG_CMSG_CLOEXEC);
    *heard = length >= (ssize_t)sizeof status;
    if (!*heard)
        return report_silence(bootstrap, from, FERRY_ERR_PEER);
    size_t bytes = (size_t)length - sizeof status;
    if (status != FERRY_OK)
        return error_set((ferry_status)status, "%.*s", (int)bytes, data);
    if (message.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return error_system("receive a descriptor");
    }
    if (CMSG_FIRSTHDR(&message))
        memcpy(&packet->descriptor, CMSG_DATA(&space.header), sizeof(int));
    if (packet->bytes)
        memcpy(packet->data, data, size_min(bytes, packet->bytes));
    return FERRY_OK;
}

/* Every step is one packet from each rank to the hub, and then one back. */
static ferry_status collect(struct bootstrap *bootstrap, struct packet *mine, void *all)
{
    if (!bootstrap->is_hub)
        return send_packet(bootstrap->sockets[0], FERRY_OK, *mine) ? FERRY_OK
                                                                   : error_system("reach the hub");
    for (int rank = 0; rank < bootstrap->local_size; rank++) {
        struct packet theirs = {all ? (char *)all + (size_t)rank * mine->bytes : NULL, mine->bytes,
                                NO_DESCRIPTOR};
        bool heard = false;
        if (rank != bootstrap->local_rank)
            TRY(receive_packet(bootstrap, rank, &theirs, &heard));
        else if (all)
            memmove(theirs.data, mine->data, mine->bytes);
        if (theirs.descriptor != NO_DESCRIPTOR)
            mine->descriptor = theirs.descriptor;
    }
    return FERRY_OK;
}

static ferry_status distribute(struct bootstrap *bootstrap, struct packet *packet)
{
    bool heard = false;
    if (!bootstrap->is_hub)
        return receive_packet(bootstrap, 0, packet, &heard);
    for (int rank = 0; rank < bootstrap->local_size; rank++)
        if (rank != bootstrap->local_rank &&
            !send_packet(bootstrap->sockets[rank], FERRY_OK, *packet))
            return error_system("reach the other ranks");
    return FERRY_OK;
}

ferry_status bootstrap_send_welcome(struct bootstrap *bootstrap, int all_ranks)
{
    return distribute(bootstrap,
                      &(struct packet){&bootstrap->roster, roster_bytes(all_ranks), NO_DESCRIPTOR});
}

ferry_status bootstrap_await_welcome(struct bootstrap *bootstrap, bool *heard)
{
    return receive_packet(
        bootstrap, 0, &(struct packet){&bootstrap->roster, sizeof bootstrap->roster, NO_DESCRIPTOR},
        heard);
}

static ferry_status await_machines(void *bootstrap)
{
    ferry_status status = bootstrap_poll(bootstrap, NULL, 0);
    if (status != FERRY_ERR_TIMEOUT)
        return status;
    return error_set(status,
                     "another machine did not answer during start-up, within FERRY_INIT_TIMEOUT");
}

ferry_status bootstrap_trade(struct bootstrap *bootstrap, struct trade *trades)
{
    return rendezvous_trade(&bootstrap->rendezvous, &bootstrap->roster, trades, await_machines,
                            bootstrap);
}

ferry_status bootstrap_exchange(struct bootstrap *bootstrap, const void *mine, void *all,
                                size_t bytes)
{
    TRY(collect(bootstrap, &(struct packet){(void *)mine, bytes, NO_DESCRIPTOR}, all));
    return distribute(bootstrap,
                      &(struct packet){all, bytes * (size_t)bootstrap->local_size, NO_DESCRIPTOR});
}

ferry_status bootstrap_share(struct bootstrap *bootstrap, bool gives, int *descriptor)
{
    int own = gives ? *descriptor : NO_DESCRIPTOR;
    struct packet packet = {NULL, 0, own};
    ferry_status status = collect(bootstrap, &packet, NULL);
    if (status == FERRY_OK)
        status = distribute(bootstrap, &packet);
    if (status == FERRY_OK && !gives)
        *descriptor = packet.descriptor;
    else if (packet.descriptor != own)
        close(packet.descriptor);
    return status;
}

void bootstrap_close(struct bootstrap *bootstrap, ferry_status status)
{
    bool is_own = status != FERRY_ERR_PEER && status != FERRY_ERR_TIMEOUT &&
                  status != FERRY_ERR_MISMATCH && status != FERRY_ERR_UNSUPPORTED;
    struct text text = {0};
    if (is_own)
        text_add(&text,
                 "rank %d failed during start-up: ", bootstrap->ranks[bootstrap->local_rank]);
    text_add(&text, "%s", ferry_last_error());
    if (bootstrap->rendezvous.lines)
        rendezvous_close(&bootstrap->rendezvous, is_own && status ? FERRY_ERR_PEER : status,
                         text.chars);
    for (int rank = 0; rank < bootstrap->local_size; rank++) {
        int socket = bootstrap->sockets[rank];
        if (socket < 0)
            continue;
        if (status != FERRY_OK)
            send_packet(socket, is_own ? FERRY_ERR_PEER : status,
                        (struct packet){text.chars, text.length, NO_DESCRIPTOR});
        close(socket);
    }
}
