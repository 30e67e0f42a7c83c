/* Warm calls: small blocking collectives between nodes that repeat an earlier one, buffers and all.
 *
 * Such a call needs no checks, no plan and no set-up. Its moves are bound to its buffers once: each
 * round becomes an exchange, which posts straight into the peers' rings, and a plain reduction
 * becomes a call of its kernel. All other moves are left to the executor. So is the rest of the
 * call as soon as a peer is late, since a warm call keeps its position in an ordinary pipeline. */
#ifndef TT_EXEC_WARM_H
#define TT_EXEC_WARM_H

#include "exec/pipeline.h"

struct tt_warm_step {
    enum {
        TT_WARM_END,
        TT_WARM_EXCHANGE,
        TT_WARM_REDUCE,
        TT_WARM_MOVES,
    } kind;
    const struct tt_move *first; /* of those that it stands for */
    const struct tt_move *end;
    struct tt_exchange exchange;
    char *to;
    const char *operands[2];
    size_t elements;
};

struct tt_warm_schedule {
    struct tt_pipeline *pipeline;
    struct tt_frame frame;
    struct tt_plan plan;
    int polls;             /* for which it waits for a round */
    struct tt_move *moves; /* a copy, since the cache may drop its own */
    size_t length;
    struct tt_warm_step *steps;
    struct tt_exchange_part *parts;
};

/* Binds the call of an execution that has been reset, and needs the engine's lock. Returns false if
 * the call does not qualify, or there is no memory. `warm` must be zeroed, and needs closing. */
bool tt_warm_open(struct tt_warm_schedule *warm, struct tt_execution *execution);
void tt_warm_close(struct tt_warm_schedule *warm);

/* These two are for tt_warm_run. Where they return false, the execution is ready for the queue. */
bool tt_warm_make_moves(const struct tt_warm_schedule *warm, struct tt_execution *execution,
                        const struct tt_warm_step *step);
bool tt_warm_hand_over(const struct tt_warm_schedule *warm, struct tt_execution *execution,
                       const struct tt_warm_step *step);

/* Runs a call whose `frame` has its new signature, with the engine's lock, and returns whether it
 * is over. If not, it goes on through tt_execution_advance, where a failure will show again. */
TT_FOLDED bool tt_warm_run(struct tt_warm_schedule *warm, struct tt_execution *execution)
{
    struct tt_context *context = execution->context;
    struct tt_net *net = context->engine->net;
    context->last_pattern = NULL;
    context->last_plan = &warm->plan;
    for (const struct tt_warm_step *step = warm->steps; step->kind != TT_WARM_END; step++) {
        if (step->kind == TT_WARM_EXCHANGE) {
            if (!tt_net_exchange(net, &warm->frame, &step->exchange, warm->polls))
                return tt_warm_hand_over(warm, execution, step);
        } else if (step->kind == TT_WARM_REDUCE) {
            execution->call.reduction.combine(step->to, step->operands[0], step->operands[1],
                                              step->elements, NULL);
        } else if (!tt_warm_make_moves(warm, execution, step)) {
            return false;
        }
    }
    return true;
}

#endif
