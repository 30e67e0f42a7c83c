/* usage: prove [MOST-RANKS]
 *
 * Proves every plan that the planner can make, at each rank count up to MOST-RANKS (24 unless
 * given). From 130 on, it also proves some at up to 4,096 ranks. */
#include "../support/placement.h"
#include "../unit/unit.h"
#include "plan/algorithm.h"
#include "proof.h"

static int most_ranks = 24;
static long proofs;

/* ---- Real schedules ---- */

static void prove(const struct tt_plan *plan, void *like)
{
    struct claim claim = *(struct claim *)like;
    claim.plan = *plan;
    claim_build(&claim);
    const char *fault = claim_refute(&claim);
    char name[TT_PLAN_TEXT];
    if (fault)
        fail_msg("%s by %s, %d ranks on %d nodes, root %d, order %d, in place %d, by node %d, "
                 "packs %d: %s",
                 tt_collective_names[claim.problem.collective], tt_plan_name(plan, name),
                 claim.layout->size, claim.layout->nodes, claim.root, claim.problem.order,
                 claim.in_place, plan->by_node, plan->packs, fault);
    claim_destroy(&claim);
    proofs++;
}

/* The strictest order that the planner believes the algorithm to keep. */
static enum tt_order strictest_order(enum tt_collective collective, enum tt_algorithm_id id,
                                     int radix)
{
    unsigned traits = tt_algorithm_find(collective, id)->traits;
    if (!tt_shapes[collective].reduces || !(traits & TT_KEEPS_ORDER))
        return TT_ANY_ORDER;
    return (traits & TT_PAIRS_UP) && tt_is_power_of_two(radix) ? TT_PAIRWISE_ORDER : TT_RANK_ORDER;
}

/* With every node level that the planner allows. */
static void prove_algorithm(struct claim claim, enum tt_algorithm_id id, int radix, bool in_chunks)
{
    struct tt_model model = tt_model_default();
    struct tt_forced forced = {
        .wherever_possible = id, .radix = radix, .chunk = in_chunks ? 64 : 128};
    model.has_multicast = true;
    claim.problem.bytes = 128;
    tt_plan_each(&(struct tt_planner){claim.layout, &model, &forced}, &claim.problem, prove,
                 &claim);
}

static void prove_at_random(enum tt_collective collective, enum tt_algorithm_id id, int radix,
                            int size, uint64_t *random)
{
    int per_node = random_below(random, 2) ? 1 << random_below(random, 4)
                                           : 1 + random_below(random, size / 2 + 1);
    struct tt_layout layout =
        place_ranks(size, per_node, (enum placement)random_below(random, PLACEMENTS));
    enum tt_order strictest = strictest_order(collective, id, radix);
    struct claim claim = {
        &layout,
        {collective, .order = random_below(random, 3) ? strictest : TT_ANY_ORDER},
        .root = tt_shapes[collective].has_root ? random_below(random, size) : -1,
        .in_place = random_below(random, 2),
    };
    prove_algorithm(claim, id, radix, random_below(random, 2));
    tt_layout_destroy(&layout);
}

static void prove_exhaustively(enum tt_collective collective, enum tt_algorithm_id id, int radix,
                               const struct tt_layout *layout)
{
    bool has_root = tt_shapes[collective].has_root;
    for (int root = has_root ? 0 : -1; root < (has_root ? layout->size : 0); root++)
        for (enum tt_order order = 0; order <= strictest_order(collective, id, radix); order++)
            for (int variant = 0; variant < 4; variant++)
                prove_algorithm((struct claim){layout,
                                               {collective, .order = order},
                                               .root = root,
                                               .in_place = variant % 2},
                                id, radix, variant / 2);
}

/* Radices from the rank count on all give the same schedule. */
static int largest_radix(enum tt_collective collective, enum tt_algorithm_id id, int size)
{
    const struct tt_algorithm *algorithm = tt_algorithm_find(collective, id);
    if (!algorithm)
        return 0;
    return algorithm->traits & TT_HAS_RADIX ? tt_min_int(size + 1, TT_MAX_RADIX) : 2;
}

/* An alltoallw runs the schedules of an alltoallv. The halo exchange has tests of its own. */
#define EACH_ALGORITHM(collective, id)                                                             \
    for (enum tt_collective collective = 0; (collective) < TT_ALLTOALLW;                           \
         (collective)++)                                                /* NOLINT */               \
        for (enum tt_algorithm_id id = 0; (id) < TT_ALGORITHMS; (id)++) /* NOLINT */

static void prove_all_on(const struct tt_layout *layout)
{
    EACH_ALGORITHM (collective, id)
        for (int radix = 2; radix <= largest_radix(collective, id, layout->size); radix++)
            prove_exhaustively(collective, id, radix, layout);
}

TEST(few_ranks_with_every_root_order_and_placement)
{
    for (int size = 1; size <= 9; size++) {
        for (int variant = 0; variant < 4 * PLACEMENTS; variant++) {
            struct tt_layout layout =
                place_ranks(size, 1 + variant % 4, (enum placement)(variant / 4));
            prove_all_on(&layout);
            tt_layout_destroy(&layout);
        }
    }
}

TEST(every_algorithm_and_radix_at_every_rank_count)
{
    uint64_t random = 1;
    for (int size = 1; size <= most_ranks; size++)
        EACH_ALGORITHM (collective, id)
            for (int radix = 2; radix <= largest_radix(collective, id, size); radix++)
                prove_at_random(collective, id, radix, size, &random);
}

TEST(thousands_of_ranks)
{
    static const int sizes[] = {257, 768, 2049, 4096};

    uint64_t random = 2;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        EACH_ALGORITHM (collective, id) {
            const struct tt_algorithm *algorithm = tt_algorithm_find(collective, id);
            /* Each of their ranks has steps for each other rank: gigabytes in all. */
            bool is_quadratic =
                algorithm &&
                (id == TT_PAIRWISE || id == TT_RELAY || id == TT_AGGREGATED ||
                 (id == TT_RING && (tt_has_blocks(collective) || collective == TT_ALLREDUCE)));
            if (algorithm && tt_shapes[collective].pattern == collective &&
                (!is_quadratic || sizes[i] < 1000))
                prove_at_random(collective, id, 2 + random_below(&random, 7), sizes[i], &random);
        }
    }
}

static void prove_halo(const struct tt_layout *layout, const struct halo *halo,
                       enum tt_hierarchy hierarchy)
{
    struct tt_model model = tt_model_default();
    struct claim claim = {layout, {TT_HALO, .has_private_counts = true}, .root = -1, .halo = halo};
    long before = proofs;
    tt_plan_each(&(struct tt_planner){layout, &model, &(struct tt_forced){.hierarchy = hierarchy}},
                 &claim.problem, prove, &claim);
    assert_int_equal(proofs, before + 1);
}

TEST(halo_exchanges_on_grids_and_graphs)
{
    uint64_t random = 3;
    for (int round = 0; round < 60 * most_ranks; round++) {
        int size = 1 + round % most_ranks;
        struct tt_layout layout = place_ranks(size, 1 + random_below(&random, size),
                                              (enum placement)random_below(&random, PLACEMENTS));
        struct halo halo =
            (random_below(&random, 2) ? halo_draw_grid : halo_draw_graph)(size, &random);
        prove_halo(&layout, &halo, TT_HIERARCHY_ON);
        prove_halo(&layout, &halo, TT_HIERARCHY_OFF);
        halo_destroy(&halo);
        tt_layout_destroy(&layout);
    }
}

static struct claim halo_claim(const struct tt_layout *layout, const struct halo *halo)
{
    struct tt_model model = tt_model_default();
    struct claim claim = {layout, {TT_HALO, .has_private_counts = true}, .root = -1, .halo = halo};
    claim.plan = tt_plan_choose(
        &(struct tt_planner){layout, &model, &(struct tt_forced){.radix = 0}}, &claim.problem);
    claim_build(&claim);
    assert_null(claim_refute(&claim));
    return claim;
}

TEST(a_halo_exchange_within_a_node_of_128_is_one_step)
{
    struct tt_layout layout = place_ranks(128, 128, IN_BLOCKS);
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct halo halo = halo_draw_grid(layout.size, &(uint64_t){seed});
        struct claim claim = halo_claim(&layout, &halo);
        for (int rank = 0; rank < layout.size; rank++)
            assert_int_equal(claim.schedules[rank].length, 1);
        claim_destroy(&claim);
        halo_destroy(&halo);
    }
    tt_layout_destroy(&layout);
}

/* On verbs and a few nodes, the model expects Bruck's to be quicker than a leader's copying. */
TEST(a_small_alltoall_among_nodes_of_128_sends_one_message_for_each_pair)
{
    static const int node_counts[] = {2, 4, 16, 50};
    struct tt_model model = tt_model_default();
    for (size_t i = 0; i < 4 * LENGTH(node_counts); i++) {
        int nodes = node_counts[i / 4];
        enum tt_collective collective = i % 2 ? TT_ALLTOALLV : TT_ALLTOALL;
        model.network = i / 2 % 2 || nodes < 16 ? TT_TRANSPORT_TCP : TT_TRANSPORT_VERBS;
        struct tt_layout layout = place_ranks(128 * nodes, 128, IN_BLOCKS);
        struct tt_planner planner = {&layout, &model, &(struct tt_forced){.radix = 0}};
        struct tt_plan plan =
            tt_plan_choose(&planner, &(struct tt_problem){collective, .bytes = 8});
        struct tt_schedule schedule = {0};
        int messages = 0;
        for (int rank = 0; rank < 128; rank++) {
            assert_ok(tt_plan_build(&plan, collective, &layout, (struct tt_role){rank, .root = -1},
                                    &schedule));
            for (const struct tt_step *step = schedule.steps;
                 step < schedule.steps + schedule.length; step++)
                messages += step->kind == TT_STEP_SEND && layout.node_of[step->peer] != 0;
        }
        assert_true(collective == TT_ALLTOALL || tt_plan_needs_survey(&planner, collective));
        assert_int_equal(messages * (int)tt_divide_up(8, plan.chunk), nodes - 1);
        tt_schedule_destroy(&schedule);
        tt_layout_destroy(&layout);
    }
}

/* ---- Planted faults ---- */

static struct tt_layout six_ranks;

static struct claim sound_claim(enum tt_collective collective, enum tt_algorithm_id id,
                                enum tt_order order)
{
    struct claim claim = {&six_ranks,
                          {collective, 64, order},
                          {id, .radix = 2, .chunk = 64},
                          .root = tt_shapes[collective].has_root ? 0 : -1};
    claim_build(&claim);
    assert_null(claim_refute(&claim));
    return claim;
}

static struct tt_step *first_step(const struct claim *claim, int rank, enum tt_step_kind kind)
{
    struct tt_step *step = claim->schedules[rank].steps;
    while (step->kind != kind)
        step++;
    return step;
}

static void assert_refuted(struct claim *claim, const char *words)
{
    const char *fault = claim_refute(claim);
    if (!fault || !strstr(fault, words))
        fail_msg("expected \"%s\", but the verdict is: %s", words, fault ? fault : "sound");
    claim_destroy(claim);
}

TEST(a_contribution_taken_twice_is_caught)
{
    struct claim claim = sound_claim(TT_REDUCE, TT_TREE, TT_ANY_ORDER);
    struct tt_step *step = first_step(&claim, 2, TT_STEP_REDUCE);
    step->from = step->own;
    assert_refuted(&claim, "does not hold each contribution once");
}

TEST(swapped_operands_are_caught)
{
    struct claim claim = sound_claim(TT_REDUCE, TT_TREE, TT_RANK_ORDER);
    first_step(&claim, 2, TT_STEP_REDUCE)->peer = 1;
    assert_refuted(&claim, "is not in rank order");
    claim = sound_claim(TT_ALLREDUCE, TT_RECURSIVE, TT_ANY_ORDER);
    first_step(&claim, 3, TT_STEP_REDUCE)->peer = 0;
    assert_refuted(&claim, "differs from rank 0's");
}

TEST(a_ring_that_needs_buffering_is_caught)
{
    struct claim claim = sound_claim(TT_ALLGATHER, TT_RING, TT_ANY_ORDER);
    for (int rank = 0; rank < six_ranks.size; rank++) {
        struct tt_step *receive = first_step(&claim, rank, TT_STEP_RECEIVE);
        receive[1] = receive[0];
        receive[0].kind = TT_STEP_WAIT;
    }
    assert_refuted(&claim, "deadlock");
}

TEST(an_access_out_of_bounds_is_caught)
{
    struct claim claim = sound_claim(TT_ALLREDUCE, TT_RABENSEIFNER, TT_ANY_ORDER);
    claim.schedules[4].temp_slots--;
    assert_refuted(&claim, "out of bounds");
    claim = sound_claim(TT_REDUCE, TT_TREE, TT_ANY_ORDER);
    first_step(&claim, 2, TT_STEP_REDUCE)->to.buffer = TT_OUT;
    assert_refuted(&claim, "out of bounds");
}

TEST(a_halo_block_in_the_wrong_place_is_caught)
{
    struct halo halo = halo_draw_graph(six_ranks.size, &(uint64_t){1});
    struct claim claim = halo_claim(&six_ranks, &halo);
    struct tt_step *receives = first_step(&claim, 2, TT_STEP_RECEIVE);
    struct tt_place first = receives[0].to;
    receives[0].to = receives[1].to;
    receives[1].to = first;
    assert_refuted(&claim, "is the wrong one");
    halo_destroy(&halo);
}

TEST(a_barrier_that_leaves_early_is_caught)
{
    struct claim claim = sound_claim(TT_BARRIER, TT_DISSEMINATION, TT_ANY_ORDER);
    for (int rank = 0; rank < six_ranks.size; rank++)
        claim.schedules[rank].start[1] -= 3;
    assert_refuted(&claim, "can leave before");
}

/* A step that could be dropped unnoticed would be a hole in the checker, or waste. A multicast only
 * stands in for the steps behind it. */
TEST(dropping_any_step_but_a_wait_is_caught)
{
    EACH_ALGORITHM (collective, id) {
        if (!tt_algorithm_find(collective, id) || tt_shapes[collective].pattern != collective)
            continue;
        struct claim claim = sound_claim(collective, id, TT_ANY_ORDER);
        for (int at = 0; at < claim.schedules[1].length; at++) {
            struct tt_step *step = &claim.schedules[1].steps[at];
            struct tt_step kept = *step;
            *step = (struct tt_step){TT_STEP_COPY};
            if (kept.kind != TT_STEP_WAIT && kept.kind != TT_STEP_MULTICAST &&
                !claim_refute(&claim))
                fail_msg("%s by %s: step %d", tt_collective_names[collective],
                         tt_algorithm_names[id], at);
            *step = kept;
        }
        claim_destroy(&claim);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_contribution_taken_twice_is_caught),
        cmocka_unit_test(swapped_operands_are_caught),
        cmocka_unit_test(a_ring_that_needs_buffering_is_caught),
        cmocka_unit_test(an_access_out_of_bounds_is_caught),
        cmocka_unit_test(a_halo_block_in_the_wrong_place_is_caught),
        cmocka_unit_test(halo_exchanges_on_grids_and_graphs),
        cmocka_unit_test(a_halo_exchange_within_a_node_of_128_is_one_step),
        cmocka_unit_test(a_small_alltoall_among_nodes_of_128_sends_one_message_for_each_pair),
        cmocka_unit_test(a_barrier_that_leaves_early_is_caught),
        cmocka_unit_test(dropping_any_step_but_a_wait_is_caught),
        cmocka_unit_test(few_ranks_with_every_root_order_and_placement),
        cmocka_unit_test(every_algorithm_and_radix_at_every_rank_count),
        cmocka_unit_test(thousands_of_ranks),
    };
    most_ranks = argc > 1 ? (int)strtol(argv[1], NULL, 10) : most_ranks;
    six_ranks = place_ranks(6, 1, IN_BLOCKS);
    if (most_ranks < 130)
        cmocka_set_skip_filter("thousands_of_ranks");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    printf("# %ld plans proved\n", proofs);
    return failures;
}
