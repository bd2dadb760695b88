#include "plan.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/sizes.h"

void plan_write(const struct plan *plan, char text[PLAN_TEXT_BYTES])
{
    text += sprintf(text, "%d,%" PRIu64 ",%d", plan->count, plan->memory, plan->has_peer_access);
    for (const struct real_gpu *real = plan->real; real < plan->real + plan->real_count; real++)
        text += sprintf(text, ",%s=%" PRIu64, real->name, real->memory);
}

static bool read_number(const char **text, char before, uint64_t *number)
{
    if ((before && *(*text)++ != before) || !isdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, (char **)text, 10);
    return true;
}

bool plan_read(const char *text, struct plan *plan)
{
    uint64_t count = 0, has_peer_access = 0;
    *plan = (struct plan){0};
    if (!read_number(&text, 0, &count) || !read_number(&text, ',', &plan->memory) ||
        !read_number(&text, ',', &has_peer_access) || count > PLAN_MOST_GPUS)
        return false;
    plan->count = (int)count;
    plan->has_peer_access = has_peer_access;
    while (*text == ',' && plan->real_count < plan->count) {
        struct real_gpu *real = &plan->real[plan->real_count++];
        if (strcspn(++text, "=") != PLAN_NAME_BYTES - 1)
            return false;
        memcpy(real->name, text, PLAN_NAME_BYTES - 1);
        text += PLAN_NAME_BYTES - 1;
        if (!read_number(&text, '=', &real->memory))
            return false;
    }
    return !*text && plan->real_count;
}

int plan_sharers(const struct plan *plan, int gpu)
{
    return (plan->count - 1 - plan_real(plan, gpu)) / plan->real_count + 1;
}

uint64_t plan_memory(const struct plan *plan, int gpu)
{
    uint64_t share = plan->real[plan_real(plan, gpu)].memory / (uint64_t)plan_sharers(plan, gpu);
    return plan->memory ? plan->memory : share - share % (2 * MIB);
}

cu_uuid plan_uuid(const struct plan *plan, int gpu)
{
    cu_uuid uuid;
    const char *digits = plan->real[plan_real(plan, gpu)].name + strlen("GPU");
    for (size_t i = 0; i < sizeof uuid.bytes; i++, digits += 2) {
        digits += i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        uuid.bytes[i] = (unsigned char)strtoul((char[]){digits[0], digits[1], 0}, NULL, 16);
    }
    /* Near the start, since names are often cut short. None is that of the real GPU. */
    uuid.bytes[1] = (unsigned char)gpu;
    uuid.bytes[2] ^= 0xff;
    return uuid;
}

void plan_spell(const char *kind, cu_uuid uuid, char name[PLAN_NAME_BYTES])
{
    name += sprintf(name, "%.3s", kind);
    for (size_t i = 0; i < sizeof uuid.bytes; i++)
        name += sprintf(name, "%s%02x", i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
                        uuid.bytes[i]);
}

void plan_name(const struct plan *plan, int gpu, char name[PLAN_NAME_BYTES])
{
    plan_spell("GPU", plan_uuid(plan, gpu), name);
}

int plan_find_name(const struct plan *plan, const char *name, size_t length)
{
    int found = -1;
    for (int gpu = 0; gpu < plan->count && length > strlen("GPU-"); gpu++) {
        char own[PLAN_NAME_BYTES];
        plan_name(plan, gpu, own);
        if (strncasecmp(own, name, length) != 0)
            continue;
        if (found >= 0)
            return -1;
        found = gpu;
    }
    return found;
}

int plan_find_bus(const struct plan *plan, const char *bus_id)
{
    char *rest = NULL;
    if (!bus_id || strtoul(bus_id, &rest, 16) != PLAN_PCI_DOMAIN || *rest != ':')
        return -1;
    unsigned long bus = strtoul(rest + 1, &rest, 16);
    bool is_slot_0 = *rest == ':' && rest[1] && strspn(rest + 1, "0.") == strlen(rest + 1);
    return is_slot_0 && bus < (unsigned long)plan->count ? (int)bus : -1;
}

static int find_entry(const struct plan *plan, const char *entry)
{
    entry += strspn(entry, " \t");
    char *end = NULL;
    long number = strtol(entry, &end, 10);
    if (end == entry)
        return plan_find_name(plan, entry, strcspn(entry, ", \t\r"));
    return number >= 0 && number < plan->count ? (int)number : -1;
}

/* As in CUDA, the list ends before a bad entry, and a repeated one leaves nothing. */
int plan_select(const struct plan *plan, const char *selection, int gpus[PLAN_MOST_GPUS])
{
    int count = 0;
    for (; !selection && count < plan->count; count++)
        gpus[count] = count;
    for (uint64_t seen = 0; selection;) {
        int gpu = find_entry(plan, selection);
        if (gpu < 0)
            break;
        if (seen >> gpu & 1)
            return 0;
        seen |= (uint64_t)1 << gpu;
        gpus[count++] = gpu;
        selection = strchr(selection, ',');
        selection += selection != NULL;
    }
    return count;
}
