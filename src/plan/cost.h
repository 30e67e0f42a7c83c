/* An algorithm estimates its cost by calling these functions once for each of its rounds. */
#ifndef TT_PLAN_COST_H
#define TT_PLAN_COST_H

#include "plan/model.h"
#include "plan/route.h"

/* This describes a team, and sums up what one chunk costs it. Times are in seconds. */
struct tt_estimate {
    const struct tt_model *model;
    const struct tt_spread *team;
    int size; /* of the team */
    int radix;
    double bytes;     /* of the vector, or of all of one member's blocks */
    double imbalance; /* the largest member's block, over the mean */

    double path; /* from the first rank's start to the last one's end */
    double wire; /* time for which the busiest link is busy */
    double cpu;  /* time for which the busiest core is busy */
    double scratch;
    bool registers; /* some messages go straight between the buffers and the NIC */

    /* The rest counts only rounds in which all members work, where chunks can overlap. */
    double rounds;
    double pauses;  /* time in which neither the busiest link nor the busiest core works */
    double in_step; /* the busier of the two, summed round by round */
};

/* Each member sends `messages` of `bytes`, and receives as many. */
void tt_cost_exchange(struct tt_estimate *cost, struct tt_route route, int messages, double bytes);
/* One member sends `messages` of `bytes` to as many others, or receives them. */
typedef void tt_cost_fan_fn(struct tt_estimate *cost, struct tt_route route, int messages,
                            double bytes);
tt_cost_fan_fn tt_cost_fan_out, tt_cost_fan_in;
void tt_cost_reduce(struct tt_estimate *cost, int operands, double bytes);
void tt_cost_copy(struct tt_estimate *cost, double bytes);

/* In a node step, `owners` ranks of the fullest node own `bytes` between them. */
void tt_cost_node_reduce(struct tt_estimate *cost, const struct tt_layout *layout, int owners,
                         double bytes);
void tt_cost_node_allgather(struct tt_estimate *cost, const struct tt_layout *layout, int owners,
                            double bytes);
void tt_cost_node_scan(struct tt_estimate *cost, const struct tt_layout *layout, double bytes);

/* Returns an empty estimate for the same team, for a part that tt_cost_repeat adds to the whole. */
struct tt_estimate tt_cost_fresh(const struct tt_estimate *like);
/* `part` happens `in_a_row` times on the longest path, and `per_member` times on one member. */
void tt_cost_repeat(struct tt_estimate *whole, const struct tt_estimate *part, double in_a_row,
                    double per_member);

/* Data goes from neighbour to neighbour through the whole team, reduced with `operands` - 1 others
 * at each. A member passes something on `per_member` times. */
void tt_cost_hops(struct tt_estimate *cost, int operands, double bytes, int per_member);

#endif
