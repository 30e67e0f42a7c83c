/* The node's patterns, with one thread playing all ranks in a seeded, unfair order. */
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../support/node_program.h"
#include "shm/pattern.h"
#include "unit.h"

enum {
    MOST_CHANNELS = 6
};

/* The channels are open at once, and share each rank's `bulk_bytes`. */
static void play_on(struct test_node *node, int channels, int calls, size_t largest)
{
    uint64_t random = (uint64_t)node->size + node->channels;
    struct node_rank *ranks[MOST_CHANNELS];
    for (int i = 0; i < channels; i++)
        ranks[i] = node_ranks_new(node, next_random(&random), calls, largest);
    int unfinished = channels * node->size;
    for (long turn = 0; unfinished > 0; turn++) {
        assert_true(turn < 10000000);
        /* Long bursts let a rank run as far ahead as the channel allows. */
        struct node_rank *rank =
            &ranks[random_below(&random, channels)][random_below(&random, node->size)];
        unfinished -= rank->calls_left > 0;
        for (int burst = random_below(&random, 20); burst > 0; burst--)
            node_rank_advance(rank);
        unfinished += rank->calls_left > 0;
    }
    for (int i = 0; i < channels; i++)
        node_ranks_free(ranks[i]);
}

/* The second channel gets the room that the first has left. */
static void play(int size, int calls, size_t largest)
{
    struct test_node *node = test_node_new(size, NULL, (uint64_t)size);
    play_on(node, 1, calls / 2, largest);
    play_on(node, 1, calls / 2, largest);
    test_node_free(node);
}

TEST(many_small_calls_on_few_ranks)
{
    for (int size = 2; size <= 12; size++)
        play(size, 600, 600);
}

TEST(large_calls_on_few_ranks)
{
    for (int size = 2; size <= 5; size++)
        play(size, 120, 500000);
}

TEST(nodes_whose_tree_has_several_levels)
{
    static const int sizes[] = {17, 64, 65, 130};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        play(sizes[i], 60, 3000);
}

TEST(large_calls_on_a_tree)
{
    for (int size = 9; size <= 21; size += 3)
        play(size, 120, 150000);
}

/* There are more of them than sets of swap buffers, and their payloads overflow. */
TEST(channels_that_compete_for_little_bulk_memory_all_finish)
{
    static const int sizes[] = {2, 3, 10};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        struct test_node *node = test_node_new(sizes[i], NULL, i);
        for (int rank = 0; rank < node->size; rank++) {
            node->memories[rank].bulk.bytes = 200 * TT_KIB;
            node->memories[rank].bulk.lap = 100 * TT_KIB;
        }
        play_on(node, MOST_CHANNELS, 50, 200000);
        test_node_free(node);
    }
}

TEST(a_freed_channel_leaves_its_memory_to_the_next)
{
    struct test_node *node = test_node_new(16, NULL, 0);
    node_ranks_free(node_ranks_new(node, 0, 0, 0));
    uint64_t reserved = node->arena.header->reserved;
    for (int i = 0; i < 1000; i++)
        node_ranks_free(node_ranks_new(node, 0, 0, 0));
    assert_int_equal(node->arena.header->reserved, reserved);
    test_node_free(node);
}

static int policy_of(const struct tt_slot *slot)
{
    int policy = -1;
    if (syscall(SYS_get_mempolicy, &policy, NULL, 0UL, slot, (unsigned long)MPOL_F_ADDR) != 0)
        skip();
    return policy;
}

/* Every machine has a node 0. Ranks 2 and 3 are not bound within any. */
TEST(slots_lie_on_their_owners_numa_node_whoever_touches_them)
{
    static const uint32_t places[] = {1 << TT_PLACE_BITS, 1 << TT_PLACE_BITS, 0, 0,
                                      1 << TT_PLACE_BITS};
    if (sysconf(_SC_PAGESIZE) != 4096)
        skip();
    struct test_node *node = test_node_new(LENGTH(places), places, 0);
    node->arena.header->numa_nodes[1] = 1;
    struct node_rank *ranks = node_ranks_new(node, 0, 0, 0);
    for (int rank = 0; rank < node->size; rank++)
        for (uint64_t step = 0; step < TT_SLOTS; step++)
            assert_int_equal(policy_of(tt_channel_slot(&ranks->channel, rank, step)) ==
                                 MPOL_PREFERRED,
                             places[rank] != 0);
    node_ranks_free(ranks);
    test_node_free(node);
}

static void start_bcast(struct tt_node_op *op, struct node_rank *rank, const void *in, void *out,
                        size_t bytes, int root)
{
    static const struct tt_signature signature = {.collective = TT_BCAST};
    *op = (struct tt_node_op){
        &rank->channel,      &signature, .in = in, .out = out, .blocks = {1, bytes, .total = bytes},
        .first_owner = root, .owners = 1};
    tt_node_start_allgather(op);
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

static struct node_rank *oversubscribed_ranks(struct test_node *node)
{
    struct node_rank *ranks = node_ranks_new(node, 0, 0, 0);
    for (int rank = 0; rank < node->size; rank++)
        ranks[rank].channel.node.is_any_oversubscribed = true;
    return ranks;
}

TEST(on_shared_cores_a_broadcast_needs_one_turn_of_each_rank)
{
    struct test_node *node = test_node_new(4, NULL, 0);
    struct node_rank *ranks = oversubscribed_ranks(node);
    /* Of 1 to 7 pieces, so that the calls begin in every slot. */
    for (size_t bytes = 8; bytes <= 1344 * TT_KIB; bytes += tt_min(bytes, 37 * TT_KIB))
        assert_int_equal(finish_in_one_turn(ranks, bytes), 4);
    assert_int_equal(finish_in_one_turn(ranks, 1344 * TT_KIB), 4);
    node_ranks_free(ranks);
    test_node_free(node);
}

/* Has `reader` time a line that `writer` has stamped and that has then left all caches. */
static void find_far(const struct node_rank *ranks, int writer, int reader)
{
    const struct tt_channel *channel = &ranks[writer].channel;
    for (int tries = 0; !tt_is_far(channel, reader); tries++) {
        assert_true(tries < 10000);
        tt_distance_stamp(channel);
#ifdef __x86_64__
        __builtin_ia32_clflush((const void *)&tt_channel_slot(channel, writer, 1)->stamped_at);
        __builtin_ia32_mfence();
#else
        skip();
#endif
        tt_distance_measure(&ranks[reader].channel, writer);
    }
}

TEST(a_far_pair_sends_no_neighbours_data_through_memory)
{
    struct test_node *node = test_node_new(3, NULL, 0);
    struct node_rank *ranks = node_ranks_new(node, 0, 0, 0);
    find_far(ranks, 0, 2);
    assert_true(tt_is_far(&ranks[2].channel, 0));
    assert_false(tt_is_far(&ranks[0].channel, 1));
    assert_false(tt_is_far(&ranks[1].channel, 2));
    assert_false(tt_is_far(&ranks[0].channel, TT_ALL_OTHERS));
    find_far(ranks, 1, 2);
    assert_true(tt_is_far(&ranks[2].channel, TT_ALL_OTHERS));
    assert_false(tt_is_far(&ranks[0].channel, TT_ALL_OTHERS));
    node_ranks_free(ranks);
    test_node_free(node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_small_calls_on_few_ranks),
        cmocka_unit_test(large_calls_on_few_ranks),
        cmocka_unit_test(nodes_whose_tree_has_several_levels),
        cmocka_unit_test(large_calls_on_a_tree),
        cmocka_unit_test(channels_that_compete_for_little_bulk_memory_all_finish),
        cmocka_unit_test(a_freed_channel_leaves_its_memory_to_the_next),
        cmocka_unit_test(slots_lie_on_their_owners_numa_node_whoever_touches_them),
        cmocka_unit_test(on_shared_cores_a_broadcast_needs_one_turn_of_each_rank),
        cmocka_unit_test(a_far_pair_sends_no_neighbours_data_through_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
