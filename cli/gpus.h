/* The options that show a program several GPUs in place of the real ones. */
#ifndef FERRY_CLI_GPUS_H
#define FERRY_CLI_GPUS_H

#include <stdbool.h>
#include <stdint.h>

enum gpus_option {
    GPUS_COUNT = 256,
    GPUS_MEMORY,
    GPUS_NO_PEER_ACCESS,
    GPUS_REAL
};

/* Rows for getopt_long_only. */
#define GPUS_OPTIONS                                                                               \
    {"gpus", required_argument, NULL, GPUS_COUNT},                                                 \
        {"gpu-memory", required_argument, NULL, GPUS_MEMORY},                                      \
        {"no-peer-access", no_argument, NULL, GPUS_NO_PEER_ACCESS},                                \
    {                                                                                              \
        "real-gpus", required_argument, NULL, GPUS_REAL                                            \
    }

#define GPUS_HELP                                                                                  \
    "  --gpus N            show the program N GPUs, 1 to 64, dealt over the real ones\n"           \
    "  --gpu-memory SIZE   give each of them only this much, such as 8G\n"                         \
    "  --no-peer-access    let them look like consumer cards\n"                                    \
    "  --real-gpus LIST    the real GPUs to use, since CUDA_VISIBLE_DEVICES now picks\n"           \
    "                      among the N\n"

struct gpus_options {
    int count;
    int64_t memory;
    bool has_no_peer_access;
    const char *real;
};

/* Takes one of those options. Complains under the name `command` if its value is bad. */
bool gpus_take(const char *command, int option, const char *text, struct gpus_options *options);

/* Changes the environment that programs will inherit, if --gpus was given. Returns 0, or the exit
 * status after a complaint. */
int gpus_show(const char *command, const struct gpus_options *options);

#endif
