/* The thread that runs a rank's progress engine while the program is elsewhere. It never calls
 * CUDA. */
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "multinode/state.h"
#include "net/wire.h"

#define SPIN (20 * MICROSECOND)
#define YIELD MILLISECOND
/* A GPU that raises a flag wakes nobody. */
#define LONGEST_NAP (200 * MICROSECOND)
#define LONGEST_SLEEP (20 * MILLISECOND)
/* A program that has just called is likely to again, and two threads would only hinder each other.
 */
#define STAND_BACK MILLISECOND

/* So that a crowd's waking takes no more of a core than that of a few ranks. */
static int64_t stretch(const struct multinode *multi, int64_t duration)
{
    int64_t longer = duration * (1 + multi->crowding / 4);
    return longer < LONGEST_SLEEP ? longer : LONGEST_SLEEP;
}

static int64_t nap_after(const struct multinode *multi, int64_t idle_for)
{
    return stretch(multi, idle_for / 32 < LONGEST_NAP ? idle_for / 32 : LONGEST_NAP);
}

void proxy_rest(const struct multinode *multi, int64_t idle_for)
{
    if (idle_for > YIELD)
        clock_sleep(nap_after(multi, idle_for));
    else if (multi->crowding || idle_for > SPIN)
        sched_yield();
}

bool proxy_stand_in(struct multinode *multi, int64_t now)
{
    flag_store(&multi->driven_at, (uint64_t)now);
    pthread_mutex_lock(&multi->lock);
    bool has_moved = progress_advance(multi);
    pthread_mutex_unlock(&multi->lock);
    return has_moved;
}

void multinode_poll(ferry_comm *comm)
{
    proxy_stand_in(comm->multinode, clock_now());
}

static void sleep_for(struct multinode *multi, int events, int64_t duration)
{
    struct pollfd sources[] = {{multi->bell, POLLIN, 0}, {events, POLLIN, 0}};
    struct timespec time = clock_timespec(duration);
    eventfd_t rings = 0;
    if (ppoll(sources, 2, &time, NULL) > 0 && sources[0].revents)
        eventfd_read(multi->bell, &rings);
}

static bool must_watch_flags(const struct multinode *multi)
{
    const struct service *service = multi->services;
    while (service && !service->poll)
        service = service->next;
    return !flag_load(multi->comm->links.runner.halted) &&
           (service || multi->progress.job || multi->queued ||
            queue_has_graphs(multi->comm->queue));
}

static void take_turn(struct multinode *multi, int64_t *moved_at)
{
    pthread_mutex_lock(&multi->lock);
    bool has_moved = progress_advance(multi);
    int64_t now = clock_now();
    *moved_at = has_moved ? now : *moved_at;
    bool watches = must_watch_flags(multi);
    bool sleeps = !has_moved && (!watches || now - *moved_at > YIELD);
    int events = sleeps && multi->net.wire ? wire_arm(multi->net.wire) : -1;
    pthread_mutex_unlock(&multi->lock);
    if (events >= 0)
        sleep_for(multi, events, watches ? nap_after(multi, now - *moved_at) : LONGEST_SLEEP);
    else if (!has_moved)
        sched_yield();
}

static void *run(void *argument)
{
    struct multinode *multi = argument;
    for (int64_t moved_at = clock_now(); !flag_load(&multi->must_stop);)
        if (clock_now() - (int64_t)flag_load(&multi->driven_at) < stretch(multi, STAND_BACK))
            sleep_for(multi, -1, stretch(multi, STAND_BACK));
        else
            take_turn(multi, &moved_at);
    return NULL;
}

ferry_status proxy_start(struct multinode *multi)
{
    if ((multi->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_system("make an event descriptor");
    TRY(thread_start("ferry-proxy", run, multi, &multi->proxy));
    multi->has_proxy = true;
    return FERRY_OK;
}

void proxy_wake(struct multinode *multi)
{
    flag_store(&multi->driven_at, 0);
    eventfd_write(multi->bell, 1);
}

void proxy_stop(struct multinode *multi)
{
    if (flag_exchange(&multi->must_stop, 1) || !multi->has_proxy)
        return;
    proxy_wake(multi);
    pthread_join(multi->proxy, NULL);
}
