#include "net/packet.h"

#include <stdlib.h>

#include "base/sizes.h"

#define MOST_KEPT (32 * MIB)

enum {
    LEAST_ORDER = 8
};

struct packet *packet_take(struct packet_store *store, size_t bytes)
{
    int order = LEAST_ORDER;
    while (order < PACKET_ORDERS && (size_t)1 << order < bytes)
        order++;
    size_t room = size_max((size_t)1 << order, size_round_up(bytes, _Alignof(struct packet)));
    struct packet *packet = order < PACKET_ORDERS ? store->spare[order] : NULL;
    if (packet) {
        store->spare[order] = packet->next;
        store->bytes -= room;
    } else if (!(packet = aligned_alloc(_Alignof(struct packet), sizeof *packet + room))) {
        return NULL;
    }
    *packet = (struct packet){.order = order, .bytes = bytes};
    return packet;
}

void packet_give(struct packet_store *store, struct packet *packet)
{
    size_t room = (size_t)1 << packet->order;
    if (packet->order == PACKET_ORDERS || store->bytes + room > MOST_KEPT) {
        free(packet);
        return;
    }
    store->bytes += room;
    packet->next = store->spare[packet->order];
    store->spare[packet->order] = packet;
}

void packet_free_list(struct packet *list)
{
    for (struct packet *next = NULL; list; list = next) {
        next = list->next;
        free(list);
    }
}
