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
    if (boot)
        boot->ops->close(boot);
}

static tutti_status keep_failure(struct tt_boot *boot, tutti_status status)
{
    if (status != TUTTI_OK)
        tt_failure_keep(&boot->failure, status);
    return status;
}

tutti_status tt_boot_check(struct tt_boot *boot)
{
    return boot->ops->check ? keep_failure(boot, boot->ops->check(boot)) : TUTTI_OK;
}

tutti_status tt_boot_publish(struct tt_boot *boot, const void *record, size_t bytes, int *round)
{
    *round = boot->rounds++;
    if (boot->failure.status != TUTTI_OK)
        return tt_failure_raise(&boot->failure);
    return keep_failure(boot, boot->ops->publish(boot, *round, record, bytes));
}

tutti_status tt_boot_fetch(struct tt_boot *boot, int round, int rank, void *record, size_t bytes)
{
    return boot->ops->fetch(boot, round, rank, record, bytes);
}

void tt_boot_forget(struct tt_boot *boot, int round)
{
    if (boot->ops->forget)
        boot->ops->forget(boot, round);
}

static tutti_status find_first_failed(struct tt_boot *boot, tutti_status mine, int *failed)
{
    int round = 0;
    uint8_t status = (uint8_t)mine;
    TT_TRY(tt_boot_publish(boot, &status, sizeof status, &round));
    *failed = -1;
    for (int rank = 0; rank < boot->size && *failed < 0; rank++) {
        TT_TRY(tt_boot_fetch(boot, round, rank, &status, sizeof status));
        if (status != TUTTI_OK)
            *failed = rank;
    }
    tt_boot_forget(boot, round);
    return TUTTI_OK;
}

tutti_status tt_boot_agree(struct tt_boot *boot, tutti_status mine)
{
    struct {
        struct tt_failure failure;
        char host[64];
    } report = {0};
    if (mine != TUTTI_OK) {
        tt_failure_keep(&report.failure, mine);
        gethostname(report.host, sizeof report.host - 1);
    }
    int failed = -1;
    TT_TRY(find_first_failed(boot, mine, &failed));
    if (failed < 0)
        return mine;

    int round = 0;
    TT_TRY(tt_boot_publish(boot, &report, sizeof report, &round));
    if (mine == TUTTI_OK)
        TT_TRY(tt_boot_fetch(boot, round, failed, &report, sizeof report));
    tt_boot_forget(boot, round);
    if (mine != TUTTI_OK)
        return tt_failure_raise(&report.failure);
    return TT_FAIL(report.failure.status, "rank %d (%.63s): %.400s", failed, report.host,
                   report.failure.text);
}
