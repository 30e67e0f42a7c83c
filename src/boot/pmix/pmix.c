/* Bootstrap through the launcher's PMIx server. */
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "boot/boot.h"
#include "boot/pmix/library.h"
#include "topo/switch.h"

#define LOOK_UP_EVERY (20 * TT_MILLISECOND)
/* A fence may fail a moment before the launcher says whose death was the cause. */
#define NEWS_LIMIT (500 * TT_MILLISECOND)

struct pmix_boot {
    struct tt_boot base;
    pmix_proc_t self;
    unsigned generation; /* keeps keys apart if Tutti starts again while PMIx stays open */
    int64_t next_look;   /* for dead ranks */
    atomic_bool fetches_on_demand; /* its server does not hold all that a fence collects */
};

/* PMIx's thread writes here. It may do so after a wait has been given up and the job is gone. */
static struct {
    _Atomic pmix_status_t fence_status;
    sem_t fence_is_over;
    atomic_bool is_asking;
    atomic_bool has_death;
    char dead_rank[TT_ERROR_MAX / 2]; /* with its host */
} news;

static struct pmix_boot *from_base(struct tt_boot *boot)
{
    return TT_CONTAINER(boot, struct pmix_boot, base);
}

static tutti_status check(pmix_status_t status, const char *call)
{
    if (status == PMIX_SUCCESS)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_LAUNCHER, "%s failed: %s", call, tt_pmix.PMIx_Error_string(status));
}

static void name_round(const struct pmix_boot *self, int round, pmix_key_t key)
{
    snprintf(key, sizeof(pmix_key_t), "tutti.%u.%d", self->generation, round);
}

/* With `at_once`, this gets only what the local server already holds. */
static tutti_status get(const struct pmix_boot *self, pmix_rank_t rank, const char *key,
                        bool at_once, pmix_value_t **value)
{
    static const pmix_info_t immediate = {.key = PMIX_IMMEDIATE,
                                          .value = {PMIX_BOOL, .data.flag = true}};
    pmix_proc_t owner = self->self;
    owner.rank = rank;
    return check(tt_pmix.PMIx_Get(&owner, key, at_once ? &immediate : NULL, at_once, value),
                 "PMIx_Get");
}

static void put_off_look(struct pmix_boot *self)
{
    self->next_look = tt_now() + (200 + 2 * (int64_t)self->base.size) * TT_MILLISECOND;
}

/* Servers list the processes bare, or each inside an info. */
static const pmix_proc_info_t *process_at(const pmix_data_array_t *table, size_t index)
{
    if (table->type == PMIX_PROC_INFO)
        return (const pmix_proc_info_t *)table->array + index;
    const pmix_info_t *entry = (const pmix_info_t *)table->array + index;
    return table->type == PMIX_INFO && entry->value.type == PMIX_PROC_INFO ? entry->value.data.pinfo
                                                                           : NULL;
}

/* Ranks that gave up because of a death have ended too, so one that a signal ended comes first. */
static void find_dead(const pmix_data_array_t *table)
{
    const pmix_proc_info_t *dead = NULL;
    for (size_t i = 0; i < table->size; i++) {
        const pmix_proc_info_t *process = process_at(table, i);
        if (process && process->state > PMIX_PROC_STATE_UNTERMINATED &&
            (!dead ||
             (process->state == PMIX_PROC_STATE_ABORTED_BY_SIG && dead->state != process->state)))
            dead = process;
    }
    if (!dead)
        return;
    snprintf(news.dead_rank, sizeof news.dead_rank, "rank %u (%s)", dead->proc.rank,
             dead->hostname ? dead->hostname : "?");
    news.has_death = true;
}

static void end_query(pmix_status_t status, pmix_info_t *answers, size_t count, void *unused,
                      pmix_release_cbfunc_t release, void *to_release)
{
    (void)unused;
    for (size_t i = 0; status == PMIX_SUCCESS && i < count && !news.has_death; i++)
        if (answers[i].value.type == PMIX_DATA_ARRAY && answers[i].value.data.darray)
            find_dead(answers[i].value.data.darray);
    if (release)
        release(to_release);
    news.is_asking = false;
}

/* This does not wait for the answer, since a launcher that gave none would silence this rank. */
static void ask_for_processes(const struct pmix_boot *self)
{
    /* PMIx may read these until it answers. */
    static pmix_nspace_t name;
    static char *keys[] = {PMIX_QUERY_PROC_TABLE, NULL};
    static pmix_info_t job = {.key = PMIX_NSPACE, .value = {PMIX_STRING, .data.string = name}};
    static pmix_query_t query = {keys, &job, 1};
    memcpy(name, self->self.nspace, sizeof name);
    news.is_asking = true;
    if (tt_pmix.PMIx_Query_info_nb(&query, 1, end_query, NULL) != PMIX_SUCCESS)
        news.is_asking = false;
}

/* PMIx has events for this, but Open MPI 4 fails to deliver them. The table grows with the job, so
 * the time between two looks at it does too. */
static tutti_status check_for_death(struct tt_boot *boot)
{
    struct pmix_boot *self = from_base(boot);
    if (news.has_death)
        return TT_FAIL(TUTTI_ERR_LOST, "during start-up, lost %s: its process has ended",
                       news.dead_rank);
    if (tt_now() >= self->next_look && !news.is_asking) {
        ask_for_processes(self);
        put_off_look(self);
    }
    return TUTTI_OK;
}

static tutti_status await_news(struct tt_boot *boot)
{
    for (int64_t start = tt_now(); tt_now() - start < NEWS_LIMIT; usleep(10000))
        TT_TRY(tt_boot_check(boot));
    return TUTTI_OK;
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
    put_off_look(from_base(boot));
    struct tt_boot_wait wait = {"all ranks to call tutti_init", tt_now(), boot->rank < 2};
    while (!has_fence_ended())
        TT_TRY(tt_boot_watch(boot, &wait));
    if (news.fence_status != PMIX_SUCCESS)
        TT_TRY(await_news(boot));
    return check(news.fence_status, "PMIx_Fence");
}

static tutti_status publish(struct tt_boot *boot, int round, const void *record, size_t bytes)
{
    pmix_key_t key;
    name_round(from_base(boot), round, key);
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)record, bytes}};
    TT_TRY(check(tt_pmix.PMIx_Put(PMIX_GLOBAL, key, &value), "PMIx_Put"));
    TT_TRY(check(tt_pmix.PMIx_Commit(), "PMIx_Commit"));
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {PMIX_BOOL, .data.flag = true}};
    pmix_status_t status = tt_pmix.PMIx_Fence_nb(NULL, 0, &collect, 1, end_fence, NULL);
    if (status == PMIX_OPERATION_SUCCEEDED)
        return TUTTI_OK;
    TT_TRY(check(status, "PMIx_Fence"));
    return await_fence(boot);
}

static tutti_status fetch_one(struct tt_boot *boot, int round, int rank, void *record, size_t bytes)
{
    pmix_key_t key;
    name_round(from_base(boot), round, key);
    pmix_value_t *value = NULL;
    struct pmix_boot *self = from_base(boot);
    /* Some servers let a fence end well without a rank that has died, and then wait for its record.
     */
    if (self->fetches_on_demand || get(self, (pmix_rank_t)rank, key, true, &value) != TUTTI_OK) {
        if (!self->fetches_on_demand)
            TT_TRY(await_news(boot));
        self->fetches_on_demand = true;
        TT_TRY(get(self, (pmix_rank_t)rank, key, false, &value));
    }
    bool fits = value->type == PMIX_BYTE_OBJECT && value->data.bo.size == bytes;
    if (fits)
        memcpy(record, value->data.bo.bytes, bytes);
    tt_pmix_release(value);
    if (!fits)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "rank %d runs another version of Tutti", rank);
    return TUTTI_OK;
}

static tutti_status fetch(struct tt_boot *boot, int round, int first, int count, char *records)
{
    return tt_boot_fetch_each(boot, round, first, count, records, fetch_one);
}

/* PMIx counts its users, so this leaves a host MPI's connection open. */
static void close_pmix(struct tt_boot *boot)
{
    tt_pmix.PMIx_Finalize(NULL, 0);
    free(from_base(boot));
}

/* Returns the value under `key` in an array of infos, or NULL. */
static const pmix_value_t *look_up(const pmix_value_t *array, const char *key)
{
    if (!array || array->type != PMIX_DATA_ARRAY || array->data.darray->type != PMIX_INFO)
        return NULL;
    const pmix_info_t *infos = array->data.darray->array;
    for (size_t i = 0; i < array->data.darray->size; i++)
        if (strcmp(infos[i].key, key) == 0)
            return &infos[i].value;
    return NULL;
}

/* A launcher that knows the fabric lists each of a rank's devices with its switch. Most know
 * nothing, so this asks only for what has come with the job. */
static uint64_t find_leaf_switch(const struct pmix_boot *self)
{
    static const pmix_info_t optional = {.key = PMIX_OPTIONAL,
                                         .value = {PMIX_BOOL, .data.flag = true}};
    pmix_value_t *devices = NULL;
    if (tt_pmix.PMIx_Get(&self->self, PMIX_SWITCH_PEERS, &optional, 1, &devices) != PMIX_SUCCESS)
        return 0;
    const pmix_value_t *name = look_up(look_up(devices, PMIX_SWITCH_PEERS), PMIX_FABRIC_SWITCH);
    uint64_t found = 0;
    if (name && name->type == PMIX_STRING && name->data.string)
        found = tt_switch_named(name->data.string, strlen(name->data.string));
    tt_pmix_release(devices);
    return found;
}

tutti_status tt_boot_open_pmix(struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {publish, fetch, .close = close_pmix,
                                           .check = check_for_death};
    static atomic_uint generations;
    TT_TRY(tt_pmix_load());
    /* The server takes a rank that is still hanging up for one that has left the others' fence. */
    if (generations > 0 && !tt_pmix.PMIx_Initialized())
        return TT_FAIL(TUTTI_ERR_LAUNCHER,
                       "this process has left its PMIx job, and cannot join it again");
    pmix_proc_t proc;
    TT_TRY(check(tt_pmix.PMIx_Init(&proc, NULL, 0), "PMIX_RANK is set, but PMIx_Init"));
    struct pmix_boot *self = calloc(1, sizeof *self);
    if (!self) {
        tt_pmix.PMIx_Finalize(NULL, 0);
        return TT_NO_MEMORY("the bootstrap");
    }
    self->base = (struct tt_boot){.ops = &ops, .rank = (int)proc.rank};
    self->self = proc;
    self->generation = generations++;
    if (self->generation == 0)
        sem_init(&news.fence_is_over, 0, 0);

    pmix_value_t *size = NULL;
    tutti_status status = get(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, false, &size);
    if (status != TUTTI_OK) {
        close_pmix(&self->base);
        return status;
    }
    self->base.size = (int)size->data.uint32;
    tt_pmix_release(size);
    self->base.leaf_switch = find_leaf_switch(self);
    put_off_look(self);
    *boot = &self->base;
    return TUTTI_OK;
}
