/* Passes SYCL's shared and device memory to an MPI that knows nothing of GPUs. The program knows
 * nothing of Ferry. It needs a SYCL compiler for NVIDIA GPUs, so Ferry's build leaves it out.
 *
 *     acpp -O2 --acpp-targets=cuda:sm_80 mpi_sycl.cpp $(pkg-config --cflags --libs mpi) -o mpi_sycl
 *     mpirun -np 2 ./mpi_sycl               a segmentation fault
 *     mpirun -np 2 ferry exec ./mpi_sycl    correct */
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>
#include <sycl/sycl.hpp>

#include <cstdio>
#include <vector>

constexpr int SMALL = 16;
constexpr int LARGE = 1 << 18;

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        std::fprintf(stderr, "%s\n", complaint);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* MPI knows nothing of the queue, so the kernel must end before MPI gets the memory. */
static void fill(sycl::queue &queue, int *memory, int count, int factor)
{
    queue.parallel_for(sycl::range<1>(count), [=](sycl::id<1> i) { memory[i] = factor * (i + 1); });
    queue.wait_and_throw();
}

static void expect(sycl::queue &queue, const int *memory, int count, int factor)
{
    std::vector<int> values(count);
    queue.copy(memory, values.data(), count).wait_and_throw();
    for (int i = 0; i < count; i++)
        require(values[i] == factor * (i + 1), "a value is wrong");
}

static void exchange(sycl::queue &queue, int rank, int *memory, const char *kind)
{
    int peer = 1 - rank;
    int *mine = memory;
    int *result = memory + LARGE;

    /* Small messages go through the host, and large ones stay on the GPU. */
    for (int count : {SMALL, LARGE}) {
        fill(queue, mine, count, rank + 1);
        fill(queue, result, count, 0);
        if (rank == 0)
            MPI_Send(mine, count, MPI_INT, peer, 0, MPI_COMM_WORLD);
        MPI_Recv(result, count, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(mine, count, MPI_INT, peer, 0, MPI_COMM_WORLD);
        expect(queue, result, count, peer + 1);

        MPI_Allreduce(mine, result, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        expect(queue, result, count, 1 + 2);
    }
    std::printf("Rank %d exchanged and summed %s memory: correct\n", rank, kind);
    std::fflush(stdout);
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size == 2, "this example needs two ranks");
    auto gpus = sycl::device::get_devices(sycl::info::device_type::gpu);
    sycl::queue queue(gpus.empty() ? sycl::device() : gpus[rank % gpus.size()]);
    std::printf("Rank %d runs on %s\n", rank,
                queue.get_device().get_info<sycl::info::device::name>().c_str());
    std::fflush(stdout);

    int *shared = sycl::malloc_shared<int>(2 * LARGE, queue);
    int *device = sycl::malloc_device<int>(2 * LARGE, queue);
    require(shared && device, "out of memory");
    /* The host can reach shared memory, so only the second exchange fails without Ferry. */
    exchange(queue, rank, shared, "shared");
    exchange(queue, rank, device, "device");

    sycl::free(shared, queue);
    sycl::free(device, queue);
    MPI_Finalize();
    return 0;
}
