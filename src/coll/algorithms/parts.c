#include "coll/algorithms/parts.h"

#include "coll/algorithms/one_kernel.h"

static void describe_whole_parts(const struct plan *plan, struct collective_args *args)
{
    const struct shape *shape = &plan->shape;
    int own = shape->rank;
    for (int peer = 0; peer < shape->size; peer++) {
        struct span sent = shape_sends(shape, own, peer);
        struct span received = shape_receives(shape, own, peer);
        struct collective_peer *part = &args->peers[peer];
        part->send = plan->send.address + sent.offset;
        part->send_bytes = sent.bytes;
        part->recv = plan->recv.address + received.offset;
        part->recv_bytes = shape->traits->reduces ? 0 : received.bytes;
    }
    struct collective_peer *kept = &args->peers[own];
    args->kept = rank_bit(own);
    if (shape->traits->reduces) {
        args->combined_bytes = kept->send_bytes;
        args->result = kept->recv;
    } else if (kept->send == kept->recv) {
        kept->recv_bytes = 0;
    }
}

static size_t describe_slices(const struct plan *plan, struct collective_args *args)
{
    const struct shape *shape = &plan->shape;
    int own = shape->rank;
    bool is_rooted = shape->traits->root_sends || shape->traits->root_receives;
    bool sends = !shape->traits->root_sends || own == shape->root;
    bool receives = !shape->traits->root_receives || own == shape->root;
    size_t slice_bytes = one_kernel_slice_bytes(shape);
    /* A broadcast's root has all slices already if it works in place. */
    bool gathers = receives && !(shape->traits->root_sends && sends &&
                                 plan->send.address == plan->recv.address);
    size_t owners = 0;
    for (int peer = 0; peer < shape->size; peer++) {
        struct span slice = {0, 0};
        if (!is_rooted || peer != shape->root)
            slice = span_chunk((struct span){0, shape->block_bytes}, owners++, slice_bytes);
        struct collective_peer *part = &args->peers[peer];
        part->send = plan->send.address + slice.offset;
        part->send_bytes = sends ? slice.bytes : 0;
        part->recv = plan->recv.address + slice.offset;
        part->recv_bytes = gathers && peer != own ? slice.bytes : 0;
        if (peer == own)
            args->combined_bytes = slice.bytes;
    }
    args->result = receives ? args->peers[own].recv : 0;
    args->receivers = ranks_below(shape->size) & ~rank_bit(own);
    if (shape->traits->root_receives)
        args->receivers &= rank_bit(shape->root);
    if (shape->traits->root_sends) {
        args->receivers &= ~rank_bit(shape->root);
        args->first_source = (uint8_t)shape->root;
        args->sources = 1;
        args->kept = sends ? UINT64_MAX : 0;
    }
    return slice_bytes;
}

static void add_reciprocal(struct collective_peers *peers)
{
    peers->reciprocal = size_pieces(1U << COLLECTIVE_RECIPROCAL_BITS, size_max(peers->count, 1));
}

/* Starting with the next rank spreads the ranks over the links. */
static void list_peers(struct collective_args *args)
{
    for (int distance = 1; distance <= args->meeting.size; distance++) {
        uint8_t peer = (uint8_t)((args->meeting.rank + distance) % args->meeting.size);
        bool is_served = args->is_common && args->pushed.count;
        if (args->peers[peer].send_bytes && peer != args->meeting.rank && !is_served)
            args->pushed.ranks[args->pushed.count++] = peer;
        if (args->peers[peer].recv_bytes)
            args->gathered.ranks[args->gathered.count++] = peer;
    }
    add_reciprocal(&args->pushed);
    add_reciprocal(&args->gathered);
}

static struct collective_box box_of(const struct shape *shape, int from, int to,
                                    enum exchange_sides sides, uint64_t addresses)
{
    struct strided copy = exchange_copy(shape->exchange, from, to, sides);
    return (struct collective_box){copy, strided_word_bytes(&copy, addresses)};
}

static void describe_boxes(const struct shape *shape, struct collective_args *args)
{
    int own = shape->rank;
    args->is_strided = true;
    for (int peer = 0; peer < shape->size; peer++) {
        const struct collective_peer *part = &args->peers[peer];
        if (part->send_bytes)
            args->boxes.sent[peer] = box_of(shape, own, peer, FROM_BOX, part->send);
        if (part->recv_bytes && peer == own)
            args->boxes.received[peer] =
                box_of(shape, own, own, BETWEEN_BOXES, part->send | part->recv);
        else if (part->recv_bytes)
            args->boxes.received[peer] = box_of(shape, peer, own, TO_BOX, part->recv);
    }
}

size_t parts_describe(const struct plan *plan, bool is_sliced, struct collective_args *args)
{
    const struct shape *shape = &plan->shape;
    size_t largest = shape_largest_part(shape, shape->rank);
    args->sources = (uint8_t)shape->size;
    args->is_sliced = is_sliced;
    args->is_uneven = shape->traits->varies;
    if (is_sliced)
        largest = describe_slices(plan, args);
    else
        describe_whole_parts(plan, args);
    if (shape->exchange)
        describe_boxes(shape, args);
    /* On the host, what several ranks need is written once. */
    if (args->is_on_host) {
        args->receivers &= -args->receivers;
        args->is_common = !is_sliced && !shape->traits->splits_send;
    }
    list_peers(args);
    return largest;
}
