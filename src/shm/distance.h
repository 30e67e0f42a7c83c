/* Finds out which pairs of ranks share no cache.
 *
 * Between such a pair, a long payload arrives sooner if its writer streams it past the caches.
 * Between neighbours it is the other way round. Ranks may move, and so do a virtual machine's
 * cores, so this is measured again and again. Now and then a writer stamps a line of its slot, and
 * the first reader from another core times how long that line takes to come. A pair counts as near
 * until it has been found far. */
#ifndef TT_SHM_DISTANCE_H
#define TT_SHM_DISTANCE_H

#include "shm/channel.h"

enum {
    TT_ALL_OTHERS = -1
};

/* Whether this step, whose payload is long, is one to measure in. Their period is a prime, so that
 * every slot takes its turn. On shared cores few stamps are fresh enough to use, so all count. */
static inline bool tt_distance_is_due(const struct tt_channel *channel)
{
    return !channel->node.processor->never_streams &&
           (channel->step % 7 == 0 || channel->node.is_any_oversubscribed);
}

/* The first comes before this rank publishes such a step, and the second after `writer` has. */
void tt_distance_stamp(const struct tt_channel *channel);
void tt_distance_measure(const struct tt_channel *channel, int writer);

/* Whether that rank is far from this one. For TT_ALL_OTHERS, it is whether all are that run on
 * other cores, so that no neighbour's data is ever sent through memory. */
bool tt_is_far(const struct tt_channel *channel, int rank);

#endif
