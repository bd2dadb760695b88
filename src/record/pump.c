/* The thread that empties the rings. It never calls CUDA, since kernels wait for it. */
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/flag.h"
#include "base/thread.h"
#include "record/record.h"

#define KEEN_FOR (5 * MILLISECOND)

enum {
    RECORDS_A_PASS = RING_RECORDS / 16,
    LOOK_AHEAD = 1024
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tap *_Atomic taps;
static _Atomic int drainers;

static const struct ring_cell *cell_at(const struct tap *tap, uint64_t position, int index)
{
    const struct ring_cell *cell = tap->cells + position % RING_RECORDS * RING_CELLS + index;
    return __atomic_load_n(&cell->lap, __ATOMIC_ACQUIRE) == (uint32_t)(position / RING_RECORDS + 1)
               ? cell
               : NULL;
}

static bool read_record(const struct tap *tap, uint64_t position, struct ring_record *record)
{
    for (int i = 0; i < RING_ACCESS_CELLS || (i < RING_NOTE_CELLS && record->kind < RING_LOAD);
         i++) {
        const struct ring_cell *cell = cell_at(tap, position, i);
        if (!cell)
            return false;
        memcpy((char *)record + i * sizeof cell->words, cell->words, sizeof cell->words);
    }
    return true;
}

/* A kernel that sees its note read takes it to have been posted. */
static int empty(struct tap *tap)
{
    struct ring_record record;
    bool is_awaited = false;
    int count = 0;
    for (; tap->context && count < RECORDS_A_PASS &&
           read_record(tap, *tap->has_read + count, &record);
         count++) {
        kernels_take(tap, &record);
        is_awaited |= record.kind < FERRY_NOTE_GET || record.kind == RING_MARK;
    }
    if (is_awaited)
        kernels_post();
    if (count)
        flag_store(tap->has_read, *tap->has_read + count);
    return count;
}

static void *run(void *unused)
{
    for (int64_t latest = 0;;) {
        int count = 0;
        pthread_mutex_lock(&lock);
        for (struct tap *tap = taps; tap; tap = tap->next)
            count += empty(tap);
        pthread_mutex_unlock(&lock);
        if (count)
            latest = clock_now();
        if (drainers || clock_now() - latest > KEEN_FOR)
            clock_sleep(20 * MICROSECOND);
    }
    return unused;
}

void pump_add(struct tap *tap)
{
    pthread_mutex_lock(&lock);
    tap->next = taps;
    tap->number = tap->next ? tap->next->number + 1 : 0;
    if (tap->next || thread_start("ferry-check", run, NULL, &(pthread_t){0}) == FERRY_OK)
        taps = tap;
    pthread_mutex_unlock(&lock);
}

struct tap *pump_find(const void *context)
{
    struct tap *tap = taps;
    while (tap && tap->context != context)
        tap = tap->next;
    return tap;
}

/* A running kernel may have taken a place ahead of an ended one's records, and not yet filled it.
 */
static bool has_more(const struct tap *tap)
{
    for (int ahead = 0; tap->context && ahead < LOOK_AHEAD; ahead++)
        if (cell_at(tap, *tap->has_read + ahead, 0))
            return true;
    return false;
}

void pump_drain(void)
{
    drainers++;
    pthread_mutex_lock(&lock);
    for (struct tap *tap = taps; tap; tap = tap->next)
        for (int count = 0; count < RING_RECORDS && has_more(tap);)
            count += empty(tap);
    kernels_post();
    pthread_mutex_unlock(&lock);
    drainers--;
}

void pump_close(struct tap *tap)
{
    if (!tap || !record_folder)
        return;
    pump_drain();
    pthread_mutex_lock(&lock);
    tap->context = NULL;
    pthread_mutex_unlock(&lock);
}
