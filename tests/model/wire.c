/* What a request does at its target. */
#include <string.h>

#include "../support/reference.h"
#include "base/clock.h"
#include "model.h"

#define TRY_AGAIN IBV_WC_GENERAL_ERR /* never reported */

struct journey {
    struct local_qp *qp;
    struct request *request;
    struct queue_pair *target;
    char *data;
};

static bool has_address(const struct port *port, const struct ibv_ah_attr *path,
                        enum ibv_gid_type type)
{
    for (int i = 0; i < GIDS; i++)
        if (port->gids[i].gid_type == type &&
            memcmp(&port->gids[i].gid, &path->grh.dgid, sizeof path->grh.dgid) == 0)
            return true;
    return false;
}

static bool is_link_local(const union ibv_gid *gid)
{
    return gid->raw[0] == 0xfe && gid->raw[1] == 0x80;
}

/* RoCE v1 is not routed, so it reaches another host only within an IPv4 subnet of 24 bits.
 * Link-local GIDs reach only their own host. */
bool is_on_the_way(int from, const struct ibv_ah_attr *path, int to)
{
    const struct port *source = &model.fabric->ports[from];
    const struct port *target = &model.fabric->ports[to];
    const struct ibv_gid_entry *own = &source->gids[path->grh.sgid_index];
    if (source->fabric != target->fabric || source->is_roce != target->is_roce)
        return false;
    if (!source->is_roce)
        return path->dlid == to + 1;
    bool is_routed = own->gid_type == IBV_GID_TYPE_ROCE_V2 && path->grh.hop_limit > 1;
    bool is_in_subnet = memcmp(&own->gid, &path->grh.dgid, sizeof own->gid - 1) == 0;
    bool leaves_host =
        !is_link_local(&own->gid) && !is_link_local(&path->grh.dgid) && (is_routed || is_in_subnet);
    return has_address(target, path, own->gid_type) &&
           (leaves_host || strcmp(source->host, target->host) == 0);
}

static bool leads_to(int from, const struct ibv_ah_attr *path, int to)
{
    return !model.fabric->ports[from].is_down && !model.fabric->ports[to].is_down &&
           is_on_the_way(from, path, to);
}

static const struct port *own_port(const struct queue_pair *qp)
{
    return &model.fabric->ports[qp->port];
}

/* Two queue pairs must be in one partition, and one of them a full member. */
static bool share_partition(const struct queue_pair *a, const struct queue_pair *b)
{
    uint16_t first = own_port(a)->pkeys[a->attributes.pkey_index];
    uint16_t second = own_port(b)->pkeys[b->attributes.pkey_index];
    return ((first ^ second) & 0x7fff) == 0 && ((first | second) & 0x8000);
}

static bool is_connected_back(const struct local_qp *qp, const struct queue_pair *target)
{
    const struct ibv_qp_attr *mine = &qp->shared->attributes;
    const struct ibv_qp_attr *theirs = &target->attributes;
    return target->kind == QP_RC && theirs->dest_qp_num == qp->qp.qp_base.qp_num &&
           theirs->rq_psn == mine->sq_psn && theirs->path_mtu == mine->path_mtu &&
           leads_to(target->port, &theirs->ah_attr, qp->shared->port);
}

/* A target that is not ready just now is never given the retries that it would get in life. */
static struct queue_pair *find_target(const struct local_qp *qp, const struct request *request)
{
    const struct queue_pair *own = qp->shared;
    uint32_t index =
        (own->kind == QP_RC ? own->attributes.dest_qp_num : request->target) - FIRST_QP;
    if (index >= model.fabric->qp_count)
        return NULL;
    struct queue_pair *target = &model.fabric->qps[index];
    enum ibv_qp_state state = target->attributes.qp_state;
    if (!target->exists || (state != IBV_QPS_RTR && state != IBV_QPS_RTS) ||
        !share_partition(own, target) ||
        !leads_to(own->port,
                  own->kind == QP_RC ? &own->attributes.ah_attr : &request->ah->attributes,
                  target->port))
        return NULL;
    if (own->kind == QP_UD)
        return target->kind == QP_UD && target->attributes.qkey == request->target_key ? target
                                                                                       : NULL;
    if (own->kind == QP_DCI)
        return target->kind == QP_DCT && target->dc_key == request->target_key &&
                       target->attributes.path_mtu == own->attributes.path_mtu
                   ? target
                   : NULL;
    return is_connected_back(qp, target) ? target : NULL;
}

/* The source is read only now, so a buffer that is reused too early shows. */
static bool move_local(const struct journey *journey, bool writes)
{
    const struct request *request = journey->request;
    if (request->wr.send_flags & IBV_SEND_INLINE) {
        memcpy(journey->data, request->inline_data, request->length);
        return true;
    }
    char *data = journey->data;
    for (const struct ibv_sge *piece = request->pieces;
         piece < request->pieces + request->wr.num_sge; data += piece++->length) {
        const struct region *region =
            find_region(piece->lkey, journey->qp->shared->pd, piece->addr, piece->length,
                        writes ? IBV_ACCESS_LOCAL_WRITE : 0);
        if (!region || !(writes ? region_write(region, piece->addr, data, piece->length)
                                : region_read(region, piece->addr, data, piece->length)))
            return false;
    }
    return true;
}

static const struct region *remote_region(const struct journey *journey, uint32_t key,
                                          uint64_t start, unsigned access)
{
    const struct queue_pair *target = journey->target;
    return target->attributes.qp_access_flags & access
               ? find_region(key, target->pd, start, journey->request->length, access)
               : NULL;
}

static struct receive_queue *receives_of(const struct journey *journey)
{
    return fabric_at(journey->target->receives);
}

static enum ibv_wc_status await_receive(const struct journey *journey)
{
    if (receives_of(journey)->posted != receives_of(journey)->taken)
        return IBV_WC_SUCCESS;
    if (journey->qp->shared->attributes.rnr_retry != 7)
        return IBV_WC_RNR_RETRY_EXC_ERR;
    charge_missing_receive(journey->request, journey->target);
    return TRY_AGAIN;
}

static enum ibv_wc_status use_receive(const struct journey *journey, bool has_payload)
{
    struct receive_queue *queue = receives_of(journey);
    const struct request *request = journey->request;
    struct receive receive = queue->entries[queue->taken++ % queue->capacity];
    size_t lead = journey->target->kind == QP_UD ? sizeof(struct ibv_grh) : 0;
    struct ibv_wc wc = {
        receive.wr_id,
        IBV_WC_SUCCESS,
        has_payload ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
        .byte_len = (uint32_t)(lead + request->length),
        .imm_data = request->wr.imm_data,
        .qp_num = FIRST_QP + (uint32_t)(journey->target - model.fabric->qps),
        .src_qp = journey->qp->qp.qp_base.qp_num,
        .wc_flags = request->wr.opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM,
    };
    if (has_payload && wc.byte_len > 0) {
        const struct region *region =
            find_region(receive.buffer.lkey, queue->pd, receive.buffer.addr, receive.buffer.length,
                        IBV_ACCESS_LOCAL_WRITE);
        if (wc.byte_len > receive.buffer.length)
            wc.status = IBV_WC_LOC_LEN_ERR;
        else if (!region)
            wc.status = IBV_WC_LOC_PROT_ERR;
        else if (!region_write(region, receive.buffer.addr + lead, journey->data, request->length))
            return IBV_WC_RETRY_EXC_ERR;
    }
    complete(journey->target->receive_cq, (struct completion){wc, request->chain});
    return wc.status == IBV_WC_SUCCESS       ? wc.status
           : wc.status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR
                                             : IBV_WC_REM_OP_ERR;
}

static enum ibv_wc_status send_message(const struct journey *journey)
{
    enum ibv_wc_status status = await_receive(journey);
    if (status != IBV_WC_SUCCESS)
        return status;
    return move_local(journey, false) ? use_receive(journey, true) : IBV_WC_LOC_PROT_ERR;
}

/* A defect spoils a write's first byte, and reports success. */
static bool is_spoiled(const struct journey *journey, const struct region *region)
{
    unsigned defects = own_port(journey->qp->shared)->defects;
    return ((defects & BREAKS_DC) && journey->qp->shared->kind == QP_DCI) ||
           ((defects & BREAKS_LARGE_WRITES) && journey->request->length > 100000) ||
           ((defects & BREAKS_STREAMS) && journey->request->stream > 0) ||
           ((defects & BREAKS_DEVICE_MEMORY) && region->is_device_memory) ||
           ((defects & BREAKS_ODP) && (region->access & IBV_ACCESS_ON_DEMAND)) ||
           ((defects & BREAKS_RELAXED_ORDERING) && (region->access & IBV_ACCESS_RELAXED_ORDERING));
}

/* When it is late, the end of a write lands some time before its start. */
static enum ibv_wc_status write_remote(const struct journey *journey)
{
    struct request *request = journey->request;
    bool has_immediate = request->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    uint64_t start = request->wr.wr.rdma.remote_addr;
    const struct region *region =
        remote_region(journey, request->wr.wr.rdma.rkey, start, IBV_ACCESS_REMOTE_WRITE);
    if (!move_local(journey, false))
        return IBV_WC_LOC_PROT_ERR;
    if (!region && request->length > 0)
        return IBV_WC_REM_ACCESS_ERR;
    bool is_inline = request->wr.send_flags & IBV_SEND_INLINE;
    if (charge_page_fault(request, region) ||
        (!is_inline && request->wr.num_sge > 0 &&
         charge_page_fault(request, region_of(request->pieces->lkey))))
        return TRY_AGAIN;
    enum ibv_wc_status status = has_immediate ? await_receive(journey) : IBV_WC_SUCCESS;
    if (status != IBV_WC_SUCCESS)
        return status;
    if (region && is_spoiled(journey, region))
        journey->data[0] ^= 1;
    if (region && (int64_t)region->length > model.counters.widest_key)
        model.counters.widest_key = (int64_t)region->length;
    size_t skipped = model.is_late && !request->is_half_done ? request->length / 2 : 0;
    size_t end = request->is_half_done ? request->length / 2 : request->length;
    if (end > 0 && !region_write(region, start + skipped, journey->data + skipped, end - skipped))
        return IBV_WC_RETRY_EXC_ERR;
    request->is_half_done = skipped > 0;
    if (request->is_half_done)
        return TRY_AGAIN;
    return has_immediate ? use_receive(journey, false) : IBV_WC_SUCCESS;
}

static enum ibv_wc_status read_remote(const struct journey *journey)
{
    const struct ibv_send_wr *wr = &journey->request->wr;
    const struct region *region =
        remote_region(journey, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, IBV_ACCESS_REMOTE_READ);
    if (!region)
        return IBV_WC_REM_ACCESS_ERR;
    if (!region_read(region, wr->wr.rdma.remote_addr, journey->data, journey->request->length))
        return IBV_WC_RETRY_EXC_ERR;
    return move_local(journey, true) ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

/* It reads and then writes, so it is atomic among NICs and not against a CPU. */
static enum ibv_wc_status change_word(const struct journey *journey)
{
    const struct ibv_send_wr *wr = &journey->request->wr;
    const struct region *region = remote_region(
        journey, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, IBV_ACCESS_REMOTE_ATOMIC);
    uint64_t before = 0;
    if (!region)
        return IBV_WC_REM_ACCESS_ERR;
    if (wr->wr.atomic.remote_addr % sizeof before != 0)
        return IBV_WC_REM_INV_REQ_ERR;
    if (!region_read(region, wr->wr.atomic.remote_addr, &before, sizeof before))
        return IBV_WC_RETRY_EXC_ERR;
    uint64_t after = before + wr->wr.atomic.compare_add;
    if (region->is_device_memory && (own_port(journey->target)->defects & BREAKS_DEVICE_ATOMICS))
        after = htobe64(be64toh(before) + wr->wr.atomic.compare_add);
    if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
        after = before == wr->wr.atomic.compare_add ? wr->wr.atomic.swap : before;
    region_write(region, wr->wr.atomic.remote_addr, &after, sizeof after);
    memcpy(journey->data, &before, sizeof before);
    model.counters.atomics++;
    model.counters.device_memory_atomics += region->is_device_memory;
    return move_local(journey, true) ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

static enum ibv_wc_status travel(const struct journey *journey)
{
    enum ibv_wr_opcode opcode = journey->request->wr.opcode;
    if (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM)
        return send_message(journey);
    if (opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        return write_remote(journey);
    if (journey->target->kind == QP_RC && journey->target->attributes.max_dest_rd_atomic == 0)
        return IBV_WC_REM_INV_REQ_ERR;
    return opcode == IBV_WR_RDMA_READ ? read_remote(journey) : change_word(journey);
}

static bool is_in_group(const struct queue_pair *qp, const union ibv_gid *group)
{
    for (int i = 0; i < MAX_GROUPS && qp->exists; i++)
        if (memcmp(&qp->groups[i], group, sizeof *group) == 0)
            return true;
    return false;
}

/* Each member has its own luck. When requests are late, a tenth of them get the datagram twice. */
static enum ibv_wc_status send_to_group(struct journey journey)
{
    const struct port *source = own_port(journey.qp->shared);
    model.counters.multicasts++;
    for (uint32_t i = 0; i < model.fabric->qp_count; i++) {
        journey.target = &model.fabric->qps[i];
        const struct port *port = own_port(journey.target);
        if (!is_in_group(journey.target, &journey.request->ah->attributes.grh.dgid) ||
            port->fabric != source->fabric || port->is_down || source->is_down ||
            (port->defects & BREAKS_MULTICAST) ||
            random_below(&model.random, 100) < model.datagram_loss)
            continue;
        send_message(&journey);
        if (model.is_late && random_below(&model.random, 10) == 0)
            send_message(&journey);
    }
    return IBV_WC_SUCCESS;
}

/* A test's faults wait for requests that leave their process. */
static bool is_loopback(const struct local_qp *qp, const struct queue_pair *target)
{
    return target && target->pd == qp->shared->pd;
}

bool carry_out(struct local_qp *qp, struct request *request)
{
    static char data[MAX_MESSAGE];
    struct local_device *device = device_of(qp->qp.qp_base.context);
    bool is_datagram = qp->shared->kind == QP_UD;
    bool may_fail = !is_datagram && !is_loopback(qp, find_target(qp, request));
    if (may_fail && device->down_after-- == 0) {
        model.fabric->ports[device->port].is_down = true;
        device->up_at = device->down_for > 0 ? tt_now() + device->down_for * TT_MILLISECOND : 0;
    }
    if (device->up_at != 0 && tt_now() >= device->up_at)
        model.fabric->ports[device->port].is_down = false;
    bool is_lost = is_datagram ? random_below(&model.random, 100) < model.datagram_loss
                               : may_fail && device->fail_after-- == 0;
    struct journey journey = {qp, request, is_lost ? NULL : find_target(qp, request), data};
    enum ibv_wc_status status = IBV_WC_RETRY_EXC_ERR;
    if (is_datagram && request->target == MULTICAST_QP)
        status = send_to_group(journey);
    else if (journey.target)
        status = travel(&journey);
    if (is_datagram && status != IBV_WC_LOC_PROT_ERR)
        status = IBV_WC_SUCCESS;
    /* Soft-RoCE does so for want of a route, and that stops the queue pair. */
    if (is_datagram && model.fabric->ports[device->port].is_down)
        status = IBV_WC_LOC_QP_OP_ERR;
    if (status == TRY_AGAIN)
        return false;
    if (status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
        status == IBV_WC_REM_OP_ERR)
        fail_queue_pair(journey.target);
    model.counters.wire_bytes[device->index] += (int64_t)request->length;
    request->status = status;
    return true;
}
