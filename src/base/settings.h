/* Every FERRY_* variable, in one table. The environment is read once a process. */
#ifndef FERRY_BASE_SETTINGS_H
#define FERRY_BASE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/algorithms.h"
#include "ferry.h"

/* Each enum is in the order of its setting's choices. */
enum setting_path {
    SETTING_PATH_AUTO,
    SETTING_PATH_DIRECT,
    SETTING_PATH_MAILBOX,
    SETTING_PATH_DEVICE_MAILBOX,
    SETTING_PATH_HOST_MAILBOX
};

enum setting_wait {
    SETTING_WAIT_AUTO,
    SETTING_WAIT_KERNEL,
    SETTING_WAIT_HOST
};

enum setting_cpu {
    SETTING_CPU_AUTO,
    SETTING_CPU_AVX2,
    SETTING_CPU_BASELINE
};

enum setting_gpu_direct {
    SETTING_GPU_DIRECT_AUTO,
    SETTING_GPU_DIRECT_ON,
    SETTING_GPU_DIRECT_OFF
};

enum setting_log {
    SETTING_LOG_QUIET,
    SETTING_LOG_NOTICE,
    SETTING_LOG_INFO
};

/* FERRY_ALGORITHM's value is 0 for auto, or 1 + the row. */
#define ALGORITHM_CHOICE(file, name, path) "|" name

/* X(field, variable, kind, default, choices, help). Durations are held in nanoseconds. For a size,
 * `choices` is the least. */
#define SETTINGS(X)                                                                                \
    X(path, "FERRY_PATH", CHOICE, "auto", "auto|direct|mailbox|device-mailbox|host-mailbox",       \
      "How device memory moves within a machine; mailbox takes the better of the two. If ranks "   \
      "differ, the most cautious wins. A path that is impossible is an error")                     \
    X(algorithm, "FERRY_ALGORITHM", CHOICE, "auto", "auto" ALGORITHMS(ALGORITHM_CHOICE),           \
      "The algorithm for all collectives within a machine that it can run. It chooses the path "   \
      "that it needs, and all ranks must set the same")                                            \
    X(wait, "FERRY_WAIT", CHOICE, "auto", "auto|kernel|host",                                      \
      "How a stream waits: by memory operations if they work, in spinning kernels, or with calls " \
      "that block the host and cannot be captured")                                                \
    X(mailbox_bytes, "FERRY_MAILBOX_SIZE", BYTES, "32M", "64K",                                    \
      "The most that a communicator's mailbox for collectives may grow to. Its slots for other "   \
      "machines, and a GPU heap's queues and bulk channels, each get the same")                    \
    X(cpu, "FERRY_CPU", CHOICE, "auto", "auto|avx2|baseline",                                      \
      "The widest vector instructions to use")                                                     \
    X(log, "FERRY_LOG", CHOICE, "notice", "quiet|notice|info",                                     \
      "What goes to standard error: nothing; failures, fallbacks and long waits; or each "         \
      "communicator and its algorithms too")                                                       \
    X(trace, "FERRY_TRACE", TEXT, "", "", "A file for a timeline of all ranks' calls")             \
    X(init_timeout, "FERRY_INIT_TIMEOUT", DURATION, "0", "",                                       \
      "How long start-up waits for missing ranks; 0 is for ever")                                  \
    X(warn_after, "FERRY_WARN_AFTER", DURATION, "30s", "",                                         \
      "When a waiting call says who it waits for; 0 is never")                                     \
    X(timeout, "FERRY_TIMEOUT", DURATION, "0", "", "When a waiting call fails; 0 is never")        \
    X(grace, "FERRY_GRACE", DURATION, "3s", "",                                                    \
      "How long a cycle, or a rank that its own thread skipped, lasts before it is reported; 0 "   \
      "is for ever")                                                                               \
    X(link_timeout, "FERRY_LINK_TIMEOUT", DURATION, "10s", "",                                     \
      "How long another machine may be silent before its ranks count as lost; 0 is for ever")      \
    X(machines, "FERRY_MACHINES", COUNT, "0", "",                                                  \
      "All ranks are on this machine, and pose as this many; 0 if they may be anywhere")           \
    X(root, "FERRY_ROOT", TEXT, "", "",                                                            \
      "Where machines meet, as host, host:port or :port. The host is rank 0's, for a launcher "    \
      "that does not tell")                                                                        \
    X(ports, "FERRY_PORTS", TEXT, "", "",                                                          \
      "The TCP ports on which Ferry and UCX may listen, such as 20000-20999, for a firewall")      \
    X(gpu_direct, "FERRY_GPUDIRECT", CHOICE, "auto", "auto|on|off",                                \
      "Whether UCX reads large sends from GPU memory: over RDMA with NVIDIA's peer-memory "        \
      "module, "                                                                                   \
      "wherever UCX reports that it can, or never")                                                \
    X(mpi_direct_bytes, "FERRY_MPI_DIRECT_SIZE", BYTES, "256K", "16K",                             \
      "On a time-sliced GPU, shorter MPI messages go through the host")                            \
    X(mpi_order, "FERRY_MPI_ORDER", CHOICE, "default-stream", "default-stream|none",               \
      "What an MPI call on GPU memory waits for first. A cudaMemcpy or cudaMemset may be "         \
      "unfinished on the default stream")                                                          \
    X(gpus, "FERRY_GPUS", TEXT, "", "", "The virtual GPUs. --gpus sets it")                        \
    X(rank, "FERRY_RANK", TEXT, "", "", "This process's rank. ferry run sets it")                  \
    X(size, "FERRY_SIZE", TEXT, "", "", "The number of ranks. ferry run sets it")                  \
    X(job, "FERRY_JOB", TEXT, "", "", "The job's secret, any text. ferry run sets it")

typedef int64_t setting_CHOICE;
typedef int64_t setting_BYTES;
typedef int64_t setting_DURATION;
typedef int64_t setting_COUNT;
typedef const char *setting_TEXT;

struct settings {
#define SETTING_FIELD(field, variable, kind, fallback, choices, help) setting_##kind field;
    SETTINGS(SETTING_FIELD)
#undef SETTING_FIELD
};

/* The values in force. A malformed setting has its default here, and fails settings_check. */
const struct settings *settings(void);

/* FERRY_ERR_SETTING if a FERRY_* variable is misspelt or malformed. */
ferry_status settings_check(void);

ferry_status settings_find(const char *variable, int64_t *value);

/* A size as the settings take it, such as 8M or 1.5 GiB. */
bool settings_parse_bytes(const char *text, int64_t *bytes);

struct port_range {
    uint16_t first, last;
};

/* FERRY_PORTS, or zeros. */
struct port_range settings_ports(void);

#endif
