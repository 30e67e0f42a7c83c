/* An alltoall in which each rank reads the others' buffers by cross-memory attach. The kernel pins
 * every page, so a byte costs about what two copies do. But it takes two steps however long the
 * blocks are, which pays where ranks take turns on cores.
 *
 * It is offered as the heap is. The kernel may refuse at any time, so the second step says how it
 * went. After any failure all ranks start again by slots, and the channel never tries it again. */
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

#include "node/pattern.h"

/* The kernel reads less than 2 GiB in one call. */
#define LONGEST_READ (1024 * TT_MIB)

bool tt_node_offer_pull(const struct tt_node_op *op, struct tt_pull_offer *offer)
{
    struct tt_channel *channel = op->channel;
    if (channel->token == 0 && getrandom(&channel->token, sizeof channel->token, 0) < 0)
        return false;
    *offer = (struct tt_pull_offer){(uintptr_t)op->in, (uintptr_t)&channel->token, channel->token,
                                    getpid()};
    return true;
}

void tt_node_keep_own_share(const struct tt_node_op *op)
{
    size_t offset = tt_block_offset(&op->blocks, op->channel->rank);
    tt_node_deliver(op, op->out + offset, op->in + offset, tt_block_bytes(&op->blocks, 0, 1));
}

/* Ranks in different containers may share memory and not process ids, so each read proves whose
 * memory it has read. */
static bool pull(const struct tt_pull_offer *offer, size_t offset, char *to, size_t bytes)
{
    for (size_t done = 0, part = 0; done < bytes; done += part) {
        uint64_t token = 0;
        part = tt_min(bytes - done, LONGEST_READ);
        struct iovec here[] = {{&token, sizeof token}, {to + done, part}};
        struct iovec there[] = {{tt_pointer(offer->token_at), sizeof token},
                                {tt_pointer(offer->in + offset + done), part}};
        if (process_vm_readv(offer->pid, here, 2, there, 2, 0) != (ssize_t)(sizeof token + part) ||
            token != offer->token)
            return false;
    }
    return true;
}

/* Each rank starts at a different neighbour, so that they do not all pin one's pages. */
static void pull_shares(const struct tt_node_op *op, char *unused)
{
    (void)unused;
    const struct tt_channel *channel = op->channel;
    bool has_worked = true;
    for (int i = 1; i < channel->size && has_worked; i++) {
        int rank = (channel->rank + i) % channel->size;
        has_worked = pull(&tt_channel_slot(channel, rank, channel->step - 1)->offer.pull,
                          tt_block_offset(&op->blocks, channel->rank),
                          op->out + tt_block_offset(&op->blocks, rank),
                          tt_block_bytes(&op->blocks, rank, 1));
    }
    tt_channel_slot(channel, channel->rank, channel->step)->has_pulled = has_worked;
}

static void see_how_it_went(const struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    for (int rank = 0; rank < channel->size; rank++)
        channel->cannot_pull |= !tt_channel_slot(channel, rank, channel->step)->has_pulled;
}

const struct tt_node_pattern tt_alltoall_by_pulling = {"pull", pull_shares, tt_node_everyone,
                                                       see_how_it_went, .synchronizes = false};
