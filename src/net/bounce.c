/* Transfers of GPU memory. The NIC reaches it directly where it can. Whatever has to go down a
 * stream passes through pinned memory, which stands in as the transfer's `data`. */
#include "net/peer.h"

bool tt_bounce_open(struct tt_net *net, struct tt_transfer *transfer)
{
    transfer->on_gpu = transfer->data;
    transfer->was_written = false;
    transfer->was_exposed = false;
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

/* What the NIC wrote before its rail failed must be flushed too, or it could land on later data. */
void tt_bounce_close(struct tt_transfer *transfer)
{
    tutti_status status = transfer->was_exposed ? tt_gpu_flush_nic_writes(transfer->gpu) : TUTTI_OK;
    if (transfer->status == TUTTI_OK && transfer->sent_bytes > 0) {
        if (status == TUTTI_OK && !transfer->was_written)
            status = tt_gpu_copy_now(transfer->gpu, transfer->on_gpu, transfer->data,
                                     transfer->sent_bytes);
        transfer->status = status;
        transfer->has_gpu_failed = status != TUTTI_OK;
    }
    transfer->data = transfer->on_gpu;
    tt_scratch_give_back(&transfer->bounce);
}
