/* Cleans up after a request has succeeded or failed, and after a link has been lost. */
#include <stdlib.h>
#include <string.h>

#include "net/verbs/state.h"

struct tt_work tt_work_in_full(const struct tt_queue *queue, uint32_t number)
{
    const struct tt_work *work = tt_queue_work(queue, number);
    if (!work->is_bare)
        return *work;
    queue->path->remote->holds++;
    return (struct tt_work){queue->path, IBV_WR_RDMA_WRITE_WITH_IMM, .is_segment = true,
                            .data = work->data, .immediate = work->immediate};
}

void tt_path_stop(const struct tt_path *path)
{
    path->remote->ring = NULL;
    if (path->connection && path->connection->queue.qp)
        tt_ibv.modify_qp(path->connection->queue.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                         IBV_QP_STATE);
}

void tt_remote_fail(struct tt_remote *remote)
{
    if (remote->has_failed)
        return;
    remote->has_failed = true;
    /* The NIC must stop before the transfers give their buffers back. */
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++)
        tt_path_stop(path);
    tt_stream_lost(remote->verbs->base.net, remote->rank);
}

struct tt_kept_segment *tt_segment_keep(struct tt_remote *remote, uint32_t number,
                                        struct iovec data)
{
    struct tt_kept_segment *segment = malloc(sizeof *segment + data.iov_len);
    if (!segment) {
        tt_set_error("out of memory for a message that came early, or was lost");
        tt_remote_fail(remote);
        return NULL;
    }
    *segment = (struct tt_kept_segment){.number = number, .bytes = data.iov_len};
    if (data.iov_len > 0)
        memcpy(segment->data, data.iov_base, data.iov_len);
    remote->holds++;
    return segment;
}

/* Keeps what a failed request carried, for tt_segments_resend. */
static void salvage(const struct tt_work *work)
{
    struct tt_remote *remote = work->path->remote;
    size_t skipped = work->opcode == IBV_WR_SEND ? sizeof(struct tt_segment_header) : 0;
    struct tt_kept_segment *segment = tt_segment_keep(
        remote, work->immediate & TT_SEQUENCE_MASK,
        (struct iovec){tt_pointer(work->data.addr + skipped), work->data.length - skipped});
    if (!segment)
        return;
    tt_list_append(&remote->lost_segments, &segment->link);
    remote->verbs->lost_segments++;
    remote->ring = NULL;
}

void tt_segment_forget_oldest(struct tt_remote *remote)
{
    free(tt_list_pop(&remote->lost_segments));
    remote->verbs->lost_segments--;
    remote->holds--;
}

void tt_segments_forget(struct tt_remote *remote)
{
    while (!tt_list_is_empty(&remote->lost_segments))
        tt_segment_forget_oldest(remote);
}

/* Tells the user that a rank whose path broke has been reached again. */
static void confirm_recovery(struct tt_remote *remote)
{
    const struct tt_verbs *verbs = remote->verbs;
    bool has_left_rail = false;
    for (int i = 0; i < remote->path_count; i++)
        has_left_rail |= remote->paths[i].is_broken;
    tt_set_error("%s to rank %d (%s), after %s",
                 has_left_rail ? "going on over other rails" : "connected again", remote->rank,
                 tt_directory_host(verbs->context.directory, remote->rank)->name, remote->warning);
    tt_stream_warn(verbs->base.net);
    free(remote->warning);
    remote->warning = NULL;
}

/* A send that has failed may have carried an acknowledgement that the peer waits for. */
static void acknowledge_again(struct tt_remote *remote)
{
    remote->owes_acknowledgement = true;
    tt_remote_owe(remote);
}

static void end_stripe(struct tt_remote *remote, int group, bool has_succeeded)
{
    remote->lost_groups |= has_succeeded ? 0 : 1U << group;
    remote->open_stripes[group]--;
    while (!remote->has_failed && remote->writes_done != remote->writes_started &&
           remote->open_stripes[remote->writes_done % TT_WRITE_GROUPS] == 0) {
        bool is_lost = remote->lost_groups >> remote->writes_done++ % TT_WRITE_GROUPS & 1;
        tt_stream_written(remote->verbs->base.net, remote->rank, !is_lost);
    }
}

void tt_work_retire(struct tt_rail *rail, const struct tt_work *work, bool has_succeeded)
{
    struct tt_remote *remote = work->path->remote;
    struct tt_tracker *tracker = work->tracker;
    if (tracker && !has_succeeded && !tracker->has_failed)
        *tracker = (struct tt_tracker){tracker->pending, true, tracker->is_abandoned, remote->rank};
    if (tracker && work->result && has_succeeded && !tracker->is_abandoned)
        memcpy(work->result, work->buffer, work->data.length);
    if (tracker)
        tracker->pending--;
    if (TT_UNLIKELY(!has_succeeded) && work->is_segment && !remote->has_failed)
        salvage(work);
    if (TT_UNLIKELY(!has_succeeded) && work->opcode == IBV_WR_SEND && !work->is_hello)
        acknowledge_again(remote);
    if (TT_UNLIKELY(remote->warning) && has_succeeded && !work->is_dispensable &&
        !work->path->is_broken)
        confirm_recovery(remote);
    if (work->buffer)
        tt_pool_give(&rail->sends, work->buffer);
    if (work->write_group)
        end_stripe(remote, work->write_group - 1, has_succeeded);
    work->path->dc_requests -= work->is_by_dc;
    rail->free_completions++;
    rail->verbs->unconfirmed -= work->is_signalled && !work->is_dispensable;
    remote->holds--;
}
