#include "p2p/rendezvous.h"

#include <string.h>

#include "core/commons.h"

/* MPICH fails a receive that ends inside a basic element, and MPI_PACKED hides where those lie. */
size_t rendezvous_header_bytes(const struct datatype *type)
{
    bool is_uniform = type->uniform_bytes == type->flat_bytes ||
                      type->uniform_bytes >= SHORTEST_HEADER + type->element_bytes;
    size_t unit = is_uniform ? type->element_bytes : type->flat_bytes;
    size_t bytes = (SHORTEST_HEADER + unit - 1) / unit * unit;
    if (bytes > LONGEST_HEADER || type->handle == MPI_PACKED)
        return 0;
    return bytes;
}

bool rendezvous_is_possible(size_t bytes)
{
    return bytes >= SHORTEST_HEADER && bytes <= LONGEST_HEADER &&
           ferry_lender_has_incoming(machine.lender);
}

bool rendezvous_read(const void *message, ferry_loan *loan)
{
    struct rendezvous_header header;
    memcpy(&header, message, sizeof header);
    *loan = header.loan;
    return memcmp(header.secret, machine.secret, sizeof header.secret) == 0;
}

static void mark(const void *message, bool is_probed)
{
    ferry_loan loan;
    if (message && machine.lender && rendezvous_read(message, &loan))
        commons_of((int)loan.rank)->probed[loan.slot] = is_probed ? loan.serial : 0;
}

void rendezvous_begin_probe(void)
{
    commons_of(machine.local_rank)->is_probing = true;
}

void rendezvous_end_probe(const void *message)
{
    mark(message, true);
    commons_of(machine.local_rank)->is_probing = false;
}

void rendezvous_note_receive(const void *message)
{
    mark(message, false);
}

bool rendezvous_is_only_probed(const ferry_loan *loan, int local_rank)
{
    return commons_of(local_rank)->is_probing ||
           commons_of(machine.local_rank)->probed[loan->slot] == loan->serial;
}
