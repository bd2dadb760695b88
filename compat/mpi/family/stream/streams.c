#include "stream/streams.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/communicator.h"
#include "core/machine.h"

enum {
    MOST_STREAMS = 1024, /* their handles count from 1, which none of MPICH's own can equal */
    MPICH_STREAM_NULL = 0x3c000000, /* mpi-ext.h has 0, for an MPI without streams */
    HEX_DIGITS = 2 * sizeof(ferry_stream)
};

static struct stream {
    /* The program and communicators. The MPI's callbacks count without the lock. */
    atomic_int users;
    bool is_freed, is_cuda;
    ferry_stream cuda;
} streams[MOST_STREAMS + 1];

/* An attribute of a stream's communicator, and of its duplicates. */
struct stream_comm {
    int handle; /* the layer's, or 0 */
    struct transfer_queue queue;
};

static int attribute_key = MPI_KEYVAL_INVALID;
static bool has_queues;

int handle_set_hex(struct call *call)
{
    char text[MPI_MAX_INFO_VAL] = "";
    const unsigned char *value = call_pointer(call, ARG_VALUE);
    int bytes = call_int(call, ARG_SIZE);
    if (!value || bytes < 0 || bytes >= MPI_MAX_INFO_VAL / 2)
        return layer_refuse(MPI_ERR_INFO_VALUE, "the value is NULL, or does not have 0 to %d bytes",
                            MPI_MAX_INFO_VAL / 2 - 1);
    for (int i = 0; i < bytes; i++)
        snprintf(&text[2 * i], 3, "%02X", value[i]);
    return PMPI_Info_set((MPI_Info)*call_word(call, ARG_INFO), call_pointer(call, ARG_KEY), text);
}

static void read_info(MPI_Info info, const char *key, char text[MPI_MAX_INFO_VAL + 1])
{
    int is_there = 0;
    if (info != MPI_INFO_NULL)
        PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, text, &is_there);
    if (!is_there)
        text[0] = '\0';
}

static bool read_hex(const char *text, ferry_stream *stream)
{
    for (int i = 0; i < HEX_DIGITS; i++)
        if (!isxdigit((unsigned char)text[i]))
            return false;
    for (size_t i = 0; i < sizeof(ferry_stream); i++)
        ((unsigned char *)stream)[i] = strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    return !text[HEX_DIGITS];
}

int handle_stream_create(struct call *call)
{
    MPI_Info info = (MPI_Info)*call_word(call, ARG_INFO);
    char text[MPI_MAX_INFO_VAL + 1] = "";
    read_info(info, "type", text);
    struct stream stream = {.users = 1, .is_cuda = strcmp(text, "cudaStream_t") == 0};
    if (!stream.is_cuda && layer.real[call->index])
        return layer_pass(call);
    if (!stream.is_cuda && text[0])
        return layer_refuse(MPI_ERR_INFO_VALUE, "the type is \"%s\", but must be cudaStream_t",
                            text);
    read_info(info, "value", text);
    if (stream.is_cuda && !read_hex(text, &stream.cuda))
        return layer_refuse(MPI_ERR_INFO_VALUE,
                            "set \"value\" to the cudaStream_t with MPIX_Info_set_hex");
    if (!call_pointer(call, ARG_STREAM))
        return layer_refuse(MPI_ERR_ARG, "the result is NULL");
    for (int handle = 1; handle <= MOST_STREAMS; handle++)
        if (!streams[handle].users) {
            streams[handle] = stream;
            *(int *)call_pointer(call, ARG_STREAM) = handle;
            return MPI_SUCCESS;
        }
    return layer_refuse(MPI_ERR_OTHER, "a process can have at most %d streams", MOST_STREAMS);
}

static bool is_own(int handle)
{
    return handle > 0 && handle <= MOST_STREAMS && streams[handle].users;
}

static int null_handle(void)
{
    return layer.real[CALL_MPIX_Stream_create] ? MPICH_STREAM_NULL : 0;
}

static int pass_foreign(const struct call *call)
{
    if (layer.real[call->index])
        return layer_pass(call);
    return layer_refuse(MPI_ERR_ARG, "there is no such stream");
}

int handle_stream_free(struct call *call)
{
    int *handle = call_pointer(call, ARG_STREAM);
    if (!handle || !is_own(*handle) || streams[*handle].is_freed)
        return pass_foreign(call);
    streams[*handle].is_freed = true;
    streams[*handle].users--;
    *handle = null_handle();
    return MPI_SUCCESS;
}

static struct stream_comm *create_attribute(int handle)
{
    struct stream_comm *attribute = calloc(1, sizeof *attribute);
    if (!attribute)
        return NULL;
    attribute->handle = handle;
    attribute->queue.stream = streams[handle].cuda;
    TAILQ_INIT(&attribute->queue.pending);
    streams[handle].users++;
    return attribute;
}

/* The ranks cannot connect here, so a duplicate's queue has no Ferry communicator. */
static int on_duplicate(MPI_Comm comm, int key, void *unused, void *value, void *copy, int *copies)
{
    (void)comm, (void)key, (void)unused;
    struct stream_comm *attribute = create_attribute(((struct stream_comm *)value)->handle);
    *(void **)copy = attribute;
    *copies = attribute != NULL;
    return attribute ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

static int on_free(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)unused;
    struct stream_comm *attribute = value;
    transfer_queue_close(&attribute->queue);
    streams[attribute->handle].users--;
    free(attribute);
    return MPI_SUCCESS;
}

/* This replaces what came with the duplicate. */
static int attach(MPI_Comm comm, int handle)
{
    if (attribute_key == MPI_KEYVAL_INVALID)
        TRY(PMPI_Comm_create_keyval(on_duplicate, on_free, &attribute_key, NULL));
    struct stream_comm *attribute = create_attribute(handle);
    if (!attribute)
        return layer_out_of_memory();
    has_queues |= streams[handle].is_cuda;
    int error = PMPI_Comm_set_attr(comm, attribute_key, attribute);
    if (error)
        on_free(comm, attribute_key, attribute, NULL);
    return error;
}

/* Gives NULL if the communicator has none. */
static int find_attribute(MPI_Comm comm, struct stream_comm **attribute)
{
    int is_there = 0;
    if (attribute_key != MPI_KEYVAL_INVALID)
        TRY(PMPI_Comm_get_attr(comm, attribute_key, attribute, &is_there));
    if (!is_there)
        *attribute = NULL;
    return MPI_SUCCESS;
}

struct transfer_queue *streams_find_queue(MPI_Comm comm)
{
    struct stream_comm *attribute = NULL;
    if (!comm || comm == MPI_COMM_NULL || find_attribute(comm, &attribute) != MPI_SUCCESS)
        return NULL;
    if (!attribute || !streams[attribute->handle].is_cuda)
        return NULL;
    return &attribute->queue;
}

/* Over UCX, the first synchronous send to a rank leaves only in a later MPI call, once the two are
 * connected. A sender that went on to wait for its stream would never make that call. */
static int wire_up(const struct communicator *communicator, MPI_Comm envelopes)
{
    int size = communicator->size;
    for (int step = 1; step < size; step++) {
        MPI_Request request = MPI_REQUEST_NULL;
        int from = (communicator->rank + size - step) % size;
        TRY(REAL(Irecv)(NULL, 0, MPI_BYTE, from, 0, envelopes, &request));
        TRY(REAL(Ssend)(NULL, 0, MPI_BYTE, (communicator->rank + step) % size, 0, envelopes));
        TRY(REAL(Wait)(&request, MPI_STATUS_IGNORE));
    }
    return MPI_SUCCESS;
}

/* Only scratch memory can be given back without waiting for the device. */
static bool take_landmark(struct transfer_queue *queue, int device)
{
    void *memory = NULL;
    if (ferry_memory_allocate(device, 1, &memory) == FERRY_OK && ferry_is_on_gpu(memory))
        ferry_scratch_take(memory, FERRY_SCRATCH_DEVICE, 1, &queue->landmark);
    ferry_memory_free(memory);
    return queue->landmark;
}

static int connect_queue(const struct communicator *communicator)
{
    struct transfer_queue *queue = streams_find_queue(communicator->handle);
    bool can = queue && communicator->is_local && take_landmark(queue, ferry_device_default());
    if (!machine_vote(communicator->handle, can) || !can)
        return MPI_SUCCESS;
    ferry_options options = FERRY_OPTIONS_INIT;
    options.memory = queue->landmark->data;
    options.flags = FERRY_QUEUE_PINNED;
    queue->comm = machine_connect(communicator->handle, &options);
    if (!queue->comm)
        return MPI_SUCCESS;
    /* A duplicate would copy the program's attributes again. */
    layer_unlock();
    int error = REAL(Comm_split)(communicator->handle, 0, 0, &queue->envelopes);
    if (!error)
        error = wire_up(communicator, queue->envelopes);
    layer_lock();
    TRY(error);
    return PMPI_Comm_set_errhandler(queue->envelopes, MPI_ERRORS_RETURN);
}

/* Ranks may pass different kinds of stream, so the kind must not decide which collectives run.
 * MPICH's own call takes only intra-communicators. */
static int copy_communicator(struct call *call, bool is_foreign)
{
    const struct communicator *parent = communicator_find(call_comm(call));
    if (is_foreign)
        return pass_foreign(call);
    if (layer.real[call->index] && parent && !parent->is_inter) {
        *call_word(call, ARG_STREAM) = MPICH_STREAM_NULL;
        return layer_pass(call);
    }
    layer_unlock();
    int error = REAL(Comm_dup)(call_comm(call), call_pointer(call, ARG_COMM_POINTER));
    layer_lock();
    return error;
}

int handle_stream_comm_create(struct call *call)
{
    int given = call_int(call, ARG_STREAM);
    int handle = is_own(given) ? given : 0;
    const MPI_Comm *made = call_pointer(call, ARG_COMM_POINTER);
    TRY(copy_communicator(call, given != handle && given != MPICH_STREAM_NULL));
    TRY(attach(*made, handle));
    const struct communicator *communicator = communicator_find(*made);
    if (!communicator)
        return layer_out_of_memory();
    return connect_queue(communicator);
}

int handle_get_stream(struct call *call)
{
    struct stream_comm *attribute = NULL;
    TRY(find_attribute(call_comm(call), &attribute));
    int handle = attribute ? attribute->handle : 0;
    if (!handle && layer.real[call->index])
        return layer_pass(call);
    if (!call_pointer(call, ARG_STREAM))
        return layer_refuse(MPI_ERR_ARG, "the result is NULL");
    if (!handle || call_int(call, ARG_INDEX) != 0)
        handle = null_handle();
    *(int *)call_pointer(call, ARG_STREAM) = handle;
    return MPI_SUCCESS;
}

bool streams_have_queues(void)
{
    return has_queues;
}

void streams_forget(void)
{
    attribute_key = MPI_KEYVAL_INVALID;
}
