/* Turns a collective's arguments into a call that the executor can run. */
#ifndef TT_API_COLLECTIVES_H
#define TT_API_COLLECTIVES_H

#include "api/check.h"

/* The arguments that a collective does not have are zero. */
struct tt_arguments {
    enum tt_collective collective;
    const void *in;
    void *out;
    size_t count;
    tutti_type type;
    tutti_op op;
    int root;
    const size_t *counts;
    const size_t *offsets;
    const size_t *in_counts; /* of an alltoallv */
    const size_t *in_offsets;
    const tutti_call *call; /* if it is set, it has the buffers */
};

/* Gives the same call on plain buffers, in which views from `table` may stand in for the program's.
 */
tutti_status tt_lower(const struct tt_arguments *arguments, const tutti_comm *comm,
                      struct tt_table *table, struct tt_arguments *lowered);

static inline bool tt_is_scaled_sum(tutti_op op)
{
    const struct tt_user_op *found = TT_UNLIKELY(op >= TT_OPS) ? tt_find_user_op(op) : NULL;
    return found && !found->function;
}

/* Turns the call into a plain sum, whose input tt_table_scale_input fills. */
tutti_status tt_lower_scaled_sum(struct tt_arguments *arguments, const tutti_comm *comm,
                                 struct tt_table *table);

/* In place, a reduce-scatter works in the rank's own block, which then moves to the front. */
struct tt_epilogue {
    char *result; /* NULL if there is nothing to do */
    size_t bytes;
};

/* Checks the buffers of a call that has a block for each rank, and keeps its counts in `table`. */
tutti_status tt_describe_blocks(const struct tt_arguments *arguments, const tutti_comm *comm,
                                struct tt_table *table, struct tt_call *call,
                                struct tt_epilogue *epilogue);

/* Makes a blocking call by the general path. */
tutti_status tt_collective_run(const struct tt_arguments *arguments, tutti_comm *comm);
/* The same for the library's own needs, which TUTTI_REPORT leaves out. */
tutti_status tt_collective_run_uncounted(const struct tt_arguments *arguments, tutti_comm *comm);
/* All ranks call this together, and it succeeds only if `mine` is TUTTI_OK on all. For the error
 * message, `wanted` names what they were making, if anything. */
tutti_status tt_comm_agree(tutti_comm *comm, tutti_status mine, const char *wanted);

static inline void tt_count_served(tutti_comm *comm, enum tt_form form, const struct tt_call *call)
{
    struct tt_tally *tally = &comm->served[form][call->signature.collective];
    tally->calls++;
    tally->bytes += call->blocks.total * call->blocks.unit;
}

static inline void tt_count_time(const tutti_comm *comm, const struct tt_call *call,
                                 const struct tt_timing *timing)
{
    size_t bytes = call->problem.has_private_counts
                       ? tt_max(call->blocks.each, call->in_blocks.each)
                       : call->problem.bytes;
    tt_profile_add(comm, &call->signature, bytes, timing);
}

/* A call may have been entered as a small one. */
static inline int64_t tt_entry_time(const tutti_comm *comm)
{
    return comm->context.channel.is_published ? comm->entered_at : tt_now();
}

/* Returns the timing of a blocking call that ends now. */
static inline struct tt_timing tt_timing_since(int64_t entered)
{
    int64_t now = tt_now();
    return (struct tt_timing){entered, entered, now, now - entered};
}

static inline tutti_status tt_epilogue_run(const struct tt_epilogue *epilogue,
                                           struct tt_request *request, const tutti_comm *comm)
{
    if (!epilogue->result)
        return TUTTI_OK;
    return tt_gpu_memmove(&comm->job->gpus, &comm->job->engine, epilogue->result,
                          tt_call_of(request)->out, epilogue->bytes);
}

#endif
