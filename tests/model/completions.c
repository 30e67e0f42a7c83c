/* Completion queues, and their channels. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "model.h"

enum {
    BYTES_PER_ENTRY = 64 /* that a real device pins */
};

static struct local_cq *local_cq(void *cq)
{
    return cq;
}

static size_t pinned_by(int entries)
{
    return ((size_t)entries * BYTES_PER_ENTRY + 4095) / 4096 * 4096;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    MAY_FAIL(NULL);
    struct ibv_comp_channel *channel = allocate(sizeof *channel);
    *channel = (struct ibv_comp_channel){context, socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    EXPECT(bind(channel->fd, &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)) == 0, "%m");
    return channel;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    EXPECT(channel->refcnt == 0, "a channel is destroyed before its completion queue");
    close(channel->fd);
    free(channel);
    return 0;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
    void *owner = NULL;
    if (read(channel->fd, &owner, sizeof owner) != sizeof owner)
        return -1;
    *cq = owner;
    *context = (*cq)->cq_context;
    local_cq(owner)->unacknowledged++;
    return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    local_cq(cq)->unacknowledged -= count;
}

static void announce(const struct completion_queue *queue)
{
    struct sockaddr_un name = {AF_UNIX};
    memcpy(name.sun_path, queue->channel, sizeof queue->channel);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* An automatic name is a zero and five hex digits. */
    sendto(fd, &queue->owner, sizeof queue->owner, 0, (struct sockaddr *)&name,
           sizeof name.sun_family + 6);
    close(fd);
}

void complete(size_t offset, struct completion completion)
{
    struct completion_queue *queue = fabric_at(offset);
    EXPECT(queue->produced - queue->consumed < queue->capacity, "a completion queue overruns");
    struct ibv_wc *wc = &completion.wc;
    /* Only these fields of a failed completion mean anything. */
    if (wc->status != IBV_WC_SUCCESS)
        *wc = (struct ibv_wc){
            wc->wr_id,           wc->status, 0x77, .byte_len = 0xdddddddd, .imm_data = 0xdddddddd,
            .qp_num = wc->qp_num};
    queue->entries[queue->produced % queue->capacity] = completion;
    queue->produced++;
    if (queue->is_armed)
        announce(queue);
    queue->is_armed = false;
}

static bool take(struct local_cq *cq, struct ibv_wc *wc)
{
    struct completion_queue *queue = fabric_at(cq->shared);
    if (queue->produced == queue->consumed && !nic_has_work())
        return false;
    model_enter();
    nic_run();
    bool has_one = queue->produced != queue->consumed;
    if (has_one) {
        const struct completion *completion = &queue->entries[queue->consumed++ % queue->capacity];
        *wc = completion->wc;
        note_polled(completion);
        if (completion->sender)
            note_freed(completion->sender, completion->number + 1);
    }
    model_leave();
    return has_one;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    int count = 0;
    while (count < room && take(local_cq(cq), &completions[count]))
        count++;
    return count;
}

static int request_notice(struct ibv_cq *cq, int solicited_only)
{
    MAY_FAIL(EIO);
    if (solicited_only || !cq->channel)
        return refuse(EINVAL, "the queue has no channel");
    model_enter();
    ((struct completion_queue *)fabric_at(local_cq(cq)->shared))->is_armed = true;
    model_leave();
    return 0;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *cq_context,
                                    struct ibv_comp_channel *channel, int vector)
{
    MAY_FAIL(NULL);
    if (entries < 1 || entries > MAX_COMPLETIONS || vector != 0) {
        refuse(EINVAL, "a completion queue has a bad size or vector");
        return NULL;
    }
    model_enter();
    struct local_cq *cq = pin(pinned_by(entries)) ? allocate(sizeof *cq) : NULL;
    if (cq) {
        cq->cq = (struct ibv_cq_ex){context, channel, cq_context, .cqe = entries};
        cq->shared = fabric_allocate(sizeof(struct completion_queue) +
                                     (size_t)entries * sizeof(struct completion));
        struct completion_queue *queue = fabric_at(cq->shared);
        struct sockaddr_un name = {0};
        if (channel) {
            getsockname(channel->fd, (struct sockaddr *)&name, &(socklen_t){sizeof name});
            channel->refcnt++;
        }
        memcpy(queue->channel, name.sun_path, sizeof queue->channel);
        queue->capacity = (uint32_t)entries;
        queue->owner = cq;
    }
    model_leave();
    return (struct ibv_cq *)(void *)cq;
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
    EXPECT(local_cq(cq)->users == 0 && local_cq(cq)->unacknowledged == 0,
           "a completion queue is destroyed while in use");
    model_enter();
    model.pinned -= pinned_by(cq->cqe);
    if (cq->channel)
        cq->channel->refcnt--;
    model_leave();
    free(cq);
    return 0;
}

/* ---- The extended way to poll ---- */

static int next_poll(struct ibv_cq_ex *cq)
{
    struct ibv_wc *current = &local_cq(cq)->current;
    EXPECT(local_cq(cq)->is_polling, "ibv_next_poll without ibv_start_poll");
    if (!take(local_cq(cq), current))
        return ENOENT;
    cq->wr_id = current->wr_id;
    cq->status = current->status;
    return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attributes)
{
    MAY_FAIL(EIO);
    (void)attributes;
    EXPECT(!local_cq(cq)->is_polling, "ibv_start_poll without ibv_end_poll");
    local_cq(cq)->is_polling = true;
    int result = next_poll(cq);
    local_cq(cq)->is_polling = result == 0;
    return result;
}

static void end_poll(struct ibv_cq_ex *cq)
{
    EXPECT(local_cq(cq)->is_polling, "ibv_end_poll after a start that found nothing");
    local_cq(cq)->is_polling = false;
}

#define READER(type, field)                                                                        \
    static type read_##field(struct ibv_cq_ex *cq)                                                 \
    {                                                                                              \
        return local_cq(cq)->current.field;                                                        \
    }

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)

/* A field that was not asked for has no reader, as with mlx5. */
static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
                                      struct ibv_cq_init_attr_ex *attributes)
{
    MAY_FAIL(NULL);
    struct ibv_cq_ex *cq =
        (void *)ibv_create_cq(context, (int)attributes->cqe, attributes->cq_context,
                              attributes->channel, (int)attributes->comp_vector);
    if (!cq)
        return NULL;
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
    cq->read_opcode = read_opcode;
    cq->read_vendor_err = read_vendor_err;
    cq->read_byte_len = attributes->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? read_byte_len : NULL;
    cq->read_imm_data = attributes->wc_flags & IBV_WC_EX_WITH_IMM ? read_imm_data : NULL;
    cq->read_qp_num = attributes->wc_flags & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL;
    return cq;
}

void completion_operations(struct verbs_context *context)
{
    context->context.ops.poll_cq = poll_cq;
    context->context.ops.req_notify_cq = request_notice;
    if (port_of(&context->context)->features & HAS_EXTENDED)
        context->create_cq_ex = create_cq_ex;
}
