#include "plan/algorithm.h"

static const struct tt_algorithm *const algorithms[TT_COLLECTIVES][TT_ALGORITHMS] = {
    [TT_BARRIER][TT_DISSEMINATION] = &tt_dissemination_barrier,

    [TT_BCAST][TT_TREE] = &tt_tree_bcast,
    [TT_BCAST][TT_DOUBLE_TREE] = &tt_double_tree_bcast,
    [TT_BCAST][TT_SCATTER_ALLGATHER] = &tt_scatter_allgather_bcast,
    [TT_BCAST][TT_SPLITTING] = &tt_splitting_bcast,
    [TT_BCAST][TT_RING] = &tt_chain_bcast,
    [TT_BCAST][TT_MULTICAST] = &tt_multicast_bcast,

    [TT_ALLREDUCE][TT_RECURSIVE] = &tt_recursive_allreduce,
    [TT_ALLREDUCE][TT_TREE] = &tt_tree_allreduce,
    [TT_ALLREDUCE][TT_DOUBLE_TREE] = &tt_double_tree_allreduce,
    [TT_ALLREDUCE][TT_RABENSEIFNER] = &tt_rabenseifner_allreduce,
    [TT_ALLREDUCE][TT_RING] = &tt_ring_allreduce,
    [TT_ALLREDUCE][TT_SPLITTING] = &tt_splitting_allreduce,

    [TT_REDUCE][TT_TREE] = &tt_tree_reduce,
    [TT_REDUCE][TT_DOUBLE_TREE] = &tt_double_tree_reduce,
    [TT_REDUCE][TT_RING] = &tt_chain_reduce,
    [TT_REDUCE][TT_SPLITTING] = &tt_splitting_reduce,

    [TT_SCAN][TT_RECURSIVE] = &tt_recursive_scan,
    [TT_SCAN][TT_RING] = &tt_chain_scan,

    [TT_EXSCAN][TT_RECURSIVE] = &tt_recursive_exscan,
    [TT_EXSCAN][TT_RING] = &tt_chain_exscan,

    [TT_ALLGATHER][TT_BRUCK] = &tt_bruck_allgather,
    [TT_ALLGATHER][TT_SPLITTING] = &tt_splitting_allgather,
    [TT_ALLGATHER][TT_RELAY] = &tt_relay_allgather,
    [TT_ALLGATHER][TT_RING] = &tt_ring_allgather,

    [TT_GATHER][TT_TREE] = &tt_tree_gather,
    [TT_GATHER][TT_LINEAR] = &tt_linear_gather,

    [TT_SCATTER][TT_TREE] = &tt_tree_scatter,
    [TT_SCATTER][TT_LINEAR] = &tt_linear_scatter,

    [TT_ALLTOALL][TT_BRUCK] = &tt_bruck_alltoall,
    [TT_ALLTOALL][TT_AGGREGATED] = &tt_aggregated_alltoall,
    [TT_ALLTOALL][TT_PAIRWISE] = &tt_pairwise_alltoall,

    [TT_REDUCE_SCATTER_BLOCK][TT_RING] = &tt_ring_reduce_scatter,
    [TT_REDUCE_SCATTER_BLOCK][TT_SPLITTING] = &tt_splitting_reduce_scatter,

    [TT_HALO][TT_LINEAR] = &tt_linear_halo,
};

const struct tt_algorithm *tt_algorithm_find(enum tt_collective collective, enum tt_algorithm_id id)
{
    return algorithms[tt_shapes[collective].pattern][id];
}

struct tt_halves tt_halves_of(enum tt_algorithm_id id)
{
    if (id == TT_TREE)
        return (struct tt_halves){&tt_tree_reduce, &tt_tree_bcast};
    if (id == TT_SPLITTING)
        return (struct tt_halves){&tt_splitting_reduce_scatter, &tt_splitting_allgather};
    return (struct tt_halves){NULL, NULL};
}
