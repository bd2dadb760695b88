/* OpenMP, by GCC's runtime. A section or a task counts as a thread of its own, since which thread
 * runs it is luck. */
#include <pthread.h>
#include <stdatomic.h>

#include "base/sizes.h"
#include "record/hooks/hooks.h"

enum {
    TASK_NAMES = 32, /* tasks and sections that share a name count as ordered */
    TASK_DEPENDS = 8
};

/* The chars only lend their addresses. A fast thread's next barrier must not pass for this one. */
struct team {
    void (*run)(void *);
    void *data;
    pthread_t starter;
    char start, end, barriers[2], ordered;
};

struct task {
    void (*run)(void *);
    void (*copy)(void *, void *);
    void *data;
    size_t bytes, offset; /* of the data in its copy */
    struct team *team;
    uint64_t name, parent;
    bool depends;
};

static _Thread_local struct place {
    struct team *team;
    unsigned barriers;
    bool is_in_section;
    uint64_t owner; /* of the section */
} own;

static char critical, any_task;

static uint64_t name_a_task(void)
{
    static _Atomic uint64_t tasks;
    return 1 + tasks++ % TASK_NAMES;
}

/* These two lie below any real address, or inside a thread's own record. */
static const void *start_of(uint64_t name)
{
    return (const void *)(name <= TASK_NAMES ? 2 * name + 2 : name + 1);
}

static const void *children_of(uint64_t name)
{
    return (const char *)start_of(name) + 1;
}

static void release_to_team(struct team *team)
{
    if (!team)
        return;
    hook_release(&team->barriers[own.barriers % 2]);
    hook_release(&team->end);
}

static void run_member(void *given)
{
    struct team *team = given;
    struct place outer = own;
    bool is_worker = !pthread_equal(pthread_self(), team->starter);
    own = (struct place){.team = team};
    if (is_worker)
        hook_become((uint64_t)pthread_self());
    hook_acquire(&team->start);
    team->run(team->data);
    hook_release(&team->end);
    own = outer;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists */
#define LIST(...) __VA_ARGS__
#define PARALLEL(name, parameters, arguments)                                                      \
    WRAP(void, name, void (*run)(void *), void *data, LIST parameters)                             \
    {                                                                                              \
        struct team team = {.run = run, .data = data, .starter = pthread_self()};                  \
        hook_release(&team.start);                                                                 \
        __real_##name(run_member, &team, LIST arguments);                                          \
        hook_acquire(&team.end);                                                                   \
    }
#define LOOP(schedule)                                                                             \
    PARALLEL(GOMP_parallel_loop_##schedule,                                                        \
             (unsigned threads, long start, long end, long step, long chunk, unsigned flags),      \
             (threads, start, end, step, chunk, flags))
/* `before` and `after` are statements. */
#define AROUND(name, parameters, arguments, before, after)                                         \
    WRAP(void, name, LIST parameters)                                                              \
    {                                                                                              \
        before;                                                                                    \
        __real_##name arguments;                                                                   \
        after;                                                                                     \
    }
#define LOCK(take, give, parameters, arguments, object)                                            \
    AROUND(take, parameters, arguments, , hook_acquire(object))                                    \
    AROUND(give, parameters, arguments, hook_release(object), )
/* NOLINTEND(bugprone-macro-parentheses) */

PARALLEL(GOMP_parallel, (unsigned threads, unsigned flags), (threads, flags))
PARALLEL(GOMP_parallel_sections, (unsigned threads, unsigned count, unsigned flags),
         (threads, count, flags))
LOOP(dynamic)
LOOP(guided)
LOOP(nonmonotonic_dynamic)
LOOP(nonmonotonic_guided)

static void arrive(void)
{
    if (own.team)
        hook_release(&own.team->barriers[own.barriers % 2]);
}

static void leave(void)
{
    if (own.team)
        hook_acquire(&own.team->barriers[own.barriers++ % 2]);
}

AROUND(GOMP_barrier, (void), (), arrive(), leave())
AROUND(GOMP_loop_end, (void), (), arrive(), leave())
AROUND(GOMP_sections_end, (void), (), arrive(), leave())
LOCK(GOMP_critical_start, GOMP_critical_end, (void), (), &critical)
LOCK(GOMP_atomic_start, GOMP_atomic_end, (void), (), &critical)
LOCK(GOMP_critical_name_start, GOMP_critical_name_end, (void **name), (name), name)
LOCK(GOMP_ordered_start, GOMP_ordered_end, (void), (), own.team ? &own.team->ordered : &critical)
LOCK(omp_set_lock, omp_unset_lock, (void *lock), (lock), lock)
LOCK(omp_set_nest_lock, omp_unset_nest_lock, (void *lock), (lock), lock)

WRAP(int, omp_test_lock, void *lock)
{
    int is_taken = __real_omp_test_lock(lock);
    if (is_taken)
        hook_acquire(lock);
    return is_taken;
}

static unsigned switch_section(unsigned section)
{
    if (own.is_in_section) {
        release_to_team(own.team);
        hook_become(own.owner);
    }
    own.is_in_section = section && own.team;
    if (own.is_in_section) {
        uint64_t name = name_a_task();
        hook_release(start_of(name));
        own.owner = hook_become(name);
        hook_acquire(start_of(name));
    }
    return section;
}

WRAP(unsigned, GOMP_sections_start, unsigned count)
{
    return switch_section(__real_GOMP_sections_start(count));
}

WRAP(unsigned, GOMP_sections_next, void)
{
    return switch_section(__real_GOMP_sections_next());
}

static void copy_task(void *to, void *from)
{
    const struct task *task = from;
    *(struct task *)to = *task;
    if (task->copy)
        task->copy((char *)to + task->offset, task->data);
    for (size_t i = 0; !task->copy && i < task->bytes; i++)
        ((volatile char *)to)[task->offset + i] = ((const char *)task->data)[i];
    hook_release(start_of(task->name));
}

/* A task with dependences follows all of its siblings that have ended. */
static void run_task(void *copied)
{
    const struct task *task = copied;
    uint64_t runner = hook_become(task->name);
    hook_acquire(start_of(task->name));
    if (task->depends)
        hook_acquire(children_of(task->parent));
    task->run((char *)copied + task->offset);
    hook_release(children_of(task->parent));
    hook_release(&any_task);
    release_to_team(task->team);
    hook_become(runner);
}

WRAP(void, GOMP_task, void (*run)(void *), void *data, void (*copy)(void *, void *), long bytes,
     long alignment, bool defers, unsigned flags, void **dependences, int priority, void *detach)
{
    size_t aligned = size_max((size_t)alignment, _Alignof(struct task));
    struct task task = {run,
                        copy,
                        data,
                        (size_t)bytes,
                        size_round_up(sizeof task, aligned),
                        own.team,
                        name_a_task(),
                        ferry_hooks_self,
                        flags & TASK_DEPENDS};
    __real_GOMP_task(run_task, &task, copy_task, (long)task.offset + bytes, (long)aligned, defers,
                     flags, dependences, priority, detach);
    if (!defers || !own.team)
        hook_acquire(children_of(task.parent));
}

AROUND(GOMP_taskwait, (void), (), , hook_acquire(children_of(ferry_hooks_self)))
AROUND(GOMP_taskgroup_end, (void), (), , hook_acquire(&any_task))
