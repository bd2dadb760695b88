/* The machine's UCX, posing as one whose adapters read GPU memory of the simulated driver.
 * MOCK_TRANSPORT is what it says that its connections use. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#include "sim/sim.h"

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(ucp_##name) *)find_real("ucp_" #name))

struct range {
    const char *start;
    size_t bytes;
};

static bool has_cuda;

static void *find_real(const char *symbol)
{
    return dlsym(dlopen(REAL_UCP, RTLD_NOW), symbol);
}

#define PASS_ON(name)                                                                              \
    EXPORTED long mock_##name(long a, long b, long c, long d, long e,                              \
                              long f) __asm__("ucp_" #name);                                       \
    long mock_##name(long a, long b, long c, long d, long e, long f)                               \
    {                                                                                              \
        static long (*_Atomic real)(long, long, long, long, long, long);                           \
        if (!real)                                                                                 \
            real = find_real("ucp_" #name);                                                        \
        return real(a, b, c, d, e, f);                                                             \
    }

/* clang-format off */
PASS_ON(get_version) PASS_ON(config_read) PASS_ON(config_release) PASS_ON(config_print)
PASS_ON(init_version) PASS_ON(cleanup) PASS_ON(worker_create) PASS_ON(worker_destroy)
PASS_ON(worker_query) PASS_ON(worker_release_address) PASS_ON(worker_set_am_recv_handler)
PASS_ON(worker_progress) PASS_ON(worker_get_efd) PASS_ON(worker_arm) PASS_ON(worker_signal)
PASS_ON(worker_flush_nbx) PASS_ON(ep_create) PASS_ON(ep_close_nbx) PASS_ON(am_recv_data_nbx)
PASS_ON(request_free) PASS_ON(request_check_status)

EXPORTED ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value)
/* clang-format on */
{
    if (strcmp(name, "TLS") == 0)
        has_cuda = !strstr(value, "cuda,");
    return REAL(config_modify)(config, name, value);
}

EXPORTED ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    ucs_status_t status = REAL(context_query)(context_p, attr);
    attr->memory_types |= (uint64_t)has_cuda << UCS_MEMORY_TYPE_CUDA;
    return status;
}

EXPORTED ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                                  ucp_mem_h *memh_p)
{
    (void)context;
    struct range *range = malloc(sizeof *range);
    if (!range || !has_cuda || !sim_behind(params->address))
        abort();
    *range = (struct range){params->address, params->length};
    *memh_p = (ucp_mem_h)range;
    return UCS_OK;
}

/* The memory must outlast its registration. */
EXPORTED ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh)
{
    (void)context;
    if (!sim_behind(((struct range *)memh)->start))
        abort();
    free(memh);
    return UCS_OK;
}

EXPORTED void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    (void)ep;
    fprintf(stream, "#  lane[0]:  0:%s/device.0 md[0] -> md[0]\n", getenv("MOCK_TRANSPORT"));
}

EXPORTED ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header,
                                          size_t header_length, const void *buffer, size_t count,
                                          const ucp_request_param_t *param)
{
    ucp_request_param_t plain = *param;
    if (param->memory_type == UCS_MEMORY_TYPE_CUDA) {
#if UCP_API_VERSION >= UCP_VERSION(1, 13)
        const struct range *range = (const struct range *)param->memh;
        if ((size_t)((const char *)buffer - range->start) > range->bytes - count)
            abort();
        plain.op_attr_mask &= ~UCP_OP_ATTR_FIELD_MEMH;
#endif
        plain.memory_type = UCS_MEMORY_TYPE_HOST;
        buffer = sim_behind(buffer);
    }
    return REAL(am_send_nbx)(ep, id, header, header_length, buffer, count, &plain);
}
