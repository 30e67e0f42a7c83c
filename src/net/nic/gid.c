#include "net/nic/gid.h"

#include <infiniband/verbs.h>

static bool is_link_local(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return address->s6_addr[12] == 169 && address->s6_addr[13] == 254;
    return IN6_IS_ADDR_LINKLOCAL(address);
}

static int merit(const struct tt_gid *gid)
{
    return 4 * (gid->type == IBV_GID_TYPE_ROCE_V2) + 2 * !is_link_local(&gid->address) +
           IN6_IS_ADDR_V4MAPPED(&gid->address);
}

void tt_gid_consider(struct tt_gid_list *list, const struct tt_gid *gid)
{
    if (IN6_IS_ADDR_UNSPECIFIED(&gid->address))
        return;
    for (struct tt_gid *kept = list->gids; kept < list->gids + list->count; kept++) {
        if (gid->type == IBV_GID_TYPE_ROCE_V1 && kept->type == IBV_GID_TYPE_ROCE_V2 &&
            IN6_ARE_ADDR_EQUAL(&kept->address, &gid->address)) {
            kept->has_v1_twin = true;
            kept->twin_index = gid->index;
            return;
        }
    }
    uint32_t at = list->count;
    if (list->count < TT_MAX_GIDS)
        list->count++;
    for (; at > 0 && merit(&list->gids[at - 1]) < merit(gid); at--)
        if (at < TT_MAX_GIDS)
            list->gids[at] = list->gids[at - 1];
    if (at < TT_MAX_GIDS)
        list->gids[at] = *gid;
}

/* Returns how well two GIDs suit each other, or -1 if they cannot talk. */
static int pair_score(const struct tt_gid *a, const struct tt_gid *b)
{
    if (a->type != b->type ||
        IN6_IS_ADDR_V4MAPPED(&a->address) != IN6_IS_ADDR_V4MAPPED(&b->address))
        return -1;
    return 256 * tt_min_int(merit(a), merit(b)) + tt_ip_common_bits(&a->address, &b->address);
}

/* Returns the GID, or its v1 twin if that is what the other needs. */
static struct tt_gid form_for(const struct tt_gid *gid, const struct tt_gid *other)
{
    if (gid->has_v1_twin && other->type == IBV_GID_TYPE_ROCE_V1)
        return (struct tt_gid){gid->address, gid->twin_index, .type = IBV_GID_TYPE_ROCE_V1};
    return *gid;
}

int tt_gid_pair(const struct tt_gid_list *lower, const struct tt_gid_list *higher,
                struct tt_gid *of_lower, struct tt_gid *of_higher)
{
    int best = -1;
    for (size_t i = 0; i < tt_min(lower->count, TT_MAX_GIDS); i++) {
        for (size_t j = 0; j < tt_min(higher->count, TT_MAX_GIDS); j++) {
            struct tt_gid a = form_for(&lower->gids[i], &higher->gids[j]);
            struct tt_gid b = form_for(&higher->gids[j], &lower->gids[i]);
            int score = pair_score(&a, &b);
            if (score > best) {
                best = score;
                *of_lower = a;
                *of_higher = b;
            }
        }
    }
    return best;
}
