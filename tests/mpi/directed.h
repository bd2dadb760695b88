/* The cases of the program `directed`, and what they share. */
#ifndef FERRY_TESTS_MPI_DIRECTED_H
#define FERRY_TESTS_MPI_DIRECTED_H

#include "mpi/process.h"

enum {
    SMALL = 100,       /* floats that a time-sliced GPU sends through the host */
    LARGE = 128 * 1024 /* floats that stay on the GPU */
};

/* Of the kind that the command line asks for. */
struct buffer floats(size_t count, float value);
void floats_set(struct buffer *buffer, float value);
/* Verifies, and frees. */
void floats_finish(struct buffer *buffer, float value);
/* Only ranks that have passed device memory to MPI get rendezvous headers. */
void introduce_device_memory(void);

static inline int partner(void)
{
    return self.index ^ 1;
}

/* After this, FAILS checks a call's error class, and that the object's handler ran once. */
void errors_count_on(MPI_Comm comm);
void errors_count_on_file(MPI_File file);
void errors_count_on_window(MPI_Win window);
/* How often a handler has run since the last check. */
int errors_take_count(void);
void errors_check_one(const char *call, int error, int expected);
#define FAILS(call, expected) errors_check_one(#call, call, expected)

void case_spill(void);
void case_resident_messages(void);
void case_resident_collectives(void);
void case_resident_neighbours(void);
void case_reused_address(void);
void case_default_stream(void);
void case_no_current_context(void);
void case_petsc_check(void);
void case_early_listener(void);
void case_host_errors(void);
void case_threads(void);
void case_refusals(void);
void case_host_only(void);
void case_mixing(void);
void case_first_mixing(void);
void case_reduce_in_place(void);
void case_late_peer(void);
void case_long_kernel(void);
void case_idle_heap(void);
void case_late_bystander(void);
void case_opposite_orders(void);
void case_reuse_beside_collective(void);
void case_attached_buffer(void);
void case_managed_memory(void);
void case_queued_headers(void);
void case_receive_errors(void);
void case_pack_errors(void);
void case_absent_neighbours(void);
void case_file_progress(void);
void case_odd_darray(void);
void case_freed_type(void);
void case_unseen_free(void);
void case_disconnect(void);
void case_finalize(void);
void case_file_bounds(void);
void case_file_ends(void);
void case_file_types(void);
void case_file_errors(void);
void case_window_bounds(void);
void case_window_threads(void);
void case_window_edges(void);
void case_device_window_epochs(void);
void case_device_window_counters(void);
void case_device_window_types(void);
void case_device_window_errors(void);
void case_device_window_dynamic(void);
void case_device_window_allocated(void);
void case_resident_immediate(void);
void case_immediate_mixed(void);
void case_immediate_burst(void);
void case_immediate_teams(void);
void case_immediate_mismatch(void);
void case_resident_synchronous(void);
void case_resident_short(void);
void case_short_then_collective(void);
void case_short_flood(void);
void case_short_without_context(void);
void case_device_window_fairness(void);
void case_resident_bursts(void);
void case_empty_dynamic_window(void);
void case_queries(void);
void case_streams(void);
void case_from_mpi(void);
void case_enqueue_staged(void);
void case_enqueue_errors(void);
void case_enqueue_first(void);
void case_enqueue_no_peer(void);
void case_enqueue_statuses(void);
void case_enqueue_any_order(void);
void case_enqueue_burst(void);
void case_enqueue_arguments(void);
void case_enqueue_sums(void);
void case_stream_handles(void);

#endif
