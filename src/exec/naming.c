#include "exec/naming.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    CALLS_NAMED = 4
};

int tt_context_rank_of(const struct tt_context *context, int job_rank)
{
    int rank = context->layout.size - 1;
    if (job_rank >= 0 && job_rank <= rank && context->job_ranks[job_rank] == job_rank)
        return job_rank;
    while (rank >= 0 && context->job_ranks[rank] != job_rank)
        rank--;
    return rank;
}

const char *tt_rank_text(const struct tt_context *context, int peer, char text[TT_RANK_TEXT])
{
    int rank = tt_context_rank_of(context, peer);
    snprintf(text, TT_RANK_TEXT, "rank %d (%s", rank < 0 ? peer : rank,
             tt_directory_host(context->engine->directory, peer)->name);
    if (rank != peer)
        tt_append(text, TT_RANK_TEXT, ", world rank %d", peer);
    tt_append(text, TT_RANK_TEXT, ")");
    return text;
}

const char *tt_own_rank_text(const struct tt_context *context, char text[TT_RANK_TEXT])
{
    return tt_rank_text(context, context->engine->rank, text);
}

const char *tt_comm_text(const struct tt_context *context, char text[TT_COMM_TEXT])
{
    if (context->name)
        snprintf(text, TT_COMM_TEXT, "%s", context->name);
    else
        snprintf(text, TT_COMM_TEXT, "communicator %" PRIu32 ".%" PRIu32,
                 (uint32_t)((context->id & ~TT_NAMED_BY_CALLER) >> 32), (uint32_t)context->id);
    return text;
}

const char *tt_call_text(const struct tt_context *context, uint32_t call, char text[TT_CALL_TEXT])
{
    char comm[TT_COMM_TEXT];
    snprintf(text, TT_CALL_TEXT, "call %" PRIu32 " on %s", call, tt_comm_text(context, comm));
    return text;
}

const char *tt_full_call_text(const struct tt_context *context, const struct tt_signature *call,
                              char text[TT_FULL_CALL_TEXT])
{
    char where[TT_CALL_TEXT];
    char what[TT_SIGNATURE_TEXT];
    snprintf(text, TT_FULL_CALL_TEXT, "%s, %s", tt_call_text(context, call->call, where),
             tt_signature_text(call, what));
    return text;
}

const char *tt_last_algorithm_text(const struct tt_context *context, char text[TT_PLAN_TEXT])
{
    if (context->last_pattern)
        snprintf(text, TT_PLAN_TEXT, "shm-%s", context->last_pattern);
    else if (!context->last_plan || context->layout.size == 1)
        snprintf(text, TT_PLAN_TEXT, "none");
    else
        tt_plan_name(context->last_plan, text);
    return text;
}

void tt_append_history(const struct tt_context *context, char *text, size_t room)
{
    struct tt_signature calls[TT_HISTORY];
    char call[TT_SIGNATURE_TEXT];
    size_t count = tt_history_list(&context->history, calls);
    size_t first = count - tt_min(count, CALLS_NAMED);
    if (count == 0)
        tt_append(text, room, "none");
    for (size_t i = count; i-- > first;)
        tt_append(text, room, "%" PRIu32 " %s%s", calls[i].call, tt_signature_text(&calls[i], call),
                  i > first ? ", " : "");
}
