#include "tools/explain.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_RANKS = 1 << 20,
    LEVELS = 3, /* flat, one leader a node, several */
};

/* The best radix of each algorithm at each node level. */
struct shortlist {
    struct tt_plan plans[TT_ALGORITHMS * LEVELS];
};

static void note_plan(const struct tt_plan *plan, void *shortlist)
{
    struct tt_plan *kept =
        &((struct shortlist *)shortlist)
             ->plans[(int)plan->algorithm * LEVELS + tt_min_int(plan->rail_leaders, LEVELS - 1)];
    if (kept->algorithm == TT_ANY_ALGORITHM || plan->seconds < kept->seconds)
        *kept = *plan;
}

static int by_time(const void *left, const void *right)
{
    const struct tt_plan *a = left;
    const struct tt_plan *b = right;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

static void show_plan(const char *label, const struct tt_plan *plan, size_t bytes)
{
    char name[TT_PLAN_TEXT];
    printf("%-12s %-26s %12.1f %12zu %6d%s\n", label, tt_plan_name(plan, name), plan->seconds * 1e6,
           tt_min(plan->chunk, bytes), plan->fragments,
           plan->scratch > TT_SCRATCH_BUDGET ? "  needs much scratch" : "");
}

static void show_alternatives(const struct tt_planner *planner, const struct tt_problem *problem,
                              const struct tt_plan *choice)
{
    struct shortlist shortlist = {0};
    struct tt_forced nothing = {.radix = 0};
    tt_plan_each(&(struct tt_planner){planner->layout, planner->model, &nothing}, problem,
                 note_plan, &shortlist);
    qsort(shortlist.plans, TT_LENGTH(shortlist.plans), sizeof *shortlist.plans, by_time);
    printf("\n%-12s %-26s %12s %12s %6s\n", "", "algorithm", "predicted us", "chunk bytes",
           "fragments");
    show_plan("choice", choice, problem->bytes);
    for (size_t i = 0; i < TT_LENGTH(shortlist.plans); i++) {
        const struct tt_plan *plan = &shortlist.plans[i];
        bool is_choice = plan->algorithm == choice->algorithm &&
                         plan->rail_leaders == choice->rail_leaders &&
                         plan->seconds == choice->seconds;
        if (plan->algorithm != TT_ANY_ALGORITHM && !is_choice)
            show_plan("alternative", plan, problem->bytes);
    }
}

static void show_place(const char *before, struct tt_place place, int count)
{
    static const char *const names[TT_BUFFERS] = {"in", "out", "work", "temp"};
    printf("%s%s[%d", before, names[place.buffer], place.index);
    if (count > 1)
        printf("..%d", place.index + count - 1);
    printf("]");
}

static void show_step(const struct tt_step *step)
{
    switch (step->kind) {
    case TT_STEP_SEND:
        printf("send to rank %d", step->peer);
        show_place(step->count > 0 ? ": " : ": nothing of ", step->from, step->count);
        break;
    case TT_STEP_RECEIVE:
        printf("receive from rank %d", step->peer);
        show_place(step->count > 0 ? ": " : ": nothing of ", step->to, step->count);
        break;
    case TT_STEP_WAIT:
        printf("wait");
        break;
    case TT_STEP_COPY:
        show_place("copy ", step->from, step->count);
        show_place(" to ", step->to, step->count);
        if (step->width > 1)
            printf(", %d times with strides %d and %d", step->width, step->from.stride,
                   step->to.stride);
        break;
    case TT_STEP_REDUCE:
        show_place("reduce ", step->own, step->count);
        show_place(" and ", step->from, step->count * (step->width - 1));
        show_place(" into ", step->to, step->count);
        break;
    case TT_STEP_MULTICAST:
        printf("%s multicast if that works, and then skip %d steps",
               step->peer < 0 ? "send by" : "receive by", step->width);
        break;
    case TT_STEP_NODE_SCAN:
        printf("in the node, scan");
        break;
    case TT_STEP_NODE_GATHER:
    case TT_STEP_NODE_SCATTER:
        printf("in the node, %s its leader",
               step->kind == TT_STEP_NODE_GATHER ? "gather to" : "scatter from");
        break;
    default:
        printf("in the node, %s %d of its ranks, which own %d blocks each",
               step->kind == TT_STEP_NODE_REDUCE ? "reduce to" : "share from", step->width,
               step->count);
    }
}

static tutti_status show_steps(const struct tt_question *question, const struct tt_layout *layout,
                               const struct tt_plan *plan)
{
    struct tt_schedule schedule = {0};
    struct tt_role role = {question->rank, tt_shapes[question->collective].has_root ? 0 : -1, false,
                           NULL};
    tutti_status status = tt_plan_build(plan, question->collective, layout, role, &schedule);
    for (int strand = 0; status == TUTTI_OK && strand < schedule.strands; strand++) {
        printf("\nsteps of rank %d, for %s chunk of %d blocks:\n", question->rank,
               schedule.strands == 1 ? "each"
               : strand == 0         ? "each even"
                                     : "each odd",
               schedule.blocks);
        for (int at = schedule.start[strand]; at < schedule.start[strand + 1]; at++) {
            printf("%5d  ", at - schedule.start[strand] + 1);
            show_step(&schedule.steps[at]);
            printf("\n");
        }
    }
    tt_schedule_destroy(&schedule);
    return status;
}

static tutti_status answer(const struct tt_question *question, const struct tt_planner *planner,
                           bool is_reproducible)
{
    enum tt_collective collective = question->collective;
    struct tt_problem problem = {collective,
                                 .bytes = collective == TT_BARRIER ? 0 : question->bytes};
    if (is_reproducible && tt_shapes[collective].reduces)
        problem.order = TT_PAIRWISE_ORDER;
    printf("%s of %zu bytes%s on %d nodes of %d ranks, over %s\n", tt_collective_names[collective],
           problem.bytes, tt_has_blocks(collective) ? " a block" : "", question->nodes,
           question->ranks_per_node, tt_transport_names[question->network]);
    if (tt_plan_is_direct(planner, collective)) {
        printf("\nchoice       shm: it runs straight on shared memory, with no schedule\n");
        return TUTTI_OK;
    }
    if (tt_shapes[collective].counts == TT_PRIVATE_COUNTS) {
        problem.has_private_counts = !tt_plan_needs_survey(planner, collective);
        if (!problem.has_private_counts)
            printf("It begins with an allreduce of 8 bytes, to agree on the largest block.\n");
    }
    struct tt_plan choice = tt_plan_choose(planner, &problem);
    show_alternatives(planner, &problem, &choice);
    return show_steps(question, planner->layout, &choice);
}

static uint64_t switch_of(const void *argument, int rank)
{
    const struct tt_question *question = argument;
    int node = question->is_round_robin ? rank % question->nodes : rank / question->ranks_per_node;
    return question->nodes_per_switch > 0 ? 1 + (uint64_t)(node / question->nodes_per_switch) : 0;
}

static tutti_status imagine_cluster(const struct tt_question *question, struct tt_layout *layout)
{
    if ((int64_t)question->nodes * question->ranks_per_node > MOST_RANKS)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "it can explain jobs of up to %d ranks", MOST_RANKS);
    int size = question->nodes * question->ranks_per_node;
    if (question->rank >= size)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "a job of %d ranks has no rank %d", size,
                       question->rank);
    uint64_t *nodes = malloc((size_t)size * sizeof *nodes);
    if (!nodes)
        return TT_NO_MEMORY("the cluster");
    for (int rank = 0; rank < size; rank++)
        nodes[rank] = (uint64_t)(question->is_round_robin ? rank % question->nodes
                                                          : rank / question->ranks_per_node);
    tutti_status status = tt_layout_init(layout, nodes, size);
    free(nodes);
    return status;
}

tutti_status tt_explain(const struct tt_question *question, const struct tt_settings *settings)
{
    struct tt_model model = tt_model_default();
    if (*settings->tuning_file)
        TT_TRY(tt_model_load(&model, settings->tuning_file));
    model.network = question->network;
    model.has_multicast = question->network == TT_TRANSPORT_VERBS &&
                          (settings->verbs.features >> TT_FEATURE_MULTICAST & 1);
    struct tt_layout layout;
    TT_TRY(imagine_cluster(question, &layout));
    tutti_status status = tt_layout_find_switches(&layout, switch_of, question);
    if (status == TUTTI_OK)
        status = answer(question, &(struct tt_planner){&layout, &model, &settings->forced},
                        settings->reproducible);
    tt_layout_destroy(&layout);
    return status;
}
