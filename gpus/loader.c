#include "loader.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "call.h"
#include "doctor/elf_file.h"

#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

symbol_finder *loader_dlsym(void)
{
    static symbol_finder *_Atomic known;
    if (!known)
        known = (symbol_finder *)dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
    return known;
}

struct search {
    ElfW(Addr) address;
    const char *path;
};

static int look_in(struct dl_phdr_info *object, size_t bytes, void *context)
{
    (void)bytes;
    struct search *search = context;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD &&
            search->address - object->dlpi_addr - part->p_vaddr < part->p_memsz) {
            search->path = object->dlpi_name[0] ? object->dlpi_name : (char *)getauxval(AT_EXECFN);
            return 1;
        }
    return 0;
}

/* Not dladdr, which reads the object's whole table of symbols. */
const char *loader_object(const void *address)
{
    struct search search = {(ElfW(Addr))address, ""};
    dl_iterate_phdr(look_in, &search);
    return search.path;
}

bool loader_is_nvidia(const char *object)
{
    static const char *const starts[] = {
        "libcuda.so",  "libcudart",   "libcudadebugger", "libcublas",  "libcudnn",
        "libcufft.so", "libcufile",   "libcupti",        "libcurand",  "libcusolver",
        "libcusparse", "libcutensor", "libnpp",          "libnvidia-", "libnvjpeg",
        "libnvperf",   "libnvrtc",    "libnvcuvid",      "nvidia-",    "libsanitizer-"};
    const char *name = basename(object);
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

enum held_runtime loader_held_runtime(const char *object)
{
    struct elf_file file;
    /* The program may have left the folder from which it was started. */
    elf_open(object == (char *)getauxval(AT_EXECFN) ? "/proc/self/exe" : object, &file);
    enum held_runtime held = HOLDS_NO_RUNTIME;
    if (elf_section_contains(&file, ".rodata", "insufficient for CUDA runtime version"))
        held = elf_section_contains(&file, ".rodata", LINKED_ENTRY) ? HOLDS_WRAPPED_RUNTIME
                                                                    : HOLDS_RUNTIME;
    elf_close(&file);
    return held;
}
