#include "fault/control.h"

#include "fault/suspects.h"

/* An add to a barrier counter does not travel in the stream, so a message could overtake it and
 * make this rank seem to have skipped the barrier. While one is under way, only life is shown. */
static void tell_call(const struct tt_context *context, int peer, enum tt_control_kind kind,
                      const struct tt_signature *call, struct iovec data)
{
    struct tt_transport *nic = context->counters.transport;
    if (nic && nic->one_sided->is_adding(nic, peer))
        kind = kind == TT_QUESTION ? TT_PING : TT_PONG;
    tt_net_send_control(context->engine->net,
                        &(struct tt_active_message){peer, {context->id, kind, *call}, data});
}

void tt_ask(struct tt_watch *watch, int peer, const struct tt_signature *call)
{
    struct tt_signature calls[TT_HISTORY];
    size_t count = tt_history_list(&watch->context->history, calls);
    tell_call(watch->context, peer, TT_QUESTION, call,
              (struct iovec){calls, count * sizeof *calls});
    tt_suspect(watch->watchdog, peer);
}

void tt_ping(struct tt_watch *watch, int peer)
{
    tt_tell(watch->watchdog, peer, TT_PING, watch->context->id, NULL, 0);
    tt_suspect(watch->watchdog, peer);
}

void tt_tell_position(const struct tt_watch *watch, int peer)
{
    uint32_t next = atomic_load_explicit(&watch->context->finished, memory_order_acquire) + 1;
    tell_call(watch->context, peer, TT_POSITION, &(struct tt_signature){.call = next},
              (struct iovec){NULL, 0});
}
