#include "doctor/libraries.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "doctor/mpi.h"
#include "doctor/probe.h"

/* Of the toolkit's libraries, these are the ones that are numbered like CUDA itself. */
static const struct {
    const char *stem;
    enum library_kind kind;
} known[] = {{"libmpi", LIBRARY_MPI},
             {"libmpi_abi", LIBRARY_MPI},
             {"libmpich", LIBRARY_MPI},
             {"libcudart", LIBRARY_CUDA_RUNTIME},
             {"libnccl", LIBRARY_NCCL},
             {"libcublas", LIBRARY_CUDA_TOOLKIT},
             {"libnvrtc", LIBRARY_CUDA_TOOLKIT},
             {"libnvJitLink", LIBRARY_CUDA_TOOLKIT},
             {"libcuda", LIBRARY_CUDA_DRIVER}};

/* A Python wheel's private copy has a hash after a dash, as in libcudart-1a2b3c.so.12. */
static enum library_kind kind_by_name(const char *name)
{
    size_t length = strcspn(name, ".-");
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strlen(known[i].stem) == length && strncmp(name, known[i].stem, length) == 0)
            return known[i].kind;
    return LIBRARY_OTHER;
}

enum library_kind library_kind_of(const struct object *library)
{
    /* Vendors name theirs freely. A profiler defines MPI_Init too, but not this. */
    return elf_defines(&library->file, "PMPI_Init") ? LIBRARY_MPI : kind_by_name(library->name);
}

const char *library_kind_name(enum library_kind kind)
{
    static const char *const names[] = {"library", "MPI",          "CUDA runtime",
                                        "NCCL",    "CUDA library", "CUDA driver"};
    return names[kind];
}

static const char *version_in_name(const char *name)
{
    const char *suffix = strstr(name, ".so.");
    return suffix ? suffix + strlen(".so.") : "";
}

static int major_in_name(const char *name)
{
    return (int)strtol(version_in_name(name), NULL, 10);
}

/* The CUDA version of the shared runtime that `user` was linked with, or 0. */
static int linked_runtime(const struct object *user)
{
    const char *needed = NULL;
    for (int nth = 0; (needed = elf_dynamic_string(&user->file, DT_NEEDED, nth)); nth++)
        if (kind_by_name(needed) == LIBRARY_CUDA_RUNTIME)
            return major_in_name(needed);
    return 0;
}

static void ask_version(void *handle, struct library_facts *facts)
{
    bool is_nccl = facts->kind == LIBRARY_NCCL;
    int (*get_version)(int *) = NULL;
    if (handle)
        *(void **)&get_version =
            dlsym(handle, is_nccl ? "ncclGetVersion" : "cudaRuntimeGetVersion");
    int code = 0;
    if (!get_version || get_version(&code) != 0 || code <= 0)
        return;
    if (is_nccl) {
        int major_unit = code < 10000 ? 1000 : 10000; /* it grew a digit in 2.9 */
        REPORT_SET(facts->version, "%d.%d.%d", code / major_unit, code % major_unit / 100,
                   code % 100);
    } else {
        REPORT_SET(facts->version, "%d.%d", code / 1000, code % 1000 / 10);
        facts->cuda_major = code / 1000;
    }
}

static void list_users(const struct objects *objects, const struct object *library,
                       struct library_facts *facts)
{
    struct text users = {0};
    for (int i = 0; i < objects->count; i++)
        if (loader_needs(&objects->items[i], library))
            text_add(&users, "%s%s", users.length ? ", " : "", objects->items[i].name);
    REPORT_SET(facts->needed_by, "%s", users.length ? users.chars : "LD_PRELOAD");
}

void library_examine(const struct objects *objects, const struct object *library, double seconds,
                     struct library_facts *facts)
{
    *facts = (struct library_facts){.kind = library_kind_of(library)};
    REPORT_SET(facts->name, "%s", library->name);
    list_users(objects, library, facts);
    if (facts->kind == LIBRARY_CUDA_RUNTIME || facts->kind == LIBRARY_CUDA_TOOLKIT)
        facts->cuda_major = major_in_name(library->name);
    else
        facts->cuda_major = linked_runtime(library);
    if (!library->path || !realpath(library->path, facts->path))
        return;
    if (facts->kind == LIBRARY_MPI) {
        mpi_examine(objects, library, seconds, facts);
        return;
    }
    REPORT_SET(facts->version, "%s", version_in_name(basename(facts->path)));
    /* NCCL holds its runtime, and a banner such as "NCCL version 2.28.9+cuda13.0". */
    if (facts->kind == LIBRARY_NCCL && !facts->cuda_major)
        facts->cuda_major = elf_number_after(&library->file, "+cuda");
    if (facts->kind != LIBRARY_NCCL && facts->kind != LIBRARY_CUDA_RUNTIME)
        return;
    struct probe probe;
    if (probe_fork(&probe, seconds)) {
        ask_version(loader_open(objects, library), facts);
        _exit(0);
    }
    probe_finish(&probe, NULL);
}

bool library_examine_static_runtime(const struct object *user, struct library_facts *facts)
{
    if (!elf_has_section(&user->file, ".nv_fatbin") || linked_runtime(user))
        return false;
    *facts = (struct library_facts){
        .kind = LIBRARY_CUDA_RUNTIME,
        .name = "libcudart_static.a",
        .cuda_major = elf_number_after(&user->file, "Cuda compilation tools, release ")};
    if (facts->cuda_major)
        REPORT_SET(facts->version, "%d", facts->cuda_major);
    REPORT_SET(facts->path, "%s", user->path);
    REPORT_SET(facts->needed_by, "%s", user->name);
    return true;
}
