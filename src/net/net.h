/* One rank's packets to and from ranks on other machines. Those of one sender arrive in order, and
 * wait here until they are asked for. A connection is made when it is first needed, and from then
 * on each side knows whether the other is there. One thread at a time may call. */
#ifndef FERRY_NET_NET_H
#define FERRY_NET_NET_H

#include <stdbool.h>

#include "net/beacon.h"
#include "net/wire.h"

enum peer_state {
    PEER_THERE,
    PEER_LEFT,        /* all that it sent has arrived */
    PEER_BROKEN,      /* the connection has ended, after the peer was heard */
    PEER_UNREACHABLE, /* it never was */
    PEER_SILENT       /* for FERRY_LINK_TIMEOUT, and it is not just stopped */
};

struct packet_list {
    struct packet *first, *last;
};

struct peer {
    const void *address;
    struct wire_end *end;
    struct error_handler on_error;
    enum peer_state state;
    bool is_known, was_heard, is_finished;
    bool is_needed;                        /* its loss is a failure */
    bool has_retired, knows_of_retirement; /* its own, and this rank's */
    uint64_t sent, delivered;
    int64_t heard_at, sent_at;
    const struct contact *machine; /* NULL until its beacon is known */
    uint16_t beacon;
    struct beacon_calls *calls;
    unsigned answered; /* the addresses at which that has been reached */
    int64_t greeted_at, seen_stopped_at;
    struct packet *early; /* by serial, behind one that is still on its way */
    struct packet_list inbox[PACKET_AWAITED_KINDS];
};

struct net {
    int rank, size;
    struct secret token;
    struct wire *wire;
    struct peer *peers;
    int *known, known_count; /* the peers that it has heard or called */
    bool has_retired;
    int told_retirement; /* of the known peers */
    struct packet_list notices;
    struct packet_store store;
    struct lander lander;
    int64_t now;  /* of the latest tick */
    bool is_torn; /* a packet was lost for lack of memory */
};

/* `net` starts zeroed, and needs net_close whatever this returns. */
ferry_status net_open(struct net *net, struct secret secret, int rank, int size,
                      const struct roster *roster, bool has_gpu);
/* Tells the peers that this rank leaves, and waits up to `patience` until they have heard. After
 * that nothing is sent or arrives. */
void net_leave(struct net *net, int64_t patience);
void net_close(struct net *net);

/* Tells the peers that this rank makes no more calls, though its graphs may still replay. The end
 * of its process then counts as leaving. The second is true once they have heard. */
void net_retire(struct net *net);
bool net_has_retired(const struct net *net);

/* Connects, if that is yet to be done. The rank's `address` must have been set. */
void net_watch(struct net *net, int rank, bool is_needed);

/* `note` is NULL, or has NOTE_BYTES. `pending` counts the send until `data` may change. */
void net_send(struct net *net, int to, struct tag tag, const void *note, const void *data,
              size_t bytes, unsigned *pending);
void net_send_copy(struct net *net, int to, struct tag tag, const void *note, const void *data,
                   size_t bytes);
/* Takes over a packet from net_new_packet, which gives NULL if there is no memory. */
void net_send_packet(struct net *net, int to, struct tag tag, const void *note,
                     struct packet *packet);
struct packet *net_new_packet(struct net *net, size_t bytes);

/* These give NULL if there is none yet. Give the packet back to net_free. */
struct packet *net_take(struct net *net, int from, struct tag tag);
struct packet *net_take_notice(struct net *net);
void net_free(struct net *net, struct packet *packet);

/* True if anything happened. */
bool net_progress(struct net *net);
/* Sends heartbeats and looks for silence. Call it every few hundredths of a second. */
void net_tick(struct net *net, int64_t now);
/* Gives up on peers that have not been heard for so long, which ends the sends to them. */
void net_drop_silent(struct net *net, int64_t longest);

#endif
