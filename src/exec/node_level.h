/* The executor's use of shared memory: for a whole call, or for a node step of a schedule. */
#ifndef TT_EXEC_NODE_LEVEL_H
#define TT_EXEC_NODE_LEVEL_H

#include "exec/execution.h"

/* These two set `in_node`, and need no lock. */
void tt_start_direct_call(struct tt_execution *execution);
void tt_start_node_move(struct tt_execution *execution, const struct tt_move *move, char *to,
                        const char *from);

/* Clears `in_node` once the operation is over. */
tutti_status tt_advance_in_node(struct tt_execution *execution);

#endif
