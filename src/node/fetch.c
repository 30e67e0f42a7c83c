/* Where cores are shared unevenly, a rank that has one to itself spends an alltoall waiting. So it
 * fetches its next pieces from those that share theirs, by cross-memory attach, and they need not
 * show them.
 *
 * A rank says only what it has fetched already. So one that is refused, or is moved to a busy core,
 * has no promise to break: it says nothing, and its pieces come by the slots. */
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

#include "node/pattern.h"

/* For less, the system call costs a tenth of the copy or more. */
#define WORTH_FETCHING (64 * TT_KIB)

_Static_assert(TT_BROAD_PAYLOAD / WORTH_FETCHING <= 32, "each rank needs a bit of `fetched`");

/* It learns where to read in one step, and reads in the next for the one after. */
bool tt_node_is_worth_fetching(const struct tt_node_op *op)
{
    return op->channel->is_any_crowded && op->steps > 2 && op->piece >= WORTH_FETCHING;
}

static struct tt_whereabouts *whereabouts_of(const struct tt_node_op *op, int rank,
                                             unsigned steps_ago)
{
    return &tt_channel_slot(op->channel, rank, op->channel->step - steps_ago)->whereabouts;
}

bool tt_node_has_fetched(const struct tt_node_op *op, int reader, int dealer)
{
    return op->may_fetch && op->step > 0 && whereabouts_of(op, reader, 1)->fetched >> dealer & 1;
}

/* Ranks in different containers may share memory and not process ids, so each read proves whose
 * memory it has read. */
static bool fetch_next_piece(const struct tt_node_op *op, int dealer)
{
    const struct tt_whereabouts *theirs = whereabouts_of(op, dealer, 1);
    size_t block = op->blocks.each * op->blocks.unit;
    size_t start = (op->step + 1) * op->piece;
    size_t bytes = tt_clip(start, op->piece, block);
    uint64_t token = 0;
    struct iovec here[] = {{&token, sizeof token},
                           {op->out + (size_t)dealer * block + start, bytes}};
    struct iovec there[] = {
        {tt_pointer(theirs->token_at), sizeof token},
        {tt_pointer(theirs->in + (size_t)op->channel->rank * block + start), bytes}};
    return process_vm_readv(theirs->pid, here, 2, there, 2, 0) == (ssize_t)(sizeof token + bytes) &&
           token == theirs->token;
}

/* In place, it would overwrite what it has yet to show. And the kernel's copy is slow from
 * under another L3. */
static bool is_free_to_fetch(const struct tt_node_op *op)
{
    const struct tt_channel *channel = op->channel;
    return op->step > 0 && op->step + 1 < op->steps && op->in != op->out &&
           !tt_channel_goes_far(channel, op->piece) &&
           !tt_channel_shares_core(channel, channel->rank);
}

/* Nobody reads from a rank whose token stays 0. */
static void identify(struct tt_channel *channel)
{
    if (getrandom(&channel->token, sizeof channel->token, GRND_NONBLOCK) > 0)
        channel->pid = getpid();
}

void tt_node_fetch_ahead(const struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (channel->token == 0)
        identify(channel);
    struct tt_whereabouts *own = whereabouts_of(op, channel->rank, 0);
    *own = (struct tt_whereabouts){.in = (uintptr_t)op->in,
                                   .token_at = (uintptr_t)&channel->token,
                                   .token = channel->token,
                                   .pid = channel->pid};
    if (!is_free_to_fetch(op))
        return;
    for (int dealer = 0; dealer < channel->size && !channel->cannot_fetch; dealer++) {
        if (!tt_channel_shares_core(channel, dealer) || whereabouts_of(op, dealer, 1)->token == 0)
            continue;
        if (fetch_next_piece(op, dealer))
            own->fetched |= 1U << dealer;
        else
            channel->cannot_fetch = true;
    }
}
