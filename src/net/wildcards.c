/* Receives from any peer. One waits in an index of its own until a message matches it, and is from
 * then on a plain receive from that message's sender. */
#include "net/peer.h"

void tt_net_receive_any(struct tt_net *net, struct tt_transfer *transfer)
{
    struct tt_index_key key = tt_key_for_any(&transfer->envelope);
    struct tt_index_entry *oldest = tt_index_find(&net->unexpected, key);
    if (oldest) {
        transfer->peer = TT_CONTAINER(oldest, struct tt_unexpected, for_any)->peer;
        tt_net_receive(net, transfer);
        return;
    }
    tt_transfer_reset(transfer);
    tt_list_init(&transfer->link);
    tt_index_add(&net->wildcards, &transfer->entry, key);
}

struct tt_transfer *tt_try_wildcards(struct tt_peer *peer, const struct tt_envelope *envelope,
                                     struct tt_transfer *named)
{
    struct tt_index_entry *entry = tt_index_find(&peer->net->wildcards, tt_key_for_any(envelope));
    struct tt_transfer *any = entry ? TT_CONTAINER(entry, struct tt_transfer, entry) : NULL;
    if (!any || (named && named->serial < any->serial))
        return named;
    tt_index_remove(entry);
    any->peer = peer->rank;
    if (!tt_transfer_begin(peer->net, any))
        return NULL;
    /* It goes to the front, so that a second look for the same message finds it again. */
    tt_list_append(peer->posted.next, &any->link);
    return any;
}
