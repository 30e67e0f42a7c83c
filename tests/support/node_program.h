/* A seeded series of operations on a node's channel, which one rank takes a little at a time. */
#ifndef TESTS_NODE_PROGRAM_H
#define TESTS_NODE_PROGRAM_H

#include "reference.h"
#include "shm/node.h"

struct node_rank {
    struct tt_channel channel;
    uint64_t random; /* the same on all ranks */
    size_t largest;  /* count */
    int calls_left;

    bool is_started;
    struct inputs inputs;
    struct tt_signature signature;
    struct tt_reduction reduction;
    struct tt_node_op op;
    char *in;
    char *out;
    char *expected;
    size_t bytes;
};

/* Makes `size` ranks on one mapping, so that a race detector sees them share it. */
struct node_rank *node_ranks_new(int size, uint64_t seed, int calls, size_t largest);
void node_ranks_free(struct node_rank *ranks);

/* Goes on until the rank must wait or has finished a call, whose result it checks. */
void node_rank_advance(struct node_rank *rank);

#endif
