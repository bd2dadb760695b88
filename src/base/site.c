#include "base/site.h"

#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/flag.h"
#include "base/hash.h"
#include "base/python.h"

/* A site has this bit, then a hash of its place that all processes share, then its entry. */
#define IN_TABLE ((uint64_t)1 << 63)
#define ENTRY_BITS ((uint64_t)0xffff)

enum {
    ENTRY_ALIGNMENT = 8,
    MEMOS = 4096,
    MEMO_WAYS = 4
};

_Static_assert(STATUS_FILE_SITES_BYTES / ENTRY_ALIGNMENT <= ENTRY_BITS + 1, "a site has room");

enum author {
    AUTHOR_USER = 1,
    AUTHOR_LIBRARY
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct site_table *own_table;

/* What has been worked out before. The key is kept mixed with the value, so that a reader needs no
 * lock to see that the two belong together. */
static struct memo {
    uint64_t check, value;
} memos[MEMOS];

static _Thread_local struct {
    const char *name;
    const void *place;
} wrapped;

static void forget_parent(void)
{
    pthread_mutex_init(&lock, NULL);
    if (own_table)
        memset(memos, 0, sizeof memos);
    own_table = NULL;
}

__attribute__((constructor)) static void register_handler(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

/* 0 if there is nothing. */
static uint64_t recall(uint64_t key)
{
    for (uint64_t way = 0; way < MEMO_WAYS; way++) {
        const struct memo *memo = &memos[(key + way) % MEMOS];
        uint64_t value = flag_load(&memo->value);
        if ((flag_load(&memo->check) ^ value) == key)
            return value;
    }
    return 0;
}

static uint64_t remember(uint64_t key, uint64_t value)
{
    uint64_t way = 0;
    while (way < MEMO_WAYS - 1 && flag_load(&memos[(key + way) % MEMOS].value))
        way++;
    flag_store(&memos[(key + way) % MEMOS].value, value);
    flag_store(&memos[(key + way) % MEMOS].check, key ^ value);
    return value;
}

/* ---- The table ---- */

static size_t bytes_of(const struct source *source)
{
    return offsetof(struct source, path) + strlen(source->path) + 1;
}

/* Where the table has the entry, or its size if it is full. Needs the lock. */
static size_t find_or_add(const struct source *source)
{
    size_t bytes = bytes_of(source);
    size_t at = 0;
    while (at < own_table->used) {
        const struct source *entry = (const struct source *)(own_table->entries + at);
        if (bytes_of(entry) == bytes && memcmp(entry, source, bytes) == 0)
            return at;
        at += size_round_up(bytes_of(entry), ENTRY_ALIGNMENT);
    }
    if (at + sizeof *source > sizeof own_table->entries)
        return sizeof own_table->entries;
    memcpy(own_table->entries + at, source, bytes);
    flag_store(&own_table->used, at + size_round_up(bytes, ENTRY_ALIGNMENT));
    return at;
}

static uint64_t enter(struct source *source, const char *name, const void *address)
{
    snprintf(source->name, sizeof source->name, "%s", name ? name : "");
    pthread_mutex_lock(&lock);
    if (!own_table)
        own_table = status_file_map(0, sizeof *own_table);
    size_t at = own_table && source->path[0] ? find_or_add(source) : SIZE_MAX;
    pthread_mutex_unlock(&lock);
    if (at >= sizeof own_table->entries)
        return (uintptr_t)address;
    uint64_t place = hash_add_text(source->position, basename(source->path));
    return IN_TABLE | (place & ~ENTRY_BITS) | at / ENTRY_ALIGNMENT;
}

static size_t entry_of(uint64_t site)
{
    return (site & ENTRY_BITS) * ENTRY_ALIGNMENT;
}

uint64_t site_address(uint64_t site)
{
    return site & IN_TABLE ? 0 : site;
}

bool sites_differ(uint64_t a, uint64_t b)
{
    return a & b & IN_TABLE && (a ^ b) & ~ENTRY_BITS;
}

/* It was written by another process. */
static bool end_texts(struct source *source)
{
    source->name[sizeof source->name - 1] = source->path[sizeof source->path - 1] = '\0';
    return source->path[0];
}

bool site_find(const struct site_table *table, uint64_t site, struct source *source)
{
    size_t used = table ? size_min(flag_load(&table->used), sizeof table->entries) : 0;
    if (!(site & IN_TABLE) || entry_of(site) >= used)
        return false;
    memset(source, 0, sizeof *source);
    memcpy(source, table->entries + entry_of(site),
           size_min(sizeof *source, used - entry_of(site)));
    return end_texts(source);
}

bool site_find_own(uint64_t site, struct source *source)
{
    return site_find(own_table, site, source);
}

bool site_find_in(int64_t pid, uint64_t site, struct source *source)
{
    if (pid == getpid())
        return site_find_own(site, source);
    int file = site & IN_TABLE ? status_file_open(pid) : -1;
    if (file < 0)
        return false;
    off_t at = (off_t)(offsetof(struct site_table, entries) + entry_of(site));
    bool is_read = pread(file, source, sizeof *source, at) == sizeof *source;
    close(file);
    return is_read && end_texts(source);
}

/* ---- Native code ---- */

/* Not dladdr, which waits while another thread's dlopen runs constructors. */
static int match_module(struct dl_phdr_info *module, size_t bytes, void *argument)
{
    (void)bytes;
    struct source *source = argument;
    uint64_t address = source->position - module->dlpi_addr;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD || address - part->p_vaddr >= part->p_memsz)
            continue;
        source->position = address;
        snprintf(source->path, sizeof source->path, "%s",
                 module->dlpi_name[0] ? module->dlpi_name : "/proc/self/exe");
        return 1;
    }
    return 0;
}

__attribute__((cold)) static uint64_t enter_native(const char *name, const void *address)
{
    /* One byte back from the return address lies inside the call instruction. */
    struct source source = {.position = (uintptr_t)address - 1};
    struct stat status = {0};
    dl_iterate_phdr(match_module, &source);
    char *path = realpath(source.path, NULL);
    strncpy(source.path, path ? path : "", sizeof source.path - 1);
    free(path);
    stat(source.path, &status);
    source.file_bytes = (uint64_t)status.st_size;
    return enter(&source, name, address);
}

/* ---- Python ---- */

/* A user's folder may have the name of a package, but is none. */
static bool is_in_package(const char *path, const char *folder)
{
    for (const char *at = path; (at = strstr(at, folder)); at++) {
        char marker[PATH_MAX + sizeof "__init__.py"];
        snprintf(marker, sizeof marker, "%.*s__init__.py", (int)(at + strlen(folder) - path), path);
        if (access(marker, F_OK) == 0)
            return true;
    }
    return false;
}

__attribute__((cold)) static enum author find_author(const struct python_frame *frame)
{
    static const char *const packages[] = {"/torch/", "/cupy/", "/cupyx/", "/mpi4py/"};
    char path[PATH_MAX];
    python_file(frame, path);
    for (size_t i = 0; i < sizeof packages / sizeof *packages; i++)
        if (is_in_package(path, packages[i]))
            return AUTHOR_LIBRARY;
    /* What stands between a `with` and the library's generator, and the frame of a call from C. */
    bool is_glue = strcmp(basename(path), "contextlib.py") == 0 || strcmp(path, "<shim>") == 0;
    return is_glue ? AUTHOR_LIBRARY : AUTHOR_USER;
}

static bool is_library(const struct python_frame *frame)
{
    uint64_t key = python_function_key(frame);
    uint64_t author = recall(key);
    return (author ? author : remember(key, find_author(frame))) == AUTHOR_LIBRARY;
}

__attribute__((cold)) static uint64_t enter_python(const struct python_frame *frame,
                                                   const char *name, const void *address)
{
    struct source source = {.position = (uint64_t)python_line(frame), .is_python = true};
    python_file(frame, source.path);
    return enter(&source, name, address);
}

/* ---- Taking ---- */

void site_set(const char *name, const void *place)
{
    wrapped = (__typeof__(wrapped)){name, place};
}

uint64_t site_take(const void *own)
{
    const char *name = wrapped.name;
    const void *address = wrapped.place ? wrapped.place : own;
    site_set(NULL, NULL);
    return site_at(name, address);
}

uint64_t site_at(const char *name, const void *place)
{
    if ((uintptr_t)place & IN_TABLE)
        return (uintptr_t)place;
    const struct python_frame *frame = python_frame();
    while (frame && is_library(frame))
        frame = python_caller(frame);
    uint64_t key = hash_add(frame ? python_place_key(frame) : (uintptr_t)place, (uintptr_t)name);
    uint64_t site = recall(key);
    if (site)
        return site;
    return remember(key, frame ? enter_python(frame, name, place) : enter_native(name, place));
}
