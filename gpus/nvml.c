#include "nvml.h"

#include <stdio.h>
#include <string.h>

#include "board.h"
#include "ledger.h"
#include "real.h"

/* Large and zeroed, so that NVML sees a bad handle where a function is not interposed. */
static struct handle {
    char unused[4096];
} handles[PLAN_MOST_GPUS];

static int gpu_in(const struct call *call, int at)
{
    word gpu = (call->words[at] - (word)handles) / sizeof *handles;
    return gpu < (word)devices_plan()->count ? (int)gpu : -1;
}

static int find_real(int gpu, word *handle)
{
    int (*find)(const char *, word *) = NULL;
    *(void **)&find = real_find(NVML, "nvmlDeviceGetHandleByUUID");
    const struct plan *plan = devices_plan();
    return find(plan->real[plan_real(plan, gpu)].name, handle);
}

/* Puts the real handle in place of the virtual one, whose number it gives. */
static int translate(struct call *call, int at, int *gpu)
{
    *gpu = gpu_in(call, at);
    return *gpu < 0 ? NVML_INVALID_ARGUMENT : find_real(*gpu, &call->words[at]);
}

static int ask_real(struct call *call, int *gpu)
{
    int result = translate(call, 0, gpu);
    return result == NVML_OK ? forward(call) : result;
}

int nvml_count(struct call *call)
{
    int result = forward(call);
    if (result == NVML_OK)
        *(unsigned *)pointer_in(call, 0) = (unsigned)devices_plan()->count;
    return result;
}

int nvml_find(struct call *call)
{
    const struct plan *plan = devices_plan();
    const char *text = pointer_in(call, 0);
    struct handle **handle = pointer_in(call, 1);
    int gpu = int_in(call, 0);
    if (!handle || (call->detail == NVML_BY_INDEX ? gpu < 0 || gpu >= plan->count : !text))
        return NVML_INVALID_ARGUMENT;
    if (call->detail == NVML_BY_NAME)
        gpu = plan_find_name(plan, text, PLAN_NAME_BYTES);
    else if (call->detail == NVML_BY_BUS)
        gpu = plan_find_bus(plan, text);
    int result = gpu < 0 ? NVML_NOT_FOUND : find_real(gpu, &(word){0});
    if (result == NVML_OK)
        *handle = &handles[gpu];
    return result;
}

/* A handle that is not virtual may be that of a MIG instance, or come from an event. */
int nvml_on_device(struct call *call)
{
    int gpu = gpu_in(call, 0);
    return gpu < 0 ? forward(call) : ask_real(call, &gpu);
}

int nvml_index(struct call *call)
{
    int gpu = 0;
    int result = ask_real(call, &gpu);
    if (result == NVML_OK)
        *(unsigned *)pointer_in(call, 1) = (unsigned)gpu;
    return result;
}

int nvml_uuid(struct call *call)
{
    int gpu = 0;
    int result = ask_real(call, &gpu);
    if (result == NVML_OK && (unsigned)call->words[2] < PLAN_NAME_BYTES)
        return NVML_INSUFFICIENT_SIZE;
    if (result == NVML_OK)
        plan_name(devices_plan(), gpu, pointer_in(call, 1));
    return result;
}

static void spell_bus(char *id, size_t bytes, int domain_digits, int gpu)
{
    snprintf(id, bytes, "%0*X:%02X:00.0", domain_digits, PLAN_PCI_DOMAIN, (unsigned char)gpu);
}

int nvml_pci_info(struct call *call)
{
    nvml_pci *pci = pointer_in(call, 1);
    int gpu = 0;
    int result = ask_real(call, &gpu);
    if (result != NVML_OK)
        return result;
    pci->domain = PLAN_PCI_DOMAIN;
    pci->bus = (unsigned)gpu;
    pci->slot = 0;
    spell_bus(pci->short_id, sizeof pci->short_id, 4, gpu);
    if (call->detail >= 3)
        spell_bus(pci->id, sizeof pci->id, 8, gpu);
    return NVML_OK;
}

int nvml_pci_info_extended(struct call *call)
{
    nvml_pci_extended *pci = pointer_in(call, 1);
    int gpu = 0;
    int result = ask_real(call, &gpu);
    if (result != NVML_OK)
        return result;
    pci->domain = PLAN_PCI_DOMAIN;
    pci->bus = (unsigned)gpu;
    pci->slot = 0;
    spell_bus(pci->id, sizeof pci->id, 8, gpu);
    return NVML_OK;
}

/* Version 1 is the total, free and used bytes. Version 2 has its number before the total, and the
 * reserved bytes after it. */
int nvml_memory(struct call *call)
{
    unsigned long long *total = pointer_in(call, 1);
    int gpu = 0;
    int result = ask_real(call, &gpu);
    if (result != NVML_OK)
        return result;
    total += call->detail - 1;
    unsigned long long *free_bytes = total + call->detail;
    total[0] = plan_memory(devices_plan(), gpu);
    if (call->detail == 2)
        total[1] = 0;
    free_bytes[0] = ledger_free_bytes(gpu, free_bytes[0]);
    free_bytes[1] = total[0] - free_bytes[0];
    return NVML_OK;
}

/* The rows of version 1 end before the instances. All ones mean that a value is not known. */
int nvml_processes(struct call *call)
{
    unsigned *count = pointer_in(call, 1), found = 0;
    char *rows = pointer_in(call, 2);
    size_t bytes = call->detail == 1 ? offsetof(nvml_process, instances) : sizeof(nvml_process);
    int gpu = 0;
    int result = count ? translate(call, 0, &gpu) : NVML_INVALID_ARGUMENT;
    if (result != NVML_OK)
        return result;
    for (int pid = 0; (pid = board_next_user(gpu, pid)); found++)
        if (rows && found < *count)
            memcpy(rows + found * bytes, &(nvml_process){(unsigned)pid, ~0ULL, {~0U, ~0U}}, bytes);
    result = found > (rows ? *count : 0) ? NVML_INSUFFICIENT_SIZE : NVML_OK;
    *count = found;
    return result;
}

/* For a question about two devices, whose answer goes to the place `at`. */
static int ask_about_pair(struct call *call, int at, bool layer_decides, int answer)
{
    int gpu = 0, peer = 0;
    int result = translate(call, 0, &gpu);
    if (result == NVML_OK)
        result = translate(call, 1, &peer);
    if (result != NVML_OK)
        return result;
    if (gpu == peer || !pointer_in(call, at) ||
        (call->words[0] != call->words[1] && !layer_decides))
        return forward(call);
    *(int *)pointer_in(call, at) = answer;
    return NVML_OK;
}

int nvml_peer_status(struct call *call)
{
    bool is_refused = !devices_plan()->has_peer_access || int_in(call, 2) == NVML_PEER_NVLINK;
    return ask_about_pair(call, 3, is_refused, is_refused ? NVML_PEER_NOT_SUPPORTED : NVML_PEER_OK);
}

int nvml_ancestor(struct call *call)
{
    return ask_about_pair(call, 2, false, NVML_HOST_BRIDGE);
}

int nvml_same_board(struct call *call)
{
    return ask_about_pair(call, 2, false, 0);
}

int nvml_no_nvlink(struct call *call)
{
    return gpu_in(call, 0) < 0 ? forward(call) : NVML_NOT_SUPPORTED;
}
