/* The rounds in which ranks exchange records, and vote on the steps of the start-up. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "boot/boot.h"

/* Processes do not all start at once, so the settings get this much added. */
#define STARTING_SECONDS 10

/* A round's table in the arena. The arena's lock guards its filling. */
struct shared_table {
    bool is_read;
    struct tt_failure failure;
    _Alignas(uint64_t) char records[];
};

static tutti_status keep_failure(struct tt_boot *boot, tutti_status status)
{
    if (status != TUTTI_OK)
        tt_failure_keep(&boot->failure, status);
    return status;
}

tutti_status tt_boot_check(struct tt_boot *boot)
{
    if (boot->interrupt && boot->interrupt(boot->interrupt_context))
        return keep_failure(
            boot, TT_FAIL(TUTTI_ERR_ABORTED, "rank %d was interrupted in tutti_init", boot->rank));
    return boot->ops->check ? keep_failure(boot, boot->ops->check(boot)) : TUTTI_OK;
}

tutti_status tt_boot_watch(struct tt_boot *boot, struct tt_boot_wait *wait)
{
    double waited = (double)(tt_now() - wait->since) / TT_SECOND;
    TT_TRY(tt_boot_check(boot));
    tt_set_error("rank %d has waited %.1f s for %s", boot->rank, waited, wait->awaited);
    if (boot->timeout > 0 && waited >= boot->timeout + STARTING_SECONDS)
        return TT_FAIL(TUTTI_ERR_TIMEOUT, "%s; giving up, as TUTTI_TIMEOUT asks",
                       tutti_last_error());
    if (wait->may_report && boot->late_after > 0 && waited >= boot->late_after + STARTING_SECONDS) {
        tt_say("%s", tutti_last_error());
        wait->may_report = false;
    }
    return TUTTI_OK;
}

struct tt_field tt_boot_post(struct tt_boot *boot, const void *data, size_t bytes)
{
    struct tt_field field = {boot->rounds, boot->posted};
    size_t padded = tt_round_up(bytes, sizeof(uint64_t));
    boot->posted += padded;
    if (boot->posted <= sizeof boot->record) {
        memset(boot->record + field.offset, 0, padded);
        memcpy(boot->record + field.offset, data, bytes);
    }
    return field;
}

tutti_status tt_boot_fence(struct tt_boot *boot)
{
    size_t bytes = boot->posted;
    boot->posted = 0;
    if (boot->failure.status != TUTTI_OK)
        return tt_failure_raise(&boot->failure);
    if (boot->rounds == TT_MOST_ROUNDS || bytes > sizeof boot->record)
        return keep_failure(boot, TT_FAIL(TUTTI_ERR_RESOURCE, "the start-up has too much to say"));
    int round = boot->rounds++;
    boot->tables[round].record_bytes = bytes;
    return keep_failure(boot, boot->ops->publish(boot, round, boot->record, bytes));
}

tutti_status tt_boot_fetch_each(struct tt_boot *boot, int round, int first, int count,
                                char *records, tt_fetch_one_fn *fetch_one)
{
    size_t bytes = boot->tables[round].record_bytes;
    for (int i = 0; i < count; i++)
        TT_TRY(fetch_one(boot, round, first + i, records + (size_t)i * bytes, bytes));
    return TUTTI_OK;
}

static tutti_status fetch_all(struct tt_boot *boot, int round)
{
    return boot->ops->fetch(boot, round, 0, boot->size, boot->tables[round].records);
}

/* Whichever of the node's ranks comes out of the fence first reads for all. */
static tutti_status fill_shared(struct tt_boot *boot, int round)
{
    struct shared_table *shared = (void *)boot->tables[round].extent.data;
    boot->tables[round].records = shared->records;
    tt_arena_lock(boot->arena);
    if (!shared->is_read)
        tt_failure_keep(&shared->failure, fetch_all(boot, round));
    shared->is_read = true;
    tt_arena_unlock(boot->arena);
    return shared->failure.status == TUTTI_OK ? TUTTI_OK : tt_failure_raise(&shared->failure);
}

static tutti_status fill(struct tt_boot *boot, int round)
{
    struct tt_boot_table *table = &boot->tables[round];
    size_t bytes = (size_t)boot->size * table->record_bytes;
    if (boot->arena) {
        size_t room = sizeof(struct shared_table) + bytes;
        uint64_t offset =
            tt_arena_reserve_once(boot->arena, &boot->arena->header->rounds[round], room);
        if (tt_extent_map(boot->arena, offset, room, &table->extent) == TUTTI_OK)
            return fill_shared(boot, round);
    }
    table->records = malloc(bytes);
    return table->records ? fetch_all(boot, round) : TT_NO_MEMORY("the ranks' records");
}

tutti_status tt_boot_collect(struct tt_boot *boot)
{
    tutti_status status = fill(boot, boot->rounds - 1);
    if (boot->ops->forget)
        boot->ops->forget(boot);
    return keep_failure(boot, status);
}

tutti_status tt_boot_exchange(struct tt_boot *boot)
{
    TT_TRY(tt_boot_fence(boot));
    return tt_boot_collect(boot);
}

void tt_boot_forget(struct tt_boot *boot, int round)
{
    struct tt_boot_table *table = &boot->tables[round];
    if (table->extent.data)
        tt_extent_unmap(&table->extent, boot->sharers);
    else
        free(table->records);
    table->records = NULL;
}

void tt_boot_vote(struct tt_boot *boot, tutti_status mine, struct tt_ballot *ballot)
{
    bool has_failed = mine != TUTTI_OK;
    tt_failure_keep(&ballot->own, mine);
    ballot->field = tt_boot_post(boot, &has_failed, sizeof has_failed);
}

static tutti_status hear_reason(struct tt_boot *boot, const struct tt_failure *own, int failed)
{
    struct {
        struct tt_failure failure;
        char host[64];
    } report = {0};
    if (boot->rank == failed) {
        report.failure = *own;
        gethostname(report.host, sizeof report.host - 1);
    }
    struct tt_field field = tt_boot_post(boot, &report, sizeof report);
    TT_TRY(tt_boot_exchange(boot));
    memcpy(&report, tt_boot_read(boot, field, failed), sizeof report);
    tt_boot_forget(boot, field.round);
    if (own->status != TUTTI_OK)
        return tt_failure_raise(own);
    return TT_FAIL(report.failure.status, "rank %d (%.63s): %.400s", failed, report.host,
                   report.failure.text);
}

tutti_status tt_boot_count(struct tt_boot *boot, const struct tt_ballot *ballot)
{
    int failures = 0;
    int lowest = 0;
    for (int rank = boot->size; rank-- > 0;) {
        if (*(const char *)tt_boot_read(boot, ballot->field, rank)) {
            failures++;
            lowest = rank;
        }
    }
    if (failures == 0)
        return TUTTI_OK;
    return failures == boot->size ? tt_failure_raise(&ballot->own)
                                  : hear_reason(boot, &ballot->own, lowest);
}

tutti_status tt_boot_agree(struct tt_boot *boot, tutti_status mine)
{
    struct tt_ballot ballot;
    tt_boot_vote(boot, mine, &ballot);
    TT_TRY(tt_boot_exchange(boot));
    return tt_boot_count(boot, &ballot);
}
