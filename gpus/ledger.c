#include "ledger.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/sizes.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *trees[BOOKS];
static struct record *in_contexts;
static _Atomic size_t used[PLAN_MOST_GPUS];

void ledger_lock(void)
{
    pthread_mutex_lock(&lock);
}

void ledger_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static int compare(const void *left, const void *right)
{
    const struct record *a = left, *b = right;
    return (a->start > b->start + (b->bytes - 1)) - (b->start > a->start + (a->bytes - 1));
}

static struct record *find_overlap(enum book book, const struct record *model)
{
    struct record **node = tfind(model, &trees[book], compare);
    return node ? *node : NULL;
}

struct record *ledger_find(enum book book, uint64_t key)
{
    return find_overlap(book, &(struct record){.start = key, .bytes = 1});
}

static void discard(struct record *record)
{
    if (record->handles || record->mappings)
        return;
    ledger_refund(record->device, record->charge);
    if (record->allocation) {
        record->allocation->mappings--;
        discard(record->allocation);
    }
    free(record);
}

void ledger_remove(enum book book, struct record *record)
{
    tdelete(record, &trees[book], compare);
    if (record->link)
        *record->link = record->next;
    if (record->next)
        record->next->link = record->link;
    record->handles = 0;
    discard(record);
}

/* NVIDIA's libraries free memory unseen, so an address can come back while it is listed. */
static bool list(enum book book, struct record *record)
{
    for (struct record *stale; (stale = find_overlap(book, record));)
        ledger_remove(book, stale);
    return tsearch(record, &trees[book], compare);
}

struct record *ledger_add(enum book book, struct record model)
{
    model.bytes += !model.bytes;
    model.next = NULL;
    model.link = NULL;
    struct record *record = malloc(sizeof *record);
    if (record)
        *record = model;
    if (!record || !list(book, record)) {
        ledger_refund(model.device, model.charge);
        free(record);
        return NULL;
    }
    if (record->allocation)
        record->allocation->mappings++;
    if (record->context) {
        record->next = in_contexts;
        if (in_contexts)
            in_contexts->link = &record->next;
        *(record->link = &in_contexts) = record;
    }
    return record;
}

void ledger_relist(struct record *allocation, uint64_t handle)
{
    allocation->start = handle;
    allocation->handles = list(ALLOCATIONS, allocation);
}

bool ledger_note(enum book book, struct record model)
{
    ledger_lock();
    bool is_noted = ledger_add(book, model);
    ledger_unlock();
    return is_noted;
}

bool ledger_copy(enum book book, uint64_t key, struct record *copy)
{
    ledger_lock();
    const struct record *record = ledger_find(book, key);
    if (record)
        *copy = *record;
    ledger_unlock();
    return record;
}

const struct device *ledger_device(enum book book, uint64_t key)
{
    struct record record;
    return ledger_copy(book, key, &record) ? record.device : NULL;
}

void ledger_forget(enum book book, uint64_t key)
{
    ledger_lock();
    struct record *record = ledger_find(book, key);
    if (record)
        ledger_remove(book, record);
    ledger_unlock();
}

void ledger_forget_context(cu_context context)
{
    ledger_lock();
    for (struct record *record = in_contexts, *next; record; record = next) {
        next = record->next;
        if (record->context == context)
            ledger_remove(RANGES, record);
    }
    ledger_unlock();
}

bool ledger_charge(const struct device *device, size_t bytes)
{
    size_t limit = devices_plan()->memory ? devices_plan()->memory : SIZE_MAX;
    size_t before = used[device->gpu];
    do
        if (before > limit || bytes > limit - before)
            return false;
    while (!atomic_compare_exchange_weak(&used[device->gpu], &before, before + bytes));
    return true;
}

void ledger_refund(const struct device *device, size_t bytes)
{
    if (bytes)
        used[device->gpu] -= bytes;
}

size_t ledger_free_bytes(int gpu, size_t real_free)
{
    size_t total = plan_memory(devices_plan(), gpu);
    return size_min(total - size_min(used[gpu], total), real_free);
}
