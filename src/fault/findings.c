#include "fault/findings.h"

#include <inttypes.h>
#include <stdio.h>

#include "exec/awaited.h"

static void insert(struct tt_findings *findings, const struct tt_finding *finding)
{
    uint32_t at = findings->count;
    findings->count += findings->count < TT_MOST_FINDINGS;
    for (; at > 0 && findings->lowest[at - 1].rank > finding->rank; at--)
        if (at < TT_MOST_FINDINGS)
            findings->lowest[at] = findings->lowest[at - 1];
    if (at < TT_MOST_FINDINGS)
        findings->lowest[at] = *finding;
}

static const struct tt_execution *find_any_call(struct tt_watchdog *watchdog)
{
    TT_FOR_EACH (at, &watchdog->watches) {
        const struct tt_context *context = TT_CONTAINER(at, struct tt_watch, link)->context;
        if (context->current && !tt_has_failed(context))
            return context->current;
    }
    return NULL;
}

/* A late rank may itself be held up, and then this leads on to the real cause. */
static void append_whereabouts(struct tt_watchdog *watchdog, char *text, size_t room)
{
    const struct tt_rank_state *own = &watchdog->own;
    const struct tt_execution *execution = find_any_call(watchdog);
    if (own->is_leaving) {
        tt_append(text, room, "is in tutti_finalize");
        return;
    }
    if (own->waiters == 0 || !execution) {
        tt_append(text, room, own->waiters == 0 ? "is outside Tutti" : "waits for a message");
        return;
    }
    struct tt_awaited awaited = tt_find_awaited(execution, 0);
    char call[TT_FULL_CALL_TEXT];
    tt_append(text, room, "is in %s",
              tt_full_call_text(execution->context, &execution->call.signature, call));
    if (execution->context->is_computing)
        tt_append(text, room, ", copying or reducing");
    else if (awaited.count > 0)
        tt_append(text, room, ", waiting for world rank %d", awaited.peers[0]);
    else if (execution->awaited_locally)
        tt_append(text, room, ", waiting for %s", execution->awaited_locally);
}

void tt_findings_add_own(struct tt_watchdog *watchdog, struct tt_findings *findings,
                         const struct tt_report_subject *subject)
{
    const struct tt_watch *watch = tt_watch_find(watchdog, subject->context);
    struct tt_finding own = {watchdog->engine->rank, ""};
    if (!watch || (!subject->is_collective && subject->awaited != own.rank))
        return;
    const struct tt_context *context = watch->context;
    const struct tt_execution *current = context->current;
    if (subject->is_collective && tt_is_later(subject->call, tt_history_calls(&context->history)))
        tt_append(own.text, sizeof own.text, "has not entered the call, and ");
    else if (subject->is_collective && current && watchdog->own.waiters == 0 &&
             !watchdog->own.has_progress_thread)
        tt_append(own.text, sizeof own.text, "has started the call without waiting, and ");
    else if (subject->is_collective &&
             !(current && (context->is_computing || current->awaited_locally)))
        return;
    append_whereabouts(watchdog, own.text, sizeof own.text);
    tt_append(own.text, sizeof own.text, "; its latest calls here: ");
    tt_append_history(context, own.text, sizeof own.text);
    findings->total++;
    insert(findings, &own);
}

void tt_findings_add_silent(struct tt_findings *findings, int rank)
{
    findings->total++;
    insert(findings,
           &(struct tt_finding){rank, "does not answer: it is stopped, or cannot be reached"});
}

void tt_findings_merge(const struct tt_watchdog *watchdog, struct tt_findings *findings,
                       const struct tt_findings *more)
{
    findings->is_superseded |= more->is_superseded;
    findings->total += more->total;
    findings->uncounted += more->uncounted;
    for (size_t i = 0; i < tt_min(more->count, TT_MOST_FINDINGS); i++)
        if (more->lowest[i].rank >= 0 &&
            more->lowest[i].rank < watchdog->engine->directory->boot->size)
            insert(findings, &more->lowest[i]);
}

void tt_findings_print(struct tt_watchdog *watchdog, const struct tt_findings *findings,
                       uint64_t context_id, const char *headline)
{
    const struct tt_watch *watch = tt_watch_find(watchdog, context_id);
    char rank[TT_RANK_TEXT];
    if (!watch)
        return;
    tt_say("%s", headline);
    for (const struct tt_finding *at = findings->lowest; at < findings->lowest + findings->count;
         at++)
        tt_say("  %s %.*s", tt_rank_text(watch->context, at->rank, rank), (int)sizeof at->text,
               at->text);
    if (findings->total > findings->count)
        tt_say("  and %" PRIu32 " more ranks", findings->total - findings->count);
    if (findings->uncounted > 0)
        tt_say("  %" PRIu32 " ranks were not asked", findings->uncounted);
    if (findings->total == 0)
        tt_say("  no rank is missing now; if the wait goes on, try tutti-info --check");
}
