/* Questions, their answers, and news of failure. */
#include "engine/notices.h"

#include <stdio.h>

#include "base/clock.h"
#include "engine/agreement.h"
#include "engine/awaited.h"
#include "engine/blame.h"
#include "engine/census.h"
#include "engine/suspects.h"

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

struct reader {
    struct tt_engine *engine;
    bool are_calls_current;
};

/* A notice must not overtake an add to a counter, so while one is under way only life is shown. */
static void tell_call(const struct tt_context *context, int peer, enum tt_notice_kind kind,
                      const struct tt_signature *call, struct iovec data)
{
    struct tt_transport *nic = context->arrivals.transport;
    if (nic && nic->one_sided->is_adding(nic, peer))
        kind = kind == TT_QUESTION ? TT_ROLL_CALL : TT_PRESENT;
    tt_net_notify(context->engine->net,
                  &(struct tt_letter){peer, {context->id, kind, *call}, data});
}

void tt_ask(struct tt_context *context, int peer, const struct tt_signature *call)
{
    struct tt_signature calls[TT_HISTORY];
    size_t count = tt_history_list(&context->history, calls);
    tell_call(context, peer, TT_QUESTION, call, (struct iovec){calls, count * sizeof *calls});
    tt_suspect(context->engine, peer);
}

void tt_call_roll(struct tt_engine *engine, uint64_t context, int peer)
{
    tt_notify(engine, peer, TT_ROLL_CALL, context, NULL, 0);
    tt_suspect(engine, peer);
}

static void tell_failure(const struct tt_context *context, int peer, enum tt_notice_kind kind)
{
    struct bad_news news = {context->failed_call, context->dead_rank, context->failure.status, ""};
    memcpy(news.text, context->failure.text, sizeof news.text);
    tt_notify(context->engine, peer, kind, context->id, &news, sizeof news);
}

/* Along a ring and a de Bruijn graph: six notices a rank, log2(size) hops, and a way round any dead
 * rank. One that hears nothing still learns when it asks. */
void tt_spread_failure(struct tt_context *context)
{
    int64_t rank = context->rank;
    int64_t size = context->layout.size;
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
        if (first == i)
            tell_failure(context, context->job_ranks[told[i]], TT_RUMOUR);
    }
}

static void hear_failure(struct tt_context *context, const struct tt_letter *notice)
{
    struct tt_engine *engine = context->engine;
    struct bad_news news;
    if (notice->data.iov_len != sizeof news)
        return;
    memcpy(&news, notice->data.iov_base, sizeof news);
    if (news.status == TUTTI_OK || news.status > TUTTI_ERR_LOST)
        return;
    /* Calls before the one that failed can still end well. */
    uint32_t next = atomic_load_explicit(&context->finished, memory_order_acquire) + 1;
    if (notice->envelope.tag == TT_RUMOUR && news.status != TUTTI_ERR_LOST &&
        tt_is_later(news.call, next))
        return;
    bool has_victim =
        news.dead_rank != engine->rank && tt_context_rank_of(context, news.dead_rank) >= 0;
    if (has_victim) {
        tt_set_error("its process has ended, as rank %d found", notice->peer);
        tt_net_give_up(engine->net, news.dead_rank, true);
    }
    tt_context_lose(context, has_victim ? news.dead_rank : engine->rank,
                    TT_FAIL(news.status, "%.*s", TT_ERROR_MAX - 1, news.text));
}

void tt_spread_warning(struct tt_engine *engine, const char *text)
{
    if (engine->warned_at != 0 && engine->clock - engine->warned_at < QUIET_AFTER_WARNING)
        return;
    engine->warned_at = engine->clock + 1;
    if (engine->rank == 0)
        tt_say("%s", text);
    else
        tt_notify(engine, (engine->rank - 1) / WARNING_FAN_IN, TT_WARNING, 0, text, strlen(text));
}

/* A notice arrives after all that its sender sent before. So if only the sender's own call could
 * end this rank's wait, and it is past that call, the wait would never end. */
static const struct tt_request *request_in_vain(const struct reader *reader,
                                                const struct tt_context *context, int peer)
{
    const struct tt_request *request = tt_context_current(context);
    if (!reader->are_calls_current || !request || !tt_may_advance(request) ||
        context->inquiry.deadline)
        return NULL;
    return tt_must_act(request, peer) ? request : NULL;
}

static void hear_position(const struct reader *reader, struct tt_context *context, int peer,
                          const struct tt_signature *theirs)
{
    const struct tt_request *request = request_in_vain(reader, context, peer);
    if (request && tt_is_later(theirs->call, request->call.signature.call))
        tt_context_fail(context,
                        tt_blame_mismatch(context, peer, &request->call.signature, theirs));
}

static void hear_freed(const struct reader *reader, struct tt_context *context, int peer,
                       const struct tt_signature *asked)
{
    const struct tt_request *request = request_in_vain(reader, context, peer);
    char where[TT_CALL_TEXT];
    char call[TT_SIGNATURE_TEXT];
    char them[TT_RANK_TEXT];
    if (request && request->call.signature.call == asked->call)
        tt_context_fail(context,
                        TT_FAIL(TUTTI_ERR_PEER, "%s, %s: %s has freed the communicator",
                                tt_call_text(context, asked->call, where),
                                tt_signature_text(asked, call), tt_rank_text(context, peer, them)));
}

static tutti_status compare_call(const struct tt_context *context, int peer,
                                 const struct tt_signature *theirs)
{
    struct tt_signature mine;
    if (tt_has_refused(context, theirs->call))
        return tt_blame_refusal(context);
    if (tt_history_find(&context->history, theirs->call, &mine) && !tt_is_same_call(&mine, theirs))
        return tt_blame_mismatch(context, peer, &mine, theirs);
    return TUTTI_OK;
}

static tutti_status examine(const struct tt_context *context, const struct tt_letter *question)
{
    const struct tt_signature *asked = &question->envelope.signature;
    struct tt_signature calls[TT_HISTORY];
    size_t count = tt_min(question->data.iov_len / sizeof *calls, TT_HISTORY);
    memcpy(calls, question->data.iov_base, count * sizeof *calls);
    for (size_t i = 0; i < count; i++)
        TT_TRY(compare_call(context, question->peer, &calls[i]));
    TT_TRY(compare_call(context, question->peer, asked));
    if (!context->engine->is_leaving || context->is_twin ||
        !tt_is_later(asked->call, tt_history_calls(&context->history)))
        return TUTTI_OK;
    char where[TT_CALL_TEXT];
    char call[TT_SIGNATURE_TEXT];
    char me[TT_RANK_TEXT];
    return TT_FAIL(TUTTI_ERR_PEER, "%s, %s: %s called tutti_finalize",
                   tt_call_text(context, asked->call, where), tt_signature_text(asked, call),
                   tt_rank_text(context, context->engine->rank, me));
}

static void answer_question(struct tt_context *context, const struct tt_letter *question)
{
    tutti_status status = examine(context, question);
    if (status != TUTTI_OK)
        tt_context_fail(context, status);
    uint32_t next = atomic_load_explicit(&context->finished, memory_order_acquire) + 1;
    if (context->failure.status != TUTTI_OK)
        tell_failure(context, question->peer, TT_FAILURE);
    else
        tell_call(context, question->peer, TT_POSITION, &(struct tt_signature){.call = next},
                  (struct iovec){NULL, 0});
}

/* A rank may be asked about a communicator that it has yet to get: while it shrinks one, or if the
 * ranks make it without waiting for each other. */
static bool has_freed(const struct tt_engine *engine, uint64_t id)
{
    if (!(id & TT_NAMED_BY_CALLER))
        return engine->shrinkings == 0;
    for (size_t i = 0; i < TT_REMEMBERED_FREES; i++)
        if (engine->freed[i] == id)
            return true;
    return false;
}

static void answer_stranger(struct tt_engine *engine, const struct tt_letter *question)
{
    struct tt_letter answer = {question->peer, .envelope = question->envelope};
    answer.envelope.tag = has_freed(engine, question->envelope.context) ? TT_FREED : TT_PRESENT;
    tt_net_notify(engine->net, &answer);
}

static void answer_roll_call(struct tt_engine *engine, const struct tt_context *context, int peer)
{
    if (context && context->failure.status != TUTTI_OK)
        tell_failure(context, peer, TT_FAILURE);
    tt_notify(engine, peer, engine->is_leaving ? TT_FAREWELL : TT_PRESENT, 0, NULL, 0);
}

static void pass_on_warning(struct tt_engine *engine, struct iovec data)
{
    char text[2 * TT_ERROR_MAX];
    snprintf(text, sizeof text, "%.*s", (int)tt_min(data.iov_len, sizeof text),
             (const char *)data.iov_base);
    tt_spread_warning(engine, text);
}

static void read_notice(const struct tt_letter *notice, void *argument)
{
    const struct reader *reader = argument;
    struct tt_engine *engine = reader->engine;
    struct tt_context *context = tt_context_find(engine, notice->envelope.context);
    uint64_t kind = notice->envelope.tag;
    engine->notices_read++;
    tt_suspect_clear(engine, notice->peer);
    if (kind == TT_QUESTION && context)
        answer_question(context, notice);
    else if (kind == TT_QUESTION)
        answer_stranger(engine, notice);
    else if (kind == TT_POSITION && context)
        hear_position(reader, context, notice->peer, &notice->envelope.signature);
    else if (kind == TT_FREED && context)
        hear_freed(reader, context, notice->peer, &notice->envelope.signature);
    else if ((kind == TT_FAILURE || kind == TT_RUMOUR) && context)
        hear_failure(context, notice);
    else if (kind == TT_ROLL_CALL)
        answer_roll_call(engine, context, notice->peer);
    else if (kind == TT_FAREWELL)
        engine->has_left[notice->peer] = true;
    else if (kind == TT_WARNING)
        pass_on_warning(engine, notice->data);
    else if (kind >= TT_CENSUS_ORDER && kind <= TT_CENSUS_RETURN)
        tt_census_hear(engine, notice);
    else if (kind >= TT_SUMMONS && kind <= TT_DECISION)
        tt_agreement_hear(engine, notice);
}

bool tt_notices_read(struct tt_engine *engine, bool are_calls_current)
{
    return tt_net_read_notices(engine->net, read_notice,
                               &(struct reader){engine, are_calls_current});
}
