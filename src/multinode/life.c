/* Making and ending a rank's part in a communicator across machines. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/recorder.h"
#include "base/settings.h"
#include "base/trace.h"
#include "monitor/liveness.h"
#include "monitor/status_port.h"
#include "multinode/state.h"
#include "net/wire.h"

#define FAILED_FAREWELL SECOND

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static struct multinode *all_parts;

static void arrange_ranks(struct multinode *multi)
{
    const uint16_t *machine_of = multi->roster.machine_of;
    const struct grid *grid = &multi->grid;
    int size = multi->comm->size;
    for (int rank = 0; rank < size; rank++)
        multi->local_rank_of[rank] = (uint8_t)multi->counts[machine_of[rank]]++;
    for (int home = 0, place = 0; home < grid->core; home++)
        for (int machine = home; machine < grid->machines; machine += grid->core) {
            multi->first[machine] = (uint16_t)place;
            place += multi->counts[machine];
            multi->most_here = (int)size_max((size_t)multi->most_here, multi->counts[machine]);
        }
    for (int rank = 0; rank < size; rank++)
        multi->order[multi->first[machine_of[rank]] + multi->local_rank_of[rank]] = (uint16_t)rank;
}

static void choose_rails(struct multinode *multi, int most)
{
    multi->rails = most;
    for (int machine = 0; machine < multi->grid.machines; machine++)
        multi->rails = (int)size_min((size_t)multi->rails, multi->counts[machine]);
}

static void list_neighbours(const struct multinode *multi, struct trade *trade)
{
    for (int index = 0; index <= multi->grid.side_count; index++) {
        struct leg leg;
        grid_leg(&multi->grid, multi->machine, index, (struct shares){0}, &leg);
        for (int i = 0; i < leg.count; i++)
            trade->neighbours[trade->count++] = (uint16_t)leg.hops[i].machine;
    }
}

static ferry_status write_trade(const struct multinode *multi, struct trade *trade)
{
    const struct links *links = &multi->comm->links;
    size_t bytes = 0;
    const void *address = wire_address(multi->net.wire, &bytes);
    if (bytes > CARD_BYTES)
        return error_set(FERRY_ERR_LIMIT,
                         "UCX's address has %zu bytes, and may have %d. Name fewer "
                         "interfaces in UCX_NET_DEVICES.",
                         bytes, CARD_BYTES);
    memcpy(trade->card, address, trade->bytes = (uint32_t)bytes);
    trade->least = UINT64_MAX;
    for (int local_rank = 0; local_rank < links->local_size; local_rank++)
        trade->least = size_min(trade->least, links->profiles[local_rank].mailbox_bytes);
    list_neighbours(multi, trade);
    return FERRY_OK;
}

/* The first rank of each machine learns the addresses of its neighbours' first ranks. */
static ferry_status trade_addresses(struct multinode *multi, struct bootstrap *bootstrap,
                                    size_t *mailbox_bytes)
{
    TRY(segment_share(bootstrap, "ferry-cards", (1 + MOST_NEIGHBOURS) * sizeof(struct trade),
                      &multi->neighbours));
    struct trade *trades = (struct trade *)segment_base(multi->neighbours);
    if (bootstrap->local_rank == 0)
        TRY(write_trade(multi, trades));
    TRY(bootstrap_exchange(bootstrap, NULL, NULL, 0));
    if (bootstrap->is_hub)
        TRY(bootstrap_trade(bootstrap, trades));
    TRY(bootstrap_exchange(bootstrap, NULL, NULL, 0));
    for (uint32_t i = 0; bootstrap->local_rank == 0 && i < trades->count; i++)
        multi->net.peers[multinode_leader(multi, trades->neighbours[i], 0)].address =
            trades[1 + i].card;
    *mailbox_bytes = trades->least;
    return FERRY_OK;
}

static ferry_status share_slots(struct multinode *multi, struct bootstrap *bootstrap,
                                size_t mailbox_bytes)
{
    size_t here = (size_t)multi->comm->local_size;
    size_t ranks = (size_t)multi->comm->size;
    size_t slots = (size_t)multi->slots;
    size_t bytes =
        size_min(mailbox_bytes / (2 * slots * (size_t)multi->most_here), MOST_SLOT_BYTES);
    multi->slot_bytes = size_round_up(size_max(bytes, ranks * 4 * CELL_ALIGNMENT), 4 * KIB);
    size_append(&multi->segment_bytes,
                sizeof(struct machine_state) + here * sizeof(struct rank_state));
    size_t inputs = size_append(&multi->segment_bytes, slots * here * multi->slot_bytes);
    size_t outputs =
        size_append(&multi->segment_bytes, slots * (size_t)multi->most_here * multi->slot_bytes);
    TRY(segment_share(bootstrap, "ferry-slots",
                      multi->segment_bytes + here * 2 * 2 * ranks * sizeof(struct span),
                      &multi->segment));
    char *base = segment_base(multi->segment);
    multi->shared = (struct machine_state *)base;
    multi->inputs = base + inputs;
    multi->outputs = base + outputs;
    multi->blocks = (struct span *)(base + multi->segment_bytes);
    return FERRY_OK;
}

/* A peer that is stopped still needs what this rank has sent it. */
static int64_t patience_for_peers(const ferry_comm *comm)
{
    if (comm_has_failed(comm))
        return FAILED_FAREWELL;
    return settings()->timeout ? settings()->timeout : INT64_MAX;
}

void multinode_leave(ferry_comm *comm)
{
    struct multinode *multi = comm->multinode;
    proxy_stop(multi);
    pthread_mutex_lock(&multi->lock);
    if (multi->net.wire) {
        progress_advance(multi);
        net_leave(&multi->net, patience_for_peers(comm));
    }
    wait_withdraw(&multi->wait);
    pthread_mutex_unlock(&multi->lock);
}

void multinode_retire(ferry_comm *comm)
{
    struct multinode *multi = comm->multinode;
    int64_t start = clock_now();
    pthread_mutex_lock(&multi->lock);
    net_retire(&multi->net);
    while (!net_has_retired(&multi->net) && clock_now() - start < patience_for_peers(comm))
        if (!progress_advance(multi))
            clock_sleep(50 * MICROSECOND);
    pthread_mutex_unlock(&multi->lock);
}

/* After the program's exit handlers, which may still make calls. */
__attribute__((destructor)) static void leave_all(void)
{
    int64_t deadline = clock_now() + EXIT_DRAIN;
    pthread_mutex_lock(&all_lock);
    for (struct multinode *multi = all_parts; multi; multi = multi->next) {
        ferry_comm *comm = multi->comm;
        while (!queue_looks_drained(comm->queue) && clock_now() < deadline)
            clock_sleep(MILLISECOND);
        if (!flag_load(&multi->must_stop) && (!queue_looks_drained(comm->queue) ||
                                              flag_load(&comm->own->activity) == ACTIVITY_IN_CALL))
            liveness_report_early_exit(comm, comm->local_rank);
        multinode_leave(comm);
    }
    pthread_mutex_unlock(&all_lock);
}

static void leave_while_ucx_lasts(void)
{
    if (!wire_outlasts_ferry())
        leave_all();
}

static void forget_parent(void)
{
    pthread_mutex_init(&all_lock, NULL);
    all_parts = NULL;
}

static void register_handlers(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
    atexit(leave_while_ucx_lasts);
}

static void note_crowding(struct multinode *multi, long neighbours)
{
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    multi->crowding = neighbours > cores ? (int)size_pieces((size_t)neighbours, (size_t)cores)
                                         : multi->comm->links.is_crowded;
}

static bool any_take_turns(const struct links *links)
{
    for (const struct profile *rank = links->profiles; rank < links->profiles + links->local_size;
         rank++)
        for (const struct profile *other = links->profiles; other < rank; other++)
            if (profiles_share_gpu(rank, other) && !rank->is_under_mps)
                return true;
    return false;
}

ferry_status multinode_join(ferry_comm *comm, struct bootstrap *bootstrap)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct multinode *multi = calloc(1, sizeof *multi);
    size_t mailbox_bytes = 0;
    if (!(comm->multinode = multi))
        return error_system("allocate memory");
    multi->comm = comm;
    multi->bell = -1;
    multi->wait.kind = WAIT_OF_PROXY;
    multi->wait.holdup = &multi->holdup;
    holdups_forget(multi);
    multi->roster = bootstrap->roster;
    multi->grid = grid_make(multi->roster.machines);
    multi->machine = multi->roster.machine_of[comm->rank];
    pthread_mutex_init(&multi->lock, NULL);
    arrange_ranks(multi);
    multi->takes_turns = any_take_turns(&comm->links);
    note_crowding(multi, multi->roster.are_posed ? comm->size : comm->local_size);
    choose_rails(multi, MOST_RAILS);
    multi->slots = (int)size_max(2 * (size_t)multi->rails, 4);
    /* Until all ranks know each other's addresses. */
    choose_rails(multi, 1);
    bool has_memory = (multi->traffic = calloc((size_t)comm->size, sizeof *multi->traffic));
    for (int slot = 0; slot < multi->slots; slot++)
        has_memory &= (multi->rounds[slot].bounds =
                           calloc((size_t)multi->grid.core + 1, sizeof(size_t))) != NULL;
    if (!has_memory)
        return error_system("allocate memory");
    rounds_clear(multi);
    TRY(net_open(&multi->net, comm->secret, comm->rank, comm->size, &multi->roster,
                 comm_gpu(comm)));
    multi->net.lander = (struct lander){rounds_land, multi};
    TRY(trade_addresses(multi, bootstrap, &mailbox_bytes));
    TRY(share_slots(multi, bootstrap, mailbox_bytes));
    pthread_once(&once, register_handlers);
    pthread_mutex_lock(&all_lock);
    multi->next = all_parts;
    all_parts = multi;
    pthread_mutex_unlock(&all_lock);
    return proxy_start(multi);
}

static void read_cards(struct multinode *multi)
{
    const ferry_comm *comm = multi->comm;
    const struct card *own = multinode_card(multi, comm->rank);
    long neighbours = 0;
    pthread_mutex_lock(&multi->lock);
    for (int rank = 0; rank < comm->size; rank++) {
        const struct card *card = multinode_card(multi, rank);
        multi->net.peers[rank].address = card + 1;
        multi->net.peers[rank].machine = &card->contact;
        multi->net.peers[rank].beacon = (uint16_t)card->beacon;
        neighbours += card->kernel == own->kernel;
        multi->shares_context |= card != own && card->kernel == own->kernel &&
                                 process_equal(card->process, own->process) &&
                                 card->context == own->context;
    }
    note_crowding(multi, neighbours);
    choose_rails(multi, MOST_RAILS);
    multi->collectives = 0;
    flag_store(&multi->shared->states[comm->local_rank].begun, 0);
    multi->has_cards = true;
    pthread_mutex_unlock(&multi->lock);
}

static void show_addresses(const struct multinode *multi, struct journal *journal)
{
    for (int rank = 0; journal && rank < multi->comm->size; rank++) {
        const struct card *card = multinode_card(multi, rank);
        struct rank_address *address = &journal->addresses[rank];
        *address = (struct rank_address){.pid = card->process.pid,
                                         .machine = multi->roster.machine_of[rank],
                                         .port = (uint32_t)card->status_port,
                                         .contact = card->contact};
        memcpy(address->host, card->host, sizeof address->host);
    }
}

static ferry_status allgather(ferry_comm *comm, const void *own, void *all, size_t bytes)
{
    struct request request = {
        .comm = comm,
        .signature = {.count = bytes, .operation = OPERATION_ALLGATHER, .type = FERRY_UINT8},
        .send = {.place = place_on_host(own), .bytes = bytes},
        .recv = {.place = place_on_host(all), .bytes = bytes * (size_t)comm->size},
        .memory = MEMORY_HOST};
    return multinode_run_collective(&(struct request *){&request}, 1);
}

/* Rank 0 reads its clock after all ranks have begun the first exchange, and before any has ended
 * the second. All take part, since they may differ in FERRY_TRACE. */
static ferry_status align_trace(ferry_comm *comm)
{
    int64_t clocks[FERRY_MAX_JOB_RANKS];
    int64_t before = trace_clock();
    TRY(allgather(comm, &before, clocks, sizeof *clocks));
    TRY(allgather(comm, &(int64_t){trace_clock()}, clocks, sizeof *clocks));
    trace_align(clocks[0], before, trace_clock());
    return FERRY_OK;
}

ferry_status multinode_finish_joining(ferry_comm *comm)
{
    struct multinode *multi = comm->multinode;
    struct gpu *gpu = comm_gpu(comm);
    size_t own_bytes = 0;
    const void *address = wire_address(multi->net.wire, &own_bytes);
    uint64_t sizes[FERRY_MAX_JOB_RANKS];
    size_t most_bytes = 0;
    if (recorder)
        recorder->give_up("a communicator that spans machines, or anything after it");
    TRY(allgather(comm, &own_bytes, sizes, sizeof own_bytes));
    for (int rank = 0; rank < comm->size; rank++)
        most_bytes = size_max(most_bytes, sizes[rank]);
    multi->card_bytes = sizeof(struct card) + size_round_up(most_bytes, sizeof(uint64_t));
    if (!(multi->cards = calloc((size_t)comm->size, multi->card_bytes)))
        return error_system("allocate memory");
    struct card *own = (struct card *)multinode_card(multi, comm->rank);
    uint16_t beacon = 0;
    uint16_t status_port = 0;
    TRY(beacon_open(&beacon));
    TRY(status_port_open(&status_port));
    *own = (struct card){.kernel = contact_kernel(),
                         .beacon = beacon,
                         .context = gpu ? gpu->context_id : 0,
                         .process = process_self(),
                         .status_port = status_port};
    gethostname(own->host, sizeof own->host - 1);
    memcpy(own + 1, address, own_bytes);
    TRY(contact_of_this_machine(&own->contact));
    TRY(allgather(comm, own, multi->cards, multi->card_bytes));
    TRY(align_trace(comm));
    read_cards(multi);
    show_addresses(multi, comm->journal);
    struct gpu_visit visit = gpu_enter(gpu);
    if (gpu && !multinode_find_obstacle(comm))
        gpu_direct_open(multi);
    gpu_leave(gpu, visit);
    return FERRY_OK;
}

const char *multinode_find_obstacle(ferry_comm *comm)
{
    struct multinode *multi = comm->multinode;
    struct window *window = &comm->links.runner.windows[WINDOW_SLOTS];
    /* One's wait could stand before the other's signal in a hardware queue. */
    if (multi->shares_context)
        return "a call across machines by ranks that share a CUDA context";
    if (!window->bytes && comm->links.runner.waits != WAIT_BY_HOST &&
        segment_pin(multi->segment, WINDOW_SLOTS, multi->shared, multi->segment_bytes, window) !=
            FERRY_OK)
        return "a call across machines by a rank that cannot pin its memory";
    return NULL;
}

void multinode_dismantle(ferry_comm *comm)
{
    struct multinode *multi = comm->multinode;
    pthread_mutex_lock(&all_lock);
    struct multinode **link = &all_parts;
    while (*link && *link != multi)
        link = &(*link)->next;
    if (*link)
        *link = multi->next;
    pthread_mutex_unlock(&all_lock);
    const struct gpu *alive = gpu_is_alive(comm_gpu(comm)) ? comm_gpu(comm) : NULL;
    struct gpu_visit visit = gpu_enter(alive);
    segment_unpin(multi->segment, WINDOW_SLOTS, &comm->links.runner.windows[WINDOW_SLOTS]);
    wait_withdraw(&multi->wait);
    rounds_clear(multi);
    net_close(&multi->net);
    if (alive && multi->device_slots)
        cu.free(multi->device_slots);
    gpu_leave(alive, visit);
    while (multi->jobs)
        job_discard(multi, multi->jobs);
    for (int slot = 0; slot < multi->slots; slot++) {
        free(multi->rounds[slot].bounds);
        free(multi->rounds[slot].parcels);
    }
    segment_release(multi->segment);
    segment_release(multi->neighbours);
    if (multi->bell >= 0)
        close(multi->bell);
    free(multi->traffic);
    free(multi->cards);
    free(multi);
}

int multinode_machine_of(const ferry_comm *comm, int rank)
{
    return comm->multinode ? comm->multinode->roster.machine_of[rank] : 0;
}

int multinode_local_rank_of(const ferry_comm *comm, int rank)
{
    return multinode_is_here(comm->multinode, rank) ? comm->multinode->local_rank_of[rank] : -1;
}

struct contact multinode_contact_of(const ferry_comm *comm, int rank)
{
    return multinode_card(comm->multinode, rank)->contact;
}
