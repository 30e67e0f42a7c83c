/* Runs one round of a small collective with no transfers. */
#include "net/peer.h"

/* Takes the awaited parts that have come as unexpected messages. One that differs is left there,
 * for its transfer to find. */
static __attribute__((noinline)) void take_early_parts(struct tt_net *net,
                                                       const struct tt_exchange *exchange)
{
    const struct tt_envelope *own = &net->exchange_frame->envelope;
    for (const struct tt_exchange_part *part = exchange->receives; part < exchange->end; part++) {
        struct tt_index_key key = {own->context, (uint64_t)own->signature.call << 32 | part->tag,
                                   part->peer};
        struct tt_index_entry *entry = part->is_done ? NULL : tt_index_find(&net->unexpected, key);
        struct tt_unexpected *early =
            entry ? TT_CONTAINER(entry, struct tt_unexpected, entry) : NULL;
        if (!early || !tt_is_awaited_part(net, part, &early->frame))
            continue;
        struct tt_peer *peer = net->peers[part->peer];
        tt_unexpected_match(net, peer, early);
        tt_take_awaited_part(net, peer, early->data);
        tt_unexpected_release(net, early);
    }
}

/* The parts from `first_open` on have not been looked at. */
static __attribute__((noinline)) bool give_up(struct tt_net *net,
                                              const struct tt_exchange *exchange,
                                              const struct tt_exchange_part *first_open)
{
    for (struct tt_exchange_part *part = exchange->sends; part < exchange->end; part++) {
        if (part >= first_open || part < exchange->receives)
            part->is_done = part < first_open;
        else if (!part->is_done)
            net->peers[part->peer]->awaited = NULL;
    }
    return false;
}

/* A sender that never waits runs out of its ring's credit, and so hears soon if it is to pause. */
bool tt_net_exchange(struct tt_net *net, struct tt_frame *frame, const struct tt_exchange *exchange,
                     int polls)
{
    struct tt_exchange_part *part = exchange->sends;
    if (TT_UNLIKELY(!tt_list_is_empty(&net->busy) || net->has_unhandled))
        return give_up(net, exchange, part);
    for (; part < exchange->receives; part++) {
        const struct tt_peer *peer = net->peers[part->peer];
        frame->bytes = part->bytes;
        frame->envelope.tag = (uint64_t)frame->envelope.signature.call << 32 | part->tag;
        if (TT_UNLIKELY(!peer || peer->has_paused_me ||
                        !net->remote->ops->send_whole(net->remote, part->peer, frame, part->data)))
            return give_up(net, exchange, part);
    }
    net->exchange_frame = frame;
    net->awaited_parts = 0;
    for (; part < exchange->end; part++) {
        struct tt_peer *peer = net->peers[part->peer];
        if (TT_UNLIKELY(!peer))
            return give_up(net, exchange, part);
        peer->awaited = part;
        part->is_done = false;
        net->awaited_parts++;
    }
    for (size_t early = 0; net->awaited_parts > 0;) {
        if (TT_UNLIKELY(net->unexpected.entries != early)) {
            take_early_parts(net, exchange);
            early = net->unexpected.entries;
            continue;
        }
        if (TT_UNLIKELY(--polls < 0))
            return give_up(net, exchange, exchange->end);
        net->remote->ops->poll_once(net->remote);
    }
    return true;
}
