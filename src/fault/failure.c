#include "fault/failure.h"

#include <stdlib.h>

#include "base/clock.h"
#include "fault/suspects.h"

#define QUIET_AFTER_WARNING (60 * TT_SECOND)

enum {
    WARNING_FAN_IN = 16
};

struct bad_news {
    uint32_t call;
    int32_t dead_rank;
    uint32_t status;
    char text[TT_ERROR_MAX];
};

void tt_tell_failure(const struct tt_watch *watch, int peer, enum tt_control_kind kind)
{
    const struct tt_context *context = watch->context;
    struct bad_news news = {watch->failed_call, watch->dead_rank, context->failure.status, ""};
    memcpy(news.text, context->failure.text, sizeof news.text);
    tt_tell(watch->watchdog, peer, kind, context->id, &news, sizeof news);
}

/* The news goes along a ring and a de Bruijn graph. That takes six messages a rank and log2(size)
 * hops, and has a way round any dead rank. A rank that hears nothing still learns when it asks. */
static void spread_failure(const struct tt_watch *watch)
{
    int64_t rank = watch->context->rank;
    int64_t size = watch->context->layout.size;
    int64_t told[] = {rank,
                      (rank + 1) % size,
                      (rank + size - 1) % size,
                      2 * rank % size,
                      (2 * rank + 1) % size,
                      rank / 2,
                      (rank + size) / 2};
    for (size_t i = 1; i < TT_LENGTH(told); i++) {
        size_t first = 0;
        while (told[first] != told[i])
            first++;
        if (first < i)
            continue;
        tt_tell_failure(watch, watch->context->job_ranks[told[i]], TT_FAILURE_GOSSIP);
        tt_knock(watch->watchdog, watch->context->job_ranks[told[i]]);
    }
}

void tt_comm_fail(struct tt_watch *watch, tutti_status status)
{
    struct tt_context *context = watch->context;
    if (tt_has_failed(context))
        return;
    tt_failure_keep(&context->failure, status);
    atomic_store_explicit(&context->is_busy, true, memory_order_release);
    watch->failed_call = atomic_load_explicit(&context->finished, memory_order_acquire) + 1;
    spread_failure(watch);
}

void tt_comm_fail_by_loss(struct tt_watch *watch, int peer, tutti_status status)
{
    if (!tt_has_failed(watch->context) && tt_net_has_died(watch->context->engine->net, peer))
        watch->dead_rank = peer;
    tt_comm_fail(watch, status);
}

tutti_status tt_comm_fail_by_choice(struct tt_watch *watch, const char *reason)
{
    const struct tt_context *context = watch->context;
    char comm[TT_COMM_TEXT];
    char me[TT_RANK_TEXT];
    tt_comm_fail(watch,
                 TT_FAIL(TUTTI_ERR_ABORTED, "%s aborted %s: %s", tt_own_rank_text(context, me),
                         tt_comm_text(context, comm), reason));
    return TUTTI_ERR_ABORTED;
}

void tt_comm_abort(struct tt_watch *watch, const char *reason)
{
    struct tt_failure earlier;
    tt_failure_keep(&earlier, TUTTI_OK);
    tt_engine_lock(watch->context->engine);
    tt_comm_fail_by_choice(watch, reason);
    tt_engine_unlock(watch->context->engine);
    tt_failure_raise(&earlier);
}

tutti_status tt_comm_refuse(struct tt_watch *watch, tutti_status status)
{
    struct tt_context *context = watch->context;
    struct tt_refusals *refusals = &watch->refusals;
    tt_engine_lock(context->engine);
    uint32_t call = ++context->history.calls;
    if (!refusals->reason || refusals->last + 1 != call) {
        free(refusals->reason);
        refusals->reason = strdup(tutti_last_error());
        refusals->first = call;
    }
    refusals->last = call;
    if (!context->current)
        atomic_store_explicit(&context->finished, call, memory_order_release);
    tt_engine_unlock(context->engine);
    return status;
}

void tt_hear_failure(struct tt_watch *watch, const struct tt_active_message *message)
{
    const struct tt_context *context = watch->context;
    struct tt_engine *engine = context->engine;
    struct bad_news news;
    if (message->data.iov_len != sizeof news)
        return;
    memcpy(&news, message->data.iov_base, sizeof news);
    if (news.status == TUTTI_OK || news.status > TUTTI_ERR_LOST)
        return;
    /* Calls before the one that failed can still end well. */
    uint32_t next = atomic_load_explicit(&context->finished, memory_order_acquire) + 1;
    if (message->envelope.tag == TT_FAILURE_GOSSIP && news.status != TUTTI_ERR_LOST &&
        tt_is_later(news.call, next))
        return;
    bool has_victim =
        news.dead_rank != engine->rank && tt_context_rank_of(context, news.dead_rank) >= 0;
    if (has_victim) {
        tt_set_error("its process has ended, as rank %d found", message->peer);
        tt_net_give_up(engine->net, news.dead_rank, true);
    }
    tt_comm_fail_by_loss(watch, has_victim ? news.dead_rank : engine->rank,
                         TT_FAIL(news.status, "%.*s", TT_ERROR_MAX - 1, news.text));
}

void tt_spread_warning(struct tt_watchdog *watchdog, const char *text)
{
    struct tt_run_clock *clock = &watchdog->clock;
    int rank = watchdog->engine->rank;
    if (clock->warned_at != 0 && tt_now() - clock->warned_at < QUIET_AFTER_WARNING)
        return;
    clock->warned_at = tt_now();
    if (rank == 0) {
        tt_say("%s", text);
        return;
    }
    int parent = (rank - 1) / WARNING_FAN_IN;
    tt_tell(watchdog, parent, TT_WARNING, 0, text, strlen(text));
    tt_knock(watchdog, parent);
}
