/* Each algorithm writes a schedule and estimates its cost. Each kind has a file of its own. */
#ifndef TT_PLAN_ALGORITHM_H
#define TT_PLAN_ALGORITHM_H

#include "plan/cost.h"
#include "plan/team.h"

enum tt_trait {
    TT_HAS_RADIX = 1 << 0,
    TT_CUTS_VECTOR = 1 << 1, /* a vector is cut into a block for each member */
    TT_TWO_STRANDS = 1 << 2,
    TT_MOVES_RUNS = 1 << 3, /* one message may hold several members' blocks */
    TT_KEEPS_ORDER = 1 << 4,
    TT_PAIRS_UP = 1 << 5,      /* if its radix is a power of two, it keeps the pairwise order */
    TT_IS_FLAT = 1 << 6,       /* it has no form with a node level */
    TT_MULTICASTS = 1 << 7,    /* it takes one packet of data, and runs on the node leaders alone */
    TT_HAS_LEVELS = 1 << 8,    /* it can have a switch level */
    TT_IS_NODE_LEVEL = 1 << 9, /* its own schedule first collects within each node */
};

struct tt_algorithm {
    void (*build)(struct tt_team *team);
    void (*estimate)(struct tt_estimate *estimate);
    unsigned traits;
};

/* Returns NULL if the collective has no such algorithm. */
const struct tt_algorithm *tt_algorithm_find(enum tt_collective collective,
                                             enum tt_algorithm_id id);

/* What an allreduce consists of. Both are NULL if it is all of a piece. */
struct tt_halves {
    const struct tt_algorithm *reducing;
    const struct tt_algorithm *spreading;
};

struct tt_halves tt_halves_of(enum tt_algorithm_id id);

extern const struct tt_algorithm tt_dissemination_barrier;
extern const struct tt_algorithm tt_recursive_allreduce;
extern const struct tt_algorithm tt_recursive_scan, tt_recursive_exscan;
extern const struct tt_algorithm tt_tree_bcast, tt_tree_reduce, tt_tree_allreduce;
extern const struct tt_algorithm tt_multicast_bcast;
extern const struct tt_algorithm tt_tree_gather, tt_tree_scatter;
extern const struct tt_algorithm tt_linear_gather, tt_linear_scatter;
extern const struct tt_algorithm tt_double_tree_bcast, tt_double_tree_reduce,
    tt_double_tree_allreduce;
extern const struct tt_algorithm tt_scatter_allgather_bcast;
extern const struct tt_algorithm tt_rabenseifner_allreduce;
extern const struct tt_algorithm tt_splitting_allreduce, tt_splitting_reduce,
    tt_splitting_reduce_scatter, tt_splitting_allgather, tt_splitting_bcast;
extern const struct tt_algorithm tt_bruck_allgather, tt_bruck_alltoall;
extern const struct tt_algorithm tt_pairwise_alltoall, tt_aggregated_alltoall;
extern const struct tt_algorithm tt_relay_allgather;
extern const struct tt_algorithm tt_linear_halo;
extern const struct tt_algorithm tt_ring_allreduce, tt_ring_allgather, tt_ring_reduce_scatter;
extern const struct tt_algorithm tt_chain_bcast, tt_chain_reduce, tt_chain_scan, tt_chain_exscan;

#endif
