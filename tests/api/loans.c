/* Loans of GPU memory. Rank 0 lends and rank 1 takes, unless a test says otherwise. */
#include <signal.h>
#include <string.h>

#include "support/lending.h"
#include "support/random.h"

enum {
    BYTES = 5000
};

static const ferry_view nowhere = {0};

/* Plain device memory, whose bytes follow from the rank: rank 0's seed is 0. */
static struct spread own_bytes(struct rank *rank)
{
    return spread_create(rank, (struct spread_plan){MEMORY_DEVICE, BYTES, .seed = rank->index});
}

static void overwrite(struct spread *spread)
{
    buffer_clear(&spread->buffer);
    buffer_upload(&spread->buffer);
}

/* Every rank lends to the next: each kind of memory, with and without a layout, to each other. */
static void pass_around(struct rank *rank, ferry_lender *lender)
{
    int next = (rank->index + 1) % rank->size;
    int previous = (rank->index + rank->size - 1) % rank->size;
    for (unsigned shape = 0; shape < 4 * MEMORY_KINDS * MEMORY_KINDS; shape++) {
        uint64_t seed = random_derive(suite.seed, shape);
        size_t unit = (size_t)1 << random_below(&seed, 5);
        size_t lent = unit * (1 + random_below(&seed, 500));
        size_t taken = random_one_in(&seed, 3) ? random_below(&seed, lent) : lent;
        check_describe("shape %u: %zu bytes of %zu", shape, taken, lent);
        struct spread from =
            spread_create(rank, (struct spread_plan){shape / 4 % MEMORY_KINDS, lent, shape & 1,
                                                     unit, seed + next});
        struct spread to = spread_create(
            rank, (struct spread_plan){shape / 4 / MEMORY_KINDS, lent, shape & 2, unit, ~seed});
        CHECK_OK(ferry_lend(lender, from.view, lent, next, &tickets[rank->index]));
        bool is_copied = from.view.layout || from.buffer.kind != MEMORY_DEVICE;
        CHECK(!is_copied || ferry_loan_is_over(lender, &tickets[rank->index]));
        if (ferry_loan_is_over(lender, &tickets[rank->index]))
            overwrite(&from);
        job_barrier(rank);
        CHECK(ferry_lender_has_incoming(lender));
        CHECK(rank->size == 1 || !ferry_loan_is_over(lender, &tickets[previous]));
        CHECK_OK(ferry_loan_take(lender, &tickets[previous], to.view, taken));
        CHECK(!ferry_lender_has_incoming(lender));
        spread_verify(&to, seed + rank->index, taken);
        job_barrier(rank);
        CHECK(ferry_loan_is_over(lender, &tickets[rank->index]));
        spread_free(&from);
        spread_free(&to);
    }
}

static void lend_in_place(struct rank *rank, ferry_lender *lender, const struct spread *spread)
{
    job_barrier(rank);
    if (rank->index == 0) {
        CHECK_OK(ferry_lend(lender, spread->view, BYTES, 1, tickets));
        CHECK(!ferry_loan_is_over(lender, tickets));
    }
    job_barrier(rank);
}

static void check_ended(struct rank *rank, ferry_lender *lender, struct spread *spread)
{
    job_barrier(rank);
    CHECK(ferry_loan_is_over(lender, tickets) && !ferry_lender_has_incoming(lender));
    if (rank->index == 1)
        CHECK_ERROR(ferry_loan_take(lender, tickets, spread->view, 1), FERRY_ERR_ARGUMENT, "ended");
    buffer_verify(&spread->buffer, "buffer");
}

static void withdraw(struct rank *rank, ferry_lender *lender, struct spread *spread)
{
    lend_in_place(rank, lender, spread);
    if (rank->index == 0)
        CHECK_OK(ferry_loan_take(lender, tickets, nowhere, 0));
    check_ended(rank, lender, spread);
}

static void fail_to_take(struct rank *rank, ferry_lender *lender, struct spread *spread)
{
    lend_in_place(rank, lender, spread);
    if (rank->index == 1)
        CHECK_ERROR(ferry_loan_take(lender, tickets, nowhere, 1), FERRY_ERR_ARGUMENT, "NULL");
    check_ended(rank, lender, spread);
}

static void refuse_old_ticket(struct rank *rank, ferry_lender *lender, struct spread *spread)
{
    ferry_loan old = *tickets;
    lend_in_place(rank, lender, spread);
    CHECK(old.slot == tickets->slot && ferry_loan_is_over(lender, &old));
    CHECK_STATUS(ferry_loan_take(lender, &old, nowhere, 0), FERRY_ERR_ARGUMENT);
    job_barrier(rank);
    if (rank->index == 1)
        CHECK_OK(ferry_loan_take(lender, tickets, nowhere, 0));
    check_ended(rank, lender, spread);
}

/* Whoever comes first, the peer gets the bytes that were lent. In round 0 the lender does. */
static void detach_while_peer_takes(struct rank *rank, ferry_lender *lender)
{
    for (int round = 0; round < 40; round++) {
        struct spread spread = own_bytes(rank);
        if (rank->index == 0)
            CHECK_OK(ferry_lend(lender, spread.view, BYTES, 1, tickets));
        if (round > 0)
            job_barrier(rank);
        if (rank->index == 0) {
            sleep_seconds(round * 5e-6);
            CHECK_OK(ferry_loan_detach(lender, tickets));
            CHECK_OK(ferry_loan_detach(lender, tickets));
            while (WATCH(!ferry_loan_is_over(lender, tickets)))
                sleep_seconds(1e-4);
            overwrite(&spread);
            spread_free(&spread);
        }
        if (round == 0)
            job_barrier(rank);
        if (rank->index == 1) {
            CHECK_OK(ferry_loan_take(lender, tickets, spread.view, BYTES));
            spread_verify(&spread, 0, BYTES);
        }
        if (rank->index != 0)
            spread_free(&spread);
        job_barrier(rank);
    }
}

/* A loan for each byte, of which every other is detached. They are taken in reverse. */
static void reach_limit(struct rank *rank, ferry_lender *lender, struct spread *spread)
{
    ferry_loan extra;
    job_barrier(rank);
    for (size_t i = 0; rank->index == 0 && i < MOST_LOANS; i++) {
        CHECK_OK(
            ferry_lend(lender, (ferry_view){spread->buffer.data + i, NULL}, 1, 1, &tickets[i]));
        if (i % 2)
            CHECK_OK(ferry_loan_detach(lender, &tickets[i]));
    }
    if (rank->index == 0)
        CHECK_ERROR(ferry_lend(lender, spread->view, 1, 1, &extra), FERRY_ERR_LIMIT, "1024");
    job_barrier(rank);
    for (size_t i = MOST_LOANS; rank->index == 1 && i--;)
        CHECK_OK(
            ferry_loan_take(lender, &tickets[i], (ferry_view){spread->buffer.data + i, NULL}, 1));
    spread_verify(spread, 0, rank->index == 1 ? MOST_LOANS : 0);
    withdraw(rank, lender, spread);
}

static void refuse_arguments(struct rank *rank, ferry_lender *lender, struct spread *spread)
{
    ferry_lender *second = NULL;
    ferry_loan loan = {0};
    ferry_view view = spread->view;
    CHECK_ERROR(ferry_lender_create(rank->comm, &second), FERRY_ERR_ARGUMENT, "already");
    CHECK_ERROR(ferry_lender_create(NULL, &second), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_lend(NULL, view, 1, 0, &loan), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_lend(lender, view, 1, 0, NULL), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_lend(lender, nowhere, 1, 0, &loan), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_lend(lender, view, 0, 0, &loan), FERRY_ERR_ARGUMENT, "0 bytes");
    CHECK_ERROR(ferry_lend(lender, view, 64 * MIB, 0, &loan), FERRY_ERR_ARGUMENT, "too short");
    CHECK_ERROR(ferry_lend(lender, view, 1, -1, &loan), FERRY_ERR_ARGUMENT, "peer -1");
    CHECK_ERROR(ferry_lend(lender, view, 1, rank->size, &loan), FERRY_ERR_ARGUMENT, "range");
    const ferry_loan *wrong[] = {NULL, &(ferry_loan){.rank = 64},
                                 &(ferry_loan){.slot = MOST_LOANS}};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        CHECK_STATUS(ferry_loan_take(lender, wrong[i], view, 0), FERRY_ERR_ARGUMENT);
        CHECK_STATUS(ferry_loan_detach(lender, wrong[i]), FERRY_ERR_ARGUMENT);
        CHECK(ferry_loan_is_over(lender, wrong[i]));
    }
    ferry_lender_poll(NULL, view.base);
    ferry_lender_destroy(NULL);
    CHECK(!second && !ferry_lender_has_incoming(NULL));

    lend_in_place(rank, lender, spread);
    size_t too_many[] = {1, BYTES + 1, 0};
    CHECK_ERROR(ferry_loan_take(lender, tickets, view, too_many[rank->index]), FERRY_ERR_ARGUMENT,
                "no such bytes");
    if (rank->index != 0)
        CHECK_STATUS(ferry_loan_detach(lender, tickets), FERRY_ERR_ARGUMENT);
    job_barrier(rank);
    if (rank->index == 0)
        CHECK_OK(ferry_loan_take(lender, tickets, nowhere, 0));
    check_ended(rank, lender, spread);
}

/* The copy goes back to the pool, so the peer must not be able to read it. */
static void destroy_with_loan_out(struct rank *rank, ferry_lender *lender, struct spread *spread)
{
    lend_in_place(rank, lender, spread);
    if (rank->index == 0) {
        CHECK_OK(ferry_loan_detach(lender, tickets));
        ferry_lender_destroy(lender);
        job_barrier(rank);
        return;
    }
    check_ended(rank, lender, spread);
    ferry_loan loan;
    CHECK_STATUS(ferry_lend(lender, spread->view, 1, 0, &loan), FERRY_ERR_UNSUPPORTED);
    ferry_lender_destroy(lender);
}

static void start_without_gpu(struct rank *rank)
{
    ferry_id id = job_share_id(rank);
    ferry_options options = FERRY_OPTIONS_INIT;
    options.device = FERRY_DEVICE_NONE;
    CHECK_OK(ferry_comm_init_rank(&id, rank->index, rank->size, &options, &rank->comm));
}

/* Each rank reads and writes rank 0's exposure in turn, from memory of every kind. */
static void expose(struct rank *rank, ferry_lender *lender, struct spread *exposed)
{
    struct {
        ferry_exposure ticket;
        char *base;
    } *shown = (void *)tickets;
    job_barrier(rank);
    if (rank->index == 0) {
        shown->base = exposed->view.base;
        CHECK_STATUS(ferry_expose(lender, shown->base, 0, &shown->ticket), FERRY_ERR_ARGUMENT);
        CHECK_STATUS(ferry_expose(lender, exposed->buffer.image, 1, &shown->ticket),
                     FERRY_ERR_UNSUPPORTED);
        CHECK_OK(ferry_expose(lender, shown->base, BYTES, &shown->ticket));
    }
    job_barrier(rank);
    ferry_view far = {shown->base, NULL};
    for (int turn = 0; turn < rank->size * MEMORY_KINDS; turn++, job_barrier(rank)) {
        if (turn % rank->size != rank->index)
            continue;
        struct spread_plan plan = {turn / rank->size, BYTES, turn & 1, .seed = 100 + turn};
        struct spread from = spread_create(rank, plan);
        plan.seed = 0;
        struct spread to = spread_create(rank, plan);
        CHECK_OK(ferry_exposure_write(lender, &shown->ticket, far, from.view, BYTES));
        for (int shift = -1; shift <= 1; shift += 2)
            CHECK_ERROR(ferry_exposure_write(lender, &shown->ticket,
                                             (ferry_view){shown->base + shift, NULL}, to.view,
                                             BYTES),
                        FERRY_ERR_ARGUMENT, "do not lie in what rank 0 exposes");
        CHECK_STATUS(ferry_exposure_read(lender, &(ferry_exposure){{0}}, to.view, far, BYTES),
                     FERRY_ERR_ARGUMENT);
        CHECK_OK(ferry_exposure_read(lender, &shown->ticket, to.view, far, BYTES));
        spread_verify(&to, 100 + turn, BYTES);
        spread_free(&from);
        spread_free(&to);
    }
}

static void all_exposures(struct rank *rank)
{
    start_without_gpu(rank);
    struct spread spread = own_bytes(rank);
    ferry_lender *lender = lending_start(rank);
    expose(rank, lender, &spread);
    ferry_lender_destroy(lender);
    job_barrier(rank);
    spread_free(&spread);
}

/* One of them is refused, and another is taken only in part. */
static void take_together(struct rank *rank, ferry_lender *lender)
{
    enum {
        COUNT = FERRY_MOST_TAKINGS,
        EACH = BYTES / COUNT,
        REFUSED = 5,
        CUT = COUNT - 1
    };
    struct spread spread = own_bytes(rank);
    ferry_taking takings[COUNT];
    for (int i = 0; rank->index == 0 && i < COUNT; i++)
        CHECK_OK(ferry_lend(lender, (ferry_view){spread.buffer.data + i * EACH, NULL}, EACH, 1,
                            &tickets[i]));
    job_barrier(rank);
    if (rank->index == 1) {
        struct spread lent =
            spread_create(rank, (struct spread_plan){MEMORY_DEVICE, BYTES, .seed = 0});
        for (int i = 0; i < COUNT; i++) {
            size_t bytes = i == CUT ? 3 : EACH;
            takings[i] =
                (ferry_taking){tickets[i], {spread.buffer.data + i * EACH, NULL}, bytes, 0};
            if (i != REFUSED)
                memcpy(spread.buffer.image + i * EACH, lent.buffer.image + i * EACH, bytes);
        }
        takings[REFUSED].to = nowhere;
        CHECK_ERROR(ferry_loans_take(lender, takings, COUNT + 1), FERRY_ERR_ARGUMENT, "64");
        CHECK_ERROR(ferry_loans_take(lender, takings, COUNT), FERRY_ERR_ARGUMENT, "NULL");
        for (int i = 0; i < COUNT; i++)
            CHECK(takings[i].status == (i == REFUSED ? FERRY_ERR_ARGUMENT : FERRY_OK));
        spread_free(&lent);
    }
    job_barrier(rank);
    for (int i = 0; i < COUNT; i++)
        CHECK(ferry_loan_is_over(lender, &tickets[i]));
    buffer_verify(&spread.buffer, "buffer");
    job_barrier(rank);
    spread_free(&spread);
}

/* The first is lent from a copy and the second in place. Neither is over until it is on the host.
 */
static void lend_short(struct rank *rank, ferry_lender *lender)
{
    struct spread spread = own_bytes(rank);
    ferry_lender_set_short(lender, BYTES + 1);
    for (int i = 0; rank->index == 0 && i < 2; i++) {
        CHECK_OK(ferry_lend(lender, spread.view, BYTES, 1, &tickets[i]));
        CHECK(!ferry_loan_is_over(lender, &tickets[i]));
        CHECK_OK(ferry_loan_detach(lender, &tickets[i]));
        CHECK(ferry_loan_is_over(lender, &tickets[i]));
    }
    overwrite(&spread);
    job_barrier(rank);
    for (int i = 0; rank->index == 1 && i < 2; i++) {
        overwrite(&spread);
        CHECK_OK(ferry_loan_take(lender, &tickets[i], spread.view, BYTES));
        spread_verify(&spread, 0, BYTES);
    }
    ferry_lender_set_short(lender, 0);
    job_barrier(rank);
    spread_free(&spread);
}

static void share_commons(struct rank *rank, ferry_lender *lender)
{
    char *own = ferry_lender_commons(lender, rank->index);
    CHECK(!own[0] && !own[FERRY_COMMONS_BYTES - 1] && !ferry_lender_commons(lender, rank->size));
    memset(own, rank->index + 1, FERRY_COMMONS_BYTES);
    job_barrier(rank);
    for (int peer = 0; peer < rank->size; peer++) {
        const char *theirs = ferry_lender_commons(lender, peer);
        CHECK(theirs[0] == peer + 1 && theirs[FERRY_COMMONS_BYTES - 1] == peer + 1);
    }
}

static void all_loans(struct rank *rank)
{
    start_without_gpu(rank);
    struct spread spread = own_bytes(rank);
    ferry_lender *lender = lending_start(rank);
    share_commons(rank, lender);
    withdraw(rank, lender, &spread);
    fail_to_take(rank, lender, &spread);
    refuse_old_ticket(rank, lender, &spread);
    refuse_arguments(rank, lender, &spread);
    reach_limit(rank, lender, &spread);
    job_barrier(rank);
    detach_while_peer_takes(rank, lender);
    take_together(rank, lender);
    lend_short(rank, lender);
    pass_around(rank, lender);
    destroy_with_loan_out(rank, lender, &spread);
    spread_free(&spread);
    CHECK(read_sim_usage().ipc_mappings == 0 && job_notices() == 0);
}

static void lend_to_self(struct rank *rank)
{
    ferry_lender *lender = lending_start(rank);
    pass_around(rank, lender);
    ferry_lender_destroy(lender);
}

/* A mapping keeps the lender's freed memory alive. */
static void let_go_of_freed(struct rank *rank)
{
    ferry_lender *lender = lending_start(rank);
    size_t before = read_sim_usage().device_bytes;
    for (int round = 0; round < 20; round++) {
        cu_address memory = 0;
        CHECK_CUDA(cu.allocate(&memory, 32 * MIB));
        ferry_view view = {(void *)memory, NULL};
        if (rank->index == 0)
            CHECK_OK(ferry_lend(lender, view, BYTES, 1, tickets));
        job_barrier(rank);
        if (rank->index == 1)
            CHECK_OK(ferry_loan_take(lender, tickets, view, BYTES));
        job_barrier(rank);
        CHECK_CUDA(cu.free(memory));
        CHECK(read_sim_usage().device_bytes <= before + 64 * MIB + 32 * MIB);
    }
    ferry_lender_destroy(lender);
}

static void outlive_lender(struct rank *rank)
{
    struct spread spread = own_bytes(rank);
    ferry_lender *lender = lending_start(rank);
    lend_in_place(rank, lender, &spread);
    if (rank->index == 0)
        raise(SIGKILL);
    job_await_end(0);
    CHECK(ferry_loan_take(lender, tickets, spread.view, BYTES) != FERRY_OK);
    ferry_lender_destroy(lender);
    spread_free(&spread);
    rank_destroy(rank);
}

/* Neither rank can lend to the other, and at most one line says why. */
static void go_without(struct rank *rank)
{
    start_without_gpu(rank);
    struct spread spread = own_bytes(rank);
    ferry_lender *lender = lending_start(rank);
    ferry_loan loan;
    CHECK_ERROR(ferry_lend(lender, spread.view, BYTES, 1 - rank->index, &loan),
                FERRY_ERR_UNSUPPORTED, "cannot read");
    const char *reason = rank->job->argument;
    CHECK(!ferry_lender_has_incoming(lender) && job_notices() == (reason != NULL));
    if (reason)
        CHECK_SAYS(job_log(), "through host memory", reason);
    ferry_lender_destroy(lender);
    spread_free(&spread);
}

void suite_cases(void)
{
    struct job job = {.body = all_loans, .ranks = 3, .no_comm = true, .seconds = 120};
    lending_case("all/processes", ON_DEVICES, job);
    job.environment = "SIM_MPS=1";
    lending_case("all/mps", ON_SIM, job);
    job.environment = NULL;
    job.gpus = 3;
    lending_case("all/gpus", ON_SIM, job);
    job.per_process = 3;
    lending_case("all/threads-with-gpus", ON_SIM, job);
    job.body = all_exposures;
    lending_case("exposures/threads-with-gpus", ON_SIM, job);
    job.per_process = 0;
    lending_case("exposures/gpus", ON_SIM, job);
    job.gpus = 0;
    lending_case("exposures/processes", ON_DEVICES, job);
    lending_case("self", ON_SIM, (struct job){.body = lend_to_self, .ranks = 1});
    lending_case("freed", ON_SIM, (struct job){.body = let_go_of_freed, .ranks = 2});
    lending_case("lender-dies", ON_SIM,
                 (struct job){.body = outlive_lender, .ranks = 2, .victims = 1});

    job =
        (struct job){go_without, "IPC", 2, .no_comm = true, .last_environment = "SIM_IPC=refused"};
    lending_case("unsupported/ipc-refused", ON_SIM, job);
    job = (struct job){go_without, "PEER_ACCESS",   2,
                       .gpus = 2,  .no_comm = true, .environment = "SIM_PEER=none"};
    lending_case("unsupported/no-peer-access", ON_SIM, job);
    job = (struct job){go_without, NULL, 2, .no_comm = true, .without_gpu = 2};
    lending_case("unsupported/peer-without-gpu", ON_DEVICES, job);
    job = (struct job){go_without, NULL, 2, .no_comm = true, .environment = "FERRY_PATH=mailbox"};
    lending_case("unsupported/mailbox-setting", ON_SIM, job);
}
