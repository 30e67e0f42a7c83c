/* Where the job's ranks run. A rank keeps 8 bytes for each, and shares the rest with its node. */
#ifndef TT_BOOT_DIRECTORY_H
#define TT_BOOT_DIRECTORY_H

#include "boot/rendezvous.h"
#include "topo/host.h"

struct tt_directory {
    struct tt_boot *boot;
    struct tt_rendezvous rendezvous;
    struct tt_host own;
    uint64_t secret;       /* known to the job's ranks alone */
    uint64_t *nodes;       /* by rank: equal for those that may share memory */
    int neighbours;        /* ranks on this one's node, itself included */
    int local_rank;        /* among those */
    int most_addresses;    /* that any host has */
    bool has_one_loopback; /* one loopback interface reaches all ranks */

    /* These are known after the second round. */
    struct tt_field hosts;
    struct tt_host *nearby; /* room to work in, until then */
    int node_cores;         /* the most cores that the node's ranks have between them */
    bool is_oversubscribed;
    bool is_any_oversubscribed; /* of the node's ranks */
};

/* All ranks call this together. It holds the first round, and posts this rank's host for the
 * second. The directory must be closed even after a failure. */
tutti_status tt_directory_open(struct tt_directory *directory, struct tt_boot *boot,
                               struct tt_arena *arena, int addresses);
/* Takes in the hosts that the second round has brought. */
void tt_directory_complete(struct tt_directory *directory);
void tt_directory_close(struct tt_directory *directory);

static inline const struct tt_host *tt_directory_host(const struct tt_directory *directory,
                                                      int rank)
{
    return tt_boot_read(directory->boot, directory->hosts, rank);
}

static inline bool tt_shares_loopback(const struct tt_directory *directory, int rank)
{
    return tt_directory_host(directory, rank)->loopback == directory->own.loopback;
}

static inline bool tt_is_neighbour(const struct tt_directory *directory, int rank)
{
    return directory->nodes[rank] == directory->own.node;
}

#endif
