#include <string.h>

#include "base/text.h"
#include "topo/nics.h"

static int compare(const struct tt_nic *a, const struct tt_nic *b)
{
    return a->distance != b->distance ? a->distance - b->distance : b->gigabits - a->gigabits;
}

/* Where there is InfiniBand, a RoCE port is on the site's Ethernet, which is another fabric. */
static void keep_to_one_fabric(struct tt_nics *nics)
{
    bool has_infiniband = false;
    for (const struct tt_nic *nic = nics->nics; nic < nics->nics + nics->count; nic++)
        has_infiniband |= !nic->unusable && nic->is_infiniband;
    for (struct tt_nic *nic = nics->nics; nic < nics->nics + nics->count; nic++)
        if (has_infiniband && !nic->unusable && !nic->is_infiniband)
            nic->unusable = "not on the InfiniBand fabric";
}

/* Sorts the usable ports, the best first and equals in the order listed. Returns their number. */
static int rank_usable(const struct tt_nics *nics, int order[TT_MAX_NICS])
{
    int usable = 0;
    for (int index = 0; index < nics->count; index++) {
        if (nics->nics[index].unusable)
            continue;
        int at = usable++;
        for (; at > 0 && compare(&nics->nics[index], &nics->nics[order[at - 1]]) < 0; at--)
            order[at] = order[at - 1];
        order[at] = index;
    }
    return usable;
}

static tutti_status blame_ports(const struct tt_nics *nics)
{
    char reasons[TT_ERROR_MAX] = "";
    for (const struct tt_nic *nic = nics->nics; nic < nics->nics + nics->count; nic++)
        tt_append(reasons, sizeof reasons, "%s %s:%d is %s", *reasons ? "," : "", nic->device,
                  nic->number, nic->unusable);
    if (nics->count == 0)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "no RDMA device found");
    return TT_FAIL(TUTTI_ERR_TRANSPORT, "no usable RDMA port:%s", reasons);
}

tutti_status tt_nics_choose(struct tt_nics *nics, int turn, int most, struct tt_nic_choice *choice)
{
    int order[TT_MAX_NICS] = {0};
    keep_to_one_fabric(nics);
    int usable = rank_usable(nics, order);
    if (usable == 0)
        return blame_ports(nics);
    int equals = 1;
    while (equals < usable && compare(&nics->nics[order[0]], &nics->nics[order[equals]]) == 0)
        equals++;
    *choice = (struct tt_nic_choice){tt_min_int(usable, most), tt_min_int(equals, most),
                                     .equals = TT_HASH_SEED};
    for (int i = 0; i < equals; i++) {
        const struct tt_nic *nic = &nics->nics[order[i]];
        choice->equals = tt_hash(choice->equals + nic->number, nic->device, strlen(nic->device));
    }
    for (int i = 0; i < choice->count; i++)
        choice->indexes[i] = order[i < equals ? (turn + i) % equals : i];
    return TUTTI_OK;
}

const char *tt_nic_reason(const struct tt_nics *nics, const struct tt_nic_choice *choice, int index)
{
    const struct tt_nic *nic = &nics->nics[index];
    if (nic->unusable)
        return nic->unusable;
    const struct tt_nic *first = &nics->nics[choice->indexes[0]];
    if (nic == first)
        return choice->near > 1 ? "first, by this rank's turn among equals"
                                : "the nearest, then the fastest";
    for (int i = 1; i < choice->near; i++)
        if (choice->indexes[i] == index)
            return "as good as the first, so large messages are striped over it";
    if (compare(nic, first) == 0)
        return "as good as the first, but beyond TUTTI_RAILS";
    return nic->distance > first->distance ? "farther from the rank's cores" : "slower";
}
