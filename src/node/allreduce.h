/* The three ways to allreduce within a node. They give the same bits. */
#ifndef TT_NODE_ALLREDUCE_H
#define TT_NODE_ALLREDUCE_H

#include "node/pattern.h"

/* Ranks that one rank reads in a step of the tree. A power of two keeps the order of operands. */
enum {
    TT_NODE_FAN_IN = 8
};

void tt_node_start_exchange(struct tt_node_op *op, size_t bytes);
void tt_node_start_tree(struct tt_node_op *op, size_t bytes);
void tt_node_start_sliced(struct tt_node_op *op, size_t bytes);

#endif
