/* The words in which algorithms say what they cost. */
#ifndef TT_PLAN_COST_H
#define TT_PLAN_COST_H

#include "plan/model.h"

/* What one chunk costs a team, summed up step by step. */
struct tt_estimate {
    const struct tt_model *model;
    int size; /* of the team */
    int radix;
    double bytes;      /* of the vector, or of all of one member's blocks */
    int run;           /* consecutive members that share a node */
    int sharers;       /* ranks that use a node's link at once */
    bool is_scattered; /* neighbours in the team are not those in the node */
    double imbalance;  /* the largest member's block, over the mean */
    bool is_even;      /* all runs are equally long */

    double path; /* from the first rank's start to the last one's end */
    double wire; /* for which the busiest link is busy */
    double cpu;  /* for which the busiest core is busy */
    double scratch;

    /* Of the rounds in which all members work, and so one chunk can fill another's pauses: */
    double rounds;
    double pauses;  /* for which the path waits on anything but the busier of link and core */
    double in_step; /* the busier of the two, summed round by round */
};

/* The ways that the messages of one round take. */
struct tt_route {
    bool has_local; /* some member's stay in its node */
    double sharers; /* members of a node whose messages leave it */
};

/* From each member to the one `distance` on. */
struct tt_route tt_route_shift(const struct tt_estimate *cost, int distance);
/* Among all members of groups of `group`, `distance` apart. */
struct tt_route tt_route_group(const struct tt_estimate *cost, int distance, int group);
/* The same, where only the groups of every `distance`th member talk. */
struct tt_route tt_route_tree(const struct tt_estimate *cost, int distance, int group);

/* Each member sends `messages` of `bytes`, and receives as many. */
void tt_cost_exchange(struct tt_estimate *cost, struct tt_route route, int messages, double bytes);
/* One member sends `messages` of `bytes` to as many others, or receives them. */
typedef void tt_cost_fan_fn(struct tt_estimate *cost, struct tt_route route, int messages,
                            double bytes);
tt_cost_fan_fn tt_cost_fan_out, tt_cost_fan_in;
void tt_cost_reduce(struct tt_estimate *cost, int operands, double bytes);
void tt_cost_copy(struct tt_estimate *cost, double bytes);

/* What the node steps cost `ranks` ranks of which `owners` own `bytes` between them. */
void tt_cost_node_reduce(struct tt_estimate *cost, int ranks, int owners, double bytes);
void tt_cost_node_share(struct tt_estimate *cost, double bytes);

/* For costing a part by itself, which tt_cost_repeat then adds to the whole. */
struct tt_estimate tt_cost_fresh(const struct tt_estimate *like);
/* `part` happens `in_a_row` times on the longest path, and `per_member` times on one member. */
void tt_cost_repeat(struct tt_estimate *whole, const struct tt_estimate *part, double in_a_row,
                    double per_member);

/* Data goes from neighbour to neighbour through the whole team, reduced with `operands` - 1 others
 * at each. A member passes something on `per_member` times. */
void tt_cost_hops(struct tt_estimate *cost, int operands, double bytes, int per_member);

#endif
