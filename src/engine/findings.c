#include "engine/findings.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "engine/awaited.h"
#include "engine/blame.h"
#include "engine/device.h"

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

/* A late rank may itself be held up, and then this leads on to the real cause. */
static void append_whereabouts(struct tt_engine *engine, char *text, size_t room)
{
    if (engine->is_leaving) {
        tt_append(text, room, "is in tutti_finalize");
        return;
    }
    if (engine->waiters == 0 || tt_list_is_empty(&engine->active)) {
        tt_append(text, room, engine->waiters == 0 ? "is outside Tutti" : "waits for a message");
        return;
    }
    const struct tt_context *context =
        TT_CONTAINER(engine->active.next, struct tt_context, active_link);
    const struct tt_request *request = tt_context_current(context);
    struct tt_awaited awaited = tt_find_awaited(request, 0);
    char where[TT_CALL_TEXT];
    char call[TT_SIGNATURE_TEXT];
    tt_append(text, room, "is in %s, %s",
              tt_call_text(context, request->call.signature.call, where),
              tt_signature_text(&request->call.signature, call));
    if (awaited.count > 0)
        tt_append(text, room, ", waiting for world rank %d", awaited.peers[0]);
    else if (tt_device_awaited(request))
        tt_append(text, room, ", waiting for %s", tt_device_awaited(request));
}

void tt_findings_add_own(struct tt_engine *engine, struct tt_findings *findings,
                         const struct tt_census_subject *subject)
{
    const struct tt_context *context = tt_context_find(engine, subject->context);
    struct tt_finding own = {engine->rank, ""};
    if (!context || (!subject->is_collective && subject->awaited != engine->rank))
        return;
    const struct tt_request *current = tt_context_current(context);
    if (subject->is_collective && tt_is_later(subject->call, tt_history_calls(&context->history)))
        tt_append(own.text, sizeof own.text, "has not entered the call, and ");
    else if (subject->is_collective && current && engine->waiters == 0 &&
             !engine->helper_moves_requests)
        tt_append(own.text, sizeof own.text, "has started the call without waiting, and ");
    else if (subject->is_collective && !(current && tt_device_awaited(current)))
        return;
    append_whereabouts(engine, own.text, sizeof own.text);
    tt_append(own.text, sizeof own.text, "; its latest calls here: ");
    tt_append_history(context, 4, own.text, sizeof own.text);
    findings->total++;
    insert(findings, &own);
}

void tt_findings_add_silent(struct tt_findings *findings, int rank)
{
    findings->total++;
    insert(findings,
           &(struct tt_finding){rank, "does not answer: it is stopped, or cannot be reached"});
}

void tt_findings_merge(const struct tt_engine *engine, struct tt_findings *findings,
                       const struct tt_findings *more)
{
    findings->is_superseded |= more->is_superseded;
    findings->total += more->total;
    findings->uncounted += more->uncounted;
    for (size_t i = 0; i < tt_min(more->count, TT_MOST_FINDINGS); i++)
        if (more->lowest[i].rank >= 0 && more->lowest[i].rank < engine->directory->boot->size)
            insert(findings, &more->lowest[i]);
}

void tt_findings_print(struct tt_engine *engine, const struct tt_findings *findings,
                       uint64_t context_id, const char *headline)
{
    const struct tt_context *context = tt_context_find(engine, context_id);
    char rank[TT_RANK_TEXT];
    if (!context)
        return;
    tt_say("%s", headline);
    for (const struct tt_finding *at = findings->lowest; at < findings->lowest + findings->count;
         at++)
        tt_say("  %s %.*s", tt_rank_text(context, at->rank, rank), (int)sizeof at->text, at->text);
    if (findings->total > findings->count)
        tt_say("  and %" PRIu32 " more ranks", findings->total - findings->count);
    if (findings->uncounted > 0)
        tt_say("  %" PRIu32 " ranks were not asked", findings->uncounted);
    if (findings->total == 0)
        tt_say("  no rank is missing now; if the wait goes on, try tutti-info --check");
}
