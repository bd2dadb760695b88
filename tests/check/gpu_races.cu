/* NVSHMEM programs for two PEs. */
#include <nvshmem.h>
#include <nvshmemx.h>
#include <unistd.h>

#include "cases.h"

enum {
    COUNT = 256,
    BYTES = COUNT * sizeof(int)
};

static int pe, *data, *other, *own, *pinned;
static uint64_t *flag;
static cudaStream_t stream, second;
static cudaEvent_t event;

static __global__ void fill(int *words)
{
    words[threadIdx.x] = (int)threadIdx.x; /* RACE */
}

static __global__ void read_all(const int *words, int *copy)
{
    copy[threadIdx.x] = words[threadIdx.x]; /* RACE */
}

static void barrier()
{
    nvshmemx_barrier_all_on_stream(stream);
}

static void put_on_stream()
{
    nvshmemx_int_put_on_stream(data, other, COUNT, 1 - pe, stream); /* RACE */
}

static void download(cudaStream_t on)
{
    cudaMemcpyAsync(pinned, data, BYTES, cudaMemcpyDeviceToHost, on); /* RACE */
}

static void follow(cudaStream_t leader, cudaStream_t follower)
{
    cudaEventRecord(event, leader);
    cudaStreamWaitEvent(follower, event);
}

static void memset_and_put()
{
    cudaMemsetAsync(data, 0, BYTES, stream); /* RACE */
    ORDER(barrier());
    put_on_stream();
}

static void put_and_download()
{
    put_on_stream();
    ORDER(barrier());
    download(stream);
}

static void rows_and_put()
{
    cudaMemcpy2DAsync(data + !ORDERED, 16, own, 4, 4, COUNT / 4, cudaMemcpyDefault,
                      stream);                                                     /* RACE */
    nvshmemx_int_iput_on_stream(data + 1, other, 4, 1, COUNT / 4, 1 - pe, stream); /* RACE */
}

static void sync_is_no_barrier()
{
    put_on_stream();
    ORDER(nvshmemx_quiet_on_stream(stream));
    nvshmemx_sync_all_on_stream(stream);
    download(stream);
}

static void store_and_get()
{
    fill<<<1, COUNT, 0, stream>>>(data);
    ORDER(barrier());
    nvshmemx_int_get_on_stream(own, data, COUNT, 1 - pe, stream); /* RACE */
}

static void put_and_load()
{
    put_on_stream();
    ORDER(barrier());
    read_all<<<1, COUNT, 0, stream>>>(data, own);
}

static void source_on_another_stream()
{
    fill<<<1, COUNT, 0, second>>>(other);
    ORDER(follow(second, stream));
    put_on_stream();
}

static void put_from_host()
{
    nvshmem_int_put(data, own, COUNT, 1 - pe); /* RACE */
}

static void stream_synchronisation()
{
    fill<<<1, COUNT, 0, stream>>>(own);
    cudaStreamSynchronize(ORDERED ? stream : second);
    put_from_host();
}

static void event_synchronisation()
{
    cudaEventRecord(event, stream);
    fill<<<1, COUNT, 0, stream>>>(own);
    ORDER(cudaEventRecord(event, stream));
    cudaEventSynchronize(event);
    put_from_host();
}

static void event_query()
{
    fill<<<1, COUNT, 0, stream>>>(own);
    cudaEventRecord(event, ORDERED ? stream : second);
    while (cudaEventQuery(event) == cudaErrorNotReady)
        continue;
    put_from_host();
}

static void pageable_copy_blocks()
{
    int pageable = 0;
    fill<<<1, COUNT, 0, stream>>>(own);
    cudaMemcpyAsync(ORDERED ? &pageable : pinned, other, sizeof(int), cudaMemcpyDefault, stream);
    put_from_host();
}

static void default_stream()
{
    cudaStreamCreateWithFlags(&stream, ORDERED ? cudaStreamDefault : cudaStreamNonBlocking);
    fill<<<1, COUNT>>>(other);
    put_on_stream();
}

static void put_with_signal(int *to)
{
    nvshmemx_int_put_signal_on_stream(to, other, 4, flag, 1, NVSHMEM_SIGNAL_ADD, 1 - pe,
                                      stream); /* RACE */
}

static void signal_on_stream()
{
    put_with_signal(data);
    ORDER(nvshmemx_signal_wait_until_on_stream(flag, NVSHMEM_CMP_GE, 1, stream));
    download(stream);
}

/* Both signals have long arrived, so only luck makes the second put visible. */
static void too_few_signals()
{
    put_with_signal(data);
    put_with_signal(data + 4);
    cudaStreamSynchronize(stream);
    usleep(200000);
    nvshmemx_signal_wait_until_on_stream(flag, NVSHMEM_CMP_GE, 1 + ORDERED, stream);
    download(stream);
}

static __global__ void exchange(int *words, const int *from, uint64_t *signal, int *copy)
{
    nvshmemx_int_put_signal_block(words, from, COUNT, signal, 1, NVSHMEM_SIGNAL_SET,
                                  1 - nvshmem_my_pe()); /* RACE */
    if (ORDERED && threadIdx.x == 0)
        nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, 1);
    __syncthreads();
    copy[threadIdx.x] = words[threadIdx.x]; /* RACE */
}

static void signal_in_kernel()
{
    exchange<<<1, COUNT, 0, stream>>>(data, other, flag, own);
}

static __global__ void put_and_flag(int *words, int *copy)
{
    nvshmem_int_p(words, 7, 1 - nvshmem_my_pe()); /* RACE */
    ORDER(nvshmem_fence());
    nvshmem_int_p(words + 1, 1, 1 - nvshmem_my_pe());
    nvshmem_int_wait_until(words + 1, NVSHMEM_CMP_EQ, 1);
    *copy = *words; /* RACE */
}

static void fence_before_flag()
{
    put_and_flag<<<1, 1, 0, stream>>>(data, own);
}

static __global__ void put_and_sync(int *words, int *copy)
{
    nvshmem_int_p(words, 7, 1 - nvshmem_my_pe()); /* RACE */
    ORDERED ? nvshmem_quiet() : nvshmem_fence();
    nvshmem_sync_all();
    *copy = *words; /* RACE */
}

static void fence_is_no_quiet()
{
    put_and_sync<<<1, 1, 0, stream>>>(data, own);
}

static __global__ void put_twice(int *words)
{
    nvshmem_int_p(words, 1, 1 - nvshmem_my_pe()); /* RACE */
    ORDER(nvshmem_fence());
    nvshmem_int_p(words, 2, 1 - nvshmem_my_pe()); /* RACE */
}

static void two_puts()
{
    put_twice<<<1, 1, 0, stream>>>(data);
}

static __global__ void put_and_reuse(int *words, int *source)
{
    nvshmemx_int_put_nbi_warp(words, source, 32, 1 - nvshmem_my_pe()); /* RACE */
    ORDER(nvshmem_quiet());
    source[threadIdx.x] = 0; /* RACE */
}

static void source_reused_in_kernel()
{
    put_and_reuse<<<1, 32, 0, stream>>>(data, own);
}

static __global__ void get_and_use(const int *words, int *target)
{
    nvshmem_int_get_nbi(target, words, 4, 1 - nvshmem_my_pe()); /* RACE */
    ORDER(nvshmem_quiet());
    target[8] = target[1]; /* RACE */
}

static void get_used_early()
{
    get_and_use<<<1, 1, 0, stream>>>(data, own);
}

static void source_reused_on_host()
{
    nvshmem_int_put_nbi(data, own, COUNT, 1 - pe); /* RACE */
    ORDER(nvshmem_quiet());
    cudaMemsetAsync(own, 0, BYTES, stream); /* RACE */
}

static __global__ void count_up(int *word)
{
    nvshmem_int_atomic_add(word, 1, 0); /* RACE */
}

static void atomics_and_download()
{
    if (pe == 1)
        count_up<<<4, 64, 0, stream>>>(data);
    ORDER(barrier());
    download(stream);
}

static void reduce(int *to, const int *from)
{
    nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, to, from, COUNT, stream); /* RACE */
}

static void collective_input()
{
    fill<<<1, COUNT, 0, second>>>(own);
    ORDER(follow(second, stream));
    reduce(data, own);
}

static void collective_output()
{
    reduce(data, other);
    ORDER(follow(stream, second));
    download(second);
}

static __global__ void fill_and_get(int *words, int *copy)
{
    words[threadIdx.x] = 1; /* RACE */
    ORDER(nvshmemx_barrier_all_block());
    copy[threadIdx.x] = nvshmem_int_g(words + threadIdx.x, 1 - nvshmem_my_pe()); /* RACE */
}

static void barrier_in_kernel()
{
    fill_and_get<<<1, 64, 0, stream>>>(data, own);
}

static __global__ void signal_from_last_block(int *words, uint64_t *signal, int *ended)
{
    nvshmem_int_p(words + blockIdx.x, 1, 1 - nvshmem_my_pe()); /* RACE */
    nvshmem_quiet();
    if ((ORDERED ? (unsigned)atomicAdd(ended, 1) : blockIdx.x) == gridDim.x - 1)
        nvshmemx_signal_op(signal, 1, NVSHMEM_SIGNAL_SET, 1 - nvshmem_my_pe());
}

static void last_block()
{
    signal_from_last_block<<<4, 1, 0, stream>>>(data, flag, other);
    nvshmemx_signal_wait_until_on_stream(flag, NVSHMEM_CMP_EQ, 1, stream);
    download(stream);
}

/* Without mapped memory there is no pointer, and a put stands in. */
static void store_through_pointer()
{
    if (int *peers = (int *)nvshmem_ptr(data, 1 - pe))
        fill<<<1, COUNT, 0, stream>>>(peers);
    else
        put_on_stream();
    ORDER(barrier());
    read_all<<<1, COUNT, 0, stream>>>(data, own);
}

static const race_case cases[] = {CASE(memset_and_put, "barrier"),
                                  CASE(put_and_download, "barrier"),
                                  CASE(rows_and_put, "barrier"),
                                  CASE(sync_is_no_barrier, "quiet"),
                                  CASE(store_and_get, "barrier"),
                                  CASE(put_and_load, "barrier"),
                                  CASE(source_on_another_stream, "stream"),
                                  CASE(stream_synchronisation, "stream"),
                                  CASE(event_synchronisation, "stream"),
                                  CASE(event_query, "stream"),
                                  CASE(pageable_copy_blocks, "stream"),
                                  CASE(default_stream, "stream"),
                                  CASE(signal_on_stream, "barrier"),
                                  CASE(too_few_signals, "barrier"),
                                  CASE(signal_in_kernel, "barrier"),
                                  CASE(fence_before_flag, "quiet"),
                                  CASE(fence_is_no_quiet, "quiet"),
                                  CASE(two_puts, "fence"),
                                  CASE(source_reused_in_kernel, "quiet"),
                                  CASE(get_used_early, "quiet"),
                                  CASE(source_reused_on_host, "quiet"),
                                  CASE(atomics_and_download, "barrier"),
                                  CASE(collective_input, "stream"),
                                  CASE(collective_output, "stream"),
                                  CASE(barrier_in_kernel, "barrier"),
                                  CASE(last_block, "barrier"),
                                  CASE(store_through_pointer, "barrier"),
                                  {}};

int main(int argc, char **argv)
{
    const race_case *chosen = choose_case(cases, argc, argv);
    int gpus = 1;
    nvshmem_init();
    pe = nvshmem_my_pe();
    cudaGetDeviceCount(&gpus);
    cudaSetDevice(pe % gpus);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreate(&event);
    cudaMalloc(&own, BYTES);
    cudaMallocHost(&pinned, BYTES);
    data = (int *)nvshmem_calloc(1, BYTES);
    other = (int *)nvshmem_calloc(1, BYTES);
    flag = (uint64_t *)nvshmem_calloc(1, sizeof *flag);
    chosen->run();
    cudaError_t error = cudaDeviceSynchronize();
    nvshmem_finalize();
    return error == cudaSuccess ? EXIT_SUCCESS : EXIT_FAILURE;
}
