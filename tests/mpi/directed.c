/* Cases that check their own results, for two ranks or more.
 *
 *     directed MEMORY CASE...
 *
 * They ask for MPI_THREAD_MULTIPLE unless TEST_MPI_SINGLE is set. */
#include "mpi/directed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, case_##name                                                                         \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
#ifdef WITH_EXTENSIONS
    CASE(queries),           CASE(streams),       CASE(from_mpi),          CASE(enqueue_staged),
    CASE(enqueue_errors),    CASE(enqueue_first), CASE(enqueue_no_peer),   CASE(enqueue_statuses),
    CASE(enqueue_any_order), CASE(enqueue_burst), CASE(enqueue_arguments), CASE(enqueue_sums),
    CASE(stream_handles),
#else
    CASE(spill),
    CASE(resident_messages),
    CASE(resident_collectives),
    CASE(resident_neighbours),
    CASE(reused_address),
    CASE(default_stream),
    CASE(no_current_context),
    CASE(petsc_check),
    CASE(early_listener),
    CASE(host_errors),
    CASE(threads),
    CASE(refusals),
    CASE(host_only),
    CASE(mixing),
    CASE(first_mixing),
    CASE(reduce_in_place),
    CASE(late_peer),
    CASE(long_kernel),
    CASE(idle_heap),
    CASE(late_bystander),
    CASE(opposite_orders),
    CASE(reuse_beside_collective),
    CASE(attached_buffer),
    CASE(managed_memory),
    CASE(queued_headers),
    CASE(receive_errors),
    CASE(pack_errors),
    CASE(absent_neighbours),
    CASE(file_progress),
    CASE(odd_darray),
    CASE(freed_type),
    CASE(unseen_free),
    CASE(disconnect),
    CASE(finalize),
    CASE(file_bounds),
    CASE(file_ends),
    CASE(file_types),
    CASE(file_errors),
    CASE(window_bounds),
    CASE(window_threads),
    CASE(window_edges),
    CASE(device_window_epochs),
    CASE(device_window_counters),
    CASE(device_window_types),
    CASE(device_window_errors),
    CASE(device_window_dynamic),
    CASE(device_window_allocated),
    CASE(resident_immediate),
    CASE(immediate_mixed),
    CASE(immediate_burst),
    CASE(immediate_teams),
    CASE(immediate_mismatch),
    CASE(resident_synchronous),
    CASE(resident_short),
    CASE(short_then_collective),
    CASE(short_flood),
    CASE(short_without_context),
    CASE(device_window_fairness),
    CASE(resident_bursts),
    CASE(empty_dynamic_window),
#endif
};

void floats_set(struct buffer *buffer, float value)
{
    for (size_t at = 0; at < buffer->bytes; at += sizeof value)
        memcpy(buffer->image + at, &value, sizeof value);
    buffer_upload(buffer);
}

struct buffer floats(size_t count, float value)
{
    struct buffer buffer = memory_create(count * sizeof value, 0, 0);
    floats_set(&buffer, value);
    return buffer;
}

void floats_finish(struct buffer *buffer, float value)
{
    floats_verify(buffer, value);
    memory_free(buffer);
}

void introduce_device_memory(void)
{
    struct buffer one = floats(1, 1);
    MPI_Sendrecv_replace(one.data, 1, MPI_FLOAT, (self.index + 1) % world_size, 0, MPI_ANY_SOURCE,
                         0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    floats_finish(&one, 1);
    MPI_Barrier(MPI_COMM_WORLD);
}

static int handled;

/* NOLINTBEGIN(readability-non-const-parameter) */
#define COUNT_ERRORS(name, Kind, parameter)                                                        \
    static void on_##Kind##_error(MPI_##Kind *object, int *error, ...)                             \
    {                                                                                              \
        (void)object, (void)error;                                                                 \
        handled++;                                                                                 \
    }                                                                                              \
    void name(MPI_##Kind parameter)                                                                \
    {                                                                                              \
        MPI_Errhandler handler = MPI_ERRHANDLER_NULL;                                              \
        MPI_##Kind##_create_errhandler(on_##Kind##_error, &handler);                               \
        MPI_##Kind##_set_errhandler(parameter, handler);                                           \
        MPI_Errhandler_free(&handler);                                                             \
    }
COUNT_ERRORS(errors_count_on, Comm, comm)
COUNT_ERRORS(errors_count_on_file, File, file)
COUNT_ERRORS(errors_count_on_window, Win, window)
/* NOLINTEND(readability-non-const-parameter) */

int errors_take_count(void)
{
    int count = handled;
    handled = 0;
    return count;
}

void errors_check_one(const char *call, int error, int expected)
{
    CHECK_THAT(error_class(error) == expected, "%s gave class %d, not %d", call, error_class(error),
               expected);
    CHECK_THAT(handled == 1, "%s called the error handler %d times", call, handled);
    handled = 0;
}

int main(int count, char **arguments)
{
    if (count < 3) {
        fprintf(stderr, "usage: %s MEMORY CASE...\n", arguments[0]);
        return 2;
    }
    process_start(arguments[1],
                  getenv("TEST_MPI_SINGLE") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    for (int i = 2; i < count; i++) {
        size_t index = 0;
        while (index < LENGTH(cases) && strcmp(cases[index].name, arguments[i]) != 0)
            index++;
        CHECK_THAT(index < LENGTH(cases), "there is no case called %s", arguments[i]);
        check_describe("%s", arguments[i]);
        cases[index].run();
        MPI_Barrier(MPI_COMM_WORLD);
        if (self.index == 0)
            printf("%s passed\n", arguments[i]);
        fflush(stdout);
    }
    process_finish();
    return 0;
}
