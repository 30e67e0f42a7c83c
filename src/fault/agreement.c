#include "fault/agreement.h"

#include <stdlib.h>

#include "base/clock.h"
#include "fault/control.h"
#include "fault/stalls.h"

#define REPEAT_AFTER (200 * TT_MILLISECOND)

enum {
    ASKED_AT_ONCE = 32,
    MOST_RUNS = 2000,
};

/* A vote or a decision. Ranks are mostly lost by the node, so it lists runs of them. */
struct tally {
    uint32_t serial;
    uint32_t count;
    struct {
        int32_t first;
        int32_t end;
    } runs[MOST_RUNS];
};

/* What is known of a rank, as bits. */
enum {
    GONE = 1 << 0,
    HAS_VOTED = 1 << 1,
    WAS_ASKED = 1 << 2,
};

struct tt_agreement {
    struct tt_link link;
    uint64_t id;
    struct tt_watchdog *watchdog;
    struct tt_watch *watch; /* these two are NULL once it has ended */
    uint8_t *ranks;
    struct tt_stall stall;
    int64_t next_repeat;
    int coordinator;
    struct tally *decision;
    struct tally *draft; /* on its way in or out; it is too large for a stack */
};

static size_t bytes_of(const struct tally *tally)
{
    return offsetof(struct tally, runs) + tally->count * sizeof *tally->runs;
}

static tutti_status write_tally(const struct tt_agreement *agreement, struct tally *tally)
{
    tally->serial = 0;
    tally->count = 0;
    for (int rank = 0; rank < agreement->watch->context->layout.size; rank++) {
        if (!(agreement->ranks[rank] & GONE))
            continue;
        if (tally->count == 0 || tally->runs[tally->count - 1].end != rank) {
            if (tally->count == MOST_RUNS)
                return TT_FAIL(TUTTI_ERR_RESOURCE, "more than %d runs of ranks are lost",
                               MOST_RUNS);
            tally->runs[tally->count++].first = rank;
        }
        tally->runs[tally->count - 1].end = rank + 1;
    }
    return TUTTI_OK;
}

static bool read_tally(struct iovec data, int size, struct tally *tally)
{
    if (data.iov_len < offsetof(struct tally, runs) || data.iov_len > sizeof *tally)
        return false;
    memcpy(tally, data.iov_base, data.iov_len);
    bool is_sound = bytes_of(tally) == data.iov_len;
    for (uint32_t i = 0; is_sound && i < tally->count; i++)
        is_sound = tally->runs[i].first >= (i > 0 ? tally->runs[i - 1].end : 0) &&
                   tally->runs[i].first < tally->runs[i].end && tally->runs[i].end <= size;
    return is_sound;
}

static void mark_gone(struct tt_agreement *agreement, const struct tally *tally)
{
    for (uint32_t i = 0; i < tally->count; i++)
        for (int rank = tally->runs[i].first; rank < tally->runs[i].end; rank++)
            agreement->ranks[rank] |= GONE;
}

static void send_tally(const struct tt_agreement *agreement, int peer, enum tt_control_kind kind,
                       const struct tally *tally)
{
    tt_tell(agreement->watchdog, peer, kind, agreement->id, tally, bytes_of(tally));
}

/* A coordinator tells even those that it counts as gone, in case only a link to them failed. */
static void decide(struct tt_agreement *agreement, const struct tally *tally)
{
    const struct tt_context *context = agreement->watch->context;
    agreement->decision = malloc(bytes_of(tally));
    if (!agreement->decision)
        return; /* The decision will be sent again. */
    memcpy(agreement->decision, tally, bytes_of(tally));
    for (int rank = 0; agreement->coordinator == context->rank && rank < context->layout.size;
         rank++)
        if (rank != context->rank)
            send_tally(agreement, context->job_ranks[rank], TT_DECISION, tally);
}

static tutti_status vote(struct tt_agreement *agreement)
{
    const struct tt_context *context = agreement->watch->context;
    TT_TRY(write_tally(agreement, agreement->draft));
    send_tally(agreement, context->job_ranks[agreement->coordinator], TT_VOTE, agreement->draft);
    return TUTTI_OK;
}

static struct tt_agreement *find(struct tt_watchdog *watchdog, uint64_t id)
{
    TT_FOR_EACH (at, &watchdog->agreements)
        if (TT_CONTAINER(at, struct tt_agreement, link)->id == id)
            return TT_CONTAINER(at, struct tt_agreement, link);
    return NULL;
}

void tt_agreement_hear(struct tt_watchdog *watchdog, const struct tt_active_message *message)
{
    struct tt_agreement *agreement = find(watchdog, message->envelope.context);
    uint64_t kind = message->envelope.tag;
    if (agreement && agreement->decision && kind != TT_DECISION)
        send_tally(agreement, message->peer, TT_DECISION, agreement->decision);
    /* A lost coordinator's last words must not undo a vote for the next. */
    if (!agreement || agreement->decision || !agreement->watch ||
        tt_net_loss(watchdog->engine->net, message->peer))
        return;
    const struct tt_context *context = agreement->watch->context;
    int sender = tt_context_rank_of(context, message->peer);
    struct tally *tally = agreement->draft;
    if (kind == TT_VOTE_REQUEST && sender == agreement->coordinator)
        vote(agreement);
    if (sender < 0 || !read_tally(message->data, context->layout.size, tally))
        return;
    if (kind == TT_DECISION) {
        decide(agreement, tally);
    } else if (kind == TT_VOTE) {
        mark_gone(agreement, tally);
        agreement->ranks[sender] |= HAS_VOTED;
    }
}

/* A rank that has gone on to tutti_finalize counts as lost, unless this agreement is made there. */
static bool is_lost(const struct tt_agreement *agreement, int rank)
{
    const struct tt_context *context = agreement->watch->context;
    int peer = context->job_ranks[rank];
    return tt_net_loss(context->engine->net, peer) ||
           (agreement->watchdog->has_left[peer] && !context->is_shadow);
}

/* Sets `awaited` to a rank whose vote is missing, or to this one. */
static tutti_status coordinate(struct tt_agreement *agreement, bool repeats, int *awaited)
{
    struct tt_context *context = agreement->watch->context;
    struct tt_watchdog *watchdog = agreement->watchdog;
    int missing = 0;
    *awaited = context->rank;
    for (int rank = context->rank + 1; rank < context->layout.size && missing < ASKED_AT_ONCE;
         rank++) {
        uint8_t *known = &agreement->ranks[rank];
        *known |= is_lost(agreement, rank) ? GONE : 0;
        /* One that others have lost may still hold a decision, so it is heard out. */
        if ((*known & HAS_VOTED) || is_lost(agreement, rank))
            continue;
        *awaited = missing++ == 0 ? rank : *awaited;
        if (repeats || !(*known & WAS_ASKED)) {
            tt_tell(watchdog, context->job_ranks[rank], TT_VOTE_REQUEST, agreement->id, NULL, 0);
            tt_ping(agreement->watch, context->job_ranks[rank]);
        }
        *known |= WAS_ASKED;
    }
    if (missing > 0)
        return TUTTI_OK;
    struct tally *tally = agreement->draft;
    agreement->ranks[context->rank] &= (uint8_t)~GONE;
    TT_TRY(write_tally(agreement, tally));
    tally->serial = watchdog->engine->serials++;
    decide(agreement, tally);
    return TUTTI_OK;
}

static tutti_status take_turn(struct tt_agreement *agreement, bool repeats, int *awaited)
{
    const struct tt_context *context = agreement->watch->context;
    for (; agreement->coordinator != context->rank && is_lost(agreement, agreement->coordinator);
         repeats = true)
        agreement->ranks[agreement->coordinator++] |= GONE;
    if (agreement->coordinator == context->rank)
        return coordinate(agreement, repeats, awaited);
    *awaited = agreement->coordinator;
    if (!repeats)
        return TUTTI_OK;
    for (int rank = 0; rank < context->layout.size; rank++)
        agreement->ranks[rank] |= is_lost(agreement, rank) ? GONE : 0;
    TT_TRY(vote(agreement));
    tt_ping(agreement->watch, context->job_ranks[agreement->coordinator]);
    return TUTTI_OK;
}

static tutti_status accept_decision(struct tt_agreement *agreement, struct tt_verdict *verdict)
{
    const struct tt_context *context = agreement->watch->context;
    int size = context->layout.size;
    memset(agreement->ranks, 0, (size_t)size);
    mark_gone(agreement, agreement->decision);
    verdict->serial = agreement->decision->serial;
    for (int rank = 0; rank < size; rank++)
        verdict->is_gone[rank] = agreement->ranks[rank] & GONE;
    if (verdict->is_gone[context->rank])
        return TT_FAIL(TUTTI_ERR_LOST,
                       "the others go on without this rank, which some cannot reach");
    return TUTTI_OK;
}

tutti_status tt_agreement_begin(struct tt_watch *watch, struct tt_agreement **agreement)
{
    struct tt_agreement *made = malloc(sizeof *made);
    uint8_t *ranks = calloc((size_t)watch->context->layout.size, 1);
    struct tally *draft = malloc(sizeof *draft);
    if (!made || !ranks || !draft) {
        free(draft);
        free(made);
        free(ranks);
        return TT_NO_MEMORY("an agreement");
    }
    *made = (struct tt_agreement){
        .id = watch->context->id, watch->watchdog, watch, ranks, .draft = draft};
    tt_list_append(&watch->watchdog->agreements, &made->link);
    *agreement = made;
    return TUTTI_OK;
}

tutti_status tt_agreement_advance(struct tt_agreement *agreement, struct tt_verdict *verdict,
                                  bool *is_over)
{
    *is_over = agreement->decision != NULL;
    if (*is_over)
        return accept_decision(agreement, verdict);
    int64_t now = agreement->watchdog->clock.now;
    bool repeats = now >= agreement->next_repeat;
    if (repeats)
        agreement->next_repeat = now + REPEAT_AFTER;
    int awaited = 0;
    TT_TRY(take_turn(agreement, repeats, &awaited));
    return tt_watch_peer(agreement->watch, agreement->watch->context->job_ranks[awaited],
                         &agreement->stall, (uint64_t)awaited + 1, "agreeing on who is gone");
}

void tt_agreement_end(struct tt_agreement *agreement)
{
    free(agreement->ranks);
    free(agreement->draft);
    agreement->watch = NULL;
    agreement->ranks = NULL;
    agreement->draft = NULL;
}

void tt_agreements_free(struct tt_watchdog *watchdog)
{
    TT_FOR_EACH (at, &watchdog->agreements) {
        struct tt_agreement *agreement = TT_CONTAINER(at, struct tt_agreement, link);
        free(agreement->decision);
        free(agreement);
    }
}
