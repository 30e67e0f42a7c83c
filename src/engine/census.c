#include "engine/census.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/findings.h"
#include "engine/notices.h"

#define SILENT_AFTER (1500 * TT_MILLISECOND)
#define RETURN_LIMIT (40 * TT_SECOND)
/* Higher ranks are a little more patient, so that few censuses cross. */
#define STAGGER (50 * TT_MILLISECOND)

enum {
    MOST_BRANCHES = 256
};

/* Ranks are counted from the one that ordered it. Rank `first` answers for all up to `end`. */
struct order {
    struct tt_census_subject subject;
    int32_t origin;
    uint32_t serial;
    int32_t first;
    int32_t end;
};

struct branch {
    int first;
    int end;
    int64_t deadline;
    bool has_receipt;
};

struct census_return {
    int32_t origin;
    uint32_t serial;
    struct tt_findings findings;
};

struct tt_census {
    struct order order;
    int64_t began;
    int parent; /* -1 at the origin */
    bool is_open;
    int branch_count;
    struct branch branches[MOST_BRANCHES];
    struct census_return result;
    struct census_return passing; /* on its way in or out; it is too large for a stack */
    char headline[TT_ERROR_MAX];
};

static int rank_at(const struct tt_engine *engine, int position)
{
    return (int)(((int64_t)engine->census->order.origin + position) %
                 engine->directory->boot->size);
}

static bool is_recent(const struct tt_engine *engine)
{
    const struct tt_census *census = engine->census;
    return census && (census->is_open || (double)(engine->clock - census->began) / TT_SECOND <
                                             engine->settings->late_after);
}

bool tt_census_is_due(const struct tt_engine *engine, const struct tt_census_subject *subject,
                      int64_t since)
{
    const struct tt_census *latest = engine->census;
    double patience = engine->settings->late_after;
    int64_t stagger = STAGGER * (31 - __builtin_clz((unsigned)engine->rank + 1));
    if (patience == 0 || (double)(engine->clock - since - stagger) / TT_SECOND < patience)
        return false;
    return !latest || (!is_recent(engine) && latest->began < since &&
                       !(subject->is_collective && latest->order.subject.is_collective &&
                         latest->order.subject.context == subject->context &&
                         latest->order.subject.call == subject->call));
}

static void open_branch(struct tt_engine *engine, int first, int end)
{
    struct tt_census *census = engine->census;
    if (first == end)
        return;
    if (census->branch_count == MOST_BRANCHES) {
        census->result.findings.uncounted += (uint32_t)(end - first);
        return;
    }
    struct order order = census->order;
    order.first = first;
    order.end = end;
    census->branches[census->branch_count++] =
        (struct branch){first, end, engine->clock + SILENT_AFTER, false};
    tt_notify(engine, rank_at(engine, first), TT_CENSUS_ORDER, 0, &order, sizeof order);
}

static void delegate(struct tt_engine *engine, int first, int end)
{
    int middle = first + (end - first + 1) / 2;
    open_branch(engine, first, middle);
    open_branch(engine, middle, end);
}

static void send_return(struct tt_engine *engine, int peer, const struct census_return *result)
{
    tt_notify(engine, peer, TT_CENSUS_RETURN, 0, result,
              offsetof(struct census_return, findings) + tt_findings_bytes(&result->findings));
}

static void end_if_complete(struct tt_engine *engine)
{
    struct tt_census *census = engine->census;
    if (census->branch_count > 0)
        return;
    census->is_open = false;
    if (census->parent >= 0)
        send_return(engine, census->parent, &census->result);
    else if (!census->result.findings.is_superseded)
        tt_findings_print(engine, &census->result.findings, census->order.subject.context,
                          census->headline);
}

static void take_order(struct tt_engine *engine, const struct order *order, int parent)
{
    if (!engine->census)
        engine->census = malloc(sizeof *engine->census);
    if (!engine->census)
        return;
    struct tt_census *census = memset(engine->census, 0, sizeof *census);
    census->order = *order;
    census->began = engine->clock;
    census->parent = parent;
    census->is_open = true;
    census->result.origin = order->origin;
    census->result.serial = order->serial;
    if (parent < 0)
        snprintf(census->headline, TT_ERROR_MAX, "%s", tutti_last_error());
    else
        tt_findings_add_own(engine, &census->result.findings, &order->subject);
    delegate(engine, order->first + 1, order->end);
    end_if_complete(engine);
}

void tt_census_start(struct tt_engine *engine, const struct tt_census_subject *subject)
{
    struct order order = {*subject, engine->rank, engine->serials++, 0,
                          engine->directory->boot->size};
    take_order(engine, &order, -1);
}

static void hear_order(struct tt_engine *engine, const struct tt_letter *notice)
{
    struct order order;
    int size = engine->directory->boot->size;
    if (notice->data.iov_len != sizeof order)
        return;
    memcpy(&order, notice->data.iov_base, sizeof order);
    if (order.origin < 0 || order.origin >= size || order.first <= 0 || order.first >= order.end ||
        order.end > size)
        return;
    if (is_recent(engine) && engine->census->order.origin < order.origin) {
        struct census_return *refusal =
            memset(&engine->census->passing, 0, sizeof engine->census->passing);
        refusal->origin = order.origin;
        refusal->serial = order.serial;
        refusal->findings.is_superseded = true;
        send_return(engine, notice->peer, refusal);
        return;
    }
    tt_notify(engine, notice->peer, TT_CENSUS_RECEIPT, 0, NULL, 0);
    take_order(engine, &order, notice->peer);
}

static void close_branch(struct tt_census *census, struct branch *branch)
{
    *branch = census->branches[--census->branch_count];
}

static void hear_return(struct tt_engine *engine, struct branch *branch, struct iovec data)
{
    struct tt_census *census = engine->census;
    struct census_return *heard = memset(&census->passing, 0, sizeof census->passing);
    memcpy(heard, data.iov_base, tt_min(data.iov_len, sizeof *heard));
    if (heard->origin != census->order.origin || heard->serial != census->order.serial)
        return;
    tt_findings_merge(engine, &census->result.findings, &heard->findings);
    close_branch(census, branch);
    end_if_complete(engine);
}

void tt_census_hear(struct tt_engine *engine, const struct tt_letter *notice)
{
    struct tt_census *census = engine->census;
    if (notice->envelope.tag == TT_CENSUS_ORDER) {
        hear_order(engine, notice);
        return;
    }
    for (int i = 0; census && i < census->branch_count; i++) {
        struct branch *branch = &census->branches[i];
        if (rank_at(engine, branch->first) != notice->peer)
            continue;
        if (notice->envelope.tag == TT_CENSUS_RETURN)
            hear_return(engine, branch, notice->data);
        else
            *branch =
                (struct branch){branch->first, branch->end, engine->clock + RETURN_LIMIT, true};
        return;
    }
}

void tt_census_tick(struct tt_engine *engine)
{
    struct tt_census *census = engine->census;
    if (!census || !census->is_open)
        return;
    for (int i = census->branch_count; i-- > 0;) {
        struct branch branch = census->branches[i];
        int rank = rank_at(engine, branch.first);
        /* One that is known to be lost is no news: it fails the calls that wait for it. */
        bool is_lost = tt_net_loss(engine->net, rank) != NULL;
        if (engine->clock < branch.deadline && !is_lost)
            continue;
        close_branch(census, &census->branches[i]);
        if (!is_lost)
            tt_findings_add_silent(&census->result.findings, rank);
        delegate(engine, branch.first + 1, branch.end);
    }
    end_if_complete(engine);
}
