#include "plan/model.h"

#include <math.h>

#define MICROSECONDS 1e-6
#define PER_BYTE(gb_per_second) (1e-9 / (gb_per_second))

struct tt_model tt_model_default(void)
{
    return (struct tt_model){
        .links[TT_TRANSPORT_SHM] = {0.15 * MICROSECONDS, 0.1 * MICROSECONDS, PER_BYTE(8),
                                    32 * TT_KIB},
        /* 100 Gb/s InfiniBand or RoCE. Many fabrics have one uplink for two nodes, and routes that
         * collide lose a third of what is left. */
        .links[TT_TRANSPORT_VERBS] = {1 * MICROSECONDS, 0.15 * MICROSECONDS, PER_BYTE(12),
                                      16 * TT_KIB, 0.6 * MICROSECONDS, 3},
        /* 25 Gb/s Ethernet, through the kernel. */
        .links[TT_TRANSPORT_TCP] = {10 * MICROSECONDS, 4 * MICROSECONDS, PER_BYTE(3), 64 * TT_KIB,
                                    2 * MICROSECONDS, 4},
        .node_step = 0.2 * MICROSECONDS,
        .copy_per_byte = PER_BYTE(16),
        .reduce_per_byte = PER_BYTE(20),
        .network = TT_TRANSPORT_VERBS,
    };
}

double tt_model_node_step(const struct tt_model *model, int ranks, bool spans_sockets)
{
    int levels = 1;
    for (; ranks > TT_MODEL_FAN_IN; ranks = (ranks + TT_MODEL_FAN_IN - 1) / TT_MODEL_FAN_IN)
        levels++;
    return levels * model->node_step + (spans_sockets ? tt_model_socket_crossing(model) : 0);
}

/* A short vector goes up the tree whole. A long one is cut into slices, so each rank reduces only
 * its share of all vectors, which comes to one vector's worth. */
double tt_model_tree_reduce(const struct tt_model *model, int ranks, double bytes)
{
    int operands = 0;
    for (int left = ranks; left > 1; left = (left + TT_MODEL_FAN_IN - 1) / TT_MODEL_FAN_IN)
        operands += tt_min_int(left, TT_MODEL_FAN_IN) - 1;
    if (bytes > TT_MODEL_SHORT)
        operands = 1;
    return bytes * (model->copy_per_byte + operands * model->reduce_per_byte);
}

/* A cached registration takes a system call, to be sure that the memory is still the same. Without
 * a cache, a buffer is pinned for the call or copied, whichever is less. */
double tt_model_registration(const struct tt_model *model, double bytes)
{
    if (model->network != TT_TRANSPORT_VERBS)
        return 0;
    if (!model->lacks_cache)
        return 0.3 * MICROSECONDS;
    return fmin(2 * bytes * model->copy_per_byte, 25 * MICROSECONDS + bytes * PER_BYTE(40));
}

uint64_t tt_model_fingerprint(const struct tt_model *model)
{
    return tt_hash(TT_HASH_SEED, model, offsetof(struct tt_model, network));
}
