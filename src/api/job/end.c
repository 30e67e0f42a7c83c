/* Ends a job: tutti_finalize and tutti_drop. */
#include <stdlib.h>

#include "api/report/trace.h"
#include "api/requests/request.h"
#include "exec/pipeline.h"
#include "progress/helper.h"
#include "progress/jobs.h"
#include "progress/wait.h"
#include "rma/window.h"

static void close_comms(struct tt_job *job)
{
    tt_windows_close(&job->windows);
    TT_FOR_EACH (at, &job->watchdog.watches)
        tt_comm_close(TT_CONTAINER(at, tutti_comm, watch.link));
}

void tt_job_destroy(struct tt_job *job)
{
    tt_helper_stop(&job->progress);
    close_comms(job);
    tt_pipelines_free_spares(&job->engine);
    free(job->engine.spare_scratch);
    tt_net_destroy(job->engine.net);
    tt_gpus_destroy(&job->gpus);
    tt_windows_free(&job->windows);
    tt_watchdog_destroy(&job->watchdog);
    tt_heap_destroy(&job->engine.heap);
    pthread_mutex_destroy(&job->engine.lock);
    tt_shm_pool_detach(&job->pool);
    tt_boot_close(job->boot);
    tt_arena_close(&job->arena);
    tt_address_book_close(&job->addresses);
    tt_directory_close(&job->directory);
    pthread_mutex_destroy(&job->statistics.lock);
    free(job->statistics.passed_on);
    tt_profile_close(job->statistics.profile);
    free(job->trace);
    free(job);
}

/* From now on, ranks that wait for this one in a call it never made are told that it has left. */
static void begin_leaving(struct tt_job *job)
{
    struct tt_transport *remote = tt_net_remote(job->engine.net);
    tt_engine_lock(&job->engine);
    /* A warning that is still waiting for its turn would otherwise never be given. */
    tt_watchdog_do_housekeeping(&job->watchdog);
    job->watchdog.own.is_leaving = true;
    if (remote && remote->ops->leave)
        remote->ops->leave(remote);
    tt_engine_unlock(&job->engine);
}

static tutti_status check_world(const tutti_comm *world, const char *function)
{
    if (!world)
        return TT_NULL_ARGUMENT(function, "world");
    TT_TRY(tt_check_process(world, function));
    if (world != world->job->world)
        return TT_REFUSE("%s: this communicator is not the world", function);
    if (tt_is_helper(&world->job->progress))
        return TT_REFUSE("%s: a request's callback cannot end its job", function);
    return TUTTI_OK;
}

/* Afterwards the calling thread has the job to itself, and every callback has been called. */
static void take_over(struct tt_job *job)
{
    tt_jobs_remove(&job->progress);
    tt_helper_stop(&job->progress);
    tt_requests_end_detached(&job->progress);
}

/* Tells the other ranks, and then cuts the links, so that no later step waits for any of them. */
static void cut_off(struct tt_job *job, const char *reason)
{
    tt_engine_lock(&job->engine);
    TT_FOR_EACH (at, &job->watchdog.watches) {
        tutti_comm *comm = TT_CONTAINER(at, tutti_comm, watch.link);
        /* The others can still meet in tutti_finalize, which finds that this rank is gone. */
        if (comm != job->last_meeting)
            tt_comm_fail_by_choice(&comm->watch, reason);
        comm->queue.has_lingered = true;
    }
    if (job->boot->size > 1)
        tt_linger(&job->progress);
    tt_set_error("%s", reason);
    tt_net_give_up_all(job->engine.net);
    tt_engine_unlock(&job->engine);
}

tutti_status tutti_drop(tutti_comm *world)
{
    TT_TRY(check_world(world, "tutti_drop"));
    struct tt_job *job = world->job;
    struct tt_failure earlier;
    tt_failure_keep(&earlier, TUTTI_OK);
    cut_off(job, "it dropped the job");
    take_over(job);
    tt_trace_write(job);
    tt_requests_close(job);
    tt_job_destroy(job);
    return tt_failure_raise(&earlier);
}

tutti_status tutti_finalize(tutti_comm *world)
{
    TT_TRY(check_world(world, "tutti_finalize"));
    struct tt_job *job = world->job;
    begin_leaving(job);
    struct tt_failure outcome;
    tt_failure_keep(&outcome, tt_job_meet_for_last_time(job));
    /* Only an interruption aborts that meeting, and then the program wants no more waiting. */
    if (outcome.status == TUTTI_ERR_ABORTED)
        cut_off(job, "the job's end was interrupted");
    take_over(job);
    tt_profile_merge(job);
    tutti_status traced = tt_trace_write(job);
    if (outcome.status == TUTTI_OK)
        tt_failure_keep(&outcome, traced);
    if (tt_requests_close(job) != TUTTI_OK && outcome.status == TUTTI_OK)
        tt_failure_keep(&outcome, TUTTI_ERR_ARGUMENT);
    if (outcome.status != TUTTI_ERR_ABORTED)
        tt_wait_until_drained(&job->progress);
    close_comms(job);
    if (job->settings.report && job->boot->rank == 0)
        tt_statistics_print(job);
    tt_job_destroy(job);
    if (outcome.status == TUTTI_OK)
        return TUTTI_OK;
    return TT_FAIL(outcome.status, "tutti_finalize: %.480s", outcome.text);
}
