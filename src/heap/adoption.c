/* Private memory that has become shared, and must be private again in a forked child. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "heap/heap.h"

struct adoption {
    void *pages;
    size_t bytes;
    void *snapshot; /* during a fork */
    struct adoption *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct adoption *adoptions;

/* `to` is zeroed, and takes memory only where it is written. A sanitizer must not see this read the
 * guards between the program's variables, so it is no memcpy. */
__attribute__((no_sanitize_address)) static void copy_nonzero(void *to, const void *from,
                                                              size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
        uint64_t word = ((const volatile uint64_t *)from)[i];
        if (word)
            ((uint64_t *)to)[i] = word;
    }
}

/* The parent goes on writing once the child exists, so the copy is made before. */
static void take_snapshots(void)
{
    pthread_mutex_lock(&lock);
    for (struct adoption *each = adoptions; each; each = each->next) {
        each->snapshot = mmap(NULL, each->bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (each->snapshot != MAP_FAILED)
            copy_nonzero(each->snapshot, each->pages, each->bytes);
    }
}

static void drop_snapshots(void)
{
    for (struct adoption *each = adoptions; each; each = each->next)
        if (each->snapshot != MAP_FAILED)
            munmap(each->snapshot, each->bytes);
    pthread_mutex_unlock(&lock);
}

/* With no snapshot, the child had better fault than write to its parent's memory. */
static void install_snapshots(void)
{
    for (struct adoption *each = adoptions, *next = NULL; each; each = next) {
        next = each->next;
        if (each->snapshot == MAP_FAILED ||
            !pages_remap(each->snapshot, each->bytes, each->bytes, each->pages))
            mprotect(each->pages, each->bytes, PROT_READ);
        free(each);
    }
    adoptions = NULL;
    pthread_mutex_unlock(&lock);
}

/* Registered ahead of the program's handlers, whose writes must all reach the child's copy. */
__attribute__((constructor)) static void register_handlers(void)
{
    pthread_atfork(take_snapshots, drop_snapshots, install_snapshots);
}

static bool overlaps(const void *pages, size_t bytes, uintptr_t start, uintptr_t end)
{
    return (uintptr_t)pages < end && start < (uintptr_t)pages + bytes;
}

/* Needs the lock. */
static ferry_status check_new(const void *pages, size_t bytes)
{
    for (const struct adoption *each = adoptions; each; each = each->next)
        if (overlaps(pages, bytes, (uintptr_t)each->pages, (uintptr_t)each->pages + each->bytes))
            return error_set(FERRY_ERR_ARGUMENT, "the pages at %p have been adopted before", pages);
    return FERRY_OK;
}

/* Without /proc, the caller is trusted. */
static bool is_private_and_writable(const void *pages, size_t bytes)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t room = 0;
    bool is_fit = true;
    while (maps && is_fit && getline(&line, &room, maps) > 0) {
        char *rest = NULL;
        uintptr_t start = strtoul(line, &rest, 16);
        uintptr_t end = strtoul(rest + 1, &rest, 16);
        is_fit = !overlaps(pages, bytes, start, end) || (rest[2] == 'w' && rest[4] == 'p');
    }
    free(line);
    if (maps)
        fclose(maps);
    return is_fit;
}

ferry_status adoption_check(void *pages, size_t bytes)
{
    pthread_mutex_lock(&lock);
    ferry_status status = check_new(pages, bytes);
    pthread_mutex_unlock(&lock);
    TRY(status);
    return msync(pages, bytes, MS_ASYNC) == 0 && is_private_and_writable(pages, bytes)
               ? FERRY_OK
               : error_set(FERRY_ERR_ARGUMENT,
                           "the %zu bytes at %p are not all mapped, private and writable", bytes,
                           pages);
}

/* Needs the lock. Another rank of this process may have taken the pages since the check. */
static ferry_status replace_pages(void *pages, size_t bytes, void *shared)
{
    TRY(check_new(pages, bytes));
    struct adoption *adoption = malloc(sizeof *adoption);
    if (!adoption)
        return error_system("allocate memory");
    copy_nonzero(shared, pages, bytes);
    if (!pages_remap(shared, 0, bytes, pages)) {
        free(adoption);
        return error_system("map shared memory");
    }
    madvise(pages, bytes, MADV_DODUMP);
    *adoption = (struct adoption){pages, bytes, NULL, adoptions};
    adoptions = adoption;
    return FERRY_OK;
}

ferry_status adoption_share(void *pages, size_t bytes, void *shared)
{
    pthread_mutex_lock(&lock);
    ferry_status status = replace_pages(pages, bytes, shared);
    pthread_mutex_unlock(&lock);
    return status;
}

/* UCX hooks the C library's function, and loses its last argument. */
bool pages_remap(void *from, size_t old_bytes, size_t bytes, void *to)
{
    return syscall(SYS_mremap, from, old_bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != -1;
}
