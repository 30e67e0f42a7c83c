/* Sends the byte stream, as numbered segments.
 *
 * To a busy peer, a segment is an RDMA write into its ring. The bytes of a write may land in any
 * order, so nobody polls a ring: the write's immediate data proves that it has landed. To any other
 * peer it is a send, with the same word in a header.
 *
 * Either way it uses up one of the peer's receives, and a NIC that finds none stalls. So a ring has
 * credits, and sends have a window, and both ride back on the peer's own segments. */
#include <string.h>

#include "net/net.h"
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

TT_FOLDED uint32_t take_credit(struct tt_connection *connection)
{
    uint32_t credit = connection->read - connection->credited;
    connection->credited = connection->read;
    return credit << TT_SEQUENCE_BITS;
}

TT_FOLDED uint32_t take_numbers(struct tt_contact *contact, unsigned count)
{
    uint32_t number = contact->next_out;
    contact->next_out = (number + count) & TT_SEQUENCE_MASK;
    return number;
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

/* Ranks that are leaving the job acknowledge nothing, since the peer may have ended by then. */
static int room_in_window(const struct tt_path *path, struct tt_contact *contact)
{
    if (!path->theirs->has_srq || path->rail->verbs->is_leaving)
        contact->acknowledged = (uint8_t)contact->next_out;
    return TT_SEND_WINDOW - (uint8_t)(contact->next_out - contact->acknowledged);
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
        word |= take_credit(connection_of(queue));
    struct tt_segment_header header = {rail->verbs->context.boot->rank, word, contact->next_in};
    contact->told = (uint8_t)contact->next_in;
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
        works[count] = begin_send(path, queue, take_numbers(contact, 1), bytes, small);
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

/* ---- Rings ---- */

/* What goes by a ring is governed by its credits, and so counts as outside the window. */
TT_FOLDED uint32_t ring_word(struct tt_connection *connection, struct tt_contact *contact,
                             unsigned numbers)
{
    uint32_t word = take_credit(connection) | take_numbers(contact, numbers);
    contact->acknowledged = (uint8_t)contact->next_out;
    return word;
}

static size_t write_to_ring(struct tt_connection *connection, struct tt_contact *contact,
                            const struct iovec parts[2])
{
    size_t offset = tt_ring_offset(connection->sent);
    size_t free_slots = TT_RING_SLOTS - (connection->sent - connection->freed);
    size_t room = tt_min(free_slots * TT_RING_SLOT, TT_RING_BYTES - offset);
    if (room == 0 || tt_queue_room(&connection->queue) <= 0)
        return 0;
    size_t bytes = tt_copy_parts(connection->ring_out.memory + offset, room, parts);
    connection->sent += (uint32_t)tt_divide_up(bytes, TT_RING_SLOT);
    tt_ring_post(connection, offset, (uint32_t)bytes,
                 ring_word(connection, contact, tt_numbers_for(bytes)));
    return bytes;
}

_Static_assert(sizeof(struct tt_frame) + TT_WHOLE_MAX <= TT_RING_SLOT, "a whole frame is one slot");

bool tt_segment_send_whole(struct tt_transport *self, int peer, const struct tt_frame *frame,
                           const char *payload)
{
    struct tt_contact *contact = &tt_verbs_of(self)->contacts[peer];
    struct tt_connection *connection = contact->remote ? contact->remote->ring : NULL;
    if (TT_UNLIKELY(!connection || connection->sent - connection->freed == TT_RING_SLOTS ||
                    tt_queue_room(&connection->queue) <= 0))
        return false;
    size_t offset = tt_ring_offset(connection->sent++);
    size_t bytes = frame->bytes;
    char *slot = connection->ring_out.memory + offset;
    memcpy(slot, frame, sizeof *frame);
    tt_copy_small(slot + sizeof *frame, payload, bytes);
    tt_ring_post(connection, offset, (uint32_t)(sizeof *frame + bytes),
                 ring_word(connection, contact, 1));
    return true;
}

size_t tt_segments_send(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_contact *contact = &verbs->contacts[peer];
    struct tt_remote *remote = tt_remote_get(verbs, peer);
    if (remote && remote->ring)
        return write_to_ring(remote->ring, contact, parts);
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
    return write_to_ring(path->connection, contact, parts);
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
