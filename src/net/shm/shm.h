/* Streams between the ranks of a node, for what is not a collective of the whole node. */
#ifndef TT_NET_SHM_SHM_H
#define TT_NET_SHM_SHM_H

#include "mem/arena.h"
#include "net/transport.h"

tutti_status tt_shm_open(const struct tt_transport_context *context, struct tt_arena *arena,
                         struct tt_transport **transport);

#endif
