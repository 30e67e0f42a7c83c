/* A context is a communicator as the executor sees it: its ranks, its shared memory and its
 * schedules. Its collectives run one at a time, in the order in which they were called. */
#ifndef TT_EXEC_CONTEXT_H
#define TT_EXEC_CONTEXT_H

#include "exec/cache.h"
#include "exec/counters.h"
#include "exec/engine.h"
#include "exec/history.h"
#include "exec/padding.h"
#include "net/multicast/group.h"
#include "shm/node.h"

struct tt_context {
    /* The inlined small call touches only this first group, and takes no lock for it. */
    bool is_direct[TT_COLLECTIVES]; /* it runs straight on shared memory, with no schedule */
    atomic_bool is_busy;            /* a call is queued, or the communicator has failed */
    _Atomic uint32_t finished;      /* the number of the latest call that has ended well */
    struct tt_channel channel;
    const char *last_pattern; /* NULL if the latest call ran `last_plan` */
    struct tt_history history;
    struct tt_reduction_scratch *scratch; /* NULL until the context is equipped */

    /* These are fixed once it is equipped. */
    struct tt_engine *engine;
    uint64_t id;
    const char *name; /* NULL if it goes by its number */
    int rank;
    int *job_ranks;
    struct tt_layout layout;
    bool is_shadow; /* it borrows the last two from another context */
    struct tt_planner planner;

    /* These are zeros until the program sets the rank's neighbours, and fixed from then on. */
    struct tt_graph graph;
    struct tt_node_graph node_graph;

    /* These belong to whichever thread advances the current call. */
    struct tt_cache cache;
    struct tt_padding padding;
    struct tt_counters counters;
    int small_broadcasts;   /* that could have gone by multicast, until there is a group */
    struct tt_group *group; /* NULL until then, and on all ranks but the node leaders */

    /* The engine's lock guards these. */
    struct tt_execution *current;    /* the call at the head of its queue, or NULL */
    bool is_computing;               /* a thread works on that call without the lock */
    uint64_t activity;               /* it grows whenever a call gets anywhere */
    const struct tt_plan *last_plan; /* a warm call's, or the copy below; NULL at first */
    struct tt_plan copied_plan;
    struct tt_failure failure; /* once it is set, every call fails with it */
};

/* These go around work on the current call that needs no transport, so that other threads can use
 * theirs meanwhile. Until the end, those threads neither advance the call nor look into it. They
 * may fail the communicator, which takes effect afterwards. */
static inline void tt_begin_computing(struct tt_context *context)
{
    context->is_computing = true;
    tt_engine_unlock(context->engine);
}

static inline void tt_end_computing(struct tt_context *context)
{
    tt_engine_lock(context->engine);
    context->is_computing = false;
}

static inline bool tt_has_failed(const struct tt_context *context)
{
    return context->failure.status != TUTTI_OK;
}

/* What each member tells the others when a communicator is made. */
struct tt_member {
    int32_t job_rank;
    uint32_t serial;   /* with the first member's job rank, it names the communicator */
    uint64_t counters; /* its set of barrier counters, or 0 */
};

/* Makes this rank's record for a new communicator. */
struct tt_member tt_member_new(struct tt_engine *engine);

/* Gives back what the record holds and `context`, which may be NULL, has not taken over. */
void tt_member_settle(struct tt_engine *engine, const struct tt_member *own,
                      const struct tt_context *context);

/* Set in the id of a context whose ranks chose that themselves, without exchanging records. */
#define TT_NAMED_BY_CALLER (UINT64_C(1) << 62)

/* A context is made in two local steps. An open one has its ranks, and takes `job_ranks` over.
 * Before its first call it must also be equipped with a layout and its shared memory. That takes
 * the `members`' records, or NULL if it is TT_NAMED_BY_CALLER. It must be zeroed at first, and
 * needs closing even if it could not be equipped. */
void tt_context_open(struct tt_context *context, struct tt_engine *engine, uint64_t id,
                     int *job_ranks, int size, int rank);
tutti_status tt_context_equip(struct tt_context *context, const struct tt_member *members);
/* tt_context_equip does this, but the world is equipped before the ranks' domains are known. */
void tt_context_choose_leaders(struct tt_context *context);
void tt_context_close(struct tt_context *context);

/* A rank's neighbours, by the blocks of its output and of its input. */
struct tt_neighbors {
    const int *sources;
    int in_degree;
    const int *destinations;
    int out_degree;
    bool is_grid;
};

/* neighbors.c. The context must be equipped. */
tutti_status tt_context_set_neighbors(struct tt_context *context,
                                      const struct tt_neighbors *neighbors);
void tt_context_drop_neighbors(struct tt_context *context);

static inline bool tt_context_has_neighbors(const struct tt_context *context)
{
    return context->graph.sources.ranks != NULL;
}

/* To save memory, a fresh context borrows the tables of one with the same ranks, and gives up its
 * counters. */
void tt_context_make_shadow(struct tt_context *context, const struct tt_context *original);

/* Finds this rank's schedule for a call, which is valid until the next look-up. The caller holds
 * the lock and advances the current call. */
tutti_status tt_context_plan(struct tt_context *context, const struct tt_call *call,
                             struct tt_cached_schedule **cached);

static inline bool tt_context_is_direct(const struct tt_context *context,
                                        const struct tt_call *call)
{
    return context->is_direct[call->problem.collective] && !call->problem.is_wide;
}

/* The job rank of the one that has the place `local` on this rank's node. */
static inline int tt_context_neighbour(const struct tt_context *context, int local)
{
    int node = context->layout.node_of[context->rank];
    return context->job_ranks[tt_layout_rank(&context->layout, node, local)];
}

#endif
