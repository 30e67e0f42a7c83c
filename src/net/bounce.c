/* Transfers of GPU memory. The NIC reaches it directly where it can. Whatever has to go down a
 * stream passes through pinned memory, which stands in as the transfer's `data`. */
#include "net/peer.h"

bool tt_bounce_open(struct tt_net *net, struct tt_transfer *transfer)
{
    transfer->on_gpu = transfer->data;
    transfer->was_written = false;
    if (tt_scratch_take(transfer->gpu, TT_PINNED_MEMORY, transfer->bytes, &transfer->bounce) ==
        TUTTI_OK)
        transfer->data = transfer->bounce->data;
    else
        tt_stream_lost(net, transfer->peer);
    return transfer->bounce != NULL;
}

/* The peer would take whatever came, so a failure ends the link. */
bool tt_bounce_fill(struct tt_net *net, struct tt_transfer *transfer)
{
    if (!transfer->bounce || tt_gpu_copy_now(transfer->gpu, transfer->data, transfer->on_gpu,
                                             transfer->bytes) == TUTTI_OK)
        return true;
    tt_stream_lost(net, transfer->peer);
    return false;
}

void tt_bounce_close(struct tt_transfer *transfer)
{
    if (transfer->status == TUTTI_OK && transfer->sent_bytes > 0) {
        transfer->status = transfer->was_written
                               ? tt_gpu_flush_nic_writes(transfer->gpu)
                               : tt_gpu_copy_now(transfer->gpu, transfer->on_gpu, transfer->data,
                                                 transfer->sent_bytes);
        transfer->has_gpu_failed = transfer->status != TUTTI_OK;
    }
    transfer->data = transfer->on_gpu;
    tt_scratch_give_back(&transfer->bounce);
}
