/* The symmetric heap inside kernels, in the namespace `ferry`. It is all in headers, and needs no
 * device linking. Each function takes first the ferry_kernel_heap from ferry_heap_for_kernels.
 *
 * Those marked <S> take a scope: ferry::thread, ferry::warp or ferry::block. All its threads call,
 * with the same arguments.
 *
 *   put<S>, get<S>, put_strided<S>, get_strided<S>    as in ferry_heap.h
 *   store(word, value, rank), load(word, rank)        one value of up to 8 bytes
 *   update(word, op, value, rank)                     an atomic; these two are relaxed
 *   fetch_and_update(word, op, value, expected, rank) the same, and gives the old value
 *   put_signal<S>(symmetric, from, bytes, signal, op, value, rank)
 *   reach(symmetric, rank)     a pointer to that rank's copy, or NULL if it is not mapped
 *   fence()                    each rank sees the caller's earlier writes before its later ones
 *   quiet<S>()                 the caller's earlier puts and atomics have finished
 *   wait(condition), test(condition)                  start from word_is(word, comparison, value)
 *
 * When a put returns its source may be reused, but it has finished only after a quiet or a barrier.
 * A get has finished when it returns. A last argument of false to put, get and put_signal tells
 * `ferry check` that the program may not rely on that.
 *
 * One scope of each member makes a team's collectives, one at a time. The kernels must be able to
 * run at the same time as whatever they wait for on their own GPU.
 *
 *   sync<S>(team), barrier<S>(team)                   a barrier is a quiet and a sync
 *   broadcast<S>(team, to, from, bytes, root)         `to` is symmetric in these three
 *   allgather<S>, alltoall<S>(team, to, from, bytes)  of one block; not in place for the second
 *   allreduce<S>, reduce_scatter<S>(team, to, from, count, op)   sum, product, min, max or bitwise
 *   team_rank(team), team_size(team), team_translate(from, rank, to)   -1 if there is none
 *
 * A call with a bad address, rank or team does nothing, and fails the heap: see ferry_heap_status.
 * So does end_job(status). Once the heap has failed, as at a rank's death, every wait returns with
 * nothing found. A loop of the program's own must ask has_failed(). */
#ifndef FERRY_KERNEL_CUH
#define FERRY_KERNEL_CUH

#ifdef __CUDACC__
#include "ferry/halves.cuh"
#endif
#include "ferry/teams.cuh"
#include "ferry/waits.cuh"
#include "ferry_heap_gpu.h"

#endif
