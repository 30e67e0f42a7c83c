#include "boot/directory.h"

#include <stdlib.h>

static void read_greetings(struct tt_directory *directory)
{
    struct tt_boot *boot = directory->boot;
    directory->neighbours = boot->sharers;
    directory->has_one_loopback = true;
    for (int rank = 0; rank < boot->size; rank++) {
        const struct tt_greeting *theirs =
            tt_boot_read(boot, directory->rendezvous.greetings, rank);
        if (rank == 0)
            directory->secret = theirs->random;
        directory->nodes[rank] = theirs->node;
        directory->local_rank += rank < boot->rank && tt_is_neighbour(directory, rank);
        directory->most_addresses = tt_max_int(directory->most_addresses, theirs->addresses);
        directory->has_one_loopback &= tt_nodes_share_loopback(theirs->node, directory->own.node);
    }
    tt_boot_forget(boot, directory->rendezvous.greetings.round);
}

tutti_status tt_directory_open(struct tt_directory *directory, struct tt_boot *boot,
                               struct tt_arena *arena, int addresses)
{
    *directory = (struct tt_directory){boot, .rendezvous.claim = -1};
    tt_host_describe(&directory->own);
    directory->own.leaf_switch = boot->leaf_switch;
    directory->nodes = calloc((size_t)boot->size, sizeof *directory->nodes);
    directory->nearby = calloc((size_t)boot->size, sizeof *directory->nearby);
    if (!directory->nodes || !directory->nearby)
        return TT_NO_MEMORY("the table of hosts");
    struct tt_greeting mine = {.node = directory->own.node, .addresses = (uint8_t)addresses};
    TT_TRY(tt_rendezvous_hold(&directory->rendezvous, boot, arena, mine));
    read_greetings(directory);
    directory->hosts = tt_boot_post(boot, &directory->own, sizeof directory->own);
    return TUTTI_OK;
}

/* Ranks compete for cores with all that run on their kernel, even on other nodes. */
void tt_directory_complete(struct tt_directory *directory)
{
    struct tt_host *nearby = directory->nearby;
    int count = 0;
    int own = 0;
    tt_rendezvous_end(&directory->rendezvous);
    for (int rank = 0; rank < directory->boot->size; rank++) {
        const struct tt_host *host = tt_directory_host(directory, rank);
        if (rank == directory->boot->rank)
            own = count;
        if (host->kernel == directory->own.kernel)
            nearby[count++] = *host;
    }
    directory->node_cores = tt_host_count_cores(nearby, count, own);
    directory->is_oversubscribed = tt_host_is_oversubscribed(nearby, count, own);
    for (int i = 0; i < count && !directory->is_any_oversubscribed; i++)
        directory->is_any_oversubscribed =
            nearby[i].node == directory->own.node && tt_host_is_oversubscribed(nearby, count, i);
    free(nearby);
    directory->nearby = NULL;
}

void tt_directory_close(struct tt_directory *directory)
{
    if (directory->boot)
        tt_rendezvous_end(&directory->rendezvous);
    free(directory->nearby);
    free(directory->nodes);
}
