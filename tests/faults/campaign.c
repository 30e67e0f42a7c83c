/* usage: campaign FIRST-SEED JOBS
 * Each job meets a fault at a random moment. None may hang or get a wrong result, and every error
 * must name the right rank. It needs the verbs model, and a user namespace for its host names. */
#include <signal.h>

#include "steps.h"

enum fault {
    KILL,
    TWO_KILLS,
    STOP,
    MISMATCH,
    RAIL_FAILS, /* one of two */
    OUTAGE,     /* of the only one, which passes */
    LINK_FAILS, /* the only one, for good */
    FAULTS,
};

static const char *const fault_names[FAULTS] = {
    "kill", "two kills", "stop", "mismatch", "failed rail", "outage", "failed link"};

/* Shared with the ranks. */
struct plan {
    uint64_t seed;
    enum fault fault;
    int size;
    int victims[2];
    int moment; /* a step, or a number of requests */
    char devices[64];
    char victims_devices[80];
    atomic_int started;
    atomic_bool may_end;
    _Atomic double struck_at;
    double noticed_at[MOST_MEMBERS];
    unsigned left[MOST_MEMBERS]; /* the ranks that each ends up with, as bits */
};

static void expect_name(const struct plan *plan, const char *lead, int victims)
{
    bool is_named = false;
    for (int i = 0; i < victims; i++) {
        char name[32];
        snprintf(name, sizeof name, "%srank %d (", lead, plan->victims[i]);
        is_named |= strstr(tutti_last_error(), name) != NULL;
    }
    EXPECT(is_named, "%s", tutti_last_error());
}

static tutti_status run_until_failure(struct plan *plan, tutti_comm *world)
{
    int rank = tutti_rank(world);
    tutti_status status = TUTTI_OK;
    for (int step = 0, may_end = 0; status == TUTTI_OK && !may_end; step++) {
        bool twists = plan->fault == MISMATCH && step == plan->moment && rank == plan->victims[0];
        if (twists)
            plan->struck_at = seconds_now();
        status = take_step(world, plan->seed * 1000 + (uint64_t)step,
                           twists ? 1 + (int)(plan->seed % 997) : 0);
        may_end = plan->fault == RAIL_FAILS || plan->fault == OUTAGE ? step > plan->moment
                                                                     : plan->may_end;
        if (status == TUTTI_OK && step % 4 == 3)
            status = tutti_allreduce(&may_end, &may_end, 1, TUTTI_I32, TUTTI_MIN, world);
        may_end &= step % 4 == 3;
    }
    plan->noticed_at[rank] = seconds_now();
    return status;
}

static void shrink_and_go_on(struct plan *plan, tutti_comm *comm)
{
    int me = tutti_rank(comm);
    int kills = plan->fault == TWO_KILLS ? 2 : 1;
    unsigned left = (1U << plan->size) - 1;
    for (tutti_status status = TUTTI_ERR_LOST; status != TUTTI_OK;) {
        unsigned char is_gone[MOST_MEMBERS];
        EXPECT_OK(tutti_comm_shrink(comm, is_gone, &comm));
        for (int rank = 0, at = 0; rank < plan->size; rank++)
            if ((left >> rank & 1) && is_gone[at++])
                left &= ~(1U << rank);
        EXPECT(tutti_size(comm) == __builtin_popcount(left) &&
                   tutti_rank(comm) == __builtin_popcount(left & ((1U << me) - 1)),
               "rank %d of %d", tutti_rank(comm), tutti_size(comm));
        status = TUTTI_OK;
        for (uint64_t step = 0;
             status == TUTTI_OK && (step < 10 || tutti_size(comm) > plan->size - kills); step++)
            status = take_step(comm, plan->seed + step, 0);
    }
    plan->left[me] = left;
}

static void work(const tutti_options *options, void *argument)
{
    struct plan *plan = argument;
    bool is_victim = options->group->rank == plan->victims[0];
    setenv("VERBS_MODEL_DEVICES", is_victim ? plan->victims_devices : plan->devices, 1);
    tutti_comm *world = NULL;
    EXPECT_OK(tutti_init(options, &world));
    plan->started++;
    tutti_status status = run_until_failure(plan, world);
    tutti_status expected[FAULTS] = {TUTTI_ERR_LOST,     TUTTI_ERR_LOST, TUTTI_OK,
                                     TUTTI_ERR_MISMATCH, TUTTI_OK,       TUTTI_OK,
                                     TUTTI_ERR_LOST};
    EXPECT(status == expected[plan->fault], "status %d: %s", status, tutti_last_error());
    if (status != TUTTI_OK)
        expect_name(plan, plan->fault <= TWO_KILLS ? "lost " : "",
                    plan->fault == TWO_KILLS ? 2 : 1);
    if (plan->fault <= TWO_KILLS)
        shrink_and_go_on(plan, world);
    status = tutti_finalize(world);
    EXPECT(status == TUTTI_OK || plan->fault == LINK_FAILS, "%s", tutti_last_error());
}

static void choose_world(struct plan *plan, struct crew *crew, uint64_t *random)
{
    static const char *const placements[] = {"abcdef", "aabbcc", "ababab", NULL};
    static const char *const features[] = {"none", "dc", "streams", "dc,srq", "rings,odp"};
    bool is_of_verbs = plan->fault >= RAIL_FAILS;
    crew->hosts = placements[is_of_verbs ? 0 : random_below(random, LENGTH(placements))];
    const char *network = is_of_verbs || random_below(random, 2) ? "shm,verbs" : "shm,tcp";
    setenv("TUTTI_TRANSPORTS", network + (crew->hosts || random_below(random, 2) ? 0 : 4), 1);
    setenv("TUTTI_VERBS_OFF", features[random_below(random, LENGTH(features))], 1);
    setenv("TUTTI_RC_PEERS", random_below(random, 2) ? "1" : "16", 1);
    if (random_below(random, 2))
        setenv("VERBS_MODEL_LATE", "1", 1);
    else
        unsetenv("VERBS_MODEL_LATE");
    bool has_two = is_of_verbs ? plan->fault == RAIL_FAILS : random_below(random, 3) == 0;
    bool is_one_request = plan->fault != LINK_FAILS && random_below(random, 2);
    char flaw[48] = "";
    if (is_of_verbs)
        snprintf(flaw, sizeof flaw, ",%s-after=%d,down-for=%d", is_one_request ? "fail" : "down",
                 plan->moment, plan->fault == OUTAGE ? 1 + random_below(random, 400) : 0);
    setenv("TUTTI_LOST_AFTER", plan->fault == LINK_FAILS ? "1" : "", 1);
    snprintf(plan->devices, sizeof plan->devices, "mlx5_0%s", has_two ? "+mlx5_1" : "");
    snprintf(plan->victims_devices, sizeof plan->victims_devices, "mlx5_0%s%s", flaw,
             has_two ? "+mlx5_1" : "");
}

static void strike(struct plan *plan, const struct crew *crew, uint64_t *random)
{
    for (double deadline = seconds_now() + 30;
         plan->started < plan->size && seconds_now() < deadline;)
        usleep(100);
    if (plan->fault > STOP)
        return;
    usleep((useconds_t)random_below(random, 30000));
    plan->struck_at = seconds_now();
    kill(crew->pids[plan->victims[0]], plan->fault == STOP ? SIGSTOP : SIGKILL);
    /* The second death comes about when the others shrink. */
    while (plan->fault == TWO_KILLS && plan->noticed_at[plan->victims[1]] == 0 &&
           seconds_now() < plan->struck_at + 5)
        usleep(50);
    if (plan->fault == TWO_KILLS) {
        usleep((useconds_t)random_below(random, 20000) >> random_below(random, 8));
        kill(crew->pids[plan->victims[1]], SIGKILL);
    }
    if (plan->fault == STOP) {
        usleep(500000 + (useconds_t)random_below(random, 500000));
        kill(crew->pids[plan->victims[0]], SIGCONT);
        plan->may_end = true;
    }
}

/* Returns the longest that any rank took to return its error. */
static double judge(const struct plan *plan, const struct crew *crew)
{
    unsigned survivors = (1U << plan->size) - 1;
    for (int i = 0; i < (plan->fault == KILL ? 1 : plan->fault == TWO_KILLS ? 2 : 0); i++)
        survivors &= ~(1U << plan->victims[i]);
    double slowest = 0;
    for (int rank = 0; rank < plan->size; rank++) {
        if (!(survivors >> rank & 1))
            continue;
        EXPECT(crew->statuses[rank] == 0, "rank %d ended with %#x", rank, crew->statuses[rank]);
        EXPECT(plan->fault > TWO_KILLS || plan->left[rank] == survivors, "rank %d is left with %#x",
               rank, plan->left[rank]);
        if (plan->struck_at > 0 && plan->noticed_at[rank] - plan->struck_at > slowest)
            slowest = plan->noticed_at[rank] - plan->struck_at;
    }
    return slowest;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3, "a seed, and a number of jobs");
    struct plan *plan = share(sizeof *plan);
    int counts[FAULTS] = {0};
    double slowest[FAULTS] = {0};
    for (uint64_t seed = strtoull(argv[1], NULL, 10), end = seed + strtoull(argv[2], NULL, 10);
         seed < end; seed++) {
        uint64_t random = seed;
        *plan = (struct plan){next_random(&random) >> 16, (enum fault)(seed % FAULTS)};
        plan->size = (plan->fault == TWO_KILLS ? 3 : 2) + random_below(&random, 4);
        plan->victims[0] = random_below(&random, plan->size);
        plan->victims[1] =
            (plan->victims[0] + 1 + random_below(&random, plan->size - 1)) % plan->size;
        plan->moment = random_below(&random, 80);
        struct crew crew = {plan->size, NULL, work, plan};
        choose_world(plan, &crew, &random);
        fprintf(stderr, "seed %lu: %s of rank %d of %d, hosts %s, %s, without %s, on %s\n",
                (unsigned long)seed, fault_names[plan->fault], plan->victims[0], plan->size,
                crew.hosts ? crew.hosts : "alike", getenv("TUTTI_TRANSPORTS"),
                getenv("TUTTI_VERBS_OFF"), plan->victims_devices);
        crew_start(&crew);
        strike(plan, &crew, &random);
        EXPECT(crew_wait(&crew, 60), "the job hung");
        double delay = judge(plan, &crew);
        slowest[plan->fault] = delay > slowest[plan->fault] ? delay : slowest[plan->fault];
        counts[plan->fault]++;
    }
    for (enum fault fault = 0; fault < FAULTS; fault++) {
        printf("%s: %d jobs", fault_names[fault], counts[fault]);
        printf(fault == KILL || fault == MISMATCH ? ", the slowest error after %.2f s\n" : "\n",
               slowest[fault]);
    }
    return 0;
}
