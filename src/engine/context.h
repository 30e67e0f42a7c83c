/* A communicator, as the engine sees it. Its collectives run one at a time, in the order called. */
#ifndef TT_ENGINE_CONTEXT_H
#define TT_ENGINE_CONTEXT_H

#include "base/list.h"
#include "engine/arrivals.h"
#include "engine/cache.h"
#include "engine/history.h"
#include "engine/padding.h"
#include "engine/routine.h"
#include "node/node.h"

struct tt_engine;

/* How long the call at hand has stood still. */
struct tt_stall {
    uint64_t progress; /* a number that changes whenever it moves */
    int64_t since;
    int64_t next_question;
    unsigned questions; /* rounds of them */
    bool is_reported;   /* by this rank alone, as it waits for no other */
};

/* The latest run of calls whose arguments this rank refused. */
struct tt_refusals {
    uint32_t first;
    uint32_t last;
    char *reason; /* of the first; NULL if there has been none */
};

/* A peer's signature has shown that the two disagreed on an earlier call. Before this one fails,
 * the peer is asked which. */
struct tt_inquiry {
    int64_t deadline; /* 0 if there is none */
    int peer;
};

struct tt_context {
    /* What a call on one node touches. */
    bool is_direct[TT_COLLECTIVES];
    atomic_bool is_busy; /* its queue is not empty, or it has failed */
    _Atomic uint32_t finished;
    struct tt_channel channel;
    const char *last_pattern; /* NULL if the latest call ran `last_plan` */
    struct tt_engine *engine;
    struct tt_history history;
    size_t ipc_from; /* a call of fewer bytes never tries CUDA IPC */
    atomic_bool has_marks;
    /* NULL until it is equipped. Its calls run one at a time, so they can share it. */
    struct tt_reduction_scratch *scratch;

    /* Fixed once it is open. */
    uint64_t id;
    const char *name; /* NULL if it goes by its number */
    int rank;
    int *job_ranks;
    struct tt_layout layout;
    bool is_twin; /* those two are another context's */
    struct tt_planner planner;

    struct tt_routines routines; /* the calling thread's own */

    /* Under the engine's lock. */
    struct tt_link link;        /* in the engine's list of all */
    struct tt_link active_link; /* in its list of those with a queue */
    struct tt_link queue;
    struct tt_cache cache;
    struct tt_padding padding;
    struct tt_arrivals arrivals;
    struct tt_link marks; /* in CUDA streams, for the next call to wait for */
    bool has_failed_to_map;
    struct tt_plan last_plan;
    uint64_t moves;
    struct tt_stall stall;
    struct tt_refusals refusals;
    struct tt_inquiry inquiry;
    struct tt_failure failure; /* once set, every call fails with it */
    uint32_t failed_call;
    int dead_rank; /* of the job, if a death was the cause; else -1 */
    bool has_lingered;
    bool is_shrunk;
};

/* What each member tells the others when a communicator is made. */
struct tt_member {
    int32_t job_rank;
    uint32_t serial;   /* with the first member's job rank, it names the communicator */
    uint64_t channel;  /* room in the node's arena, used if this is the node's first member */
    uint64_t counters; /* its set of arrival counters, or 0 */
};

/* A fresh record, for a communicator of at most `size` members. */
struct tt_member tt_member_new(struct tt_engine *engine, int size);

/* Gives back what the record holds and `context`, which may be NULL, has not taken over. */
void tt_member_settle(struct tt_engine *engine, const struct tt_member *own,
                      const struct tt_context *context);

/* Set in the id of a context whose ranks chose that themselves, without exchanging records. */
#define TT_NAMED_BY_CALLER (UINT64_C(1) << 62)

/* These are local. A context must be zeroed at first, and needs closing even after a failure.
 *
 * An open context has its ranks, and answers the watchdogs. It takes `job_ranks` over, even as
 * NULL. Before its first call it must also be equipped, with a layout and its shared memory. That
 * takes the `members`' records, or NULL if it is TT_NAMED_BY_CALLER. */
tutti_status tt_context_open(struct tt_context *context, struct tt_engine *engine, uint64_t id,
                             int *job_ranks, int size, int rank);
tutti_status tt_context_equip(struct tt_context *context, const struct tt_member *members);
void tt_context_close(struct tt_context *context);

/* To save memory, a fresh context shares the tables of one with the same ranks, and has no
 * counters. */
void tt_context_make_twin(struct tt_context *context, const struct tt_context *original);

/* This rank's plan and schedule for a call, valid until the next look-up. */
tutti_status tt_context_plan(struct tt_context *context, const struct tt_call *call,
                             const struct tt_cached **cached);

static inline bool tt_context_is_direct(const struct tt_context *context,
                                        const struct tt_call *call)
{
    return context->is_direct[call->problem.collective] && !call->problem.is_wide;
}

/* The rank in the communicator of a rank of the job, or -1. Slow. */
int tt_context_rank_of(const struct tt_context *context, int job_rank);

/* Room for the channel of the communicator that it is shrunk to, the same on all of a node's ranks.
 */
uint64_t tt_context_room_for_heir(struct tt_context *context);

/* The name of the latest call's algorithm. Returns `text`. */
const char *tt_context_last_algorithm(const struct tt_context *context, char text[TT_PLAN_TEXT]);

#endif
