/* tutti_comm_shrink lets a job go on without the ranks that are gone. */
#include <stdlib.h>

#include "api/check.h"
#include "progress/wait.h"

/* This needs no communication, so a further death cannot leave only some survivors with it. */
static tutti_status gather_survivors(tutti_comm *comm, const struct tt_verdict *verdict,
                                     struct tt_member *members, tutti_comm **survivors)
{
    struct tt_context *context = &comm->context;
    int size = 0;
    int own = 0;
    for (int rank = 0; rank < comm->context.layout.size; rank++) {
        own = rank == context->rank ? size : own;
        if (!verdict->is_gone[rank])
            members[size++] = (struct tt_member){context->job_ranks[rank], verdict->serial, 0};
    }
    return tt_comm_new(comm->job, members, size, own, survivors);
}

static void count_shrinks(struct tt_job *job, int change)
{
    tt_engine_lock(&job->engine);
    job->watchdog.own.shrinks += change;
    tt_engine_unlock(&job->engine);
}

static tutti_status shrink(tutti_comm *comm, struct tt_verdict *verdict, struct tt_member *members,
                           tutti_comm **survivors)
{
    struct tt_job *job = comm->job;
    if (!verdict->is_gone || !members)
        return TT_NO_MEMORY("a communicator's members");
    comm->is_shrunk = true;
    count_shrinks(job, 1);
    tutti_status status = tt_agree_on_survivors(&comm->queue, verdict);
    if (status == TUTTI_OK)
        status = gather_survivors(comm, verdict, members, survivors);
    count_shrinks(job, -1);
    if (status == TUTTI_OK)
        job->has_shrunk = true;
    return status;
}

tutti_status tutti_comm_shrink(tutti_comm *comm, unsigned char *is_gone, tutti_comm **survivors)
{
    if (!comm || !survivors)
        return TT_NULL_ARGUMENT("tutti_comm_shrink", comm ? "survivors" : "comm");
    *survivors = NULL;
    TT_TRY(tt_comm_enter(comm, "tutti_comm_shrink"));
    if (comm->is_shrunk)
        return TT_REFUSE(
            "tutti_comm_shrink: this communicator has been shrunk; shrink what that gave");
    tt_comm_abort(&comm->watch, "it called tutti_comm_shrink");
    size_t size = (size_t)comm->context.layout.size;
    struct tt_verdict verdict = {.is_gone = calloc(size, sizeof(bool))};
    struct tt_member *members = calloc(size, sizeof *members);
    tutti_status status = shrink(comm, &verdict, members, survivors);
    for (size_t rank = 0; status == TUTTI_OK && is_gone && rank < size; rank++)
        is_gone[rank] = verdict.is_gone[rank];
    free(verdict.is_gone);
    free(members);
    return status == TUTTI_OK ? status
                              : TT_FAIL(status, "tutti_comm_shrink: %s", tutti_last_error());
}
