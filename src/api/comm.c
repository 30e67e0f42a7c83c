/* Makes and frees communicators, and answers questions about them. */
#include <stdlib.h>

#include "api/requests/request.h"
#include "api/warm.h"
#include "gpu/cuda/events.h"
#include "shm/small.h"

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
    if (!comm || tt_is_inherited(comm))
        return "none";
    tt_engine_lock(&comm->job->engine);
    tt_last_algorithm_text(&comm->context, (char *)comm->algorithm);
    tt_engine_unlock(&comm->job->engine);
    return comm->algorithm;
}

const char *tutti_transport_to(const tutti_comm *comm, int rank)
{
    if (!comm || rank < 0 || rank >= comm->context.layout.size || rank == comm->context.rank)
        return "none";
    return tt_transport_names[tt_net_transport_to(comm->job->engine.net,
                                                  comm->context.job_ranks[rank])];
}

static tutti_status equip(tutti_comm *comm, const struct tt_member *members)
{
    const struct tt_job *job = comm->job;
    const struct tt_context *context = &comm->context;
    TT_TRY(tt_context_equip(&comm->context, members));
    tt_gpu_comm_equip(&comm->gpu, context);
    /* The inlined small call keeps no trace, and adds in the order that is quickest. */
    if (job->trace || job->settings.reproducible)
        return TUTTI_OK;
    for (enum tt_collective collective = 0; collective < TT_BASIC_COLLECTIVES; collective++)
        if (context->is_direct[collective])
            comm->small_limits[collective] = (uint16_t)tt_min(
                tt_small_limit(collective, context->layout.size), comm->gpu.ipc_from);
    return TUTTI_OK;
}

tutti_status tt_comm_equip_late(tutti_comm *comm)
{
    struct tt_context *context = &comm->context;
    bool has_failed_before = context->layout.node_of != NULL;
    tutti_status status = has_failed_before ? TUTTI_ERR_RESOURCE : equip(comm, NULL);
    if (status == TUTTI_OK)
        return TUTTI_OK;
    char me[TT_RANK_TEXT];
    char name[TT_COMM_TEXT];
    tt_engine_lock(context->engine);
    tt_comm_fail(&comm->watch,
                 TT_FAIL(status, "%s has no room for %s: %s", tt_own_rank_text(context, me),
                         tt_comm_text(context, name), tutti_last_error()));
    status = tt_failure_raise(&context->failure);
    tt_engine_unlock(context->engine);
    return status;
}

/* This frees `job_ranks` on failure. Without `members`, the first call sets up the layout. */
static tutti_status make(struct tt_job *job, uint64_t id, int *job_ranks, int size, int rank,
                         const struct tt_member *members, tutti_comm **comm)
{
    tutti_comm *made = calloc(1, sizeof *made);
    if (!made || !job_ranks) {
        free(made);
        free(job_ranks);
        return TT_NO_MEMORY("a communicator");
    }
    made->job = job;
    made->generation = tt_fork_generation;
    made->is_timed = job->statistics.profile != NULL;
    made->holds = 1;
    made->queue =
        (struct tt_call_queue){&job->progress, &made->context, &made->watch, .gpu = &made->gpu};
    tt_list_init(&made->queue.calls);
    tt_list_init(&made->queue.active_link);
    tt_context_open(&made->context, &job->engine, id, job_ranks, size, rank);
    tt_gpu_comm_init(&made->gpu, &job->gpus);
    tt_watch_open(&made->watch, &job->watchdog, &made->context);
    tutti_status status = members ? equip(made, members) : TUTTI_OK;
    if (status == TUTTI_OK)
        *comm = made;
    else
        tt_comm_close(made);
    return status;
}

tutti_status tt_comm_new(struct tt_job *job, const struct tt_member *members, int size, int rank,
                         tutti_comm **comm)
{
    int *job_ranks = malloc((size_t)size * sizeof *job_ranks);
    for (int i = 0; job_ranks && i < size; i++)
        job_ranks[i] = members[i].job_rank;
    uint64_t id = (uint64_t)members[0].job_rank << 32 | members[0].serial;
    return make(job, id, job_ranks, size, rank, members, comm);
}

void tt_comm_release(tutti_comm *comm)
{
    if (atomic_fetch_sub(&comm->holds, 1) == 1)
        tt_comm_close(comm);
}

static void hand_in_tallies(const tutti_comm *comm)
{
    struct tt_job *job = comm->job;
    pthread_mutex_lock(&job->statistics.lock);
    for (int form = 0; form < TT_FORMS; form++) {
        for (int i = 0; i < TT_COLLECTIVES; i++) {
            job->statistics.served[form][i].calls += comm->served[form][i].calls;
            job->statistics.served[form][i].bytes += comm->served[form][i].bytes;
        }
    }
    pthread_mutex_unlock(&job->statistics.lock);
}

void tt_comm_close(tutti_comm *comm)
{
    if (comm->job->settings.report)
        hand_in_tallies(comm);
    tt_keep_spare_request(comm, NULL);
    tt_watch_close(&comm->watch);
    tt_events_clear(&comm->gpu.events);
    tt_context_close(&comm->context);
    tt_table_destroy(&comm->table);
    tt_warm_table_free(comm->warm);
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

static tutti_status join(struct tt_job *job, const struct tt_boot *boot, struct tt_field field,
                         tutti_comm **comm)
{
    /* A member is the whole record, so the table is an array of them. */
    const struct tt_member *members = tt_boot_read(boot, field, 0);
    TT_TRY(check_members(job, members, boot->size, boot->rank));
    return tt_comm_new(job, members, boot->size, boot->rank, comm);
}

static tutti_status open_through(struct tt_job *job, struct tt_boot *boot, tutti_comm **comm)
{
    struct tt_member mine = tt_member_new(&job->engine);
    struct tt_field field = tt_boot_post(boot, &mine, sizeof mine);
    tutti_comm *made = NULL;
    tutti_status status = tt_boot_exchange(boot);
    tutti_status joined = status == TUTTI_OK ? join(job, boot, field, &made) : status;
    tt_member_settle(&job->engine, &mine, made ? &made->context : NULL);
    TT_TRY(status);
    status = tt_boot_agree(boot, joined);
    if (status == TUTTI_OK)
        *comm = made;
    else if (made)
        tt_comm_close(made);
    return status;
}

static tutti_status open_world(struct tt_job *job, const struct tt_field *counters, uint32_t serial,
                               struct tt_member *members)
{
    const struct tt_boot *boot = job->boot;
    for (int rank = 0; rank < boot->size; rank++) {
        uint8_t set = counters ? *(const uint8_t *)tt_boot_read(boot, *counters, rank) : 0;
        members[rank] = (struct tt_member){rank, serial, set};
    }
    TT_TRY(tt_comm_new(job, members, boot->size, boot->rank, &job->world));
    tt_member_settle(&job->engine, &members[boot->rank], &job->world->context);
    members[0] = (struct tt_member){0, serial + 1, 0};
    TT_TRY(tt_comm_new(job, members, boot->size, boot->rank, &job->last_meeting));
    tt_context_make_shadow(&job->last_meeting->context, &job->world->context);
    job->world->context.name = "world";
    job->last_meeting->context.name = "the way out";
    return TUTTI_OK;
}

tutti_status tt_world_open(struct tt_job *job, const struct tt_field *counters)
{
    uint32_t serial = atomic_fetch_add(&job->engine.serials, 2);
    struct tt_member *members = calloc((size_t)job->boot->size, sizeof *members);
    tutti_status status = members ? open_world(job, counters, serial, members)
                                  : TT_NO_MEMORY("a communicator's members");
    free(members);
    return status;
}

void tt_world_close(struct tt_job *job)
{
    if (job->last_meeting)
        tt_comm_close(job->last_meeting);
    if (job->world)
        tt_comm_close(job->world);
    job->last_meeting = NULL;
    job->world = NULL;
}

tutti_status tutti_comm_create(tutti_comm *world, const tutti_group *group, tutti_comm **comm)
{
    if (!world || !group || !comm)
        return TT_NULL_ARGUMENT("tutti_comm_create", !world ? "world" : !group ? "group" : "comm");
    *comm = NULL;
    TT_TRY(tt_check_process(world, "tutti_comm_create"));
    struct tt_boot *boot = NULL;
    TT_TRY(tt_boot_open_group(group, &boot));
    tutti_status status = open_through(world->job, boot, comm);
    tt_boot_close(boot);
    return status;
}

static tutti_status find_own_rank(const tutti_comm *parent, const int *ranks, int size, int *own)
{
    int appearances = 0;
    for (int i = 0; i < size; i++) {
        TT_TRY(tt_check_rank(ranks[i], "member", parent));
        if (ranks[i] != tutti_rank(parent))
            continue;
        *own = i;
        appearances++;
    }
    if (appearances != 1)
        return TT_REFUSE("the list has this rank %d times, and not once", appearances);
    return TUTTI_OK;
}

tutti_status tutti_comm_create_named(tutti_comm *parent, uint64_t name, const int *ranks, int size,
                                     tutti_comm **comm)
{
    static const char function[] = "tutti_comm_create_named";
    if (!parent || !comm)
        return TT_NULL_ARGUMENT(function, parent ? "comm" : "parent");
    *comm = NULL;
    TT_TRY(tt_check_process(parent, function));
    if (name >= TT_NAMED_BY_CALLER)
        return TT_REFUSE("%s: the name has more than 62 bits", function);
    int own = tutti_rank(parent);
    if (!ranks)
        size = tutti_size(parent);
    else if (find_own_rank(parent, ranks, size, &own) != TUTTI_OK)
        return TT_REFUSE("%s: %s", function, tutti_last_error());
    int *job_ranks = malloc((size_t)size * sizeof *job_ranks);
    for (int i = 0; job_ranks && i < size; i++)
        job_ranks[i] = parent->context.job_ranks[ranks ? ranks[i] : i];
    return make(parent->job, name | TT_NAMED_BY_CALLER, job_ranks, size, own, NULL, comm);
}

tutti_status tutti_declare_dead(tutti_comm *comm, int rank, const char *reason)
{
    static const char function[] = "tutti_declare_dead";
    if (!comm || !reason)
        return TT_NULL_ARGUMENT(function, comm ? "reason" : "comm");
    TT_TRY(tt_check_process(comm, function));
    if (rank < 0 || rank >= comm->context.layout.size || rank == comm->context.rank)
        return TT_REFUSE("%s: %d is no other rank of the communicator", function, rank);
    struct tt_engine *engine = &comm->job->engine;
    struct tt_failure earlier;
    tt_failure_keep(&earlier, TUTTI_OK);
    tt_set_error("%s", reason);
    tt_engine_lock(engine);
    tt_net_give_up(engine->net, comm->context.job_ranks[rank], true);
    tt_engine_unlock(engine);
    return tt_failure_raise(&earlier);
}

tutti_status tutti_comm_set_timeout(tutti_comm *comm, double seconds)
{
    static const char function[] = "tutti_comm_set_timeout";
    if (!comm)
        return TT_NULL_ARGUMENT(function, "comm");
    TT_TRY(tt_check_process(comm, function));
    TT_TRY(tt_check_seconds(seconds, function));
    struct tt_job *job = comm->job;
    struct tt_watch *watches[] = {&comm->watch, &job->last_meeting->watch};
    tt_engine_lock(&job->engine);
    for (int i = 0; i < (comm == job->world ? 2 : 1); i++) {
        watches[i]->timeout = seconds;
        watches[i]->has_own_timeout = true;
    }
    tt_engine_unlock(&job->engine);
    return TUTTI_OK;
}

tutti_status tutti_comm_abort(tutti_comm *comm, const char *reason)
{
    if (!comm)
        return TT_NULL_ARGUMENT("tutti_comm_abort", "comm");
    TT_TRY(tt_check_process(comm, "tutti_comm_abort"));
    tt_comm_abort(&comm->watch, reason ? reason : "no reason was given");
    return TUTTI_OK;
}

tutti_status tutti_comm_free(tutti_comm *comm)
{
    if (!comm)
        return TT_NULL_ARGUMENT("tutti_comm_free", "comm");
    TT_TRY(tt_check_process(comm, "tutti_comm_free"));
    if (comm == comm->job->world)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "tutti_comm_free: only tutti_finalize frees the world");
    tt_comm_release(comm);
    return TUTTI_OK;
}
