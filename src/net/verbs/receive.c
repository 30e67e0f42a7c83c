/* Polls the rails, and puts the segments that arrive in order. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "net/verbs/state.h"

enum {
    /* Asking librdmacm is a system call. */
    POLLS_BETWEEN_CM_POLLS = 256
};

/* ---- The order of segments ---- */

static __attribute__((noinline)) void keep_early(struct tt_verbs *verbs, int rank, uint32_t number,
                                                 struct iovec data)
{
    struct tt_remote *remote = tt_remote_get(verbs, rank);
    struct tt_kept_segment *segment = remote ? tt_segment_keep(remote, number, data) : NULL;
    if (!segment)
        return;
    /* Segments mostly come in order, so the search starts at the end. */
    struct tt_link *after = &remote->early;
    while (after->previous != &remote->early &&
           ((TT_CONTAINER(after->previous, struct tt_kept_segment, link)->number - number) &
            TT_SEQUENCE_MASK) < TT_SEQUENCE_MASK / 2)
        after = after->previous;
    tt_list_append(after, &segment->link);
}

/* Returns how far a segment is ahead of the one that is due, or -1 for a duplicate. */
static int lead_of(const struct tt_contact *contact, uint32_t number)
{
    int lead = (int)((number - contact->next_in) & TT_SEQUENCE_MASK);
    return lead > TT_SEQUENCE_MASK / 2 ? -1 : lead;
}

TT_FOLDED void deliver(struct tt_verbs *verbs, int rank, const void *data, size_t bytes)
{
    struct tt_contact *contact = &verbs->contacts[rank];
    contact->next_in = (contact->next_in + tt_numbers_for(bytes)) & TT_SEQUENCE_MASK;
    tt_stream_deliver(verbs->base.net, rank, data, bytes);
}

static void check_window(struct tt_verbs *verbs, int rank)
{
    const struct tt_contact *contact = &verbs->contacts[rank];
    bool is_due = ((contact->next_in - contact->told) & TT_WINDOW_MASK) >= TT_SEND_WINDOW / 2;
    struct tt_remote *remote = is_due ? tt_remote_get(verbs, rank) : NULL;
    if (!remote)
        return;
    remote->owes_acknowledgement = true;
    tt_remote_owe(remote);
}

/* Delivers the segments that came early, and are now next in order. */
static void deliver_early(struct tt_remote *remote)
{
    const struct tt_contact *contact = tt_contact_of(remote);
    TT_FOR_EACH (at, &remote->early) {
        struct tt_kept_segment *segment = TT_CONTAINER(at, struct tt_kept_segment, link);
        if (lead_of(contact, segment->number) > 0)
            break;
        if (lead_of(contact, segment->number) == 0)
            deliver(remote->verbs, remote->rank, segment->data, segment->bytes);
        tt_list_remove(at);
        free(segment);
        remote->holds--;
        check_window(remote->verbs, remote->rank);
    }
}

static __attribute__((noinline)) void deliver_in_order(struct tt_verbs *verbs, int rank,
                                                       uint32_t number, struct iovec data)
{
    const struct tt_contact *contact = &verbs->contacts[rank];
    if (number != contact->next_in) {
        if (lead_of(contact, number) > 0)
            keep_early(verbs, rank, number, data);
        return;
    }
    deliver(verbs, rank, data.iov_base, data.iov_len);
    if (contact->remote && !tt_list_is_empty(&contact->remote->early))
        deliver_early(contact->remote);
}

/* ---- What arrives ---- */

static __attribute__((noinline)) bool cut_off(struct tt_path *path)
{
    tt_set_error("verbs: it overran its credit");
    tt_remote_fail(path->remote);
    return false;
}

/* Books the credits that a segment returns and has `used`. Returns whether to deliver it. */
TT_FOLDED bool account_for(struct tt_connection *connection, uint32_t word, uint32_t used)
{
    uint32_t credit = word >> TT_SEQUENCE_BITS & TT_CREDIT_MASK;
    if (TT_UNLIKELY(credit > connection->sent - connection->freed))
        return cut_off(connection->queue.path);
    connection->can_send = true; /* it has connected, even if its last hello was lost */
    connection->freed += credit;
    connection->read += used;
    return true;
}

static __attribute__((noinline)) void take_ring_write_in_full(struct tt_path *path, uint32_t word,
                                                              uint32_t bytes)
{
    struct tt_connection *connection = path->connection;
    struct tt_remote *remote = path->remote;
    size_t offset = tt_ring_offset(connection->read);
    if (!connection->ring_address || offset + bytes > TT_RING_BYTES) {
        cut_off(path);
        return;
    }
    if (!account_for(connection, word, (uint32_t)tt_divide_up(bytes, TT_RING_SLOT)))
        return;
    if (tt_is_credit_due(connection))
        tt_remote_owe(remote);
    deliver_in_order(remote->verbs, remote->rank, word & TT_SEQUENCE_MASK,
                     (struct iovec){connection->ring_in.memory + offset, bytes});
}

/* Mostly a write has one slot, and is the next in order. */
TT_FOLDED void take_ring_write(struct tt_rail *rail, struct tt_path *path, uint32_t word,
                               uint32_t bytes)
{
    struct tt_connection *connection = path->connection;
    struct tt_remote *remote = path->remote;
    size_t offset = tt_ring_offset(connection->read);
    struct tt_verbs *verbs = rail->verbs;
    struct tt_contact *contact = &verbs->contacts[remote->rank];
    if (TT_UNLIKELY(!connection->ring_address || bytes - 1 >= TT_RING_SLOT ||
                    (word & TT_SEQUENCE_MASK) != contact->next_in ||
                    !tt_list_is_empty(&remote->early))) {
        take_ring_write_in_full(path, word, bytes);
        return;
    }
    if (!account_for(connection, word, 1))
        return;
    if (TT_UNLIKELY(connection->read - connection->credited >= TT_RING_SLOTS / 2))
        tt_remote_owe(remote);
    contact->next_in = (word + 1) & TT_SEQUENCE_MASK;
    tt_stream_deliver_aligned(verbs->base.net, remote->rank, connection->ring_in.memory + offset,
                              bytes);
}

static void take_notice(const struct tt_verbs *verbs, struct tt_path *path, struct iovec payload)
{
    struct tt_notice notice;
    if (payload.iov_len != sizeof notice)
        return;
    memcpy(&notice, payload.iov_base, sizeof notice);
    if (notice.bytes > 0) {
        tt_stream_landed(verbs->base.net, notice.ticket, notice.bytes);
    } else if (path) {
        path->connection->has_heard_goodbye = true;
        tt_connection_begin_closing(path->connection);
    }
}

static void take_acknowledgement(struct tt_contact *contact, uint32_t next_in)
{
    uint32_t unacknowledged = (contact->next_out - next_in) & TT_SEQUENCE_MASK;
    if (unacknowledged < tt_unacknowledged(contact))
        contact->acknowledged = next_in & TT_WINDOW_MASK;
}

/* `path` is NULL if the send came to the DC target. */
static __attribute__((noinline)) void take_send(struct tt_rail *rail, struct tt_path *path,
                                                char *buffer, uint32_t bytes)
{
    struct tt_verbs *verbs = rail->verbs;
    struct tt_segment_header header;
    memcpy(&header, buffer, sizeof header);
    if (bytes < sizeof header || header.rank < 0 || header.rank >= verbs->context.boot->size)
        return;
    if (path && (header.rank != path->remote->rank ||
                 !account_for(path->connection, header.word, !rail->srq)))
        return;
    struct tt_contact *contact = &verbs->contacts[header.rank];
    if (TT_UNLIKELY(contact->remote && contact->remote->has_failed))
        tt_hello_tell_lost(contact->remote);
    contact->heard_on = (unsigned)rail->index % TT_MAX_RAILS;
    take_acknowledgement(contact, header.next_in);
    struct iovec payload = {buffer + sizeof header, bytes - sizeof header};
    if (header.word & TT_NO_SEGMENT)
        take_notice(verbs, path, payload);
    else
        deliver_in_order(verbs, header.rank, header.word & TT_SEQUENCE_MASK, payload);
    if (rail->srq && !(header.word & TT_NO_SEGMENT))
        check_window(verbs, header.rank);
    if (!path)
        return;
    path->connection->arrivals++;
    if (tt_is_credit_due(path->connection))
        tt_remote_owe(path->remote);
    if (!rail->srq && tt_rail_post_receive(rail, path->connection->queue.qp,
                                           &path->connection->receives, buffer) != TUTTI_OK)
        tt_path_fail(path);
}

TT_FOLDED void take_arrival(struct tt_rail *rail, const struct ibv_wc *completion)
{
    const struct tt_queue *queue = tt_queue_find(rail, completion->qp_num);
    struct tt_path *path = queue ? queue->path : NULL;
    if (TT_UNLIKELY(path && path->remote->has_failed))
        return;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): set for any receive
    if (completion->opcode != IBV_WC_RECV_RDMA_WITH_IMM) {
        take_send(rail, path, tt_pointer(completion->wr_id - TT_WORK_SEGMENT),
                  completion->byte_len);
        return;
    }
    uint32_t word = be32toh(completion->imm_data);
    if (word & TT_NO_SEGMENT)
        tt_stream_landed(rail->verbs->base.net, word & ~TT_NO_SEGMENT, completion->byte_len);
    else if (path)
        take_ring_write(rail, path, word, completion->byte_len);
}

void tt_segment_arrived(struct tt_rail *rail, const struct ibv_wc *completion)
{
    take_arrival(rail, completion);
}

/* ---- Polling ---- */

static void fail_all(struct tt_verbs *verbs, tutti_status status)
{
    struct tt_failure failure;
    tt_failure_keep(&failure, status);
    TT_FOR_EACH (at, &verbs->remotes) {
        tt_failure_raise(&failure);
        tt_remote_fail(TT_CONTAINER(at, struct tt_remote, link));
    }
}

static void take_datagram(struct tt_rail *rail, const struct ibv_wc *completion, char *buffer)
{
    struct tt_hello hello;
    if (completion->status != IBV_WC_SUCCESS) {
        tt_datagrams_fail(rail);
        return;
    }
    /* The device puts a routing header, or room for one, before each datagram. */
    memcpy(&hello, buffer + sizeof(struct ibv_grh), sizeof hello);
    if (tt_rail_post_receive(rail, rail->hello.qp, &rail->datagrams, buffer) != TUTTI_OK)
        fail_all(rail->verbs, TUTTI_ERR_TRANSPORT);
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): set for any receive
    if (completion->byte_len == sizeof(struct ibv_grh) + sizeof hello)
        tt_hello_hear(rail, &hello);
}

/* Shared receives go back in batches, so that few messages wait for that. */
static __attribute__((noinline)) void post_emptied(struct tt_rail *rail)
{
    struct ibv_recv_wr *refused = NULL;
    rail->emptied_count = 0;
    int cause = ibv_post_srq_recv(rail->srq, rail->emptied, &refused);
    if (cause != 0)
        fail_all(rail->verbs, tt_ibv_fail("ibv_post_recv", cause));
}

TT_FOLDED void recycle(struct tt_rail *rail, uint64_t id)
{
    if (TT_UNLIKELY(!rail->srq))
        return;
    rail->emptied[rail->emptied_count].wr_id = id;
    rail->emptied_pieces[rail->emptied_count].addr = id - TT_WORK_SEGMENT;
    if (TT_UNLIKELY(++rail->emptied_count == rail->size.recycled))
        post_emptied(rail);
}

/* For all but a segment that has arrived. */
static __attribute__((noinline)) void take_other(struct tt_rail *rail,
                                                 const struct ibv_wc *completion)
{
    uint64_t kind = completion->wr_id & TT_WORK_KIND_MASK;
    struct tt_queue *queue = tt_queue_find(rail, completion->qp_num);
    if (kind == TT_WORK_DATAGRAM)
        take_datagram(rail, completion, tt_pointer(completion->wr_id - kind));
    else if (queue && kind == TT_WORK_SEND)
        tt_queue_completed(queue, completion);
    else if (queue && queue->path)
        tt_path_fail_by(queue->path, completion, false);
    if (kind == TT_WORK_SEGMENT)
        recycle(rail, completion->wr_id);
}

static __attribute__((noinline)) void fail_to_poll(const struct tt_rail *rail)
{
    fail_all(rail->verbs, tt_ibv_fail("ibv_poll_cq", EIO));
}

/* Returns whether there was one. */
TT_FOLDED bool take_completion(struct tt_rail *rail)
{
    struct ibv_wc completion;
    int count = tt_rail_poll(rail, &completion);
    if (TT_UNLIKELY(count < 0))
        fail_to_poll(rail);
    if (count <= 0)
        return false;
    if (TT_UNLIKELY((completion.wr_id & TT_WORK_KIND_MASK) != TT_WORK_SEGMENT ||
                    completion.status != IBV_WC_SUCCESS)) {
        take_other(rail, &completion);
        return true;
    }
    take_arrival(rail, &completion);
    recycle(rail, completion.wr_id);
    return true;
}

void tt_verbs_poll_once(struct tt_transport *self)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_rail *rail = verbs->rails;
    while (!take_completion(rail) && rail->index + 1 < verbs->rail_count)
        rail++;
    if (TT_UNLIKELY(!tt_list_is_empty(&verbs->owing)))
        tt_debts_settle(verbs);
}

static __attribute__((noinline)) bool do_chores(struct tt_verbs *verbs, bool has_polled_all)
{
    bool moved = false;
    if (verbs->resets_due > 0 && has_polled_all)
        tt_paths_reset(verbs);
    tt_hellos_resume(verbs);
    tt_debts_settle(verbs);
    if (verbs->lost_segments > 0)
        tt_segments_resend(verbs);
    if (verbs->cm_events && verbs->polls++ % POLLS_BETWEEN_CM_POLLS == 0)
        while (tt_cm_poll(verbs))
            moved = true;
    if (verbs->multicast)
        moved |= tt_multicast_poll(verbs);
    tt_remotes_forget(verbs, TT_MAX_BATCH);
    return moved;
}

bool tt_verbs_poll(struct tt_transport *self)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    bool moved = false;
    for (struct tt_rail *rail = verbs->rails; rail < verbs->rails + verbs->rail_count; rail++)
        for (int taken = 0; taken < TT_MAX_BATCH && take_completion(rail); taken++)
            moved = true;
    if (TT_UNLIKELY(verbs->resets_due || verbs->lost_segments || verbs->cm_events ||
                    verbs->multicast || !tt_list_is_empty(&verbs->owing) ||
                    !tt_list_is_empty(&verbs->deferred) || tt_has_too_many_remotes(verbs)))
        moved |= do_chores(verbs, !moved);
    return moved;
}
