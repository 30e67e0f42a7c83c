/* One round of the message layer's progress. */
#include "net/peer.h"

bool tt_net_progress(struct tt_net *net)
{
    bool moved = false;
    net->unheeded_bytes = 0;
    if (TT_UNLIKELY(net->peer_count > net->peer_cache))
        tt_peers_forget_idle(net, 16);
    if (net->local)
        moved |= net->local->ops->poll(net->local);
    if (net->remote)
        moved |= net->remote->ops->poll(net->remote);
    TT_FOR_EACH (at, &net->busy)
        moved |= tt_outbox_flush(TT_CONTAINER(at, struct tt_peer, link));
    return moved;
}
