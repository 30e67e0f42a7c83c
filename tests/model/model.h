/* A software libibverbs and libmlx5, with the multicast of librdmacm, that work between processes.
 * doc/testing.md says how to use it.
 *
 * What the NICs of a cluster know lives in one shared file, under one lock. A request is carried
 * out by its own process, which reaches the target's memory by process_vm_writev. So the target
 * takes no part, as with real RDMA. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "../support/expect.h"
#include "counters.h"

/* The header's inline wrappers hide these functions, which the model defines. */
#undef ibv_query_port
#undef ibv_reg_mr

#define EXPORT __attribute__((visibility("default")))
#define OUTER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

enum {
    MAX_PORTS = 1024,
    MAX_QPS = 1 << 16,
    MAX_REGIONS = 1 << 18,
    FIRST_QP = 0x100,
    GIDS = 32,
    PKEYS = 2,
    MAX_COMPLETIONS = 1 << 20,
    MAX_GROUPS = 8,
    MULTICAST_QP = 0xffffff,
    MAX_SGE = 4,
    MAX_INLINE = 512,
    MAX_DEPTH = 8192,
    MAX_READS = 16,
    LOG_STREAMS = 2,
    MAX_MESSAGE = 4 << 20, /* small, so that callers must look */
    SECOND_PKEY = 0x8001,
};

enum feature {
    HAS_DC = 1 << 0,
    HAS_STREAMS = 1 << 1,
    HAS_ATOMICS = 1 << 2,
    HAS_DC_ATOMICS = 1 << 3,
    HAS_ODP = 1 << 4,
    HAS_SRQ = 1 << 5,
    HAS_EXTENDED = 1 << 6, /* ibv_wr_*, extended CQs and thread domains */
    HAS_WINDOWS = 1 << 7,
    HAS_MULTICAST = 1 << 8,
};

/* A device may claim a feature, and then get it wrong. */
enum defect {
    BREAKS_DC = 1 << 0,
    BREAKS_STREAMS = 1 << 1,
    BREAKS_DEVICE_MEMORY = 1 << 2,
    BREAKS_DEVICE_ATOMICS = 1 << 3,
    BREAKS_ODP = 1 << 4,
    BREAKS_RELAXED_ORDERING = 1 << 5,
    BREAKS_MULTICAST = 1 << 6,
    BREAKS_LARGE_WRITES = 1 << 7,
};

/* ---- In the shared file. Offsets into it stand for pointers. ---- */

/* A device has one port, whose LID is its index plus one. */
struct port {
    char host[64];
    char name[32];
    int fabric;
    bool is_roce;
    bool is_down;
    unsigned features;
    unsigned defects;
    bool is_efa;
    uint32_t max_inline;
    uint16_t pkeys[PKEYS];
    enum ibv_mtu mtu;
    int speed;
    struct ibv_gid_entry gids[GIDS];
    size_t memory_size;
    size_t memory_used;
};

/* How many crossings of the fabric have followed from each other, since a count began. */
struct chain {
    uint32_t count; /* which */
    uint32_t length;
};

struct completion {
    struct ibv_wc wc;
    struct chain chain;
    struct local_qp *sender; /* in the owner's process; polling frees its requests up to `number` */
    uint32_t number;
};

struct completion_queue {
    _Atomic uint32_t produced;
    uint32_t consumed;
    uint32_t capacity;
    bool is_armed;
    char channel[16]; /* an abstract socket's name */
    void *owner;
    struct completion entries[];
};

struct receive_queue {
    uint32_t posted;
    uint32_t taken;
    uint32_t capacity;
    uint32_t pd;
    struct receive {
        uint64_t wr_id;
        struct ibv_sge buffer;
    } entries[];
};

enum qp_kind {
    QP_RC,
    QP_UD,
    QP_DCT,
    QP_DCI
};

struct queue_pair {
    bool exists;
    enum qp_kind kind;
    int port;
    uint32_t pd;
    struct ibv_qp_attr attributes;
    uint64_t dc_key;
    size_t receives;
    size_t receive_cq;
    union ibv_gid groups[MAX_GROUPS]; /* that it is attached to; zeros in a free place */
};

struct region {
    uint32_t key; /* 0 if it is free */
    int pid;
    uint32_t pd;
    unsigned access;
    uint64_t start; /* as requests name it */
    uint64_t length;
    uint64_t address; /* in its process; for device memory, in the file */
    bool is_device_memory;
    int windows;    /* that are bound to it */
    bool is_absent; /* it is paged on demand, and the NIC has yet to get its pages */
};

struct fabric {
    pthread_mutex_t lock;
    size_t used;
    uint32_t serials;
    uint32_t counts_begun;
    int port_count;
    uint32_t qp_count;
    struct port ports[MAX_PORTS];
    struct queue_pair qps[MAX_QPS];
    struct region regions[MAX_REGIONS];
};

/* ---- In each process ---- */

struct local_device {
    struct ibv_device device;
    int index;
    int port;
    long fail_after; /* reliable requests until one times out; negative for never */
    long down_after; /* the same, until its port goes down */
    long down_for;   /* milliseconds until it is up again; 0 for never */
    long lost_arps;  /* so many more get no answer */
    int64_t up_at;
    bool has_told_of_down;
};

struct local_pd {
    struct ibv_pd pd;
    int users;
};

struct local_ah {
    struct ibv_ah ah;
    struct ibv_ah_attr attributes;
    int users;
};

struct local_cq {
    struct ibv_cq_ex cq;
    size_t shared;
    int users;
    unsigned unacknowledged;
    struct ibv_wc current;
    bool is_polling;
};

struct local_srq {
    struct ibv_srq srq;
    size_t shared;
    int users;
};

struct request {
    struct ibv_send_wr wr;
    struct ibv_sge pieces[MAX_SGE];
    char inline_data[MAX_INLINE];
    size_t length;
    struct local_ah *ah;
    uint32_t target;
    uint64_t target_key;
    unsigned stream;
    struct chain chain;
    int64_t due;
    bool has_met_no_receive;
    bool has_data;
    bool is_half_done;
    bool is_done;
    enum ibv_wc_status status;
};

struct local_qp {
    struct ibv_qp_ex qp;
    struct mlx5dv_qp_ex dc;
    struct queue_pair *shared;
    struct ibv_qp_cap capacity;
    uint64_t operations; /* for ibv_wr_* */
    unsigned streams;
    struct lane {
        uint32_t target;
        uint32_t end; /* one more than the number of its latest request */
    } lanes[1 << LOG_STREAMS];
    bool signals_all;
    size_t pinned;
    struct local_qp *next_busy;
    bool is_busy;

    struct request *requests;
    uint32_t built; /* these count on: built >= posted >= completed >= freed */
    uint32_t posted;
    uint32_t completed;
    uint32_t freed;
    bool is_building;
    int build_error;
};

extern struct model {
    struct fabric *fabric;
    struct local_device devices[MODEL_DEVICES];
    int device_count;
    bool is_late;
    int datagram_loss; /* percent */
    uint64_t random;
    size_t pinned;
    struct model_counters counters;
    struct chain chain; /* of all that it has polled */
    int64_t dc_in_flight;
    bool (*must_fail)(const char *call);
} model;

/* fabric.c */
void model_start(void);
void model_enter(void);
void model_leave(void);
size_t fabric_allocate(size_t bytes);
/* Says why the caller's request is wrong, sets errno, and returns it. */
int refuse(int cause, const char *why);
/* Whether a test wants this call to fail. Then errno is set. */
bool is_sabotaged(const char *call);
#define MAY_FAIL(result)                                                                           \
    do {                                                                                           \
        if (is_sabotaged(__func__))                                                                \
            return result;                                                                         \
    } while (0)
/* Counts memory against VERBS_MODEL_MEMLOCK. */
bool pin(size_t bytes);

static inline void *fabric_at(size_t offset)
{
    return (char *)model.fabric + offset;
}

static inline struct local_device *device_of(const struct ibv_context *context)
{
    return OUTER(context->device, struct local_device, device);
}

static inline struct port *port_of(const struct ibv_context *context)
{
    return &model.fabric->ports[device_of(context)->port];
}

static inline struct local_qp *local_qp(struct ibv_qp *qp)
{
    return OUTER(qp, struct local_qp, qp.qp_base);
}

/* costs.c */
void charge_registration(size_t pinned_bytes);
void charge_pcie_reads(size_t bytes);
/* False, with errno set, if ARP has no answer. The model's lock must not be held. */
bool resolve_by_arp(struct ibv_context *context, const struct ibv_ah_attr *path);
/* Returns whether there is one, so that the request must be tried again later. */
bool charge_page_fault(struct request *request, const struct region *region);
void charge_missing_receive(struct request *request, const struct queue_pair *target);
void charge_posting(struct local_qp *qp, struct request *request);
void note_freed(struct local_qp *qp, uint32_t freed);
void note_polled(const struct completion *completion);

/* configure.c */
void configure_devices(void);

/* windows.c */
void window_operations(struct verbs_context *context);

/* memory.c */
/* Returns the key that it has given the region. */
uint32_t enter_region(struct region region);
struct region *region_of(uint32_t key);
void memory_operations(struct verbs_context *context);
/* NULL unless the key is of that domain, covers the range and has the rights. */
const struct region *find_region(uint32_t key, uint32_t pd, uint64_t start, uint64_t length,
                                 unsigned access);
/* False if its process, or its memory, is gone. */
bool region_read(const struct region *region, uint64_t start, void *to, size_t bytes);
bool region_write(const struct region *region, uint64_t start, const void *from, size_t bytes);

/* completions.c */
void completion_operations(struct verbs_context *context);
void complete(size_t queue, struct completion completion);

/* queue_pairs.c, states.c, posting.c */
void queue_pair_operations(struct verbs_context *context);
void posting_operations(struct verbs_context *context);
void builder_operations(struct local_qp *qp);
int check_path(const struct ibv_context *context, const struct ibv_ah_attr *path);
void fail_queue_pair(struct queue_pair *qp);

/* nic.c */
void nic_ring_doorbell(struct local_qp *qp);
void nic_forget(struct local_qp *qp);
void nic_run(void);
bool nic_has_work(void);

/* wire.c: true once the request is over, with its status set. */
bool carry_out(struct local_qp *qp, struct request *request);
/* Whether the two ports are on one network, and the second has the path's address. */
bool is_on_the_way(int from, const struct ibv_ah_attr *path, int to);

static inline struct request *request_at(const struct local_qp *qp, uint32_t number)
{
    return &qp->requests[number % qp->capacity.max_send_wr];
}

#endif
