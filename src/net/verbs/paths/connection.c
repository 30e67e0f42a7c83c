/* Opens, connects and closes the RC queue pair of a path. */
#include <stdlib.h>

#include "net/verbs/state.h"

enum {
    PSN_MASK = 0xffffff
};

/* The peer may write the inbound ring and nothing else. Without rings, segments are sends. */
static void try_rings(struct tt_path *path)
{
    struct tt_connection *connection = path->connection;
    const struct tt_rail *rail = path->rail;
    if (tt_rail_has(rail, TT_FEATURE_RINGS) && path->theirs->has_srq &&
        rail->connections <= rail->settings->rc_peers &&
        tt_pool_open(&connection->ring_in, rail->pd, 1, TT_RING_BYTES,
                     IBV_ACCESS_REMOTE_WRITE | tt_rail_ordering(rail)) == TUTTI_OK &&
        tt_pool_open(&connection->ring_out, rail->pd, 1, TT_RING_BYTES, 0) == TUTTI_OK) {
        connection->hello.ring_address = (uintptr_t)connection->ring_in.memory;
        connection->hello.ring_key = connection->ring_in.region->rkey;
        return;
    }
    tt_pool_close(&connection->ring_in);
    tt_pool_close(&connection->ring_out);
}

tutti_status tt_connection_prepare(struct tt_path *path, struct ibv_qp_attr initial, int mask)
{
    struct tt_connection *connection = path->connection;
    struct tt_rail *rail = path->rail;
    initial.qp_state = IBV_QPS_INIT;
    initial.qp_access_flags = tt_rail_remote_access(rail);
    TT_TRY(tt_qp_modify(connection->queue.qp, initial, mask | IBV_QP_ACCESS_FLAGS));
    if (rail->srq)
        return TUTTI_OK;
    if (rail->free_completions < TT_PRIVATE_RECEIVES + rail->size.depth)
        return TT_FAIL(TUTTI_ERR_TRANSPORT,
                       "without a shared receive queue, it can have only %d connections",
                       rail->connections - 1);
    tutti_status status = tt_pool_open(&connection->receives, rail->pd, TT_PRIVATE_RECEIVES,
                                       TT_SEGMENT_BYTES, tt_rail_ordering(rail));
    rail->free_completions -= connection->receives.count;
    return status == TUTTI_OK ? tt_rail_post_pool(rail, connection->queue.qp, &connection->receives)
                              : status;
}

static tutti_status try_to_open(struct tt_path *path)
{
    struct tt_rail *rail = path->rail;
    struct tt_connection *connection = path->connection = calloc(1, sizeof *connection);
    if (!connection)
        return TT_NO_MEMORY("a connection");
    tt_list_append(&rail->verbs->connections, &connection->link);
    rail->connections++;
    path->remote->holds++;
    TT_TRY(
        tt_queue_open(&connection->queue, rail, IBV_QPT_RC, rail->srq ? 0 : TT_PRIVATE_RECEIVES));
    connection->queue.path = path;
    connection->hello = tt_hello_for(path, TT_HELLO_CONNECT);
    connection->hello.qp = connection->queue.qp->qp_num;
    /* The PSN differs from job to job, so a stray packet for a reused queue pair is dropped. */
    connection->hello.first_psn =
        (uint32_t)tt_hash(rail->secret + path->generation, &connection->hello.qp,
                          sizeof connection->hello.qp) &
        PSN_MASK;
    try_rings(path);
    if (tt_rail_uses_cm(rail))
        return TUTTI_OK;
    return tt_connection_prepare(
        path,
        (struct ibv_qp_attr){.pkey_index = rail->port.pkey_index, .port_num = rail->nic.number},
        IBV_QP_PKEY_INDEX | IBV_QP_PORT);
}

tutti_status tt_connection_open(struct tt_path *path)
{
    if (try_to_open(path) == TUTTI_OK)
        return TUTTI_OK;
    /* Cached registrations may have taken all the memory that can be locked. */
    tt_connection_close(path);
    tt_registry_shrink(&path->rail->verbs->registry);
    return try_to_open(path);
}

void tt_connection_adopt_ring(struct tt_connection *connection, const struct tt_hello *theirs)
{
    connection->ring_address = connection->ring_in.memory ? theirs->ring_address : 0;
    connection->ring_key = theirs->ring_key;
    if (connection->ring_address == 0) {
        tt_pool_close(&connection->ring_in);
        tt_pool_close(&connection->ring_out);
        connection->hello.ring_address = 0;
    }
}

tutti_status tt_connection_complete(struct tt_path *path, const struct tt_hello *theirs)
{
    struct tt_connection *connection = path->connection;
    const struct tt_rail_address *mine = &path->rail->address;
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)tt_min(mine->mtu, path->theirs->mtu),
        .rq_psn = theirs->first_psn,
        .dest_qp_num = theirs->qp,
        .ah_attr = path->route,
        .max_dest_rd_atomic = mine->reads,
        .min_rnr_timer = TT_RNR_DELAY,
    };
    TT_TRY(tt_qp_modify(connection->queue.qp, receiving,
                        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    TT_TRY(tt_queue_start_sending(&connection->queue, connection->hello.first_psn,
                                  (uint8_t)tt_min(mine->reads, path->theirs->reads)));
    tt_connection_adopt_ring(connection, theirs);
    connection->hello.their_qp = theirs->qp;
    connection->can_receive = true;
    return TUTTI_OK;
}

void tt_connection_close(struct tt_path *path)
{
    struct tt_connection *connection = path->connection;
    if (!connection)
        return;
    if (connection->id)
        tt_cm.destroy_id(connection->id);
    path->rail->free_completions += connection->receives.count + connection->queue.bare_left;
    tt_list_remove(&connection->link);
    path->remote->ring = NULL;
    /* The remote may now be forgotten, and with it that its ring has been used. */
    if (path->remote->has_used_ring)
        tt_reopen_window(tt_contact_of(path->remote));
    tt_queue_close(&connection->queue);
    tt_pool_close(&connection->receives);
    tt_pool_close(&connection->ring_in);
    tt_pool_close(&connection->ring_out);
    free(connection);
    path->connection = NULL;
    path->rail->connections--;
    path->remote->holds--;
}
