/* A communicator's cache of compiled schedules, for jobs that are too large to run here. */
#include "exec/cache.h"
#include "unit.h"

struct fixture {
    struct tt_layout layout;
    struct tt_model model;
    struct tt_forced forced;
    struct tt_cache cache;
};

static void set_up(struct fixture *fixture, int ranks, int on_a_node)
{
    uint64_t *nodes = allocate((size_t)ranks * sizeof *nodes);
    for (int rank = 0; rank < ranks; rank++)
        nodes[rank] = (uint64_t)(rank / on_a_node);
    *fixture = (struct fixture){.model = tt_model_default()};
    fixture->model.network = TT_TRANSPORT_VERBS;
    assert_ok(tt_layout_init(&fixture->layout, nodes, ranks));
    free(nodes);
}

static void tear_down(struct fixture *fixture)
{
    tt_cache_destroy(&fixture->cache);
    tt_layout_destroy(&fixture->layout);
}

/* Does what a call of 8 bytes on rank 0 does, and returns whether it had to build or compile. */
static bool misses(struct fixture *fixture, enum tt_collective collective, int root)
{
    struct tt_planner planner = {&fixture->layout, &fixture->model, &fixture->forced};
    struct tt_call call = {.problem = {collective, .bytes = 8}, .blocks = tt_one_block(8, 1)};
    if (tt_has_blocks(collective))
        call.blocks = call.in_blocks = tt_even_blocks(fixture->layout.size, 8, 1);
    struct tt_role role = {0, root, false};
    struct tt_cached_schedule *cached = tt_cache_find(&fixture->cache, call.problem, role);
    if (!cached)
        assert_ok(tt_cache_add(&fixture->cache, &planner, call.problem, role, &cached));
    assert_int_equal(cached->role.root, root);
    struct tt_chunk chunk = tt_chunk_of(&call, &cached->schedule, 8, 0);
    bool compiles = !tt_compiled_fits(cached->compiled, &chunk);
    if (compiles)
        assert_ok(tt_compile(cached->compiled, &chunk));
    tt_cache_settle(&fixture->cache, cached);
    return compiles;
}

static int misses_in_a_lap(struct fixture *fixture)
{
    int count = 0;
    for (int root = 0; root < fixture->layout.size; root++)
        count += misses(fixture, TT_BCAST, root) + misses(fixture, TT_ALLREDUCE, -1);
    return count;
}

TEST(a_root_that_goes_round_compiles_nothing_on_its_second_lap)
{
    static const int on_a_node[] = {1, 128};
    for (size_t i = 0; i < LENGTH(on_a_node); i++) {
        struct fixture fixture;
        set_up(&fixture, 512, on_a_node[i]);
        assert_int_equal(misses_in_a_lap(&fixture), 512 + 1);
        assert_int_equal(misses_in_a_lap(&fixture), 0);
        tear_down(&fixture);
    }
}

TEST(among_many_ranks_it_pushes_no_other_call_out_and_memory_stays_bounded)
{
    struct fixture fixture;
    set_up(&fixture, 12800, 1);
    assert_true(misses(&fixture, TT_ALLREDUCE, -1));
    for (int root = 0; root < fixture.layout.size; root++) {
        misses(&fixture, TT_BCAST, root);
        misses(&fixture, TT_REDUCE, root);
        assert_false(misses(&fixture, TT_ALLREDUCE, -1));
        assert_true(fixture.cache.bytes <= 2 * TT_MIB);
    }
    tear_down(&fixture);
}

TEST(a_schedule_with_a_step_for_every_rank_of_a_huge_job_is_not_kept)
{
    struct fixture fixture;
    set_up(&fixture, 100000, 1);
    fixture.forced.algorithm[TT_ALLGATHER] = TT_RING;
    assert_true(misses(&fixture, TT_ALLGATHER, -1));
    assert_int_equal(fixture.cache.bytes, 0);
    tear_down(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_root_that_goes_round_compiles_nothing_on_its_second_lap),
        cmocka_unit_test(among_many_ranks_it_pushes_no_other_call_out_and_memory_stays_bounded),
        cmocka_unit_test(a_schedule_with_a_step_for_every_rank_of_a_huge_job_is_not_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
