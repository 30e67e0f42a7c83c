/* Sends hellos, over the one datagram queue pair that each rail has. */
#include <string.h>

#include "net/verbs/state.h"

static void send_datagram(struct tt_path *path, struct tt_hello hello)
{
    struct tt_rail *rail = path->rail;
    enum tt_addressing addressing = tt_path_address(path);
    /* The others have arguments that would be stale by then, and can be done without. */
    bool can_wait = hello.kind != TT_HELLO_DECLINE && hello.kind != TT_HELLO_BROKEN;
    if (addressing == TT_AWAITS_ADDRESS && can_wait && tt_path_defer(path))
        path->deferred->kinds |= 1U << hello.kind;
    /* On RoCE the kernel looks for a route, so this is how a dead end often shows. */
    path->is_closed |= addressing == TT_HAS_NO_ADDRESS;
    if (addressing != TT_HAS_ADDRESS)
        return;

    struct tt_work work = {path,
                           IBV_WR_SEND,
                           .is_inline = sizeof hello <= rail->hello.max_inline,
                           .is_dispensable = true,
                           .is_hello = true,
                           .data = {(uintptr_t)&hello, sizeof hello, rail->sends.region->lkey}};
    if (rail->hello_restart_at != 0 || tt_queue_room(&rail->hello) == 0 ||
        (!work.is_inline && rail->sends.free_count == 0))
        return; /* as good as lost */
    if (!work.is_inline) {
        work.buffer = memcpy(tt_pool_take(&rail->sends), &hello, sizeof hello);
        work.data.addr = (uintptr_t)work.buffer;
    }
    tt_queue_post(&rail->hello, &work, 1);
}

void tt_hello_send(struct tt_path *path, enum tt_hello_kind kind)
{
    struct tt_hello hello =
        kind == TT_HELLO_CONNECT ? path->connection->hello : tt_hello_for(path, kind);
    hello.can_receive = kind == TT_HELLO_CONNECT && path->connection->can_receive;
    hello.wants_reply = kind == TT_HELLO_CONNECT && !path->connection->can_send;
    send_datagram(path, hello);
}

void tt_hello_tell_lost(struct tt_remote *remote)
{
    if (!tt_timer_is_due(&remote->next_try))
        return;
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++)
        if (path->has_dc)
            tt_hello_send(path, TT_HELLO_LOST);
}

void tt_hello_tell_broken(struct tt_path *path, const struct tt_path *broken)
{
    struct tt_hello hello = tt_hello_for(path, TT_HELLO_BROKEN);
    hello.qp = (uint32_t)(broken->rail->index * TT_MAX_RAILS + broken->their_rail);
    send_datagram(path, hello);
}

void tt_hello_decline(struct tt_path *path, uint32_t their_qp)
{
    struct tt_hello hello = tt_hello_for(path, TT_HELLO_DECLINE);
    hello.their_qp = their_qp;
    send_datagram(path, hello);
}
