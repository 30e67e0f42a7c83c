/* The ways to allreduce within a node. With `keeps_order` they give the same bits. */
#ifndef TT_NODE_ALLREDUCE_H
#define TT_NODE_ALLREDUCE_H

#include "node/pattern.h"

void tt_node_start_exchange(struct tt_node_op *op, size_t bytes);
void tt_node_start_tree(struct tt_node_op *op, size_t bytes);
void tt_node_start_sliced(struct tt_node_op *op, size_t bytes);
/* False if the call is too small or too large to trade. The op then needs another start. */
bool tt_node_start_traded_slices(struct tt_node_op *op, size_t bytes);

#endif
