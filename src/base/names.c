#include "base/names.h"

const char *const tt_collective_names[TT_COLLECTIVES] = {
    [TT_BARRIER] = "barrier",
    [TT_BCAST] = "bcast",
    [TT_ALLREDUCE] = "allreduce",
    [TT_REDUCE] = "reduce",
    [TT_SCAN] = "scan",
    [TT_EXSCAN] = "exscan",
    [TT_ALLGATHER] = "allgather",
    [TT_GATHER] = "gather",
    [TT_SCATTER] = "scatter",
    [TT_ALLTOALL] = "alltoall",
    [TT_REDUCE_SCATTER_BLOCK] = "reduce_scatter_block",
    [TT_ALLGATHERV] = "allgatherv",
    [TT_GATHERV] = "gatherv",
    [TT_SCATTERV] = "scatterv",
    [TT_ALLTOALLV] = "alltoallv",
    [TT_REDUCE_SCATTER] = "reduce_scatter",
    [TT_ALLTOALLW] = "alltoallw",
    [TT_NEIGHBOR_ALLGATHER] = "neighbor_allgather",
    [TT_NEIGHBOR_ALLGATHERV] = "neighbor_allgatherv",
    [TT_NEIGHBOR_ALLTOALL] = "neighbor_alltoall",
    [TT_NEIGHBOR_ALLTOALLV] = "neighbor_alltoallv",
    [TT_NEIGHBOR_ALLTOALLW] = "neighbor_alltoallw",
};

const char *const tt_algorithm_names[TT_ALGORITHMS] = {
    [TT_ANY_ALGORITHM] = "auto",
    [TT_SHM] = "shm",
    [TT_DISSEMINATION] = "dissemination",
    [TT_RECURSIVE] = "recursive",
    [TT_TREE] = "tree",
    [TT_DOUBLE_TREE] = "double-tree",
    [TT_RABENSEIFNER] = "rabenseifner",
    [TT_SCATTER_ALLGATHER] = "scatter-allgather",
    [TT_RING] = "ring",
    [TT_SPLITTING] = "splitting",
    [TT_BRUCK] = "bruck",
    [TT_PAIRWISE] = "pairwise",
    [TT_LINEAR] = "linear",
    [TT_RELAY] = "relay",
    [TT_AGGREGATED] = "aggregated",
    [TT_MULTICAST] = "multicast",
};

const char *const tt_transport_names[TT_TRANSPORTS] = {
    [TT_TRANSPORT_SHM] = "shm",
    [TT_TRANSPORT_VERBS] = "verbs",
    [TT_TRANSPORT_TCP] = "tcp",
};

const char *const tt_feature_names[TT_FEATURES] = {
    [TT_FEATURE_DC] = "dc",
    [TT_FEATURE_STREAMS] = "streams",
    [TT_FEATURE_SRQ] = "srq",
    [TT_FEATURE_RINGS] = "rings",
    [TT_FEATURE_ATOMICS] = "atomics",
    [TT_FEATURE_DEVICE_MEMORY] = "device-memory",
    [TT_FEATURE_ODP] = "odp",
    [TT_FEATURE_CACHE] = "cache",
    [TT_FEATURE_EXTENDED] = "extended",
    [TT_FEATURE_THREAD_DOMAIN] = "thread-domain",
    [TT_FEATURE_FAILOVER] = "failover",
    [TT_FEATURE_RELAXED_ORDERING] = "relaxed-ordering",
    [TT_FEATURE_MEMORY_WINDOWS] = "memory-windows",
    [TT_FEATURE_MULTICAST] = "multicast",
};

const char *const tt_simd_names[TT_SIMD_LEVELS] = {
    [TT_SIMD_PORTABLE] = "portable",
    [TT_SIMD_AVX2] = "avx2",
    [TT_SIMD_AVX512] = "avx512",
};

const char *const tt_type_names[TT_TYPES] = {
    [TUTTI_I8] = "i8",
    [TUTTI_U8] = "u8",
    [TUTTI_I16] = "i16",
    [TUTTI_U16] = "u16",
    [TUTTI_I32] = "i32",
    [TUTTI_U32] = "u32",
    [TUTTI_I64] = "i64",
    [TUTTI_U64] = "u64",
    [TUTTI_F16] = "f16",
    [TUTTI_BF16] = "bf16",
    [TUTTI_F32] = "f32",
    [TUTTI_F64] = "f64",
    [TUTTI_COMPLEX_F32] = "complex-f32",
    [TUTTI_COMPLEX_F64] = "complex-f64",
    [TUTTI_I16_INT] = "i16-int",
    [TUTTI_I32_INT] = "i32-int",
    [TUTTI_I64_INT] = "i64-int",
    [TUTTI_F32_INT] = "f32-int",
    [TUTTI_F64_INT] = "f64-int",
    [TUTTI_BOOL] = "bool",
};

const uint8_t tt_type_sizes[TT_TYPES] = {
    [TUTTI_I8] = 1,          [TUTTI_U8] = 1,           [TUTTI_I16] = 2,      [TUTTI_U16] = 2,
    [TUTTI_I32] = 4,         [TUTTI_U32] = 4,          [TUTTI_I64] = 8,      [TUTTI_U64] = 8,
    [TUTTI_F16] = 2,         [TUTTI_BF16] = 2,         [TUTTI_F32] = 4,      [TUTTI_F64] = 8,
    [TUTTI_COMPLEX_F32] = 8, [TUTTI_COMPLEX_F64] = 16, [TUTTI_I16_INT] = 8,  [TUTTI_I32_INT] = 8,
    [TUTTI_I64_INT] = 16,    [TUTTI_F32_INT] = 8,      [TUTTI_F64_INT] = 16, [TUTTI_BOOL] = 1,
};

const char *const tt_op_names[TT_OPS] = {
    [TUTTI_SUM] = "sum",       [TUTTI_PROD] = "prod", [TUTTI_MIN] = "min",
    [TUTTI_MAX] = "max",       [TUTTI_AVG] = "avg",   [TUTTI_LAND] = "land",
    [TUTTI_LOR] = "lor",       [TUTTI_LXOR] = "lxor", [TUTTI_BAND] = "band",
    [TUTTI_BOR] = "bor",       [TUTTI_BXOR] = "bxor", [TUTTI_MINLOC] = "minloc",
    [TUTTI_MAXLOC] = "maxloc",
};

const char *tt_type_name(tutti_type type)
{
    if (tt_type_size(type) == 0)
        return "unknown";
    return type < TT_TYPES ? tt_type_names[type] : "opaque";
}

const char *tt_op_name(tutti_op op)
{
    if (op == TT_COMMUTING_USER_OP)
        return "a commutative user op";
    if (op == TT_ORDERED_USER_OP)
        return "a non-commutative user op";
    return op > 0 && op < TT_OPS ? tt_op_names[op] : "unknown";
}
