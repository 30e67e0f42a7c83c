/* The figures of the cost model: LogGP for messages, with a level for collectives within a node. */
#ifndef TT_PLAN_MODEL_H
#define TT_PLAN_MODEL_H

#include "base/error.h"
#include "base/names.h"

enum {
    /* A core has about this many misses under way at once, so it reads as many lines in one step.
     */
    TT_MODEL_FAN_IN = 8,
    TT_MULTICAST_MAX = 896, /* bytes; with its headers, that is one packet on any fabric */
    /* If Tutti is not told, so many neighbouring nodes are taken to share a leaf switch. */
    TT_MODEL_SWITCH_NODES = 24,
    TT_MODEL_SHORT = 4096, /* up to so many bytes go through a node's tree whole */
};

/* All times are in seconds. */
struct tt_link_model {
    double latency;  /* from one process to another, less the overheads */
    double overhead; /* of the CPU, for each message sent or received */
    /* On a network this counts all that a node sends. On shm it covers both ends' copies. */
    double per_byte;
    double eager_limit; /* a larger message takes a rendezvous */
    /* These two are for messages that leave their leaf switch. They take so much longer, and all of
     * a switch's nodes together get only one in `taper` of their links' bandwidth. */
    double uplink_latency;
    double taper;
};

struct tt_model {
    struct tt_link_model links[TT_TRANSPORTS];
    double node_step; /* one exchange of cache lines */
    double copy_per_byte;
    double reduce_per_byte; /* for each operand but the first */
    enum tt_transport_id network;
    bool lacks_cache;   /* some rank must register its buffers for each call */
    bool has_multicast; /* it may have; only a trial can tell */
};

/* Returns round figures for current hardware. */
struct tt_model tt_model_default(void);

/* Returns what either end spends on copying a message. TCP's link figures include its copies. */
static inline double tt_model_staging(const struct tt_model *model, double bytes)
{
    bool is_copied =
        model->network == TT_TRANSPORT_VERBS && bytes <= model->links[model->network].eager_limit;
    return is_copied ? bytes * model->copy_per_byte : 0;
}

/* Returns what a call spends on making a buffer of `bytes` ready for large messages. */
double tt_model_registration(const struct tt_model *model, double bytes);

/* Returns what a line takes longer between sockets. Published core-to-core latencies there are two
 * to four times those within one. */
static inline double tt_model_socket_crossing(const struct tt_model *model)
{
    return 2 * model->node_step;
}

/* Returns the time of one step among a node's `ranks`, without its data. */
double tt_model_node_step(const struct tt_model *model, int ranks, bool spans_sockets);
/* Returns the time that each rank works when more than a fan-in of them reduce `bytes`. */
double tt_model_tree_reduce(const struct tt_model *model, int ranks, double bytes);

/* Replaces the figures that a tuning file gives, or none if it is refused. doc/tuning.md has the
 * format. */
tutti_status tt_model_load(struct tt_model *model, const char *path);

/* Returns a hash by which ranks can tell whether their models have the same figures. */
uint64_t tt_model_fingerprint(const struct tt_model *model);

#endif
