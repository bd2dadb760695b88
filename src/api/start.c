#include "api/start.h"

#include <stdlib.h>

#include "api/timeline.h"
#include "base/trace.h"
#include "coll/bundle.h"
#include "monitor/journal.h"

static void note_call(const struct request *request)
{
    struct signature signature = request->signature;
    if (!operation_is_collective(signature.operation))
        signature.root = (uint32_t)request->peer;
    uint64_t number =
        journal_note_call(request->comm, signature, request->site, request_is_queued(request));
    if (trace_is_on)
        timeline_before(request, number);
}

static void note_return(const struct request *request)
{
    journal_note_return(request->comm);
    if (trace_is_on)
        timeline_after(request->comm);
}

ferry_status start_collectives(struct collective *collectives, int count, bool in_group)
{
    for (int i = 0; i < count; i++)
        note_call(collectives[i].request);
    ferry_status status = collectives_run(collectives, count, in_group);
    for (int i = 0; i < count; i++)
        note_return(collectives[i].request);
    return status;
}

ferry_status start_bundle(const struct request *calls, size_t count)
{
    ferry_status status = bundle_run(calls, count, note_call);
    note_return(calls);
    return status;
}

ferry_status start_across_machines(struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++)
        note_call(requests[i]);
    ferry_status status = multinode_run_collective(requests, count);
    for (int i = 0; i < count; i++)
        note_return(requests[i]);
    return status;
}

ferry_status start_messages(struct request *requests, size_t request_count, bool in_group,
                            struct interludes *interludes)
{
    struct message alone;
    struct message *messages = request_count == 1 ? &alone : malloc(request_count * sizeof alone);
    if (!messages)
        return error_system("allocate memory");
    size_t count = 0;
    for (struct request *each = requests; each < requests + request_count; each++)
        if (!operation_is_collective(each->signature.operation)) {
            note_call(each);
            messages[count++].request = each;
        }
    ferry_status status =
        count ? multinode_run_messages(messages, count, in_group, interludes) : FERRY_OK;
    const ferry_comm *noted = NULL;
    for (const struct request *each = requests; each < requests + request_count; each++)
        if (!operation_is_collective(each->signature.operation) && each->comm != noted) {
            note_return(each);
            noted = each->comm;
        }
    if (messages != &alone)
        free(messages);
    return status;
}

ferry_status start_alone(struct request *request)
{
    if (!operation_is_collective(request->signature.operation))
        return start_messages(request, 1, false, NULL);
    if (request->comm->multinode)
        return start_across_machines(&request, 1);
    note_call(request);
    ferry_status status = collective_run(request);
    note_return(request);
    return status;
}
