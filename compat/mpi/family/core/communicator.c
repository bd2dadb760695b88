#include "core/communicator.h"

#include <stdlib.h>

#include "core/commons.h"

static int key = MPI_KEYVAL_INVALID;

static int forget(MPI_Comm handle, int own_key, void *value, void *unused)
{
    (void)handle, (void)own_key, (void)unused;
    struct communicator *communicator = value;
    if (communicator->ledger && machine.lender)
        communicator->ledger->holders--;
    free(communicator->source_ranks);
    free(communicator);
    return MPI_SUCCESS;
}

static void find_peers(struct communicator *communicator)
{
    MPI_Group local = MPI_GROUP_NULL;
    MPI_Group peers = MPI_GROUP_NULL;
    int ranks[FERRY_MAX_RANKS];
    for (int rank = 0; rank < machine.size; rank++)
        ranks[rank] = rank;
    PMPI_Comm_group(machine.comm, &local);
    if (communicator->is_inter)
        PMPI_Comm_remote_group(communicator->handle, &peers);
    else
        PMPI_Comm_group(communicator->handle, &peers);
    PMPI_Group_translate_ranks(local, machine.size, ranks, peers, communicator->peer_at);
    PMPI_Group_free(&local);
    PMPI_Group_free(&peers);
    int found = 0;
    for (int rank = 0; rank < machine.size; rank++)
        found += communicator->peer_at[rank] != MPI_UNDEFINED;
    communicator->is_local = !communicator->is_inter && found == communicator->size;
}

static bool find_topology(struct communicator *communicator)
{
    MPI_Comm handle = communicator->handle;
    int kind = MPI_UNDEFINED;
    int in = 0;
    int out = 0;
    PMPI_Topo_test(handle, &kind);
    if (kind == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(handle, &in, &out, &(int){0});
    } else if (kind == MPI_GRAPH) {
        PMPI_Graph_neighbors_count(handle, communicator->rank, &in);
    } else if (kind == MPI_CART) {
        PMPI_Cartdim_get(handle, &in);
        in *= 2;
    }
    /* The second half takes the weights. */
    int *ranks = calloc(2 * (in + out) + 1, sizeof *ranks);
    if (!ranks)
        return false;
    if (kind == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors(handle, in, ranks, ranks + in + out, out, ranks + in,
                                  ranks + 2 * in + out);
    else if (kind == MPI_GRAPH)
        PMPI_Graph_neighbors(handle, communicator->rank, in, ranks);
    for (int i = 0; kind == MPI_CART && i < in; i += 2)
        PMPI_Cart_shift(handle, i / 2, 1, &ranks[i], &ranks[i + 1]);
    communicator->topology = kind;
    communicator->sources = communicator->targets = in;
    communicator->source_ranks = communicator->target_ranks = ranks;
    if (kind == MPI_DIST_GRAPH) {
        communicator->targets = out;
        communicator->target_ranks += in;
    }
    return true;
}

struct communicator *communicator_find(MPI_Comm handle)
{
    struct communicator *communicator = NULL;
    int flag = 0;
    if (key == MPI_KEYVAL_INVALID)
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &key, NULL);
    if (!handle || handle == MPI_COMM_NULL ||
        PMPI_Comm_get_attr(handle, key, &communicator, &flag) != MPI_SUCCESS)
        return NULL;
    if (flag)
        return communicator;
    communicator = calloc(1, sizeof *communicator);
    if (!communicator)
        return NULL;
    communicator->handle = handle;
    PMPI_Comm_test_inter(handle, &flag);
    communicator->is_inter = flag;
    PMPI_Comm_rank(handle, &communicator->rank);
    PMPI_Comm_size(handle, &communicator->size);
    communicator->peers = communicator->size;
    if (communicator->is_inter) {
        PMPI_Comm_remote_size(handle, &communicator->peers);
    } else if (!find_topology(communicator)) {
        free(communicator);
        return NULL;
    }
    /* One that a session uses before MPI_Init stays without peers. */
    for (int rank = 0; rank < FERRY_MAX_RANKS; rank++)
        communicator->peer_at[rank] = MPI_UNDEFINED;
    if (machine.size)
        find_peers(communicator);
    PMPI_Comm_set_attr(handle, key, communicator);
    return communicator;
}

void communicators_forget(void)
{
    key = MPI_KEYVAL_INVALID;
}

int communicator_local_rank(const struct communicator *communicator, int peer)
{
    for (int rank = 0; peer >= 0 && rank < machine.size; rank++)
        if (communicator->peer_at[rank] == peer)
            return rank;
    return -1;
}
