#include "net/net.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"

#define HEARTBEAT_EVERY (250 * MILLISECOND)
#define GREETING (2 * SECOND)

/* ---- Peers ---- */

static void mark_broken(void *peer)
{
    struct peer *lost = peer;
    if (lost->state == PEER_THERE && lost->has_retired)
        lost->state = PEER_LEFT;
    else if (lost->state == PEER_THERE)
        lost->state = lost->was_heard ? PEER_BROKEN : PEER_UNREACHABLE;
    lost->is_finished = true;
}

static struct peer *peer_of(struct net *net, int rank)
{
    struct peer *peer = &net->peers[rank];
    if (!peer->is_known) {
        peer->on_error = (struct error_handler){mark_broken, peer};
        peer->is_known = true;
        peer->heard_at = peer->sent_at = net->now;
        net->known[net->known_count++] = rank;
    }
    return peer;
}

void net_watch(struct net *net, int rank, bool is_needed)
{
    struct peer *peer = peer_of(net, rank);
    peer->is_needed |= is_needed;
    if (peer->end || !peer->address || !net->wire || peer->is_finished)
        return;
    if (!(peer->end = wire_connect(net->wire, peer->address, &peer->on_error)))
        mark_broken(peer);
}

/* ---- Sending ---- */

struct packet *net_new_packet(struct net *net, size_t bytes)
{
    struct packet *packet = packet_take(&net->store, bytes);
    net->is_torn |= !packet;
    if (packet)
        packet->net = net;
    return packet;
}

void net_free(struct net *net, struct packet *packet)
{
    if (packet)
        packet_give(&net->store, packet);
}

/* After a gap, the peer would hold back all later packets. */
static void on_sent(struct packet *packet, bool is_whole)
{
    if (!is_whole)
        mark_broken(&packet->net->peers[packet->to]);
    if (packet->pending)
        --*packet->pending;
    net_free(packet->net, packet);
}

static void post(struct net *net, int to, struct tag tag, const void *note, struct packet *packet,
                 const void *data, size_t bytes)
{
    struct peer *peer = &net->peers[to];
    net_watch(net, to, tag.kind < PACKET_AWAITED_KINDS || tag.kind == PACKET_SERVICE);
    if (!peer->end || peer->is_finished) {
        on_sent(packet, true);
        return;
    }
    packet->envelope = (struct envelope){net->token, (uint64_t)net->rank, peer->sent++, tag, {0}};
    if (note)
        memcpy(packet->envelope.note, note, NOTE_BYTES);
    packet->to = to;
    packet->complete = on_sent;
    peer->sent_at = net->now;
    wire_send(net->wire, peer->end, packet, data, bytes);
}

void net_send(struct net *net, int to, struct tag tag, const void *note, const void *data,
              size_t bytes, unsigned *pending)
{
    struct packet *packet = net_new_packet(net, 0);
    if (!packet)
        return;
    packet->pending = pending;
    ++*pending;
    post(net, to, tag, note, packet, data, bytes);
}

void net_send_packet(struct net *net, int to, struct tag tag, const void *note,
                     struct packet *packet)
{
    if (packet)
        post(net, to, tag, note, packet, packet->data, packet->bytes);
}

void net_send_copy(struct net *net, int to, struct tag tag, const void *note, const void *data,
                   size_t bytes)
{
    struct packet *packet = net_new_packet(net, bytes);
    if (packet && bytes)
        memcpy(packet->data, data, bytes);
    net_send_packet(net, to, tag, note, packet);
}

static void send_control(struct net *net, int to, enum packet_kind kind)
{
    net_send_copy(net, to, (struct tag){.kind = kind, .number = (uint64_t)to}, NULL, NULL, 0);
}

/* ---- Receiving ---- */

static void append(struct packet_list *list, struct packet *packet)
{
    packet->next = NULL;
    *(list->first ? &list->last->next : &list->first) = packet;
    list->last = packet;
}

static void deliver(struct net *net, struct peer *peer, struct packet *packet)
{
    uint32_t kind = packet->envelope.tag.kind;
    peer->delivered++;
    peer->is_finished |= kind == PACKET_FAREWELL_HEARD;
    peer->has_retired |= kind == PACKET_RETIREMENT;
    peer->knows_of_retirement |= kind == PACKET_RETIREMENT_HEARD;
    if (kind == PACKET_FAREWELL)
        peer->state = PEER_LEFT;
    if (kind < PACKET_AWAITED_KINDS)
        append(&peer->inbox[kind], packet);
    else if (kind < PACKET_HEARTBEAT || kind == PACKET_RETIREMENT || kind == PACKET_FAREWELL)
        append(&net->notices, packet);
    else
        net_free(net, packet);
}

/* A large packet is fetched on request, so later ones can overtake it. */
static void on_arrived(struct packet *packet, bool is_whole)
{
    struct net *net = packet->net;
    struct peer *peer = &net->peers[packet->envelope.from];
    struct packet **link = &peer->early;
    if (!is_whole) {
        mark_broken(peer);
        net_free(net, packet);
        return;
    }
    while (*link && (*link)->envelope.serial < packet->envelope.serial)
        link = &(*link)->next;
    packet->next = *link;
    *link = packet;
    while ((packet = peer->early) && packet->envelope.serial == peer->delivered) {
        peer->early = packet->next;
        deliver(net, peer, packet);
    }
}

static struct packet *on_arriving(void *owner, const struct envelope *envelope, size_t bytes)
{
    struct net *net = owner;
    if (!secret_equal(envelope->token, net->token) || envelope->from >= (uint64_t)net->size ||
        envelope->tag.kind > PACKET_FAREWELL_HEARD)
        return NULL;
    struct peer *peer = peer_of(net, (int)envelope->from);
    struct packet *packet = net_new_packet(net, bytes);
    peer->was_heard = true;
    peer->heard_at = net->now;
    if (packet) {
        packet->envelope = *envelope;
        packet->complete = on_arrived;
    }
    return packet;
}

/* The peer has closed its wire, though other communicators keep the connection open. */
static void on_returned(void *owner, const struct envelope *envelope)
{
    struct net *net = owner;
    if (secret_equal(envelope->token, net->token) && envelope->tag.number < (uint64_t)net->size)
        mark_broken(peer_of(net, (int)envelope->tag.number));
}

struct packet *net_take(struct net *net, int from, struct tag tag)
{
    struct packet_list *list = &net->peers[from].inbox[tag.kind];
    struct packet *previous = NULL;
    net_watch(net, from, true);
    for (struct packet *packet = list->first; packet; previous = packet, packet = packet->next)
        if (memcmp(&packet->envelope.tag, &tag, sizeof tag) == 0) {
            *(previous ? &previous->next : &list->first) = packet->next;
            list->last = list->last == packet ? previous : list->last;
            packet->next = NULL;
            return packet;
        }
    return NULL;
}

struct packet *net_take_notice(struct net *net)
{
    for (struct packet *packet = NULL; (packet = net->notices.first);) {
        net->notices.first = packet->next;
        int from = (int)packet->envelope.from;
        if (packet->envelope.tag.kind < PACKET_HEARTBEAT)
            return packet;
        if (packet->envelope.tag.kind == PACKET_RETIREMENT) {
            send_control(net, from, PACKET_RETIREMENT_HEARD);
        } else {
            send_control(net, from, PACKET_FAREWELL_HEARD);
            net->peers[from].is_finished = true;
        }
        net_free(net, packet);
    }
    return NULL;
}

/* ---- Time ---- */

bool net_progress(struct net *net)
{
    return net->wire && wire_progress(net->wire);
}

static void disconnect(struct net *net, struct peer *peer)
{
    peer->is_finished = true;
    if (peer->end)
        wire_disconnect(net->wire, peer->end);
    peer->end = NULL;
    beacon_end_calls(&peer->calls);
}

static void give_up_on(struct net *net, struct peer *peer)
{
    if (peer->state == PEER_THERE)
        peer->state = PEER_SILENT;
    disconnect(net, peer);
}

void net_drop_silent(struct net *net, int64_t longest)
{
    for (int i = 0; i < net->known_count; i++)
        if (net->now - net->peers[net->known[i]].heard_at > longest)
            give_up_on(net, &net->peers[net->known[i]]);
}

/* A firewall refuses calls too, so a refusal counts only where the beacon has once answered. */
static bool must_greet(struct peer *peer, int64_t now)
{
    if (!peer->greeted_at)
        peer->greeted_at = now;
    return !peer->answered && now - peer->greeted_at < GREETING;
}

/* Silence alone proves nothing, since the rank may be stopped in a debugger. Its beacon tells that,
 * and also a death that closes no connection, as over RDMA. */
static void judge_silence(struct net *net, struct peer *peer, int64_t timeout, int64_t beat)
{
    int64_t now = net->now;
    bool is_silent = now - peer->heard_at >= 2 * beat;
    struct beacon_news news = {0};
    if (peer->is_finished || !peer->machine || !(is_silent || must_greet(peer, now)))
        beacon_end_calls(&peer->calls);
    else
        news = beacon_call(&peer->calls, peer->machine, peer->beacon, beat / 2, now);
    peer->answered |= news.answered;
    if (is_silent && news.is_stopped)
        peer->seen_stopped_at = now;
    if (is_silent && peer->answered && !(peer->answered & ~news.refused)) {
        mark_broken(peer);
        disconnect(net, peer);
    }
    if (timeout && now - peer->heard_at > timeout && now - peer->seen_stopped_at > timeout)
        give_up_on(net, peer);
}

static void tell_retirement(struct net *net)
{
    while (net->has_retired && net->told_retirement < net->known_count)
        send_control(net, net->known[net->told_retirement++], PACKET_RETIREMENT);
}

void net_tick(struct net *net, int64_t now)
{
    int64_t timeout = settings()->link_timeout;
    int64_t beat = timeout && timeout / 4 < HEARTBEAT_EVERY ? timeout / 4 : HEARTBEAT_EVERY;
    /* While this process was stopped, it heard nothing. */
    int64_t deaf_for = now - net->now > beat ? now - net->now : 0;
    net->now = now;
    beacon_hang_up(now);
    tell_retirement(net);
    for (int i = 0; net->wire && i < net->known_count; i++) {
        struct peer *peer = &net->peers[net->known[i]];
        peer->heard_at += deaf_for;
        peer->seen_stopped_at += deaf_for;
        /* They would pile up for a rank that is stopped. */
        bool reads_heartbeats = peer->state == PEER_THERE && now - peer->seen_stopped_at > beat;
        if (reads_heartbeats && now - peer->sent_at >= beat)
            send_control(net, net->known[i], PACKET_HEARTBEAT);
        judge_silence(net, peer, timeout, beat);
    }
}

/* ---- Opening and closing ---- */

ferry_status net_open(struct net *net, struct secret secret, int rank, int size,
                      const struct roster *roster, bool has_gpu)
{
    *net = (struct net){.rank = rank,
                        .size = size,
                        .token = secret_derive(secret_derive_text(secret, "packets"),
                                               &roster->occasion, sizeof roster->occasion),
                        .peers = calloc((size_t)size, sizeof *net->peers),
                        .known = calloc((size_t)size, sizeof *net->known),
                        .now = clock_now()};
    if (!net->peers || !net->known)
        return error_system("allocate memory");
    return wire_open((struct receiver){on_arriving, on_returned, net, &net->lander, has_gpu},
                     net->token, roster, &net->wire);
}

void net_retire(struct net *net)
{
    net->has_retired = true;
    tell_retirement(net);
}

bool net_has_retired(const struct net *net)
{
    for (int i = 0; i < net->known_count; i++) {
        const struct peer *peer = &net->peers[net->known[i]];
        if (!peer->knows_of_retirement && !peer->is_finished && peer->end)
            return false;
    }
    return true;
}

/* A connection that closes with anything unread is reset, and the peer may lose what it has yet to
 * read. So this waits for its answer. */
void net_leave(struct net *net, int64_t patience)
{
    int64_t start = clock_now();
    if (!net->wire)
        return;
    for (int told = 0, settled = 0; settled < net->known_count && clock_now() - start < patience;) {
        while (told < net->known_count)
            send_control(net, net->known[told++], PACKET_FAREWELL);
        if (!net_progress(net))
            clock_sleep(50 * MICROSECOND);
        /* Only a heartbeat shows, on every transport, that a peer has gone. */
        net_tick(net, clock_now());
        net_free(net, net_take_notice(net));
        while (settled < told && (net->peers[net->known[settled]].is_finished ||
                                  !net->peers[net->known[settled]].end))
            settled++;
    }
    for (int i = 0; i < net->known_count; i++)
        disconnect(net, &net->peers[net->known[i]]);
    wire_close(net->wire);
    net->wire = NULL;
}

void net_close(struct net *net)
{
    net_leave(net, 0);
    for (int i = 0; i < net->known_count; i++) {
        struct peer *peer = &net->peers[net->known[i]];
        packet_free_list(peer->early);
        for (int kind = 0; kind < PACKET_AWAITED_KINDS; kind++)
            packet_free_list(peer->inbox[kind].first);
    }
    packet_free_list(net->notices.first);
    for (int order = 0; order < PACKET_ORDERS; order++)
        packet_free_list(net->store.spare[order]);
    free(net->peers);
    free(net->known);
}
