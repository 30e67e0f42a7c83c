#include "engine/agreement.h"

#include <stdlib.h>

#include "base/clock.h"
#include "engine/notices.h"
#include "engine/wait.h"
#include "engine/watchdog.h"

#define REPEAT_AFTER (200 * TT_MILLISECOND)

enum {
    SUMMONED_AT_ONCE = 32,
    MOST_RUNS = 2000,
};

/* A ballot or a decision. Ranks are mostly lost by the node, so it lists runs of them. */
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
    SUMMONED = 1 << 2,
};

struct agreement {
    struct tt_link link;
    uint64_t id;
    struct tt_context *context; /* these two are NULL once its caller has left */
    uint8_t *ranks;
    int chair;
    struct tally *decision;
    struct tally *draft; /* on its way in or out, while `context` is set; too large for a stack */
};

static size_t bytes_of(const struct tally *tally)
{
    return offsetof(struct tally, runs) + tally->count * sizeof *tally->runs;
}

static tutti_status write_tally(const struct agreement *agreement, struct tally *tally)
{
    tally->serial = 0;
    tally->count = 0;
    for (int rank = 0; rank < agreement->context->layout.size; rank++) {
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

static void mark_gone(struct agreement *agreement, const struct tally *tally)
{
    for (uint32_t i = 0; i < tally->count; i++)
        for (int rank = tally->runs[i].first; rank < tally->runs[i].end; rank++)
            agreement->ranks[rank] |= GONE;
}

static void send_tally(struct tt_engine *engine, const struct agreement *agreement, int peer,
                       enum tt_notice_kind kind, const struct tally *tally)
{
    tt_notify(engine, peer, kind, agreement->id, tally, bytes_of(tally));
}

/* A chair tells even those that it counts as gone, in case only a link to them failed. */
static void decide(struct agreement *agreement, const struct tally *tally)
{
    const struct tt_context *context = agreement->context;
    agreement->decision = malloc(bytes_of(tally));
    if (!agreement->decision)
        return; /* it comes again */
    memcpy(agreement->decision, tally, bytes_of(tally));
    for (int rank = 0; agreement->chair == context->rank && rank < context->layout.size; rank++)
        if (rank != context->rank)
            send_tally(context->engine, agreement, context->job_ranks[rank], TT_DECISION, tally);
}

static tutti_status vote(struct agreement *agreement)
{
    const struct tt_context *context = agreement->context;
    TT_TRY(write_tally(agreement, agreement->draft));
    send_tally(context->engine, agreement, context->job_ranks[agreement->chair], TT_BALLOT,
               agreement->draft);
    return TUTTI_OK;
}

static struct agreement *find(struct tt_engine *engine, uint64_t id)
{
    TT_FOR_EACH (at, &engine->agreements)
        if (TT_CONTAINER(at, struct agreement, link)->id == id)
            return TT_CONTAINER(at, struct agreement, link);
    return NULL;
}

void tt_agreement_hear(struct tt_engine *engine, const struct tt_letter *notice)
{
    struct agreement *agreement = find(engine, notice->envelope.context);
    uint64_t kind = notice->envelope.tag;
    if (agreement && agreement->decision && kind != TT_DECISION)
        send_tally(engine, agreement, notice->peer, TT_DECISION, agreement->decision);
    /* A lost chair's last words must not undo a ballot for the next. */
    if (!agreement || agreement->decision || !agreement->context ||
        tt_net_loss(engine->net, notice->peer))
        return;
    const struct tt_context *context = agreement->context;
    int sender = tt_context_rank_of(context, notice->peer);
    struct tally *tally = agreement->draft;
    if (kind == TT_SUMMONS && sender == agreement->chair)
        vote(agreement);
    if (sender < 0 || !read_tally(notice->data, context->layout.size, tally))
        return;
    if (kind == TT_DECISION) {
        decide(agreement, tally);
    } else if (kind == TT_BALLOT) {
        mark_gone(agreement, tally);
        agreement->ranks[sender] |= HAS_VOTED;
    }
}

/* So is one that has gone on to tutti_finalize, unless this agreement is made there. */
static bool is_lost(const struct agreement *agreement, int rank)
{
    const struct tt_context *context = agreement->context;
    int peer = context->job_ranks[rank];
    return tt_net_loss(context->engine->net, peer) ||
           (context->engine->has_left[peer] && !context->is_twin);
}

/* Sets `awaited` to a rank whose ballot is missing, or to this one. */
static tutti_status preside(struct agreement *agreement, bool repeats, int *awaited)
{
    struct tt_context *context = agreement->context;
    struct tt_engine *engine = context->engine;
    int missing = 0;
    *awaited = context->rank;
    for (int rank = context->rank + 1; rank < context->layout.size && missing < SUMMONED_AT_ONCE;
         rank++) {
        uint8_t *known = &agreement->ranks[rank];
        *known |= is_lost(agreement, rank) ? GONE : 0;
        /* One that others have lost may still hold a decision, so it is heard out. */
        if ((*known & HAS_VOTED) || is_lost(agreement, rank))
            continue;
        *awaited = missing++ == 0 ? rank : *awaited;
        if (repeats || !(*known & SUMMONED)) {
            tt_notify(engine, context->job_ranks[rank], TT_SUMMONS, agreement->id, NULL, 0);
            tt_call_roll(engine, context->id, context->job_ranks[rank]);
        }
        *known |= SUMMONED;
    }
    if (missing > 0)
        return TUTTI_OK;
    struct tally *tally = agreement->draft;
    agreement->ranks[context->rank] &= (uint8_t)~GONE;
    TT_TRY(write_tally(agreement, tally));
    tally->serial = engine->serials++;
    decide(agreement, tally);
    return TUTTI_OK;
}

static tutti_status take_turn(struct agreement *agreement, bool repeats, int *awaited)
{
    const struct tt_context *context = agreement->context;
    for (; agreement->chair != context->rank && is_lost(agreement, agreement->chair);
         repeats = true)
        agreement->ranks[agreement->chair++] |= GONE;
    if (agreement->chair == context->rank)
        return preside(agreement, repeats, awaited);
    *awaited = agreement->chair;
    if (!repeats)
        return TUTTI_OK;
    for (int rank = 0; rank < context->layout.size; rank++)
        agreement->ranks[rank] |= is_lost(agreement, rank) ? GONE : 0;
    TT_TRY(vote(agreement));
    tt_call_roll(context->engine, context->id, context->job_ranks[agreement->chair]);
    return TUTTI_OK;
}

static tutti_status await_decision(struct agreement *agreement)
{
    struct tt_context *context = agreement->context;
    struct tt_engine *engine = context->engine;
    struct tt_waiter waiter = {0};
    struct tt_stall stall = {0};
    int64_t next_repeat = 0;
    while (!agreement->decision) {
        bool repeats = engine->clock >= next_repeat;
        int awaited = 0;
        next_repeat = repeats ? engine->clock + REPEAT_AFTER : next_repeat;
        TT_TRY(take_turn(agreement, repeats, &awaited));
        if (tt_watchdog_watch_peer(context, context->job_ranks[awaited], &stall,
                                   (uint64_t)awaited + 1, "agreeing on who is gone"))
            return TUTTI_ERR_TIMEOUT;
        tt_wait_a_little(engine, &waiter);
    }
    return TUTTI_OK;
}

static tutti_status accept_decision(struct agreement *agreement, struct tt_verdict *verdict)
{
    const struct tt_context *context = agreement->context;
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

tutti_status tt_agree_on_survivors(struct tt_context *context, struct tt_verdict *verdict)
{
    struct tt_engine *engine = context->engine;
    struct agreement *agreement = malloc(sizeof *agreement);
    uint8_t *ranks = calloc((size_t)context->layout.size, 1);
    struct tally *draft = malloc(sizeof *draft);
    if (!agreement || !ranks || !draft) {
        free(draft);
        free(agreement);
        free(ranks);
        return TT_NO_MEMORY("an agreement");
    }
    *agreement = (struct agreement){.id = context->id, context, ranks, .draft = draft};
    tt_engine_lock(engine);
    tt_list_append(&engine->agreements, &agreement->link);
    engine->waiters++;
    tutti_status status = await_decision(agreement);
    if (status == TUTTI_OK)
        status = accept_decision(agreement, verdict);
    tt_wait_for_backlog(engine, 0);
    engine->waiters--;
    agreement->context = NULL;
    agreement->ranks = NULL;
    agreement->draft = NULL;
    tt_engine_unlock(engine);
    free(draft);
    free(ranks);
    return status;
}

void tt_agreements_free(struct tt_engine *engine)
{
    TT_FOR_EACH (at, &engine->agreements) {
        struct agreement *agreement = TT_CONTAINER(at, struct agreement, link);
        free(agreement->decision);
        free(agreement);
    }
}
