/* Handles the completions of requests that this rank has posted. */
#include "net/verbs/state.h"

static struct tt_work take_oldest(struct tt_queue *queue)
{
    return tt_work_in_full(queue, queue->completed++);
}

/* When one peer fails, a DC initiator flushes its requests to all peers. With streams, any of them
 * may have been carried out, so they count as lost and the layers above repeat them. Without
 * streams none has been, so all but the atomics are simply posted again. */
static void recover(struct tt_queue *initiator)
{
    struct tt_rail *rail = initiator->rail;
    struct tt_failure restart;
    tt_failure_keep(&restart, tt_dc_start_initiator(initiator));
    for (uint32_t end = initiator->posted; initiator->completed != end;) {
        struct tt_work work = take_oldest(initiator);
        if (tt_failure_raise(&restart) != TUTTI_OK)
            tt_path_fail(work.path);
        bool is_repeated = rail->streams == 1 && work.opcode < IBV_WR_ATOMIC_CMP_AND_SWP &&
                           !work.path->is_broken && !work.path->remote->has_failed;
        if (!is_repeated) {
            tt_work_retire(rail, &work, false);
            continue;
        }
        tt_work_retire(rail,
                       &(struct tt_work){work.path, .is_signalled = work.is_signalled,
                                         .is_dispensable = work.is_dispensable, .is_by_dc = true},
                       false);
        tt_queue_post(initiator, &work, 1);
    }
}

void tt_queue_completed(struct tt_queue *queue, const struct ibv_wc *completion)
{
    uint32_t number = (uint32_t)(completion->wr_id >> 2);
    if (number - queue->completed >= queue->posted - queue->completed)
        return; /* from before an initiator was started again */
    /* If all that it stands for are bare, there is nothing to do for each. */
    if (queue->unbare_end - queue->completed - 1 >= queue->posted - queue->completed &&
        completion->status == IBV_WC_SUCCESS) {
        queue->rail->free_completions += (int)(number - queue->completed);
        queue->completed = number;
    }
    for (; queue->completed != number; queue->completed++) {
        const struct tt_work *earlier = tt_queue_work(queue, queue->completed);
        if (earlier->is_bare)
            queue->rail->free_completions++;
        else
            tt_work_retire(queue->rail, earlier, true);
    }
    struct tt_work work = take_oldest(queue);
    bool has_succeeded = completion->status == IBV_WC_SUCCESS;

    if (!has_succeeded && queue == &queue->rail->hello)
        tt_datagrams_fail(queue->rail);
    else if (!has_succeeded)
        tt_path_fail_by(work.path, completion, work.is_direct);
    tt_work_retire(queue->rail, &work, has_succeeded);
    if (!has_succeeded && queue->dc)
        recover(queue);
}
