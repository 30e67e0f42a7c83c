#include "boot/directory.h"

#include <stdlib.h>

static tutti_status read_hosts(struct tt_directory *directory, struct tt_host *hosts)
{
    struct tt_boot *boot = directory->boot;
    if (!hosts || !directory->nodes)
        return TT_NO_MEMORY("the table of hosts");
    for (int rank = 0; rank < boot->size; rank++)
        TT_TRY(tt_boot_fetch(boot, directory->round, rank, &hosts[rank], sizeof *hosts));
    for (int rank = 0; rank < boot->size; rank++) {
        directory->nodes[rank] = hosts[rank].node;
        directory->neighbours += hosts[rank].node == hosts[boot->rank].node;
        directory->has_one_loopback &= hosts[rank].loopback == hosts[0].loopback;
    }
    directory->node_cores = tt_host_count_cores(hosts, boot->size, boot->rank);
    directory->is_oversubscribed = tt_host_is_oversubscribed(hosts, boot->size, boot->rank);
    return TUTTI_OK;
}

tutti_status tt_directory_open(struct tt_directory *directory, struct tt_boot *boot)
{
    struct tt_host mine;
    tt_host_describe(&mine);
    *directory = (struct tt_directory){boot, .has_one_loopback = true};
    TT_TRY(tt_boot_publish(boot, &mine, sizeof mine, &directory->round));
    directory->nodes = calloc((size_t)boot->size, sizeof *directory->nodes);
    struct tt_host *hosts = calloc((size_t)boot->size, sizeof *hosts);
    tutti_status status = read_hosts(directory, hosts);
    free(hosts);
    return status;
}

void tt_directory_close(struct tt_directory *directory)
{
    free(directory->nodes);
}

struct tt_host tt_directory_host(const struct tt_directory *directory, int rank)
{
    struct tt_host host = {.name = "?"};
    tt_boot_fetch(directory->boot, directory->round, rank, &host, sizeof host);
    host.name[sizeof host.name - 1] = '\0';
    return host;
}

bool tt_shares_loopback(const struct tt_directory *directory, int rank)
{
    return directory->has_one_loopback ||
           tt_directory_host(directory, rank).loopback ==
               tt_directory_host(directory, directory->boot->rank).loopback;
}
