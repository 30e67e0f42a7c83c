/* Bootstrap through the launcher's PMIx server. */
#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "boot/boot.h"

struct pmix_boot {
    struct tt_boot base;
    pmix_proc_t self;
    unsigned generation; /* keeps keys apart if Tutti starts again while PMIx stays open */
};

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

static tutti_status publish(struct tt_boot *boot, int round, const void *record, size_t bytes)
{
    pmix_key_t key;
    name_round(from_base(boot), round, key);
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)record, bytes}};
    TT_TRY(check(PMIx_Put(PMIX_GLOBAL, key, &value), "PMIx_Put"));
    TT_TRY(check(PMIx_Commit(), "PMIx_Commit"));
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = true}};
    return check(PMIx_Fence(NULL, 0, &collect, 1), "PMIx_Fence");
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

/* PMIx counts its users, so this leaves a host MPI's connection open. */
static void close_pmix(struct tt_boot *boot)
{
    PMIx_Finalize(NULL, 0);
    free(from_base(boot));
}

tutti_status tt_boot_open_pmix(struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {publish, fetch, NULL, close_pmix};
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
