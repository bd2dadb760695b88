#include "operands.h"

static MPI_Count count_at(const struct operand *operand, int index)
{
    if (!operand->counts)
        return operand->count;
    return operand->has_large_counts ? ((const MPI_Count *)operand->counts)[index]
                                     : ((const int *)operand->counts)[index];
}

static MPI_Count place_at(const struct operand *operand, int index)
{
    if (!operand->places)
        return index * operand->count;
    return operand->has_large_places ? ((const MPI_Aint *)operand->places)[index]
                                     : ((const int *)operand->places)[index];
}

bool operand_block(const struct operand *operand, int index, struct data *block)
{
    MPI_Count count = count_at(operand, index);
    *block = (struct data){0};
    if (!count || (operand->peers && operand->peers[index] == MPI_PROC_NULL))
        return true;
    if (!data_describe(block, NULL, count, operand->types ? operand->types[index] : operand->type))
        return false;
    uintptr_t unit = operand->types ? 1 : block->type->extent;
    block->base = (char *)((uintptr_t)operand->base + (uintptr_t)place_at(operand, index) * unit);
    return true;
}

bool operand_next_run(const struct operand *operand, int *index, struct data *run)
{
    *run = (struct data){0};
    for (struct data block; *index < operand->end; ++*index) {
        if (!operand_block(operand, *index, &block) || !block.bytes)
            continue;
        if (!run->bytes) {
            *run = block;
            continue;
        }
        if (block.type != run->type || (uintptr_t)block.base - (uintptr_t)run->base !=
                                           (uintptr_t)(run->count * run->type->extent))
            break;
        run->count += block.count;
        run->bytes += block.bytes;
    }
    return run->bytes;
}

void operands_visit_types(const struct operand operands[SIDES], void (*visit)(const struct data *))
{
    for (const struct operand *operand = operands; operand < operands + SIDES; operand++)
        for (int index = operand->first; index < operand->end; index++) {
            struct data block;
            operand_block(operand, index, &block);
            visit(&block);
            if (block.type && !operand->types)
                break;
        }
}

struct operand operand_of(int role, const struct data *data)
{
    return (struct operand){.role = role,
                            .base = data->base,
                            .end = 1,
                            .count = data->count,
                            .type = data->type->handle,
                            .on_gpu = data->on_gpu,
                            .is_on_host = data->bytes && !data->on_gpu};
}

/* Only blocks with types of their own can lie in different allocations. */
static bool locate(struct operand *operand)
{
    for (int index = operand->first; index < operand->end; index++) {
        struct data block;
        if (!operand_block(operand, index, &block))
            return false;
        if (!block.bytes || (operand->on_gpu && !operand->types))
            continue;
        data_locate(&block);
        operand->on_gpu = operand->on_gpu ? operand->on_gpu : block.on_gpu;
        operand->is_on_host |= !block.on_gpu;
        if (operand->is_on_host && !operand->types)
            break;
    }
    return true;
}

/* `roles` are those of its buffer, count, counts, places, type and types. An array that is NULL
 * gives a negative count. */
static struct operand read_side(const struct call *call, const char *roles, int blocks)
{
    struct operand side = {.role = roles[0], .base = call_pointer(call, roles[0]), .end = blocks};
    bool has_types = call_has(call, roles[5]);
    side.has_large_counts = call_is(call, LARGE);
    side.has_large_places = call_is(call, LARGE) || (has_types && call_is(call, NEIGHBOURS));
    if (has_types)
        side.types = call_pointer(call, roles[5]);
    else
        side.type = call_type(call, roles[4]);
    if (call_has(call, roles[1])) {
        side.count = call_count(call, roles[1]);
        return side;
    }
    side.count = -1;
    side.places = call_has(call, roles[3]) ? call_pointer(call, roles[3]) : NULL;
    if ((side.places || !call_has(call, roles[3])) && (side.types || !has_types))
        side.counts = call_pointer(call, roles[2]);
    else
        side.types = NULL;
    return side;
}

static struct operand sent(const struct call *call, int blocks)
{
    return read_side(call, "snvdtw", blocks);
}

static struct operand received(const struct call *call, int blocks)
{
    return read_side(call, "rNVDTW", blocks);
}

static struct operand own_block(struct operand all, int rank)
{
    all.first = rank;
    all.end = rank + 1;
    return all;
}

/* One block of a reduction. */
static struct operand values(const struct call *call, int role, MPI_Count count)
{
    return (struct operand){.role = role,
                            .base = call_pointer(call, role),
                            .end = 1,
                            .count = count,
                            .type = call_type(call, 'T')};
}

static void describe_reduce_scatter(struct operand operands[SIDES], const struct call *call,
                                    const struct communicator *communicator, int input_role)
{
    struct operand all = received(call, communicator->size);
    MPI_Count total = 0;
    for (int rank = 0; rank < all.end && total >= 0; rank++)
        total = count_at(&all, rank) < 0 ? -1 : total + count_at(&all, rank);
    operands[INPUT] = values(call, input_role, total);
    operands[OUTPUT] = values(call, 'r', count_at(&all, communicator->rank));
}

static void describe_rooted(struct operand operands[SIDES], const struct call *call,
                            const struct communicator *communicator, bool is_in_place)
{
    int root = call_int(call, 'k');
    bool is_root = root == (communicator->is_inter ? MPI_ROOT : communicator->rank);
    bool is_leaf = !communicator->is_inter || (root != MPI_ROOT && root != MPI_PROC_NULL);
    struct operand none = {0};
    switch (call_variant(call)) {
    case SHAPE_BROADCAST:
        operands[is_root ? INPUT : OUTPUT] = is_root || is_leaf ? received(call, 1) : none;
        break;
    case SHAPE_GATHER:
        operands[OUTPUT] = is_root ? received(call, communicator->peers) : none;
        if (is_leaf)
            operands[INPUT] =
                is_in_place && is_root ? own_block(operands[OUTPUT], root) : sent(call, 1);
        break;
    case SHAPE_SCATTER:
        operands[INPUT] = is_root ? sent(call, communicator->peers) : none;
        if (is_leaf && !(is_root && call_pointer(call, 'r') == MPI_IN_PLACE))
            operands[OUTPUT] = received(call, 1);
        break;
    default:
        operands[OUTPUT] = is_root ? received(call, 1) : none;
        if (is_leaf)
            operands[INPUT] =
                values(call, is_in_place && is_root ? 'r' : 's', call_count(call, 'N'));
    }
}

static void describe_unrooted(struct operand operands[SIDES], const struct call *call,
                              const struct communicator *communicator, bool is_in_place)
{
    bool has_neighbours = call_is(call, NEIGHBOURS);
    int shape = call_variant(call);
    if (shape == SHAPE_REDUCE_SCATTER) {
        describe_reduce_scatter(operands, call, communicator, is_in_place ? 'r' : 's');
    } else if (call_has(call, 'o')) {
        operands[INPUT] = values(call, is_in_place ? 'r' : 's', call_count(call, 'N'));
        if (shape != SHAPE_EXSCAN || communicator->rank > 0)
            operands[OUTPUT] = received(call, 1);
    } else {
        int targets = has_neighbours ? communicator->targets : communicator->peers;
        struct operand *output = &operands[OUTPUT];
        *output = received(call, has_neighbours ? communicator->sources : communicator->peers);
        output->peers = has_neighbours ? communicator->source_ranks : NULL;
        if (!is_in_place)
            operands[INPUT] = sent(call, shape == SHAPE_ALLTOALL ? targets : targets > 0);
        else
            operands[INPUT] =
                shape == SHAPE_ALLTOALL ? *output : own_block(*output, communicator->rank);
        if (has_neighbours && shape == SHAPE_ALLTOALL)
            operands[INPUT].peers = communicator->target_ranks;
    }
}

bool operands_describe(struct operand operands[SIDES], const struct call *call,
                       const struct communicator *communicator)
{
    bool is_in_place = call_has(call, 's') && call_pointer(call, 's') == MPI_IN_PLACE &&
                       !communicator->is_inter && !call_is(call, NEIGHBOURS);
    operands[INPUT] = operands[OUTPUT] = (struct operand){0};
    if (!call_has(call, 'k'))
        describe_unrooted(operands, call, communicator, is_in_place);
    else if (communicator->is_inter || (unsigned)call_int(call, 'k') < (unsigned)communicator->size)
        describe_rooted(operands, call, communicator, is_in_place);
    else
        return false;
    for (int side = 0; side < SIDES; side++)
        if ((operands[side].role && operands[side].base == MPI_IN_PLACE) ||
            !locate(&operands[side]))
            return false;
    return true;
}
