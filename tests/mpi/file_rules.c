/* Directed cases on file I/O: its bounds, the end of a file, and its errors. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/directed.h"
#include "mpi/file_forms.h"
#include "mpi/staged.h"

enum {
    CHUNK_BYTES = 4 * KIB,
    FLOATS = 5000, /* five chunks */
    CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE
};

static struct region row(size_t count, float value)
{
    struct buffer memory = floats(count, value);
    return (struct region){memory, memory.data, (int)count, MPI_FLOAT};
}

static int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count = -1;
    MPI_Get_count(status, type, &count);
    return count;
}

static void check_staging(int form, bool is_atomic)
{
    MPI_File file = file_open(MPI_COMM_WORLD, "bounds", CREATE, CHUNK_BYTES);
    MPI_Offset start = (MPI_Offset)sizeof(float) * FLOATS * self.index;
    bool takes_turns = (form & (FORM_SHARED | FORM_ALL)) == FORM_SHARED;
    float value = takes_turns ? 1 : (float)self.index;
    MPI_File_set_atomicity(file, is_atomic);
    for (int writes = 1; writes >= 0; writes--) {
        struct region data = row(FLOATS, writes ? value : -1);
        MPI_Status status;
        check_describe("form %d, writes %d, atomic %d", form, writes, is_atomic);
        MPI_File_set_view(file, form & FORM_SHARED ? 0 : start, MPI_FLOAT, MPI_FLOAT, "native",
                          MPI_INFO_NULL);
        if (form & FORM_SHARED)
            MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
        staged_peak();
        CHECK(file_move(file, form, writes, 0, &data, &status) == MPI_SUCCESS);
        CHECK(count_of(&status, MPI_FLOAT) == FLOATS);
        CHECK(staged_peak() == (is_atomic || form & FORM_SHARED ? data.memory.bytes : CHUNK_BYTES));
        CHECK(staged_bytes() == 0);
        floats_finish(&data.memory, value);
        MPI_File_sync(file);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_File_close(&file);
}

/* With no hint, and more data than a chunk. */
static void check_usual_chunk(void)
{
    struct region data = row(17 * MIB / sizeof(float), 1);
    MPI_File file = file_open(MPI_COMM_SELF, "usual", CREATE, 0);
    MPI_Offset bytes = 0;
    staged_peak();
    CHECK(file_move(file, 0, true, 0, &data, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(staged_peak() == 16 * MIB);
    MPI_File_get_size(file, &bytes);
    CHECK(bytes == 17 * MIB);
    MPI_File_close(&file);
    memory_free(&data.memory);
}

/* By this thread, or 0 if the kernel does not count them. */
static long written_bytes(void)
{
    char text[256] = "";
    FILE *counts = fopen("/proc/thread-self/io", "r");
    if (counts) {
        CHECK(fread(text, 1, sizeof text - 1, counts));
        fclose(counts);
    }
    const char *line = strstr(text, "wchar:");
    return line ? strtol(line + strlen("wchar:"), NULL, 10) : 0;
}

/* The holes may be another rank's, so a collective's leading chunks must not write them back. The
 * data begins inside a run, and its last chunk lies in one. */
static void check_holes(int form, int run)
{
    enum {
        HOLE = 200,
        SKIPPED = 900
    };
    struct region data = row(FLOATS, 1);
    MPI_Datatype block = MPI_DATATYPE_NULL;
    MPI_Datatype view = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(run, MPI_FLOAT, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)sizeof(float) * (run + HOLE), &view);
    MPI_Type_commit(&view);
    check_describe("form %d, runs of %d", form, run);
    MPI_File file = file_open(MPI_COMM_SELF, "holes", CREATE, CHUNK_BYTES);
    MPI_File_set_view(file, 0, MPI_FLOAT, view, "native", MPI_INFO_NULL);
    MPI_File_seek(file, form & FORM_AT ? 0 : SKIPPED, MPI_SEEK_SET);
    staged_peak();
    long before = written_bytes();
    CHECK(file_move(file, form, true, SKIPPED, &data, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    bool is_cut = run * sizeof(float) >= CHUNK_BYTES;
    CHECK(!is_cut || (size_t)(written_bytes() - before) < (FLOATS + HOLE) * sizeof(float));
    CHECK(staged_peak() == (is_cut ? CHUNK_BYTES : data.memory.bytes));
    MPI_File_close(&file);
    MPI_Type_free(&view);
    MPI_Type_free(&block);
    memory_free(&data.memory);
}

void case_file_bounds(void)
{
    for (int form = 0; form < FORM_END; form++)
        if (form_exists(form))
            check_staging(form, false);
    check_staging(FORM_AT, true);
    check_staging(FORM_ALL, true);
    if (self.index == 0) {
        check_usual_chunk();
    } else {
        check_holes(FORM_ALL, 1500);
        check_holes(FORM_ALL | FORM_AT, 1500);
        check_holes(FORM_ALL, 100);
    }
}

/* The buffer is one item that takes every other float. The file has `present` floats. Both families
 * may count all that a collective asks for. */
static void read_past_end(int form, int present, const char *representation)
{
    struct region data = row(2 * FLOATS, -1);
    float *expected = (float *)data.memory.image;
    struct region source = {.count = present, .type = MPI_FLOAT};
    float *contents = source.base = calloc(present + 1, sizeof(float));
    MPI_Status status;
    CHECK(contents);
    for (size_t i = 0; i < (size_t)present; i++)
        expected[2 * i] = contents[i] = (float)i;
    MPI_Type_vector(FLOATS, 1, 2, MPI_FLOAT, &data.type);
    MPI_Type_commit(&data.type);
    data.count = 1;
    check_describe("form %d, %d floats in %s", form, present, representation);
    MPI_File file = file_open(MPI_COMM_SELF, fact("short.%d", self.index), CREATE, CHUNK_BYTES);
    MPI_File_set_view(file, 0, MPI_FLOAT, MPI_FLOAT, representation, MPI_INFO_NULL);
    CHECK(file_move(file, FORM_AT, true, 0, &source, &status) == MPI_SUCCESS);
    CHECK(file_move(file, form, false, 0, &data, &status) == MPI_SUCCESS);
    int count = count_of(&status, MPI_FLOAT);
    CHECK_THAT(count == present || (form & FORM_ALL && count > present && count <= FLOATS),
               "the count is %d", count);
    buffer_verify(&data.memory, "the buffer");
    MPI_File_close(&file);
    MPI_Type_free(&data.type);
    memory_free(&data.memory);
    free(contents);
}

/* Open MPI 4.1 retries a non-blocking read at the end of a file for ever. */
static bool can_read_past_end(int form)
{
#ifdef OPEN_MPI
    if (form & (FORM_IMMEDIATE | FORM_SPLIT))
        return false;
#endif
    return form_exists(form);
}

void case_file_ends(void)
{
    /* The file ends at once, in the first chunk, with it, in a middle one, and in the last. */
    static const int lengths[] = {0, 10, CHUNK_BYTES / 4, 2500, FLOATS - 1};
    for (size_t i = self.index; i < LENGTH(lengths); i += world_size) {
        for (int form = 0; form < FORM_END; form++)
            if (can_read_past_end(form))
                read_past_end(form, lengths[i], "native");
        read_past_end(FORM_AT, lengths[i], "external32");
    }
}

/* Each call begins where the one before will end, and the type is gone before any has. */
static void overlap_requests(MPI_File file, bool writes)
{
    enum {
        CALLS = 3
    };
    struct buffer data[CALLS];
    MPI_Request requests[CALLS];
    MPI_Status statuses[CALLS];
    MPI_Datatype backwards = MPI_DATATYPE_NULL;
    MPI_Type_vector(FLOATS, 1, -1, MPI_FLOAT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    for (int i = 0; i < CALLS; i++) {
        data[i] = floats(FLOATS, writes ? (float)i : -1);
        float *last = (float *)data[i].data + FLOATS - 1;
        if (writes)
            MPI_File_iwrite(file, last, 1, backwards, &requests[i]);
        else
            MPI_File_iread(file, last, 1, backwards, &requests[i]);
    }
    MPI_Type_free(&backwards);
    CHECK(MPI_Waitall(CALLS, requests, statuses) == MPI_SUCCESS);
    for (int i = 0; i < CALLS; i++) {
        CHECK(count_of(&statuses[i], MPI_FLOAT) == FLOATS);
        floats_finish(&data[i], (float)i);
    }
}

/* With no common element the copy keeps the layout, and a long changes its size in the file. Both
 * are left to the MPI, so they must go as from host memory. */
static void convert_alike(MPI_Datatype type)
{
    struct region data = row(FLOATS, 0);
    static char files[2][FLOATS * sizeof(float)];
    size_t sizes[2];
    int counts[2];
    const char *path = fact("external.%d", self.index);
    data.type = type;
    data.count = (int)(data.memory.bytes / type_extent(type));
    for (int i = 0; i < FLOATS; i += 2)
        ((int *)data.memory.image)[i] = i;
    buffer_upload(&data.memory);
    for (int is_device = 0; is_device < 2; is_device++) {
        MPI_Status status;
        MPI_File file = file_open(MPI_COMM_SELF, path, CREATE, 0);
        MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
        struct buffer back =
            floats_create(&self, is_device ? MEMORY_DEVICE : MEMORY_PAGEABLE, FLOATS, 0);
        data.base = is_device ? data.memory.data : data.memory.image;
        CHECK(file_move(file, FORM_AT, true, 0, &data, &status) == MPI_SUCCESS);
        counts[is_device] = count_of(&status, MPI_BYTE);
        sizes[is_device] = file_load(path, files[is_device], sizeof files[0]);
        data.base = back.data;
        CHECK(file_move(file, FORM_AT, false, 0, &data, &status) == MPI_SUCCESS);
        memcpy(back.image, data.memory.image, back.bytes);
        buffer_verify(&back, is_device ? "device memory" : "host memory");
        buffer_free(&back);
        MPI_File_close(&file);
    }
    CHECK(counts[0] == counts[1] && sizes[0] == sizes[1]);
    /* MPICH 4.0 pads its longs with uninitialised memory. */
    CHECK(type == MPI_LONG || memcmp(files[0], files[1], sizes[0]) == 0);
    memory_free(&data.memory);
}

void case_file_types(void)
{
    MPI_Datatype mixed = MPI_DATATYPE_NULL;
    MPI_File file = file_open(MPI_COMM_SELF, fact("requests.%d", self.index), CREATE, CHUNK_BYTES);
    overlap_requests(file, true);
    overlap_requests(file, false);
    MPI_File_close(&file);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                           (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    MPI_Type_commit(&mixed);
/* MPICH 4.0 aborts on this one. */
#ifdef OPEN_MPI
    convert_alike(mixed);
#endif
    convert_alike(MPI_LONG);
    MPI_Type_free(&mixed);
    CHECK(staged_bytes() == 0);
}

static MPI_File open_counting(int mode)
{
    MPI_File file = file_open(MPI_COMM_WORLD, "errors", mode, CHUNK_BYTES);
    errors_count_on_file(file);
    return file;
}

static void check_size(MPI_File file, size_t expected)
{
    MPI_Offset bytes = -1;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_size(file, &bytes);
    CHECK_THAT((size_t)bytes == expected, "the file has %lld bytes", (long long)bytes);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void misuse_buffers(MPI_File file, const struct region *data)
{
    struct region wrong = *data;
    MPI_Datatype types[] = {MPI_FLOAT, MPI_FLOAT};
    float on_host = 0;
    MPI_Type_vector(FLOATS / 2, 1, 2, MPI_FLOAT, &wrong.type);
    wrong.count = 1;
    FAILS(file_move(file, 0, true, 0, &wrong, MPI_STATUS_IGNORE), MPI_ERR_TYPE);
    MPI_Type_free(&wrong.type);

    MPI_Type_create_struct(2, (int[]){FLOATS, 1},
                           (MPI_Aint[]){0, (MPI_Aint)&on_host - (MPI_Aint)data->base}, types,
                           &wrong.type);
    MPI_Type_commit(&wrong.type);
    for (int form = 0; form < FORM_END; form++)
        for (int writes = 0; writes < 2 && form_exists(form); writes++) {
            check_describe("form %d, writes %d", form, writes);
            FAILS(file_move(file, form, writes, 0, &wrong, MPI_STATUS_IGNORE), MPI_ERR_BUFFER);
        }
    check_size(file, 0);

    /* The other rank's collective ends all the same. */
    if (self.index)
        FAILS(file_move(file, FORM_ALL, true, 0, &wrong, MPI_STATUS_IGNORE), MPI_ERR_BUFFER);
    else
        CHECK(file_move(file, FORM_ALL, true, 0, data, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    check_size(file, data->memory.bytes);
    MPI_Type_free(&wrong.type);
}

static void begin_twice(MPI_File file, const struct region *data)
{
    float on_host = 0;
    MPI_File_read_at_all_begin(file, 0, &on_host, 1, MPI_FLOAT);
    FAILS(MPI_File_write_at_all_begin(file, MIB, data->base, FLOATS, MPI_FLOAT), MPI_ERR_IO);
    CHECK(MPI_File_read_at_all_end(file, &on_host, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(on_host == 1);
    check_size(file, data->memory.bytes);
}

/* The MPI's own errors are those that host memory gets. MPICH 4.0 raises some twice. */
static void fail_alike(MPI_File file, int form, bool writes, MPI_Offset offset,
                       const struct region *data)
{
    struct region on_host = *data;
    on_host.base = data->memory.image;
    int error = file_move(file, form, writes, offset, &on_host, MPI_STATUS_IGNORE);
    int handled = errors_take_count();
    CHECK(error != MPI_SUCCESS && handled > 0);
    CHECK(error_class(file_move(file, form, writes, offset, data, MPI_STATUS_IGNORE)) ==
          error_class(error));
    CHECK(errors_take_count() == handled);
}

void case_file_errors(void)
{
    struct region data = row(FLOATS, 1);
    MPI_File file = open_counting(MPI_MODE_CREATE | MPI_MODE_RDWR);
    misuse_buffers(file, &data);
    begin_twice(file, &data);
    MPI_File_close(&file);
    floats_set(&data.memory, 2);
    file = open_counting(MPI_MODE_RDONLY);
    fail_alike(file, 0, true, 0, &data);
    fail_alike(file, FORM_AT | FORM_IMMEDIATE, true, 0, &data);
    MPI_File_close(&file);
    file = open_counting(MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE);
    fail_alike(file, FORM_AT, false, 0, &data);
    fail_alike(file, FORM_ALL | FORM_IMMEDIATE, false, 0, &data);
    MPI_File_close(&file);
#ifndef MPI_ABI_VERSION /* MPICH 5.0 crashes on it by itself */
    CHECK(error_class(file_move(MPI_FILE_NULL, 0, false, 0, &data, MPI_STATUS_IGNORE)) ==
          MPI_ERR_FILE);
#endif
    CHECK(staged_bytes() == 0);
    floats_finish(&data.memory, 2);
}
