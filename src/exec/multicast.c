#include "exec/multicast.h"

#include "gpu/cuda/gpu.h"

enum {
    /* Joining a group takes the subnet manager's time, which a few broadcasts do not repay. */
    FIRST_BY_TREE = 16
};

static int leader_of(const struct tt_context *context, int node)
{
    const struct tt_layout *layout = &context->layout;
    return context->job_ranks[tt_layout_rank(layout, node, layout->leader_of[node])];
}

static tutti_status open_group(struct tt_context *context)
{
    int node = context->layout.node_of[context->rank];
    struct tt_voters voters = {.parent = -1};
    if (node > 0)
        voters.parent = leader_of(context, (node - 1) / TT_GROUP_FAN_OUT);
    int first_child = node * TT_GROUP_FAN_OUT + 1;
    for (int child = first_child;
         child < tt_min_int(first_child + TT_GROUP_FAN_OUT, context->layout.nodes); child++)
        voters.children[voters.child_count++] = leader_of(context, child);
    context->group = tt_group_open(context->engine->net, context->id, &voters);
    return context->group ? TUTTI_OK : TT_NO_MEMORY("a multicast group");
}

/* The processor builds and reads the datagrams, so a GPU's data passes through the stack. */
static tutti_status broadcast_on_gpu(struct tt_execution *execution, struct tt_broadcast *broadcast,
                                     enum tt_broadcast_state *state)
{
    char staged[TT_MULTICAST_MAX];
    char *on_gpu = broadcast->data;
    bool is_root = broadcast->parent < 0;
    if (is_root)
        TT_TRY(tt_gpu_copy_now(execution->gpu, staged, on_gpu, broadcast->bytes));
    broadcast->data = staged;
    *state = tt_group_broadcast(execution->context->group, broadcast);
    broadcast->data = on_gpu;
    if (is_root || *state != TT_BROADCAST_IS_OVER)
        return TUTTI_OK;
    return tt_gpu_copy_now(execution->gpu, on_gpu, staged, broadcast->bytes);
}

tutti_status tt_multicast_move(struct tt_execution *execution, const struct tt_move *move,
                               char *data, enum tt_broadcast_state *state)
{
    struct tt_context *context = execution->context;
    *state = TT_BROADCAST_NEEDS_TREE;
    if (context->small_broadcasts < FIRST_BY_TREE) {
        context->small_broadcasts++;
        return TUTTI_OK;
    }
    if (!context->group)
        TT_TRY(open_group(context));
    struct tt_broadcast broadcast = {&execution->call.signature, .bytes = move->bytes,
                                     .parent =
                                         move->peer < 0 ? -1 : context->job_ranks[move->peer]};
    broadcast.data = data;
    if (execution->gpu && move->bytes > 0)
        TT_TRY(broadcast_on_gpu(execution, &broadcast, state));
    else
        *state = tt_group_broadcast(context->group, &broadcast);
    if (*state == TT_BROADCAST_MISMATCHES) {
        execution->cause =
            (struct tt_cause){broadcast.root, broadcast.theirs, broadcast.sent_bytes, move->bytes};
        return TUTTI_ERR_MISMATCH;
    }
    return TUTTI_OK;
}
