/* Directed cases on windows in device memory: who waits for whom, target types, and misuse. */
#include <ferry_buffers.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi/directed.h"

enum {
    LATE_US = 100000
};

static MPI_Win window_over(const struct buffer *buffer, int unit)
{
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(buffer->data, (MPI_Aint)buffer->bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    return window;
}

static float get_first(int rank, MPI_Win window)
{
    float got = -1;
    MPI_Get(&got, 1, MPI_FLOAT, rank, 0, 1, MPI_FLOAT, window);
    return got; /* a call to a device is complete at once */
}

/* Rank 0 writes its part late. Each kind of epoch must hold the others back until it has. */
void case_device_window_epochs(void)
{
    struct buffer part = floats(SMALL, 0);
    MPI_Win window = window_over(&part, sizeof(float));
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Win_get_group(window, &group);
    for (int round = 1; round <= 4; round++) {
        check_describe("round %d", round);
        if (round >= 3 && self.index == 0)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Barrier(MPI_COMM_WORLD);
        if (self.index == 0) {
            usleep(LATE_US);
            floats_set(&part, (float)round);
        }
        if (round >= 3 && self.index == 0)
            MPI_Win_unlock(0, window);
        if (round == 1) {
            MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
        } else if (round == 2) {
            MPI_Win_post(group, 0, window);
            MPI_Win_start(group, 0, window);
        } else if (round == 3) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        } else {
            MPI_Win_lock_all(0, window);
        }
        CHECK(get_first(0, window) == (float)round);
        if (round == 1) {
            MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        } else if (round == 2) {
            MPI_Win_complete(window);
            MPI_Win_wait(window);
        } else if (round == 3) {
            MPI_Win_unlock(0, window);
        } else {
            MPI_Win_unlock_all(window);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Group_free(&group);
    MPI_Win_free(&window);
    memory_free(&part);
}

/* Every rank counts up three numbers of rank 0's: by a sum, by swaps, and under a lock. */
void case_device_window_counters(void)
{
    enum {
        ROUNDS = 50
    };
    struct buffer part = floats(self.index ? 0 : 3, 0);
    MPI_Win window = window_over(&part, sizeof(int));
    int one = 1;
    for (int round = 0, last = -1, seen = 0; round < ROUNDS; round++) {
        int old = 0;
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Fetch_and_op(&one, &old, MPI_INT, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        CHECK(old > last);
        last = old;
        do {
            old = seen;
            MPI_Compare_and_swap(&(int){old + 1}, &old, &seen, MPI_INT, 0, 1, window);
            MPI_Win_flush(0, window);
        } while (seen != old);
        MPI_Win_unlock(0, window);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(&old, 1, MPI_INT, 0, 2, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
        old++;
        MPI_Put(&old, 1, MPI_INT, 0, 2, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
    for (size_t i = 0; i < part.bytes / sizeof(int); i++)
        ((int *)part.image)[i] = ROUNDS * world_size;
    buffer_verify(&part, "the counters");
    memory_free(&part);
}

/* The readers hold the lock in turns that overlap, until a writer has got in between. */
void case_device_window_fairness(void)
{
    struct buffer part = floats(1, 0);
    MPI_Win window = window_over(&part, sizeof(float));
    usleep((useconds_t)(self.index * LATE_US / 10));
    for (float seen = 0; seen == 0; MPI_Win_unlock(0, window)) {
        bool writes = self.index == world_size - 1;
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window);
        if (writes)
            MPI_Put(&(float){1}, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, window);
        seen = get_first(0, window);
        usleep(LATE_US / 5);
    }
    MPI_Win_free(&window);
    floats_finish(&part, self.index == 0);
}

/* More pieces and more bytes than a porter takes at once, in an order that no loop describes. */
static void scatter_floats(void)
{
    enum {
        BLOCKS = 6000,
        LENGTH = 13,
        PITCH = 16,
        FLOATS = BLOCKS * LENGTH
    };
    static int places[BLOCKS];
    struct buffer part = floats((size_t)BLOCKS * PITCH, 1);
    struct buffer own = floats(FLOATS, 0);
    MPI_Win window = window_over(&part, sizeof(float));
    MPI_Datatype type = MPI_DATATYPE_NULL;
    for (int block = 0; block < BLOCKS; block++)
        places[block] = block * 7 % BLOCKS * PITCH + block % 3;
    MPI_Type_create_indexed_block(BLOCKS, LENGTH, places, MPI_FLOAT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < FLOATS; i++) {
        ((float *)own.image)[i] = (float)i;
        ((float *)part.image)[places[i / LENGTH] + i % LENGTH] = 2.0F * (float)i;
    }
    buffer_upload(&own);
    MPI_Win_fence(0, window);
    MPI_Put(own.data, FLOATS, MPI_FLOAT, partner(), 0, 1, type, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(own.data, FLOATS, MPI_FLOAT, partner(), 0, 1, type, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(own.data, FLOATS, MPI_FLOAT, partner(), 0, 1, type, window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < FLOATS; i++)
        ((float *)own.image)[i] *= 2;
    buffer_verify(&own, "what came back");
    buffer_verify(&part, "the window");
    MPI_Type_free(&type);
    MPI_Win_free(&window);
    memory_free(&own);
    memory_free(&part);
}

/* A pair has a gap, which must stay as it is. */
static void locate_maximum(void)
{
    struct pair {
        double value;
        int index, gap;
    } own[] = {{5, 1, 0}, {-5, 1, 0}};
    struct buffer part = floats(3 * sizeof *own / sizeof(float), 0);
    struct pair *pairs = (struct pair *)part.image;
    MPI_Datatype ends = MPI_DATATYPE_NULL;
    pairs[0].gap = 77;
    buffer_upload(&part);
    MPI_Win window = window_over(&part, 1);
    MPI_Type_vector(2, 1, 2, MPI_DOUBLE_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_fence(0, window);
    MPI_Accumulate(own, 2, MPI_DOUBLE_INT, partner(), 0, 1, ends, MPI_MAXLOC, window);
    MPI_Win_fence(0, window);
    pairs[0] = (struct pair){5, 1, 77};
    buffer_verify(&part, "the pairs");
    MPI_Type_free(&ends);
    MPI_Win_free(&window);
    memory_free(&part);
}

void case_device_window_types(void)
{
    scatter_floats();
    locate_maximum();
}

static void *attribute(MPI_Win window, int key)
{
    void *value = NULL;
    int is_set = 0;
    MPI_Win_get_attr(window, key, &value, &is_set);
    CHECK(is_set);
    return value;
}

static void reach_too_far(void *data, MPI_Win window)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype backwards = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, -1, MPI_FLOAT, &backwards);
    MPI_Type_commit(&backwards);
    FAILS(MPI_Put(data, 2, MPI_FLOAT, partner(), SMALL - 1, 2, MPI_FLOAT, window),
          MPI_ERR_RMA_RANGE);
    FAILS(MPI_Put(data, 2, MPI_FLOAT, partner(), 0, 1, backwards, window), MPI_ERR_RMA_RANGE);
    FAILS(
        MPI_Rget(data, 1, MPI_FLOAT, partner(), (MPI_Aint)1 << 62, 1, MPI_FLOAT, window, &request),
        MPI_ERR_RMA_RANGE);
    CHECK(request == MPI_REQUEST_NULL);
    FAILS(MPI_Fetch_and_op(data, &(float){0}, MPI_FLOAT, partner(), SMALL, MPI_SUM, window),
          MPI_ERR_RMA_RANGE);
    FAILS(MPI_Put(data, 2, MPI_FLOAT, partner(), 0, 1, MPI_FLOAT, window), MPI_ERR_TRUNCATE);
    FAILS(MPI_Get(data, 0, MPI_FLOAT, partner(), 0, 1, MPI_FLOAT, window), MPI_ERR_TRUNCATE);
    FAILS(MPI_Get(data, 1, MPI_FLOAT, world_size, 0, 1, MPI_FLOAT, window), MPI_ERR_RANK);
    MPI_Type_free(&backwards);
}

void case_device_window_errors(void)
{
    struct buffer part = floats(SMALL, 1);
    struct buffer own = floats(SMALL, 2);
    MPI_Win window = MPI_WIN_NULL;
    errors_count_on(MPI_COMM_WORLD);
    FAILS(MPI_Win_create(part.data, self.index ? 4 : 1024 * MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                         &window),
          self.index ? MPI_ERR_OTHER : MPI_ERR_BUFFER);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);

    window = window_over(&part, sizeof(float));
    CHECK(attribute(window, MPI_WIN_BASE) == part.data);
    CHECK(*(MPI_Aint *)attribute(window, MPI_WIN_SIZE) == (MPI_Aint)part.bytes);
    CHECK(*(int *)attribute(window, MPI_WIN_DISP_UNIT) == sizeof(float));
    CHECK(*(int *)attribute(window, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_CREATE);
    errors_count_on_window(window);
    FAILS(MPI_Put(own.data, 1, MPI_FLOAT, partner(), 0, 1, MPI_FLOAT, window), MPI_ERR_RMA_SYNC);
    MPI_Win_lock_all(0, window);
    reach_too_far(own.data, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    floats_finish(&own, 2);
    floats_finish(&part, 1);
}

static MPI_Aint partners(const void *address)
{
    MPI_Aint value = 0;
    MPI_Get_address(address, &value);
    MPI_Sendrecv_replace(&value, 1, MPI_AINT, partner(), 0, partner(), 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return value;
}

static void span_two_regions(MPI_Win window)
{
    struct buffer part = floats(3, 1);
    MPI_Datatype ends = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, 2, MPI_FLOAT, &ends);
    MPI_Type_commit(&ends);
    for (int i = 0; i < 3; i += 2)
        MPI_Win_attach(window, (float *)part.data + i, sizeof(float));
    MPI_Aint address = partners(part.data);
    MPI_Win_fence(0, window);
    FAILS(MPI_Put((float[3]){0}, 3, MPI_FLOAT, partner(), address, 3, MPI_FLOAT, window),
          MPI_ERR_RMA_RANGE);
    MPI_Put((float[]){5, 6}, 2, MPI_FLOAT, partner(), address, 1, ends, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int i = 0; i < 3; i += 2)
        MPI_Win_detach(window, (float *)part.data + i);
    memcpy(part.image, (float[]){5, 1, 6}, part.bytes);
    buffer_verify(&part, "the regions");
    MPI_Type_free(&ends);
    memory_free(&part);
}

static void attach_too_many(MPI_Win window)
{
    enum {
        MOST = 256
    };
    struct buffer many = floats(MOST + 1, 0);
    float *each = (float *)many.data;
    for (int i = 0; i < MOST; i++)
        CHECK(MPI_Win_attach(window, each + i, sizeof *each) == MPI_SUCCESS);
    FAILS(MPI_Win_attach(window, each + MOST, sizeof *each), MPI_ERR_RMA_ATTACH);
    for (int i = 0; i < MOST; i++)
        CHECK(MPI_Win_detach(window, each + i) == MPI_SUCCESS);
    memory_free(&many);
}

void case_empty_dynamic_window(void)
{
    MPI_Win window = MPI_WIN_NULL;
    CHECK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window) == MPI_SUCCESS);
    MPI_Win_free(&window);
}

/* Regions come and go during one epoch, beside one on the host. */
void case_device_window_dynamic(void)
{
    MPI_Win window = MPI_WIN_NULL;
    struct buffer own = floats(SMALL, 2);
    static float on_host[SMALL];
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    CHECK(*(int *)attribute(window, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_DYNAMIC);
    errors_count_on_window(window);
    MPI_Win_attach(window, on_host, sizeof on_host);
    MPI_Aint host_address = partners(on_host);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < 3; round++) {
        struct buffer part = floats(SMALL, 1);
        MPI_Win_attach(window, part.data, (MPI_Aint)part.bytes);
        FAILS(MPI_Win_attach(window, part.data + 4, 4), MPI_ERR_RMA_ATTACH);
        MPI_Aint address = partners(part.data);
        MPI_Accumulate(own.data, SMALL, MPI_FLOAT, partner(), address, SMALL, MPI_FLOAT, MPI_SUM,
                       window);
        MPI_Put(own.data, SMALL, MPI_FLOAT, partner(), host_address, SMALL, MPI_FLOAT, window);
        FAILS(MPI_Put(own.data, SMALL, MPI_FLOAT, partner(), address + 4, SMALL, MPI_FLOAT, window),
              MPI_ERR_RMA_RANGE);
        MPI_Win_flush(partner(), window);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(MPI_Win_detach(window, part.data) == MPI_SUCCESS);
        MPI_Barrier(MPI_COMM_WORLD);
        FAILS(MPI_Put(own.data, 1, MPI_FLOAT, partner(), address, 1, MPI_FLOAT, window),
              MPI_ERR_RMA_RANGE);
        MPI_Barrier(MPI_COMM_WORLD);
        floats_finish(&part, 3);
    }
    MPI_Win_unlock_all(window);
    CHECK(on_host[0] == 2 && on_host[SMALL - 1] == 2);
    MPI_Win_detach(window, on_host);
    span_two_regions(window);
    attach_too_many(window);
    MPI_Win_free(&window);
    floats_finish(&own, 2);
}

static int allocate_window(const char *kind, float **base, MPI_Win *window)
{
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "ferry_alloc_kind", kind);
    int error =
        MPI_Win_allocate(SMALL * sizeof **base, sizeof **base, info, MPI_COMM_WORLD, base, window);
    MPI_Info_free(&info);
    return error;
}

/* On both ranks, and then on one. */
void case_device_window_allocated(void)
{
    float *base = NULL;
    MPI_Win window = MPI_WIN_NULL;
    struct buffer own = floats(SMALL, (float)self.index);
    for (int on_devices = 2; on_devices; on_devices--) {
        struct buffer got = floats(SMALL, -1);
        bool is_on_device = self.index < on_devices;
        CHECK(allocate_window(is_on_device ? "cuda:device" : "system", &base, &window) ==
              MPI_SUCCESS);
        CHECK(ferry_is_on_gpu(base) == is_on_device);
        CHECK(attribute(window, MPI_WIN_BASE) == base);
        CHECK(*(MPI_Aint *)attribute(window, MPI_WIN_SIZE) == (MPI_Aint)own.bytes);
        CHECK(*(int *)attribute(window, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_ALLOCATE);
        MPI_Win_fence(0, window);
        MPI_Put(own.data, SMALL, MPI_FLOAT, partner(), 0, SMALL, MPI_FLOAT, window);
        MPI_Win_fence(0, window);
        MPI_Sendrecv(base, SMALL, MPI_FLOAT, 0, 0, got.data, SMALL, MPI_FLOAT, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        floats_finish(&got, (float)partner());
        MPI_Win_free(&window);
        CHECK(!ferry_is_on_gpu(base));
    }
    errors_count_on(MPI_COMM_WORLD);
    FAILS(allocate_window(self.index ? "system" : "cuda", &base, &window),
          self.index ? MPI_ERR_OTHER : MPI_ERR_INFO_VALUE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    memory_free(&own);
}
