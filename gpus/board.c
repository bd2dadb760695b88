#include "board.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"

/* Neighbouring locks would merge, so processes' places are two apart. */
enum {
    PIDS = 1 << 22,
    AREA = 2 * PIDS
};

/* A lock is not shown to its own descriptor. */
static int for_writing = -1, for_reading = -1;

static void open_once(void)
{
    for_writing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for_reading = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void open_board(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
}

static void write_note(short type, off_t start, off_t length)
{
    open_board();
    fcntl(for_writing, F_OFD_SETLK,
          &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

/* Any note in the range. */
static bool find_note(off_t start, off_t length, struct flock *note)
{
    open_board();
    *note = (struct flock){.l_type = F_WRLCK, .l_start = start, .l_len = length};
    return length > 0 && fcntl(for_reading, F_OFD_GETLK, note) == 0 && note->l_type == F_RDLCK;
}

static off_t area_of(const void *key, size_t bytes)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < bytes; at += sizeof hash) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)key + at, sizeof bits);
        hash = hash_add(hash, bits);
    }
    return (off_t)(hash / 4 / AREA * AREA);
}

void board_note_owner(const cu_ipc_handle *handle, const struct device *owner)
{
    write_note(F_RDLCK, area_of(handle, sizeof *handle), owner->gpu + 1);
}

int board_owner(const cu_ipc_handle *handle)
{
    struct flock note;
    return find_note(area_of(handle, sizeof *handle), 1, &note) ? (int)note.l_len - 1 : -1;
}

static off_t place_of(int gpu, int pid)
{
    cu_uuid uuid = plan_uuid(devices_plan(), gpu);
    return area_of(&uuid, sizeof uuid) + 2 * (off_t)pid;
}

void board_note_use(const struct device *device, bool is_used)
{
    static _Atomic bool noted[PLAN_MOST_GPUS];
    if (noted[device->gpu] != is_used && atomic_exchange(&noted[device->gpu], is_used) != is_used)
        write_note(is_used ? F_RDLCK : F_UNLCK, place_of(device->gpu, getpid()), 1);
}

int board_next_user(int gpu, int after)
{
    off_t start = place_of(gpu, after + 1), none = place_of(gpu, PIDS), lowest = none;
    for (struct flock note; find_note(start, lowest - start, &note) && note.l_start >= start;)
        lowest = note.l_start;
    return lowest == none ? 0 : (int)(lowest - place_of(gpu, 0)) / 2;
}
