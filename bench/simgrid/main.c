/* usage, under smpirun: PROGRAM WHO NODES-PER-SWITCH COLLECTIVE BYTES
 *
 * Prints a line "NAME SIMULATED-MICROSECONDS PREDICTED-MICROSECONDS" for each run. WHO is one of:
 *
 *   host    SimGrid's own collective        tutti   the plan that Tutti chooses
 *   plans   that, and then each plan that the model expects to come close
 *   model   the same choice, which is not played and so takes no time
 *
 * Hosts are named n0, n1 and so on. With 0 nodes a switch, Tutti is not told of the switches.
 * TUTTI_* variables work as in a job. All ranks run in one process, and share its globals. */
#include <math.h>
#include <simgrid/actor.h>
#include <smpi/smpi.h>
#include <stdio.h>
#include <string.h>
#include <xbt/asserts.h>

#include "base/text.h"
#include "player.h"

#define CLOSE 1.6  /* times the choice's prediction */
#define PAUSE 0.01 /* seconds in which all ranks leave a barrier */

enum {
    MOST_RANKS = 8192,
    MOST_PLANS = 512,
};

static uint64_t hosts[MOST_RANKS];
static struct tt_layout layout;
static struct tt_plan plans[MOST_PLANS];
static int plan_count;
static void *buffers[2];
static double latest_end;

static uint64_t switch_of(const void *nodes_per_switch, int rank)
{
    int count = *(const int *)nodes_per_switch;
    return count > 0 ? 1 + hosts[rank] / (uint64_t)count : 0;
}

static void keep_if_close(const struct tt_plan *plan, void *unused)
{
    (void)unused;
    if (plan->seconds < CLOSE * plans->seconds && plan_count < MOST_PLANS &&
        plan->scratch <= fmax(TT_SCRATCH_BUDGET, plans->scratch))
        plans[plan_count++] = *plan;
}

static void make_plans(const char *who, int size, int nodes_per_switch, struct tt_problem *problem)
{
    static struct tt_settings settings;
    struct tt_model model = tt_model_default();
    bool is_ready =
        tt_settings_load(&settings) == TUTTI_OK &&
        (!*settings.tuning_file || tt_model_load(&model, settings.tuning_file) == TUTTI_OK) &&
        tt_layout_init(&layout, hosts, size) == TUTTI_OK &&
        tt_layout_find_switches(&layout, switch_of, &nodes_per_switch) == TUTTI_OK;
    xbt_assert(is_ready, "%s", tutti_last_error());
    struct tt_planner planner = {&layout, &model, &settings.forced};
    if (settings.reproducible && tt_shapes[problem->collective].reduces)
        problem->order = TT_PAIRWISE_ORDER;
    plans[plan_count++] = tt_plan_choose(&planner, problem);
    if (strcmp(who, "plans") == 0)
        tt_plan_each(&planner, problem, keep_if_close, NULL);
}

static void call_host(const struct score *score, void *out)
{
    int count = (int)(score->problem.bytes / sizeof(double));
    void *in = score->buffer;
    switch (score->problem.collective) {
    case TT_ALLREDUCE:
        MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        break;
    case TT_BCAST:
        MPI_Bcast(out, count, MPI_DOUBLE, score->root, MPI_COMM_WORLD);
        break;
    case TT_ALLGATHER:
        MPI_Allgather(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, MPI_COMM_WORLD);
        break;
    case TT_ALLTOALL:
        MPI_Alltoall(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, MPI_COMM_WORLD);
        break;
    default:
        xbt_die("the rivals are timed on allreduce, bcast, allgather and alltoall");
    }
}

/* Returns once all ranks have come, and at the same moment on each. */
static double start_together(void)
{
    latest_end = fmax(latest_end, MPI_Wtime());
    MPI_Barrier(MPI_COMM_WORLD);
    double start = latest_end + PAUSE;
    sg_actor_sleep_for(start - MPI_Wtime());
    return start;
}

static void report(int rank, const char *name, double start, double predicted)
{
    double seconds = start_together() - PAUSE - start;
    if (rank == 0)
        printf("%s %.2f %.2f\n", name, seconds * 1e6, predicted * 1e6);
    fflush(stdout);
}

/* SimGrid folds these onto a few pages, and copies nothing into them. */
static void make_buffers(const struct tt_problem *problem)
{
    size_t bytes = problem->bytes + TT_PADDING_HEADER;
    /* A message between two nodes may hold a block for each pair of their ranks. */
    if (tt_has_blocks(problem->collective))
        bytes *= tt_max((size_t)layout.size, (size_t)layout.most * (size_t)layout.most);
    for (size_t i = 0; i < TT_LENGTH(buffers); i++)
        buffers[i] = smpi_shared_malloc(bytes, __FILE__, (int)i);
}

static void time_host(const struct score *score, int rank)
{
    void *out = buffers[1];
    /* Some selectors build their communicators for nodes in the first call that needs them. */
    call_host(&(struct score){.problem = {TT_BCAST, sizeof(double)}, .buffer = out}, out);
    call_host(&(struct score){.problem = {TT_ALLREDUCE, sizeof(double)}, .buffer = score->buffer},
              out);
    if (score->problem.collective != TT_ALLTOALL && score->problem.bytes <= TT_KIB)
        call_host(score, out);
    double start = start_together();
    call_host(score, out);
    report(rank, "host", start, 0);
}

static void time_plans(struct score score, int rank, bool plays)
{
    for (int i = 0; i < plan_count; i++) {
        char name[2 * TT_PLAN_TEXT];
        score.plan = plans[i];
        tt_plan_name(&score.plan, name);
        if (score.plan.chunk < score.problem.bytes)
            tt_append(name, sizeof name, "/%zu", score.plan.chunk);
        double start = start_together();
        if (plays)
            play(&score, rank);
        report(rank, name, start, score.plan.seconds);
    }
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    int length = 0;
    int nodes_per_switch = 0;
    char host[MPI_MAX_PROCESSOR_NAME];
    struct score score = {.layout = &layout};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int collective =
        argc == 5 ? tt_find_name(argv[3], tt_collective_names, TT_BASIC_COLLECTIVES) : -1;
    xbt_assert(collective >= 0 && tt_parse_int(argv[2], 0, MOST_RANKS, &nodes_per_switch) &&
                   tt_parse_size(argv[4], &score.problem.bytes) && size <= MOST_RANKS,
               "usage: WHO NODES-PER-SWITCH COLLECTIVE BYTES, on up to %d ranks", MOST_RANKS);
    score.problem.collective = (enum tt_collective)collective;
    score.root = tt_shapes[collective].has_root ? 0 : -1;

    MPI_Get_processor_name(host, &length);
    hosts[rank] = strtoull(host + 1, NULL, 10);
    start_together();
    if (rank == 0) {
        make_plans(argv[1], size, nodes_per_switch, &score.problem);
        make_buffers(&score.problem);
    }
    start_together();

    score.buffer = buffers[0];
    if (strcmp(argv[1], "host") == 0)
        time_host(&score, rank);
    else
        time_plans(score, rank, strcmp(argv[1], "model") != 0);
    return MPI_Finalize();
}
