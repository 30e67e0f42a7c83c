/* Sends the byte stream, as numbered segments.
 *
 * To a busy peer, a segment is an RDMA write into its ring. The bytes of a write may land in any
 * order, so nobody polls a ring: the write's immediate data proves that it has landed. To any other
 * peer it is a send, with the same word in a header.
 *
 * Either way it uses up one of the peer's receives, and a NIC that finds none stalls. So a ring has
 * credits, and sends have a window, and both ride back on the peer's own segments. */
#include <string.h>

#include "net/verbs/state.h"

enum {
    /* So many of a connection's own receives are kept free, so that credit can always get
     * through. */
    KEPT_FOR_CREDIT = 2
};

static struct tt_connection *connection_of(const struct tt_queue *queue)
{
    return queue->path ? queue->path->connection : NULL;
}

/* ---- Sends ---- */

/* Returns how many sends the queue and the connection can take now, leaving it `kept` receives. */
static int room_for_sends(const struct tt_path *path, const struct tt_queue *queue, int kept)
{
    const struct tt_connection *connection = connection_of(queue);
    int room = tt_queue_room(queue);
    if (connection && !path->theirs->has_srq)
        room = tt_min_int(room,
                          TT_PRIVATE_RECEIVES - kept - (int)(connection->sent - connection->freed));
    return room;
}

/* What has gone by a ring was governed by its credits, and so is outside the window. Ranks that are
 * leaving the job acknowledge nothing, since the peer may have ended by then. */
static int room_in_window(const struct tt_path *path, struct tt_contact *contact)
{
    struct tt_remote *remote = path->remote;
    if (remote->has_used_ring || !path->theirs->has_srq || remote->verbs->is_leaving)
        tt_reopen_window(contact);
    remote->has_used_ring = false;
    return TT_SEND_WINDOW - (int)tt_unacknowledged(contact);
}

/* Data that may have to be sent again must stay in a buffer until its request completes. */
static bool needs_buffer(const struct tt_queue *queue, size_t bytes)
{
    return queue->dc || sizeof(struct tt_segment_header) + bytes > queue->max_inline ||
           (bytes > 0 && queue->path->remote->can_fail_over);
}

static bool has_buffer_for(const struct tt_queue *queue, size_t bytes)
{
    return !needs_buffer(queue, bytes) || queue->rail->sends.free_count > 0;
}

/* Prepares a send of a header and `bytes` more. It lies in the pool if it must, else in `room`. */
static struct tt_work begin_send(struct tt_path *path, const struct tt_queue *queue, uint32_t word,
                                 size_t bytes, char *room)
{
    struct tt_rail *rail = path->rail;
    struct tt_contact *contact = tt_contact_of(path->remote);
    if (connection_of(queue))
        word |= tt_take_credit(connection_of(queue));
    struct tt_segment_header header = {rail->verbs->context.boot->rank, word, contact->next_in};
    contact->told = contact->next_in & TT_WINDOW_MASK;
    path->remote->owes_acknowledgement = false;
    struct tt_work work = {path, IBV_WR_SEND,
                           .is_inline = sizeof header + bytes <= queue->max_inline,
                           .is_segment = !(word & TT_NO_SEGMENT), .immediate = word};
    if (needs_buffer(queue, bytes))
        room = work.buffer = tt_pool_take(&rail->sends);
    memcpy(room, &header, sizeof header);
    work.data = (struct ibv_sge){(uintptr_t)room, (uint32_t)(sizeof header + bytes),
                                 rail->sends.region->lkey};
    if (!path->theirs->has_srq)
        path->connection->sent++;
    return work;
}

static char *payload_of(const struct tt_work *work)
{
    return (char *)tt_pointer(work->data.addr) + sizeof(struct tt_segment_header);
}

bool tt_notice_fits(const struct tt_path *path, const struct tt_queue *queue, int before)
{
    return tt_queue_room(queue) > before && room_for_sends(path, queue, KEPT_FOR_CREDIT) > 0 &&
           has_buffer_for(queue, sizeof(struct tt_notice));
}

struct tt_work tt_notice_work(struct tt_path *path, const struct tt_queue *queue,
                              struct tt_notice notice, char room[TT_MAX_INLINE])
{
    struct tt_work work = begin_send(path, queue, TT_NO_SEGMENT, sizeof notice, room);
    memcpy(payload_of(&work), &notice, sizeof notice);
    return work;
}

bool tt_credit_send(struct tt_path *path, struct tt_queue *queue)
{
    if (room_for_sends(path, queue, 0) <= 0 || !has_buffer_for(queue, 0))
        return false;
    char room[sizeof(struct tt_segment_header)];
    struct tt_work work = begin_send(path, queue, TT_NO_SEGMENT, 0, room);
    work.is_dispensable = true;
    tt_queue_post(queue, &work, 1);
    return true;
}

static void skip_bytes(struct iovec parts[2], size_t bytes)
{
    for (int i = 0; i < 2 && bytes > 0; i++) {
        size_t skipped = tt_min(bytes, parts[i].iov_len);
        parts[i] = (struct iovec){(char *)parts[i].iov_base + skipped, parts[i].iov_len - skipped};
        bytes -= skipped;
    }
}

static size_t send_segments(struct tt_path *path, struct tt_queue *queue,
                            const struct iovec parts[2])
{
    struct tt_contact *contact = tt_contact_of(path->remote);
    struct tt_work works[TT_MAX_BATCH];
    char small[TT_MAX_INLINE]; /* only the last can be small */
    struct iovec rest[2] = {parts[0], parts[1]};
    size_t total = parts[0].iov_len + parts[1].iov_len;
    int room = tt_min_int(room_for_sends(path, queue, KEPT_FOR_CREDIT),
                          tt_min_int(room_in_window(path, contact), TT_MAX_BATCH));
    size_t sent = 0;
    int count = 0;
    for (; count < room && sent < total; count++) {
        size_t bytes = tt_min(TT_SEQUENCE_UNIT, total - sent);
        if (!has_buffer_for(queue, bytes))
            break;
        works[count] = begin_send(path, queue, tt_take_numbers(contact, 1), bytes, small);
        tt_copy_parts(payload_of(&works[count]), bytes, rest);
        skip_bytes(rest, bytes);
        sent += bytes;
    }
    if (queue->dc)
        path->remote->dc_segments = tt_min_int(path->remote->dc_segments + count, UINT16_MAX);
    if (count > 0)
        tt_queue_post(queue, works, count);
    return sent;
}

size_t tt_segments_send(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_remote *remote = tt_remote_get(verbs, peer);
    if (remote && remote->ring)
        return tt_ring_write(remote->ring, parts);
    struct tt_queue *queue = NULL;
    struct tt_path *path = remote && tt_list_is_empty(&remote->lost_segments)
                               ? tt_path_best(remote, -1, &queue)
                               : NULL;
    if (!path)
        return 0;
    if (queue->dc || !path->connection->ring_address)
        return send_segments(path, queue, parts);
    if (!remote->warning && !verbs->is_leaving)
        remote->ring = path->connection;
    return tt_ring_write(path->connection, parts);
}

/* ---- Sending again ---- */

static bool resend_piece(struct tt_remote *remote)
{
    struct tt_queue *queue = NULL;
    struct tt_path *path = tt_path_best(remote, -1, &queue);
    struct tt_kept_segment *segment =
        TT_CONTAINER(remote->lost_segments.next, struct tt_kept_segment, link);
    size_t bytes = tt_min(segment->bytes - segment->resent, TT_SEQUENCE_UNIT);
    if (!path || room_for_sends(path, queue, KEPT_FOR_CREDIT) <= 0 || !has_buffer_for(queue, bytes))
        return false;
    char room[TT_MAX_INLINE];
    uint32_t number =
        (segment->number + (uint32_t)(segment->resent / TT_SEQUENCE_UNIT)) & TT_SEQUENCE_MASK;
    struct tt_work work = begin_send(path, queue, number, bytes, room);
    memcpy(payload_of(&work), segment->data + segment->resent, bytes);
    segment->resent += bytes;
    if (segment->resent == segment->bytes)
        tt_segment_forget_oldest(remote);
    tt_queue_post(queue, &work, 1);
    return true;
}

void tt_segments_resend(struct tt_verbs *verbs)
{
    TT_FOR_EACH (at, &verbs->remotes) {
        struct tt_remote *remote = TT_CONTAINER(at, struct tt_remote, link);
        while (!remote->has_failed && !tt_list_is_empty(&remote->lost_segments) &&
               resend_piece(remote))
            continue;
        if (remote->has_failed)
            tt_segments_forget(remote);
    }
}
