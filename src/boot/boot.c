#include "boot/boot.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

static int gather_alone(const void *mine, void *all, size_t bytes, void *context)
{
    (void)context;
    memcpy(all, mine, bytes);
    return 0;
}

static int read_count(const char *variable)
{
    const char *value = getenv(variable);
    int count = 0;
    return value && tt_parse_int(value, 0, INT32_MAX, &count) ? count : 0;
}

static tutti_status refuse_torchrun(void)
{
    return TT_FAIL(TUTTI_ERR_LAUNCHER,
                   "RANK and WORLD_SIZE describe a job of %d ranks, as torchrun sets them, and "
                   "Tutti cannot join such a job by itself; pass a tutti_group in tutti_options, "
                   "or start the job with mpirun or srun",
                   read_count("WORLD_SIZE"));
}

/* Without this check, a launcher with neither PMIx nor PMI would start many jobs of one rank. */
static tutti_status check_that_alone(void)
{
    static const char *const task_counts[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                              "MPI_LOCALNRANKS",      "MV2_COMM_WORLD_SIZE",
                                              "SLURM_STEP_NUM_TASKS", "HOROVOD_SIZE"};
    if (getenv("RANK") && read_count("WORLD_SIZE") > 1)
        return refuse_torchrun();
    for (size_t i = 0; i < TT_LENGTH(task_counts); i++)
        if (read_count(task_counts[i]) > 1)
            return TT_FAIL(
                TUTTI_ERR_LAUNCHER,
                "the launcher started %d ranks (%s) but offers neither PMIx nor PMI_FD; start "
                "the job with srun --mpi=pmix, srun --mpi=pmi2, mpirun or mpiexec",
                read_count(task_counts[i]), task_counts[i]);
    return TUTTI_OK;
}

/* The launcher's variables are inherited, so several processes may see those of one rank. */
static tutti_status check_that_launched_directly(void)
{
    static _Atomic pid_t rank_process;
    if (getenv("TORCHELASTIC_RUN_ID") && read_count("LOCAL_WORLD_SIZE") > 1)
        return refuse_torchrun();
    if (!getenv("PMIX_RANK") && !getenv("PMI_FD"))
        return TUTTI_OK;
    if (rank_process != 0 && rank_process != getpid())
        return TT_FAIL(TUTTI_ERR_LAUNCHER,
                       "this process is a forked child of a rank, and cannot take its place");
    rank_process = getpid();
    return TUTTI_OK;
}

tutti_status tt_boot_open(const tutti_group *group, struct tt_boot **boot)
{
    static const tutti_group alone = {sizeof alone, .size = 1, .allgather = gather_alone};
    if (group)
        return tt_boot_open_group(group, boot);
    TT_TRY(check_that_launched_directly());
    if (getenv("PMIX_RANK"))
        return tt_boot_open_pmix(boot);
    if (getenv("PMI_FD"))
        return tt_boot_open_pmi(boot);
    TT_TRY(check_that_alone());
    return tt_boot_open_group(&alone, boot);
}

void tt_boot_close(struct tt_boot *boot)
{
    if (!boot)
        return;
    for (int round = 0; round < boot->rounds; round++)
        tt_boot_forget(boot, round);
    boot->ops->close(boot);
}
