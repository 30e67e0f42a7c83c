/* Works out which of this rank's rails may reach which of a peer's.
 *
 * Addresses only hint at that: two fabrics may share a prefix, two subnets may be routed, and hosts
 * name their devices as they like. So the paths to a rank are ranked here by those hints, and
 * path.c then probes them in turn. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "net/verbs/state.h"

enum {
    FLOW_LABEL_MASK = 0xfffff
};

/* Returns how promising the path is, or -1 if it cannot work. */
static int find_route(struct tt_path *path)
{
    const struct tt_rail *rail = path->rail;
    const struct tt_rail_address *mine = &rail->address;
    const struct tt_rail_address *theirs = path->theirs;
    int own_end = rail->verbs->context.boot->rank * TT_MAX_RAILS + rail->index;
    int other_end = path->remote->rank * TT_MAX_RAILS + path->their_rail;
    struct tt_gid source = {0};
    struct tt_gid destination = {0};
    int score = own_end < other_end
                    ? tt_gid_pair(&mine->gids, &theirs->gids, &source, &destination)
                    : tt_gid_pair(&theirs->gids, &mine->gids, &destination, &source);
    if (tt_rail_uses_cm(rail) != (theirs->hello_qp == 0) || (score < 0 && !rail->port.is_iwarp))
        return -1;
    int common_bits = tt_ip_common_bits(&source.address, &destination.address);
    uint64_t ends = (uint64_t)own_end << 32 | (uint32_t)other_end;
    path->route = (struct ibv_ah_attr){
        /* RoCE makes a UDP port of the label, which switches hash to choose among their paths. */
        .grh = {.flow_label =
                    (uint32_t)(tt_hash(rail->secret, &ends, sizeof ends) >> 16) & FLOW_LABEL_MASK,
                .sgid_index = source.index,
                .hop_limit = UINT8_MAX,
                .traffic_class = rail->port.traffic_class},
        .dlid = theirs->lid,
        .sl = (uint8_t)rail->settings->service_level,
        .is_global = mine->needs_grh || theirs->needs_grh || common_bits < 64,
        .port_num = rail->nic.number,
    };
    memcpy(path->route.grh.dgid.raw, &destination.address, sizeof destination.address);
    /* A DC target has one MTU and one GID for all its peers. */
    path->has_dc =
        mine->dc_target && theirs->dc_target && mine->mtu == theirs->mtu &&
        path->route.is_global == mine->needs_grh && mine->needs_grh == theirs->needs_grh &&
        source.index == mine->gids.gids[0].index && destination.index == theirs->gids.gids[0].index;

    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&source.address);
    int likeness =
        is_ipv4 ? tt_min_int(common_bits - 96, 24) / 8 : tt_min_int(common_bits, 64) / 16;
    int near_ends = (rail->index < rail->verbs->near_count) +
                    (path->their_rail < path->remote->address.near_count);
    /* Hosts are mostly cabled alike, so where two names have met, they likely meet here too. */
    int precedent = tt_path_pairing(path)->has_answered && near_ends == 2;
    return 64 * precedent + 8 * likeness + 2 * near_ends + (rail->index == path->their_rail);
}

/* Moves the most promising of the paths from `first` on to that place. It prefers a path between
 * rails that no earlier path uses, so that the first few paths can work in parallel. */
static void bring_best_forward(struct tt_remote *remote, int *scores, int first)
{
    int best = first;
    int best_score = -1;
    for (int at = first; at < remote->path_count; at++) {
        bool is_fresh = true;
        for (int earlier = 0; earlier < first; earlier++)
            is_fresh &= remote->paths[earlier].rail != remote->paths[at].rail &&
                        remote->paths[earlier].their_rail != remote->paths[at].their_rail;
        int score = (scores[at] + (is_fresh ? 1000 : 0)) * TT_MAX_RAILS -
                    remote->paths[at].rail->index + TT_MAX_RAILS;
        if (score > best_score) {
            best = at;
            best_score = score;
        }
    }
    struct tt_path path = remote->paths[best];
    remote->paths[best] = remote->paths[first];
    remote->paths[first] = path;
    scores[best] = scores[first];
}

tutti_status tt_paths_plan(struct tt_remote *remote)
{
    struct tt_verbs *verbs = remote->verbs;
    int their_count = tt_min_int(remote->address.rail_count, TT_MAX_RAILS);
    int scores[TT_MAX_PAIRS] = {0};
    remote->paths =
        calloc((size_t)tt_max_int(verbs->rail_count * their_count, 1), sizeof *remote->paths);
    if (!remote->paths)
        return TT_NO_MEMORY("a peer's paths");
    remote->path_count = 0;
    for (int pair = 0; pair < verbs->rail_count * their_count; pair++) {
        struct tt_path *path = &remote->paths[remote->path_count];
        *path = (struct tt_path){remote, &verbs->rails[pair / their_count],
                                 &remote->address.rails[pair % their_count],
                                 .their_rail = pair % their_count};
        scores[remote->path_count] = find_route(path);
        remote->path_count += scores[remote->path_count] >= 0;
    }
    for (int i = 0; i < remote->path_count; i++) {
        bring_best_forward(remote, scores, i);
        /* librdmacm needs no probe, since it finds out for itself whether a path works. */
        remote->paths[i].is_open = remote->path_count == 1 ||
                                   tt_rail_uses_cm(remote->paths[i].rail) ||
                                   tt_path_is_proven(&remote->paths[i]);
    }
    remote->can_fail_over = tt_rail_has(verbs->rails, TT_FEATURE_FAILOVER);
    if (remote->path_count > 0)
        return TUTTI_OK;
    char own[INET6_ADDRSTRLEN];
    char other[INET6_ADDRSTRLEN];
    return TT_FAIL(TUTTI_ERR_TRANSPORT,
                   "verbs: the ports with the GIDs %s and %s have no kind of address in common",
                   tt_ip_text(&verbs->rails->address.gids.gids->address, own),
                   tt_ip_text(&remote->address.rails->gids.gids->address, other));
}

struct tt_path *tt_path_find(const struct tt_remote *remote, int own_rail, int their_rail)
{
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++)
        if (path->rail->index == own_rail && path->their_rail == their_rail)
            return path;
    return NULL;
}

void tt_path_describe(const struct tt_path *path, char *text, size_t room)
{
    const struct tt_rail *rail = path->rail;
    const struct tt_gid *source = rail->address.gids.gids;
    int index = path->route.grh.sgid_index;
    for (const struct tt_gid *gid = source;
         gid < rail->address.gids.gids + rail->address.gids.count; gid++)
        if (gid->index == index || (gid->has_v1_twin && gid->twin_index == index))
            source = gid;
    struct in6_addr destination;
    memcpy(&destination, path->route.grh.dgid.raw, sizeof destination);
    char own[INET6_ADDRSTRLEN];
    char other[INET6_ADDRSTRLEN];
    tt_append(text, room, " on %s:%d, GID %d (%s) to %s on %.*s", rail->nic.device,
              rail->nic.number, index, tt_ip_text(&source->address, own),
              tt_ip_text(&destination, other), (int)sizeof path->theirs->name, path->theirs->name);
    if (rail->nic.is_infiniband)
        tt_append(text, room, ", LID %#x to %#x", rail->address.lid, path->theirs->lid);
}
