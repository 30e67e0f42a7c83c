/* Writes segments into a busy peer's ring. Each is staged at the same place of a ring of this
 * rank's, so the same credits govern both, and a failed write can be sent again from there. */
#include <endian.h>

#include "net/net.h"
#include "net/verbs/state.h"

_Static_assert(sizeof(struct tt_frame) + TT_PART_MAX <= TT_RING_SLOT, "a part takes one slot");

TT_FOLDED uint32_t next_word(struct tt_connection *connection, struct tt_contact *contact,
                             unsigned numbers)
{
    return tt_take_credit(connection) | tt_take_numbers(contact, numbers);
}

static __attribute__((noinline)) size_t post(struct tt_connection *connection, size_t offset,
                                             size_t bytes)
{
    struct tt_path *path = connection->queue.path;
    path->remote->has_used_ring = true;
    connection->sent += (uint32_t)tt_divide_up(bytes, TT_RING_SLOT);
    struct tt_work work = {
        path,
        IBV_WR_RDMA_WRITE_WITH_IMM,
        .is_inline = bytes <= connection->queue.max_inline,
        .is_segment = true,
        .data = {(uintptr_t)connection->ring_out.memory + offset, (uint32_t)bytes,
                 connection->ring_out.region->lkey},
        .address = connection->ring_address + offset,
        .key = connection->ring_key,
        .immediate = next_word(connection, tt_contact_of(path->remote), tt_numbers_for(bytes))};
    tt_queue_post(&connection->queue, &work, 1);
    return bytes;
}

size_t tt_ring_write(struct tt_connection *connection, const struct iovec parts[2])
{
    size_t offset = tt_ring_offset(connection->sent);
    size_t free_slots = TT_RING_SLOTS - (connection->sent - connection->freed);
    size_t room = tt_min(free_slots * TT_RING_SLOT, TT_RING_BYTES - offset);
    if (room == 0 || tt_queue_room(&connection->queue) <= 0)
        return 0;
    return post(connection, offset,
                tt_copy_parts(connection->ring_out.memory + offset, room, parts));
}

/* If that has lost the link, the caller's transfer will find so. */
static __attribute__((noinline)) bool fail_to_post(struct tt_queue *queue, int cause)
{
    struct tt_work failed = tt_work_in_full(queue, --queue->posted);
    tt_queue_fail_to_post(queue->rail, &failed, 1, cause);
    return !failed.path->remote->has_failed;
}

/* Works out how many requests may follow that need no signal, and for which there is room in the
 * queue and in the ring. Their completions are set aside, so each then takes only one check. */
static void allow_bare_requests(struct tt_connection *connection)
{
    struct tt_queue *queue = &connection->queue;
    int until_signal = (int)(queue->depth / 2 - 1 - (queue->posted - queue->signalled));
    int slots = (int)(TT_RING_SLOTS - (connection->sent - connection->freed));
    int spare = queue->rail->free_completions - queue->rail->few_completions;
    int count =
        tt_min_int(tt_min_int(until_signal, slots), tt_min_int(spare, tt_queue_room(queue)));
    queue->bare_left = queue->builder ? tt_max_int(count, 0) : 0;
    queue->rail->free_completions -= queue->bare_left;
}

static __attribute__((noinline)) bool
send_in_full(struct tt_remote *remote, const struct tt_frame *frame, const char *payload)
{
    struct tt_connection *connection = remote ? remote->ring : NULL;
    struct iovec parts[2] = {{tt_pointer((uintptr_t)frame), sizeof *frame},
                             {tt_pointer((uintptr_t)payload), frame->bytes}};
    if (!connection || tt_ring_write(connection, parts) == 0)
        return false;
    if (remote->ring)
        allow_bare_requests(connection);
    return !remote->has_failed;
}

/* This is the commonest request by far, and mostly has a bare record. */
bool tt_ring_send_whole(struct tt_transport *self, int peer, const struct tt_frame *frame,
                        const char *payload)
{
    struct tt_contact *contact = &tt_verbs_of(self)->contacts[peer];
    struct tt_connection *connection = contact->remote ? contact->remote->ring : NULL;
    size_t bytes = sizeof *frame + frame->bytes;
    if (TT_UNLIKELY(!connection || connection->queue.bare_left == 0 ||
                    bytes > connection->queue.max_inline))
        return send_in_full(contact->remote, frame, payload);
    struct tt_queue *queue = &connection->queue;
    size_t offset = tt_ring_offset(connection->sent++);
    char *slot = connection->ring_out.memory + offset;
    memcpy(slot, frame, sizeof *frame);
    tt_copy_few(slot + sizeof *frame, payload, bytes - sizeof *frame);

    struct tt_work *work = tt_queue_work(queue, queue->posted);
    work->is_bare = true;
    work->data.addr = (uintptr_t)slot;
    work->data.length = (uint32_t)bytes;
    work->immediate = next_word(connection, contact, 1);
    queue->bare_left--;
    queue->rail->bytes_sent += bytes;

    struct ibv_qp_ex *builder = queue->builder;
    builder->wr_id = tt_request_id(queue->posted++);
    builder->wr_flags = IBV_SEND_INLINE;
    ibv_wr_start(builder);
    ibv_wr_rdma_write_imm(builder, connection->ring_key, connection->ring_address + offset,
                          htobe32(work->immediate));
    ibv_wr_set_inline_data(builder, slot, bytes);
    int cause = ibv_wr_complete(builder);
    return cause == 0 || fail_to_post(queue, cause);
}
