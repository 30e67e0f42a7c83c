/* The node's patterns and the kernels, with a thread for each rank. It needs only libc, so it can
 * be built for another architecture, and for ThreadSanitizer. */
#include <pthread.h>
#include <sched.h>

#include "../support/expect.h"
#include "../support/node_program.h"

static void *play(void *argument)
{
    struct node_rank *rank = argument;
    while (rank->calls_left > 0) {
        node_rank_advance(rank);
        sched_yield();
    }
    return NULL;
}

int main(void)
{
    static const int sizes[] = {2, 3, 9};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        pthread_t threads[9];
        struct test_node *node = test_node_new(sizes[i], NULL, i);
        struct node_rank *ranks = node_ranks_new(node, i, 300, 100000 / (size_t)sizes[i]);
        for (int rank = 0; rank < sizes[i]; rank++)
            EXPECT(pthread_create(&threads[rank], NULL, play, &ranks[rank]) == 0, "no thread");
        for (int rank = 0; rank < sizes[i]; rank++)
            pthread_join(threads[rank], NULL);
        node_ranks_free(ranks);
        test_node_free(node);
    }
    return 0;
}
