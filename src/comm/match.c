#include "comm/match.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/sizes.h"

enum {
    SPILLS_OF_A_MACHINE = 1 << 19,
    MOST_SPILLS = 1 << 14 /* of one side of a channel */
};

static size_t count_spills(size_t ranks)
{
    return size_max(size_min(SPILLS_OF_A_MACHINE / (ranks * ranks), MOST_SPILLS), QUEUE_DEPTH);
}

size_t match_shared_bytes(size_t ranks)
{
    return ranks * ranks *
           (sizeof(struct channel) + 2 * count_spills(ranks) * sizeof(struct record) +
            2 * sizeof(struct span) * COLLECTIVE_RECORDS);
}

ferry_status match_open(ferry_comm *comm, char *shared)
{
    if (!(comm->matching = calloc(1, sizeof *comm->matching)))
        return error_system("allocate memory");
    struct channel *channels = (struct channel *)shared;
    size_t ranks = (size_t)comm->local_size;
    struct matching *own = comm->matching;
    own->channels = channels;
    own->spills = (struct record *)(channels + ranks * ranks);
    own->spill_records = count_spills(ranks);
    own->blocks = (struct span *)(own->spills + ranks * ranks * 2 * own->spill_records);
    return FERRY_OK;
}

void match_close(ferry_comm *comm)
{
    free(comm->matching);
}

bool match_has_room_for_collectives(const ferry_comm *comm, size_t count)
{
    uint64_t last = comm->matching->posted + count + 1;
    return last <= COLLECTIVE_RECORDS ||
           !match_find_unposted(comm, comm_others(comm), last - COLLECTIVE_RECORDS);
}

/* It looks at the peer's word only when what it knows is not enough. */
bool match_message_is_over(const ferry_comm *comm, int peer, bool sends, uint64_t number)
{
    uint64_t *known = &comm->matching->messages_done[!sends][peer];
    const struct channel *channel = match_channel(comm, peer, sends);
    if (*known < number)
        *known = size_min(flag_load(&channel->sides[0].done), flag_load(&channel->sides[1].done));
    return *known >= number;
}

struct record *match_take_message_record(const ferry_comm *comm, int peer, bool sends,
                                         uint64_t number)
{
    struct channel *channel = match_channel(comm, peer, sends);
    struct record *record = &channel->records[!sends][number % MESSAGE_RECORDS];
    /* The first spares a read of a line that the peer may be polling. */
    if (number <= MESSAGE_RECORDS ||
        match_message_is_over(comm, peer, sends, number - MESSAGE_RECORDS) ||
        match_message_is_over(comm, peer, sends, record->number))
        return record;
    return match_spill(comm, channel, sends, number);
}

void match_post_message(ferry_comm *comm, int peer, bool sends, uint64_t number,
                        struct record *record)
{
    struct channel *channel = match_channel(comm, peer, sends);
    flag_store(&record->number, number);
    if (record != &channel->records[!sends][number % MESSAGE_RECORDS])
        flag_store(&channel->sides[!sends].spilled, number);
    flag_store(&comm->matching->messages[!sends][peer], number);
}

static bool agree(const struct signature *a, const struct signature *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Finding call sites takes a while, so one rank does it. The others stay, and so keep their
 * addresses valid, until it has spoken or is found dead. */
static bool become_reporter(ferry_comm *comm)
{
    if (flag_claim(&comm->shared->reporter, 1))
        return true;
    int64_t deadline = clock_now() + 5 * SECOND;
    while (!comm_has_failed(comm))
        if (clock_now() > deadline)
            return true;
        else
            clock_sleep(MILLISECOND);
    return false;
}

void match_add_call(struct text *text, const struct signature *signature, struct process process,
                    uint64_t site)
{
    const struct operation_traits *traits = &operation_traits[signature->operation];
    call_add_operation(text, signature->operation, process, site);
    static const char *const directions[RESHAPE_DIRECTIONS] = {
        "", ", inverse", ", with the other sign", ", inverse with the other sign"};
    if (signature->operation == OPERATION_RESHAPE) {
        text_add(text, ", plan %" PRIu64 "%s", signature->count / RESHAPE_DIRECTIONS,
                 directions[signature->count % RESHAPE_DIRECTIONS]);
    } else if (!traits->has_no_data) {
        if (!traits->varies)
            text_add(text, ", count %" PRIu64, signature->count);
        text_add(text, ", %s", ferry_type_name(signature->type));
    }
    if (traits->reduces)
        text_add(text, ", %s", ferry_op_name(signature->op));
    if (operation_has_root(signature->operation))
        text_add(text, ", root %u", signature->root);
    if (signature->captured)
        text_add(text, ", captured in a graph");
    text_add(text, "   ");
    process_add_call_site(text, process, site);
}

static void add_site(struct text *text, const ferry_comm *comm, int rank,
                     const struct record *record)
{
    text_add(text, "   ");
    process_add_call_site(text, comm->links.profiles[rank].process, record->site);
}

void match_add_remedy(struct text *text, const struct signature *a, const struct signature *b)
{
    if (a->operation != b->operation && operation_is_collective(a->operation))
        text_add(text, "make the same calls in the same order.");
    else if (a->type != b->type)
        text_add(text, "pass the same type.");
    else if (a->count != b->count && a->operation == OPERATION_RESHAPE)
        text_add(text, "run the same plan, in the same direction.");
    else if (a->count != b->count)
        text_add(text, "pass the same count.");
    else if (a->op != b->op)
        text_add(text, "pass the same operator.");
    else if (a->root != b->root)
        text_add(text, "pass the same root.");
    else
        text_add(text, "capture the call if one does.");
}

/* A line for each set of ranks that passed the same from the same place. */
static void add_callers(struct text *text, const ferry_comm *comm, uint64_t number)
{
    char lines[FERRY_MAX_RANKS][256];
    for (int rank = 0; rank < comm->local_size; rank++) {
        const struct record *record = collective_record(comm, rank, number);
        struct text line = {0};
        match_add_call(&line, &record->signature, comm->links.profiles[rank].process, record->site);
        memcpy(lines[rank], line.chars, sizeof lines[rank]);
        lines[rank][sizeof lines[rank] - 1] = '\0';
    }
    for (rank_set left = ranks_below(comm->local_size); left;) {
        const char *line = lines[ranks_first(left)];
        rank_set alike = 0;
        for (int rank = 0; rank < comm->local_size; rank++)
            alike |= strcmp(lines[rank], line) == 0 ? rank_bit(rank) : 0;
        text_add(text, "\n  ");
        text_add_ranks(text, alike);
        text_add(text, ": %s", line);
        left &= ~alike;
    }
}

static void add_heading(struct text *text, const ferry_comm *comm, uint64_t number)
{
    const struct record *own = collective_record(comm, comm->local_rank, number);
    call_add_operation(text, own->signature.operation, process_self(), own->site);
    text_add(text, " #%" PRIu64 " does not match across ranks", number);
}

ferry_status match_fail(ferry_comm *comm, const struct text *text, uint64_t first_void)
{
    /* cuFFT's kernels know of no halt. */
    error_describe("%s No buffer was changed%s.", text->chars,
                   comm->plans ? ", but for the output of a transform" : "");
    return comm_fail_with(
        comm, &(struct failure){.status = FERRY_ERR_MISMATCH, .first_void = first_void}, true);
}

__attribute__((cold)) static ferry_status report_signatures(ferry_comm *comm, uint64_t number,
                                                            int other)
{
    if (!become_reporter(comm))
        return comm_failure(comm);
    struct text text = {0};
    add_heading(&text, comm, number);
    add_callers(&text, comm, number);
    text_add(&text, "\n  Every rank must ");
    match_add_remedy(&text, &collective_record(comm, comm->local_rank, number)->signature,
                     &collective_record(comm, other, number)->signature);
    return match_fail(comm, &text, number);
}

__attribute__((cold)) static ferry_status report_blocks(ferry_comm *comm, uint64_t number, int from,
                                                        int to)
{
    if (!become_reporter(comm))
        return comm_failure(comm);
    const struct record *sender = collective_record(comm, from, number);
    size_t element = ferry_type_size(sender->signature.type);
    struct text text = {0};
    add_heading(&text, comm, number);
    text_add(&text, "\n  rank %d: sends count %" PRIu64 ", %s, to rank %d", from,
             collective_blocks(comm, from, number)[to].bytes / element,
             ferry_type_name(sender->signature.type), to);
    add_site(&text, comm, from, sender);
    text_add(&text, "\n  rank %d: expects count %" PRIu64 " from rank %d", to,
             collective_blocks(comm, to, number)[comm->local_size + from].bytes / element, from);
    add_site(&text, comm, to, collective_record(comm, to, number));
    text_add(&text, "\n  Sender and receiver must give each block the same count.");
    return match_fail(comm, &text, number);
}

ferry_status match_collective(ferry_comm *comm, uint64_t number, const struct signature *own)
{
    for (int rank = 0; rank < comm->local_size; rank++)
        if (rank != comm->local_rank &&
            !agree(own, &collective_record(comm, rank, number)->signature))
            return report_signatures(comm, number, rank);
    comm->matching->has_room = number - 1;
    if (!operation_traits[own->operation].varies)
        return FERRY_OK;
    for (int from = 0; from < comm->local_size; from++)
        for (int to = 0; to < comm->local_size; to++)
            if (collective_blocks(comm, from, number)[to].bytes !=
                collective_blocks(comm, to, number)[comm->local_size + from].bytes)
                return report_blocks(comm, number, from, to);
    return FERRY_OK;
}

__attribute__((cold)) static ferry_status report_message(ferry_comm *comm, int peer, bool sends,
                                                         uint64_t number)
{
    if (!become_reporter(comm))
        return comm_failure(comm);
    struct channel *channel = match_channel(comm, peer, sends);
    int ranks[] = {peer, peer};
    ranks[!sends] = comm->local_rank;
    const struct record *records[] = {message_record(comm, channel, true, number),
                                      message_record(comm, channel, false, number)};
    struct text text = {0};
    text_add(&text, "send #%" PRIu64 " from rank %d to rank %d does not match its receive", number,
             comm->links.ranks[ranks[0]], comm->links.ranks[ranks[1]]);
    for (int side = 0; side < 2; side++) {
        text_add(&text, "\n  rank %d: ", comm->links.ranks[ranks[side]]);
        match_add_call(&text, &records[side]->signature, comm->links.profiles[ranks[side]].process,
                       records[side]->site);
    }
    text_add(&text, "\n  Both ranks must ");
    match_add_remedy(&text, &records[0]->signature, &records[1]->signature);
    return match_fail(comm, &text, UINT64_MAX);
}

ferry_status match_message(ferry_comm *comm, int peer, bool sends, uint64_t number)
{
    struct channel *channel = match_channel(comm, peer, sends);
    struct signature received = message_record(comm, channel, false, number)->signature;
    received.operation = OPERATION_SEND;
    return agree(&message_record(comm, channel, true, number)->signature, &received)
               ? FERRY_OK
               : report_message(comm, peer, sends, number);
}
