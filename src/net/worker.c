#include "net/worker.h"

#include "base/bundled.h"
#include "base/error.h"

#ifdef HAS_UCX
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#include "base/clock.h"
#include "base/settings.h"
#include "bootstrap/ports.h"
#include "net/devices.h"

/* clang-format off */
#define FUNCTIONS(X) \
    X(get_version) X(config_read) X(config_modify) X(config_release) X(init_version) X(cleanup) \
    X(worker_create) X(worker_destroy) X(worker_query) X(worker_release_address) \
    X(worker_set_am_recv_handler) X(worker_progress) X(worker_get_efd) X(worker_arm) \
    X(worker_signal) X(config_print) X(worker_flush_nbx) X(request_check_status) \
    X(context_query) X(mem_map) X(mem_unmap) X(ep_print_info) \
    X(ep_create) X(ep_close_nbx) X(am_send_nbx) X(am_recv_data_nbx) X(request_free)
/* clang-format on */

static struct {
#define FIELD(name) __typeof__(ucp_##name) *(name);
    FUNCTIONS(FIELD)
    __typeof__(ucs_status_string) *status_string;
    unsigned major, minor;
    char absence[256];
} ucp;

enum message_id {
    MESSAGE_PACKET,
    MESSAGE_RETURNED
};

struct worker {
    struct receiver receiver;
    ucp_context_h context;
    ucp_worker_h handle;
    struct secret *address; /* UCX's own follows */
    size_t address_bytes;
    int events;
    bool wants_gpu;
    struct {
        ucp_mem_h handle;
        uintptr_t start;
        size_t bytes;
    } on_gpu;
};

/* A user's own variable wins over each of these. */
static const char *const defaults[][2] = {{"WARN_INVALID_CONFIG", "n"},
                                          /* A blocking connect would outlast FERRY_LINK_TIMEOUT. */
                                          {"TCP_CONN_NB", "y"},
                                          /* Over TCP a packet is fastest in one piece. */
                                          {"TCP_TX_SEG_SIZE", "520k"},
                                          {"TCP_RX_SEG_SIZE", "520k"}};

/* UCX takes over these signals as it loads, but they are the program's. */
static void load(void)
{
    static const int signals[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGHUP};
    struct sigaction actions[sizeof signals / sizeof *signals];
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], NULL, &actions[i]);
    void *library = bundled_open("libucp.so.0", RTLD_NOW);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &actions[i], NULL);
    bool is_whole = library && (*(void **)&ucp.status_string = dlsym(library, "ucs_status_string"));
#define FIND(name) is_whole = is_whole && (*(void **)&ucp.name = dlsym(library, "ucp_" #name));
    FUNCTIONS(FIND)
    if (is_whole)
        ucp.get_version(&ucp.major, &ucp.minor, &(unsigned){0});
    else
        snprintf(ucp.absence, sizeof ucp.absence, "%s", dlerror());
}

static ferry_status check(ucs_status_t status, const char *what)
{
    return status == UCS_OK ? FERRY_OK
                            : error_set(FERRY_ERR_SYSTEM, "UCX could not %s: %s", what,
                                        ucp.status_string(status));
}

static void after_request(void *request, ucs_status_t status, void *argument)
{
    struct packet *packet = argument;
    ucp.request_free(request);
    packet->complete(packet, status == UCS_OK);
}

static void after_fetch(void *request, ucs_status_t status, size_t bytes, void *packet)
{
    (void)bytes;
    after_request(request, status, packet);
}

static void after_return(void *request, ucs_status_t status, void *envelope)
{
    (void)status;
    ucp.request_free(request);
    free(envelope);
}

static void send_back(ucp_ep_h sender, const struct envelope *envelope)
{
    struct envelope *copy = malloc(sizeof *copy);
    if (!copy)
        return;
    *copy = *envelope;
    ucp_request_param_t wishes = {.op_attr_mask =
                                      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                  .cb.send = after_return,
                                  .user_data = copy};
    ucs_status_ptr_t request =
        ucp.am_send_nbx(sender, MESSAGE_RETURNED, copy, sizeof *copy, NULL, 0, &wishes);
    if (!UCS_PTR_IS_PTR(request))
        free(copy);
}

static ucs_status_t on_returned(void *own, const void *header, size_t header_bytes, void *data,
                                size_t bytes, const ucp_am_recv_param_t *facts)
{
    (void)data, (void)bytes, (void)facts;
    const struct worker *worker = own;
    struct envelope envelope;
    if (header_bytes == sizeof envelope)
        worker->receiver.on_returned(worker->receiver.owner,
                                     memcpy(&envelope, header, sizeof envelope));
    return UCS_OK;
}

static ucs_status_t on_message(void *own, const void *header, size_t header_bytes, void *data,
                               size_t bytes, const ucp_am_recv_param_t *facts)
{
    struct worker *worker = own;
    struct envelope envelope;
    if (header_bytes != sizeof envelope)
        return UCS_OK;
    memcpy(&envelope, header, sizeof envelope);
    struct packet *packet = worker->receiver.on_arriving(worker->receiver.owner, &envelope, bytes);
    const struct lander *lander = worker->receiver.lander;
    ucs_status_ptr_t request = NULL;
    if (!packet && facts->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP)
        send_back(facts->reply_ep, &envelope);
    if (!packet)
        return UCS_OK;
    if (facts->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        request = ucp.am_recv_data_nbx(worker->handle, data, packet->data, bytes,
                                       &(ucp_request_param_t){
                                           .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                           UCP_OP_ATTR_FIELD_USER_DATA |
                                                           UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                           .cb.recv_am = after_fetch,
                                           .user_data = packet,
                                       });
    else if (bytes && !(lander && lander->land && lander->land(lander->owner, packet, data)))
        memcpy(packet->data, data, bytes);
    if (!UCS_PTR_IS_PTR(request))
        packet->complete(packet, !request);
    return UCS_OK;
}

static bool is_at_least(unsigned minor)
{
    return ucp.major > 1 || ucp.minor >= minor;
}

static void set_default(ucp_config_t *config, const char *name, const char *value)
{
    char variable[64];
    snprintf(variable, sizeof variable, "UCX_%s", name);
    /* UCX warns on standard output of a TCP setting in the other release's form. */
    bool drops_prefix = !is_at_least(17) && strncmp(name, "TCP_", strlen("TCP_")) == 0;
    if (!getenv(variable))
        ucp.config_modify(config, drops_prefix ? name + strlen("TCP_") : name, value);
}

/* The user may have named some in a variable or in UCX's own files. */
static bool has_named_devices(const ucp_config_t *config)
{
    char *text = NULL;
    FILE *stream = open_memstream(&text, &(size_t){0});
    if (stream) {
        ucp.config_print(config, stream, "", UCS_CONFIG_PRINT_CONFIG);
        fclose(stream);
    }
    bool has_named = getenv("UCX_NET_DEVICES") || (text && !strstr(text, "_NET_DEVICES=all\n"));
    free(text);
    return has_named;
}

static ferry_status configure(ucp_config_t *config, const struct roster *roster, uint16_t port,
                              bool wants_gpu)
{
    struct text devices = {0};
    char digits[sizeof "65535"];
    for (size_t i = 0; i < sizeof defaults / sizeof *defaults; i++)
        set_default(config, defaults[i][0], defaults[i][1]);
    set_default(config, "TLS", wants_gpu ? "^sm,self,cuda_ipc,rocm" : "^sm,self,cuda,rocm");
    /* Over TCP a rendezvous saves no copy. */
    set_default(config, "RNDV_THRESH", "513k");
    snprintf(digits, sizeof digits, "%d", port);
    if (port)
        set_default(config, "TCP_PORT_RANGE", digits);
    if (roster->route.is_ipv6 && !roster->are_posed)
        set_default(config, "TCP_AF_PRIO", "inet6");
    if (has_named_devices(config))
        return FERRY_OK;
    TRY(devices_list(roster, &devices));
    set_default(config, "NET_DEVICES", devices.chars);
    /* A bridge that is on the list has been seen to work. */
    if (is_at_least(16))
        set_default(config, "TCP_BRIDGE_ENABLE", "y");
    return FERRY_OK;
}

static ferry_status open_context(struct worker *worker, const struct roster *roster, uint16_t port)
{
    ucp_config_t *config = NULL;
    ucp_params_t wishes = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    TRY(check(ucp.config_read(NULL, NULL, &config), "read its settings"));
    ferry_status status = configure(config, roster, port, worker->wants_gpu);
    if (status == FERRY_OK)
        status = check(ucp.init_version(ucp.major, ucp.minor, &wishes, config, &worker->context),
                       "start");
    ucp.config_release(config);
    return status;
}

static ferry_status set_handler(struct worker *worker, enum message_id id,
                                ucp_am_recv_callback_t handle)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = handle,
        .arg = worker};
    return check(ucp.worker_set_am_recv_handler(worker->handle, &handler), "receive messages");
}

static ferry_status make_address(struct worker *worker)
{
    ucp_worker_attr_t facts = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                             UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                               .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
    TRY(check(ucp.worker_query(worker->handle, &facts), "tell its address"));
    worker->address_bytes = sizeof *worker->address + facts.address_length;
    if ((worker->address = malloc(worker->address_bytes)))
        memcpy(worker->address + 1, facts.address, facts.address_length);
    ucp.worker_release_address(worker->handle, facts.address);
    return worker->address ? secret_create(worker->address) : error_system("allocate memory");
}

struct opening {
    struct worker *worker;
    const struct roster *roster;
};

static ferry_status open_on_port(void *argument, uint16_t port)
{
    const struct opening *opening = argument;
    struct worker *worker = opening->worker;
    ucp_worker_params_t wishes = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    TRY(open_context(worker, opening->roster, port));
    TRY(check(ucp.worker_create(worker->context, &wishes, &worker->handle), "open the network"));
    TRY(set_handler(worker, MESSAGE_PACKET, on_message));
    TRY(set_handler(worker, MESSAGE_RETURNED, on_returned));
    TRY(check(ucp.worker_get_efd(worker->handle, &worker->events), "wait for events"));
    return make_address(worker);
}

ferry_status worker_open(struct receiver receiver, const struct roster *roster,
                         struct worker **opened)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (ucp.absence[0])
        return error_set(FERRY_ERR_UNSUPPORTED,
                         "the job spans machines, which needs UCX 1.12 or newer: %s. Install "
                         "libucx0 (ucx on Red Hat).",
                         ucp.absence);
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return error_system("allocate memory");
    worker->receiver = receiver;
    worker->wants_gpu =
        receiver.has_gpu &&
        (settings()->gpu_direct == SETTING_GPU_DIRECT_ON ||
         (settings()->gpu_direct == SETTING_GPU_DIRECT_AUTO && devices_reach_gpus()));
    ferry_status status = ports_take(open_on_port, &(struct opening){worker, roster});
    if (status == FERRY_OK)
        *opened = worker;
    else
        worker_close(worker);
    return status;
}

/* Before 1.14, UCX aborts if a worker ends while its answer to a new caller is still queued. */
static void finish_answers(struct worker *worker)
{
    int64_t deadline = clock_now() + SECOND;
    for (ucs_status_ptr_t flush; clock_now() < deadline; ucp.request_free(flush)) {
        flush = ucp.worker_flush_nbx(worker->handle, &(ucp_request_param_t){0});
        if (!UCS_PTR_IS_PTR(flush))
            return;
        while (ucp.request_check_status(flush) == UCS_INPROGRESS && clock_now() < deadline)
            if (!ucp.worker_progress(worker->handle))
                clock_sleep(50 * MICROSECOND);
    }
}

void worker_close(struct worker *worker)
{
    if (worker->handle) {
        while (ucp.worker_progress(worker->handle))
            continue;
        if (!is_at_least(14))
            finish_answers(worker);
        ucp.worker_destroy(worker->handle);
    }
    if (worker->on_gpu.handle)
        ucp.mem_unmap(worker->context, worker->on_gpu.handle);
    if (worker->context)
        ucp.cleanup(worker->context);
    free(worker->address);
    free(worker);
}

static bool needs(const struct link_map *object, const char *symbol)
{
    void *handle = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
    bool is_found = handle && dlsym(handle, symbol);
    if (handle)
        dlclose(handle);
    return is_found;
}

/* The loader goes through the libraries in their order, but ends each only after all that need it.
 * So the last one that needs either decides. */
bool worker_outlasts_ferry(void)
{
    Dl_info place;
    struct link_map *own = NULL;
    if (!dladdr1(&ucp, &place, (void **)&own, RTLD_DL_LINKMAP))
        return false;
    const struct link_map *object = own;
    while (object->l_next)
        object = object->l_next;
    for (; object != own && !needs(object, "ferry_version"); object = object->l_prev)
        if (needs(object, "ucs_status_string"))
            return true;
    return false;
}

const void *worker_address(const struct worker *worker, size_t *bytes)
{
    *bytes = worker->address_bytes;
    return worker->address;
}

bool worker_takes_gpu_memory(const struct worker *worker)
{
    ucp_context_attr_t facts = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return worker->wants_gpu && ucp.context_query(worker->context, &facts) == UCS_OK &&
           facts.memory_types >> UCS_MEMORY_TYPE_CUDA & 1;
}

bool worker_register(struct worker *worker, void *address, size_t bytes)
{
    ucp_mem_map_params_t wishes = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                   .address = address,
                                   .length = bytes,
                                   .memory_type = UCS_MEMORY_TYPE_CUDA};
    ucp_mem_h handle = NULL;
    if (ucp.mem_map(worker->context, &wishes, &handle) != UCS_OK)
        return false;
    worker->on_gpu.handle = handle;
    worker->on_gpu.start = (uintptr_t)address;
    worker->on_gpu.bytes = bytes;
    return true;
}

/* Only newer releases have a query for an end's transports. */
bool worker_is_rdma(struct worker_end *end)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream) {
        ucp.ep_print_info((ucp_ep_h)end, stream);
        fclose(stream);
    }
    bool is_rdma = text && (strstr(text, ":rc_") || strstr(text, ":dc_"));
    free(text);
    return is_rdma;
}

static void on_failure(void *argument, ucp_ep_h end, ucs_status_t status)
{
    (void)end, (void)status;
    const struct error_handler *on_error = argument;
    on_error->handle(on_error->peer);
}

struct worker_end *worker_connect(struct worker *worker, const void *address,
                                  struct error_handler *on_error)
{
    ucp_ep_h end = NULL;
    ucp_ep_params_t wishes = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const void *)((const char *)address + sizeof(struct secret)),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_failure, on_error}};
    return check(ucp.ep_create(worker->handle, &wishes, &end), "connect") == FERRY_OK
               ? (struct worker_end *)end
               : NULL;
}

void worker_disconnect(struct worker_end *end)
{
    ucs_status_ptr_t request = ucp.ep_close_nbx(
        (ucp_ep_h)end, &(ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                              .flags = UCP_EP_CLOSE_FLAG_FORCE});
    if (UCS_PTR_IS_PTR(request))
        ucp.request_free(request);
}

void worker_send(const struct worker *worker, struct worker_end *end, struct packet *packet,
                 const void *data, size_t bytes)
{
    ucp_request_param_t wishes = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                  UCP_OP_ATTR_FIELD_USER_DATA |
                                                  UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                  .cb.send = after_request,
                                  .user_data = packet};
    if (packet->envelope.tag.kind == PACKET_HEARTBEAT) {
        wishes.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        wishes.flags = UCP_AM_SEND_FLAG_REPLY;
    }
    /* In a rendezvous the receiver's adapter reads it, so this side makes no copy. */
    if ((uintptr_t)data - worker->on_gpu.start < worker->on_gpu.bytes) {
        wishes.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        wishes.flags = UCP_AM_SEND_FLAG_RNDV;
        wishes.memory_type = UCS_MEMORY_TYPE_CUDA;
#if UCP_API_VERSION >= UCP_VERSION(1, 13)
        wishes.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        wishes.memh = worker->on_gpu.handle;
#endif
    }
    ucs_status_ptr_t request = ucp.am_send_nbx((ucp_ep_h)end, MESSAGE_PACKET, &packet->envelope,
                                               sizeof packet->envelope, data, bytes, &wishes);
    if (!UCS_PTR_IS_PTR(request))
        packet->complete(packet, !request);
}

bool worker_progress(struct worker *worker)
{
    return ucp.worker_progress(worker->handle) != 0;
}

int worker_arm(struct worker *worker)
{
    return ucp.worker_arm(worker->handle) == UCS_OK ? worker->events : -1;
}

void worker_wake(struct worker *worker)
{
    ucp.worker_signal(worker->handle);
}
#else
ferry_status worker_open(struct receiver receiver, const struct roster *roster,
                         struct worker **opened)
{
    (void)receiver, (void)roster, (void)opened;
    return error_set(FERRY_ERR_UNSUPPORTED,
                     "the job spans machines, which needs UCX, and Ferry was built without it. "
                     "Install libucx-dev (ucx-devel on Red Hat), and build Ferry again.");
}

/* Since no worker opens, these are never called. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define NEVER(result, name, ...)                                                                   \
    result name(__VA_ARGS__)                                                                       \
    {                                                                                              \
        __builtin_trap();                                                                          \
    }
NEVER(void, worker_close, struct worker *worker)
NEVER(bool, worker_outlasts_ferry, void)
NEVER(const void *, worker_address, const struct worker *worker, size_t *bytes)
NEVER(struct worker_end *, worker_connect, struct worker *worker, const void *address,
      struct error_handler *on_error)
NEVER(void, worker_disconnect, struct worker_end *end)
NEVER(bool, worker_takes_gpu_memory, const struct worker *worker)
NEVER(bool, worker_register, struct worker *worker, void *address, size_t bytes)
NEVER(bool, worker_is_rdma, struct worker_end *end)
NEVER(void, worker_send, const struct worker *worker, struct worker_end *end, struct packet *packet,
      const void *data, size_t bytes)
NEVER(bool, worker_progress, struct worker *worker)
NEVER(int, worker_arm, struct worker *worker)
NEVER(void, worker_wake, struct worker *worker)
#endif
