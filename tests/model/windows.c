/* Memory windows of type 1. A bound window is a region of its own, with a fresh key. */
#include "model.h"

struct local_mw {
    struct ibv_mw mw;
    uint32_t bound_to; /* a region's key, or 0 */
};

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    MAY_FAIL(NULL);
    if (type != IBV_MW_TYPE_1 || !(port_of(pd->context)->features & HAS_WINDOWS)) {
        refuse(EOPNOTSUPP, "the device has no such memory window");
        return NULL;
    }
    charge_registration(0);
    struct local_mw *window = allocate(sizeof *window);
    window->mw = (struct ibv_mw){pd->context, pd, .type = type};
    model_enter();
    OUTER(pd, struct local_pd, pd)->users++;
    model_leave();
    return &window->mw;
}

static void unbind(struct local_mw *window)
{
    if (window->bound_to == 0)
        return;
    region_of(window->bound_to)->windows--;
    region_of(window->mw.rkey)->key = 0;
    window->bound_to = 0;
}

static int dealloc_mw(struct ibv_mw *given)
{
    model_enter();
    unbind(OUTER(given, struct local_mw, mw));
    OUTER(given->pd, struct local_pd, pd)->users--;
    model_leave();
    free(given);
    return 0;
}

static enum ibv_wc_status bind_window(struct local_mw *window,
                                      const struct ibv_mw_bind_info *wanted)
{
    const struct region *whole =
        find_region(wanted->mr->lkey, window->mw.pd->handle, wanted->addr, wanted->length,
                    IBV_ACCESS_MW_BIND | IBV_ACCESS_LOCAL_WRITE);
    if (!whole || (whole->access & IBV_ACCESS_ON_DEMAND))
        return IBV_WC_MW_BIND_ERR;
    struct region part = *whole;
    part.access = wanted->mw_access_flags;
    part.start = wanted->addr;
    part.length = wanted->length;
    part.address += wanted->addr - whole->start;
    unbind(window);
    window->mw.rkey = enter_region(part);
    window->bound_to = whole->key;
    region_of(whole->key)->windows++;
    model.counters.window_binds++;
    return IBV_WC_SUCCESS;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *given, struct ibv_mw_bind *wanted)
{
    MAY_FAIL(EIO);
    if (qp->qp_type != IBV_QPT_RC || qp->state != IBV_QPS_RTS ||
        !(wanted->send_flags & IBV_SEND_SIGNALED))
        return refuse(EINVAL, "a window is bound by a signalled request on an RC queue pair");
    model_enter();
    struct ibv_wc wc = {wanted->wr_id,
                        bind_window(OUTER(given, struct local_mw, mw), &wanted->bind_info),
                        IBV_WC_BIND_MW, .qp_num = qp->qp_num};
    complete(((struct local_cq *)(void *)qp->send_cq)->shared, (struct completion){wc});
    model_leave();
    return 0;
}

void window_operations(struct verbs_context *context)
{
    context->context.ops.alloc_mw = alloc_mw;
    context->context.ops.dealloc_mw = dealloc_mw;
    context->context.ops.bind_mw = bind_mw;
}
