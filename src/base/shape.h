/* What each collective's buffers hold. */
#ifndef TT_BASE_SHAPE_H
#define TT_BASE_SHAPE_H

#include "base/names.h"

enum tt_holding {
    TT_VECTOR,    /* one run of elements, which an algorithm may cut as it likes */
    TT_OWN_BLOCK, /* of the blocks that the call has for each rank, only this rank's */
    TT_ALL_BLOCKS,
};

enum tt_counts {
    TT_EVEN_COUNTS,
    TT_SHARED_COUNTS,  /* blocks differ, and all ranks know how */
    TT_PRIVATE_COUNTS, /* only a block's sender and receiver know its size */
};

struct tt_shape {
    enum tt_collective pattern; /* itself, or its form with even counts */
    enum tt_holding in;
    enum tt_holding out;
    enum tt_counts counts;
    bool reduces;
    bool has_root;
};

#define TT_VECTORS .in = TT_VECTOR, .out = TT_VECTOR
#define TT_GATHERS .in = TT_OWN_BLOCK, .out = TT_ALL_BLOCKS
#define TT_SCATTERS .in = TT_ALL_BLOCKS, .out = TT_OWN_BLOCK
#define TT_TRANSPOSES .in = TT_ALL_BLOCKS, .out = TT_ALL_BLOCKS

/* In a halo exchange, the buffers have a block for each neighbour and not for each rank. Only the
 * two ends of an edge need to agree on its size, even in the calls that take one count. */
#define TT_HALO TT_NEIGHBOR_ALLTOALLV
#define TT_HALO_SHAPE TT_HALO, TT_TRANSPOSES, .counts = TT_PRIVATE_COUNTS

/* The table is in the header, so that the compiler can read it when the collective is a
 * constant. */
static const struct tt_shape tt_shapes[TT_COLLECTIVES] = {
    [TT_BARRIER] = {TT_BARRIER, TT_VECTORS},
    [TT_BCAST] = {TT_BCAST, TT_VECTORS, .has_root = true},
    [TT_ALLREDUCE] = {TT_ALLREDUCE, TT_VECTORS, .reduces = true},
    [TT_REDUCE] = {TT_REDUCE, TT_VECTORS, .reduces = true, .has_root = true},
    [TT_SCAN] = {TT_SCAN, TT_VECTORS, .reduces = true},
    [TT_EXSCAN] = {TT_EXSCAN, TT_VECTORS, .reduces = true},
    [TT_ALLGATHER] = {TT_ALLGATHER, TT_GATHERS},
    [TT_GATHER] = {TT_GATHER, TT_GATHERS, .has_root = true},
    [TT_SCATTER] = {TT_SCATTER, TT_SCATTERS, .has_root = true},
    [TT_ALLTOALL] = {TT_ALLTOALL, TT_TRANSPOSES},
    [TT_REDUCE_SCATTER_BLOCK] = {TT_REDUCE_SCATTER_BLOCK, TT_SCATTERS, .reduces = true},
    [TT_ALLGATHERV] = {TT_ALLGATHER, TT_GATHERS, .counts = TT_SHARED_COUNTS},
    [TT_GATHERV] = {TT_GATHER, TT_GATHERS, .counts = TT_PRIVATE_COUNTS, .has_root = true},
    [TT_SCATTERV] = {TT_SCATTER, TT_SCATTERS, .counts = TT_PRIVATE_COUNTS, .has_root = true},
    [TT_ALLTOALLV] = {TT_ALLTOALL, TT_TRANSPOSES, .counts = TT_PRIVATE_COUNTS},
    [TT_REDUCE_SCATTER] = {TT_REDUCE_SCATTER_BLOCK, TT_SCATTERS, .counts = TT_SHARED_COUNTS,
                           .reduces = true},
    [TT_ALLTOALLW] = {TT_ALLTOALL, TT_TRANSPOSES, .counts = TT_PRIVATE_COUNTS},
    [TT_NEIGHBOR_ALLGATHER] = {TT_HALO_SHAPE},
    [TT_NEIGHBOR_ALLGATHERV] = {TT_HALO_SHAPE},
    [TT_NEIGHBOR_ALLTOALL] = {TT_HALO_SHAPE},
    [TT_NEIGHBOR_ALLTOALLV] = {TT_HALO_SHAPE},
    [TT_NEIGHBOR_ALLTOALLW] = {TT_HALO_SHAPE},
};

static inline bool tt_is_halo(enum tt_collective collective)
{
    return collective >= TT_NEIGHBOR_ALLGATHER;
}

/* Returns whether a rank sends one and the same block to all its neighbours. */
static inline bool tt_is_halo_gather(enum tt_collective collective)
{
    return collective == TT_NEIGHBOR_ALLGATHER || collective == TT_NEIGHBOR_ALLGATHERV;
}

/* Once their arguments are in bytes, some collectives are others. The planner and the executor know
 * only those that this returns. */
static inline enum tt_collective tt_runs_as(enum tt_collective collective)
{
    if (tt_is_halo(collective))
        return TT_HALO;
    return collective == TT_ALLTOALLW ? TT_ALLTOALLV : collective;
}

static inline bool tt_has_blocks(enum tt_collective collective)
{
    return tt_shapes[collective].in != TT_VECTOR;
}

static inline bool tt_is_scan(enum tt_collective collective)
{
    return collective == TT_SCAN || collective == TT_EXSCAN;
}

#endif
