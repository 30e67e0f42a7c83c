#include "algo/algorithm.h"

static const struct tt_algorithm *const algorithms[TT_COLLECTIVES][TT_ALGORITHMS] = {
    [TT_BARRIER] =
        {
            [TT_DISSEMINATION] = &tt_dissemination_barrier,
        },
    [TT_BCAST] =
        {
            [TT_TREE] = &tt_tree_bcast,
            [TT_DOUBLE_TREE] = &tt_double_tree_bcast,
            [TT_SCATTER_ALLGATHER] = &tt_scatter_allgather_bcast,
            [TT_RING] = &tt_ring_bcast,
        },
    [TT_ALLREDUCE] =
        {
            [TT_RECURSIVE] = &tt_recursive_allreduce,
            [TT_TREE] = &tt_tree_allreduce,
            [TT_DOUBLE_TREE] = &tt_double_tree_allreduce,
            [TT_RABENSEIFNER] = &tt_rabenseifner_allreduce,
            [TT_RING] = &tt_ring_allreduce,
        },
};

const struct tt_algorithm *tt_algorithm_find(enum tt_collective collective, enum tt_algorithm_id id)
{
    return algorithms[collective][id];
}
