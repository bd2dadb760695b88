#include "core/flatten.h"

#include <stdlib.h>

/* How a type was made. The numbers are in the order of its constructor's arguments. */
struct contents {
    int combiner;
    MPI_Count *numbers;
    MPI_Datatype *types; /* NULL for a predefined type */
    MPI_Count type_count;
};

struct type_envelope {
    MPI_Count ints, addresses, larges, types;
    int combiner;
};

static int get_envelope(MPI_Datatype type, struct type_envelope *envelope)
{
#if MPI_VERSION >= 4
    if (layer.real[CALL_MPI_Send_c])
        return PMPI_Type_get_envelope_c(type, &envelope->ints, &envelope->addresses,
                                        &envelope->larges, &envelope->types, &envelope->combiner);
#endif
    int counts[3] = {0};
    int error =
        PMPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &envelope->combiner);
    *envelope = (struct type_envelope){counts[0], counts[1], 0, counts[2], envelope->combiner};
    return error;
}

static int get_contents(MPI_Datatype type, const struct type_envelope *envelope, int *ints,
                        MPI_Aint *addresses, MPI_Count *larges, MPI_Datatype *types)
{
#if MPI_VERSION >= 4
    if (layer.real[CALL_MPI_Send_c])
        return PMPI_Type_get_contents_c(type, envelope->ints, envelope->addresses, envelope->larges,
                                        envelope->types, ints, addresses, larges, types);
#endif
    *larges = 0;
    return PMPI_Type_get_contents(type, (int)envelope->ints, (int)envelope->addresses,
                                  (int)envelope->types, ints, addresses, types);
}

/* A structure with no members is derived, though it is made of no type. */
bool flatten_is_derived(MPI_Datatype type)
{
    struct type_envelope envelope = {0};
    return get_envelope(type, &envelope) == MPI_SUCCESS &&
           (envelope.types || envelope.combiner == MPI_COMBINER_STRUCT);
}

static void free_contents(struct contents *contents)
{
    for (MPI_Count i = 0; i < contents->type_count; i++)
        if (flatten_is_derived(contents->types[i]))
            REAL(Type_free)(&contents->types[i]);
    free(contents->numbers);
    free(contents->types);
}

static void join_numbers(const struct type_envelope *envelope, const int *ints,
                         const MPI_Aint *addresses, const MPI_Count *larges, MPI_Count *numbers)
{
    MPI_Count ints_first = envelope->ints;
    if (envelope->combiner == MPI_COMBINER_SUBARRAY)
        ints_first = 1;
    else if (envelope->combiner == MPI_COMBINER_DARRAY)
        ints_first = 3;
    for (MPI_Count i = 0; i < ints_first; i++)
        *numbers++ = ints[i];
    for (MPI_Count i = 0; i < envelope->larges; i++)
        *numbers++ = larges[i];
    for (MPI_Count i = ints_first; i < envelope->ints; i++)
        *numbers++ = ints[i];
    for (MPI_Count i = 0; i < envelope->addresses; i++)
        *numbers++ = addresses[i];
}

/* The contents are to be freed after an error too. */
static int read_contents(MPI_Datatype type, struct contents *contents)
{
    struct type_envelope envelope = {0};
    *contents = (struct contents){0};
    TRY(get_envelope(type, &envelope));
    contents->combiner = envelope.combiner;
    if (!envelope.types)
        return MPI_SUCCESS;
    int *ints = calloc(envelope.ints + 1, sizeof *ints);
    MPI_Aint *addresses = calloc(envelope.addresses + 1, sizeof *addresses);
    MPI_Count *larges = calloc(envelope.larges + 1, sizeof *larges);
    contents->numbers =
        calloc(envelope.ints + envelope.addresses + envelope.larges + 1, sizeof *larges);
    contents->types = calloc(envelope.types, sizeof(MPI_Datatype));
    int error = MPI_SUCCESS;
    bool has_memory = ints && addresses && larges && contents->numbers && contents->types;
    if (has_memory)
        error = get_contents(type, &envelope, ints, addresses, larges, contents->types);
    else
        error = layer_out_of_memory();
    if (has_memory && !error) {
        contents->type_count = envelope.types;
        join_numbers(&envelope, ints, addresses, larges, contents->numbers);
    }
    free(ints);
    free(addresses);
    free(larges);
    return error;
}

static MPI_Count extent_of(MPI_Datatype type)
{
    MPI_Count lower = 0;
    MPI_Count extent = 0;
    PMPI_Type_get_extent_x(type, &lower, &extent);
    return extent;
}

static int push(struct flat *flat, ferry_piece piece, MPI_Count offset)
{
    ferry_piece *last = flat->count ? &flat->pieces[flat->count - 1] : NULL;
    piece.offset += offset;
    if (last && !last->loop_count && !piece.loop_count &&
        last->offset + (int64_t)last->bytes == piece.offset) {
        last->bytes += piece.bytes;
        return MPI_SUCCESS;
    }
    if (!flat->pieces || flat->count == flat->capacity) {
        ferry_piece *more = reallocarray(flat->pieces, 2 * flat->count + 1, sizeof piece);
        if (!more)
            return layer_out_of_memory();
        flat->pieces = more;
        flat->capacity = 2 * flat->count + 1;
    }
    flat->pieces[flat->count++] = piece;
    return MPI_SUCCESS;
}

static bool add_loop(ferry_piece *piece, MPI_Count count, MPI_Count stride)
{
    int last = piece->loop_count - 1;
    if (last < 0 && stride == (MPI_Count)piece->bytes) {
        piece->bytes *= count;
    } else if (last >= 0 &&
               stride == (MPI_Count)piece->loops[last].count * piece->loops[last].stride) {
        piece->loops[last].count *= count;
    } else if (piece->loop_count < FERRY_PIECE_LOOPS) {
        piece->loops[piece->loop_count].count = count;
        piece->loops[piece->loop_count++].stride = stride;
    } else {
        return false;
    }
    return true;
}

/* Appends `count` copies of `part`, `stride` apart. */
static int repeat(struct flat *flat, const struct flat *part, MPI_Count offset, MPI_Count count,
                  MPI_Count stride)
{
    if (count <= 0 || !part->count)
        return MPI_SUCCESS;
    if (!flat->bytes)
        flat->element_bytes = part->element_bytes;
    flat->element =
        !flat->bytes || flat->element == part->element ? part->element : MPI_DATATYPE_NULL;
    flat->basic = !flat->bytes || flat->basic == part->basic ? part->basic : MPI_DATATYPE_NULL;
    MPI_Count uniform_copies = part->uniform_bytes < part->bytes ? 1 : count;
    if (flat->uniform_bytes == flat->bytes && flat->element_bytes == part->element_bytes)
        flat->uniform_bytes += uniform_copies * part->uniform_bytes;
    flat->bytes += count * part->bytes;

    ferry_piece only = part->pieces[0];
    if (part->count == 1 && count > 1 && add_loop(&only, count, stride))
        return push(flat, only, offset);
    for (MPI_Count copy = 0; copy < count; copy++)
        for (size_t i = 0; i < part->count; i++)
            TRY(push(flat, part->pieces[i], offset + copy * stride));
    return MPI_SUCCESS;
}

static int repeat_blocks(struct flat *flat, const struct flat *part, MPI_Count offset,
                         MPI_Count blocks, MPI_Count block_stride, MPI_Count length,
                         MPI_Count stride)
{
    if (blocks <= 0)
        return MPI_SUCCESS;
    struct flat block = {0};
    int error = repeat(&block, part, 0, length, stride);
    if (!error)
        error = repeat(flat, &block, offset, blocks, block_stride);
    free(block.pieces);
    return error;
}

/* The only predefined types with a gap are pairs of a value and an int. */
static int add_element(MPI_Datatype type, struct flat *flat)
{
    MPI_Count size = 0;
    TRY(PMPI_Type_size_x(type, &size));
    flat->bytes = flat->element_bytes = flat->uniform_bytes = size;
    flat->element = size == extent_of(type) ? type : MPI_DATATYPE_NULL;
    flat->basic = type;
    if (!size)
        return MPI_SUCCESS;
    if (size == extent_of(type))
        return push(flat, (ferry_piece){.bytes = size}, 0);
    size_t value = size - sizeof(int);
    TRY(push(flat, (ferry_piece){.bytes = value}, 0));
    return push(flat, (ferry_piece){.bytes = sizeof(int)}, (MPI_Count)MAX(value, sizeof(int)));
}

/* Which items of one dimension an array type takes: blocks from `first` on, up to `end`. */
struct axis {
    MPI_Count size, first, length, period, end;
};

static struct axis subarray_axis(const MPI_Count *numbers, MPI_Count axis)
{
    MPI_Count axes = numbers[0];
    MPI_Count size = numbers[1 + axis];
    MPI_Count length = numbers[1 + axes + axis];
    MPI_Count first = numbers[1 + 2 * axes + axis];
    return (struct axis){size, first, length, size, first + length};
}

static struct axis darray_axis(const MPI_Count *numbers, MPI_Count axis)
{
    MPI_Count axes = numbers[2];
    const MPI_Count *grid = &numbers[3 + 3 * axes];
    MPI_Count size = numbers[3 + axis];
    MPI_Count distribution = numbers[3 + axes + axis];
    MPI_Count length = numbers[3 + 2 * axes + axis];
    MPI_Count coordinate = numbers[1];
    if (distribution == MPI_DISTRIBUTE_NONE)
        return (struct axis){size, 0, size, size, size};
    for (MPI_Count later = axis + 1; later < axes; later++)
        coordinate /= grid[later];
    if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + grid[axis] - 1) / grid[axis];
    return (struct axis){size, coordinate % grid[axis] * length, length, grid[axis] * length, size};
}

/* Replaces `flat`, which holds one item. */
static int select_from_array(const struct contents *contents, struct flat *flat, MPI_Count stride)
{
    const MPI_Count *numbers = contents->numbers;
    MPI_Count axes = numbers[0];
    MPI_Count order_at = 1 + 3 * axes;
    struct axis (*read_axis)(const MPI_Count *, MPI_Count) = subarray_axis;
    if (contents->combiner == MPI_COMBINER_DARRAY) {
        axes = numbers[2];
        order_at = 3 + 4 * axes;
        read_axis = darray_axis;
    }
    int error = MPI_SUCCESS;
    for (MPI_Count i = 0; i < axes && !error; i++) {
        struct axis axis = read_axis(numbers, numbers[order_at] == MPI_ORDER_C ? axes - 1 - i : i);
        MPI_Count spare = axis.end - axis.first - axis.length;
        MPI_Count whole = 0;
        if (spare >= 0 && axis.period)
            whole = spare / axis.period + 1;
        MPI_Count rest = axis.first + whole * axis.period;
        struct flat item = *flat;
        *flat = (struct flat){0};
        error = repeat_blocks(flat, &item, axis.first * stride, whole, axis.period * stride,
                              axis.length, stride);
        if (!error)
            error = repeat(flat, &item, rest * stride, axis.end - rest, stride);
        free(item.pieces);
        stride *= axis.size;
    }
    return error;
}

static int add_type(MPI_Datatype type, struct flat *flat);

static int add_members(const struct contents *contents, struct flat *flat)
{
    const MPI_Count *numbers = contents->numbers;
    int error = MPI_SUCCESS;
    for (MPI_Count i = 0; i < numbers[0] && !error; i++) {
        struct flat member = {0};
        error = add_type(contents->types[i], &member);
        if (!error)
            error = repeat(flat, &member, numbers[1 + numbers[0] + i], numbers[1 + i],
                           extent_of(contents->types[i]));
        free(member.pieces);
    }
    return error;
}

static int add_copies(const struct contents *contents, const struct flat *item, struct flat *flat)
{
    const MPI_Count *numbers = contents->numbers;
    int combiner = contents->combiner;
    MPI_Count extent = extent_of(contents->types[0]);
    bool is_in_bytes = combiner == MPI_COMBINER_HVECTOR || combiner == MPI_COMBINER_HINDEXED ||
                       combiner == MPI_COMBINER_HINDEXED_BLOCK;
    MPI_Count unit = is_in_bytes ? 1 : extent;
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return repeat(flat, item, 0, 1, 0);
    case MPI_COMBINER_CONTIGUOUS:
        return repeat(flat, item, 0, numbers[0], extent);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        return repeat_blocks(flat, item, 0, numbers[0], numbers[2] * unit, numbers[1], extent);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
        for (MPI_Count i = 0; i < numbers[0]; i++)
            TRY(repeat(flat, item, numbers[1 + numbers[0] + i] * unit, numbers[1 + i], extent));
        return MPI_SUCCESS;
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
        for (MPI_Count i = 0; i < numbers[0]; i++)
            TRY(repeat(flat, item, numbers[2 + i] * unit, numbers[1], extent));
        return MPI_SUCCESS;
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        TRY(repeat(flat, item, 0, 1, 0));
        return select_from_array(contents, flat, extent);
    default:
        return layer_refuse(MPI_ERR_TYPE, "Ferry does not know the datatype's combiner, %d",
                            combiner);
    }
}

/* Open MPI splits an axis with MPI_DISTRIBUTE_NONE, in C order, if the grid has several ranks on
 * it. */
static int check_darray(MPI_Datatype type, const struct flat *flat)
{
    MPI_Count bytes = 0;
    PMPI_Type_size_x(type, &bytes);
    if (bytes == flat->bytes)
        return MPI_SUCCESS;
    return layer_refuse(MPI_ERR_TYPE, "Ferry cannot follow this distributed array. Give an "
                                      "axis with MPI_DISTRIBUTE_NONE one rank of the grid");
}

static int add_contents(MPI_Datatype type, const struct contents *contents, struct flat *flat)
{
    if (!contents->type_count)
        return add_element(type, flat);
    if (contents->combiner == MPI_COMBINER_STRUCT)
        return add_members(contents, flat);
    struct flat item = {0};
    int error = add_type(contents->types[0], &item);
    if (!error)
        error = add_copies(contents, &item, flat);
    if (!error && contents->combiner == MPI_COMBINER_DARRAY)
        error = check_darray(type, flat);
    free(item.pieces);
    return error;
}

static int add_type(MPI_Datatype type, struct flat *flat)
{
    struct contents contents;
    int error = read_contents(type, &contents);
    if (!error)
        error = add_contents(type, &contents, flat);
    free_contents(&contents);
    return error;
}

int flatten(MPI_Datatype type, struct flat *flat, MPI_Count *extent)
{
    struct contents contents;
    int error = read_contents(type, &contents);
    *extent = extent_of(type);
    /* An array of structures needs the pieces of only one. */
    if (!error && contents.type_count && contents.combiner == MPI_COMBINER_CONTIGUOUS &&
        *extent == contents.numbers[0] * extent_of(contents.types[0]))
        error = flatten(contents.types[0], flat, extent);
    else if (!error)
        error = add_contents(type, &contents, flat);
    free_contents(&contents);
    return error;
}
