/* The vocabulary that settings, messages and the wire share. */
#ifndef TT_BASE_NAMES_H
#define TT_BASE_NAMES_H

#include "base/util.h"
#include "tutti.h"

/* These have the numbers of the public tutti_collective_kind. */
enum tt_collective {
    TT_BARRIER = TUTTI_BARRIER,
    TT_BCAST = TUTTI_BCAST,
    TT_ALLREDUCE = TUTTI_ALLREDUCE,
    TT_REDUCE = TUTTI_REDUCE,
    TT_SCAN = TUTTI_SCAN,
    TT_EXSCAN = TUTTI_EXSCAN,
    TT_ALLGATHER = TUTTI_ALLGATHER,
    TT_GATHER = TUTTI_GATHER,
    TT_SCATTER = TUTTI_SCATTER,
    TT_ALLTOALL = TUTTI_ALLTOALL,
    TT_REDUCE_SCATTER_BLOCK = TUTTI_REDUCE_SCATTER_BLOCK,
    TT_ALLGATHERV = TUTTI_ALLGATHERV,
    TT_GATHERV = TUTTI_GATHERV,
    TT_SCATTERV = TUTTI_SCATTERV,
    TT_ALLTOALLV = TUTTI_ALLTOALLV,
    TT_REDUCE_SCATTER = TUTTI_REDUCE_SCATTER,
    TT_ALLTOALLW = TUTTI_ALLTOALLW,
    TT_NEIGHBOR_ALLGATHER = TUTTI_NEIGHBOR_ALLGATHER,
    TT_NEIGHBOR_ALLGATHERV = TUTTI_NEIGHBOR_ALLGATHERV,
    TT_NEIGHBOR_ALLTOALL = TUTTI_NEIGHBOR_ALLTOALL,
    TT_NEIGHBOR_ALLTOALLV = TUTTI_NEIGHBOR_ALLTOALLV,
    TT_NEIGHBOR_ALLTOALLW = TUTTI_NEIGHBOR_ALLTOALLW,
    TT_COLLECTIVES,
    /* The first so many need neither datatypes nor neighbours to be described. */
    TT_BASIC_COLLECTIVES = TT_ALLTOALLW,
};

enum tt_algorithm_id {
    TT_ANY_ALGORITHM,
    TT_SHM,
    TT_DISSEMINATION,
    TT_RECURSIVE,
    TT_TREE,
    TT_DOUBLE_TREE,
    TT_RABENSEIFNER,
    TT_SCATTER_ALLGATHER,
    TT_RING,
    TT_SPLITTING,
    TT_BRUCK,
    TT_PAIRWISE,
    TT_LINEAR,
    TT_RELAY,
    TT_AGGREGATED,
    TT_MULTICAST,
    TT_ALGORITHMS,
};

enum tt_transport_id {
    TT_TRANSPORT_SHM,
    TT_TRANSPORT_VERBS,
    TT_TRANSPORT_TCP,
    TT_TRANSPORTS,
};

/* What the verbs transport uses if it finds it. Each has a fallback. */
enum tt_feature {
    TT_FEATURE_DC,
    TT_FEATURE_STREAMS,
    TT_FEATURE_SRQ,
    TT_FEATURE_RINGS,
    TT_FEATURE_ATOMICS,
    TT_FEATURE_DEVICE_MEMORY,
    TT_FEATURE_ODP,
    TT_FEATURE_CACHE,
    TT_FEATURE_EXTENDED,
    TT_FEATURE_THREAD_DOMAIN,
    TT_FEATURE_FAILOVER,
    TT_FEATURE_RELAXED_ORDERING,
    TT_FEATURE_MEMORY_WINDOWS,
    TT_FEATURE_MULTICAST,
    TT_FEATURES,
};

enum tt_simd {
    TT_SIMD_PORTABLE,
    TT_SIMD_AVX2,
    TT_SIMD_AVX512,
    TT_SIMD_LEVELS,
};

enum {
    TT_TYPES = TUTTI_BOOL + 1,
    TT_OPS = TUTTI_MAXLOC + 1,
    /* An opaque type is this plus its size, and so the same number on all ranks. */
    TT_OPAQUE_TYPE = 0x1000,
    TT_WIDEST_ELEMENT = 4096,
    /* A derived type is this plus its number. */
    TT_DERIVED_TYPE = 0x10000,
    /* Ranks number their own ops differently, so a signature tells only these two apart. */
    TT_COMMUTING_USER_OP = 0x80,
    TT_ORDERED_USER_OP,
};

extern const char *const tt_collective_names[TT_COLLECTIVES];
extern const char *const tt_algorithm_names[TT_ALGORITHMS];
extern const char *const tt_transport_names[TT_TRANSPORTS];
extern const char *const tt_feature_names[TT_FEATURES];
extern const char *const tt_simd_names[TT_SIMD_LEVELS];
extern const char *const tt_type_names[TT_TYPES];
extern const char *const tt_op_names[TT_OPS];
extern const uint8_t tt_type_sizes[TT_TYPES];

/* Returns the size of a type, or 0 for a number that is no type. */
static inline size_t tt_type_size(tutti_type type)
{
    if ((unsigned)type < TT_TYPES)
        return tt_type_sizes[type];
    size_t bytes = (unsigned)type - TT_OPAQUE_TYPE;
    return bytes <= TT_WIDEST_ELEMENT ? bytes : 0;
}

const char *tt_type_name(tutti_type type);
const char *tt_op_name(tutti_op op);

#endif
