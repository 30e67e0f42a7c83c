#include "fault/stragglers.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "fault/control.h"
#include "fault/findings.h"
#include "fault/suspects.h"

#define SILENT_AFTER (1500 * TT_MILLISECOND)
#define REPLY_LIMIT (40 * TT_SECOND)
/* Higher ranks are a little more patient, so that few reports are started at once. */
#define STAGGER (50 * TT_MILLISECOND)

enum {
    MOST_BRANCHES = 256
};

/* Ranks are counted from the origin. The one at `first` answers for all those up to `end`. */
struct request {
    struct tt_report_subject subject;
    int32_t origin;
    uint32_t serial;
    int32_t first;
    int32_t end;
};

struct branch {
    int first;
    int end;
    int64_t deadline;
    bool is_acknowledged;
};

struct reply {
    int32_t origin;
    uint32_t serial;
    struct tt_findings findings;
};

struct tt_report {
    struct request request;
    int64_t began;
    int64_t began_in_real_time; /* the run clock stands still while the helper thread sleeps */
    int parent;                 /* -1 at the origin */
    bool is_open;
    int branch_count;
    struct branch branches[MOST_BRANCHES];
    struct reply result;
    struct reply passing; /* on its way in or out; it is too large for a stack */
    char headline[TT_ERROR_MAX];
};

static int rank_at(const struct tt_watchdog *watchdog, int position)
{
    return (int)(((int64_t)watchdog->report->request.origin + position) %
                 watchdog->engine->directory->boot->size);
}

static bool is_recent(const struct tt_watchdog *watchdog)
{
    const struct tt_report *report = watchdog->report;
    return report &&
           (report->is_open || (double)(tt_now() - report->began_in_real_time) / TT_SECOND <
                                   watchdog->engine->settings->late_after);
}

bool tt_report_is_open(const struct tt_watchdog *watchdog)
{
    return watchdog->report && watchdog->report->is_open;
}

bool tt_report_is_due(const struct tt_watchdog *watchdog, const struct tt_report_subject *subject,
                      int64_t since)
{
    const struct tt_report *latest = watchdog->report;
    double patience = watchdog->engine->settings->late_after;
    int64_t stagger = STAGGER * (31 - __builtin_clz((unsigned)watchdog->engine->rank + 1));
    if (patience == 0 || (double)(watchdog->clock.now - since - stagger) / TT_SECOND < patience)
        return false;
    return !latest || (!is_recent(watchdog) && latest->began < since &&
                       !(subject->is_collective && latest->request.subject.is_collective &&
                         latest->request.subject.context == subject->context &&
                         latest->request.subject.call == subject->call));
}

static void open_branch(struct tt_watchdog *watchdog, int first, int end)
{
    struct tt_report *report = watchdog->report;
    if (first == end)
        return;
    if (report->branch_count == MOST_BRANCHES) {
        report->result.findings.uncounted += (uint32_t)(end - first);
        return;
    }
    struct request request = report->request;
    request.first = first;
    request.end = end;
    report->branches[report->branch_count++] =
        (struct branch){first, end, watchdog->clock.now + SILENT_AFTER, false};
    tt_tell(watchdog, rank_at(watchdog, first), TT_REPORT_REQUEST, 0, &request, sizeof request);
    tt_knock(watchdog, rank_at(watchdog, first));
}

static void delegate(struct tt_watchdog *watchdog, int first, int end)
{
    int middle = first + (end - first + 1) / 2;
    open_branch(watchdog, first, middle);
    open_branch(watchdog, middle, end);
}

static void send_reply(struct tt_watchdog *watchdog, int peer, const struct reply *result)
{
    tt_tell(watchdog, peer, TT_REPORT_REPLY, 0, result,
            offsetof(struct reply, findings) + tt_findings_bytes(&result->findings));
}

static void end_if_complete(struct tt_watchdog *watchdog)
{
    struct tt_report *report = watchdog->report;
    if (report->branch_count > 0)
        return;
    report->is_open = false;
    if (report->parent >= 0)
        send_reply(watchdog, report->parent, &report->result);
    else if (!report->result.findings.is_superseded)
        tt_findings_print(watchdog, &report->result.findings, report->request.subject.context,
                          report->headline);
}

static void take_request(struct tt_watchdog *watchdog, const struct request *request, int parent)
{
    if (!watchdog->report)
        watchdog->report = malloc(sizeof *watchdog->report);
    if (!watchdog->report)
        return;
    struct tt_report *report = memset(watchdog->report, 0, sizeof *report);
    report->request = *request;
    report->began = watchdog->clock.now;
    report->began_in_real_time = tt_now();
    report->parent = parent;
    report->is_open = true;
    report->result.origin = request->origin;
    report->result.serial = request->serial;
    if (parent < 0)
        snprintf(report->headline, TT_ERROR_MAX, "%s", tutti_last_error());
    else
        tt_findings_add_own(watchdog, &report->result.findings, &request->subject);
    delegate(watchdog, request->first + 1, request->end);
    end_if_complete(watchdog);
}

void tt_report_start(struct tt_watchdog *watchdog, const struct tt_report_subject *subject)
{
    struct request request = {*subject, watchdog->engine->rank, watchdog->engine->serials++, 0,
                              watchdog->engine->directory->boot->size};
    take_request(watchdog, &request, -1);
}

static void hear_request(struct tt_watchdog *watchdog, const struct tt_active_message *message)
{
    struct request request;
    int size = watchdog->engine->directory->boot->size;
    if (message->data.iov_len != sizeof request)
        return;
    memcpy(&request, message->data.iov_base, sizeof request);
    if (request.origin < 0 || request.origin >= size || request.first <= 0 ||
        request.first >= request.end || request.end > size)
        return;
    if (is_recent(watchdog) && watchdog->report->request.origin < request.origin) {
        struct reply *refusal =
            memset(&watchdog->report->passing, 0, sizeof watchdog->report->passing);
        refusal->origin = request.origin;
        refusal->serial = request.serial;
        refusal->findings.is_superseded = true;
        send_reply(watchdog, message->peer, refusal);
        return;
    }
    tt_tell(watchdog, message->peer, TT_REPORT_ACK, 0, NULL, 0);
    take_request(watchdog, &request, message->peer);
}

static void close_branch(struct tt_report *report, struct branch *branch)
{
    *branch = report->branches[--report->branch_count];
}

static void hear_reply(struct tt_watchdog *watchdog, struct branch *branch, struct iovec data)
{
    struct tt_report *report = watchdog->report;
    struct reply *heard = memset(&report->passing, 0, sizeof report->passing);
    memcpy(heard, data.iov_base, tt_min(data.iov_len, sizeof *heard));
    if (heard->origin != report->request.origin || heard->serial != report->request.serial)
        return;
    tt_findings_merge(watchdog, &report->result.findings, &heard->findings);
    close_branch(report, branch);
    end_if_complete(watchdog);
}

void tt_report_hear(struct tt_watchdog *watchdog, const struct tt_active_message *message)
{
    struct tt_report *report = watchdog->report;
    if (message->envelope.tag == TT_REPORT_REQUEST) {
        hear_request(watchdog, message);
        return;
    }
    for (int i = 0; report && i < report->branch_count; i++) {
        struct branch *branch = &report->branches[i];
        if (rank_at(watchdog, branch->first) != message->peer)
            continue;
        if (message->envelope.tag == TT_REPORT_REPLY)
            hear_reply(watchdog, branch, message->data);
        else
            *branch = (struct branch){branch->first, branch->end, watchdog->clock.now + REPLY_LIMIT,
                                      true};
        return;
    }
}

void tt_report_tick(struct tt_watchdog *watchdog)
{
    struct tt_report *report = watchdog->report;
    if (!report || !report->is_open)
        return;
    for (int i = report->branch_count; i-- > 0;) {
        struct branch branch = report->branches[i];
        int rank = rank_at(watchdog, branch.first);
        /* A rank that is known to be lost is no straggler: it fails the calls that wait for it. */
        bool is_lost = tt_net_loss(watchdog->engine->net, rank) != NULL;
        if (watchdog->clock.now < branch.deadline && !is_lost)
            continue;
        close_branch(report, &report->branches[i]);
        if (!is_lost)
            tt_findings_add_silent(&report->result.findings, rank);
        delegate(watchdog, branch.first + 1, branch.end);
    }
    end_if_complete(watchdog);
}
