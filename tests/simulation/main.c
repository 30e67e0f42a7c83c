/* usage: simulate COLLECTIVE NODES RANKS-PER-NODE BYTES [WORD...]
 *
 * Prints one line: the model's choice, its predicted and simulated microseconds and its network
 * rounds, the best rival plan and its time, and how many rivals were too large to simulate.
 *
 *   round-robin, uneven  other placements     tcp    that network, and not verbs
 *   alone                no rivals            all    a line for each rival before that
 *
 * TUTTI_* variables force choices, as they do in a job. Rivals ignore them. */
#include <math.h>
#include <string.h>

#include "../support/placement.h"
#include "base/text.h"
#include "simulator.h"

/* A rival that provably cannot win by this much is not worth its simulation. */
#define RESOLUTION 1.04
#define MOST_STEPS 3e7

struct contest {
    struct experiment choice;
    bool shows_all;
    struct tt_plan best;
    double best_seconds;
    int too_large;
};

static void print_plan(const struct tt_plan *plan)
{
    char name[TT_PLAN_TEXT];
    printf("%s/%zu ", tt_plan_name(plan, name), plan->chunk);
}

static void try_rival(const struct tt_plan *plan, void *context)
{
    struct contest *contest = context;
    struct experiment rival = contest->choice;
    rival.plan = *plan;
    struct outlook outlook = program_outlook(&rival);
    double slack = contest->shows_all ? 1.5 : 1 / RESOLUTION;
    /* The planner would never take one that needs more scratch than the budget. */
    if (outlook.least_seconds > contest->best_seconds * slack ||
        plan->scratch > fmax(TT_SCRATCH_BUDGET, contest->choice.plan.scratch))
        return;
    if (outlook.steps > MOST_STEPS) {
        contest->too_large++;
        return;
    }
    double seconds = simulate(&rival, contest->best_seconds * fmax(slack, 1)).seconds;
    if (contest->shows_all && isfinite(seconds)) {
        print_plan(plan);
        printf("%.1f %.1f\n", plan->seconds * 1e6, seconds * 1e6);
    }
    if (seconds < contest->best_seconds) {
        contest->best = *plan;
        contest->best_seconds = seconds;
    }
}

static bool has_word(char **words, const char *wanted)
{
    while (*words && strcmp(*words, wanted) != 0)
        words++;
    return *words != NULL;
}

int main(int argc, char **argv)
{
    int collective =
        argc > 4 ? tt_find_name(argv[1], tt_collective_names, TT_BASIC_COLLECTIVES) : -1;
    int nodes = 0;
    int per_node = 0;
    size_t bytes = 0;
    struct tt_settings settings;
    EXPECT(collective >= 0 && tt_parse_int(argv[2], 1, 1 << 20, &nodes) &&
               tt_parse_int(argv[3], 1, 1024, &per_node) && tt_parse_size(argv[4], &bytes),
           "usage: simulate COLLECTIVE NODES RANKS-PER-NODE BYTES [WORD...]");
    EXPECT(tt_settings_load(&settings) == TUTTI_OK, "%s", tutti_last_error());
    struct tt_layout layout = place_ranks(nodes * per_node, per_node,
                                          has_word(argv, "round-robin") ? ROUND_ROBIN
                                          : has_word(argv, "uneven")    ? IN_UNEVEN_BLOCKS
                                                                        : IN_BLOCKS);
    struct tt_model model = tt_model_default();
    model.network = has_word(argv, "tcp") ? TT_TRANSPORT_TCP : TT_TRANSPORT_VERBS;

    struct tt_planner planner = {&layout, &model, &settings.forced};
    struct tt_problem problem = {(enum tt_collective)collective, bytes,
                                 settings.reproducible ? TT_PAIRWISE_ORDER : TT_ANY_ORDER};
    struct experiment choice = {&planner, problem, tt_plan_choose(&planner, &problem),
                                tt_shapes[collective].has_root ? 0 : -1};
    struct outcome outcome = simulate(&choice, INFINITY);
    struct contest contest = {choice, has_word(argv, "all"), choice.plan, outcome.seconds};
    if (!has_word(argv, "alone"))
        tt_plan_each(&(struct tt_planner){&layout, &model, &(struct tt_forced){.radix = 0}},
                     &problem, try_rival, &contest);

    print_plan(&choice.plan);
    printf("%.2f %.2f %d ", choice.plan.seconds * 1e6, outcome.seconds * 1e6, outcome.rounds);
    print_plan(&contest.best);
    printf("%.2f %d\n", contest.best_seconds * 1e6, contest.too_large);
    tt_layout_destroy(&layout);
    return 0;
}
