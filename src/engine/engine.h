/* Runs calls: queues them, drives their schedules and the transports, waits, and keeps watch. */
#ifndef TT_ENGINE_ENGINE_H
#define TT_ENGINE_ENGINE_H

#include <pthread.h>

#include "engine/call.h"
#include "engine/context.h"
#include "engine/message.h"
#include "net/net.h"
#include "net/tcp/lifeline.h"

enum {
    TT_REMEMBERED_FREES = 64
};

struct tt_engine {
    /* Fixed once the job has started. */
    int rank;
    bool is_crowded;
    bool is_node_crowded;        /* some rank on it is */
    enum tt_processor processor; /* the same on all of the node's ranks */
    size_t cache_bytes;          /* the least that a rank on the node has */
    bool uses_shm;
    bool may_have_gpus; /* some rank has loaded the CUDA driver, or has a GPU to load it for */
    const struct tt_directory *directory;
    const struct tt_settings *settings;
    struct tt_model model;
    struct tt_arena *arena; /* NULL if no other rank shares memory with this one */
    void (*idle)(void *context);
    void *idle_context;

    _Atomic uint32_t serials;
    struct tt_heap heap;

    pthread_mutex_t lock; /* guards the rest, and the net */
    struct tt_net *net;
    struct tt_link contexts;
    uint64_t freed[TT_REMEMBERED_FREES]; /* the ids of the latest that were TT_NAMED_BY_CALLER */
    unsigned freed_count;
    struct tt_link active;
    struct tt_link spare_runs;
    struct tt_link spare_device_calls;
    struct tt_link gpus;
    struct tt_link windows;
    /* Nanoseconds for which this process has been seen to run. It leaps over no stop, so that a job
     * which is suspended as a whole blames nobody when it wakes. */
    int64_t clock;
    int64_t clock_read_at;
    int64_t waiter_seen_at; /* when a thread that waits last kept watch */
    int64_t next_watch;
    int64_t next_chores;
    int64_t warned_at; /* 0 if never */
    unsigned notices_read;
    struct tt_listener lifeline;
    struct tt_link suspects;
    struct tt_link agreements;
    struct tt_census *census; /* the latest, or NULL */
    bool is_leaving;
    bool *has_left;    /* by job rank: it has said that it is in tutti_finalize */
    int open_messages; /* started and not yet ended */
    int open_windows;
    int shrinkings; /* under way */
    int waiters;    /* threads of the program that drive progress just now */

    bool has_helper;
    bool helper_moves_requests;
    pthread_t helper;
    pthread_cond_t helper_is_needed;
};

/* A collective call in its context's queue, or a message. */
struct tt_request {
    struct tt_link link;
    struct tt_context *context;
    bool is_message;
    bool is_done;
    bool in_node;
    bool is_tied; /* only `caller` may advance it */
    pthread_t caller;
    tutti_status status;
    int lost_peer; /* once it has met TUTTI_ERR_LOST */
    struct tt_call call;
    const struct tt_call *stage;   /* what runs just now: `call`, unless that takes several */
    struct tt_node_op node;        /* its step within the node, while `in_node` */
    struct tt_run *run;            /* NULL for a direct call, and until its turn */
    struct tt_device_call *device; /* NULL unless GPU memory may be involved */
    struct tt_message message;
};

void tt_engine_init(struct tt_engine *engine);
void tt_engine_destroy(struct tt_engine *engine);

static inline void tt_engine_lock(struct tt_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
}

static inline void tt_engine_unlock(struct tt_engine *engine)
{
    pthread_mutex_unlock(&engine->lock);
}

/* Only the request's `context`, `is_message`, and its `message`, or its `call` and whether that is
 * tied to a thread, need be set. */
void tt_engine_start(struct tt_request *request);
/* These end a request that has finished, and return its status. */
tutti_status tt_engine_wait(struct tt_request *request);
tutti_status tt_engine_test(struct tt_request *request, bool *has_ended);
/* Starts a collective and waits for it, by a shorter way where there is one. */
tutti_status tt_engine_run(struct tt_request *request);
/* Waits for the latest call, which began one of the short ways and did not finish there. */
tutti_status tt_engine_take_over(struct tt_request *request);
/* Ends a request whether it has finished or not. */
void tt_engine_abandon(struct tt_request *request);

/* The thread that answers for this rank while the program computes. Stopping one that was never
 * started does nothing. */
tutti_status tt_helper_start(struct tt_engine *engine, bool moves_requests);
void tt_helper_stop(struct tt_engine *engine);

/* Counts a call that this rank refused, for the reason in this thread's error message, so that
 * ranks that did make it get an error and not a wait. Returns `status`. */
tutti_status tt_engine_refuse(struct tt_context *context, tutti_status status);

/* Fails the context from any thread, whose own error message stays as it is. */
void tt_engine_abort(struct tt_context *context, const char *reason);

/* From now on, ranks that wait for this one in a call it never made are told that it has left. */
void tt_engine_leave(struct tt_engine *engine);
/* Waits, for a bounded time, until what this rank has sent no longer needs it. */
void tt_engine_drain(struct tt_engine *engine);

/* The rest is for the engine's own parts, which hold the lock. */

/* One round of everything. True if anything moved. */
bool tt_engine_progress(struct tt_engine *engine);
/* The same without the collectives, whose reductions would run the program's ops. */
bool tt_engine_answer(struct tt_engine *engine);
/* Wakes the helper, if it has requests to move. */
void tt_helper_wake(struct tt_engine *engine);
void tt_engine_enqueue(struct tt_request *request);
/* Fails the context's calls, present and future, with this thread's error message, and tells the
 * other ranks. */
void tt_context_fail(struct tt_context *context, tutti_status status);
/* The same because of the loss of `peer`, a rank of the job. */
void tt_context_lose(struct tt_context *context, int peer, tutti_status status);
struct tt_context *tt_context_find(struct tt_engine *engine, uint64_t id);

static inline struct tt_request *tt_context_current(const struct tt_context *context)
{
    if (tt_list_is_empty(&context->queue))
        return NULL;
    return TT_CONTAINER(context->queue.next, struct tt_request, link);
}

static inline bool tt_may_advance(const struct tt_request *request)
{
    return !request->is_tied || pthread_equal(request->caller, pthread_self());
}

static inline bool tt_engine_lets_nic_reach(const struct tt_engine *engine,
                                            const struct tt_gpu *gpu, size_t bytes)
{
    const struct tt_gpu_settings *settings = &engine->settings->gpu;
    return settings->uses_rdma && bytes >= settings->direct_from && gpu->suits_nic &&
           engine->model.network == TT_TRANSPORT_VERBS;
}

/* These go as far as they can without waiting: with the request's stage, and with its call. */
tutti_status tt_advance_stage(struct tt_request *request, bool *is_over);
tutti_status tt_advance_call(struct tt_request *request, bool *is_over);
/* Whether the call is a single stage, and not a direct one. */
bool tt_runs_one_schedule(struct tt_request *request);

/* Starts a call whose ranks all share a node. Needs no lock. */
void tt_direct_start(struct tt_request *request);

#endif
