/* Bootstrap through the launcher's PMIx server. */
#include <pmix.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "boot/boot.h"

#define LOOK_UP_EVERY (20 * TT_MILLISECOND)
/* A fence may fail a moment before the launcher says whose death was the cause. */
#define NEWS_LIMIT (500 * TT_MILLISECOND)
/* Processes do not all start at once, so the settings get this much added. */
#define STARTING_SECONDS 10

struct pmix_boot {
    struct tt_boot base;
    pmix_proc_t self;
    unsigned generation;   /* keeps keys apart if Tutti starts again while PMIx stays open */
    pmix_status_t handler; /* its number, or negative */
};

/* What PMIx's thread writes. It may do so after a wait has been given up, and the job is gone. */
static struct {
    _Atomic pmix_rank_t dead_rank;
    _Atomic pmix_status_t fence_status;
    sem_t fence_is_over;
    pmix_nspace_t job;
} news;

static struct pmix_boot *from_base(struct tt_boot *boot)
{
    return TT_CONTAINER(boot, struct pmix_boot, base);
}

static tutti_status check(pmix_status_t status, const char *call)
{
    if (status == PMIX_SUCCESS)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_LAUNCHER, "%s failed: %s", call, PMIx_Error_string(status));
}

static void name_round(const struct pmix_boot *self, int round, pmix_key_t key)
{
    snprintf(key, sizeof(pmix_key_t), "tutti.%u.%d", self->generation, round);
}

static tutti_status get(const struct pmix_boot *self, pmix_rank_t rank, const char *key,
                        pmix_value_t **value)
{
    pmix_proc_t owner = self->self;
    owner.rank = rank;
    return check(PMIx_Get(&owner, key, NULL, 0, value), "PMIx_Get");
}

static void hear_of_death(size_t handler, pmix_status_t status, const pmix_proc_t *source,
                          pmix_info_t info[], size_t count, pmix_info_t results[],
                          size_t result_count, pmix_event_notification_cbfunc_fn_t pass_on,
                          void *chain)
{
    (void)handler;
    (void)status;
    (void)source;
    (void)results;
    (void)result_count;
    for (const pmix_info_t *at = info; at < info + count; at++)
        if (strcmp(at->key, PMIX_EVENT_AFFECTED_PROC) == 0 && at->value.type == PMIX_PROC &&
            strcmp(at->value.data.proc->nspace, news.job) == 0)
            atomic_compare_exchange_strong(&news.dead_rank, &(pmix_rank_t){PMIX_RANK_UNDEF},
                                           at->value.data.proc->rank);
    if (pass_on)
        pass_on(PMIX_SUCCESS, NULL, 0, NULL, NULL, chain);
}

static tutti_status check_for_death(struct tt_boot *boot)
{
    pmix_rank_t dead = news.dead_rank;
    if (dead >= (pmix_rank_t)boot->size)
        return TUTTI_OK;
    pmix_value_t *host = NULL;
    bool is_named = get(from_base(boot), dead, PMIX_HOSTNAME, &host) == TUTTI_OK;
    tt_set_error("during start-up, lost rank %u (%s): its process has ended", dead,
                 is_named && host->type == PMIX_STRING ? host->data.string : "?");
    if (is_named)
        PMIX_VALUE_RELEASE(host);
    return TUTTI_ERR_LOST;
}

static void end_fence(pmix_status_t status, void *unused)
{
    (void)unused;
    news.fence_status = status;
    sem_post(&news.fence_is_over);
}

static bool has_fence_ended(void)
{
    struct timespec until = tt_timespec(tt_now() + LOOK_UP_EVERY);
    return sem_clockwait(&news.fence_is_over, CLOCK_MONOTONIC, &until) == 0;
}

/* PMIx does not say who is missing. Two ranks report, as one of them may be that rank. */
static tutti_status await_fence(struct tt_boot *boot)
{
    bool may_report = boot->rank < 2 && boot->late_after > 0;
    for (int64_t start = tt_now(); !has_fence_ended();) {
        double waited = (double)(tt_now() - start) / TT_SECOND;
        TT_TRY(check_for_death(boot));
        tt_set_error("rank %d has waited %.1f s for all ranks to call tutti_init", boot->rank,
                     waited);
        if (boot->timeout > 0 && waited >= boot->timeout + STARTING_SECONDS)
            return TT_FAIL(TUTTI_ERR_TIMEOUT, "%s; giving up, as TUTTI_TIMEOUT asks",
                           tutti_last_error());
        if (may_report && waited >= boot->late_after + STARTING_SECONDS) {
            tt_say("%s", tutti_last_error());
            may_report = false;
        }
    }
    for (int64_t start = tt_now();
         news.fence_status != PMIX_SUCCESS && tt_now() - start < NEWS_LIMIT;) {
        TT_TRY(check_for_death(boot));
        has_fence_ended();
    }
    return check(news.fence_status, "PMIx_Fence");
}

static tutti_status publish(struct tt_boot *boot, int round, const void *record, size_t bytes)
{
    pmix_key_t key;
    name_round(from_base(boot), round, key);
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)record, bytes}};
    TT_TRY(check(PMIx_Put(PMIX_GLOBAL, key, &value), "PMIx_Put"));
    TT_TRY(check(PMIx_Commit(), "PMIx_Commit"));
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {PMIX_BOOL, .data.flag = true}};
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, &collect, 1, end_fence, NULL);
    if (status == PMIX_OPERATION_SUCCEEDED)
        return TUTTI_OK;
    TT_TRY(check(status, "PMIx_Fence"));
    return await_fence(boot);
}

static tutti_status fetch(struct tt_boot *boot, int round, int rank, void *record, size_t bytes)
{
    pmix_key_t key;
    name_round(from_base(boot), round, key);
    pmix_value_t *value = NULL;
    TT_TRY(get(from_base(boot), (pmix_rank_t)rank, key, &value));
    bool fits = value->type == PMIX_BYTE_OBJECT && value->data.bo.size == bytes;
    if (fits)
        memcpy(record, value->data.bo.bytes, bytes);
    PMIX_VALUE_RELEASE(value);
    if (!fits)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "rank %d runs another version of Tutti", rank);
    return TUTTI_OK;
}

static void listen_for_deaths(struct pmix_boot *self)
{
    static pmix_status_t deaths[] = {PMIX_ERR_PROC_ABORTED, PMIX_ERR_PROC_ABORTED_BY_SIG,
                                     PMIX_ERR_PROC_TERM_WO_SYNC};
    if (self->generation == 0)
        sem_init(&news.fence_is_over, 0, 0);
    news.dead_rank = PMIX_RANK_UNDEF;
    memcpy(news.job, self->self.nspace, sizeof news.job);
    self->handler =
        PMIx_Register_event_handler(deaths, TT_LENGTH(deaths), NULL, 0, hear_of_death, NULL, NULL);
}

/* PMIx counts its users, so this leaves a host MPI's connection open. */
static void close_pmix(struct tt_boot *boot)
{
    if (from_base(boot)->handler >= 0)
        PMIx_Deregister_event_handler((size_t)from_base(boot)->handler, NULL, NULL);
    PMIx_Finalize(NULL, 0);
    free(from_base(boot));
}

tutti_status tt_boot_open_pmix(struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {publish, fetch, NULL, close_pmix, check_for_death};
    static atomic_uint generations;
    /* The server takes a rank that is still hanging up for one that has left the others' fence. */
    if (generations > 0 && !PMIx_Initialized())
        return TT_FAIL(TUTTI_ERR_LAUNCHER,
                       "this process has left its PMIx job, and cannot join it again");
    pmix_proc_t proc;
    TT_TRY(check(PMIx_Init(&proc, NULL, 0), "PMIX_RANK is set, but PMIx_Init"));
    struct pmix_boot *self = calloc(1, sizeof *self);
    if (!self) {
        PMIx_Finalize(NULL, 0);
        return TT_NO_MEMORY("the bootstrap");
    }
    self->base = (struct tt_boot){.ops = &ops, .rank = (int)proc.rank};
    self->self = proc;
    self->generation = generations++;
    listen_for_deaths(self);

    pmix_value_t *size = NULL;
    tutti_status status = get(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &size);
    if (status != TUTTI_OK) {
        close_pmix(&self->base);
        return status;
    }
    self->base.size = (int)size->data.uint32;
    PMIX_VALUE_RELEASE(size);
    *boot = &self->base;
    return TUTTI_OK;
}
