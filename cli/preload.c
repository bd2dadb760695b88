#include "preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "doctor/embedded.h"
#include "doctor/search.h"

static bool lists(const char *list, const char *entry)
{
    for (const char *at = list; (at = strstr(at, entry)); at++)
        if ((at == list || strchr(": ", at[-1])) && strchr(": ", at[strlen(entry)]))
            return true;
    return false;
}

static bool add_entry(const char *variable, const char *entry, bool goes_first)
{
    const char *list = getenv(variable);
    if (!list || !list[0])
        return setenv(variable, entry, 1) == 0;
    if (lists(list, entry))
        return true;
    char *joined = NULL;
    if (asprintf(&joined, "%s:%s", goes_first ? entry : list, goes_first ? list : entry) < 0)
        return false;
    bool is_set = setenv(variable, joined, 1) == 0;
    free(joined);
    return is_set;
}

bool preload_find_folder(char folder[PATH_MAX])
{
    char origin[PATH_MAX];
    void *library = dlopen("libferry.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (!library || dlinfo(library, RTLD_DI_ORIGIN, origin) != 0)
        return false;
    strncat(origin, "/ferry/lib", sizeof origin - strlen(origin) - 1);
    if (realpath(origin, folder))
        return true;
    fprintf(stderr, "ferry: the front ends are not in %s: %s\n", origin, strerror(errno));
    return false;
}

static bool preload(const char *folder, const char *name)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (access(path, R_OK) != 0) {
        fprintf(stderr, "ferry: cannot preload %s: %s\n", path, strerror(errno));
        return false;
    }
    /* A blank separates entries of LD_PRELOAD, but not of the search path. */
    bool has_blank = strchr(folder, ' ');
    if (has_blank && !add_entry("LD_LIBRARY_PATH", folder, true))
        return false;
    /* What is preloaded already stays first: it may be a profiler that wraps these functions. */
    return add_entry("LD_PRELOAD", has_blank ? name : path, false);
}

static bool prepare_folder(char folder[PATH_MAX])
{
    if (!preload_find_folder(folder))
        return false;
    if (strpbrk(folder, ":;")) {
        fprintf(stderr,
                "ferry: the loader cannot preload from %s. Install Ferry in a folder "
                "without ':' or ';' in its name.\n",
                folder);
        return false;
    }
    /* AddressSanitizer ends a program in which it is not the first library. */
    return add_entry("ASAN_OPTIONS", "verify_asan_link_order=0", true);
}

bool preload_front_ends(void)
{
    char folder[PATH_MAX];
    return prepare_folder(folder) && preload(folder, "libnccl.so.2") &&
           preload(folder, "libferry-mpi.so.0") && preload(folder, "libferry-prebuilt.so.0");
}

bool preload_suits(const char *program)
{
    char path[PATH_MAX];
    struct elf_file file;
    if (!(strchr(program, '/') ? search_file : search_program)(program, path))
        return true;
    elf_open(path, &file);
    bool suits = true;
    for (const struct embedded *copy = NULL; (copy = embedded_next(&file, copy)); suits = false)
        fprintf(stderr, "ferry: %s cannot run on Ferry: it holds %s.\n  %s\n", program, copy->what,
                copy->remedy);
    if (!suits)
        fprintf(stderr,
                "  To run it as it is, leave out ferry exec, or use ferry run --no-preload.\n");
    elf_close(&file);
    return suits;
}

bool preload_virtual_gpus(void)
{
    char folder[PATH_MAX];
    return prepare_folder(folder) && preload(folder, "libferry-gpus.so");
}

bool preload_recorder(void)
{
    char folder[PATH_MAX];
    return preload_find_folder(folder) && preload(folder, "libferry-check.so");
}
