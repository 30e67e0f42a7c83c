/* The data path.
 *
 * The bytes of an RDMA write may land in any order, so nobody polls a ring. Each write into one
 * carries immediate data, whose completion proves that it, and every earlier write on the queue
 * pair, has landed. The immediate gives its length, and returns freed slots for free. */
#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#include "net/verbs/rail.h"

enum {
    LENGTH_BITS = 20,
    COMPLETION_BATCH = 16
};

static bool has_room(const struct tt_rail *rail, const struct tt_connection *connection)
{
    return connection->posted - connection->completed < (uint32_t)rail->send_depth &&
           rail->signal_budget > 0;
}

static bool post(struct tt_rail *rail, struct tt_connection *connection, enum tt_work work,
                 struct ibv_send_wr *request)
{
    /* A request holds its place in the queue until it or a later one is signalled and polled. */
    if (connection->posted + 1 - connection->signalled >= (uint32_t)rail->send_depth / 4)
        request->send_flags |= IBV_SEND_SIGNALED;
    request->wr_id = tt_work_id(work, connection->posted + 1);
    struct ibv_send_wr *refused = NULL;
    int cause = ibv_post_send(connection->qp, request, &refused);
    if (cause != 0) {
        tt_ibv_fail("ibv_post_send", cause);
        tt_connection_fail(rail, connection);
        return false;
    }
    connection->posted++;
    if (request->send_flags & IBV_SEND_SIGNALED) {
        connection->signalled = connection->posted;
        connection->signals_pending++;
        rail->signal_budget--;
    }
    return true;
}

static uint32_t slots_for(size_t bytes)
{
    return (uint32_t)tt_divide_up(bytes, TT_RING_SLOT);
}

static size_t ring_offset(uint32_t slot)
{
    return (size_t)(slot % TT_RING_SLOTS) * TT_RING_SLOT;
}

/* `request` names the data, if there is any. */
static bool write_to_ring(struct tt_rail *rail, struct tt_connection *connection,
                          struct ibv_send_wr *request, size_t bytes)
{
    uint32_t credit = connection->slots_read - connection->slots_credited;
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->imm_data = htobe32(credit << LENGTH_BITS | (uint32_t)bytes);
    request->wr.rdma.remote_addr = connection->ring_address + ring_offset(connection->slots_sent);
    request->wr.rdma.rkey = connection->ring_key;
    if (!post(rail, connection, TT_WORK_RING, request))
        return false;
    connection->slots_credited += credit;
    connection->slots_sent += slots_for(bytes);
    return true;
}

static size_t send_bytes(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    struct tt_rail *rail = tt_rail_of(self);
    struct tt_connection *connection = tt_connection_get(rail, peer);
    if (connection && !connection->can_send)
        tt_hello_call(rail, connection);
    if (!connection || !connection->can_send || !has_room(rail, connection))
        return 0;
    size_t offset = ring_offset(connection->slots_sent);
    size_t free_slots = TT_RING_SLOTS - (connection->slots_sent - connection->slots_freed);
    size_t room = tt_min(free_slots * TT_RING_SLOT, TT_RING_BYTES - offset);
    if (room == 0)
        return 0;

    struct ibv_sge pieces[2];
    struct ibv_send_wr request = {.sg_list = pieces};
    size_t bytes = parts[0].iov_len + parts[1].iov_len;
    if (bytes <= tt_min(room, connection->max_inline)) {
        request.send_flags = IBV_SEND_INLINE;
        for (int i = 0; i < 2; i++)
            if (parts[i].iov_len > 0)
                pieces[request.num_sge++] =
                    (struct ibv_sge){(uintptr_t)parts[i].iov_base, (uint32_t)parts[i].iov_len, 0};
    } else {
        char *staged = connection->rings->out + offset;
        bytes = tt_copy_parts(staged, room, parts);
        pieces[request.num_sge++] =
            (struct ibv_sge){(uintptr_t)staged, (uint32_t)bytes, connection->out_region->lkey};
    }
    return write_to_ring(rail, connection, &request, bytes) ? bytes : 0;
}

/* For streams that flow one way. False if the credit is due and must wait for room. */
static bool return_credit(struct tt_rail *rail, struct tt_connection *connection)
{
    if (connection->failed ||
        connection->slots_read - connection->slots_credited < TT_RING_SLOTS / 2)
        return true;
    return has_room(rail, connection) &&
           write_to_ring(rail, connection, &(struct ibv_send_wr){0}, 0);
}

static void read_ring(struct tt_rail *rail, struct tt_connection *connection, uint32_t immediate)
{
    size_t bytes = immediate & ((1U << LENGTH_BITS) - 1);
    uint32_t credit = immediate >> LENGTH_BITS;
    size_t offset = ring_offset(connection->slots_read);
    if (offset + bytes > TT_RING_BYTES ||
        credit > connection->slots_sent - connection->slots_freed) {
        tt_set_error("it overran its ring");
        tt_connection_fail(rail, connection);
        return;
    }
    connection->can_send = true; /* it has connected, even if its last hello was lost */
    connection->slots_freed += credit;
    tt_stream_deliver(rail->base.net, connection->peer, connection->rings->in + offset, bytes);
    connection->slots_read += slots_for(bytes);
    rail->credits_pending |= !return_credit(rail, connection);
}

static void handle_completion(struct tt_rail *rail, const struct ibv_wc *completion)
{
    enum tt_work work = (enum tt_work)(completion->wr_id >> 32);
    if (work == TT_WORK_HELLO_IN || work == TT_WORK_HELLO_OUT) {
        tt_hello_completed(rail, completion);
        return;
    }
    rail->receives_owed += work == TT_WORK_RECEIVE;
    struct tt_connection *connection = tt_connection_of_qp(rail, completion->qp_num);
    if (!connection || connection->failed)
        return;
    if (completion->status != IBV_WC_SUCCESS) {
        tt_set_error("%s (vendor error %#x)", tt_ibv.wc_status_str(completion->status),
                     completion->vendor_err);
        tt_connection_fail(rail, connection);
    } else if (work == TT_WORK_RECEIVE) {
        read_ring(rail, connection, be32toh(completion->imm_data));
    } else {
        connection->completed = (uint32_t)completion->wr_id;
        connection->signals_pending--;
        rail->signal_budget++;
        if (work == TT_WORK_DIRECT)
            tt_stream_written(rail->base.net, connection->peer);
    }
}

static void return_all_credit(struct tt_rail *rail)
{
    rail->credits_pending = false;
    TT_FOR_EACH (at, &rail->all)
        rail->credits_pending |= !return_credit(rail, TT_CONTAINER(at, struct tt_connection, link));
}

static void fail_all(struct tt_rail *rail, tutti_status status)
{
    struct tt_failure failure;
    tt_failure_keep(&failure, status);
    TT_FOR_EACH (at, &rail->all) {
        tt_failure_raise(&failure);
        tt_connection_fail(rail, TT_CONTAINER(at, struct tt_connection, link));
    }
}

static bool poll_completions(struct tt_transport *self)
{
    struct tt_rail *rail = tt_rail_of(self);
    struct ibv_wc completions[COMPLETION_BATCH];
    int count = ibv_poll_cq(rail->cq, COMPLETION_BATCH, completions);
    for (int i = 0; i < count; i++)
        handle_completion(rail, &completions[i]);

    if (TT_UNLIKELY(count < 0))
        fail_all(rail, tt_ibv_fail("ibv_poll_cq", EIO));
    else if (TT_UNLIKELY(tt_rail_post_receives(rail) != TUTTI_OK))
        fail_all(rail, TUTTI_ERR_TRANSPORT);
    if (TT_UNLIKELY(rail->credits_pending))
        return_all_credit(rail);
    return count > 0;
}

static void expose(struct tt_transport *self, void *data, size_t bytes, bool to_peer,
                   struct tt_region *region)
{
    struct tt_rail *rail = tt_rail_of(self);
    /* A source asks for no right at all, so that it may be read-only memory. */
    int access = to_peer ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
    struct ibv_mr *registered = tt_ibv.reg_mr(rail->pd, data, bytes, access);
    if (registered) {
        *region = (struct tt_region){registered, to_peer ? registered->rkey : registered->lkey};
    } else if (!rail->advised_of_memlock) {
        rail->advised_of_memlock = true;
        tt_ibv_fail("ibv_reg_mr", errno);
        tt_say("rank %d copies large messages, which is slower: %s", rail->context.boot->rank,
               tutti_last_error());
    }
}

static void conceal(struct tt_transport *self, struct tt_region *region)
{
    (void)self;
    tt_ibv.dereg_mr(region->handle);
    region->handle = NULL;
}

static size_t write_direct(struct tt_transport *self, int peer, const struct tt_region *region,
                           struct iovec data, struct tt_target target)
{
    struct tt_rail *rail = tt_rail_of(self);
    struct tt_connection *connection = tt_connection_get(rail, peer);
    if (!connection || !has_room(rail, connection))
        return 0;
    size_t bytes = tt_min(data.iov_len, tt_min(rail->port.attributes.max_msg_sz, 1024 * TT_MIB));
    struct ibv_sge source = {(uintptr_t)data.iov_base, (uint32_t)bytes, region->key};
    struct ibv_send_wr request = {
        .sg_list = &source,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {target.address, target.key},
    };
    return post(rail, connection, TT_WORK_DIRECT, &request) ? bytes : 0;
}

static bool is_drained(struct tt_transport *self)
{
    struct tt_rail *rail = tt_rail_of(self);
    bool drained = true;
    TT_FOR_EACH (at, &rail->all) {
        struct tt_connection *connection = TT_CONTAINER(at, struct tt_connection, link);
        if (connection->failed || connection->completed == connection->posted)
            continue;
        drained = false;
        /* An empty write, signalled, tells when the unsignalled ones before it are through. */
        struct ibv_send_wr marker = {.send_flags = IBV_SEND_SIGNALED};
        if (connection->signalled != connection->posted && has_room(rail, connection))
            write_to_ring(rail, connection, &marker, 0);
    }
    return drained;
}

static int arm(struct tt_transport *self)
{
    struct tt_rail *rail = tt_rail_of(self);
    struct ibv_cq *cq = NULL;
    void *unused = NULL;
    while (tt_ibv.get_cq_event(rail->channel, &cq, &unused) == 0)
        tt_ibv.ack_cq_events(cq, 1);
    return ibv_req_notify_cq(rail->cq, 0) == 0 ? rail->channel->fd : -1;
}

static void describe(struct tt_transport *self, int peer, char *text, size_t room)
{
    struct tt_rail *rail = tt_rail_of(self);
    tt_connection_describe(rail, peer >= 0 ? rail->connections[peer] : NULL, text, room);
}

static void close_verbs(struct tt_transport *self)
{
    tt_rail_close(tt_rail_of(self));
    free(tt_rail_of(self));
}

tutti_status tt_verbs_open(const struct tt_transport_context *context,
                           struct tt_transport **transport)
{
    static const struct tt_transport_ops ops = {
        .id = TT_TRANSPORT_VERBS,
        /* Up to here, two copies cost less than a handshake and two registrations. */
        .eager_limit = 64 * TT_KIB,
        .send = send_bytes,
        .poll = poll_completions,
        .is_drained = is_drained,
        .describe = describe,
        .close = close_verbs,
        .arm = arm,
        .expose = expose,
        .conceal = conceal,
        .write = write_direct,
    };
    struct tt_rail *rail = calloc(1, sizeof *rail);
    if (!rail)
        return tt_boot_agree(context->boot, TT_NO_MEMORY("the verbs transport"));
    rail->base = (struct tt_transport){&ops, context->net};
    rail->context = *context;
    tutti_status status = tt_boot_agree(context->boot, tt_rail_open(rail));
    if (status == TUTTI_OK)
        status = tt_boot_publish(context->boot, &rail->address, sizeof rail->address, &rail->round);
    if (status == TUTTI_OK)
        *transport = &rail->base;
    else
        close_verbs(&rail->base);
    return status;
}
