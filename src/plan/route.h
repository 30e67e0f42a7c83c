/* Which way the messages of an algorithm's round go, as the cost model sees it. */
#ifndef TT_PLAN_ROUTE_H
#define TT_PLAN_ROUTE_H

#include "plan/levels.h"

/* How a team's members lie on nodes and switches. */
struct tt_spread {
    const struct tt_layout *layout;
    int size;
    int run;           /* consecutive members that share a node */
    int sharers;       /* ranks that use a node's link at once */
    bool is_scattered; /* neighbours in the team are not those in the node */
    bool is_even;      /* all runs are equally long */
    /* Consecutive members that share a leaf switch: 1 if neighbours do not. It may be a guess. */
    double switch_run;
    bool are_switches_even; /* it is no guess, and the same for all switches */
    struct tt_levels levels;
    bool has_switch_level;
};

struct tt_route {
    bool has_local; /* some messages stay in their node */
    double sharers; /* members of a node whose messages leave it */
    /* The share of all that a switch's nodes could send at once which takes its uplinks. It is 0 if
     * no message leaves its switch. */
    double uplink_load;
};

#define TT_WITHIN_NODE ((struct tt_route){.has_local = true})

/* Each member sends to the member that is `distance` further on. */
struct tt_route tt_route_shift(const struct tt_spread *team, int distance);
/* Groups of `group` members, which lie `distance` apart, exchange among themselves. */
struct tt_route tt_route_group(const struct tt_spread *team, int distance, int group);
/* The groups are the same, but only those of every `distance`th member talk, as in a tree. */
struct tt_route tt_route_tree(const struct tt_spread *team, int distance, int group);

/* The merge at one of the team's levels. Sizes count members. */
struct tt_merge {
    int groups; /* the most that merge anywhere */
    int part;   /* the usual size of each, and of the merged group */
    int whole;
    int short_part; /* the same where the parts are most unlike */
    int short_whole;
    struct tt_route of_all;     /* if all members take part */
    struct tt_route of_leaders; /* if only the groups' leaders do */
};

struct tt_merge tt_merge_at(const struct tt_spread *team, int level);

#endif
