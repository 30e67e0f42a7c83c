/* Streams between the ranks of a node, for what is not a collective of the whole node. */
#ifndef TT_NET_SHM_SHM_H
#define TT_NET_SHM_SHM_H

#include "mem/arena.h"
#include "net/transport.h"

size_t tt_shm_bytes(int local_ranks);

/* All the node's ranks pass the same `offset`, reserved for tt_shm_bytes. */
tutti_status tt_shm_open(const struct tt_transport_context *context, const struct tt_arena *arena,
                         uint64_t offset, struct tt_transport **transport);

#endif
