/* Where the job's ranks run. It keeps 8 bytes a rank, and leaves the rest with the launcher. */
#ifndef TT_BOOT_DIRECTORY_H
#define TT_BOOT_DIRECTORY_H

#include "boot/boot.h"
#include "topo/host.h"

struct tt_directory {
    struct tt_boot *boot;
    int round;
    uint64_t *nodes; /* by rank: equal for those that may share memory */
    int neighbours;  /* ranks on this one's node, itself included */
    int node_cores;  /* the most cores that those ranks have between them */
    bool is_oversubscribed;
    bool has_one_loopback; /* one loopback interface reaches all ranks */
};

/* All ranks call this together. The directory must be closed even after a failure. */
tutti_status tt_directory_open(struct tt_directory *directory, struct tt_boot *boot);
void tt_directory_close(struct tt_directory *directory);

/* This asks the launcher, so it is slow. If that cannot say, the name is "?". */
struct tt_host tt_directory_host(const struct tt_directory *directory, int rank);

bool tt_shares_loopback(const struct tt_directory *directory, int rank);

static inline bool tt_is_neighbour(const struct tt_directory *directory, int rank)
{
    return directory->nodes[rank] == directory->nodes[directory->boot->rank];
}

#endif
