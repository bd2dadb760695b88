/* Usage: program CASE [peers|no-peers [SEED]] */
#include <string.h>

#include "cases.h"

int count;
bool has_peer_access;
uint64_t random_state;

int device_of(cu_address address)
{
    pointer_description description;
    int device = -1;
    OK(cudaPointerGetAttributes(&description, address));
    OK(cuPointerGetAttributes(1, (int[]){CU_POINTER_DEVICE}, (void *[]){&device}, address));
    SAME(description.start.device, device);
    return device;
}

int current_device(void)
{
    int device = -1, by_driver = -1;
    OK(cudaGetDevice(&device));
    OK(cuCtxGetDevice(&by_driver));
    SAME(by_driver, device);
    return device;
}

int main(int argc, char **argv)
{
#define CASE(name) {#name, case_##name},
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(identities) CASE(nvml) CASE(threads) CASE(contexts) CASE(lookups)
                     CASE(streams) CASE(peers) CASE(list) CASE(pools) CASE(mappings) CASE(sharing)
                         CASE(reset) CASE(random_allocations)};
    has_peer_access = argc < 3 || strcmp(argv[2], "peers") == 0;
    random_state = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) != 0)
            continue;
        /* These look at what holds before CUDA starts. */
        if (cases[i].run != case_nvml && cases[i].run != case_sharing && cases[i].run != case_list)
            OK(cudaGetDeviceCount(&count));
        cases[i].run();
        return 0;
    }
    return 2;
}
