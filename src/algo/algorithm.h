/* The algorithms, one family a file. Each writes a schedule, and estimates what it will cost. */
#ifndef TT_ALGO_ALGORITHM_H
#define TT_ALGO_ALGORITHM_H

#include "algo/team.h"

enum tt_trait {
    TT_HAS_RADIX = 1 << 0,
    TT_BLOCK_PER_MEMBER = 1 << 1, /* else the team's data is one block */
    TT_TWO_STRANDS = 1 << 2,
};

struct tt_algorithm {
    void (*build)(struct tt_team *team);
    void (*estimate)(struct tt_estimate *estimate);
    unsigned traits;
};

/* NULL if the collective has no such algorithm. */
const struct tt_algorithm *tt_algorithm_find(enum tt_collective collective,
                                             enum tt_algorithm_id id);

extern const struct tt_algorithm tt_dissemination_barrier;
extern const struct tt_algorithm tt_recursive_allreduce;
extern const struct tt_algorithm tt_tree_bcast;
extern const struct tt_algorithm tt_tree_allreduce;
extern const struct tt_algorithm tt_double_tree_bcast;
extern const struct tt_algorithm tt_double_tree_allreduce;
extern const struct tt_algorithm tt_scatter_allgather_bcast;
extern const struct tt_algorithm tt_rabenseifner_allreduce;
extern const struct tt_algorithm tt_ring_bcast;
extern const struct tt_algorithm tt_ring_allreduce;

#endif
