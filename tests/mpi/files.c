/* Reads and writes of a file that is long enough for all of them. */
#include <stdio.h>
#include <stdlib.h>

#include "mpi/file_forms.h"

enum {
    CALLS = 2, /* so that the second begins where the first has left the pointer */
    MOST_BYTES = 48 * KIB,
    MOST_SKIPPED = 9, /* etypes */
    MOST_BLOCK_BYTES = 24 * KIB
};

static int form_random(void)
{
    int form = pick(&plan, FORM_END);
    return form_exists(form) ? form : form_random();
}

static struct region data_random(MPI_Datatype element, bool is_external)
{
    /* The MPIs convert only simple types reliably. */
    MPI_Datatype type = is_external ? element : shape_create(random_next(&local), element);
    int count = size_random(&local) % MOST_BYTES / type_size(type) + !random_one_in(&local, 8);
    /* Open MPI cannot convert nothing. */
    struct region region = region_create(type, count + is_external);
    if (count && !is_external && random_one_in(&local, 4)) {
        /* A chunk then begins inside the only item. */
        MPI_Type_create_hvector(count, 1, type_extent(type), type, &region.type);
        MPI_Type_commit(&region.type);
        shape_free(&type);
        region.count = 1;
    }
    if (count && !is_external && random_one_in(&local, 8))
        region_make_absolute(&region);
    return region;
}

/* The ranks get a zone each, or blocks in turn. At a shared pointer their views must be the same.
 */
static void set_view(MPI_File file, const struct team *team, int form, MPI_Datatype etype,
                     MPI_Offset zone, bool is_external)
{
    MPI_Datatype view = etype;
    int block = 16 + pick(&plan, (random_one_in(&plan, 3) ? KIB : MOST_BLOCK_BYTES - 256) /
                                     type_size(etype));
    MPI_Offset start = team->rank * zone;
    if (!(form & FORM_SHARED) && random_one_in(&plan, 2)) {
        MPI_Datatype run = MPI_DATATYPE_NULL;
        MPI_Type_contiguous(block, etype, &run);
        MPI_Type_create_resized(run, 0, (MPI_Aint)team->size * block * type_size(etype), &view);
        MPI_Type_commit(&view);
        MPI_Type_free(&run);
        start = (MPI_Offset)team->rank * block * type_size(etype);
    }
    CHECK(MPI_File_set_view(file, form & FORM_SHARED ? 0 : start, etype, view,
                            is_external ? "external32" : "native", MPI_INFO_NULL) == MPI_SUCCESS);
    shape_free(&view);
}

/* MPICH 4.0's file calls hang or abort on some derived types, so host memory is packed for them. */
static int move_reliably(MPI_File file, int form, bool writes, MPI_Offset offset,
                         const struct region *region, MPI_Status *status)
{
#ifndef OPEN_MPI
    if (!is_predefined(region->type) && (!region_is_on_device(region) || !region->count)) {
        struct region packed = {.count = region->count * type_size(region->type), .type = MPI_BYTE};
        CHECK(packed.base = malloc(packed.count + 1));
        MPI_Sendrecv(region->base, region->count, region->type, 0, 0, packed.base, packed.count,
                     MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        int error = file_move(file, form, writes, offset, &packed, status);
        MPI_Sendrecv(packed.base, packed.count, MPI_BYTE, 0, 0, region->base, region->count,
                     region->type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        free(packed.base);
        return error;
    }
#endif
    return file_move(file, form, writes, offset, region, status);
}

static void move(MPI_File file, const struct team *team, int form, bool writes, MPI_Offset offset,
                 const struct region *region)
{
    MPI_Status status = {0};
    bool takes_turns = (form & (FORM_SHARED | FORM_ALL)) == FORM_SHARED;
    bool has_status = !random_one_in(&local, 4);
    for (int turn = 0; turn < (takes_turns ? team->size : 1); turn++) {
        if (!takes_turns || turn == team->rank)
            CHECK(move_reliably(file, form, writes, offset, region,
                                has_status ? &status : MPI_STATUS_IGNORE) == MPI_SUCCESS);
        MPI_Barrier(team->comm);
    }
    int count = 0;
    MPI_Offset own = 0;
    MPI_Offset shared = 0;
    /* Neither family sets the count of every call with no data. */
    if (has_status && region->count)
        MPI_Get_count(&status, region->type, &count);
    MPI_File_get_position(file, &own);
    if (form & FORM_SHARED)
        MPI_File_get_position_shared(file, &shared);
    MPI_Barrier(team->comm);
    record("  count %d, pointers at %lld and %lld", count, (long long)own, (long long)shared);
}

void step_file(void)
{
    struct team team = team_random(0);
    int form = form_random();
    bool writes = random_one_in(&plan, 2);
    /* MPICH 4.0 does not convert in non-blocking calls. */
    bool is_external = !(form & FORM_IMMEDIATE) && random_one_in(&plan, 6);
    bool is_atomic = random_one_in(&plan, 8);
    int chunk_bytes = random_one_in(&plan, 6) ? 0 : 4 * KIB + pick(&plan, 8 * KIB);
    MPI_Datatype element = is_external ? MPI_INT : element_random(&plan);
    MPI_Datatype etype = element == MPI_DATATYPE_NULL ? MPI_BYTE : element;
    record("  form %d, writes %d, external %d, atomic %d, chunks of %d", form, writes, is_external,
           is_atomic, chunk_bytes);

    struct region regions[CALLS];
    int etypes[CALLS];
    int zone = MOST_SKIPPED + MOST_BLOCK_BYTES / type_size(etype);
    for (int i = 0; i < CALLS; i++) {
        regions[i] = data_random(element, is_external);
        zone += etypes[i] = regions[i].count * type_size(regions[i].type) / type_size(etype);
    }
    MPI_Allreduce(MPI_IN_PLACE, &zone, 1, MPI_INT, MPI_MAX, team.comm);
    size_t bytes = (size_t)zone * team.size * type_size(etype);
    char *contents = malloc(bytes + 1);
    char path[32];
    snprintf(path, sizeof path, "data.%d", team.sources[0]);
    CHECK(contents);
    bytes_fill(contents, bytes, random_next(&plan));
    if (team.rank == 0)
        file_create(path, contents, bytes);
    MPI_Barrier(team.comm);

    MPI_File file = file_open(team.comm, path, MPI_MODE_RDWR, chunk_bytes);
    set_view(file, &team, form, etype, (MPI_Offset)zone * type_size(etype), is_external);
    MPI_File_set_atomicity(file, is_atomic);
    MPI_Offset offset = pick(&local, MOST_SKIPPED);
    for (int i = 0; i < CALLS; offset += etypes[i++]) {
        move(file, &team, form, writes, offset, &regions[i]);
        region_finish("buffer", &regions[i]);
    }
    MPI_File_close(&file);
    MPI_Barrier(team.comm);
    if (team.rank == 0)
        record_bytes("file", contents, file_load(path, contents, bytes + 1));
    free(contents);
    team_leave(&team);
}
