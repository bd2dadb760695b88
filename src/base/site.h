/* Where a call was made, and by what name, in one word: a site. The first call from each place adds
 * it to a table in the process's status file, and the word says where. If the table is full, the
 * word is the plain return address. */
#ifndef FERRY_BASE_SITE_H
#define FERRY_BASE_SITE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/status_file.h"

enum {
    SITE_NAME_BYTES = 64
};

/* In the table it ends with its path. */
struct source {
    uint64_t position;   /* a line of Python, or an address as addr2line takes it */
    uint64_t file_bytes; /* of a binary */
    uint8_t is_python;
    char name[SITE_NAME_BYTES]; /* of the front end's function, or "" */
    char path[PATH_MAX];
};

/* Its process adds an entry, and then raises `used`. */
struct site_table {
    uint64_t used;
    char entries[STATUS_FILE_SITES_BYTES - sizeof(uint64_t)];
};

/* The site of the call that the thread is in: the one that a wrapper has set, or else `own`. */
uint64_t site_take(const void *own);
/* The same for a wrapper that asks itself, with the arguments of site_set. */
uint64_t site_at(const char *name, const void *place);
/* For wrappers. `place` is a return address or a site, and `name` a constant or NULL. */
void site_set(const char *name, const void *place);

/* Whether two sites are known to be different places. They may be of any processes and machines. */
bool sites_differ(uint64_t a, uint64_t b);

/* These are false if the site is not in the table: that given, this process's, or another's. */
bool site_find(const struct site_table *table, uint64_t site, struct source *source);
bool site_find_own(uint64_t site, struct source *source);
bool site_find_in(int64_t pid, uint64_t site, struct source *source);

/* A plain address, or 0 for a site in the table. */
uint64_t site_address(uint64_t site);

#endif
