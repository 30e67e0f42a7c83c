/* Opens a port, with the queues that all its connections share. */
#include "net/verbs/rail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    CQ_DEPTH = 4096
};

void *tt_pinnable_alloc(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* On older kernels, copy-on-write after a fork would part this process from the NIC's pages. */
    madvise(memory, bytes, MADV_DONTFORK);
    return memory;
}

void tt_pinnable_free(void *memory, size_t bytes)
{
    if (memory)
        munmap(memory, bytes);
}

/* A write with immediate data uses up a receive, though none of its memory. */
tutti_status tt_rail_post_receives(struct tt_rail *rail)
{
    enum {
        BATCH = 32
    };
    while (rail->receives_owed >= BATCH) {
        struct ibv_recv_wr requests[BATCH];
        for (int i = 0; i < BATCH; i++)
            requests[i] = (struct ibv_recv_wr){.wr_id = tt_work_id(TT_WORK_RECEIVE, 0),
                                               .next = i + 1 < BATCH ? &requests[i + 1] : NULL};
        struct ibv_recv_wr *refused = NULL;
        int cause = ibv_post_srq_recv(rail->srq, requests, &refused);
        rail->receives_owed -= cause == 0 ? BATCH : (int)(refused - requests);
        if (cause != 0)
            return tt_ibv_fail("ibv_post_srq_recv", cause);
    }
    return TUTTI_OK;
}

static tutti_status create_queues(struct tt_rail *rail, const struct ibv_device_attr *limits)
{
    rail->channel = tt_ibv.create_comp_channel(rail->device);
    if (!rail->channel)
        return tt_ibv_fail("ibv_create_comp_channel", errno);
    fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK);

    int cq_depth = tt_min_int(CQ_DEPTH, limits->max_cqe);
    rail->cq = tt_ibv.create_cq(rail->device, cq_depth, NULL, rail->channel, 0);
    if (!rail->cq)
        return tt_ibv_fail("ibv_create_cq", errno);

    int receives = tt_min_int(TT_SHARED_RECEIVES, tt_min_int(limits->max_srq_wr, cq_depth / 2));
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = (uint32_t)receives, .max_sge = 1}};
    rail->srq = tt_ibv.create_srq(rail->pd, &shared);
    if (!rail->srq)
        return tt_ibv_fail("ibv_create_srq", errno);

    rail->send_depth = tt_min_int(TT_SEND_DEPTH, limits->max_qp_wr);
    rail->signal_budget = cq_depth - receives - 2 * TT_HELLO_DEPTH;
    rail->receives_owed = receives;
    return tt_rail_post_receives(rail);
}

static tutti_status choose_port(struct tt_rail *rail)
{
    struct tt_port_list *list = malloc(sizeof *list);
    if (!list)
        return TT_NO_MEMORY("the list of ports");
    tutti_status status = tt_ports_list(&rail->context.settings->nics, list);
    if (status == TUTTI_OK)
        status = tt_ports_choose(list, &rail->port);
    free(list);
    return status;
}

tutti_status tt_rail_open(struct tt_rail *rail)
{
    tt_list_init(&rail->all);
    TT_TRY(choose_port(rail));
    rail->connections = calloc((size_t)rail->context.boot->size, sizeof(struct tt_connection *));
    if (!rail->connections)
        return TT_NO_MEMORY("the table of connections");

    TT_TRY(tt_port_open(&rail->port, &rail->device));
    struct ibv_device_attr limits;
    int cause = tt_ibv.query_device(rail->device, &limits);
    if (cause != 0)
        return tt_ibv_fail("ibv_query_device", cause);
    rail->pd = tt_ibv.alloc_pd(rail->device);
    if (!rail->pd)
        return tt_ibv_fail("ibv_alloc_pd", errno);
    TT_TRY(create_queues(rail, &limits));

    const struct ibv_port_attr *port = &rail->port.attributes;
    rail->address.lid = port->lid;
    rail->address.mtu = (uint8_t)port->active_mtu;
    rail->address.needs_grh =
        port->link_layer == IBV_LINK_LAYER_ETHERNET || (port->flags & IBV_QPF_GRH_REQUIRED);
    rail->address.gids = rail->port.gids;
    return tt_hello_open(rail);
}

void tt_rail_close(struct tt_rail *rail)
{
    tt_hello_close(rail);
    TT_FOR_EACH (at, &rail->all)
        tt_connection_destroy(TT_CONTAINER(at, struct tt_connection, link));
    if (rail->srq)
        tt_ibv.destroy_srq(rail->srq);
    if (rail->cq)
        tt_ibv.destroy_cq(rail->cq);
    if (rail->channel)
        tt_ibv.destroy_comp_channel(rail->channel);
    if (rail->pd)
        tt_ibv.dealloc_pd(rail->pd);
    if (rail->device)
        tt_ibv.close_device(rail->device);
    free(rail->connections);
}
