// Answers each line of input with the host's nanoseconds for a launch. See gpus_cost.py.
#include <algorithm>
#include <chrono>
#include <cstdio>

__global__ void nothing()
{
}

int main()
{
    constexpr int rounds = 51, launches = 200; // too few to fill the queue
    int count = 0;
    cudaStream_t stream = nullptr;
    cudaGetDeviceCount(&count);
    cudaSetDevice(count - 1);
    cudaStreamCreate(&stream);
    double times[rounds];
    while (std::getchar() != EOF) {
        for (double &time : times) {
            auto start = std::chrono::steady_clock::now();
            for (int i = 0; i < launches; i++)
                nothing<<<1, 1, 0, stream>>>();
            time =
                std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
                    .count();
            cudaStreamSynchronize(stream);
        }
        std::sort(times, times + rounds);
        std::printf("%.1f\n", times[rounds / 2] / launches);
        std::fflush(stdout);
    }
    return cudaGetLastError() != cudaSuccess;
}
