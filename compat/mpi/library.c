#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exports.h"

static bool is_linked;

static struct link_map *object_at(const void *address)
{
    Dl_info info;
    struct link_map *object = NULL;
    if (!dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP))
        return NULL;
    return object;
}

static int list_name(struct dl_phdr_info *object, size_t size, void *list)
{
    (void)size;
    fwrite(object->dlpi_name, strlen(object->dlpi_name) + 1, 1, list);
    return 0;
}

/* Another thread may unload an object, and dlopen could deadlock inside dl_iterate_phdr, so this
 * works from a copy of the names. */
static void *search_objects(const char *symbol)
{
    const struct link_map *own = object_at(pmpi_symbols);
    char *names = NULL;
    size_t bytes = 0;
    void *found = NULL;
    FILE *list = open_memstream(&names, &bytes);
    if (!list)
        return NULL;
    dl_iterate_phdr(list_name, list);
    fclose(list);
    for (size_t at = 0; names && at < bytes && !found; at += strlen(names + at) + 1) {
        void *handle = dlopen(names + at, RTLD_LAZY | RTLD_NOLOAD);
        if (!handle)
            continue;
        found = dlsym(handle, symbol);
        if (found && object_at(found) == own)
            found = NULL;
        dlclose(handle);
    }
    free(names);
    return found;
}

/* Python loads its MPI late and privately, so the global scope is not enough. */
void *library_find_symbol(const char *symbol)
{
    void *found = dlsym(RTLD_NEXT, symbol);
    if (found)
        return found;
    return search_objects(symbol);
}

/* `start` comes in as an address in the library's code. */
static int find_code(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct library *library = data;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && library->start - start < segment->p_memsz) {
            library->start = start;
            library->end = start + segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

/* It may be asked at any time. An MPI 5 library with an ABI of its own answers -1. */
static int standard_abi_version(void *handle)
{
    int (*get_version)(int *major, int *minor) = NULL;
    int major = -1;
    int minor = -1;
    *(void **)&get_version = dlsym(handle, "PMPI_Abi_get_version");
    if (get_version)
        get_version(&major, &minor);
    return major;
}

static const char *family_of(void *handle, const char *path)
{
    int version = standard_abi_version(handle);
    if (version == 1)
        return "abi";
    /* Drafts and later versions of it have the marks of their family, but other handles. */
    if (version > 1 || strstr(path, "libmpi_abi"))
        return NULL;
    if (dlsym(handle, "ompi_mpi_comm_world"))
        return "openmpi";
    return dlsym(handle, "MPIR_Dup_fn") ? "mpich" : NULL;
}

static void load_plugin(struct library *library, const char *mpi_path)
{
    const char *family = family_of(library->handle, mpi_path);
    if (!family) {
        dprintf(STDERR_FILENO,
                "ferry: %s has neither Open MPI's binary interface, nor MPICH's, nor version 1 of "
                "the standard one, so Ferry leaves its calls alone.\n",
                mpi_path);
        return;
    }
    /* $ORIGIN would name the folder of whatever wraps dlopen, such as a sanitizer. */
    char folder[PATH_MAX] = "";
    char path[PATH_MAX + NAME_MAX];
    dlinfo(object_at(pmpi_symbols), RTLD_DI_ORIGIN, folder);
    snprintf(path, sizeof path, "%s/libferry-mpi-%s.so", folder, family);
    void *plugin = dlopen(path, RTLD_LAZY);
    plugin_start *start = NULL;
    if (plugin)
        *(void **)&start = dlsym(plugin, "ferry_mpi_plugin_start");
    if (start)
        library->plugin = start(library->real, is_linked);
    else
        dprintf(STDERR_FILENO,
                "ferry: MPI calls cannot take GPU memory: %s.\n  Build Ferry again, with the mpicc "
                "of %s on the PATH or in -DFERRY_MPICC_%s.\n",
                dlerror(), mpi_path, family);
}

static void find_calls(void *scope, mpi_function **real)
{
    for (int index = 0; index < CALL_COUNT; index++) {
        void *function = dlsym(scope, pmpi_symbols[index]);
        if (!function)
            function = dlsym(scope, call_symbol(index));
        *(void **)&real[index] = function;
    }
}

/* A program may ask for a call before it makes any, as for MPI_Session_init. */
__attribute__((constructor)) static void hide_early(void)
{
    mpi_function *real[CALL_COUNT];
    is_linked = dlsym(RTLD_NEXT, "PMPI_Comm_rank");
    if (is_linked) {
        find_calls(RTLD_NEXT, real);
        exports_hide_missing(real);
    }
    dlerror(); /* The program would take these failures for its own. */
}

static void open_library(struct library *library)
{
    void *unwrapped = library_find_symbol("PMPI_Comm_rank");
    if (!unwrapped)
        return;
    const struct link_map *object = object_at(unwrapped);
    if (!object || !object->l_name[0])
        return;
    /* The plug-in names no library, and finds the MPI's symbols in the global scope. */
    library->handle = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    if (!library->handle)
        return;
    library->start = (uintptr_t)unwrapped;
    dl_iterate_phdr(find_code, library);
    find_calls(library->handle, library->real);
    exports_hide_missing(library->real);
    load_plugin(library, object->l_name);
}

const struct library *library_find(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct library library;
    pthread_mutex_lock(&lock);
    if (!library.handle)
        open_library(&library);
    const struct library *found = library.handle ? &library : NULL;
    pthread_mutex_unlock(&lock);
    return found;
}
