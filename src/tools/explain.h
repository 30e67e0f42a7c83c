/* tutti-info --explain: what the planner would do on an imagined cluster. */
#ifndef TT_TOOLS_EXPLAIN_H
#define TT_TOOLS_EXPLAIN_H

#include "plan/plan.h"

struct tt_question {
    enum tt_collective collective;
    size_t bytes;
    int nodes;
    int ranks_per_node;
    int rank; /* whose steps to show */
    bool is_round_robin;
    int nodes_per_switch; /* 0 if that is not known */
    enum tt_transport_id network;
};

/* Prints the answer. */
tutti_status tt_explain(const struct tt_question *question, const struct tt_settings *settings);

#endif
