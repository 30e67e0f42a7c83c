/* The executor, which runs every collective: blocking, non-blocking and persistent.
 *
 * An execution is a call and its position. Advancing it goes as far as it can without waiting, and
 * has one of three outcomes. The call is over. Or it has failed, and `cause` says how. Or it waits,
 * and awaited.h says for whom. The executor calls nothing above itself, so what comes of a failure
 * or a long wait is for its caller to decide.
 *
 * A call is mostly one stage, but may run small collectives of its own first. A stage whose ranks
 * all share a node is one operation on shared memory. Any other runs a compiled schedule, in a
 * pipeline.
 *
 * Unless they say otherwise, these functions are called with the engine's lock, and may let go of
 * it while they compute. */
#ifndef TT_EXEC_EXECUTION_H
#define TT_EXEC_EXECUTION_H

#include "exec/context.h"
#include "shm/node.h"

/* With TUTTI_ERR_LOST and TUTTI_ERR_MISMATCH, this is all that the executor says. With any other
 * failure, it sets the thread's error message instead. */
struct tt_cause {
    int peer; /* a rank of the job */
    struct tt_signature theirs;
    size_t sent; /* these two differ if the signatures do not */
    size_t expected;
};

struct tt_execution {
    struct tt_context *context;
    struct tt_call call;
    const struct tt_call *stage;  /* NULL until it begins; mostly `call` */
    struct tt_pipeline *pipeline; /* NULL unless the stage runs a schedule */
    bool in_node;                 /* `node` is under way */
    struct tt_node_op node;
    struct tt_cause cause;

    /* These are for calls on GPU memory. */
    struct tt_gpu *gpu;          /* if it is set, all buffers are that GPU's memory */
    size_t input_ready;          /* bytes of each input block that are there so far */
    const char *awaited_locally; /* what it waits for on its own GPU, in words; or NULL */
};

/* Makes it ready to begin its `call`, and needs no lock. */
static inline void tt_execution_reset(struct tt_execution *execution, struct tt_context *context)
{
    execution->context = context;
    execution->stage = NULL;
    execution->pipeline = NULL;
    execution->in_node = false;
    execution->gpu = NULL;
    execution->input_ready = SIZE_MAX;
    execution->awaited_locally = NULL;
}

/* These advance the whole call, and only the stage that the caller has set. */
tutti_status tt_execution_advance(struct tt_execution *execution, bool *is_over);
tutti_status tt_execution_advance_stage(struct tt_execution *execution, bool *is_over);

/* Stops whatever is under way, so that the call's buffers are the program's again. */
void tt_execution_cancel(struct tt_execution *execution);

/* Whether the call is a single stage, and that runs a schedule. */
bool tt_runs_one_schedule(struct tt_execution *execution);

/* A direct call needs no transport. So while its context is not busy, the caller may run it without
 * the lock, for as long as no peer is late. If this returns false, the same execution goes on
 * through tt_execution_advance. */
bool tt_execution_run_directly(struct tt_execution *execution);

/* Starts an execution that only waits for the node's ranks from `first` up to `end` to publish the
 * present step of the context's latest call. It needs no lock. */
void tt_execution_start_waiting(struct tt_execution *execution, int first, int end);

#endif
