/* Envelopes, in any order and with any fields, from a wire that is only this file. */
#include "fuzz.h"
#include "net/net.h"

enum {
    RANKS = 4,
    TAGS = 2
};

static struct receiver arrivals;

ferry_status wire_open(struct receiver receiver, struct secret token, const struct roster *roster,
                       struct wire **wire)
{
    (void)token, (void)roster;
    arrivals = receiver;
    *wire = (struct wire *)&arrivals;
    return FERRY_OK;
}

void wire_close(struct wire *wire)
{
    (void)wire;
}

struct wire_end *wire_connect(struct wire *wire, const void *address,
                              struct error_handler *on_error)
{
    (void)address, (void)on_error;
    return (struct wire_end *)wire;
}

void wire_disconnect(struct wire *wire, struct wire_end *end)
{
    (void)wire, (void)end;
}

void wire_send(struct wire *wire, struct wire_end *end, struct packet *packet, const void *data,
               size_t bytes)
{
    (void)wire, (void)end, (void)data, (void)bytes;
    packet->complete(packet, true);
}

bool wire_progress(struct wire *wire)
{
    (void)wire;
    return false;
}

/* Mostly with small numbers, since random ones would all be dropped at once. */
static void arrive(const struct net *net, struct input *input)
{
    struct envelope envelope = {0};
    uint8_t how = input_byte(input);
    if (how & 1) {
        input_read(input, &envelope, offsetof(struct envelope, note));
    } else {
        envelope.from = input_byte(input) % (RANKS + 1);
        envelope.serial = input_byte(input) % 8;
        envelope.tag.kind = input_byte(input) % 16;
        envelope.tag.number = input_byte(input) % TAGS;
    }
    bool has_token = how & 14;
    if (has_token)
        envelope.token = net->token;
    if (how >> 4 == 1) {
        arrivals.on_returned(arrivals.owner, &envelope);
        return;
    }
    struct packet *packet = arrivals.on_arriving(arrivals.owner, &envelope, input_byte(input));
    REQUIRE(!packet || secret_equal(envelope.token, net->token));
    if (packet)
        packet->complete(packet, how >> 4 != 2);
}

/* What one sender sent with one tag comes out in order, and only after all that it sent before. */
static void take_all(struct net *net, int from, struct tag tag)
{
    uint64_t least = 0;
    for (struct packet *packet = NULL; (packet = net_take(net, from, tag)); net_free(net, packet)) {
        uint64_t serial = packet->envelope.serial;
        REQUIRE(packet->envelope.from == (uint64_t)from);
        REQUIRE(serial >= least && serial < net->peers[from].delivered);
        least = serial + 1;
    }
}

void fuzz_packets(struct input *input)
{
    static const struct roster roster;
    struct net net;
    REQUIRE(net_open(&net, (struct secret){{1, 2}}, 0, RANKS, &roster, false) == FERRY_OK);
    for (int rank = 0; rank < RANKS; rank++)
        net.peers[rank].address = "";
    while (input->bytes)
        arrive(&net, input);
    for (struct packet *packet = NULL; (packet = net_take_notice(&net)); net_free(&net, packet))
        REQUIRE(packet->envelope.from < RANKS && packet->envelope.tag.kind < PACKET_HEARTBEAT);
    for (int from = 0; from < RANKS; from++)
        for (uint32_t kind = 0; kind < PACKET_AWAITED_KINDS; kind++)
            for (uint64_t number = 0; number < TAGS; number++)
                take_all(&net, from, (struct tag){.kind = kind, .number = number});
    REQUIRE(net.known_count <= RANKS);
    net_close(&net);
}
