/* Communicators. */
#include <stdlib.h>

#include "core/collectives.h"
#include "engine/blame.h"
#include "node/small.h"

int tutti_rank(const tutti_comm *comm)
{
    return comm ? comm->context.rank : -1;
}

int tutti_size(const tutti_comm *comm)
{
    return comm ? comm->context.layout.size : -1;
}

const char *tutti_last_algorithm(const tutti_comm *comm)
{
    if (!comm)
        return "none";
    tt_engine_lock(&comm->job->engine);
    tt_context_last_algorithm(&comm->context, (char *)comm->algorithm);
    tt_engine_unlock(&comm->job->engine);
    return comm->algorithm;
}

const char *tutti_transport_to(const tutti_comm *comm, int rank)
{
    if (rank < 0 || rank >= tutti_size(comm) || rank == tutti_rank(comm))
        return "none";
    return tt_transport_names[tt_net_transport_to(comm->job->engine.net,
                                                  comm->context.job_ranks[rank])];
}

/* A barrier has no routine, as it may go by the NIC's counters. */
static size_t small_limit(const struct tt_context *context, enum tt_collective collective)
{
    if (context->is_direct[collective])
        return tt_small_limit(collective, context->layout.size);
    return collective == TT_BARRIER ? 0 : tt_small_limit(collective, 2);
}

tutti_status tt_comm_new(struct tt_job *job, const struct tt_member *members, int size, int rank,
                         tutti_comm **comm)
{
    tutti_comm *made = calloc(1, sizeof *made);
    if (!made)
        return TT_NO_MEMORY("a communicator");
    made->job = job;
    made->holds = 1;
    tutti_status status = tt_context_open(&made->context, &job->engine, members, size, rank);
    for (enum tt_collective collective = 0; collective < TT_COLLECTIVES; collective++)
        if (status == TUTTI_OK && !job->trace && !job->settings.reproducible)
            made->small_limits[collective] =
                (uint16_t)tt_min(small_limit(&made->context, collective), made->context.ipc_from);
    if (status == TUTTI_OK)
        *comm = made;
    else
        tt_comm_close(made);
    return status;
}

tutti_status tt_comm_agree(tutti_comm *comm, tutti_status mine, const char *wanted)
{
    struct tt_failure own = {TUTTI_OK, ""};
    if (mine != TUTTI_OK)
        tt_failure_keep(&own, mine);
    int32_t failed = mine == TUTTI_OK ? INT32_MAX : tutti_rank(comm);
    TT_TRY(tt_collective_run_uncounted(
        &(struct tt_arguments){TT_ALLREDUCE, &failed, &failed, 1, TUTTI_I32, .op = TUTTI_MIN},
        comm));
    if (mine != TUTTI_OK)
        return tt_failure_raise(&own);
    char them[TT_RANK_TEXT];
    if (failed == INT32_MAX)
        return TUTTI_OK;
    tt_rank_text(&comm->context, comm->context.job_ranks[failed], them);
    if (wanted)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "%s has no room for %s", them, wanted);
    return TT_FAIL(TUTTI_ERR_PEER, "%s has failed, and says why", them);
}

void tt_comm_release(tutti_comm *comm)
{
    if (atomic_fetch_sub(&comm->holds, 1) == 1)
        tt_comm_close(comm);
}

void tt_comm_close(tutti_comm *comm)
{
    struct tt_job *job = comm->job;
    tt_engine_lock(&job->engine);
    for (int i = 0; i < TT_COLLECTIVES; i++) {
        job->served[i].calls += comm->served[i].calls;
        job->served[i].bytes += comm->served[i].bytes;
    }
    tt_engine_unlock(&job->engine);
    tt_context_close(&comm->context);
    free(comm->table.values);
    free(comm);
}

static tutti_status check_members(const struct tt_job *job, const struct tt_member *members,
                                  int size, int rank)
{
    bool is_sound = members[rank].job_rank == job->boot->rank;
    for (int i = 0; i < size; i++)
        is_sound &= members[i].job_rank >= 0 && members[i].job_rank < job->boot->size;
    if (!is_sound)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "the group's allgather does not join ranks of this job "
                                           "in the order of their ranks in the group");
    return TUTTI_OK;
}

static tutti_status join(struct tt_job *job, struct tt_boot *boot, int round, tutti_comm **comm)
{
    struct tt_member *members = calloc((size_t)boot->size, sizeof *members);
    tutti_status status = members ? TUTTI_OK : TT_NO_MEMORY("a communicator's members");
    for (int rank = 0; rank < boot->size && status == TUTTI_OK; rank++)
        status = tt_boot_fetch(boot, round, rank, &members[rank], sizeof *members);
    if (status == TUTTI_OK)
        status = check_members(job, members, boot->size, boot->rank);
    if (status == TUTTI_OK)
        status = tt_comm_new(job, members, boot->size, boot->rank, comm);
    free(members);
    return status;
}

tutti_status tt_comm_open(struct tt_job *job, struct tt_boot *boot, tutti_comm **comm)
{
    struct tt_member mine = tt_member_new(&job->engine, boot->size);
    int round = 0;
    tutti_comm *made = NULL;
    tutti_status status = tt_boot_publish(boot, &mine, sizeof mine, &round);
    tutti_status joined = status == TUTTI_OK ? join(job, boot, round, &made) : status;
    tt_member_settle(&job->engine, &mine, made ? &made->context : NULL);
    TT_TRY(status);
    status = tt_boot_agree(boot, joined);
    tt_boot_forget(boot, round);
    if (status == TUTTI_OK)
        *comm = made;
    else if (made)
        tt_comm_close(made);
    return status;
}

tutti_status tutti_comm_create(tutti_comm *world, const tutti_group *group, tutti_comm **comm)
{
    if (!world || !group || !comm)
        return TT_NULL_ARGUMENT("tutti_comm_create", !world ? "world" : !group ? "group" : "comm");
    *comm = NULL;
    struct tt_boot *boot = NULL;
    TT_TRY(tt_boot_open_group(group, &boot));
    tutti_status status = tt_comm_open(world->job, boot, comm);
    tt_boot_close(boot);
    return status;
}

tutti_status tutti_comm_abort(tutti_comm *comm, const char *reason)
{
    if (!comm)
        return TT_NULL_ARGUMENT("tutti_comm_abort", "comm");
    tt_engine_abort(&comm->context, reason ? reason : "no reason was given");
    return TUTTI_OK;
}

tutti_status tutti_comm_free(tutti_comm *comm)
{
    if (!comm)
        return TT_NULL_ARGUMENT("tutti_comm_free", "comm");
    if (comm == comm->job->world)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "tutti_comm_free: only tutti_finalize frees the world");
    tt_comm_release(comm);
    return TUTTI_OK;
}
