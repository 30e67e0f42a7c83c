/* The node's patterns, with one thread playing all ranks in a seeded, unfair order. */
#include "../support/node_program.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_small_calls_on_few_ranks),
        cmocka_unit_test(large_calls_on_few_ranks),
        cmocka_unit_test(nodes_whose_tree_has_several_levels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
