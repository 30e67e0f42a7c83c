/* Opens and closes the message layer, and answers for the state of its links. */
#include <stdlib.h>

#include "base/text.h"
#include "mem/copy.h"
#include "net/peer.h"

#define INDEXES_OF(net)                                                                            \
    {                                                                                              \
        &(net)->posted, &(net)->wildcards, &(net)->awaiting_cts, &(net)->awaiting_ready,           \
            &(net)->unexpected, &(net)->announcements, &(net)->tickets, &(net)->groups.by_context  \
    }

static size_t send_to_self(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    for (int i = 0; i < 2; i++)
        tt_stream_deliver(self->net, peer, parts[i].iov_base, parts[i].iov_len);
    return parts[0].iov_len + parts[1].iov_len;
}

tutti_status tt_net_create(int rank, int size, int peer_cache, struct tt_net **net)
{
    static const struct tt_transport_ops loop = {.eager_limit = TT_EAGER_MAX, .send = send_to_self};
    struct tt_net *made = calloc(1, sizeof *made);
    struct tt_peer **peers = calloc((size_t)size, sizeof(struct tt_peer *));
    if (!made || !peers) {
        free(made);
        free(peers);
        return TT_NO_MEMORY("the table of peers");
    }
    *made = (struct tt_net){.rank = rank,
                            .size = size,
                            .self = {.ops = &loop, .net = made},
                            .peers = peers,
                            .peer_cache = peer_cache};
    tt_list_init(&made->all);
    tt_list_init(&made->active_messages);
    tt_list_init(&made->busy);
    tt_list_init(&made->control_messages);
    tt_list_init(&made->spare_unexpected);
    tt_unexpected_stock(made);
    *net = made;
    tt_list_init(&made->groups.all);
    struct tt_index *indexes[] = INDEXES_OF(made);
    for (size_t i = 0; i < TT_LENGTH(indexes); i++)
        TT_TRY(tt_index_init(indexes[i]));
    return TUTTI_OK;
}

void tt_net_connect(struct tt_net *net, const struct tt_directory *directory,
                    struct tt_transport *local, struct tt_transport *remote)
{
    net->directory = directory;
    net->local = local;
    net->remote = remote;
}

enum tt_transport_id tt_net_transport_to(struct tt_net *net, int peer)
{
    return tt_net_route(net, peer)->ops->id;
}

struct tt_transport *tt_net_remote(const struct tt_net *net)
{
    return net->remote;
}

void tt_net_give_up(struct tt_net *net, int rank, bool has_died)
{
    struct tt_peer *peer = tt_peer_get(net, rank);
    if (!peer)
        return;
    if (!peer->lost && peer->transport->ops->give_up)
        peer->transport->ops->give_up(peer->transport, rank);
    tt_stream_lost(net, rank);
    peer->has_died |= has_died;
}

void tt_net_give_up_all(struct tt_net *net)
{
    for (int rank = 0; rank < net->size; rank++)
        if (net->peers[rank] && rank != net->rank)
            tt_net_give_up(net, rank, false);
}

bool tt_net_has_died(const struct tt_net *net, int rank)
{
    return net->peers[rank] && net->peers[rank]->has_died;
}

bool tt_net_check_liveness(struct tt_net *net, int rank)
{
    struct tt_transport *transport = tt_net_route(net, rank);
    if (transport->ops->check_liveness)
        transport->ops->check_liveness(transport, rank);
    return transport->ops->check_liveness || rank == net->rank;
}

const char *tt_net_outage(struct tt_net *net, int rank)
{
    struct tt_transport *transport = tt_net_route(net, rank);
    return transport->ops->outage ? transport->ops->outage(transport, rank) : NULL;
}

const char *tt_net_do_housekeeping(struct tt_net *net)
{
    struct tt_transport *transports[] = {net->local, net->remote};
    for (size_t i = 0; i < TT_LENGTH(transports); i++)
        if (transports[i] && transports[i]->ops->do_housekeeping)
            transports[i]->ops->do_housekeeping(transports[i]);
    tt_rendezvous_tick(net);
    bool has_warning = net->has_warning;
    net->has_warning = false;
    return has_warning ? net->warning : NULL;
}

bool tt_net_has_backlog(const struct tt_net *net)
{
    return !tt_list_is_empty(&net->busy);
}

uint64_t tt_net_bytes_moved(const struct tt_net *net, int rank)
{
    return net->peers[rank] ? net->peers[rank]->bytes_moved : 0;
}

bool tt_transfer_is_unmatched(const struct tt_transfer *transfer)
{
    uint32_t kind = transfer->frame.kind;
    return kind == TT_FRAME_NONE || kind == TT_FRAME_RTS || kind == TT_FRAME_READY ||
           kind == TT_FRAME_WAITING;
}

const char *tt_net_loss(const struct tt_net *net, int rank)
{
    const struct tt_peer *peer = net->peers[rank];
    if (!peer || !peer->lost)
        return !peer && net->is_out_of_memory ? "out of memory" : NULL;
    return peer->loss ? peer->loss : "out of memory";
}

bool tt_net_is_drained(struct tt_net *net)
{
    /* With no transfer open, outboxes hold only what nobody waits for. */
    return !net->remote || net->remote->ops->is_drained(net->remote);
}

int tt_net_doze(struct tt_net *net)
{
    return net->local ? net->local->ops->doze(net->local) : -1;
}

int tt_net_arm(struct tt_net *net)
{
    return net->remote ? net->remote->ops->arm(net->remote) : -1;
}

static void describe(struct tt_transport *transport, int peer, char *text, size_t room)
{
    tt_append(text, room, "%s", tt_transport_names[transport->ops->id]);
    if (transport->ops->describe)
        transport->ops->describe(transport, peer, text, room);
}

void tt_net_describe(struct tt_net *net, int peer, char *text, size_t room)
{
    if (peer == net->rank || (!net->local && !net->remote)) {
        tt_append(text, room, "none");
    } else if (peer >= 0) {
        describe(tt_net_route(net, peer), peer, text, room);
    } else {
        if (net->local)
            describe(net->local, -1, text, room);
        if (net->local && net->remote)
            tt_append(text, room, ", ");
        if (net->remote)
            describe(net->remote, -1, text, room);
    }
}

static void free_unexpected(struct tt_link *unexpected)
{
    TT_FOR_EACH (at, unexpected)
        free(TT_CONTAINER(at, struct tt_unexpected, link));
}

void tt_net_destroy(struct tt_net *net)
{
    if (!net)
        return;
    for (int rank = 0; rank < net->size; rank++) {
        struct tt_peer *peer = net->peers[rank];
        if (!peer)
            continue;
        tt_peer_fail_transfers(net, peer);
        free_unexpected(&peer->unexpected);
        free_unexpected(&peer->announcements);
        free(peer->loss);
        free(peer);
    }
    tt_groups_destroy(net);
    free_unexpected(&net->control_messages);
    free_unexpected(&net->active_messages);
    free_unexpected(&net->spare_unexpected);
    if (net->local)
        net->local->ops->close(net->local);
    if (net->remote)
        net->remote->ops->close(net->remote);
    struct tt_index *indexes[] = INDEXES_OF(net);
    for (size_t i = 0; i < TT_LENGTH(indexes); i++)
        tt_index_destroy(indexes[i]);
    free(net->peers);
    free(net);
}
