/* What starting and ending have in common in MPI's two models. */
#include <unistd.h>

#include "mpi/requests/requests.h"

enum {
    NAP_MICROSECONDS = 1000
};

/* The jobs of Sessions end when the process does, and then there is no host to keep moving. */
static void idle(void *unused)
{
    (void)unused;
    if (!tt_self() && !tt_interposer.all)
        usleep(NAP_MICROSECONDS);
    tt_progress_host();
    tt_ulfm_poll();
}

void tt_model_open(enum tt_mpi_model model, MPI_Comm self)
{
    if (!tt_self()) {
        tt_types_open();
        tt_derived_open();
    }
    int level = MPI_THREAD_MULTIPLE;
    if (model == TT_WORLD_MODEL)
        tt_host.Query_thread(&level);
    tt_interposer.has_threads |= level == MPI_THREAD_MULTIPLE;
    tt_interposer.selves[model] = self;
}

void tt_model_close(enum tt_mpi_model model)
{
    tt_requests_close(model);
    tt_shadows_drop_all(model);
    MPI_Comm self = tt_interposer.selves[model];
    tt_interposer.selves[model] = 0;
    if (!tt_self())
        tt_derived_close();
    tt_host.Comm_free(&self);
}

bool tt_job_start(struct tt_mpi_job *job, MPI_Comm all)
{
    tutti_group group = tt_group_of(&all);
    tutti_options options = {sizeof options, .group = &group, .idle = idle,
                             .flags = TUTTI_OUTWAITS_SILENCE | TUTTI_WITH_BACKUP_THREAD |
                                      TUTTI_REPORTS_FORMS};
    tutti_comm *world = NULL;
    if (tt_tutti.init(&options, &world) != TUTTI_OK)
        return false;
    unsigned served = 0;
    for (unsigned i = 0; i < TT_COLLECTIVES; i++)
        served |= tt_tutti.is_left_to_host(world, tt_collective_names[i]) ? 0 : 1U << i;
    tt_interposer.served = served;
    job->world = world;
    job->next = tt_interposer.jobs;
    while (!atomic_compare_exchange_weak(&tt_interposer.jobs, &job->next, job))
        continue;
    return true;
}

void tt_job_end(struct tt_mpi_job *job)
{
    tutti_status status = job->world ? tt_tutti.finalize(job->world) : TUTTI_OK;
    job->world = NULL;
    if (status != TUTTI_OK && !(status == TUTTI_ERR_LOST && tt_ulfm_knows_of_death()))
        tt_say("%s", tt_tutti.last_error());
}
