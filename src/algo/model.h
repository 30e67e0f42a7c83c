/* The cost model: LogGP for messages, with a level for collectives within a node. */
#ifndef TT_ALGO_MODEL_H
#define TT_ALGO_MODEL_H

#include "base/names.h"

/* All times are in seconds. */
struct tt_link_model {
    double latency;  /* from one process to another, less the overheads */
    double overhead; /* of the CPU, for each message sent or received */
    double per_byte; /* for the network, of all that a node sends */
    double eager_limit;
};

struct tt_model {
    struct tt_link_model network;
    struct tt_link_model local; /* messages through shared memory */
    double node_step;           /* one exchange of cache lines */
    double copy_per_byte;
    double reduce_per_byte; /* for each operand but the first */
};

/* Round figures for current hardware behind `network`. */
struct tt_model tt_model_default(enum tt_transport_id network);

/* What one chunk costs a team, summed up step by step by an algorithm's `estimate`. */
struct tt_estimate {
    const struct tt_model *model;
    struct tt_link_model link;
    int size; /* of the team */
    int radix;
    double bytes; /* that the team works on */

    double path; /* from the first rank's start to the last one's end */
    double wire; /* for which the busiest link is busy */
    double cpu;  /* for which the busiest core is busy */
    double scratch;
};

/* For costing a part by itself, which tt_cost_repeat then adds to the whole. */
struct tt_estimate tt_cost_fresh(const struct tt_estimate *like);
/* `part` happens `in_a_row` times on the longest path, and `per_member` times on one member. */
void tt_cost_repeat(struct tt_estimate *whole, const struct tt_estimate *part, double in_a_row,
                    double per_member);

/* Each member sends `messages` of `bytes`, and receives as many. */
void tt_cost_exchange(struct tt_estimate *estimate, int messages, double bytes);
/* One member sends `messages` of `bytes` to as many others, or receives them. */
void tt_cost_fan(struct tt_estimate *estimate, int messages, double bytes);
void tt_cost_reduce(struct tt_estimate *estimate, int operands, double bytes);
void tt_cost_copy(struct tt_estimate *estimate, double bytes);

/* What the node steps cost `ranks` ranks of which `owners` own `bytes` between them. */
void tt_cost_node_reduce(struct tt_estimate *estimate, int ranks, int owners, double bytes);
void tt_cost_node_share(struct tt_estimate *estimate, int owners, double bytes);

#endif
