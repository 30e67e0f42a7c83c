#include "boot/boot.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "boot/master/master.h"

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

/* Without this check, a launcher with neither PMIx nor PMI would start many jobs of one rank. */
static tutti_status check_that_alone(void)
{
    static const char *const task_counts[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                              "MPI_LOCALNRANKS",      "MV2_COMM_WORLD_SIZE",
                                              "SLURM_STEP_NUM_TASKS", "HOROVOD_SIZE"};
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
    if (rank_process != 0 && rank_process != getpid())
        return TT_FAIL(TUTTI_ERR_LAUNCHER,
                       "this process is a forked child of a rank, and cannot take its place");
    rank_process = getpid();
    return TUTTI_OK;
}

static tutti_status open_alone(struct tt_boot **boot)
{
    static const tutti_group alone = {sizeof alone, .size = 1, .allgather = gather_alone};
    return tt_boot_open_group(&alone, boot);
}

static tutti_status open_from_options(const tutti_options *options, struct tt_boot **boot)
{
    struct tt_master master;
    if (options->group)
        return TT_FAIL(TUTTI_ERR_ARGUMENT,
                       "tutti_init: the options have both a group and a rank, size or address");
    TT_TRY(tt_master_from_options(options, &master));
    return master.size == 1 ? open_alone(boot) : tt_boot_open_master(&master, boot);
}

static tutti_status open_from_variables(struct tt_boot **boot)
{
    struct tt_master master;
    TT_TRY(tt_master_from_environment(&master));
    if (master.size == 1)
        return open_alone(boot);
    TT_TRY(check_that_launched_directly());
    return tt_boot_open_master(&master, boot);
}

tutti_status tt_boot_open(const tutti_options *options, struct tt_boot **boot)
{
    if (options->rank != 0 || options->size != 0 || options->address)
        return open_from_options(options, boot);
    if (options->group)
        return tt_boot_open_group(options->group, boot);
    /* Where mpirun or srun has started torchrun, their variables describe torchrun itself. */
    if (getenv("TORCHELASTIC_RUN_ID") && read_count("WORLD_SIZE") > 1)
        return open_from_variables(boot);
    if (getenv("PMIX_RANK") || getenv("PMI_FD")) {
        TT_TRY(check_that_launched_directly());
        return getenv("PMIX_RANK") ? tt_boot_open_pmix(boot) : tt_boot_open_pmi(boot);
    }
    if (getenv("RANK") && getenv("WORLD_SIZE"))
        return open_from_variables(boot);
    TT_TRY(check_that_alone());
    return open_alone(boot);
}

void tt_boot_end(struct tt_boot *boot)
{
    if (boot->ops->end)
        boot->ops->end(boot);
}

void tt_boot_close(struct tt_boot *boot)
{
    if (!boot)
        return;
    for (int round = 0; round < boot->rounds; round++)
        tt_boot_forget(boot, round);
    boot->ops->close(boot);
}
