#include "block.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "address.h"
#include "fiber.h"
#include "flag.h"
#include "jitter.h"
#include "switches.h"
#include "window.h"

enum {
    WARP = 32,
    /* Not a power of two, or the tops of all stacks would compete for one set of the cache. */
    STACK_BYTES = (128 << 10) + 448,
    /* A thread that makes this many accesses pauses, in case it spins without doing so. */
    ACCESSES_A_TURN = 4096,
    ACCESSES_A_POLL = 16,
    TURNS_AWAKE = 8,
    BLIND_NAP = 20000,
    STRAGGLER_ONE_IN = 8
};

struct thread {
    struct sim_position place;
    struct thread *next;           /* in whichever list it waits */
    const struct meeting *meeting; /* its latest, or NULL */
    unsigned index;
    int accesses_left;
    bool is_early;
    const void *key; /* while it is in sim_gather */
    uint32_t lanes;  /* which that gives */
    size_t round_trips;
    struct fiber fiber;
};

struct meeting {
    struct thread *waiting;
    unsigned arrived, round;
    uint64_t gathered, result;
    size_t round_trips;
};

struct warp {
    struct meeting meeting, of_lanes[WARP]; /* by the lowest */
    /* Two sets take turns, since a lane may offer its next value before another has read. */
    struct sim_vector offered[2][WARP];
};

struct watch {
    const void *word; /* or NULL */
    uint32_t seen;
};

/* Kept for later blocks, with its fibers. */
struct block {
    struct handle handle;
    struct block_launch *launch;
    struct sim_position place;
    unsigned size, started, ended, runs, turns;
    struct thread *current, *ready, *gathering, *paused, *unused;
    struct thread caller; /* of block_run */
    struct watch watch, last_watch;
    uint64_t idle_since;
    size_t round_trips, atomic_adds;
    struct windows windows;
    struct meeting all;
    struct warp warps[BLOCK_MOST_THREADS / WARP];
    char *stacks;
    unsigned fiber_count;
    struct thread threads[BLOCK_MOST_THREADS];
};

static struct handle *idle_blocks;

/* In a library that dlopen has loaded, a key is faster than a thread-local variable. */
static pthread_key_t block_key;

__attribute__((constructor)) static void create_key(void)
{
    pthread_key_create(&block_key, NULL);
}

static struct block *own_block(void)
{
    return pthread_getspecific(block_key);
}

uint64_t size_count(struct sim_size size)
{
    return (uint64_t)size.x * size.y * size.z;
}

static struct sim_size place_in(struct sim_size size, uint64_t index)
{
    if (index < size.x)
        return (struct sim_size){index, 0, 0};
    return (struct sim_size){index % size.x, index / size.x % size.y, index / size.x / size.y};
}

static char *stack_of(const struct block *block, const struct thread *thread)
{
    return block->stacks + (size_t)(thread - block->threads) * STACK_BYTES;
}

/* ---- The lock: threads run without it ---- */

/* Gives the result of the caller's meeting, if it waits at one. Callers end with this where they
 * can: each return after a switch is mispredicted. */
static uint64_t switch_to(struct block *block, struct thread *next)
{
    struct thread *self = block->current;
    uint64_t result = next->meeting ? next->meeting->result : 0;
    block->current = next;
    return next == self ? result : fiber_switch(&self->fiber, &next->fiber, result);
}

static void enter_driver(void)
{
    data_move_end();
}

/* After a fault, no thread of the block runs again. */
static void leave_driver(struct block *block)
{
    bool has_faulted = block->launch->context->error;
    windows_drop_stale(&block->windows);
    data_move_begin();
    if (has_faulted)
        switch_to(block, &block->caller);
}

void sim_call_driver(command_body *body, const void *arguments)
{
    struct block *block = own_block();
    enter_driver();
    body(block->launch->context, arguments);
    leave_driver(block);
}

/* ---- Taking turns ---- */

static void push(struct thread **list, struct thread *thread)
{
    thread->next = *list;
    *list = thread;
}

static struct thread *pop(struct thread **list)
{
    struct thread *thread = *list;
    *list = thread->next;
    if (*list)
        fiber_prefetch(&(*list)->fiber);
    return thread;
}

static void nap(struct block *block)
{
    struct watch watch = block->watch;
    if (watch.word != block->last_watch.word || watch.seen != block->last_watch.seen)
        block->idle_since = sim_now();
    block->last_watch = watch;
    block->watch.word = NULL;

    enter_driver();
    block->launch->make_way(block->launch);
    if (watch.word) {
        word_nap(watch.word, watch.seen, block->idle_since);
    } else if (++block->turns % TURNS_AWAKE) {
        sim_unlock();
        sched_yield();
        sim_lock();
    } else {
        sim_sleep(BLIND_NAP);
    }
    leave_driver(block);
}

static void run_fiber(void);

static struct thread *start_thread(struct block *block)
{
    if (!block->unused) {
        struct thread *fresh = &block->threads[block->fiber_count++];
        fiber_create(&fresh->fiber, stack_of(block, fresh), STACK_BYTES, run_fiber);
        push(&block->unused, fresh);
    }
    struct thread *thread = pop(&block->unused);
    /* The order alternates, so that a missing barrier shows whichever thread it is that writes. */
    thread->index = block->runs % 2 ? block->started : block->size - 1 - block->started;
    block->started++;
    thread->place = block->place;
    thread->place.thread = place_in(block->place.block_size, thread->index);
    thread->accesses_left = ACCESSES_A_TURN;
    thread->round_trips = 0;
    return thread;
}

/* Under jitter some lanes fall behind, and make groups of their own. */
static uint32_t draw_stragglers(struct block *block)
{
    uint32_t stragglers = 0;
    if (!switches.jitter)
        return 0;
    enter_driver();
    for (unsigned lane = 0; lane < WARP; lane++)
        stragglers |= (uint32_t)jitter_one_in(STRAGGLER_ONE_IN) << lane;
    windows_drop_stale(&block->windows);
    data_move_begin();
    return stragglers;
}

static void end_gathering(struct block *block)
{
    struct thread *warps[BLOCK_MOST_THREADS / WARP] = {0};
    uint32_t stragglers = draw_stragglers(block);
    while (block->gathering) {
        struct thread *thread = pop(&block->gathering);
        push(&warps[thread->index / WARP], thread);
    }
    for (size_t warp = 0; warp < BLOCK_MOST_THREADS / WARP; warp++) {
        for (struct thread *thread = warps[warp]; thread; thread = thread->next) {
            thread->lanes = 0;
            for (const struct thread *other = warps[warp]; other; other = other->next)
                thread->lanes |= (uint32_t)(other->key == thread->key) << other->index % WARP;
            thread->lanes &= stragglers >> thread->index % WARP & 1 ? stragglers : ~stragglers;
        }
        while (warps[warp])
            push(&block->ready, pop(&warps[warp]));
    }
}

static struct thread *choose_thread(struct block *block)
{
    if (block->ready)
        return pop(&block->ready);
    if (block->started < block->size)
        return start_thread(block);
    if (block->gathering) {
        end_gathering(block);
        return pop(&block->ready);
    }
    if (block->paused) {
        nap(block);
        block->ready = block->paused;
        block->paused = NULL;
        return pop(&block->ready);
    }
    if (block->ended < block->size) {
        enter_driver();
        context_fault(block->launch->context,
                      "%u of a block's %u threads wait at a barrier or shuffle that others miss",
                      block->size - block->ended, block->size);
        leave_driver(block);
    }
    return &block->caller;
}

static uint64_t wait_in(struct block *block, struct thread **list)
{
    push(list, block->current);
    return switch_to(block, choose_thread(block));
}

static void run_fiber(void)
{
    struct block *block = own_block();
    for (;;) {
        block->current->is_early = block->launch->kernel.is_early;
        block->launch->kernel.run(block->launch->arguments);
        block->ended++;
        if (block->round_trips < block->current->round_trips)
            block->round_trips = block->current->round_trips;
        wait_in(block, &block->unused);
    }
}

static struct block *take_block(void)
{
    struct block *block = (struct block *)idle_blocks;
    if (block) {
        handle_remove(&idle_blocks, block);
        return block;
    }
    size_t bytes = (size_t)BLOCK_MOST_THREADS * STACK_BYTES;
    block = sim_allocate(sizeof *block);
    block->stacks = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->stacks == MAP_FAILED)
        sim_abort("could not map the stacks of a block's threads");
    madvise(block->stacks, bytes, MADV_NOHUGEPAGE);
    return block;
}

static void abandon_threads(struct block *block)
{
#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(block->stacks, (size_t)block->fiber_count * STACK_BYTES);
#endif
    block->fiber_count = 0;
    block->ready = block->gathering = block->paused = block->unused = NULL;
    block->all = (struct meeting){0};
    memset(block->warps, 0, sizeof block->warps);
}

void block_run(struct block_launch *launch, uint64_t index)
{
    const struct sim_kernel *kernel = &launch->kernel;
    struct block *block = take_block();
    block->launch = launch;
    block->place = (struct sim_position){.block = place_in(kernel->grid_size, index),
                                         .block_size = kernel->block_size,
                                         .grid_size = kernel->grid_size};
    block->size = size_count(kernel->block_size);
    block->started = block->ended = 0;
    block->round_trips = block->atomic_adds = 0;
    block->runs++;
    block->current = &block->caller;
    block->watch.word = block->last_watch.word = NULL;
    windows_reset(&block->windows);

    pthread_setspecific(block_key, block);
    data_move_begin();
    switch_to(block, start_thread(block));
    data_move_end();
    pthread_setspecific(block_key, NULL);
    sim_totals.round_trips += block->round_trips;
    sim_totals.atomic_adds += block->atomic_adds;

    if (block->ended < block->size)
        abandon_threads(block);
    handle_add(&idle_blocks, block);
}

const struct sim_position *sim_place(void)
{
    struct block *block = own_block();
    return block ? &block->current->place : NULL;
}

void sim_pause(void)
{
    struct block *block = own_block();
    block->current->accesses_left = ACCESSES_A_TURN;
    wait_in(block, &block->paused);
}

void sim_await_earlier_kernel(void)
{
    own_block()->current->is_early = false;
}

/* ---- Barriers ---- */

static uint64_t meet(struct block *block, struct meeting *meeting, unsigned size, uint64_t value)
{
    block->current->meeting = meeting;
    meeting->gathered |= value;
    if (meeting->round_trips < block->current->round_trips)
        meeting->round_trips = block->current->round_trips;
    if (++meeting->arrived < size)
        return wait_in(block, &meeting->waiting);
    block->current->round_trips = meeting->round_trips;
    for (struct thread *each = meeting->waiting; each && meeting->round_trips; each = each->next)
        each->round_trips = meeting->round_trips;
    struct thread **end = &meeting->waiting;
    while (block->ready && *end)
        end = &(*end)->next;
    if (block->ready)
        *end = block->ready;
    block->ready = meeting->waiting;
    *meeting = (struct meeting){.round = meeting->round + 1, .result = meeting->gathered};
    return meeting->result;
}

static uint64_t meet_warp(struct block *block, uint64_t value)
{
    unsigned warp = block->current->index / WARP;
    unsigned rest = block->size - warp * WARP;
    return meet(block, &block->warps[warp].meeting, rest < WARP ? rest : WARP, value);
}

uint64_t sim_meet(bool is_warp, uint64_t value)
{
    struct block *block = own_block();
    return is_warp ? meet_warp(block, value) : meet(block, &block->all, block->size, value);
}

uint32_t sim_gather(const void *key)
{
    struct block *block = own_block();
    struct thread *self = block->current;
    self->key = key;
    wait_in(block, &block->gathering);
    return self->lanes;
}

uint64_t sim_meet_lanes(uint32_t lanes, uint64_t value)
{
    struct block *block = own_block();
    struct warp *warp = &block->warps[block->current->index / WARP];
    return meet(block, &warp->of_lanes[__builtin_ctz(lanes)], __builtin_popcount(lanes), value);
}

struct sim_vector sim_shuffle(struct sim_vector value, unsigned lane)
{
    struct block *block = own_block();
    struct warp *warp = &block->warps[block->current->index / WARP];
    struct sim_vector *offered = warp->offered[warp->meeting.round % 2];
    offered[block->current->index % WARP] = value;
    meet_warp(block, 0);
    return offered[lane % WARP];
}

/* ---- Memory ---- */

static void count_accesses(struct block *block, int count)
{
    block->current->accesses_left -= count;
    if (block->current->accesses_left < 0)
        sim_pause();
}

static bool is_private(const struct block *block, uint64_t address)
{
    return address - (uintptr_t)stack_of(block, block->current) < STACK_BYTES ||
           address - (uintptr_t)block->launch->arguments < block->launch->argument_bytes;
}

static void *reach_slowly(struct block *block, uint64_t address, size_t bytes, size_t alignment,
                          enum window_use use)
{
    block->windows.latest_link = NULL;
    if (!bytes || is_private(block, address))
        return sim_pointer(address);
    cu_context context = block->launch->context;
    enter_driver();
    if (address % alignment)
        context_fault(context, "a kernel's access at 0x%" PRIx64 " is not aligned to %zu bytes",
                      address, alignment);
    if (block->current->is_early)
        context_fault(context,
                      "a kernel that was launched early reached 0x%" PRIx64
                      " before it had awaited the kernel before it",
                      address);
    void *data = windows_open(&block->windows, context, address, bytes, use);
    leave_driver(block);
    return data;
}

static inline void *reach(uint64_t address, size_t bytes, size_t alignment, enum window_use use)
{
    struct block *block = own_block();
    count_accesses(block, 1);
    void *data = windows_find(&block->windows, address, bytes, use);
    bool is_aligned = (address & (alignment - 1)) == 0;
    return data && is_aligned && !block->current->is_early
               ? data
               : reach_slowly(block, address, bytes, alignment, use);
}

void *sim_reach(const void *address, size_t bytes, bool loads)
{
    void *data = reach((uintptr_t)address, bytes, 1, WINDOW_READ_WRITE);
    if (loads && own_block()->windows.latest_link == &sim_totals.host)
        sim_count_round_trip();
    return data;
}

void sim_count_round_trip(void)
{
    own_block()->current->round_trips++;
}

void sim_count_atomic_add(void)
{
    own_block()->atomic_adds++;
}

void *sim_reach_to_read(uint64_t address, size_t bytes, size_t alignment)
{
    return reach(address, bytes, alignment, WINDOW_READ);
}

void *sim_reach_to_write(uint64_t address, size_t bytes, size_t alignment)
{
    return reach(address, bytes, alignment, WINDOW_WRITE);
}

void sim_poll(const void *word, uint32_t seen)
{
    struct block *block = own_block();
    if (!block->watch.word)
        block->watch = (struct watch){word, seen};
    count_accesses(block, ACCESSES_A_POLL);
}

/* A block that tells others something has moved on, so what it polled before is out of date. */
static void forget_watches(struct block *block)
{
    block->watch.word = block->last_watch.word = NULL;
}

void sim_wake(const void *word)
{
    forget_watches(own_block());
    word_wake(word);
}

void sim_store_flag(uint64_t flag, uint64_t value)
{
    struct block *block = own_block();
    forget_watches(block);
    enter_driver();
    struct view view;
    if (!access_check(block->launch->context, flag, sizeof value, ACCESS_WRITE, &view) && view.link)
        view.link->flags++;
    flag_store(block->launch->context, flag, value);
    leave_driver(block);
}
