#include "net/devices.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "bootstrap/name_filter.h"

#define ADAPTERS "/sys/class/infiniband/"
#define PADDING " \t\r\n\"'"

enum {
    MOST_DEVICES = 64 /* that UCX takes */
};

static ferry_status read_switch(const char *variable, bool *is_on)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    const char *given = getenv(variable), *value = given ? given : "";
    const char *word = value + strspn(value, PADDING);
    size_t length = strcspn(word, PADDING);
    *is_on = false;
    if (!length)
        return FERRY_OK;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strlen(words[i]) == length && strncasecmp(word, words[i], length) == 0) {
            *is_on = i % 2;
            return FERRY_OK;
        }
    return error_set(FERRY_ERR_SETTING, "%s=\"%.80s\" is not valid. It takes 0 or 1.", variable,
                     value);
}

static void add_adapters(struct text *list, int room)
{
    const char *filter = getenv("NCCL_IB_HCA");
    size_t before = list->length;
    glob_t ports;
    if (glob(ADAPTERS "*/ports/*", 0, NULL, &ports) != 0)
        return;
    for (size_t i = 0; i < ports.gl_pathc && room; i++) {
        char *name = ports.gl_pathv[i] + strlen(ADAPTERS);
        long port = strtol(strrchr(name, '/') + 1, NULL, 10);
        name[strcspn(name, "/")] = '\0';
        if (name_filter_allows(filter, name, port)) {
            text_add(list, "%s%s:%ld", list->length ? "," : "", name, port);
            room--;
        }
    }
    globfree(&ports);
    if (list->length == before)
        log_line(SETTING_LOG_NOTICE,
                 "NCCL_IB_HCA=\"%.80s\" allows none of the adapters in " ADAPTERS
                 ", so data goes by TCP",
                 filter);
}

/* Gives whether any is allowed. */
static bool describe_interfaces(struct text *text)
{
    struct interfaces own;
    bool has_allowed = false;
    interfaces_list(&own);
    for (int i = 0; i < own.count; i++) {
        text_add(text, "%s%s (", i ? ", " : "", own.each[i].name);
        address_add_text(text, own.each[i].address);
        text_add(text, ")");
        has_allowed |= own.each[i].is_allowed;
    }
    if (!own.count)
        text_add(text, "loopback alone");
    return has_allowed;
}

static ferry_status report_no_route(void)
{
    const char *filter = getenv(INTERFACE_VARIABLE);
    struct text own = {0};
    if (!describe_interfaces(&own) && filter)
        return error_set(FERRY_ERR_SETTING,
                         INTERFACE_VARIABLE "=\"%.80s\" allows none of this machine's interfaces, "
                                            "which are %s.",
                         filter, own.chars);
    return error_set(
        FERRY_ERR_SETTING,
        "none of this machine's interfaces, which are %s, reaches one of the machine at "
        "which the ranks meet, as far as " INTERFACE_VARIABLE " allows them on both.",
        own.chars);
}

bool devices_reach_gpus(void)
{
    return access("/sys/module/nvidia_peermem", F_OK) == 0 ||
           access("/sys/kernel/mm/memory_peers/nv_mem", F_OK) == 0;
}

ferry_status devices_list(const struct roster *roster, struct text *list)
{
    const struct route *route = &roster->route;
    bool shuns_adapters = false;
    if (roster->are_posed) {
        text_add(list, "lo");
        return FERRY_OK;
    }
    TRY(read_switch("NCCL_IB_DISABLE", &shuns_adapters));
    for (int i = 0; i < route->count; i++)
        text_add(list, "%s%s", i ? "," : "", route->interfaces[i]);
    if (!shuns_adapters)
        add_adapters(list, MOST_DEVICES - route->count);
    if (!list->length)
        return report_no_route();
    log_line(SETTING_LOG_INFO, "data between machines may take %s", list->chars);
    return FERRY_OK;
}
