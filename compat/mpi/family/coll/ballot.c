#include "coll/ballot.h"

#include "core/patience.h"

static void lock(void)
{
    atomic_bool *is_locked = &commons_of(0)->is_locked;
    for (int spins = 0; *is_locked || atomic_exchange(is_locked, true);)
        pause_after(&spins);
}

static void unlock(void)
{
    atomic_store_explicit(&commons_of(0)->is_locked, false, memory_order_release);
}

/* Gives -1 if all are in use. */
static int take_ledger(int holders)
{
    struct ledger *ledgers = commons_of(machine.local_rank)->ledgers;
    for (int index = 0; index < MOST_LEDGERS; index++)
        if (!ledgers[index].holders) {
            ledgers[index] = (struct ledger){.holders = holders};
            return index;
        }
    return -1;
}

void ballots_prepare(struct communicator *communicator)
{
    if (communicator->has_sought_ledger || !communicator->is_local || communicator->size == 1 ||
        !machine.lender)
        return;
    communicator->has_sought_ledger = true;
    int index = communicator->rank == 0 ? take_ledger(communicator->size) : -1;
    layer_unlock();
    REAL(Bcast)(&index, 1, MPI_INT, 0, communicator->handle);
    layer_lock();
    if (index >= 0)
        communicator->ledger =
            &commons_of(communicator_local_rank(communicator, 0))->ledgers[index];
}

int handle_comm_create(struct call *call)
{
    TRY(layer_pass(call));
    if (!machine.lender)
        return MPI_SUCCESS;
    struct communicator *made =
        communicator_find(*(MPI_Comm *)call_pointer(call, ARG_COMM_POINTER));
    if (made)
        ballots_prepare(made);
    return MPI_SUCCESS;
}

static struct ballot *ballot_at(int id)
{
    return &commons_of((id - 1) / MOST_BALLOTS)->ballots[(id - 1) % MOST_BALLOTS];
}

/* Gives 0 if all are in use. */
static int find_unused(void)
{
    const struct ballot *ballots = commons_of(machine.local_rank)->ballots;
    for (int index = 0; index < MOST_BALLOTS; index++)
        if (!ballots[index].holders)
            return machine.local_rank * MOST_BALLOTS + index + 1;
    return 0;
}

static bool decide(struct ledger *ledger, unsigned long number)
{
    unsigned long before = number - 1;
    return ledger->decided == before &&
           atomic_compare_exchange_strong(&ledger->decided, &before, number);
}

/* A rank that sees the call decided must see it listed too, and then waits for the lock. */
static void try_to_open(struct ledger *ledger, unsigned long number, int size)
{
    int id = find_unused();
    ledger->listed++;
    if (!decide(ledger, number) || !id) {
        ledger->listed--;
        return;
    }
    *ballot_at(id) = (struct ballot){.holders = size, .finders = size, .number = number};
    *(ledger->last ? &ballot_at(ledger->last)->next : &ledger->first) = id;
    ledger->last = id;
}

/* Ranks find them in order, so the last to find one takes it from the head of the list. */
static struct ballot *look_up(struct ledger *ledger, unsigned long number)
{
    int id = ledger->first;
    while (id && ballot_at(id)->number < number)
        id = ballot_at(id)->next;
    struct ballot *ballot = id ? ballot_at(id) : NULL;
    if (!ballot || ballot->number != number)
        return NULL;
    if (--ballot->finders == 0) {
        ledger->first = ballot->next;
        if (!ballot->next)
            ledger->last = 0;
        ledger->listed--;
    }
    return ballot;
}

/* Ranks that all pass host memory take no lock. */
struct ballot *ballot_find(struct communicator *communicator, bool would_open)
{
    struct ledger *ledger = communicator->ledger;
    unsigned long number = ++communicator->collectives;
    if (!would_open && (decide(ledger, number) || !ledger->listed))
        return NULL;
    lock();
    if (ledger->decided < number)
        try_to_open(ledger, number, communicator->size);
    struct ballot *ballot = look_up(ledger, number);
    unlock();
    return ballot;
}

void ballot_release(struct ballot *ballot)
{
    if (machine.lender)
        ballot->holders--;
}

void ballot_arrive(struct ballot *ballot, const struct communicator *communicator)
{
    lock();
    if (++ballot->arrivals % communicator->size == 0)
        for (int rank = 0; rank < machine.size; rank++)
            if (communicator->peer_at[rank] != MPI_UNDEFINED) {
                atomic_ulong *turns = &commons_of(rank)->turns;
                atomic_store_explicit(&ballot->turns[rank], *turns + 1, memory_order_relaxed);
                atomic_store_explicit(turns, *turns + 1, memory_order_release);
            }
    unlock();
}

/* While a round is open, a rank may still read the last one's word, but none has the next one's. */
unsigned ballot_vote(struct ballot *ballot, int size, unsigned long *rounds, unsigned objections)
{
    unsigned long round = ++*rounds;
    atomic_store_explicit(&ballot->objections[(round + 1) % 3], 0, memory_order_relaxed);
    if (objections)
        ballot->objections[round % 3] |= objections;
    ballot->votes++;
    for (int spins = 0; ballot->votes < round * size;)
        pause_after(&spins);
    return ballot->objections[round % 3];
}
