#include "coll/team.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* On a rank's GPU. Past it a rank starts no new team, but must join those that others start. */
    MOST_TEAMS = 8
};

enum place {
    ON_GPU,
    ON_HOST,
    PLACES
};

enum objection {
    LACKS_COMM_ON_GPU = 1 << ON_GPU,
    LACKS_COMM_ON_HOST = 1 << ON_HOST,
    NEEDS_HOST = 1 << PLACES,
    HAS_FAILED = NEEDS_HOST << 1
};

struct team {
    int peer_at[FERRY_MAX_RANKS];
    ferry_comm *comms[PLACES];
    bool may_use_gpu;
    struct team *next;
};

/* Only the thread that has the turn adds to it, at the head. */
static struct team *_Atomic teams;
static atomic_int team_count;

static struct team *find(const struct communicator *communicator)
{
    struct team *team = teams;
    while (team && memcmp(team->peer_at, communicator->peer_at, sizeof team->peer_at) != 0)
        team = team->next;
    return team;
}

bool teams_have_room_for(const struct communicator *communicator)
{
    return team_count < MOST_TEAMS || find(communicator);
}

static struct team *find_or_add(const struct communicator *communicator)
{
    struct team *team = find(communicator);
    if (team || !(team = calloc(1, sizeof *team)))
        return team;
    memcpy(team->peer_at, communicator->peer_at, sizeof team->peer_at);
    team->may_use_gpu = team_count++ < MOST_TEAMS;
    team->next = teams;
    teams = team;
    return team;
}

static unsigned vote(struct voter *voter, unsigned objections)
{
    return ballot_vote(voter->ballot, voter->communicator->size, &voter->rounds, objections);
}

static bool works(ferry_comm *comm)
{
    return comm && ferry_comm_status(comm) == FERRY_OK;
}

/* It also replaces one that has failed. */
static bool make(struct voter *voter, struct team *team, enum place place)
{
    const struct communicator *communicator = voter->communicator;
    ferry_id *id = &commons_of(communicator_local_rank(communicator, 0))->id;
    ferry_comm **comm = &team->comms[place];
    ferry_options options = FERRY_OPTIONS_INIT;
    options.flags = FERRY_ONE_MACHINE;
    options.device = FERRY_DEVICE_NONE;
    options.memory = place == ON_GPU ? machine.context_memory->data : NULL;
    ferry_comm_destroy(*comm);
    *comm = NULL;
    ferry_status status = communicator->rank == 0 ? ferry_id_create(id) : FERRY_OK;
    if (!vote(voter, status != FERRY_OK))
        status = ferry_comm_init_rank(id, communicator->rank, communicator->size, &options, comm);
    if (status != FERRY_OK)
        layer_log(LOG_NOTICE, "MPI: %s, because: %s",
                  place == ON_GPU ? "GPU data goes through host memory" : "a collective fails",
                  ferry_last_error());
    if (!vote(voter, !*comm))
        return true;
    ferry_comm_destroy(*comm);
    *comm = NULL;
    return false;
}

int team_enter(struct voter *voter, bool fits, int error, ferry_comm **comm)
{
    struct team *team = find_or_add(voter->communicator);
    if (!team || error) {
        vote(voter, HAS_FAILED);
        return error ? error : layer_out_of_memory();
    }
    bool takes_gpu = fits && team->may_use_gpu && ferry_context_hold(machine.context_memory->data);
    unsigned own = takes_gpu ? 0 : NEEDS_HOST;
    for (int place = 0; place < PLACES; place++)
        own |= works(team->comms[place]) ? 0 : 1U << place;
    unsigned all = vote(voter, own);
    if (all & HAS_FAILED)
        return layer_refuse(MPI_ERR_OTHER, "another rank could not take part");
    if (!(all & NEEDS_HOST) && all & LACKS_COMM_ON_GPU)
        team->may_use_gpu = make(voter, team, ON_GPU);
    *comm = team->comms[ON_GPU];
    if (!(all & NEEDS_HOST) && *comm)
        return MPI_SUCCESS;
    team_leave();
    if (all & LACKS_COMM_ON_HOST && !make(voter, team, ON_HOST))
        return layer_refuse(MPI_ERR_OTHER, "the ranks could not connect");
    *comm = team->comms[ON_HOST];
    return MPI_SUCCESS;
}

void team_leave(void)
{
    ferry_context_release();
}

void teams_destroy(void)
{
    while (teams) {
        struct team *team = teams;
        teams = team->next;
        for (int place = 0; place < PLACES; place++)
            ferry_comm_destroy(team->comms[place]);
        free(team);
    }
    team_count = 0;
}
