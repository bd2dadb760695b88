#include "io/plan.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#include "core/flatten.h"

enum {
    LEAST_CHUNK_BYTES = 4 << 10,
    USUAL_CHUNK_BYTES = 16 << 20, /* ROMIO's own cb_buffer_size */
    MOST_CHUNK_BYTES = 1 << 30,
    LEAST_RUN_BYTES = 64 << 10 /* that are worth a write of their own */
};

struct file_view {
    MPI_Datatype etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING + 1];
};

/* Open MPI 4.1's MPI_Pack_external_size is no guide: it gives a long 8 bytes, and its files 4. */
static bool keeps_size(const char *representation, MPI_Datatype element)
{
    const struct {
        MPI_Datatype type;
        size_t bytes; /* in external32 */
    } fixed[] = {{MPI_BYTE, 1},
                 {MPI_CHAR, 1},
                 {MPI_SIGNED_CHAR, 1},
                 {MPI_UNSIGNED_CHAR, 1},
                 {MPI_INT8_T, 1},
                 {MPI_UINT8_T, 1},
                 {MPI_SHORT, 2},
                 {MPI_UNSIGNED_SHORT, 2},
                 {MPI_INT16_T, 2},
                 {MPI_UINT16_T, 2},
                 {MPI_INT, 4},
                 {MPI_UNSIGNED, 4},
                 {MPI_INT32_T, 4},
                 {MPI_UINT32_T, 4},
                 {MPI_INTEGER, 4},
                 {MPI_FLOAT, 4},
                 {MPI_REAL, 4},
                 {MPI_DOUBLE, 8},
                 {MPI_DOUBLE_PRECISION, 8}};
    if (element == MPI_DATATYPE_NULL || strcasecmp(representation, "external32") != 0)
        return false;
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++)
        if (fixed[i].type == element)
            return fixed[i].bytes == predefined_size(element);
    return false;
}

/* The standard's hint for the memory that a file's collectives may use. */
static size_t wanted_chunk_bytes(MPI_File file)
{
    MPI_Info info = MPI_INFO_NULL;
    char value[32] = "";
    int is_set = 0;
    if (PMPI_File_get_info(file, &info) == MPI_SUCCESS) {
        PMPI_Info_get(info, "cb_buffer_size", sizeof value - 1, value, &is_set);
        PMPI_Info_free(&info);
    }
    long long bytes = is_set ? strtoll(value, NULL, 10) : 0;
    if (bytes <= 0)
        return USUAL_CHUNK_BYTES;
    return (size_t)MIN(MAX(bytes, LEAST_CHUNK_BYTES), MOST_CHUNK_BYTES);
}

/* Another rank could get between two chunks, at the shared pointer or in atomic mode. And a call
 * that the MPI will refuse must reach it as it is, since the other ranks' calls do. */
static bool may_cut(const struct call *call)
{
    int mode = 0;
    int is_atomic = 0;
    int barred = call_has(call, ARG_SEND_BUFFER) ? MPI_MODE_RDONLY : MPI_MODE_WRONLY;
    if (call_variant(call) & FILE_SHARED ||
        (call_has(call, ARG_OFFSET) && (MPI_Offset)*call_word(call, ARG_OFFSET) < 0))
        return false;
    return PMPI_File_get_amode(call_file(call), &mode) == MPI_SUCCESS &&
           !(mode & (barred | MPI_MODE_SEQUENTIAL)) &&
           PMPI_File_get_atomicity(call_file(call), &is_atomic) == MPI_SUCCESS && !is_atomic;
}

static size_t common_divisor(size_t a, size_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* The view has holes only at multiples of this many bytes. 0 if it has none. */
static size_t find_run_bytes(MPI_Datatype filetype)
{
    struct flat flat = {0};
    MPI_Count extent = 0;
    size_t bytes = flatten(filetype, &flat, &extent) == MPI_SUCCESS ? 0 : 1;
    bool has_holes = flat.count != 1 || flat.pieces[0].loop_count || flat.bytes != extent;
    for (size_t i = 0; has_holes && i < flat.count; i++)
        bytes = common_divisor(flat.pieces[i].bytes, bytes);
    free(flat.pieces);
    return bytes;
}

/* Outside a collective, both families write across holes by reading them and writing them back.
 * That would undo what another rank of the collective writes there with no lock. So such chunks
 * must end at each hole, and this is false if they would be too short. */
static bool avoid_holes(struct file_plan *plan, const struct call *call, MPI_Datatype filetype,
                        size_t chunk_bytes, size_t granule)
{
    MPI_Offset offset = 0;
    if (!(call_variant(call) & FILE_COLLECTIVE) || !call_has(call, ARG_SEND_BUFFER))
        return true;
    plan->run_bytes = find_run_bytes(filetype);
    if (!plan->run_bytes)
        return true;
    if (call_has(call, ARG_OFFSET))
        offset = (MPI_Offset)*call_word(call, ARG_OFFSET);
    else if (PMPI_File_get_position(call_file(call), &offset) != MPI_SUCCESS)
        return false;
    plan->start = (size_t)offset * plan->etype_bytes;
    return plan->run_bytes >= MIN(chunk_bytes, LEAST_RUN_BYTES) && plan->run_bytes % granule == 0 &&
           plan->start % granule == 0;
}

/* Offsets count etypes, so a chunk is whole ones, and whole units too. */
static void cut(struct file_plan *plan, const struct call *call, MPI_Datatype filetype,
                size_t bytes)
{
    size_t unit_bytes = predefined_size(plan->unit);
    size_t granule = plan->etype_bytes / common_divisor(plan->etype_bytes, unit_bytes) * unit_bytes;
    if (!granule || granule > INT_MAX || bytes % granule)
        return;
    size_t chunk_bytes = MAX(wanted_chunk_bytes(call_file(call)) / granule, 1) * granule;
    if (chunk_bytes < bytes && avoid_holes(plan, call, filetype, chunk_bytes, granule))
        plan->chunk_bytes = chunk_bytes;
}

/* The MPI will not see the program's type again, and only it knows whether that is committed. */
static int check_type(const struct call *call, const struct datatype *type)
{
    char nothing = 0;
    if (!type->is_derived)
        return MPI_SUCCESS;
    if (call_has(call, ARG_SEND_BUFFER))
        return ERROR_OF(
            REAL(File_write_at)(call_file(call), 0, &nothing, 0, type->handle, MPI_STATUS_IGNORE));
    return ERROR_OF(
        REAL(File_read_at)(call_file(call), 0, &nothing, 0, type->handle, MPI_STATUS_IGNORE));
}

static void fill(struct file_plan *plan, const struct call *call, const struct data *data,
                 const struct file_view *view)
{
    MPI_Count etype_bytes = 0;
    PMPI_Type_size_x(view->etype, &etype_bytes);
    plan->etype_bytes = (size_t)etype_bytes;
    bool is_native = strcasecmp(view->representation, "native") == 0;
    plan->keeps_sizes = is_native || keeps_size(view->representation, plan->unit);
    if (is_native && plan->unit == MPI_DATATYPE_NULL)
        plan->unit = MPI_BYTE;
    /* MPICH 4.0 converts only in blocking calls, so the chunks of another would differ. */
    bool are_chunks_alike = is_native || (plan->keeps_sizes && !call_has(call, ARG_REQUEST));
    if (data->bytes > LEAST_CHUNK_BYTES && are_chunks_alike && may_cut(call))
        cut(plan, call, view->filetype, data->bytes);
}

static int make(struct file_plan *plan, const struct call *call, const struct data *data)
{
    struct file_view view = {0};
    MPI_Offset displacement = 0;
    TRY(check_type(call, data->type));
    TRY(PMPI_File_get_view(call_file(call), &displacement, &view.etype, &view.filetype,
                           view.representation));
    fill(plan, call, data, &view);
    if (flatten_is_derived(view.etype))
        REAL(Type_free)(&view.etype);
    if (flatten_is_derived(view.filetype))
        REAL(Type_free)(&view.filetype);
    return MPI_SUCCESS;
}

/* Another thread may hold the MPI's lock for files while it waits for a rank that needs ours. */
int file_plan_make(struct file_plan *plan, const struct call *call, const struct data *data)
{
    *plan = (struct file_plan){.unit = data->type->element, .chunk_bytes = data->bytes};
    layer_unlock();
    int error = make(plan, call, data);
    layer_lock();
    return error;
}

size_t file_plan_next_chunk(const struct file_plan *plan, size_t from, size_t end)
{
    size_t bytes = MIN(plan->chunk_bytes, end - from);
    if (!plan->run_bytes)
        return bytes;
    return MIN(bytes, plan->run_bytes - (plan->start + from) % plan->run_bytes);
}
