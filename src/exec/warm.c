#include "exec/warm.h"

#include <stdlib.h>

#include "base/clock.h"

/* A warm call polls the network alone, and keeps the lock. So it does that only for about as long
 * as a few crossings take, which is this long or so many polls. */
#define LONGEST_SPIN (20 * TT_MICROSECOND)
#define MOST_MEMORY (64 * TT_KIB)

enum {
    POLLS = 1000,
    POLLS_ON_A_SHARED_CORE = 16,
};

/* ---- Binding ---- */

static bool is_transfer(const struct tt_move *move)
{
    return move->kind == TT_STEP_SEND || move->kind == TT_STEP_RECEIVE;
}

/* Whether the moves are a round of small transfers with other nodes, and with each at most one each
 * way. */
static bool is_exchange(const struct tt_context *context, const struct tt_move *first,
                        const struct tt_move *end)
{
    const struct tt_transport *remote = tt_net_remote(context->engine->net);
    const int *node_of = context->layout.node_of;
    if (!remote || !remote->ops->send_whole || end[-1].kind != TT_STEP_WAIT)
        return false;
    for (const struct tt_move *move = first; move < end - 1; move++) {
        if (!is_transfer(move) || move->bytes > TT_PART_MAX ||
            node_of[move->peer] == node_of[context->rank])
            return false;
        for (const struct tt_move *earlier = first; earlier < move; earlier++)
            if (earlier->kind == move->kind && earlier->peer == move->peer)
                return false;
    }
    return true;
}

/* Returns how many parts it has written. */
static int bind_parts(const struct tt_execution *execution, const struct tt_warm_step *step,
                      enum tt_step_kind kind, struct tt_exchange_part *parts)
{
    const struct tt_fragment *fragment = execution->pipeline->fragments;
    int count = 0;
    for (const struct tt_move *move = step->first; move < step->end; move++)
        if (move->kind == kind)
            parts[count++] = (struct tt_exchange_part){
                execution->context->job_ranks[move->peer],
                .tag = tt_tag_within_call(fragment, move), (uint32_t)move->bytes,
                tt_pointer_to(fragment, kind == TT_STEP_SEND ? move->from : move->to)};
    return count;
}

static void bind_reduction(const struct tt_execution *execution, struct tt_warm_step *step)
{
    const struct tt_fragment *fragment = execution->pipeline->fragments;
    const struct tt_move *move = step->first;
    step->kind = TT_WARM_REDUCE;
    step->to = tt_pointer_to(fragment, move->to);
    step->operands[move->peer] = tt_pointer_to(fragment, move->own);
    step->operands[1 - move->peer] = tt_pointer_to(fragment, move->from);
    step->elements = move->bytes / execution->call.blocks.unit;
}

/* A step ends where no transfer is open, and a multicast takes the moves that it may skip along. */
static const struct tt_move *end_of_step(const struct tt_move *first, const struct tt_move *last)
{
    bool has_transfers = false;
    const struct tt_move *move = first;
    do {
        has_transfers = is_transfer(move) || (has_transfers && move->kind != TT_STEP_WAIT);
        if (move->kind == TT_STEP_MULTICAST)
            return last;
    } while (++move < last && has_transfers);
    return move;
}

static void bind_steps(struct tt_warm_schedule *warm, const struct tt_execution *execution)
{
    const struct tt_move *last = warm->moves + warm->length;
    struct tt_exchange_part *parts = warm->parts;
    struct tt_warm_step *step = warm->steps;
    for (const struct tt_move *move = warm->moves; move < last; move = step++->end) {
        *step = (struct tt_warm_step){TT_WARM_MOVES, move, .end = end_of_step(move, last)};
        if (is_exchange(execution->context, move, step->end)) {
            step->kind = TT_WARM_EXCHANGE;
            step->exchange.sends = parts;
            parts += bind_parts(execution, step, TT_STEP_SEND, parts);
            step->exchange.receives = parts;
            parts += bind_parts(execution, step, TT_STEP_RECEIVE, parts);
            step->exchange.end = parts;
        } else if (move->kind == TT_STEP_REDUCE && move->width == 2 &&
                   tt_is_plain(&execution->call.reduction)) {
            bind_reduction(execution, step);
        }
    }
}

bool tt_warm_open(struct tt_warm_schedule *warm, struct tt_execution *execution)
{
    struct tt_context *context = execution->context;
    /* A barrier by counters is counted as its pipeline begins. */
    if ((context->counters.sets && execution->call.problem.collective == TT_BARRIER) ||
        !tt_runs_one_schedule(execution))
        return false;
    execution->stage = &execution->call;
    bool has_begun = tt_pipeline_begin_kept(execution) == TUTTI_OK;
    struct tt_pipeline *pipeline = warm->pipeline = execution->pipeline;
    if (!has_begun || pipeline->chunks != 1)
        return false;
    const struct tt_compiled *compiled = pipeline->cached->compiled;
    size_t length = warm->length = compiled->length;
    size_t each = sizeof *warm->moves + sizeof *warm->steps + sizeof *warm->parts;
    if (length == 0 ||
        length * each + pipeline->tables.iov_len + pipeline->scratch.iov_len > MOST_MEMORY)
        return false;
    warm->moves = calloc(length, sizeof *warm->moves);
    warm->steps = calloc(length + 1, sizeof *warm->steps);
    warm->parts = calloc(length, sizeof *warm->parts);
    if (!warm->moves || !warm->steps || !warm->parts)
        return false;
    memcpy(warm->moves, compiled->moves, length * sizeof *warm->moves);
    warm->frame = (struct tt_frame){
        TT_FRAME_EAGER, .envelope = {context->id, .signature = execution->call.signature}};
    warm->plan = *pipeline->cached->plan;
    warm->polls = context->engine->node.is_oversubscribed ? POLLS_ON_A_SHARED_CORE : POLLS;
    bind_steps(warm, execution);
    pipeline->cached = NULL;
    return true;
}

void tt_warm_close(struct tt_warm_schedule *warm)
{
    if (warm->pipeline)
        tt_pipeline_free(warm->pipeline);
    free(warm->moves);
    free(warm->steps);
    free(warm->parts);
}

/* ---- Leaving moves to the executor ---- */

/* Puts the pipeline in the state that it would have just before a step. */
static struct tt_fragment *go_to(const struct tt_warm_schedule *warm,
                                 struct tt_execution *execution, const struct tt_warm_step *step)
{
    struct tt_pipeline *pipeline = execution->pipeline = warm->pipeline;
    struct tt_fragment *fragment = pipeline->fragments;
    int node_moves = 0;
    for (const struct tt_move *move = warm->moves; move < step->first; move++)
        node_moves += move->kind >= TT_STEP_NODE_REDUCE;
    execution->call.signature = warm->frame.envelope.signature;
    pipeline->chunks_done = 0;
    pipeline->past_node_move[0] = node_moves > 0;
    pipeline->past_node_move[1] = node_moves > 1;
    fragment->chunk = 0;
    fragment->node_moves_made = node_moves;
    fragment->move = step->first;
    fragment->end = step->end;
    return fragment;
}

bool tt_warm_make_moves(const struct tt_warm_schedule *warm, struct tt_execution *execution,
                        const struct tt_warm_step *step)
{
    const struct tt_engine *engine = execution->context->engine;
    struct tt_fragment *fragment = go_to(warm, execution, step);
    int64_t deadline = 0;
    for (int polls = 0; tt_fragment_advance(execution, fragment) == TUTTI_OK; polls++) {
        if (fragment->move == fragment->end) {
            tt_regions_release(&warm->pipeline->regions, engine->net, false);
            return true;
        }
        if (tt_net_has_unhandled(engine->net) || (deadline != 0 && tt_now() > deadline) ||
            (polls > 0 && engine->node.is_oversubscribed))
            break;
        if (polls == 1)
            deadline = tt_now() + LONGEST_SPIN;
        tt_net_progress(engine->net);
    }
    fragment->end = warm->moves + warm->length;
    return false;
}

/* Starting a transfer neither fails nor waits. */
bool tt_warm_hand_over(const struct tt_warm_schedule *warm, struct tt_execution *execution,
                       const struct tt_warm_step *step)
{
    struct tt_fragment *fragment = go_to(warm, execution, step);
    const struct tt_exchange_part *sends = step->exchange.sends;
    const struct tt_exchange_part *receives = step->exchange.receives;
    for (const struct tt_move *move = step->first; is_transfer(move); move++) {
        if ((move->kind == TT_STEP_SEND ? sends++ : receives++)->is_done)
            continue;
        fragment->move = move;
        fragment->end = move + 1;
        tt_fragment_advance(execution, fragment);
    }
    fragment->move = step->end - 1;
    fragment->end = warm->moves + warm->length;
    return false;
}
