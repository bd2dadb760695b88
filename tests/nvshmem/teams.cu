/* Teams, and collectives by every kind of caller. A kernel's must give the bits of the core's. */
#include <math.h>

#include "program.cuh"

enum {
    MOST = 5000, /* more than one piece of a team's scratch memory */
    ROUNDS = 40
};

enum operation {
    BROADCAST,
    FCOLLECT,
    ALLTOALL,
    SUM,
    PRODUCT,
    LEAST,
    GREATEST_SCATTERED,
    NARROW_SUM,
    BITS,
    OPERATIONS
};

struct collective {
    operation what;
    nvshmem_team_t team;
    size_t count;
    int root;
};

#define COLLECTIVE(CALL, who, it, to, from)                                                        \
    switch ((it).what) {                                                                           \
    case BROADCAST:                                                                                \
        return CALL(who, float_broadcast, (it).team, to, from, (it).count, (it).root);             \
    case FCOLLECT:                                                                                 \
        return CALL(who, fcollectmem, (it).team, to, from, (it).count);                            \
    case ALLTOALL:                                                                                 \
        return CALL(who, float_alltoall, (it).team, to, from, (it).count);                         \
    case SUM:                                                                                      \
        return CALL(who, float_sum_reduce, (it).team, to, to, (it).count);                         \
    case PRODUCT:                                                                                  \
        return CALL(who, double_prod_reduce, (it).team, (double *)(to), (double *)(from),          \
                    (it).count / 2);                                                               \
    case LEAST:                                                                                    \
        return CALL(who, float_min_reduce, (it).team, to, from, (it).count);                       \
    case GREATEST_SCATTERED:                                                                       \
        return CALL(who, short_max_reducescatter, (it).team, (short *)(to), (short *)(from),       \
                    (it).count);                                                                   \
    case NARROW_SUM:                                                                               \
        return CALL(who, NARROW##_sum_reduce, (it).team, (narrow *)(to), (narrow *)(from),         \
                    (it).count);                                                                   \
    default:                                                                                       \
        return CALL(who, uint_xor_reduce, (it).team, (unsigned *)(to), (unsigned *)(from),         \
                    (it).count);                                                                   \
    }

#ifdef NVSHMEM_HAS_HALVES_
using narrow = __half;
#define nvshmem_NARROW_sum_reduce nvshmem_half_sum_reduce
#define nvshmemx_NARROW_sum_reduce_warp nvshmemx_half_sum_reduce_warp
#define nvshmemx_NARROW_sum_reduce_block nvshmemx_half_sum_reduce_block
#define nvshmemx_NARROW_sum_reduce_on_stream nvshmemx_half_sum_reduce_on_stream
#else
using narrow = int8_t;
#define nvshmem_NARROW_sum_reduce nvshmem_int8_sum_reduce
#define nvshmemx_NARROW_sum_reduce_warp nvshmemx_int8_sum_reduce_warp
#define nvshmemx_NARROW_sum_reduce_block nvshmemx_int8_sum_reduce_block
#define nvshmemx_NARROW_sum_reduce_on_stream nvshmemx_int8_sum_reduce_on_stream
#endif

static FERRY_INLINE int call_in_scope(caller who, collective it, float *to, float *from)
{
    COLLECTIVE(IN_SCOPE, who, it, to, from)
}

static int call_from_host(caller who, collective it, float *to, float *from)
{
    COLLECTIVE(FROM_HOST, who, it, to, from)
}

/* One kernel with all of them would take minutes to compile. */
template <caller WHO, operation WHAT>
static __global__ void call_in_kernel(collective it, float *to, float *from)
{
    it.what = WHAT;
    if (takes_part(WHO))
        CHECK(call_in_scope(WHO, it, to, from) == 0);
}

template <int CALL = 0> static void launch(caller who, collective it, float *to, float *from)
{
    auto kernel = call_in_kernel<(caller)(CALL / OPERATIONS), (operation)(CALL % OPERATIONS)>;
    if (who * OPERATIONS + it.what == CALL)
        kernel<<<1, ODD_BLOCK, 0, stream>>>(it, to, from);
    else if constexpr (CALL + 1 < HOST * OPERATIONS)
        launch<CALL + 1>(who, it, to, from);
}

static std::vector<float> draw_floats(uint64_t random, size_t count)
{
    const float odd_ones[] = {0.0F, -0.0F, -NAN, INFINITY, 1e-42F};
    std::vector<float> floats(count);
    for (float &each : floats)
        each = random_one_in(&random, 3) ? odd_ones[random_below(&random, 5)]
                                         : (float)random_below(&random, 20000) / 77 - 100;
    return floats;
}

static void collectives()
{
    size_t room = (size_t)MOST * pes;
    float *from = zeroed<float>(room);
    float *results[] = {zeroed<float>(room), zeroed<float>(room)};
    nvshmem_team_t teams[] = {NVSHMEM_TEAM_WORLD, NVSHMEMX_TEAM_NODE, NVSHMEM_TEAM_SHARED, 0, 0};
    CHECK(nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, 2, nullptr, 0, &teams[3], nullptr, 0,
                                &teams[4]) == 0);
    uint64_t random = seed;
    for (int round = 0; round < ROUNDS; round++) {
        collective it = {(operation)(round % OPERATIONS), teams[random_below(&random, 5)],
                         random_below(&random, random_one_in(&random, 2) ? MOST : 9), 0};
        it.root = (int)(random_next(&random) % nvshmem_team_n_pes(it.team));
        uint64_t inputs = random_next(&random);
        std::vector<float> input = draw_floats(random_derive(inputs, pe), room);
        for (float *buffer : {from, results[0], results[1]})
            upload(buffer, input);
        launch((caller)random_below(&random, HOST), it, results[0], from);
        caller who = random_one_in(&random, 2) ? HOST : STREAM;
        CHECK(who == STREAM || cudaStreamSynchronize(stream) == cudaSuccess);
        CHECK(call_from_host(who, it, results[1], from) == 0);
        std::vector<float> by_kernel = download(results[0], room);
        /* Across machines the host rounds a narrow sum on each, and a kernel only once. */
        bool may_differ = it.what == NARROW_SUM && nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) < pes;
        CHECK(may_differ || memcmp(by_kernel.data(), download(results[1], room).data(),
                                   room * sizeof(float)) == 0);
        int root = nvshmem_team_translate_pe(it.team, it.root, NVSHMEM_TEAM_WORLD);
        CHECK(it.what != BROADCAST ||
              memcmp(by_kernel.data(), draw_floats(random_derive(inputs, root), room).data(),
                     it.count * sizeof(float)) == 0);
    }
}

/* What a third PE gets after a barrier must include the puts before it. */
static __global__ void relay(int *words, caller who)
{
    int own = nvshmem_my_pe();
    int size = nvshmem_n_pes();
    for (int round = 1; takes_part(who) && round < 8; round++) {
        nvshmem_int_p(&words[round], 100 * round + own, (own + 1) % size);
        IN_SCOPE(who, barrier_all);
        CHECK(nvshmem_int_g(&words[round], (own + 2) % size) == 100 * round + (own + 1) % size);
        CHECK(IN_SCOPE(who, team_sync, NVSHMEMX_TEAM_NODE) == 0);
    }
}

static void barriers()
{
    for (caller who : {THREAD, WARP, BLOCK}) {
        int *words = zeroed<int>(8);
        relay<<<1, ODD_BLOCK, 0, stream>>>(words, who);
        /* The host's barrier matches a stream's, and is not mixed up with a running kernel's. */
        CHECK(pe % 2 || who == WARP || cudaStreamSynchronize(stream) == cudaSuccess);
        if (pe % 2)
            nvshmemx_barrier_all_on_stream(stream);
        else
            nvshmem_barrier_all();
        CHECK(download(words, 8)[7] == 700 + (pe + pes - 1) % pes);
        nvshmem_free(words);
    }
}

/* The team has the even PEs, from the last down. */
static __host__ __device__ void query(nvshmem_team_t team, int *word)
{
    int own = nvshmem_my_pe();
    int size = (nvshmem_n_pes() + 1) / 2;
    int place = own % 2 ? -1 : size - 1 - own / 2;
    CHECK(nvshmem_team_my_pe(team) == place);
    CHECK(nvshmem_team_n_pes(team) == (own % 2 ? -1 : size));
    CHECK(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, own, team) == place);
    CHECK(nvshmem_team_translate_pe(team, 0, NVSHMEM_TEAM_WORLD) == (own % 2 ? -1 : 2 * size - 2));
    CHECK(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, 1, team) == -1);
    int here = nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE);
    CHECK(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) == own % here);
    CHECK(nvshmem_team_n_pes(NVSHMEMX_TEAM_SAME_MYPE_NODE) * here == nvshmem_n_pes());
    CHECK((nvshmem_barrier(team) == 0) == (place >= 0));
    CHECK(nvshmem_ptr(word, own) == word && !nvshmem_ptr(word + 1, own) && !nvshmem_ptr(word, -1));
    for (int other = 0; other < nvshmem_n_pes(); other++)
        CHECK(!nvshmem_ptr(word, other) ==
              (nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, other, NVSHMEM_TEAM_SHARED) < 0));
}

static __global__ void query_in_kernel(nvshmem_team_t team, int *word)
{
    query(team, word);
    int *next = (int *)nvshmem_ptr(word, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
    if (next)
        ++*next;
}

static void queries()
{
    int *word = zeroed<int>(1);
    int size = (pes + 1) / 2;
    nvshmem_team_t team = 0;
    CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 2, size + 1, nullptr, 0, &team) != 0);
    CHECK(team == NVSHMEM_TEAM_INVALID);
    /* The same number is used again, with its counters from zero. */
    for (int round = 0; round < 3; round++) {
        nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
        config.num_contexts = 5;
        CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 2 * size - 2, -2, size, &config,
                                         NVSHMEM_TEAM_NUM_CONTEXTS, &team) == 0);
        config.num_contexts = 0;
        CHECK(pe % 2 || (nvshmem_team_get_config(team, &config) == 0 && config.num_contexts == 5));
        query(team, word);
        query_in_kernel<<<1, 1, 0, stream>>>(team, word);
        settle();
        nvshmem_team_destroy(team);
    }
    CHECK(download(word, 1)[0] == (nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) == pes ? 3 : 0));
    printf("%d PEs share memory\n", nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED));
}

/* Only PE 0 runs out of teams, but all must hear of it, and keep none. */
static void limit()
{
    nvshmem_team_t team = 0;
    nvshmem_team_t last = 0;
    nvshmem_team_t column = 0;
    int made = 0;
    for (; nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 1, nullptr, 0, &team) == 0; made++)
        last = team;
    CHECK(made == FERRY_MAX_TEAMS - 4 && team == NVSHMEM_TEAM_INVALID);
    nvshmem_team_destroy(last);
    CHECK(nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, 1, nullptr, 0, &team, nullptr, 0, &column) !=
          0);
    CHECK(team == NVSHMEM_TEAM_INVALID && column == NVSHMEM_TEAM_INVALID);
    CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes, nullptr, 0, &team) == 0);
}

/* The first start is counted, and the library starts afresh after the last end. */
static void restart()
{
    nvshmem_init();
    nvshmem_finalize();
    barriers();
    nvshmem_finalize();
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
    nvshmem_init();
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED);
    barriers();
}

int main(int argc, char **argv)
{
    const test_case cases[] = {{"collectives", collectives},
                               {"barriers", barriers},
                               {"queries", queries},
                               {"limit", limit},
                               {"restart", restart}};
    return run_case(argc, argv, cases);
}
