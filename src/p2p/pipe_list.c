#include "p2p/pipe_list.h"

#include <stdlib.h>
#include <string.h>

#include "link/pipes.h"

enum {
    WARP_THREADS = 32,
    BLOCK_WARPS = PIPE_MOST_THREADS / WARP_THREADS,
    /* While there are blocks to spare, since one multiprocessor moves only so much. */
    FEW_BLOCK_WARPS = BLOCK_WARPS / 2,
    /* With more, a message is written whole before it is read, and the link works one way. */
    MOST_STRANDS_ON_HOST = 32
};

static bool is_listed(const struct message *message)
{
    return message->way == WAY_PIPE || message->way == WAY_COPY;
}

static enum pipe_role role_of(const struct message *message)
{
    if (message->way == WAY_COPY)
        return PIPE_COPIES;
    return message->sends ? PIPE_SENDS : PIPE_RECEIVES;
}

static void count_listed(struct pipe_list *list, const struct message *messages, size_t count)
{
    struct pipe_work *work = &list->args.launch.work;
    const struct message *previous = NULL;
    for (const struct message *message = messages; message < messages + count; message++)
        if (is_listed(message)) {
            work->ends += !previous || !message_follows(previous, message);
            work->messages++;
            list->most_blocks = message->comm->links.arena.stripes;
            previous = message;
        }
    list->word_count = pipe_list_words(*work);
}

/* One for each chunk, as far as there are slots. */
static uint8_t wanted_strand_bits(const struct pipe_end *end, bool is_on_host)
{
    size_t wanted = 1;
    for (int ring = 0; ring < PIPE_RINGS; ring++)
        wanted = size_max(wanted, size_min(end->chunks[ring], (size_t)1 << end->slot_bits[ring]));
    if (is_on_host && end->role != PIPE_COPIES && end->chunks[PIPE_CELLS])
        wanted = size_min(wanted, MOST_STRANDS_ON_HOST);
    return size_floor_log2(2 * wanted - 1);
}

/* Counts are powers of two. What that leaves of the warps doubles the first ends' share. */
static void deal_strands(struct pipe_list *list, struct pipe_end *ends, size_t count,
                         bool is_on_host)
{
    struct pipe_work *work = &list->args.launch.work;
    size_t warps = (size_t)list->most_blocks * BLOCK_WARPS;
    for (size_t i = 0; i < count; i++) {
        struct pipe_end *end = &ends[i];
        uint8_t share = size_floor_log2(size_max(warps / count, 1));
        bool has_spare = work->strands + ((count - i + 1) << share) <= warps;
        end->strand_bits =
            (uint8_t)size_min(wanted_strand_bits(end, is_on_host), share + has_spare);
        end->first_strand = work->strands;
        work->strands += 1U << end->strand_bits;
    }
}

static ferry_status add_to_end(struct pipe_end *end, struct pipe_message *message)
{
    end->messages++;
    for (int ring = 0; ring < PIPE_RINGS; ring++) {
        uint64_t chunks = end->chunks[ring] + pipe_chunks(message, end->role, ring);
        if (chunks > PIPE_MOST_CHUNKS)
            return error_set(FERRY_ERR_LIMIT,
                             "this group moves 1 TiB or more between two ranks. Cut it in two.");
        end->chunks[ring] = message->ends[ring] = (uint32_t)chunks;
    }
    return FERRY_OK;
}

/* Sends come first, since they need nothing of a peer whose blocks have yet to start. */
static ferry_status add_listed(struct pipe_list *list, const struct message *messages, size_t count)
{
    struct pipe_work *work = &list->args.launch.work;
    struct pipe_end *ends = (struct pipe_end *)list->words;
    struct pipe_message *piped = (struct pipe_message *)(ends + work->ends);
    size_t begun = 0;
    bool is_on_host = false;
    const struct message *previous = NULL;
    uint32_t added = 0;
    for (int sends = 1; sends >= 0; sends--)
        for (const struct message *message = messages; message < messages + count; message++) {
            if (!is_listed(message) || message->sends != sends)
                continue;
            if (!previous || !message_follows(previous, message)) {
                ends[begun] =
                    pipes_describe_end(&message->comm->links, message->peer, role_of(message));
                ends[begun++].first_message = added;
                is_on_host |= message->comm->links.arena.is_on_host;
            }
            piped[added] = message->piped;
            TRY(add_to_end(&ends[begun - 1], &piped[added++]));
            previous = message;
        }
    deal_strands(list, ends, begun, is_on_host);
    return FERRY_OK;
}

ferry_status pipe_list_make(struct pipe_list *list, const struct message *messages, size_t count)
{
    list->args.launch = (struct pipe_launch){0};
    count_listed(list, messages, count);
    list->words = pipe_list_fits_launch(list) ? list->args.list
                                              : malloc(list->word_count * sizeof *list->words);
    if (!list->words)
        return error_system("allocate memory");
    ferry_status status = add_listed(list, messages, count);
    if (status != FERRY_OK)
        pipe_list_free(list);
    return status;
}

void pipe_list_free(struct pipe_list *list)
{
    if (list->words != list->args.list)
        free(list->words);
}

ferry_status pipe_list_load(struct pipe_list *list, const struct gpu *gpu, cu_address address,
                            cu_stream stream)
{
    struct pipe_load_args args;
    struct launch launch = {gpu->kernels.pipes_load, 1, PIPE_MOST_THREADS, &args};
    for (size_t done = 0; done < list->word_count; done += args.count) {
        args.to = address + done * sizeof *list->words;
        args.count = size_min(list->word_count - done, PIPE_LONG_LIST_WORDS);
        memcpy(args.words, list->words + done, args.count * sizeof *list->words);
        TRY_CUDA(kernels_launch(&gpu->kernels, &launch, stream), "launch a kernel");
    }
    list->args.launch.work.list = address;
    return FERRY_OK;
}

struct launch pipe_list_launch(struct pipe_list *list, const struct gpu *gpu)
{
    const struct pipe_work *work = &list->args.launch.work;
    size_t blocks = work->strands <= BLOCK_WARPS
                        ? 1
                        : size_min(size_pieces(work->strands, FEW_BLOCK_WARPS), list->most_blocks);
    size_t warps = size_min(size_pieces(work->strands, blocks), BLOCK_WARPS);
    bool is_short = work->list || list->word_count <= PIPE_SHORT_LIST_WORDS;
    return (struct launch){is_short ? gpu->kernels.pipes_short : gpu->kernels.pipes_long,
                           (unsigned)blocks, (unsigned)warps * WARP_THREADS, &list->args};
}
