/* The node's patterns, with one thread playing all ranks in a seeded, unfair order. */
#include "../support/node_program.h"
#include "node/pattern.h"
#include "unit.h"

static void play(int size, int calls, size_t largest)
{
    uint64_t random = (uint64_t)size;
    struct node_rank *ranks = node_ranks_new(size, random, calls, largest);
    int unfinished = size;
    for (long turn = 0; unfinished > 0; turn++) {
        assert_true(turn < 10000000);
        /* Long bursts let a rank run as far ahead as the channel allows. */
        struct node_rank *rank = &ranks[random_below(&random, size)];
        unfinished -= rank->calls_left > 0;
        for (int burst = random_below(&random, 20); burst > 0; burst--)
            node_rank_advance(rank);
        unfinished += rank->calls_left > 0;
    }
    node_ranks_free(ranks);
}

TEST(many_small_calls_on_few_ranks)
{
    for (int size = 2; size <= 12; size++)
        play(size, 400, 600);
}

TEST(large_calls_on_few_ranks)
{
    for (int size = 2; size <= 5; size++)
        play(size, 80, 500000);
}

TEST(nodes_whose_tree_has_several_levels)
{
    static const int sizes[] = {17, 64, 65, 130};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        play(sizes[i], 40, 3000);
}

static void start_bcast(struct tt_node_op *op, struct node_rank *rank, const void *in, void *out,
                        size_t bytes, int root)
{
    static const struct tt_signature signature = {.collective = TT_BCAST};
    *op = (struct tt_node_op){
        &rank->channel,      &signature, .in = in, .out = out, .blocks = {1, bytes, .total = bytes},
        .first_owner = root, .owners = 1};
    tt_node_start_share(op);
}

/* How many ranks finish a broadcast from rank 0, if each in its order gets one turn. */
static int finish_in_one_turn(struct node_rank *ranks, size_t bytes)
{
    int size = ranks->channel.size;
    char *sent = allocate(bytes);
    for (size_t i = 0; i < bytes; i++)
        sent[i] = (char)(i % 251);
    int finished = 0;
    for (int rank = 0; rank < size; rank++) {
        char *got = allocate(bytes);
        struct tt_node_op op;
        start_bcast(&op, &ranks[rank], sent, got, bytes, 0);
        if (tt_node_advance(&op) == TT_NODE_DONE) {
            assert_memory_equal(got, sent, bytes);
            finished++;
        }
        free(got);
    }
    free(sent);
    return finished;
}

static struct node_rank *crowded_ranks(int size)
{
    struct node_rank *ranks = node_ranks_new(size, 0, 0, 0);
    for (int rank = 0; rank < size; rank++) {
        ranks[rank].channel.is_any_crowded = true;
        tt_channel_fit_to_cache(&ranks[rank].channel, 32 * TT_MIB);
    }
    return ranks;
}

TEST(on_shared_cores_a_broadcast_needs_one_turn_of_each_rank)
{
    struct node_rank *ranks = crowded_ranks(4);
    /* Of 1 to 7 pieces, so that the calls begin in every slot. */
    for (size_t bytes = 8; bytes <= 1344 * TT_KIB; bytes += tt_min(bytes, 37 * TT_KIB))
        assert_int_equal(finish_in_one_turn(ranks, bytes), 4);
    assert_int_equal(finish_in_one_turn(ranks, 1344 * TT_KIB), 4);
    node_ranks_free(ranks);
}

/* A root that is still in a barrier may need the rank that a spinning reader keeps off its core. */
TEST(on_shared_cores_a_reader_keeps_its_core_only_for_a_root_that_has_begun)
{
    static char buffers[3][64 * TT_KIB];
    struct node_rank *ranks = crowded_ranks(3);
    for (int root = 0; root < 3; root++) {
        struct tt_node_op ops[3];
        for (int rank = 0; rank < 3; rank++)
            start_bcast(&ops[rank], &ranks[rank], buffers[rank], buffers[rank], 64 * TT_KIB, root);
        struct tt_node_op *reader = &ops[(root + 1) % 3];
        assert_int_equal(tt_node_advance(reader), TT_NODE_WAITING);
        assert_false(tt_node_would_yield_in_vain(reader));

        struct tt_node_op *writer = &ops[root];
        writer->pattern->write(writer, tt_node_payload(writer, root, 0));
        assert_int_equal(tt_node_advance(reader), TT_NODE_WAITING);
        assert_true(tt_node_would_yield_in_vain(reader));

        for (int turn = 0; turn < 3; turn++)
            assert_int_equal(tt_node_advance(&ops[(root + turn) % 3]), TT_NODE_DONE);
    }
    node_ranks_free(ranks);
}

static void start_allgather(struct tt_node_op *op, struct node_rank *rank, const void *in,
                            void *out, size_t bytes)
{
    static const struct tt_signature signature = {.collective = TT_ALLGATHER};
    int size = rank->channel.size;
    *op = (struct tt_node_op){&rank->channel,
                              &signature,
                              .in = in,
                              .out = out,
                              .blocks = {1, bytes, .total = (size_t)size * bytes},
                              .owners = size};
    tt_node_start_share(op);
}

/* Rank 0 has a core to itself, and ranks 1 and 2 share another. */
static void place_one_apart(const struct node_rank *ranks)
{
    for (int rank = 0; rank < 3; rank++)
        ranks->channel.cpus[rank] = rank > 0;
}

TEST(on_shared_cores_a_rank_makes_way_for_one_that_its_step_needs)
{
    static char in[64 * TT_KIB];
    static char out[3 * sizeof in];
    struct node_rank *ranks = crowded_ranks(3);
    struct tt_node_op ops[3];
    for (int rank = 1; rank < 3; rank++) {
        start_allgather(&ops[rank], &ranks[rank], in, out, sizeof in);
        assert_int_equal(tt_node_advance(&ops[rank]), TT_NODE_WAITING);
        assert_int_equal(ops[rank].awaited, 0);
        place_one_apart(ranks);
        assert_int_equal(tt_node_is_worth_keeping_core(&ops[1]), rank == 2);
    }
    node_ranks_free(ranks);

    ranks = crowded_ranks(3);
    start_bcast(&ops[1], &ranks[1], in, in, sizeof in, 0);
    assert_int_equal(tt_node_advance(&ops[1]), TT_NODE_WAITING);
    place_one_apart(ranks);
    assert_true(tt_node_is_worth_keeping_core(&ops[1]));
    node_ranks_free(ranks);
}

/* A root that stays is the only rank whose distance anyone can time. */
TEST(on_shared_cores_each_rank_is_timed_by_one_on_another_core)
{
    enum {
        SIZE = 5
    };
    struct node_rank *ranks = crowded_ranks(SIZE);
    for (int on_second_core = 1; on_second_core < (1 << SIZE) - 1; on_second_core++) {
        _Atomic int *cpus = ranks->channel.cpus;
        for (int rank = 0; rank < SIZE; rank++)
            cpus[rank] = on_second_core >> rank & 1;
        for (int peer = 0; peer < SIZE; peer++) {
            int listeners[2] = {0, 0};
            for (int rank = 0; rank < SIZE; rank++)
                listeners[cpus[rank]] += tt_channel_listens_to(&ranks[rank].channel, peer);
            assert_int_equal(listeners[cpus[peer]], 0);
            assert_int_equal(listeners[!cpus[peer]], 1);
        }
    }
    node_ranks_free(ranks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_small_calls_on_few_ranks),
        cmocka_unit_test(large_calls_on_few_ranks),
        cmocka_unit_test(nodes_whose_tree_has_several_levels),
        cmocka_unit_test(on_shared_cores_a_broadcast_needs_one_turn_of_each_rank),
        cmocka_unit_test(on_shared_cores_a_reader_keeps_its_core_only_for_a_root_that_has_begun),
        cmocka_unit_test(on_shared_cores_a_rank_makes_way_for_one_that_its_step_needs),
        cmocka_unit_test(on_shared_cores_each_rank_is_timed_by_one_on_another_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
