/* One-sided calls on a window. Each has a zone of its own there, so their order does not show. */
#include <stdlib.h>

#include "mpi/step.h"

enum {
    ACCESSES = 4, /* of a rank */
    MOST_BYTES = 24 * KIB
};

enum kind {
    PUT,
    GET,
    ACCUMULATE,
    GET_ACCUMULATE,
    FETCH_AND_OP,
    COMPARE_AND_SWAP,
    KINDS
};

enum sync {
    FENCE,
    START,
    UNLOCK,
    UNLOCK_ALL,
    FLUSH,
    FLUSH_LOCAL,
    FLUSH_ALL,
    FLUSH_LOCAL_ALL,
    REQUESTS,
    SYNCS
};

struct access {
    enum kind kind;
    int target, count;
    MPI_Datatype element;
    MPI_Op op;
    struct region origin, compare, result;
};

static struct access access_random(const struct team *team)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, MPI_MAX, MPI_REPLACE, MPI_NO_OP};
    struct access access = {.kind = pick(&local, KINDS), .count = 1, .element = MPI_INT};
    access.target = pick(&local, team->size);
    access.op = ops[pick(&local, access.kind == ACCUMULATE ? 4 : 5)];
    if (access.kind <= GET)
        access.element = element_random(&local);
    uint64_t seed = random_next(&local);
    bool is_single = access.kind >= FETCH_AND_OP;
    /* The MPIs accumulate only from simple types reliably. */
    MPI_Datatype types[2] = {MPI_INT, MPI_INT};
    for (int i = 0; i < 2 && !is_single; i++) {
        if (access.kind <= GET) {
            types[i] = shape_create(seed, access.element);
        } else if (seed % 2) {
            MPI_Type_vector(3, 2, 2 + pick(&local, 3), MPI_INT, &types[i]);
            MPI_Type_commit(&types[i]);
        }
    }
    if (!is_single)
        access.count += size_random(&local) % MOST_BYTES / type_size(types[0]);
    access.origin = region_create(types[0], access.count);
    access.result = region_create(types[1], access.count);
    access.compare = region_create(MPI_INT, 1);
    if (access.element == MPI_DATATYPE_NULL)
        access.element = MPI_BYTE;
    access.count *= type_size(types[0]) / type_size(access.element);
    record("  kind %d at rank %d", access.kind, access.target);
    return access;
}

#define ITEMS(region) access->region.base, access->region.count, access->region.type
#define TARGET access->target, place, access->count, access->element
#define EITHER(name, with_request, ...)                                                            \
    (request ? CALL(with_request, __VA_ARGS__, window, request) : CALL(name, __VA_ARGS__, window))

static int issue(const struct access *access, MPI_Aint place, MPI_Win window, MPI_Request *request)
{
    switch (access->kind) {
    case PUT:
        return EITHER(Put, Rput, ITEMS(origin), TARGET);
    case GET:
        return EITHER(Get, Rget, ITEMS(result), TARGET);
    case ACCUMULATE:
        return EITHER(Accumulate, Raccumulate, ITEMS(origin), TARGET, access->op);
    case GET_ACCUMULATE:
        return EITHER(Get_accumulate, Rget_accumulate, ITEMS(origin), ITEMS(result), TARGET,
                      access->op);
    case FETCH_AND_OP:
        return MPI_Fetch_and_op(access->origin.base, access->result.base, MPI_INT, access->target,
                                place, access->op, window);
    default:
        return MPI_Compare_and_swap(access->origin.base, access->compare.base, access->result.base,
                                    MPI_INT, access->target, place, window);
    }
}

static void open_epoch(enum sync sync, const struct team *team, MPI_Win window)
{
    MPI_Group group = MPI_GROUP_NULL;
    if (sync == FENCE) {
        MPI_Win_fence(0, window);
    } else if (sync == START) {
        MPI_Comm_group(team->comm, &group);
        MPI_Win_post(group, 0, window);
        MPI_Win_start(group, 0, window);
        MPI_Group_free(&group);
    } else if (sync == UNLOCK) {
        for (int rank = 0; rank < team->size; rank++)
            MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    } else {
        MPI_Win_lock_all(0, window);
    }
}

/* Completes at least the calls to `rank`. It is called for each rank in turn. */
static void complete_at(enum sync sync, int rank, MPI_Win window)
{
    static int (*const for_one[SYNCS])(int, MPI_Win) = {
        [UNLOCK] = MPI_Win_unlock, [FLUSH] = MPI_Win_flush, [FLUSH_LOCAL] = MPI_Win_flush_local};
    static int (*const for_all[SYNCS])(MPI_Win) = {[START] = MPI_Win_complete,
                                                   [UNLOCK_ALL] = MPI_Win_unlock_all,
                                                   [FLUSH_ALL] = MPI_Win_flush_all,
                                                   [FLUSH_LOCAL_ALL] = MPI_Win_flush_local_all};
    if (for_one[sync])
        for_one[sync](rank, window);
    else if (rank == 0 && for_all[sync])
        for_all[sync](window);
    else if (rank == 0 && sync == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
}

/* The atomics have no request, and MPICH 4.0 completes one too early if host memory has gaps. */
static bool needs_flush(const struct access *access)
{
#ifndef OPEN_MPI
    if (access->kind <= GET && !is_predefined(access->origin.type))
        return true;
#endif
    return access->kind >= FETCH_AND_OP;
}

/* MPICH 4.0's local flushes may miss a get. The layer mends that, but only for device memory. */
static enum sync sync_random(const struct access *accesses)
{
    enum sync sync = pick(&plan, SYNCS);
    record("  synchronisation %d", sync);
    bool is_reliable = true;
#ifndef OPEN_MPI
    for (const struct access *each = accesses; each < accesses + ACCESSES; each++)
        is_reliable &= region_is_on_device(&each->origin) && region_is_on_device(&each->result);
#else
    (void)accesses;
#endif
    if (!is_reliable && (sync == FLUSH_LOCAL || sync == FLUSH_LOCAL_ALL))
        return sync == FLUSH_LOCAL ? FLUSH : FLUSH_ALL;
    return sync;
}

static void run_epoch(struct access *accesses, const struct team *team, int zone,
                      const MPI_Aint *starts, MPI_Win window)
{
    enum sync sync = sync_random(accesses);
    MPI_Request requests[ACCESSES];
    open_epoch(sync, team, window);
    for (int i = 0; i < ACCESSES; i++) {
        bool has_request = sync == REQUESTS || (sync >= FLUSH && random_one_in(&local, 3));
        requests[i] = MPI_REQUEST_NULL;
        MPI_Aint place = starts[accesses[i].target] + (MPI_Aint)(team->rank * ACCESSES + i) * zone;
        CHECK(issue(&accesses[i], place, window, has_request ? &requests[i] : NULL) == MPI_SUCCESS);
        if (sync == REQUESTS && needs_flush(&accesses[i]))
            MPI_Win_flush(accesses[i].target, window);
    }
    if (sync == REQUESTS)
        complete(ACCESSES, requests, NULL);
    for (int rank = 0; rank < team->size; rank++) {
        complete_at(sync, rank, window);
        /* Nothing may write the buffers after this, and nothing may read them. */
        for (struct access *each = accesses; each < accesses + ACCESSES; each++)
            if (each->target == rank) {
                region_record("origin", &each->origin);
                region_record("result", &each->result);
                region_refill(&each->origin);
                region_refill(&each->result);
            }
    }
    MPI_Waitall(ACCESSES, requests, MPI_STATUSES_IGNORE);
    if (sync == START)
        MPI_Win_wait(window);
    else if (sync >= FLUSH)
        MPI_Win_unlock_all(window);
}

/* `starts` gets the displacement of each rank's first byte. */
static MPI_Win expose(const struct buffer *part, MPI_Comm comm, MPI_Aint *starts)
{
    MPI_Win window = MPI_WIN_NULL;
    MPI_Aint start = 0;
    if (!getenv("TEST_MPI_DYNAMIC")) {
        MPI_Win_create(part->data, (MPI_Aint)part->bytes, 1, MPI_INFO_NULL, comm, &window);
        return window;
    }
    MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window);
    MPI_Win_attach(window, part->data, (MPI_Aint)part->bytes);
    MPI_Get_address(part->data, &start);
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, comm);
    return window;
}

/* The MPI allocates the window's memory, or else it is of any kind. */
static void use_window(bool is_allocated)
{
    struct team team = team_random(0);
    struct access accesses[ACCESSES];
    int zone = 0;
    for (struct access *each = accesses; each < accesses + ACCESSES; each++) {
        *each = access_random(&team);
        /* MPICH 4.0 misplaces a window whose size is not a multiple of 16. */
        int bytes = (each->count * type_size(each->element) + 15) / 16 * 16;
        zone = bytes > zone ? bytes : zone;
    }
    MPI_Allreduce(MPI_IN_PLACE, &zone, 1, MPI_INT, MPI_MAX, team.comm);
    size_t bytes = (size_t)zone * ACCESSES * team.size;
    char *exposed = NULL;
    MPI_Win window = MPI_WIN_NULL;
    struct buffer part = {0};
    uint64_t seed = random_next(&local);
    if (is_allocated) {
        MPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, team.comm, &exposed, &window);
    } else {
        part = memory_create(bytes, 0, seed);
        exposed = part.image;
    }
    bytes_fill(exposed, bytes, random_next(&local));
    /* Half of the comparisons succeed. */
    for (size_t at = 0; at < bytes; at += zone)
        *(int *)(exposed + at) = 0;
    for (int i = 0; i < ACCESSES; i++) {
        *(int *)accesses[i].compare.memory.image = pick(&local, 2);
        buffer_upload(&accesses[i].compare.memory);
    }
    if (!is_allocated)
        buffer_upload(&part);
    rank_enter(&self);
    MPI_Aint starts[MAX_RANKS] = {0};
    if (!is_allocated)
        window = expose(&part, team.comm, starts);
    MPI_Barrier(team.comm);

    run_epoch(accesses, &team, zone, starts, window);
    MPI_Barrier(team.comm);
    MPI_Win_lock(MPI_LOCK_SHARED, team.rank, 0, window);
    if (!is_allocated)
        buffer_download(&part);
    rank_enter(&self);
    record_bytes("window", exposed, bytes);
    MPI_Win_unlock(team.rank, window);
    MPI_Win_free(&window);
    if (!is_allocated)
        memory_free(&part);
    for (struct access *each = accesses; each < accesses + ACCESSES; each++) {
        region_free(&each->origin);
        region_finish("compared", &each->compare);
        region_finish("result", &each->result);
    }
    team_leave(&team);
}

void step_window(void)
{
    use_window(true);
}

void step_created_window(void)
{
    use_window(getenv("TEST_MPI_ALLOCATE"));
}
