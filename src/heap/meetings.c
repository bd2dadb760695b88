/* The heap's collective calls meet over sockets to pass descriptors. */
#include "api/group.h"
#include "base/error.h"
#include "comm/watchdog.h"
#include "heap/heap.h"

ferry_status heap_refuse_group(void)
{
    return group_is_open() ? group_note(error_set(FERRY_ERR_ARGUMENT,
                                                  "the symmetric heap's collective calls cannot be "
                                                  "made in a group"))
                           : FERRY_OK;
}

static ferry_status check_peers(void *comm)
{
    return comm_failure(comm);
}

ferry_status heap_meeting_open(ferry_comm *comm, struct meeting *meeting)
{
    uint64_t occasion = ++comm->occasions;
    struct placement placement = {
        comm->rank, comm->size,
        secret_derive(secret_derive_text(comm->secret, "heap"), &occasion, sizeof occasion),
        .pose = comm->pose};
    *meeting = (struct meeting){.check = check_peers, .check_context = comm};
    return meeting_open(meeting, &placement);
}

ferry_status heap_meeting_close(ferry_comm *comm, struct meeting *meeting, ferry_status status)
{
    /* A rank that could not map its memory says so here. */
    if (status == FERRY_OK)
        status = meeting_exchange(meeting, "", (char[FERRY_MAX_RANKS]){0}, 1);
    /* The meeting would blame start-up, and may not know which rank has died. */
    if (status == FERRY_ERR_PEER)
        watchdog_check_liveness(comm);
    meeting_close(meeting, status);
    return status;
}

ferry_status heap_share_segment(ferry_comm *comm, size_t bytes, struct segment **segment)
{
    struct meeting meeting;
    ferry_status status = heap_meeting_open(comm, &meeting);
    if (status == FERRY_OK)
        status = segment_share(&meeting, "ferry-heap", bytes, segment);
    return heap_meeting_close(comm, &meeting, status);
}
