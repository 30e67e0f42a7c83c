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
    IS_BYPASSED = 1 << 3, /* an ancestor of it has lost it, and has taken its place as parent */
};

struct tt_agreement {
    struct tt_link link;
    uint64_t id;
    struct tt_watchdog *watchdog;
    struct tt_watch *watch; /* these two are NULL once it has ended */
    uint8_t *ranks;
    struct tt_stall stall;
    int64_t next_repeat;
    int lowest;   /* rank that is not lost */
    int voted_to; /* the parent that has this rank's vote, or -1 */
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

/* A rank that has gone on to tutti_finalize counts as lost, unless this agreement is made there. */
static bool is_lost(const struct tt_agreement *agreement, int rank)
{
    const struct tt_context *context = agreement->watch->context;
    int peer = context->job_ranks[rank];
    return rank != context->rank &&
           ((agreement->ranks[rank] & IS_BYPASSED) || tt_net_loss(context->engine->net, peer) ||
            (agreement->watchdog->has_left[peer] && !context->is_shadow));
}

static int above(int rank)
{
    return (rank + 1) / 2 - 1;
}

static bool is_ancestor(int ancestor, int rank)
{
    while (rank > ancestor)
        rank = above(rank);
    return rank == ancestor;
}

/* The root is its own parent. */
static int find_parent(struct tt_agreement *agreement)
{
    while (is_lost(agreement, agreement->lowest))
        agreement->lowest++;
    for (int rank = above(agreement->watch->context->rank); rank >= 0; rank = above(rank))
        if (!is_lost(agreement, rank))
            return rank;
    return agreement->lowest;
}

/* Returns the child that follows `after`, which is -1 at first, or else -1. It walks the subtree in
 * preorder, and goes below only this rank and lost ones. The root walks the whole tree. */
static int next_child(const struct tt_agreement *agreement, int after)
{
    const struct tt_context *context = agreement->watch->context;
    int top = agreement->lowest == context->rank ? 0 : context->rank;
    int rank = after < 0 ? top : after;
    for (bool is_new = after < 0;; is_new = true) {
        if (is_new && rank < context->layout.size) {
            if (rank != context->rank && !is_lost(agreement, rank))
                return rank;
            rank = 2 * rank + 1;
            continue;
        }
        while (rank != top && rank % 2 == 0)
            rank = above(rank);
        if (rank == top)
            return -1;
        rank++;
    }
}

static void tell_decision(const struct tt_agreement *agreement, int rank, int source)
{
    const struct tt_context *context = agreement->watch->context;
    if (rank >= 0 && rank != source && rank != context->rank)
        send_tally(agreement, context->job_ranks[rank], TT_DECISION, agreement->decision);
}

/* The decision goes to all this rank's neighbours in the tree but its source. A rank that is
 * counted as gone hears it from below, in case only its link to its parent has failed. */
static void decide(struct tt_agreement *agreement, const struct tally *tally, int source)
{
    agreement->decision = malloc(bytes_of(tally));
    if (!agreement->decision)
        return; /* The decision will be sent again. */
    memcpy(agreement->decision, tally, bytes_of(tally));
    int parent = find_parent(agreement);
    int first_parent = above(agreement->watch->context->rank);
    tell_decision(agreement, parent, source);
    if (first_parent != parent)
        tell_decision(agreement, first_parent, source);
    for (int child = next_child(agreement, -1); child >= 0; child = next_child(agreement, child))
        tell_decision(agreement, child, source);
}

/* A request from further up says that the ranks in between are lost to it. One from a rank that
 * takes itself for the root is heeded only once this rank has lost all lower ones too. */
static void hear_request(struct tt_agreement *agreement, int sender)
{
    const struct tt_context *context = agreement->watch->context;
    int parent = find_parent(agreement);
    if (sender < parent && (is_ancestor(sender, context->rank) || sender == agreement->lowest))
        for (int rank = above(context->rank); rank > sender; rank = above(rank))
            agreement->ranks[rank] |= IS_BYPASSED;
    if (find_parent(agreement) == sender)
        agreement->voted_to = -1;
    else if (agreement->lowest < sender)
        tt_ping(agreement->watch, context->job_ranks[agreement->lowest]);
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
    if (!agreement || agreement->decision || !agreement->watch)
        return;
    const struct tt_context *context = agreement->watch->context;
    int sender = tt_context_rank_of(context, message->peer);
    /* A lost parent's last words must not undo a vote for the next. */
    if (sender < 0 || tt_net_loss(watchdog->engine->net, message->peer) ||
        (agreement->ranks[sender] & IS_BYPASSED))
        return;
    struct tally *tally = agreement->draft;
    if (kind == TT_VOTE_REQUEST)
        hear_request(agreement, sender);
    if (!read_tally(message->data, context->layout.size, tally))
        return;
    if (kind == TT_DECISION) {
        decide(agreement, tally, sender);
    } else if (kind == TT_VOTE) {
        mark_gone(agreement, tally);
        agreement->ranks[sender] |= HAS_VOTED;
    }
}

/* Returns a child whose vote is missing, or -1. One that only others have lost may still hold a
 * decision, so it is heard out. */
static int ask_children(struct tt_agreement *agreement, bool repeats)
{
    const struct tt_context *context = agreement->watch->context;
    int awaited = -1;
    int missing = 0;
    for (int child = next_child(agreement, -1); child >= 0 && missing < ASKED_AT_ONCE;
         child = next_child(agreement, child)) {
        uint8_t *known = &agreement->ranks[child];
        if (*known & HAS_VOTED)
            continue;
        awaited = missing++ == 0 ? child : awaited;
        if (repeats || !(*known & WAS_ASKED)) {
            tt_tell(agreement->watchdog, context->job_ranks[child], TT_VOTE_REQUEST, agreement->id,
                    NULL, 0);
            tt_ping(agreement->watch, context->job_ranks[child]);
        }
        *known |= WAS_ASKED;
    }
    return awaited;
}

/* A rank with no ancestor left must find the root. Ranks die by the node, so it tries many at once.
 */
static void watch_parent(struct tt_agreement *agreement, int parent)
{
    const struct tt_context *context = agreement->watch->context;
    int tried = is_ancestor(parent, context->rank) ? 1 : ASKED_AT_ONCE;
    for (int rank = parent; rank < tt_min_int(parent + tried, context->rank); rank++)
        tt_ping(agreement->watch, context->job_ranks[rank]);
}

static tutti_status write_own_tally(struct tt_agreement *agreement)
{
    const struct tt_context *context = agreement->watch->context;
    for (int rank = 0; rank < context->layout.size; rank++)
        agreement->ranks[rank] |= is_lost(agreement, rank) ? GONE : 0;
    if (agreement->lowest == context->rank)
        agreement->ranks[context->rank] &= (uint8_t)~GONE;
    return write_tally(agreement, agreement->draft);
}

/* Sets `awaited` to the rank that this one waits for, or to itself. */
static tutti_status take_turn(struct tt_agreement *agreement, bool repeats, int *awaited)
{
    const struct tt_context *context = agreement->watch->context;
    int parent = find_parent(agreement);
    int child = ask_children(agreement, repeats);
    *awaited = child >= 0 ? child : parent;
    if (repeats)
        watch_parent(agreement, parent);
    if (child >= 0 || (agreement->voted_to == parent && !repeats))
        return TUTTI_OK;
    TT_TRY(write_own_tally(agreement));
    if (parent == context->rank) {
        agreement->draft->serial = agreement->watchdog->engine->serials++;
        decide(agreement, agreement->draft, parent);
    } else {
        send_tally(agreement, context->job_ranks[parent], TT_VOTE, agreement->draft);
        agreement->voted_to = parent;
    }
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
        .id = watch->context->id, watch->watchdog, watch, ranks, .voted_to = -1, .draft = draft};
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
