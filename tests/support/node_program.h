/* A seeded series of operations on a node's channel, which one rank takes a little at a time. */
#ifndef TESTS_NODE_PROGRAM_H
#define TESTS_NODE_PROGRAM_H

#include "reference.h"
#include "shm/node.h"

/* A node whose ranks all live in this process. They share one mapping of its memory, so that a race
 * detector sees them share it. */
struct test_node {
    int size;
    struct tt_arena arena;
    struct tt_shm_pool pool;
    struct tt_heap heap;
    struct tt_node_memory *memories; /* by rank */
    uint32_t *places;
    uint64_t channels;
};

/* `places` is by rank. Without it, the ranks get random ones. */
struct test_node *test_node_new(int size, const uint32_t *places, uint64_t seed);
void test_node_free(struct test_node *node);

struct node_rank {
    struct tt_channel channel;
    uint64_t random; /* the same on all ranks */
    size_t largest;  /* count */
    int calls_left;
    int *owner_lists; /* one for each of the latest calls */

    bool is_started;
    struct inputs inputs;
    struct tt_signature signature;
    struct tt_reduction reduction;
    struct tt_node_op op;
    const struct tt_node_pattern *pattern; /* the op's own, for which `checked` stands in */
    struct tt_node_pattern checked;
    struct tt_blocks in_blocks;
    size_t count;   /* of the vector, or the most of an uneven block */
    size_t *tables; /* the counts and offsets of both buffers */
    char *in;
    char *out;
    char *expected;
    size_t bytes; /* of the output */
};

/* Opens one more channel on the node, and returns its ranks. */
struct node_rank *node_ranks_new(struct test_node *node, uint64_t seed, int calls, size_t largest);
void node_ranks_free(struct node_rank *ranks);

/* Goes on until the rank must wait or has finished a call, whose result it checks. */
void node_rank_advance(struct node_rank *rank);

#endif
