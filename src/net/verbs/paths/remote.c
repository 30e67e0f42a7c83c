/* Keeps a record for each rank that this one talks to, and frees idle ones to bound memory. */
#include <stdlib.h>

#include "net/verbs/state.h"

static void destroy(struct tt_remote *remote)
{
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++) {
        tt_connection_close(path);
        if (path->deferred)
            tt_list_remove(&path->deferred->link);
        free(path->deferred);
    }
    TT_FOR_EACH (at, &remote->early)
        free(at);
    remote->verbs->contacts[remote->rank].remote = NULL;
    remote->verbs->remote_count--;
    tt_list_remove(&remote->link);
    tt_list_remove(&remote->owing);
    tt_segments_forget(remote);
    free(remote->warning);
    free(remote->paths);
    free(remote);
}

static bool is_idle(const struct tt_remote *remote)
{
    return remote->holds == 0 && !remote->has_failed && !remote->is_awaited;
}

void tt_remotes_forget(struct tt_verbs *verbs, int looks)
{
    for (; looks > 0 && tt_has_too_many_remotes(verbs); looks--) {
        struct tt_remote *oldest = TT_CONTAINER(verbs->remotes.next, struct tt_remote, link);
        tt_list_remove(&oldest->link);
        tt_list_append(&verbs->remotes, &oldest->link);
        if (is_idle(oldest))
            destroy(oldest);
    }
}

void tt_remotes_destroy(struct tt_verbs *verbs)
{
    TT_FOR_EACH (at, &verbs->remotes)
        destroy(TT_CONTAINER(at, struct tt_remote, link));
}

static tutti_status meet(struct tt_remote *remote)
{
    const struct tt_verbs *verbs = remote->verbs;
    memcpy(&remote->address, tt_boot_read(verbs->context.boot, verbs->addresses, remote->rank),
           sizeof remote->address);
    return tt_paths_plan(remote);
}

struct tt_remote *tt_remote_get(struct tt_verbs *verbs, int rank)
{
    struct tt_remote *remote = verbs->contacts[rank].remote;
    if (remote)
        return remote->has_failed ? NULL : remote;
    remote = verbs->contacts[rank].remote = calloc(1, sizeof *remote);
    if (!remote) {
        tt_set_error("out of memory for a peer");
        tt_stream_lost(verbs->base.net, rank);
        return NULL;
    }
    remote->verbs = verbs;
    remote->rank = rank;
    tt_list_init(&remote->owing);
    tt_list_init(&remote->early);
    tt_list_init(&remote->lost_segments);
    tt_list_append(&verbs->remotes, &remote->link);
    verbs->remote_count++;
    if (meet(remote) == TUTTI_OK)
        return remote;
    tt_remote_fail(remote);
    return NULL;
}
