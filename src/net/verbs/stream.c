/* The byte stream, as numbered segments.
 *
 * To a busy peer, a segment is an RDMA write into its ring. The bytes of a write may land in any
 * order, so nobody polls a ring: the write's immediate data proves that it has landed. To any other
 * peer it is a send, with the same word in a header. That word holds the segment's number, and
 * returns credit for free. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "net/verbs/state.h"

#define ONLY_CREDIT (1U << 31)
#define CREDIT_MASK 0x7ffU

enum {
    /* So many of a connection's own receives are kept free, so that credit can always get
     * through. */
    KEPT_FOR_CREDIT = 2
};

/* ---- Sending ---- */

static struct tt_connection *connection_of(const struct tt_queue *queue)
{
    return queue->path ? queue->path->connection : NULL;
}

static uint32_t take_credit(struct tt_connection *connection)
{
    uint32_t credit = connection ? connection->read - connection->credited : 0;
    if (connection)
        connection->credited = connection->read;
    return credit << TT_SEQUENCE_BITS;
}

static unsigned numbers_for(size_t bytes)
{
    return (unsigned)tt_max(tt_divide_up(bytes, TT_SEQUENCE_UNIT), 1);
}

TT_FOLDED uint32_t next_word(const struct tt_path *path, const struct tt_queue *queue, size_t bytes)
{
    struct tt_contact *contact = &path->rail->verbs->contacts[path->remote->rank];
    if (queue->dc && contact->dc_segments < UINT8_MAX)
        contact->dc_segments++;
    uint32_t number = contact->next_out;
    contact->next_out = (number + numbers_for(bytes)) & TT_SEQUENCE_MASK;
    return take_credit(connection_of(queue)) | number;
}

/* Returns how many sends the queue and the peer can take now, leaving the peer `kept` receives. */
static int room_for_sends(const struct tt_path *path, const struct tt_queue *queue, int kept)
{
    const struct tt_connection *connection = connection_of(queue);
    int room = tt_queue_room(queue);
    if (connection && !path->theirs->has_srq)
        room = tt_min_int(room,
                          TT_PRIVATE_RECEIVES - kept - (int)(connection->sent - connection->freed));
    return room;
}

/* Data that may have to be sent again must stay in a buffer until its request completes. */
static bool needs_buffer(const struct tt_queue *queue, size_t bytes)
{
    return queue->dc || sizeof(struct tt_segment_header) + bytes > queue->max_inline ||
           (bytes > 0 && queue->path->remote->can_fail_over);
}

/* Prepares a send of a header and `bytes` more. It lies in the pool if it must, else in `room`. */
static struct tt_work begin_send(struct tt_path *path, const struct tt_queue *queue, uint32_t word,
                                 size_t bytes, char *room)
{
    struct tt_rail *rail = path->rail;
    struct tt_segment_header header = {rail->verbs->context.boot->rank, word};
    struct tt_work work = {path, IBV_WR_SEND,
                           .is_inline = sizeof header + bytes <= queue->max_inline,
                           .is_segment = !(word & ONLY_CREDIT), .immediate = word};
    if (needs_buffer(queue, bytes))
        room = work.buffer = tt_pool_take(&rail->sends);
    memcpy(room, &header, sizeof header);
    work.data = (struct ibv_sge){(uintptr_t)room, (uint32_t)(sizeof header + bytes),
                                 rail->sends.region->lkey};
    if (!path->theirs->has_srq)
        path->connection->sent++;
    return work;
}

static bool has_buffer_for(const struct tt_queue *queue, size_t bytes)
{
    return !needs_buffer(queue, bytes) || queue->rail->sends.free_count > 0;
}

bool tt_marker_fits(const struct tt_path *path, const struct tt_queue *queue, int before)
{
    return tt_queue_room(queue) > before && room_for_sends(path, queue, KEPT_FOR_CREDIT) > 0 &&
           has_buffer_for(queue, 0);
}

struct tt_work tt_marker(struct tt_path *path, const struct tt_queue *queue, char *room)
{
    return begin_send(path, queue, next_word(path, queue, 0), 0, room);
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
    struct tt_work works[TT_MAX_BATCH];
    char small[TT_MAX_INLINE]; /* only the last can be small */
    struct iovec rest[2] = {parts[0], parts[1]};
    size_t total = parts[0].iov_len + parts[1].iov_len;
    size_t most = tt_min(path->rail->size.segment_bytes, path->theirs->segment_bytes) -
                  sizeof(struct tt_segment_header);
    int room = tt_min_int(room_for_sends(path, queue, KEPT_FOR_CREDIT), TT_MAX_BATCH);
    size_t sent = 0;
    int count = 0;
    for (; count < room && sent < total && has_buffer_for(queue, tt_min(most, total - sent));
         count++) {
        size_t bytes = tt_min(most, total - sent);
        works[count] = begin_send(path, queue, next_word(path, queue, bytes), bytes, small);
        tt_copy_parts((char *)tt_pointer(works[count].data.addr) + sizeof(struct tt_segment_header),
                      bytes, rest);
        skip_bytes(rest, bytes);
        sent += bytes;
    }
    if (count > 0)
        tt_queue_post(queue, works, count);
    return sent;
}

static size_t ring_offset(uint32_t slot)
{
    return (size_t)(slot % TT_RING_SLOTS) * TT_RING_SLOT;
}

static size_t write_to_ring(struct tt_path *path, const struct iovec parts[2])
{
    struct tt_connection *connection = path->connection;
    struct tt_queue *queue = &connection->queue;
    size_t offset = ring_offset(connection->sent);
    size_t free_slots = TT_RING_SLOTS - (connection->sent - connection->freed);
    size_t room = tt_min(free_slots * TT_RING_SLOT, TT_RING_BYTES - offset);
    if (room == 0 || tt_queue_room(queue) == 0)
        return 0;
    char *staged = connection->ring_out.memory + offset;
    size_t bytes = tt_copy_parts(staged, room, parts);
    struct ibv_sge data = {(uintptr_t)staged, (uint32_t)bytes, connection->ring_out.region->lkey};
    connection->sent += (uint32_t)tt_divide_up(bytes, TT_RING_SLOT);
    tt_queue_write_segment(queue, data, connection->ring_address + offset, connection->ring_key,
                           next_word(path, queue, bytes));
    return bytes;
}

static __attribute__((noinline)) size_t send_by_best_path(struct tt_remote *remote,
                                                          const struct iovec parts[2])
{
    struct tt_queue *queue = NULL;
    struct tt_path *path = remote && tt_list_is_empty(&remote->lost_segments)
                               ? tt_path_best(remote, -1, &queue)
                               : NULL;
    if (!path)
        return 0;
    return !queue->dc && path->connection->ring_address ? write_to_ring(path, parts)
                                                        : send_segments(path, queue, parts);
}

size_t tt_segments_send(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    struct tt_remote *remote = tt_verbs_of(self)->contacts[peer].remote;
    if (remote && tt_list_is_empty(&remote->lost_segments) && tt_first_path_is_ready(remote) &&
        remote->paths->connection->ring_address)
        return write_to_ring(remote->paths, parts);
    return send_by_best_path(tt_remote_get(tt_verbs_of(self), peer), parts);
}

static bool is_credit_due(const struct tt_connection *connection)
{
    uint32_t window = connection->ring_address ? TT_RING_SLOTS : TT_PRIVATE_RECEIVES;
    return connection->read - connection->credited >= window / 2;
}

/* Credit normally rides on data. If a stream flows only one way, this sends it by itself. */
static void return_credit(struct tt_path *path)
{
    struct tt_connection *connection = path->connection;
    struct tt_queue *queue = &connection->queue;
    tt_list_remove(&connection->owing);
    if (!is_credit_due(connection) || path->is_broken || path->remote->has_failed)
        return;
    if (room_for_sends(path, queue, 0) <= 0 || !has_buffer_for(queue, 0)) {
        tt_list_append(&path->rail->verbs->owing, &connection->owing);
        return;
    }
    char room[sizeof(struct tt_segment_header)];
    struct tt_work work = begin_send(path, queue, ONLY_CREDIT | take_credit(connection), 0, room);
    work.is_dispensable = true;
    tt_queue_post(queue, &work, 1);
}

void tt_credits_return(struct tt_verbs *verbs)
{
    struct tt_link *last = verbs->owing.previous;
    for (bool is_over = tt_list_is_empty(&verbs->owing); !is_over;) {
        is_over = verbs->owing.next == last;
        return_credit(TT_CONTAINER(verbs->owing.next, struct tt_connection, owing)->queue.path);
    }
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
    struct tt_work work =
        begin_send(path, queue, take_credit(connection_of(queue)) | number, bytes, room);
    memcpy((char *)tt_pointer(work.data.addr) + sizeof(struct tt_segment_header),
           segment->data + segment->resent, bytes);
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

/* ---- Receiving ---- */

static void keep_early(struct tt_verbs *verbs, int rank, uint32_t number, struct iovec data)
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
    contact->next_in = (contact->next_in + numbers_for(bytes)) & TT_SEQUENCE_MASK;
    tt_stream_deliver(verbs->base.net, rank, data, bytes);
}

/* Delivers the segments that came early, and are now next in order. */
static __attribute__((noinline)) void deliver_early(struct tt_remote *remote)
{
    const struct tt_contact *contact = &remote->verbs->contacts[remote->rank];
    TT_FOR_EACH (at, &remote->early) {
        struct tt_kept_segment *segment = TT_CONTAINER(at, struct tt_kept_segment, link);
        if (lead_of(contact, segment->number) > 0)
            break;
        if (lead_of(contact, segment->number) == 0)
            deliver(remote->verbs, remote->rank, segment->data, segment->bytes);
        tt_list_remove(at);
        free(segment);
        remote->holds--;
    }
}

TT_FOLDED void deliver_in_order(struct tt_verbs *verbs, int rank, uint32_t number,
                                struct iovec data)
{
    const struct tt_contact *contact = &verbs->contacts[rank];
    if (TT_UNLIKELY(number != contact->next_in)) {
        if (lead_of(contact, number) > 0)
            keep_early(verbs, rank, number, data);
        return;
    }
    deliver(verbs, rank, data.iov_base, data.iov_len);
    if (TT_UNLIKELY(contact->remote && !tt_list_is_empty(&contact->remote->early)))
        deliver_early(contact->remote);
}

static __attribute__((noinline)) bool cut_off(struct tt_path *path)
{
    tt_set_error("verbs: it overran its credit");
    tt_remote_fail(path->remote);
    return false;
}

/* Books the credits that a segment returns and has `used`. Returns whether to deliver it. */
TT_FOLDED bool account_for(struct tt_path *path, uint32_t word, uint32_t used)
{
    struct tt_connection *connection = path->connection;
    uint32_t credit = word >> TT_SEQUENCE_BITS & CREDIT_MASK;
    if (TT_UNLIKELY(credit > connection->sent - connection->freed))
        return cut_off(path);
    connection->can_send = true; /* it has connected, even if its last hello was lost */
    connection->freed += credit;
    connection->read += used;
    return true;
}

TT_FOLDED void hear(const struct tt_rail *rail, struct tt_segment_header header, struct iovec data)
{
    rail->verbs->contacts[header.rank].heard_on = (unsigned)rail->index % TT_MAX_RAILS;
    if (!(header.word & ONLY_CREDIT))
        deliver_in_order(rail->verbs, header.rank, header.word & TT_SEQUENCE_MASK, data);
}

/* These two return whether the segment was taken. */

static bool take_write(struct tt_path *path, const struct ibv_wc *completion)
{
    const struct tt_connection *connection = path->connection;
    struct tt_segment_header header = {path->remote->rank, be32toh(completion->imm_data)};
    size_t offset = ring_offset(connection->read);
    size_t bytes = completion->byte_len;
    if (TT_UNLIKELY(!connection->ring_address || offset + bytes > TT_RING_BYTES))
        return cut_off(path);
    if (!account_for(path, header.word, (uint32_t)tt_divide_up(bytes, TT_RING_SLOT)))
        return false;
    hear(path->rail, header, (struct iovec){connection->ring_in.memory + offset, bytes});
    return true;
}

/* `path` is NULL if the segment came to the DC target. */
static __attribute__((noinline)) bool take_send(struct tt_rail *rail, struct tt_path *path,
                                                const struct ibv_wc *completion)
{
    char *buffer = tt_pointer(completion->wr_id & ~(uint64_t)TT_WORK_KIND_MASK);
    struct tt_segment_header header;
    memcpy(&header, buffer, sizeof header);
    if (completion->byte_len < sizeof header || header.rank < 0 ||
        header.rank >= rail->verbs->context.boot->size)
        return false;
    if (path && (header.rank != path->remote->rank || !account_for(path, header.word, !rail->srq)))
        return false;
    struct tt_remote *remote = rail->verbs->contacts[header.rank].remote;
    if (TT_UNLIKELY(remote && remote->has_failed))
        tt_hello_tell_lost(remote);
    hear(rail, header,
         (struct iovec){buffer + sizeof header, completion->byte_len - sizeof header});
    if (path && !rail->srq &&
        tt_rail_post_receives(rail, path->connection->queue.qp, &path->connection->receives,
                              &buffer, 1) != TUTTI_OK)
        tt_path_fail(path);
    return true;
}

void tt_segment_arrived(struct tt_rail *rail, const struct ibv_wc *completion)
{
    const struct tt_queue *queue = tt_queue_find(rail, completion->qp_num);
    struct tt_path *path = queue ? queue->path : NULL;
    if (TT_UNLIKELY(path && path->remote->has_failed))
        return;
    bool is_taken = completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM
                        ? path && take_write(path, completion)
                        : take_send(rail, path, completion);
    if (is_taken && path && is_credit_due(path->connection))
        return_credit(path);
}
